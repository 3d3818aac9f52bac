//! What virtual kubelets and their providers write in place of a kubelet's words.
//!
//! A pod fails on Azure Container Instances. The provider has no exit code for it, and writes the
//! container as `waiting`, with the reason `Terminated` and the message `Error`. That is a failure, with
//! its code unknown. When a running pod is deleted, a provider makes up an exit with 0.

use jiff::Timestamp;

use super::{
    Effect, Timeline,
    order::{EVENT_DELAY, seconds_between},
};
use crate::pod::{Rank, Run, Status};

/// Whether a deleted pod's reason says that the provider stopped it for that. The library says `Terminated`,
/// as a kubelet does only in a shutdown. Providers have reasons of their own, such as `MockProviderPodDeleted`.
pub fn was_stopped_for_deletion(status: &Status) -> bool {
    (status.reason == "Terminated" && !status.message.contains("shutdown"))
        || status.reason.contains("Deleted")
}

/// A run that has ended, although its state is `waiting`.
pub fn has_ended_as_waiting(run: &Run) -> bool {
    run.rank == Rank::Waiting && run.reason == "Terminated"
}

/// Such a run, if the provider says that it failed.
pub fn has_failed_with_no_code(run: &Run) -> bool {
    run.rank == Rank::Placeholder && run.reason == "Terminated" && run.message == "Error"
}

pub fn has_no_time(run: &Run) -> bool {
    run.started_at.is_none() && run.finished_at.is_none()
}

/// Liqo and interLink write exit 1, with no times and a reason of their own, where they know no code.
pub fn has_made_up_failure(run: &Run) -> bool {
    let is_runtimes_reason =
        matches!(&*run.reason, "" | "Error" | "Completed") || run.was_oom_killed() || run.is_start_error();
    run.rank == Rank::Reported
        && run.has_failed()
        && has_no_time(run)
        && !is_runtimes_reason
        && !run.has_runtime_id()
}

/// When the provider deleted the pod, if a container was running then. It sends that Event for finished pods too.
pub fn deletion_of_running_pod(timeline: &Timeline) -> Option<Timestamp> {
    let time = timeline.reasons_with(Effect::ProviderDeletes).find_map(|(reason, _)| reason.time)?;
    timeline.last_exit().is_none_or(|exit| seconds_between(exit, time) <= EVENT_DELAY).then_some(time)
}

impl Timeline {
    /// Whether anything shows that a virtual kubelet ran the pod.
    pub fn is_virtual(&self) -> bool {
        let is_providers = |reason: &str| reason == "NotFound" || reason.contains("Provider");
        let is_providers_run = |run: &Run| {
            (run.container_id.contains("://") && !run.has_runtime_id())
                || run.reason == "Terminated"
                || is_providers(&run.reason)
        };
        self.containers.iter().any(|container| is_providers_run(&container.latest))
            || self.status_reason.iter().chain(&self.reasons).any(|stated| is_providers(&stated.reason))
    }
}
