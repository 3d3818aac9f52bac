//! What a Job adds to its pods: the workload that people know them by, and why it deleted them.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, de::IgnoredAny};

use super::{Key, identity::schedule_in};
use crate::{
    api::{Outcome, ReasonOrigin, StatedReason, Workload},
    cause::{NAME_LIMIT, stated_reason},
    pod::{Condition, List, Metadata, Text},
    text::printable,
};

/// How many reasons are kept for one Job, or for one pod name.
const REASON_LIMIT: usize = 8;

/// The parts of a Job that matter.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Job<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    spec: JobSpec,
    status: JobStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobSpec {
    active_deadline_seconds: Option<i64>,
    parallelism: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JobStatus<'a> {
    #[serde(borrow)]
    start_time: Text<'a>,
    conditions: List<Condition<'a>>,
    failed: i32,
    uncounted_terminated_pods: UncountedPods,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UncountedPods {
    failed: List<IgnoredAny>,
}

/// What is known of several pods at once: those of one Job, or those that have had one name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SharedFacts {
    /// The Job's own owner, or else the Job.
    pub workload: Option<Workload>,
    /// Each with its own time, which says which of the pods it is about. The oldest is first.
    pub reasons: Vec<StatedReason>,
}

pub fn key_of_job(namespace: &str, uid: &str) -> Key {
    Key::new(namespace, &format!("job/{}", printable(uid, NAME_LIMIT)))
}

pub fn key_of_pod_name(namespace: &str, name: &str) -> Key {
    Key::new(namespace, &format!("pod/{}", printable(name, NAME_LIMIT)))
}

impl Job<'_> {
    /// Whether it has completed or has failed for good, after which it starts no more pods.
    pub fn outcome(&self) -> Option<Outcome> {
        self.conditions().find_map(|condition| match &*condition.kind {
            "Complete" => Some(Outcome::Succeeded),
            "Failed" => Some(Outcome::Failed),
            _ => None,
        })
    }

    pub(super) fn key(&self) -> Key {
        key_of_job(&self.metadata.namespace, &self.metadata.uid)
    }

    /// Nothing, for a Job of which its pods say all there is to know.
    pub(super) fn facts(&self) -> SharedFacts {
        let workload = |kind: &str, name: &str| Workload {
            kind: printable(kind, NAME_LIMIT),
            name: printable(name, NAME_LIMIT),
        };
        let name = &self.metadata.name;
        let workload = match self.metadata.owner() {
            Some(owner) => Some(workload(&owner.kind, &owner.name)),
            None => schedule_in(name).map(|_| workload("Job", name)),
        };
        let reasons = self.conditions().filter_map(|condition| self.reason_to_delete_pods(condition));
        SharedFacts { workload, reasons: reasons.collect() }
    }

    fn reason_to_delete_pods(&self, condition: &Condition) -> Option<StatedReason> {
        let mut time = condition.last_transition_time.time();
        let reason = match &*condition.kind {
            "FailureTarget" | "Failed" if condition.reason == "DeadlineExceeded" => {
                time = time.into_iter().chain(self.deadline()).min();
                "DeadlineExceeded"
            }
            "FailureTarget" | "Failed" if !self.failed_with_its_only_pod() => "Failed",
            "SuccessCriteriaMet" | "Complete" => "Complete",
            "Suspended" => "Suspended",
            _ => return None,
        };
        let message = if condition.message.is_empty() { &condition.reason } else { &condition.message };
        Some(StatedReason { time, ..stated_reason(ReasonOrigin::Job, "", reason, message) })
    }

    /// Then it has deleted no pod for its failure, although it may have failed for a pod's deletion.
    fn failed_with_its_only_pod(&self) -> bool {
        let has_failed_pod =
            self.status.failed > 0 || !self.status.uncounted_terminated_pods.failed.is_empty();
        has_failed_pod && self.spec.parallelism.is_none_or(|pods| pods <= 1)
    }

    fn deadline(&self) -> Option<Timestamp> {
        let seconds = SignedDuration::from_secs(self.spec.active_deadline_seconds?);
        self.status.start_time.time()?.checked_add(seconds).ok()
    }

    fn conditions(&self) -> impl Iterator<Item = &Condition<'_>> {
        self.status.conditions.iter().filter(|condition| condition.status == "True")
    }
}

impl SharedFacts {
    /// Returns whether that added anything.
    pub fn add(&mut self, other: Self) -> bool {
        let before = self.clone();
        self.workload = other.workload.or(self.workload.take());
        for reason in other.reasons {
            if !self.reasons.contains(&reason) {
                self.reasons.push(reason);
            }
        }
        self.reasons.sort_by_key(StatedReason::latest_time);
        self.reasons.drain(..self.reasons.len().saturating_sub(REASON_LIMIT));
        self.reasons.shrink_to_fit();
        *self != before
    }

    /// Roughly the bytes that they take in memory.
    pub fn size(&self) -> usize {
        let of_workload =
            self.workload.as_ref().map_or(0, |workload| workload.kind.len() + workload.name.len());
        size_of::<Self>() + of_workload + self.reasons.iter().map(size_of_reason).sum::<usize>()
    }
}

pub fn size_of_reason(reason: &StatedReason) -> usize {
    let texts = [&reason.source, &reason.message, &reason.container].into_iter().flatten();
    size_of_val(reason) + 64 + reason.reason.len() + texts.map(String::len).sum::<usize>()
}
