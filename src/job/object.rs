//! A Job as the API server holds it: how it ended, how far it can still go, and why it deleted pods.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, de::IgnoredAny};

use super::Indexes;
use crate::{
    api::{JobState, JobVerdict, ReasonOrigin, StatedReason},
    cause::{MESSAGE_LIMIT, NAME_LIMIT, REASON_LIMIT, stated_reason},
    pod::{Condition, List, Metadata, Object, Text},
    text::printable,
};

/// The value of `managedBy` that means Kubernetes' own Job controller.
const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";
/// The reason of a Job that has completed before all of its pods did.
pub(super) const SUCCESS_POLICY: &str = "SuccessPolicy";

/// The parts of a Job that matter.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Job<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    spec: JobSpec<'a>,
    status: JobStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobSpec<'a> {
    active_deadline_seconds: Option<i64>,
    parallelism: Option<i32>,
    completions: Option<i32>,
    backoff_limit: Option<i32>,
    backoff_limit_per_index: Option<i32>,
    pod_failure_policy: Option<IgnoredAny>,
    suspend: Option<bool>,
    #[serde(borrow, default)]
    managed_by: Text<'a>,
    #[serde(default)]
    completion_mode: Text<'a>,
    #[serde(borrow)]
    template: Option<Object<'a>>,
}

/// Where a Job has the annotation that opts in to retries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OptIn {
    #[default]
    Nowhere,
    PodTemplate,
    /// The template says that its work may stop at any time.
    Declined,
    /// The guard sees only pods, so it does nothing there.
    JobOnly,
}

/// How a Job ended, in its own terms.
#[derive(Clone, Debug, PartialEq)]
pub struct JobEnd {
    pub verdict: JobVerdict,
    /// `None` where the verdict is from a record, and the Job itself was not seen.
    pub failures: Option<FailureCount>,
    /// The indexes that it counted, if the Job itself was seen and a success policy let it do without the others.
    pub completed_indexes: Option<Indexes>,
}

impl From<JobVerdict> for JobEnd {
    fn from(verdict: JobVerdict) -> Self {
        Self { verdict, failures: None, completed_indexes: None }
    }
}

/// The failed pods that a Job counted. Beside the known pods, this shows whether some are gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FailureCount {
    pub counted: usize,
    /// The limit for each index, if the Job has one.
    pub backoff_limit: Option<usize>,
    pub has_policy: bool,
}

/// The pods for whose end a Job ended, as far as it names them. It cannot have stopped those, however
/// close in time their deletion is to its own end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DecidingPods {
    /// The indexes that a success policy counted, or that failed for good.
    pub indexes: Indexes,
    /// The pod that matched a rule of the failure policy.
    pub name: Option<String>,
}

impl DecidingPods {
    pub fn include(&self, name: &str, index: Option<u32>) -> bool {
        self.name.as_deref() == Some(name) || index.is_some_and(|index| self.indexes.contains(index))
    }
}

/// How far a Job has come, and how far it can still go.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub is_suspended: bool,
    /// The controller that runs the Job in place of Kubernetes' own, as MultiKueue does in another cluster.
    pub managed_by: Option<String>,
    pub started_at: Option<Timestamp>,
    pub active: usize,
    pub succeeded: usize,
    pub failed: usize,
    pub parallelism: usize,
    pub is_indexed: bool,
    pub completions: i32,
    pub completions_left: usize,
    /// `None` if a policy or a limit for each index decides.
    pub retries_left: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JobStatus<'a> {
    #[serde(borrow)]
    start_time: Text<'a>,
    conditions: List<Condition<'a>>,
    active: i32,
    failed: i32,
    succeeded: i32,
    completed_indexes: Text<'a>,
    failed_indexes: Text<'a>,
    uncounted_terminated_pods: UncountedPods,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UncountedPods {
    failed: List<IgnoredAny>,
    succeeded: List<IgnoredAny>,
}

impl Job<'_> {
    /// How the Job ended. `None` while it may start more pods, or is still stopping those that it has.
    pub fn end(&self, is_gone: bool) -> Option<JobEnd> {
        let is_deleted = is_gone || self.metadata.is_deleting();
        // The first of each pair says when the end was decided, and the second that the pods have stopped.
        let ends = [
            (JobState::Failed, ["FailureTarget", "Failed"]),
            (JobState::Complete, ["SuccessCriteriaMet", "Complete"]),
        ];
        let end = ends.into_iter().find_map(|(state, kinds)| {
            let [decided, stopped] =
                kinds.map(|kind| self.conditions().find(|condition| condition.kind == kind));
            decided
                .or(stopped)
                .filter(|_| stopped.is_some() || is_deleted)
                .map(|condition| (state, condition))
        });
        let text = |text: &str, limit| (!text.is_empty()).then(|| printable(text, limit));
        let condition = end.map(|(_, condition)| condition);
        let verdict = JobVerdict {
            state: end.map(|(state, _)| state).or(is_deleted.then_some(JobState::Deleted))?,
            reason: condition.and_then(|condition| text(&condition.reason, REASON_LIMIT)),
            message: condition.and_then(|condition| text(&condition.message, MESSAGE_LIMIT)),
            time: condition.and_then(|condition| condition.last_transition_time.time()),
            failed_indexes: text(&self.status.failed_indexes, MESSAGE_LIMIT),
            completions: self.completions(),
            succeeded: self.status.succeeded,
            outcome: None,
            pod: None,
            attempts: None,
        };
        let failures = FailureCount {
            counted: count(self.status.failed),
            backoff_limit: self.spec.backoff_limit_per_index.or(self.spec.backoff_limit).map(count),
            has_policy: self.spec.pod_failure_policy.is_some(),
        };
        let completed_indexes = (verdict.reason.as_deref() == Some(SUCCESS_POLICY))
            .then(|| Indexes::from(&*self.status.completed_indexes));
        Some(JobEnd { verdict, failures: Some(failures), completed_indexes })
    }

    pub fn progress(&self) -> Progress {
        let Self { spec, status, .. } = self;
        let has_one_limit = spec.backoff_limit_per_index.is_none() && spec.pod_failure_policy.is_none();
        let is_managed_elsewhere = !spec.managed_by.is_empty() && spec.managed_by != JOB_CONTROLLER;
        Progress {
            is_suspended: spec.suspend == Some(true),
            managed_by: is_managed_elsewhere.then(|| printable(&spec.managed_by, REASON_LIMIT)),
            started_at: status.start_time.time(),
            active: count(status.active),
            succeeded: count(status.succeeded) + status.uncounted_terminated_pods.succeeded.len(),
            failed: count(status.failed),
            parallelism: count(spec.parallelism.unwrap_or(1)),
            is_indexed: spec.completion_mode == "Indexed",
            completions: self.completions(),
            completions_left: count(self.completions().saturating_sub(status.succeeded)),
            retries_left: (spec.backoff_limit.filter(|_| has_one_limit))
                .map(|limit| count(limit.saturating_sub(status.failed))),
        }
    }

    /// The labels that it gives its pods.
    pub fn labels_of_pods(&self) -> BTreeMap<Text<'_>, Text<'_>> {
        self.spec.template.iter().flat_map(|template| template.metadata.labels()).collect()
    }

    pub fn opt_in(&self) -> OptIn {
        let value = |metadata: &Metadata| {
            metadata.annotations.fail_if_interrupted.as_deref().map(|value| value == "true")
        };
        match (
            value(&self.metadata),
            self.spec.template.as_ref().and_then(|template| value(&template.metadata)),
        ) {
            (_, Some(true)) => OptIn::PodTemplate,
            (_, Some(false)) => OptIn::Declined,
            (Some(true), None) => OptIn::JobOnly,
            _ => OptIn::Nowhere,
        }
    }

    /// A Job that names no number is done when one pod has succeeded and the others have ended.
    fn completions(&self) -> i32 {
        self.spec.completions.unwrap_or(1)
    }

    /// The reasons for which the Job's controller deletes pods. Most Jobs that are still running have none.
    pub fn reasons_to_delete_pods(&self) -> Vec<StatedReason> {
        self.conditions().filter_map(|condition| self.reason_to_delete_pods(condition)).collect()
    }

    pub fn deciding_pods(&self) -> DecidingPods {
        let mut deciding = DecidingPods::default();
        for condition in self.conditions() {
            match &*condition.reason {
                SUCCESS_POLICY => deciding.indexes = Indexes::from(&*self.status.completed_indexes),
                "FailedIndexes" | "MaxFailedIndexesExceeded" => {
                    deciding.indexes = Indexes::from(&*self.status.failed_indexes);
                }
                "PodFailurePolicy" => {
                    deciding.name = pod_named_in(&condition.message).map(|name| printable(name, NAME_LIMIT));
                }
                _ => {}
            }
        }
        deciding
    }

    fn reason_to_delete_pods(&self, condition: &Condition) -> Option<StatedReason> {
        let mut time = condition.last_transition_time.time();
        let reason = match &*condition.kind {
            "FailureTarget" | "Failed" if condition.reason == "DeadlineExceeded" => {
                time = time.into_iter().chain(self.deadline()).min();
                "DeadlineExceeded"
            }
            "FailureTarget" | "Failed" if !self.failed_with_its_only_pod() => "Failed",
            // Any other Job completes only when none of its pods is active.
            "SuccessCriteriaMet" | "Complete" if condition.reason == SUCCESS_POLICY => "Complete",
            "Suspended" => "Suspended",
            _ => return None,
        };
        let message = if condition.message.is_empty() { &condition.reason } else { &condition.message };
        Some(StatedReason { time, ..stated_reason(ReasonOrigin::Job, "", reason, message) })
    }

    /// Such a Job deleted no pod when it failed. It may have failed because its pod was deleted.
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

fn count(number: i32) -> usize {
    usize::try_from(number).unwrap_or(0)
}

/// A failure policy's message is such as "Container app for pod default/import-x7 failed with exit code 42".
pub(super) fn pod_named_in(message: &str) -> Option<&str> {
    message.split(' ').find_map(|word| word.split_once('/')).map(|(_, name)| name)
}
