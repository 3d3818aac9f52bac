//! Takes in the objects of a cluster or of files, and files each under the question's [`Scope`].

use jiff::Timestamp;

use super::{
    Announce, Question, Scope,
    announcer::Announcer,
    live::{self, LiveState},
    sources::Sources,
};
use crate::{
    api::{PodExit, labels::record_name},
    ending::{Ending, Event, Job, Key, Update, WatchEventType},
    pod::StoredPod,
    service::Resource,
};

pub struct Observations {
    pub scope: Scope,
    pub sources: Sources,
    announcer: Announcer,
}

impl Observations {
    pub fn new(question: Question) -> Self {
        Self { scope: Scope::new(question), sources: Sources::default(), announcer: Announcer::new() }
    }

    /// Announces the endings from here on.
    pub fn announce_with(&mut self, announce: Announce) {
        self.announcer.announce = Some(announce);
    }

    pub(super) fn is_announcing(&self) -> bool {
        self.announcer.announce.is_some()
    }

    pub(super) fn take(
        &mut self,
        resource: Resource,
        event_type: WatchEventType,
        json: &str,
        now: Timestamp,
    ) -> serde_json::Result<()> {
        let is_deleted = event_type == WatchEventType::Deleted;
        match resource {
            Resource::Pods => {
                let pod: StoredPod = serde_json::from_str(json)?;
                if self.follows(&pod) {
                    let live = (!is_deleted && !pod.status.is_finished()).then(|| LiveState::of(&pod));
                    self.scope.pods.set_live_state(key_of(&pod), live.unwrap_or_default());
                }
                self.take_pod(&pod, event_type, now);
            }
            Resource::Events | Resource::PodExits if is_deleted => {}
            Resource::Events => self.take_event(&serde_json::from_str(json)?),
            Resource::Jobs => self.take_job(&serde_json::from_str(json)?, is_deleted),
            Resource::PodExits => self.take_record(serde_json::from_str::<PodExit>(json)?.into(), event_type),
        }
        Ok(())
    }

    pub(super) fn take_pod(&mut self, pod: &StoredPod, event_type: WatchEventType, now: Timestamp) {
        if self.follows(pod) {
            let update = self.scope.pods.tracker.observe_pod(pod, event_type, now);
            self.apply(update);
        }
    }

    /// A pod stays of interest when it loses its owner, as with `kubectl delete --cascade=orphan`.
    fn follows(&self, pod: &StoredPod) -> bool {
        self.scope.question.may_cover(pod)
            || (pod.metadata.owner().is_none() && self.scope.pods.working.contains_key(&key_of(pod)))
    }

    fn take_job(&mut self, job: &Job, is_deleted: bool) {
        if self.scope.question.covers_job(&job.metadata) {
            self.scope.jobs.observe(job, is_deleted);
        }
        let updates = self.scope.pods.tracker.observe_job(job, is_deleted);
        self.apply(updates);
    }

    fn take_event(&mut self, event: &Event) {
        let Scope { question, pods, owner_events, .. } = &mut self.scope;
        let (object, said) = event.statement();
        pods.deleters.observe(&object, &said);
        if !question.may_be_about(&object) {
            return;
        } else if object.kind == "Pod" && live::is_obstacle(&said) {
            pods.add_obstacle(Key::new(object.namespace, &record_name(object.name, object.uid)), said);
        } else if question.is_owned_by(&object) {
            let key = Key::new(object.namespace, object.uid);
            let priority = (said.latest_time().map_or(0, Timestamp::as_second), 0);
            let mut events = owner_events.remove(&key).unwrap_or_default();
            events.add(said);
            owner_events.put(key, events, priority, 1);
        }
        let updates = pods.tracker.observe_event(event);
        self.apply(updates);
    }

    fn take_record(&mut self, record: Ending, event_type: WatchEventType) {
        if !self.scope.question.covers(&record) {
            return;
        }
        self.scope.include(&record);
        // A record that is written during a watch is of a pod that this watch sees too.
        if event_type == WatchEventType::Listed
            && let Some(update) = self.scope.pods.tracker.observe_record(record)
        {
            self.announcer.observe(&update.ending, false);
        }
    }

    pub(super) fn begin_list(&mut self, resource: Resource) {
        match resource {
            Resource::Pods => self.scope.pods.tracker.begin_list(),
            Resource::Jobs => self.scope.jobs.begin_list(),
            Resource::Events | Resource::PodExits => {}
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
            Resource::Jobs => {
                self.scope.jobs.end_list();
                self.sources.lacks_jobs = false;
            }
            Resource::PodExits => self.sources.has_records = Some(true),
            Resource::Events => {}
        }
    }

    /// Called once everything has been read.
    pub fn finish(&mut self) {
        let Self { scope: Scope { question, pods, .. }, sources, .. } = self;
        pods.tracker.attach_job_verdicts();
        sources.is_incomplete |= sources.lacks_jobs && question.is_about_jobs();
        if pods.tracker.has_forgotten_pods() {
            sources.is_incomplete = true;
            sources.warn("there are too many pods, and some were left out");
        }
        if pods.tracker.take_dropped_events() > 0 {
            sources.warn("there are too many Events, and some were left out");
        }
    }

    fn apply(&mut self, updates: impl IntoIterator<Item = Update>) {
        let scope = &mut self.scope;
        for Update { key, ending, is_gone, .. } in updates {
            scope.pods.working.remove(&key);
            if !scope.question.covers(&ending) {
                continue;
            }
            scope.include(&ending);
            if ending.work_has_ended() {
                self.announcer.observe(&ending, scope.question.filter.shows(&ending));
            } else if !is_gone {
                scope.pods.working.insert(key, ending.spec().owner.as_ref().map(|owner| owner.uid.clone()));
            }
        }
    }
}

fn key_of(pod: &StoredPod) -> Key {
    Key::new(&pod.metadata.namespace, &record_name(&pod.metadata.name, &pod.metadata.uid))
}
