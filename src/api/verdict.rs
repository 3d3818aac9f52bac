//! The guard's verdict on a pod that was stopped, as the condition `Interrupted` holds it.

use super::Cause;

/// Whether a pod's work had ended when the pod was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It had not, and a retry can get past this cause.
    Interrupted(Cause),
    WorkSucceeded,
    WorkFailed,
}

impl Verdict {
    /// The condition's reason.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Interrupted(cause) => cause.into(),
            Self::WorkSucceeded => "WorkSucceeded",
            Self::WorkFailed => "WorkFailed",
        }
    }

    pub fn from_reason(reason: &str) -> Option<Self> {
        let causes = [Cause::Evicted, Cause::Preempted, Cause::NodeLost, Cause::Rejected, Cause::Deleted];
        let mut all =
            causes.map(Self::Interrupted).into_iter().chain([Self::WorkSucceeded, Self::WorkFailed]);
        all.find(|verdict| verdict.reason() == reason)
    }
}
