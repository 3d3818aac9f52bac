//! What a Job adds to its pods: the workload that people know them by, why it deleted them, and its verdict.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, de::IgnoredAny};

use super::{Ending, Key, identity::schedule_in};
use crate::{
    api::{JobState, JobVerdict, ReasonOrigin, StatedReason, Workload},
    cause::{JobPod, MESSAGE_LIMIT, NAME_LIMIT, REASON_LIMIT, stated_reason},
    pod::{Condition, List, Metadata, Object, Phase, Text},
    text::printable,
};

/// How many reasons are kept for one Job, or for one pod name.
const REASONS_KEPT: usize = 8;
const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";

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
    #[serde(borrow)]
    template: Option<Object<'a>>,
}

/// Where a Job has the annotation that opts in to retries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OptIn {
    #[default]
    Nowhere,
    PodTemplate,
    /// The guard sees only pods, so it does nothing there.
    JobOnly,
}

/// How far a Job that has not ended can still go.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobLimits {
    pub is_suspended: bool,
    pub parallelism: usize,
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
    failed: i32,
    succeeded: i32,
    failed_indexes: Text<'a>,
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
    /// Reasons to delete pods, oldest first. Each reason's time says which pods it is about.
    pub reasons: Vec<StatedReason>,
    pub verdict: Option<Box<JobVerdict>>,
}

pub fn key_of_job(namespace: &str, uid: &str) -> Key {
    Key::new(namespace, &format!("job/{}", printable(uid, NAME_LIMIT)))
}

pub fn key_of_pod_name(namespace: &str, name: &str) -> Key {
    Key::new(namespace, &format!("pod/{}", printable(name, NAME_LIMIT)))
}

impl Job<'_> {
    /// How the Job ended. `None` while it may start more pods, or is still stopping those that it has.
    pub fn verdict(&self, is_gone: bool) -> Option<JobVerdict> {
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
        Some(JobVerdict {
            state: end.map(|(state, _)| state).or(is_deleted.then_some(JobState::Deleted))?,
            reason: condition.and_then(|condition| text(&condition.reason, REASON_LIMIT)),
            message: condition.and_then(|condition| text(&condition.message, MESSAGE_LIMIT)),
            time: condition.and_then(|condition| condition.last_transition_time.time()),
            failed_indexes: text(&self.status.failed_indexes, MESSAGE_LIMIT),
            completions: self.completions(),
            succeeded: self.status.succeeded,
        })
    }

    pub fn limits(&self) -> JobLimits {
        let count = |number: i32| usize::try_from(number).unwrap_or(0);
        let JobSpec {
            parallelism, backoff_limit, backoff_limit_per_index, pod_failure_policy, suspend, ..
        } = &self.spec;
        let has_one_limit = backoff_limit_per_index.is_none() && pod_failure_policy.is_none();
        JobLimits {
            is_suspended: *suspend == Some(true),
            parallelism: count(parallelism.unwrap_or(1)),
            completions_left: count(self.completions().saturating_sub(self.status.succeeded)),
            retries_left: backoff_limit
                .filter(|_| has_one_limit)
                .map(|limit| count(limit.saturating_sub(self.status.failed))),
        }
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
            (Some(true), None) => OptIn::JobOnly,
            _ => OptIn::Nowhere,
        }
    }

    /// A Job that names no number is done when one pod has succeeded and the others have ended.
    fn completions(&self) -> i32 {
        self.spec.completions.unwrap_or(1)
    }

    pub(super) fn key(&self) -> Key {
        key_of_job(&self.metadata.namespace, &self.metadata.uid)
    }

    /// What the Job adds to its pods' own states. That is nothing for most Jobs that are still running.
    pub(super) fn facts(&self, is_gone: bool) -> SharedFacts {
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
        SharedFacts { workload, reasons: reasons.collect(), verdict: self.verdict(is_gone).map(Box::new) }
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

impl Ending {
    /// The facts that a Job's verdict needs, of a pod whose work has ended.
    pub fn as_job_pod(&self) -> JobPod {
        let spec = self.spec();
        JobPod {
            name: spec.pod.name.clone(),
            index: self.completion_index(),
            result: spec.result,
            cause: spec.cause,
            detail: spec.detail.as_ref().and_then(|detail| detail.parse().ok()),
            is_in_phase_succeeded: self.timeline().phase == Phase::Succeeded,
            created_at: spec.created_at,
            stopped_at: self.work_ended_at().into_iter().chain(spec.deletion_requested_at).min(),
        }
    }

    /// Before Kubernetes 1.28 the index is in no label, but the pod is named `JOB-INDEX-SUFFIX`.
    fn completion_index(&self) -> Option<u32> {
        let spec = self.spec();
        let label = self.record().metadata.labels.as_ref().and_then(|labels| labels.get(INDEX_LABEL));
        let in_name =
            || spec.pod.name.strip_prefix(&spec.owner.as_ref()?.name)?.strip_prefix('-')?.split_once('-');
        label.map(String::as_str).or_else(|| in_name().map(|(index, _)| index))?.parse().ok()
    }
}

impl SharedFacts {
    /// Adds newer facts, and returns whether anything changed.
    pub fn add(&mut self, other: Self) -> bool {
        let before = self.clone();
        self.workload = other.workload.or(self.workload.take());
        self.verdict = self.verdict.take().or(other.verdict);
        for reason in other.reasons {
            if !self.reasons.contains(&reason) {
                self.reasons.push(reason);
            }
        }
        self.reasons.sort_by_key(StatedReason::latest_time);
        self.reasons.drain(..self.reasons.len().saturating_sub(REASONS_KEPT));
        self.reasons.shrink_to_fit();
        *self != before
    }

    /// Roughly the bytes that these facts take in memory.
    pub fn size(&self) -> usize {
        let of_workload =
            self.workload.as_ref().map_or(0, |workload| workload.kind.len() + workload.name.len());
        let of_verdict = self.verdict.as_deref().map_or(0, |verdict| {
            let texts = [&verdict.reason, &verdict.message, &verdict.failed_indexes].into_iter().flatten();
            size_of_val(verdict) + 64 + texts.map(String::len).sum::<usize>()
        });
        size_of::<Self>() + of_workload + of_verdict + self.reasons.iter().map(size_of_reason).sum::<usize>()
    }
}

pub fn size_of_reason(reason: &StatedReason) -> usize {
    let texts = [&reason.source, &reason.message, &reason.container].into_iter().flatten();
    size_of_val(reason) + 64 + reason.reason.len() + texts.map(String::len).sum::<usize>()
}
