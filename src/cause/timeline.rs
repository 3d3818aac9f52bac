//! All that is known of one pod's runs, and of what asked it to stop.

use jiff::Timestamp;

use super::{ContainerRuns, Effect, Engine, KnownReason};
use crate::{
    api::{Role, StatedReason, Verdict},
    pod::{Phase, Rank},
};

/// Facts only: the cause is derived from them anew whenever one is added. All text in it is bounded
/// and printable, and all times are in whole seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// The first finished phase that the pod had, or else its latest.
    pub phase: Phase,
    pub is_scheduled: bool,
    /// By the API server's clock.
    pub created_at: Option<Timestamp>,
    /// By the node's clock.
    pub started_at: Option<Timestamp>,
    /// Set once the pod has finished or is gone.
    pub ended_at: Option<Timestamp>,
    /// By the API server's clock. `None` also if the pod had finished before its deletion.
    pub deletion_requested_at: Option<Timestamp>,
    /// That time may be a second deletion's, which can move it up to the present.
    pub deletion_may_be_earlier: bool,
    /// The pod's own `status.reason`.
    pub status_reason: Option<StatedReason>,
    /// The pod's `DisruptionTarget` condition.
    pub disruption: Option<StatedReason>,
    /// The reasons in Events, in other conditions, in waiting states and in the pod's Job.
    pub reasons: Vec<StatedReason>,
    /// Someone wrote a finished phase while a container ran.
    pub marked_finished: bool,
    /// The guard has kept the phase from going back.
    pub phase_was_held: bool,
    /// How often the pod ran on after it had been called finished.
    pub false_endings: u32,
    /// The container that the pod's annotation names as its work.
    pub main_container: Option<String>,
    /// The pod's annotation says that its work is not lost if it is stopped.
    pub may_stop_at_any_time: bool,
    /// The workflow engine whose task the pod runs.
    pub engine: Option<Engine>,
    pub containers: Vec<ContainerRuns>,
}

impl Timeline {
    /// Every stated reason that has this effect, with its row of the table.
    pub fn reasons_with(
        &self,
        effect: Effect,
    ) -> impl Iterator<Item = (&StatedReason, &'static KnownReason)> {
        let all = self.status_reason.iter().chain(&self.disruption).chain(&self.reasons);
        all.filter_map(move |reason| Some((reason, KnownReason::with_effect(reason, effect)?)))
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &ContainerRuns> {
        self.containers.iter().filter(move |container| container.role == role)
    }

    /// What the guard stated in the write that finished the pod, if the pod had opted in.
    pub fn stated_verdict(&self) -> Option<Verdict> {
        self.reasons_with(Effect::StatesVerdict).find_map(|(stated, _)| Verdict::from_reason(&stated.reason))
    }

    pub fn has_running_container(&self) -> bool {
        self.with_role(Role::Regular).any(|container| container.latest.rank == Rank::Running)
    }

    /// The pod is being deleted, has finished or is gone.
    pub fn is_ending(&self) -> bool {
        self.ended_at.is_some() || self.deletion_requested_at.is_some()
    }

    /// When the pod's deletion was asked for, also if the pod may have finished before that.
    pub fn deleted_at(&self) -> Option<Timestamp> {
        let found_deleted = || self.reasons_with(Effect::FoundDeleted).find_map(|(reason, _)| reason.time);
        self.deletion_requested_at.or_else(found_deleted)
    }

    /// When the last container that can fail the pod exited, by the node's clock.
    pub fn last_exit(&self) -> Option<Timestamp> {
        self.containers_that_can_fail_it().filter_map(|container| container.latest.finished_at).max()
    }
}
