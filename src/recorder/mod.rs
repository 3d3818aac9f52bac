//! A `PodExit` for every pod that ends. It comes from a watch, since only a watch sees all that was
//! stored: force deletes and the Eviction API pass no status webhook.

mod backlog;
mod cause;
mod evictions;
mod improve;
mod ledger;
mod observe;
mod output;
mod store;
mod watches;

use std::{
    io,
    time::{Duration, Instant},
};

use backlog::Backlog;
use evictions::Evictions;
use improve::News;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{Api, Client, ResourceExt, api::ListParams};
use ledger::{Key, Ledger};
pub use output::Output;
use store::{Store, Written};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use watches::{Change, Watches};

use crate::{
    api::{CANARY_LABEL, Cause, PodExit},
    service::{RateLimit, cluster},
    text::one_line,
};

const CALLS_AT_ONCE: usize = 16;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Settings {
    pub retention: Duration,
    pub max_records: usize,
    pub namespaces: Vec<String>,
    pub excluded_namespaces: Vec<String>,
    pub selector: Option<String>,
    pub failures_only: bool,
    pub lines_only: bool,
}

pub struct Recorder {
    client: Client,
    settings: Settings,
    output: Output,
    store: Store,
    ledger: Ledger,
    backlog: Backlog,
    evictions: Evictions,
    calls: JoinSet<Done>,
    complaints: RateLimit,
}

enum Done {
    Write(Key, News, Written),
    Delete(Result<(), cluster::Error>),
    LookUp(Option<Box<Pod>>),
}

impl Recorder {
    pub fn new(client: Client, settings: Settings, output: Output) -> Self {
        Self {
            store: if settings.lines_only {
                Store::Memory(Default::default())
            } else {
                Store::Cluster(client.clone())
            },
            ledger: Ledger::new(settings.retention, settings.max_records),
            backlog: Backlog::default(),
            evictions: Evictions::default(),
            calls: JoinSet::new(),
            complaints: RateLimit::new(3, Duration::from_secs(60)),
            client,
            settings,
            output,
        }
    }

    /// Cancels `caught_up` once the existing pods have been seen. Fails only if the lines cannot be
    /// written.
    pub async fn run(mut self, caught_up: CancellationToken, stop: impl Future) -> io::Result<()> {
        let mut watches = Watches::new(&self.client, &self.settings);
        let mut expiry = tokio::time::interval(Duration::from_secs(1));
        let mut stop = std::pin::pin!(stop);
        loop {
            let has_room = self.backlog.has_room() && self.calls.len() < 4 * CALLS_AT_ONCE;
            tokio::select! {
                _ = &mut stop => break,
                Some(done) = self.calls.join_next() => self.finish(done?)?,
                change = watches.next(), if has_room => self.apply(change, &caught_up),
                _ = expiry.tick() => {}
            }
            self.start_calls();
        }
        let drain = async {
            while let Some(done) = self.calls.join_next().await {
                self.finish(done?)?;
                self.start_calls();
            }
            io::Result::Ok(())
        };
        tokio::time::timeout(DRAIN_TIMEOUT, drain).await.unwrap_or(Ok(()))?;
        // The lines, at least, need no API server.
        while let Some((_, news)) = self.backlog.start_next() {
            news.as_first_record().map_or(Ok(()), |record| self.output.print(&record))?;
        }
        Ok(())
    }

    fn apply(&mut self, change: Change, caught_up: &CancellationToken) {
        match change {
            Change::Pod(pod) => self.observe(&pod, false),
            Change::PodGone(pod) => self.observe(&pod, true),
            Change::PodsListed => caught_up.cancel(),
            Change::Eviction(event) => self.note_eviction(&event),
            Change::Record(record) => self.ledger.insert(&record),
            Change::RecordGone(record) => self.ledger.remove(&Key::of(&record)),
            Change::RecordsListing => self.ledger.begin_list(),
            Change::RecordsListed => self.ledger.end_list(),
            Change::Failure(cause) => self.failed("watch", cause),
        }
    }

    fn observe(&mut self, pod: &Pod, is_gone: bool) {
        let Settings { namespaces, excluded_namespaces, selector, failures_only, .. } = &self.settings;
        let namespace = pod.namespace().unwrap_or_default();
        // A pod that stops matching the selector leaves the watch as if it had been deleted.
        let was_deleted = is_gone && (selector.is_none() || pod.metadata.deletion_timestamp.is_some());
        if !(was_deleted || observe::is_finished(pod))
            || !(namespaces.is_empty() || namespaces.contains(&namespace))
            || excluded_namespaces.contains(&namespace)
            || pod.labels().contains_key(CANARY_LABEL)
        {
            return;
        }
        let mut record = observe::observe(pod, Timestamp::now());
        let key = Key::of(&record);
        record.spec.eviction_event = self.evictions.message(&key);
        record.conclude();
        let known = self.ledger.digest(&key);
        let is_wanted = !failures_only || known.is_some() || record.spec.cause != Cause::Completed;
        if is_wanted && known != Some(record.digest()) && self.ledger.admits(&key, &record, Timestamp::now())
        {
            self.backlog.push(
                key,
                News { observed: Some(record.into()), eviction_event: None, pod_is_gone: is_gone },
            );
        } else if is_gone && self.backlog.contains(&key) {
            self.backlog.push(key, News { pod_is_gone: true, ..News::default() });
        } else if is_gone {
            self.store.pod_is_gone(&key);
        }
    }

    /// The Event nearly always comes before the pod's end, but the two watches keep no common order.
    fn note_eviction(&mut self, event: &Event) {
        let Some(key) = self.evictions.remember(event) else { return };
        if self.ledger.digest(&key).is_some() || self.backlog.contains(&key) {
            let news = News { eviction_event: self.evictions.message(&key), ..News::default() };
            self.backlog.push(key, news);
        } else if self.settings.failures_only {
            // The pod may have been passed over as a success.
            let pods = Api::<Pod>::namespaced(self.client.clone(), key.parts().0);
            let name = event.involved_object.name.as_deref().unwrap_or_default();
            let params =
                ListParams { label_selector: self.settings.selector.clone(), ..ListParams::default() };
            let params = params.fields(&format!("metadata.name={name}"));
            self.calls.spawn(async move {
                Done::LookUp(
                    cluster::call(pods.list(&params))
                        .await
                        .ok()
                        .and_then(|mut pods| pods.items.pop())
                        .map(Box::new),
                )
            });
        }
    }

    /// Deletions go first, so that the limits hold however fast pods end.
    fn start_calls(&mut self) {
        while self.calls.len() < CALLS_AT_ONCE {
            let store = self.store.clone();
            if let Some(key) = self.ledger.take_surplus(Timestamp::now()) {
                self.calls.spawn(async move { Done::Delete(store.delete(&key).await) });
            } else if let Some((key, news)) = self.backlog.start_next() {
                let is_known = self.ledger.digest(&key).is_some();
                self.calls.spawn(async move {
                    let written = store.write(&key, &news, is_known).await;
                    Done::Write(key, news, written)
                });
            } else {
                break;
            }
        }
        self.output.kept.set(self.ledger.len() as i64);
        self.output.backlog.set(self.backlog.len() as i64);
    }

    fn finish(&mut self, done: Done) -> io::Result<()> {
        match done {
            Done::Write(key, news, written) => return self.finish_write(&key, &news, written),
            Done::Delete(Err(error)) => self.failed("delete", error),
            Done::LookUp(Some(pod)) => self.observe(&pod, false),
            Done::Delete(Ok(())) | Done::LookUp(None) => {}
        }
        Ok(())
    }

    /// Whichever replica changed the record prints the line.
    fn finish_write(&mut self, key: &Key, news: &News, written: Written) -> io::Result<()> {
        self.backlog.finish(key);
        if news.pod_is_gone {
            self.store.pod_is_gone(key);
        }
        let (record, is_new, has_changed) = match written {
            Written::Created(record) => (*record, true, true),
            Written::Improved(record) => (*record, false, true),
            Written::Unchanged(record) => (*record, false, false),
            Written::Nothing => return Ok(()),
            // A namespace that is being deleted takes no new records, but its pods still get a line.
            Written::Refused(error) => {
                self.failed("write", error);
                let Some(record) = news.as_first_record().filter(|_| self.ledger.digest(key).is_none())
                else {
                    return Ok(());
                };
                (record, true, true)
            }
        };
        self.ledger.insert(&record);
        if is_new {
            self.output.count(&record);
        }
        if has_changed { self.output.print(&record) } else { Ok(()) }
    }

    fn failed(&self, operation: &'static str, error: impl std::fmt::Display) {
        self.output.errors.get_or_create(&[("operation", operation)]).inc();
        if self.complaints.take(Instant::now()) {
            tracing::warn!(operation, error = %one_line(error, 512), "a call failed");
        }
    }
}
