//! Everything that is stored in a cluster: what one release writes, every later one must read.
//! Each format is versioned, and its reader passes over what it does not know.

pub mod corrections;
pub mod evidence;
mod job_verdict;
pub mod labels;
mod pod_exit;
mod unknown_fields;
mod verdict;
mod wording;

pub use corrections::{Corrected, Correction};
pub use job_verdict::{JobOutcome, JobState, JobVerdict};
pub use pod_exit::*;
pub use unknown_fields::keep_unknown_fields;
pub use verdict::Verdict;
pub use wording::{
    FindingInWords, Remark, WITNESSED_SUFFIX, Worded, event_message, findings_in, interrupted_success,
};

/// The field manager, the source of Events and the default name of the registrations.
pub const NAME: &str = "pod-status-guard";

/// On a namespace or a pod, `"true"` opts out of the guard.
pub const IGNORE_LABEL: &str = "pod-status-guard.io/ignore";
/// Marks `doctor`'s pod, for which each webhook says that it was reached.
pub const CANARY_LABEL: &str = "pod-status-guard.io/canary";
/// Names the container whose work a pod is for, where others only help it.
pub const MAIN_CONTAINER_ANNOTATION: &str = "pod-status-guard.io/main-container";
/// On a pod, `"true"` opts in to the rule `cause-stated`.
pub const CAUSE_CONDITIONS_ANNOTATION: &str = "pod-status-guard.io/cause-conditions";
/// On a pod, `"true"` opts in to that, and to `interruption-failed`.
pub const FAIL_IF_INTERRUPTED_ANNOTATION: &str = "pod-status-guard.io/fail-if-interrupted";

/// The message of an exit that the guard inferred. It is the only mark of one in a pod.
pub const INFERRED_MESSAGE: &str = "Exit code inferred by pod-status-guard from the pod's Succeeded phase";
/// The message of the placeholder with which the guard closes a run whose exit was lost.
pub const NEVER_REPORTED_MESSAGE: &str =
    "The exit was never reported; pod-status-guard does not know the real code";

/// How the message of a pod that `interruption-failed` has failed begins. It is the mark of one.
pub const INTERRUPTED_MESSAGE: &str = "pod-status-guard failed this pod because it was interrupted. It exited with 0, but its work may not be done.";
/// That pod's reason, unless the kubelet gave one.
pub const INTERRUPTED_REASON: &str = "WorkInterrupted";

/// The key of the CA's PEM certificate in the Secret that `--tls-secret` keeps.
pub const CA_CERTIFICATE_KEY: &str = "ca.crt";
/// The key of its PEM private key.
pub const CA_PRIVATE_KEY_KEY: &str = "ca.key";
