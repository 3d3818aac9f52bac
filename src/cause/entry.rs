//! Which run one container's entry in a status is about.
//!
//! An entry has a `state` and a `lastState`, and a kubelet does not always put the latest run in
//! `state`. In a crash loop `state` says only "waiting", and the run that matters is in `lastState`.
//! [`Shape`] lists the ways in which kubelets fill in the two.

use super::{
    ContainerRuns, REASON_LIMIT,
    providers::{self, has_no_time},
};
use crate::{
    api::{Corrected, Correction},
    pod::{ContainerStatus, Phase, Rank, Run, Status, whole_seconds},
    text::printable,
};

/// Bytes of a termination message, or of the pod's own.
pub const MESSAGE_LIMIT: usize = 1024;
const BACK_OFF_REASONS: [&str; 3] = ["CrashLoopBackOff", "RunContainerError", "PostStartHookError"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    /// `state` is the latest run, and `lastState` is the run before it.
    ///
    /// `state: running`, `lastState: exit 1`, `restartCount: 1`
    Restarted,
    /// The kubelet waits before it starts the next run.
    ///
    /// `state: waiting CrashLoopBackOff`, `lastState: exit 2`
    BackingOff,
    /// The kubelet cannot find the container, and has raised the count although nothing ran again.
    ///
    /// `state: waiting ContainerCreating`, no `containerID`, `lastState: ContainerStatusUnknown 137`
    ContainerLost,
    /// Both states are about one container, as kubelet 1.21 writes it for a pod that is being deleted.
    ///
    /// `state: waiting ContainerCreating`, `containerID: ab12`, `lastState: exit 3 of ab12`
    ExitOnlyInLastState,
    /// A failure that allowed no restart ended the pod, and a kubelet ran the container again anyway.
    ///
    /// `phase: Failed`, `restartPolicy: Never`, `state: exit 0`, `lastState: exit 1`
    RanAfterFinalFailure,
}

impl Shape {
    fn of(current: &Run, last: &Run, last_failed_the_pod: bool) -> Self {
        match (current.rank, last.rank.is_real()) {
            (Rank::Waiting, true) if BACK_OFF_REASONS.contains(&&*current.reason) => Self::BackingOff,
            (Rank::Waiting, _) if !current.has_id() && last.reason == "ContainerStatusUnknown" => {
                Self::ContainerLost
            }
            (_, true) if is_same_container(current, last) => Self::ExitOnlyInLastState,
            (_, true) if last_failed_the_pod => Self::RanAfterFinalFailure,
            _ => Self::Restarted,
        }
    }
}

/// One container's entry, with what helps to read it.
pub struct Entry<'a> {
    pub entry: &'a ContainerStatus<'a>,
    pub status: &'a Status<'a>,
    /// The entries of the pod's corrections annotation.
    pub corrections: &'a [Correction],
}

impl Entry<'_> {
    /// `fails_the_pod` says whether a failed run of this container makes the pod Failed for good.
    pub fn read_into(&self, runs: &mut ContainerRuns, fails_the_pod: impl Fn(&Run) -> bool) {
        let current = self.run_in_state();
        // The kubelet raises the count only for a container that it had seen running.
        runs.has_started = current.restart_count < Some(self.entry.restart_count)
            || providers::has_ended_as_waiting(&Run::in_state(self.entry));
        runs.latest = current.clone();
        if let Some(last) = self.run_in_last_state(&current) {
            let is_final =
                self.status.phase == Some(Phase::Failed) && last.has_failed() && fails_the_pod(&last);
            runs.add_exit(&last);
            match Shape::of(&current, &last, is_final) {
                Shape::Restarted => {}
                Shape::BackingOff => {
                    // A kubelet does not back off in a pod that is being deleted, so the exit came before that.
                    runs.exited_first = Some(true);
                    runs.latest = last;
                }
                Shape::ContainerLost => {
                    runs.has_started = true;
                    runs.latest = last;
                }
                Shape::ExitOnlyInLastState | Shape::RanAfterFinalFailure => runs.latest = last,
            }
        }
        runs.add_exit(&current);
    }

    fn run_in_state(&self) -> Run<'static> {
        let mut run = stored_run(Run::in_state(self.entry));
        if self.entry.has_made_up_success(self.status.phase) {
            run = Run { rank: Rank::Placeholder, exit_code: None, reason: "".into(), ..run };
        } else if providers::has_ended_as_waiting(&run) {
            run.rank = Rank::Placeholder;
        } else if self.is_empty_exit(&run) {
            run = Run { rank: Rank::Waiting, exit_code: None, reason: "".into(), finished_at: None, ..run };
        } else if self.status.phase != Some(Phase::Succeeded) && providers::has_made_up_failure(&run) {
            run = Run { rank: Rank::Waiting, exit_code: None, ..run };
        } else if run.rank.is_real() && self.is_from_witness(&run) {
            run.rank = Rank::Witnessed;
        }
        // The guard replaces a kubelet's placeholder, and leaves the count that the kubelet raised for it.
        if matches!(run.rank, Rank::Witnessed | Rank::Inferred) && self.had_kubelet_placeholder() {
            run.restart_count = Some(one_less(self.entry.restart_count));
        }
        run
    }

    /// A kubelet that ends a pod can close a container that never ran as `terminated` with no start, and
    /// with 0 because the code was never set.
    fn is_empty_exit(&self, run: &Run) -> bool {
        let is_doubtful = match self.status.phase {
            Some(Phase::Succeeded) => false,
            Some(Phase::Failed) => true,
            _ => run.reason != "Completed",
        };
        is_doubtful && run.rank == Rank::Reported && !run.has_failed() && run.started_at.is_none()
    }

    /// The entry's count is that of `lastState` until `state` is about a new container.
    fn run_in_last_state(&self, current: &Run) -> Option<Run<'static>> {
        let last = stored_run(Run::of_exit(self.entry.last_state.exit()?));
        // A container that could not be created leaves an entry with nothing but its ID.
        if has_no_time(&last) && last.reason.is_empty() && last.exit_code == Some(0) {
            return None;
        }
        let has_no_new_container = current.rank == Rank::Waiting || is_same_container(current, &last);
        let count = if has_no_new_container && !last.is_kubelet_placeholder() {
            self.entry.restart_count
        } else {
            one_less(current.restart_count.unwrap_or(0))
        };
        Some(Run { restart_count: Some(count), ..last })
    }

    fn had_kubelet_placeholder(&self) -> bool {
        self.entry.last_state.exit().is_some_and(|exit| Run::of_exit(exit).is_kubelet_placeholder())
            || self
                .corrected()
                .any(|it| matches!(it, Corrected::Exit { replaced_kubelet_placeholder: true, .. }))
    }

    fn is_from_witness(&self, run: &Run) -> bool {
        self.corrected().any(|it| matches!(it, Corrected::Exit { is_witnessed: true, .. }))
            && self.status.witnessed().iter().any(|exit| run.container_id == exit.container_id.as_str())
    }

    fn corrected(&self) -> impl Iterator<Item = Corrected> {
        let is_own = |correction: &&Correction| correction.container.as_deref() == Some(&self.entry.name);
        self.corrections.iter().filter(is_own).map(Correction::meaning)
    }
}

/// A run as a timeline keeps it: with text that is bounded and printable, and no time that never was.
pub fn stored_run(run: Run) -> Run<'static> {
    Run {
        container_id: printable(&run.container_id, REASON_LIMIT).into(),
        restart_count: run.restart_count,
        started_at: run.started_at.and_then(whole_seconds),
        finished_at: run.finished_at.and_then(whole_seconds),
        rank: run.rank,
        exit_code: run.exit_code,
        reason: printable(&run.reason, REASON_LIMIT).into(),
        message: printable(&run.message, MESSAGE_LIMIT).into(),
    }
}

/// `current` has neither a start nor a code of its own, and names the container that `last` is about.
fn is_same_container(current: &Run, last: &Run) -> bool {
    current.rank < Rank::Inferred
        && current.started_at.is_none()
        && current.has_id()
        && current.container_id == last.container_id
}

fn one_less(restart_count: i32) -> i32 {
    restart_count.saturating_sub(1).max(0)
}
