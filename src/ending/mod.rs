//! Observations of a pod -> its timeline -> a `PodExit`. The one model behind the recorder and
//! `why`. No I/O, clock or async.
//!
//! An [`Ending`] takes in the pod's states, its Events, its Job and other observers' records. Each
//! only adds facts to its timeline, and the record is made anew from all of them. So an observation
//! may arrive twice, late, or from two recorders.

mod audited;
mod event;
mod fair_map;
mod healthy;
mod identity;
mod job_pod;
mod record;
mod shared;
mod store;
mod terminations;
mod tracker;
mod witnessed;

use std::sync::Arc;

pub use event::{Event, InvolvedObject, PodEvent, Subject};
pub use fair_map::{FairMap, Key};
use healthy::HealthyStart;
pub use identity::schedule_in;
use jiff::Timestamp;
pub use job_pod::index_in_name;
pub use shared::size_of_reason;
pub use terminations::Termination;
pub use tracker::{AttachedVerdict, Observation, Tracker, TrackerOptions, Update, WatchEventType};

use crate::{
    api::{Cause, PodExit, PodExitSpec, Role, StatedReason, Workload, evidence::WitnessedExit, labels},
    cause::{self, Snapshot, Timeline},
    pod::{StoredPod, whole_seconds},
};

/// Bytes that most records fit into.
const USUAL_RECORD_SIZE: usize = 2048;

/// What is known about one pod's end, or about its life so far.
#[derive(Clone, Debug)]
pub struct Ending {
    timeline: Timeline,
    /// The record names the pod. All else in it follows from the timeline.
    record: PodExit,
}

impl PartialEq for Ending {
    fn eq(&self, other: &Self) -> bool {
        self.record == other.record
    }
}

impl From<PodExit> for Ending {
    /// Takes a stored record without the API server's bookkeeping. Its answer stands until something is added.
    fn from(stored: PodExit) -> Self {
        let mut record = PodExit::new(&stored.metadata.name.unwrap_or_default(), stored.spec);
        record.metadata.namespace = stored.metadata.namespace;
        record.metadata.labels = stored.metadata.labels;
        Self { timeline: record::read(&record), record }
    }
}

impl Ending {
    /// The facts of one state, for [`Self::observe`] to add. `is_last` is for the state in which the API
    /// server removed the pod. The record goes on matching `selector`, however many labels the pod has.
    fn read_state(pod: &StoredPod, is_last: bool, selector: &str, now: Timestamp) -> Self {
        let record = identity::of(pod, selector);
        let timeline = Snapshot {
            pod,
            status: &pod.status,
            dated_by: &pod.metadata,
            corrections: &record.spec.corrections,
            is_last,
            now,
        }
        .timeline();
        Self { timeline, record }
    }

    /// Makes an ending of the first state that is seen of a pod.
    fn into_first(self) -> Self {
        let mut ending = Self { timeline: Timeline::default(), record: self.record };
        ending.timeline.observe(&self.timeline);
        ending.conclude();
        ending
    }

    pub fn record(&self) -> &PodExit {
        &self.record
    }

    pub fn spec(&self) -> &PodExitSpec {
        &self.record.spec
    }

    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn key(&self) -> Key {
        let pod = &self.spec().pod;
        Key::of_pod(self.namespace(), &pod.name, &pod.uid)
    }

    /// Where the record is stored. Its name has only the end of the pod's UID.
    pub fn record_key(&self) -> Key {
        Key::new(self.namespace(), self.record.metadata.name.as_deref().unwrap_or_default())
    }

    pub fn namespace(&self) -> &str {
        self.record.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// The record, as it is printed and stored.
    pub fn json(&self) -> Arc<[u8]> {
        // Strings, numbers and times always serialize.
        let mut json = Vec::with_capacity(USUAL_RECORD_SIZE);
        let _ = serde_json::to_writer(&mut json, &self.record);
        json.into()
    }

    /// The pod's workload, also where the record is from a release that stored none.
    pub fn workload(&self) -> Option<Workload> {
        self.spec().workload.clone().or_else(|| identity::workload_by_name(&self.record))
    }

    /// The pod has finished, or is gone.
    pub fn is_over(&self) -> bool {
        self.timeline.ended_at.is_some()
    }

    /// The answer is settled, although a helper container may keep the pod Running.
    pub fn work_has_ended(&self) -> bool {
        self.is_over() || self.spec().cause != Cause::Unknown
    }

    /// When the pod ended, or else its work.
    pub fn work_ended_at(&self) -> Option<Timestamp> {
        self.timeline.ended_at.or_else(|| self.timeline.last_exit())
    }

    /// Whether the work has ended while another container runs on.
    pub fn lingers(&self) -> bool {
        let mut regular = self.timeline.with_role(Role::Regular);
        // After an init container has failed, the others never start, and the phase is about to follow.
        !self.is_over()
            && self.work_has_ended()
            && self.timeline.work_has_begun()
            && regular.any(|container| !container.latest.has_exited())
    }

    /// Folds in the pod's next state. Unlike [`Self::merge`], this may rely on its being the newest.
    pub fn observe(&mut self, next: &Self) {
        identity::merge(&mut self.record, &next.record);
        self.timeline.observe(&next.timeline);
        self.conclude();
    }

    /// Adds what another account of the same pod knows. Where the two disagree, this one holds.
    pub fn merge(&mut self, other: &Self) {
        identity::merge(&mut self.record, &other.record);
        self.timeline.merge(&other.timeline);
        self.conclude();
    }

    /// Folds in what an Event said. It may come before or after the pod's last state.
    fn observe_event(&mut self, event: &PodEvent) {
        self.add(|timeline| match event {
            PodEvent::Reason(reason) => cause::add_reason(&mut timeline.reasons, reason),
            PodEvent::Witnessed(exit) => witnessed::apply(timeline, exit, witnessed::Origin::Event),
        });
    }

    /// Folds in the witness's condition. The run that it names may be known only from earlier states.
    fn observe_evidence(&mut self, exits: &[WitnessedExit]) {
        for exit in exits {
            self.add(|timeline| witnessed::apply(timeline, exit, witnessed::Origin::Condition));
        }
    }

    /// Folds in what is known of the pod's Job, of its node, or of all pods with its name.
    fn observe_shared(&mut self, facts: &shared::SharedFacts) {
        if facts.workload.is_some() && facts.workload != self.record.spec.workload {
            self.record.spec.workload.clone_from(&facts.workload);
            labels::apply(&self.record.spec, self.record.metadata.labels.get_or_insert_default());
        }
        cause::node_events::keep_relevant(&mut self.record.spec, &facts.node_events);
        let has_ended_its_job = facts
            .deciding_pods
            .as_ref()
            .is_some_and(|pods| pods.include(&self.spec().pod.name, self.index()));
        let is_jobs_end = |reason: &StatedReason| matches!(&*reason.reason, "Complete" | "Failed");
        for reason in facts.reasons.iter().filter(|reason| !(has_ended_its_job && is_jobs_end(reason))) {
            if cause::may_explain_deletion(&self.timeline, reason) {
                self.add(|timeline| cause::add_reason(&mut timeline.reasons, reason));
            }
        }
    }

    /// Folds in what the pod showed while it was healthy, which this state may not show again.
    fn recall(&mut self, start: HealthyStart) {
        if start != HealthyStart::default() {
            self.add(|timeline| start.add_to(timeline));
        }
    }

    /// The pod is no longer there, and its last states were not seen.
    fn observe_disappearance(&mut self, now: Timestamp) {
        self.add(|timeline| timeline.ended_at = timeline.ended_at.or(whole_seconds(now)));
    }

    fn add(&mut self, change: impl FnOnce(&mut Timeline)) {
        let before = self.timeline.clone();
        change(&mut self.timeline);
        self.timeline.drop_needless_facts();
        if self.timeline != before {
            self.conclude();
        }
    }

    fn conclude(&mut self) {
        audited::restore(&mut self.timeline);
        self.timeline.drop_needless_facts();
        self.record.spec.truncated |= self.timeline.limit_containers();
        record::write(&self.timeline, &mut self.record.spec);
        labels::apply(&self.record.spec, self.record.metadata.labels.get_or_insert_default());
    }
}
