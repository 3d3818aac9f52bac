//! A `PodExit` and a line for every pod that ends. They come from a watch, since only a watch sees
//! all that was stored: force deletes and the Eviction API pass no status webhook.
//!
//! Watches feed the pure [`Tracker`], whose updates go to three sinks: lines, metrics and records.
//! Each sink takes an update at once, so none can hold up another.

mod exit_counter;
mod feed;
mod health;
mod lease;
mod lines;
mod metrics;
mod node_lookups;
mod queue;
mod records;
mod settings;
mod store;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
pub use exit_counter::ExitLabel;
use feed::Feed;
use futures::future::OptionFuture;
use health::Health;
use jiff::Timestamp;
pub use lease::Lease;
use lines::Lines;
use metrics::{Loss, Metrics, Operation};
use node_lookups::NodeLookups;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use records::Records;
pub use settings::Settings;

use crate::{
    api::{Cause, JobOutcome, PodExit},
    ending::{Ending, Event, Tracker, TrackerOptions, Update, WatchEventType},
    job::Job,
    pod::{Metadata, Object, StoredPod},
    service::{
        ApiServer, Resource,
        admin::Readiness,
        watch::{Query, Seen},
    },
};

/// Bytes of endings in memory.
const TRACKER_CAPACITY: usize = 32 << 20;
/// Bytes of Events that wait for their pod.
const EVENT_CAPACITY: usize = 4 << 20;
/// Bytes of what is known of Jobs.
const SHARED_CAPACITY: usize = 8 << 20;
/// How long the sinks get when the recorder stops. A pod's default grace period is 30 s.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The recorder's state. One task owns it all.
pub struct Recorder {
    api: ApiServer,
    settings: Settings,
    tracker: Tracker,
    lines: Lines,
    metrics: Arc<Metrics>,
    records: Records,
    node_lookups: NodeLookups,
    health: Health,
    /// The first list of pods has ended.
    has_caught_up: bool,
    /// When that list began.
    watching_since: Timestamp,
}

impl Recorder {
    pub fn new(api: ApiServer, settings: Settings, registry: &mut Registry) -> Self {
        let metrics = Arc::new(Metrics::new(registry, &settings));
        let selector = settings.selector.clone().unwrap_or_default();
        Self {
            tracker: Tracker::new(TrackerOptions {
                capacity: TRACKER_CAPACITY,
                event_capacity: EVENT_CAPACITY,
                shared_capacity: SHARED_CAPACITY,
                keep_all: false,
                forget_successes: settings.failures_only,
                selector,
            }),
            lines: Lines::start(),
            records: Records::new(api.clone(), &settings),
            node_lookups: NodeLookups::new(api.clone()),
            health: Health::new(metrics.clone()),
            has_caught_up: false,
            watching_since: api.now(),
            api,
            settings,
            metrics,
        }
    }

    pub fn readiness(&self) -> Arc<Mutex<Readiness>> {
        self.health.readiness()
    }

    /// Fails if lines cannot be written, or if any line or record is still unwritten at the end.
    pub async fn run(mut self, stop: impl Future) -> anyhow::Result<()> {
        let mut feed = Feed::start(&self.api, &self.settings);
        let mut tick = tokio::time::interval(Duration::from_millis(250));
        let mut stop = std::pin::pin!(stop);
        loop {
            tokio::select! {
                _ = &mut stop => break,
                error = self.lines.failure() => return Err(error).context("cannot write to standard output"),
                (query, seen) = feed.next() => self.take(&query, seen),
                () = self.records.finish_call(&mut self.health) => {}
                events = self.node_lookups.next() => {
                    for event in events {
                        // One that cannot be read only adds nothing.
                        let _ = self.take_object(Resource::Events, WatchEventType::Listed, event.get());
                    }
                }
                _ = tick.tick() => {
                    self.attach_job_verdicts(Some(self.api.now()));
                    self.records.expire();
                    self.health.dropped_events(self.tracker.take_dropped_events());
                    self.health.review(self.has_caught_up);
                }
            }
            self.records.start_calls();
            self.metrics.records.set(self.records.count() as i64);
            self.metrics.backlog.set(self.records.backlog() as i64);
        }
        drop(feed);
        self.attach_job_verdicts(None);
        // A replica that has just taken over learns from this that there was no gap.
        let was_watching = !matches!(*self.readiness().lock(), Readiness::Unready(_));
        let lease = self.settings.lease.as_ref().filter(|_| was_watching);
        let (_, lines, records) = tokio::join!(
            OptionFuture::from(
                lease.map(|lease| tokio::time::timeout(Duration::from_secs(2), lease.renew()))
            ),
            self.lines.drain(DRAIN_TIMEOUT),
            self.records.drain(DRAIN_TIMEOUT, &mut self.health)
        );
        anyhow::ensure!(lines, "stopped before standard output had taken every line");
        anyhow::ensure!(records == 0, "stopped with {records} records not written; their lines were printed");
        Ok(())
    }

    fn take(&mut self, query: &Query, seen: Seen) {
        match (query.resource, seen) {
            (resource, Seen::Object(event_type, json)) => {
                if let Err(error) = self.take_object(resource, event_type, json.get()) {
                    self.skip(resource, event_type, json.get(), &error);
                }
            }
            (Resource::Pods, Seen::ListBegan) if self.has_caught_up => self.tracker.begin_list(),
            (Resource::Pods, Seen::ListBegan) => {
                self.tracker.begin_list();
                self.records.note_what_was_evicted();
                self.watching_since = self.api.now();
            }
            (Resource::Pods, Seen::ListEnded) => self.end_list_of_pods(),
            (Resource::PodExits, Seen::ListBegan) => self.records.begin_list(),
            (Resource::PodExits, Seen::ListEnded) => self.records.end_list(),
            (_, Seen::Failed(error)) => self.health.watch_failed(query, &error),
            (_, Seen::Watching) => self.health.succeeded(Operation::Watch, query.resource.plural()),
            (_, Seen::ListBegan | Seen::ListEnded | Seen::Polling(_)) => {}
        }
    }

    fn take_object(
        &mut self,
        resource: Resource,
        event_type: WatchEventType,
        json: &str,
    ) -> serde_json::Result<()> {
        let updates = match resource {
            Resource::Pods => return serde_json::from_str(json).map(|pod| self.take_pod(&pod, event_type)),
            Resource::PodExits => return self.take_record(json, event_type),
            // An Event that expires says nothing new.
            Resource::Events if event_type == WatchEventType::Deleted => return Ok(()),
            Resource::Events => {
                let event: Event = serde_json::from_str(json)?;
                (self.covers(&event.metadata) || event.is_about_node())
                    .then(|| self.tracker.observe_event(&event))
            }
            Resource::Jobs => {
                let job: Job = serde_json::from_str(json)?;
                self.covers(&job.metadata)
                    .then(|| self.tracker.observe_job(&job, event_type == WatchEventType::Deleted))
            }
            _ => None,
        };
        updates.into_iter().flatten().for_each(|update| self.publish(update));
        Ok(())
    }

    fn take_pod(&mut self, pod: &StoredPod, event_type: WatchEventType) {
        if !self.covers(&pod.metadata) || pod.is_doctors_canary() {
            return;
        }
        let Some(mut update) = self.tracker.observe_pod(pod, event_type, self.api.now()) else { return };
        if update.is_news && pod.status.is_finished() {
            // The API server's note of the last status write does not depend on a node's clock.
            let ended = update.ending.spec().ended_at;
            let ended =
                pod.metadata.status_written_at().or(ended.max(pod.metadata.creation_timestamp.time()));
            update.is_news = !self.records.has_had(&update, ended, !self.has_caught_up);
        }
        if !self.has_caught_up && self.records.exists(&update.ending.record_key()) {
            // Its record did not fit in the tracker, but whoever wrote that has counted the pod.
            update.previous_cause.get_or_insert(Cause::Unknown);
        }
        self.publish(update);
    }

    fn take_record(&mut self, json: &str, event_type: WatchEventType) -> serde_json::Result<()> {
        let Object { metadata, .. } = serde_json::from_str(json)?;
        let record = serde_json::from_str::<PodExit>(json)?;
        if self.covers(&metadata) {
            let ending = Ending::from(record);
            self.records.observe(&metadata, Some(&ending), event_type, &self.health);
            if !self.has_caught_up
                && event_type == WatchEventType::Listed
                && let Some(update) = self.tracker.observe_record(ending)
            {
                self.publish(update);
            }
        }
        Ok(())
    }

    /// Passes over an object that cannot be read. A record of that kind still expires.
    fn skip(
        &mut self,
        resource: Resource,
        event_type: WatchEventType,
        json: &str,
        error: &serde_json::Error,
    ) {
        let metadata = serde_json::from_str::<Object>(json).map(|object| object.metadata).unwrap_or_default();
        if self.covers(&metadata) || metadata.name.is_empty() {
            self.health.skipped(resource, &metadata, error);
        }
        if self.covers(&metadata) && resource == Resource::PodExits {
            self.records.observe(&metadata, None, event_type, &self.health);
        }
    }

    fn end_list_of_pods(&mut self) {
        let (vanished, keys) = self.tracker.end_list();
        let is_first_list = !std::mem::replace(&mut self.has_caught_up, true);
        if !is_first_list {
            self.metrics.gaps.inc();
            tracing::warn!(
                vanished,
                "the watch of pods had a gap; pods that were deleted in it may have been missed"
            );
        } else if let Some(lease) = self.settings.lease.clone() {
            tokio::spawn(lease.keep(self.watching_since, self.readiness(), self.metrics.gaps.clone()));
        }
        for key in keys {
            if let Some(update) = self.tracker.observe_disappearance(key, self.api.now()) {
                self.publish(update);
            }
        }
        if is_first_list {
            self.attach_verdicts_from_before_the_start();
        }
        self.health.review(true);
    }

    /// Attaches those that are due by this time, or all if there is none.
    fn attach_job_verdicts(&mut self, now: Option<Timestamp>) {
        if !self.has_caught_up {
            return;
        }
        for job in self.tracker.take_ended_jobs(now) {
            let attached = self.tracker.attach_outcome(&job, self.api.now());
            self.count_job(attached.to_count);
            self.publish_verdicts(attached.updates, false);
        }
    }

    /// A Job that had ended when the recorder started is counted only if its records lacked its outcome.
    fn attach_verdicts_from_before_the_start(&mut self) {
        for job in self.tracker.take_ended_jobs(None) {
            let attached = self.tracker.attach_outcome(&job, self.api.now());
            if self.publish_verdicts(attached.updates, true) {
                self.count_job(attached.to_count);
            }
        }
    }

    /// Returns whether any was news. Once it has started, each replica prints a verdict, also if
    /// another has already stored it.
    fn publish_verdicts(&mut self, mut updates: Vec<Update>, is_starting: bool) -> bool {
        // A Job can outlast its pods' records, which must not come back for its sake.
        updates.retain(|update| !self.records.has_had(update, update.ending.spec().ended_at, is_starting));
        let has_news = !updates.is_empty();
        updates.into_iter().for_each(|update| self.publish(update));
        has_news
    }

    fn count_job(&self, outcome: Option<JobOutcome>) {
        if let Some(outcome) = outcome {
            self.metrics.job_outcomes.get_or_create(&[("outcome", outcome.into())]).inc();
        }
    }

    fn publish(&mut self, update: Update) {
        for termination in &update.terminations {
            self.metrics.container_exits.count(&update, termination);
            if self.settings.every_exit {
                self.print(&update, lines::termination(&update, termination));
            }
        }
        let cause = update.ending.spec().cause;
        let is_wanted = |cause| !self.settings.failures_only || cause != Cause::Completed;
        let was_published = update.previous_cause.is_some_and(is_wanted);
        if update.is_news && (was_published || is_wanted(cause)) {
            if !was_published {
                self.metrics.pod_exits.get_or_create(&[("cause", cause.into())]).inc();
            }
            self.print(&update, lines::record(&update));
            if !self.settings.watches_node_events() {
                self.node_lookups.ask_for(update.ending.spec());
            }
            if !self.settings.lines_only {
                self.records.write(&update, &mut self.health);
            }
        } else if update.is_gone {
            self.records.pod_is_gone(&update.ending.record_key());
        }
    }

    fn print(&mut self, update: &Update, line: Arc<[u8]>) {
        if !self.lines.print(line) {
            self.health.dropped(&update.ending.record_key(), Loss::OutputFull);
        }
    }

    fn covers(&self, metadata: &Metadata) -> bool {
        self.settings.covers(&metadata.namespace)
    }
}
