//! The part of a `PodExit` that outlives the pod's Job. Its comments are the text of `kubectl explain`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantNames};

/// How a Job ended, in the Job's own terms, and what became of its work.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobVerdict {
    /// The Job's final condition, or Deleted if it was deleted before it had one.
    pub state: JobState,
    /// The reason of that condition, such as BackoffLimitExceeded.
    pub reason: Option<String>,
    /// The message that came with that reason.
    pub message: Option<String>,
    /// When the Job's end was decided.
    pub time: Option<Timestamp>,
    /// The indexes that failed for good, such as 0,3-5. At most 1,024 bytes.
    pub failed_indexes: Option<String>,
    /// How many of its pods had to succeed.
    pub completions: i32,
    /// How many the Job counted as succeeded.
    pub succeeded: i32,
    /// What became of the Job's work. Absent if that is not known, and in records of earlier releases.
    // As an `Option`, the schema would list null among the values, which kubectl and Helm refuse on old clusters.
    #[serde(default)]
    #[schemars(with = "JobOutcome")]
    pub outcome: Option<JobOutcome>,
    /// The name of the pod that explains the outcome, unless that pod is not known.
    pub pod: Option<String>,
    /// How many of the Job's pods the outcome rests on.
    pub attempts: Option<u32>,
}

impl JobVerdict {
    /// A verdict with no words and no time, of a Job that needs this many successes.
    pub fn new(state: JobState, completions: i32) -> Self {
        let succeeded = if state == JobState::Complete { completions } else { 0 };
        Self {
            state,
            reason: None,
            message: None,
            time: None,
            failed_indexes: None,
            completions,
            succeeded,
            outcome: None,
            pod: None,
            attempts: None,
        }
    }

    /// Takes the other's outcome and pod if they rest on more pods, or on as many and are worse. That is a
    /// maximum, so two recorders agree on it and neither undoes the other's write.
    pub fn add_conclusion_of(&mut self, other: &Self) {
        let conclusion = |verdict: &Self| (verdict.attempts, verdict.outcome, verdict.pod.clone());
        if self.state == other.state && conclusion(other) > conclusion(self) {
            (self.attempts, self.outcome, self.pod) = conclusion(other);
        }
    }
}

/// What became of a Job's work. Recovered means that another attempt did the work of each that did not
/// succeed, and WorkLost that the Job is Complete because it counted a pod whose work was not done.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantNames,
)]
pub enum JobOutcome {
    Succeeded,
    Recovered,
    WorkLost,
    Failed,
    Interrupted,
}

/// How a Job came to start no more pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum JobState {
    Complete,
    Failed,
    Deleted,
}
