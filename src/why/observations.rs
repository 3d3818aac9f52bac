//! Takes in the objects of a cluster or of files, and files each under the question's [`Scope`].

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Announce, Question, Scope, Target,
    announcer::Announcer,
    live::{self, LiveState},
};
use crate::{
    api::PodExit,
    ending::{Ending, Event, Key, Update, WatchEventType},
    job::Job,
    pod::{Phase, StoredPod},
    service::Resource,
};

pub struct Observations {
    pub scope: Scope,
    announcer: Announcer,
}

impl Observations {
    pub fn new(question: Question) -> Self {
        Self { scope: Scope::new(question), announcer: Announcer::new() }
    }

    /// Announces the endings from here on.
    pub fn announce_with(&mut self, announce: Announce) {
        self.announcer.announce = Some(announce);
    }

    pub(super) fn take(
        &mut self,
        resource: Resource,
        event_type: WatchEventType,
        json: &str,
        now: Timestamp,
    ) -> serde_json::Result<()> {
        let is_deleted = event_type == WatchEventType::Deleted;
        let Scope { question, pods, cron_jobs, .. } = &mut self.scope;
        match resource {
            Resource::Pods => self.take_stored_pod(json, event_type, now)?,
            Resource::Jobs => self.take_job(&serde_json::from_str(json)?, is_deleted),
            // What these said stays true of the pods.
            _ if is_deleted => {}
            Resource::Events => self.take_event(&serde_json::from_str(json)?),
            Resource::PodExits => self.take_record(serde_json::from_str::<PodExit>(json)?.into(), event_type),
            Resource::Nodes => pods.nodes.observe(&serde_json::from_str(json)?),
            Resource::CronJobs => cron_jobs.observe(&serde_json::from_str(json)?, question),
            Resource::Deployments => pods.deleters.rollouts.observe_deployment(&serde_json::from_str(json)?),
            Resource::ReplicaSets => pods.deleters.rollouts.observe_replica_set(&serde_json::from_str(json)?),
        }
        Ok(())
    }

    fn take_stored_pod(
        &mut self,
        json: &str,
        event_type: WatchEventType,
        now: Timestamp,
    ) -> serde_json::Result<()> {
        let pod: StoredPod = serde_json::from_str(json)?;
        if !self.follows(&pod) {
            return Ok(());
        }
        let exists = event_type != WatchEventType::Deleted;
        self.scope
            .pods
            .set_live_state(key_of(&pod), if exists { LiveState::of(&pod) } else { LiveState::default() });
        self.take_pod(&pod, event_type, now);

        let Scope { question, sources, pods, .. } = &mut self.scope;
        // A named pod is read before its Events are asked for.
        let may_lack_events = sources.lacks(Resource::Events) || matches!(question.target, Target::Pod(_));
        if may_lack_events
            && pod.status.phase == Some(Phase::Succeeded)
            && pods.summary(&key_of(&pod)).is_some()
        {
            sources.has_success_that_needs_events |= can_be_stopped_with_only_an_event(json);
        }
        Ok(())
    }

    pub(super) fn take_pod(&mut self, pod: &StoredPod, event_type: WatchEventType, now: Timestamp) {
        if !self.follows(pod) {
            return;
        }
        let Scope { question, pods, .. } = &mut self.scope;
        if pod.metadata.owners().len() > 1 && question.is_among_owners_of(&pod.metadata) && !pods.is_full() {
            pods.co_owned.insert(key_of(pod));
        }
        let update = pods.tracker.observe_pod(pod, event_type, now);
        self.apply(update);
    }

    /// A pod stays of interest when it loses its owner, as with `kubectl delete --cascade=orphan`.
    fn follows(&self, pod: &StoredPod) -> bool {
        self.scope.question.may_cover(pod)
            || self.scope.pods.summary(&key_of(pod)).is_some_and(|known| !known.work_has_ended)
    }

    fn take_job(&mut self, job: &Job, is_deleted: bool) {
        let Scope { question, jobs, pods, .. } = &mut self.scope;
        if question.covers_job(&job.metadata) {
            jobs.observe(job, is_deleted, &question.selector);
        }
        let updates = pods.tracker.observe_job(job, is_deleted);
        self.apply(updates);
    }

    fn take_event(&mut self, event: &Event) {
        let Scope { question, pods, owner_events, cron_jobs, .. } = &mut self.scope;
        let (object, said) = event.statement();
        if !question.may_be_about(&object) {
            return;
        }
        pods.deleters.observe(&object, &said);
        match object.kind {
            "Pod" if live::is_obstacle(&said) => {
                pods.add_obstacle(Key::of_pod(object.namespace, object.name, object.uid), said);
            }
            "Node"
                if object.is_node()
                    && matches!(&question.target, Target::Node(name) if name == object.name) =>
            {
                pods.nodes.observe_event(&said);
            }
            "Pod" => owner_events.observe_note(&object, &said),
            "CronJob" if question.target.is(object.kind, object.name) => {
                cron_jobs.observe_event(&object, said)
            }
            _ if question.may_create_pods(&object) => owner_events.observe(&object, said),
            _ => {}
        }
        let updates = pods.tracker.observe_event(event);
        self.apply(updates);
    }

    fn take_record(&mut self, record: Ending, event_type: WatchEventType) {
        // A record that is written during a watch is of a pod that this watch announces too.
        let is_repeat = self.scope.question.is_watch && event_type != WatchEventType::Listed;
        if !is_repeat
            && self.scope.covers(&record)
            && let Some(update) = self.scope.pods.tracker.observe_record(record)
            && self.scope.include(&update)
            && self.scope.question.is_watch
        {
            self.announcer.observe(&update.ending, false);
        }
    }

    pub(super) fn begin_list(&mut self, resource: Resource) {
        match resource {
            Resource::Pods => self.scope.pods.tracker.begin_list(),
            Resource::Jobs => self.scope.jobs.begin_list(),
            _ => {}
        }
    }

    pub(super) fn end_list(&mut self, resource: Resource, now: Timestamp) {
        match resource {
            Resource::Pods => {
                for key in self.scope.pods.tracker.end_list().1 {
                    let update = self.scope.pods.tracker.observe_disappearance(key, now);
                    self.apply(update);
                }
            }
            Resource::Jobs => self.scope.jobs.end_list(),
            Resource::PodExits => self.scope.sources.has_records = Some(true),
            Resource::Nodes
                if let Target::Node(name) = &self.scope.question.target
                    && self.scope.pods.nodes.get(name).is_none() =>
            {
                self.scope.pods.nodes.observe_absence(name)
            }
            _ => {}
        }
    }

    /// Called once everything has been read.
    pub fn finish(&mut self) {
        let Scope { question, pods, jobs, sources, .. } = &mut self.scope;
        // Files that hold Jobs and no pod are a question about those Jobs.
        if question.is_about_files
            && matches!(question.target, Target::All)
            && pods.summaries().next().is_none()
        {
            question.target = match jobs.all().at_most_one() {
                Ok(None) => Target::All,
                Ok(Some(job)) if question.selector.whole.is_empty() => Target::Job(job.name.clone()),
                _ => Target::Jobs,
            };
        }
        for (has_overflowed, what) in
            [(pods.has_overflowed, "pods"), (jobs.has_overflowed && question.target.has_jobs(), "Jobs")]
        {
            if has_overflowed && !question.is_watch {
                sources.is_incomplete = true;
                sources.warn(&format!(
                    "there are too many {what}, and some were left out; ask about one namespace"
                ));
            }
        }
        if pods.tracker.take_dropped_events() > 0 {
            sources.has_dropped_events = true;
            sources.warn("there are too many Events, and some were left out");
        }
        if question.is_about_files {
            self.scope.note_successes_gone_before();
        }
    }

    /// Puts each Job's verdict on its pods, as a record has it.
    pub fn attach_job_verdicts(&mut self) {
        let tracker = &mut self.scope.pods.tracker;
        tracker.take_ended_jobs(None).iter().for_each(|job| tracker.attach_verdict(job));
    }

    fn apply(&mut self, updates: impl IntoIterator<Item = Update>) {
        for update in updates {
            let Update { ending, .. } = &update;
            if self.scope.include(&update) && self.scope.question.is_watch && ending.work_has_ended() {
                self.announcer.observe(ending, self.scope.question.filter.shows(ending));
            }
        }
    }
}

fn key_of(pod: &StoredPod) -> Key {
    Key::of_pod(&pod.metadata.namespace, &pod.metadata.name, &pod.metadata.uid)
}

/// The kubelet kills a container for a probe, or evicts a pod for its storage limit, without a word in the
/// status if the container then exits with 0.
fn can_be_stopped_with_only_an_event(pod: &str) -> bool {
    let pod: Value = pod.parse().unwrap_or_default();
    let any_has = |list: &str, field: &str| {
        let mut items = pod["spec"][list].as_array().into_iter().flatten();
        items.any(|item| item.pointer(field).is_some_and(|value| !value.is_null()))
    };
    let of_container = ["/livenessProbe", "/startupProbe", "/resources/limits/ephemeral-storage"];
    of_container.into_iter().any(|field| any_has("containers", field))
        || any_has("volumes", "/emptyDir/sizeLimit")
}
