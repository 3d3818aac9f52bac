//! From the facts in a record to its cause, result and exit code.

use crate::api::{Cause, Certainty, ContainerExit, Outcome, PodExitSpec, Role};

impl Cause {
    /// In the order of the variants.
    pub const NAMES: [&str; 11] = [
        "Completed",
        "Error",
        "OutOfMemory",
        "CouldNotStart",
        "Deadline",
        "Evicted",
        "Preempted",
        "NodeLost",
        "Rejected",
        "Deleted",
        "Unknown",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl PodExitSpec {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    /// What stopped a pod explains how its containers exited, so it comes first.
    pub fn conclude(&mut self) {
        self.cause = (self.by_status_reason())
            .or_else(|| self.by_disruption())
            .or(self.eviction_event.as_ref().map(|_| Cause::Evicted))
            .or(self.deletion_requested_at.as_ref().map(|_| Cause::Deleted))
            .unwrap_or_else(|| self.by_containers());
        self.result = match self.cause {
            Cause::Completed => Outcome::Succeeded,
            Cause::Error | Cause::OutOfMemory | Cause::CouldNotStart | Cause::Deadline => Outcome::Failed,
            Cause::Evicted | Cause::Preempted | Cause::NodeLost | Cause::Rejected | Cause::Deleted => {
                Outcome::Interrupted
            }
            Cause::Unknown => Outcome::Unknown,
        };
        let deciding =
            self.first_failure().or_else(|| self.deciders().min_by_key(|container| container.exit));
        (self.exit_code, self.exit) =
            deciding.map(|container| (container.exit_code, container.exit)).unwrap_or_default();
    }

    fn by_status_reason(&self) -> Option<Cause> {
        // A node under pressure turns a new pod away with the reason Evicted.
        let was_turned_away = self.message.as_deref().is_some_and(|message| {
            message.starts_with("Pod was rejected") || message.starts_with("Pod The node had condition")
        });
        match self.reason.as_deref()? {
            "NodeLost" | "NodeShutdown" | "Shutdown" | "Terminated" => Some(Cause::NodeLost),
            _ if was_turned_away => Some(Cause::Rejected),
            "Evicted" => Some(Cause::Evicted),
            "DeadlineExceeded" => Some(Cause::Deadline),
            "Preempting" => Some(Cause::Preempted),
            "NodeAffinity"
            | "NodePorts"
            | "UnexpectedAdmissionError"
            | "TopologyAffinityError"
            | "SysctlForbidden"
            | "AppArmor" => Some(Cause::Rejected),
            reason => reason.starts_with("OutOf").then_some(Cause::Rejected),
        }
    }

    fn by_disruption(&self) -> Option<Cause> {
        Some(match self.disruption_target.as_ref()?.reason.as_deref() {
            Some("PreemptionByScheduler" | "PreemptionByKubeScheduler") => Cause::Preempted,
            Some("DeletionByPodGC") => Cause::NodeLost,
            _ => Cause::Evicted,
        })
    }

    fn by_containers(&self) -> Cause {
        if self.phase == "Succeeded" {
            return Cause::Completed;
        }
        match self.first_failure().map(|container| container.reason.as_deref()) {
            Some(Some("OOMKilled")) => Cause::OutOfMemory,
            Some(Some("StartError" | "ContainerCannotRun")) => Cause::CouldNotStart,
            Some(_) => Cause::Error,
            None => Cause::Unknown,
        }
    }

    /// The exits of sidecars and debug containers do not decide a pod's phase.
    fn deciders(&self) -> impl Iterator<Item = &ContainerExit> {
        self.containers.iter().filter(|container| matches!(container.role, Role::Init | Role::Regular))
    }

    fn first_failure(&self) -> Option<&ContainerExit> {
        (self.deciders().filter(|container| container.has_failed()))
            .min_by_key(|container| (container.finished_at.is_none(), container.finished_at.as_ref()))
    }
}

impl ContainerExit {
    pub fn has_failed(&self) -> bool {
        self.exit == Certainty::Real && self.exit_code != Some(0)
    }
}
