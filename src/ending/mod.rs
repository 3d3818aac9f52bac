//! How a pod ended: the one model behind the recorder and `why`. No I/O, clock or async.
//!
//! An [`Ending`] holds facts, in the form of a `PodExit`. Observations (a state of the pod, an
//! Event, its Job, its disappearance) are folded into it, and the answer is derived anew from all
//! the facts after each. A fold only gains knowledge and is idempotent, so an observation may arrive
//! twice, or from two recorders. `docs/causes.md` gives the reasoning in an operator's words.

mod cause;
mod event;
mod fair_map;
mod job;
mod marks;
mod runs;
mod snapshot;
mod terminations;
mod tracker;
mod witnessed;

use std::sync::Arc;

pub use cause::kill_of;
pub use event::{Clue, Event, Subject};
pub use fair_map::{FairMap, Key};
use jiff::Timestamp;
pub use job::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
pub use marks::{deciding_mark, event_reasons};
pub use snapshot::Snapshot;
pub use terminations::Termination;
pub use tracker::{Tracker, TrackerOptions, Update, WatchEventType};

use crate::{
    api::{
        Cause, Certainty, ContainerExit, PodExit, PodExitSpec, Role, Workload, evidence::WitnessedExit,
        labels,
    },
    pod::Phase,
    text::printable,
};

const CORRECTION_LIMIT: usize = 100;
const REASON_LIMIT: usize = 128;
const MESSAGE_LIMIT: usize = 1024;
const NAME_LIMIT: usize = 253;

/// What is known about one pod's end, or about its life so far.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending(PodExit);

impl From<PodExit> for Ending {
    /// Takes a stored record as it stands, without the API server's bookkeeping.
    fn from(stored: PodExit) -> Self {
        let mut record = PodExit::new(&stored.metadata.name.unwrap_or_default(), stored.spec);
        (record.metadata.namespace, record.metadata.labels) =
            (stored.metadata.namespace, stored.metadata.labels);
        Self(record)
    }
}

impl Ending {
    pub fn record(&self) -> &PodExit {
        &self.0
    }

    pub fn spec(&self) -> &PodExitSpec {
        &self.0.spec
    }

    pub fn key(&self) -> Key {
        let metadata = &self.0.metadata;
        Key::new(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        )
    }

    /// The record, as it is printed and stored.
    pub fn json(&self) -> Arc<[u8]> {
        // Strings, numbers and times always serialize.
        serde_json::to_vec(&self.0).unwrap_or_default().into()
    }

    /// The pod's workload, also where the record is from a release that stored none.
    pub fn workload(&self) -> Option<Workload> {
        let hash = self.0.metadata.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
        self.spec().workload.clone().or_else(|| job::workload_by_name(self.spec(), hash))
    }

    /// The pod has finished, or is gone.
    pub fn is_over(&self) -> bool {
        self.spec().ended_at.is_some()
    }

    /// The answer is settled, although a helper container may keep the pod Running.
    pub fn work_has_ended(&self) -> bool {
        self.is_over() || self.spec().cause != Cause::Unknown
    }

    /// The work has ended, and another container runs on.
    pub fn lingers(&self) -> bool {
        let runs = |container: &ContainerExit| {
            container.role == Role::Regular
                && container.finished_at.is_none()
                && container.exit == Certainty::Unknown
        };
        !self.is_over() && self.work_has_ended() && self.spec().containers.iter().any(runs)
    }

    /// Folds in the pod's next state. Unlike [`Self::merge`], this may rely on its being the newest.
    pub fn observe(&mut self, mut next: Self) {
        let spec = &mut self.0.spec;
        if !next.is_over() && next.spec().deletion_requested_at.is_none() {
            if is_finished(spec) && spec.cause == Cause::Unknown {
                reopen(spec, spec.false_endings.saturating_add(1));
            } else if spec.ended_at.is_none() {
                // A disruption that is called off, or a node that comes back, ended nothing.
                (spec.disruption_target, spec.reason, spec.message) = (None, None, None);
            }
        }
        next.0.spec.false_endings = spec.false_endings;
        self.merge(&next);
    }

    /// Adds what another account of the same pod knows. Where the two disagree, this one holds.
    pub fn merge(&mut self, other: &Self) {
        if !self.is_over() {
            self.0.metadata.labels.clone_from(&other.0.metadata.labels);
        }
        let (spec, other) = (&mut self.0.spec, other.spec());
        if other.false_endings > spec.false_endings {
            reopen(spec, other.false_endings);
        }
        let had_finished = is_finished(spec);
        if other.false_endings == spec.false_endings {
            if had_finished { merge_into_finished(spec, other) } else { merge_into_live(spec, other) }
        }
        merge_identity(spec, other);
        runs::merge_containers(spec, &other.containers, had_finished);
        other.marks.iter().for_each(|mark| marks::add(spec, mark));
        for correction in &other.corrections {
            if !spec.corrections.contains(correction) && spec.corrections.len() < CORRECTION_LIMIT {
                spec.corrections.push(correction.clone());
            }
        }
        spec.truncated |= other.truncated;
        self.conclude();
    }

    /// Folds in what an Event said. It may come before or after the pod's last state.
    pub fn observe_clue(&mut self, clue: &Clue) {
        match clue {
            Clue::Mark(mark) => marks::add(&mut self.0.spec, mark),
            Clue::Witnessed(exit) => witnessed::apply(&mut self.0.spec, exit, witnessed::Origin::Event),
        }
        self.conclude();
    }

    /// Folds in the witness's condition. The run that it names may be known only from earlier states.
    pub fn observe_evidence(&mut self, exits: &[WitnessedExit]) {
        for exit in exits {
            witnessed::apply(&mut self.0.spec, exit, witnessed::Origin::Condition);
            self.conclude();
        }
    }

    /// Folds in what is known of the Job that owns the pod.
    pub fn observe_job(&mut self, job: &job::JobFacts) {
        job.apply_to(&mut self.0.spec);
        self.conclude();
    }

    /// The pod is no longer there, and its last states were not seen.
    pub fn observe_disappearance(&mut self, now: Timestamp) {
        self.0.spec.ended_at.get_or_insert(whole_seconds(now));
        self.conclude();
    }

    fn conclude(&mut self) {
        let spec = &mut self.0.spec;
        marks::drop_late(spec);
        runs::settle(spec);
        cause::conclude(spec);
        labels::apply(spec, self.0.metadata.labels.get_or_insert_default());
    }
}

/// Until a pod has finished, each state of it may still say how it ends.
fn merge_into_live(spec: &mut PodExitSpec, other: &PodExitSpec) {
    if is_finished(other) || spec.ended_at.is_none() {
        (spec.phase, spec.ended_at) = (other.phase.clone(), other.ended_at.clone());
        spec.marked_finished = other.marked_finished;
    }
    if other.reason.is_some() && (spec.reason.is_none() || is_finished(other)) {
        (spec.reason, spec.message) = (other.reason.clone(), other.message.clone());
    }
    // The kubelet's final delete moves the time, and a second disruption rewrites the condition.
    spec.deletion_requested_at = earliest(&spec.deletion_requested_at, &other.deletion_requested_at);
    fill(&mut spec.disruption_target, &other.disruption_target);
    fill(&mut spec.eviction_event, &other.eviction_event);
}

/// The first finished phase holds. What is said afterwards counts only if it happened before.
fn merge_into_finished(spec: &mut PodExitSpec, other: &PodExitSpec) {
    let is_before_the_end = |time: &Option<Time>| time.is_some() && *time < spec.ended_at;
    if is_before_the_end(&other.deletion_requested_at) {
        spec.deletion_requested_at = earliest(&spec.deletion_requested_at, &other.deletion_requested_at);
    }
    if other.disruption_target.as_ref().is_some_and(|disruption| is_before_the_end(&disruption.time)) {
        fill(&mut spec.disruption_target, &other.disruption_target);
    }
    // A restarted kubelet adds DeadlineExceeded, or a refusal, to pods that had long finished.
    let is_unexplained = spec.exit == Certainty::Unknown && spec.cause == Cause::Unknown;
    if spec.reason.is_none() && other.reason.is_some() && other.phase == spec.phase && is_unexplained {
        (spec.reason, spec.message) = (other.reason.clone(), other.message.clone());
    }
    fill(&mut spec.eviction_event, &other.eviction_event);
}

fn merge_identity(spec: &mut PodExitSpec, other: &PodExitSpec) {
    fill(&mut spec.owner, &other.owner);
    let only_knows_the_owner = (spec.workload.as_ref().zip(spec.owner.as_ref()))
        .is_none_or(|(workload, owner)| workload.kind == owner.kind);
    if only_knows_the_owner && other.workload.is_some() {
        spec.workload.clone_from(&other.workload);
    }
    fill(&mut spec.node, &other.node);
    fill(&mut spec.main_container, &other.main_container);
    fill(&mut spec.created_at, &other.created_at);
    fill(&mut spec.started_at, &other.started_at);
}

/// A pod that was called finished for no known reason has run on, so that was not its end.
fn reopen(spec: &mut PodExitSpec, false_endings: u32) {
    (spec.phase, spec.reason, spec.message) = (Phase::Running.to_string(), None, None);
    (spec.ended_at, spec.marked_finished, spec.false_endings) = (None, false, false_endings);
    spec.containers.iter_mut().for_each(|container| container.exited_first = None);
}

fn phase(spec: &PodExitSpec) -> Phase {
    spec.phase.parse().unwrap_or(Phase::Unknown)
}

fn is_finished(spec: &PodExitSpec) -> bool {
    phase(spec).is_finished()
}

fn fill<T: Clone>(known: &mut Option<T>, other: &Option<T>) {
    if known.is_none() {
        known.clone_from(other);
    }
}

fn earliest(one: &Option<Time>, other: &Option<Time>) -> Option<Time> {
    one.iter().chain(other).min().cloned()
}

/// Kubernetes keeps times in whole seconds, and plain numbers cannot leave the calendar's range.
fn second(time: &Option<Time>) -> Option<i64> {
    time.as_ref().map(|time| time.0.as_second())
}

fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

/// Text from a pod as a record holds it: bounded, printable, and absent where it is empty.
fn stored_text(text: &str, limit: usize) -> Option<String> {
    (!text.is_empty()).then(|| printable(text, limit))
}
