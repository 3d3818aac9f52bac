//! The part of a `PodExit` that outlives the pod's Job. Its comments are the text of `kubectl explain`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a Job ended, in the Job's own terms.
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
}

/// How a Job came to start no more pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum JobState {
    Complete,
    Failed,
    Deleted,
}
