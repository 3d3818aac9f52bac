//! From a pod's timeline to how it ended. No I/O, clock or async.
//!
//! The first thing that doomed a pod's work decides. [`Facts`] settles what stopped the pod from
//! outside, and whether the work had ended by itself before that. If it had not, the stop is the cause,
//! unless someone only gave up on a pod that could not run.
//!
//! `docs/causes.md` says the same in an operator's words.

mod blocked;
mod clock;
mod engines;
mod entry;
mod facts;
mod history;
mod merge;
pub mod node_events;
mod order;
mod probe;
mod providers;
mod reasons;
mod retry;
mod snapshot;
mod stop;
mod timeline;
mod work;

pub use blocked::start_of as blocked_start;
pub use engines::Engine;
pub use entry::{MESSAGE_LIMIT, stored_run};
pub use history::{ContainerRuns, is_same_run};
pub use order::{length as run_length, seconds_between};
pub use probe::killed_by_schedule;
pub use reasons::{Detail, Effect, KnownReason, REASON_LIMIT, add_reason, stated_reason};
pub use retry::RetryFacts;
pub use snapshot::{NAME_LIMIT, Snapshot};
pub use stop::{eviction_under_way, grace_period_used, may_explain_deletion, node_silent_since};
pub use timeline::Timeline;
pub use work::is_helper;

use crate::{
    api::{Cause, Outcome, Role, StatedReason},
    pod::{Phase, Rank, Run},
};
use facts::{Facts, Failure, Work};
use order::Stop;

/// How a pod ended. For one whose work goes on, the cause is `Unknown`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conclusion<'a> {
    pub cause: Cause,
    pub detail: Option<Detail>,
    /// The container that decided, or else the one whose code stands for the pod's.
    pub container: Option<&'a ContainerRuns>,
    /// That container's code, unless it is not known or the runtime made it up.
    pub exit_code: Option<i32>,
    /// What a component said, if that is why the pod got this cause.
    pub reason: Option<&'a StatedReason>,
}

impl<'a> Conclusion<'a> {
    fn new(cause: Cause, detail: Option<Detail>) -> Self {
        Self { cause, detail, ..Self::default() }
    }

    fn by(self, container: &'a ContainerRuns) -> Self {
        Self { container: Some(container), exit_code: container.latest.exit_code, ..self }
    }

    /// Whose doing the end was.
    pub fn result(&self) -> Outcome {
        match (self.cause, self.detail) {
            (Cause::Completed, _) => Outcome::Succeeded,
            (Cause::Error | Cause::OutOfMemory | Cause::CouldNotStart | Cause::Deadline, _) => {
                Outcome::Failed
            }
            _ if self.reason.and_then(KnownReason::of).is_some_and(|row| row.would_recur) => Outcome::Failed,
            (Cause::Evicted | Cause::Preempted | Cause::NodeLost | Cause::Rejected | Cause::Deleted, _)
            | (_, Some(Detail::MarkedFinished)) => Outcome::Interrupted,
            (Cause::Unknown, _) => Outcome::Unknown,
        }
    }
}

impl<'a> From<Failure<'a>> for Conclusion<'a> {
    fn from(Failure { container, cause, detail }: Failure<'a>) -> Self {
        Self::new(cause, detail).by(container)
    }
}

pub fn conclude(timeline: &Timeline) -> Conclusion<'_> {
    conclude_from(&Facts::of(timeline))
}

fn conclude_from<'a>(facts: &Facts<'a>) -> Conclusion<'a> {
    let timeline = facts.timeline;
    let conclusion = match (facts.work(), facts.stop) {
        (Work::Failed(failure), _) => failure.into(),
        (Work::Succeeded, None) if timeline.phase == Phase::Succeeded => {
            Conclusion::new(Cause::Completed, None)
        }
        (Work::Succeeded, _) => {
            let completed = Conclusion::new(Cause::Completed, None);
            least_certain(timeline).map_or(completed, |container| completed.by(container))
        }
        // A pod that is being stopped has not ended yet.
        (Work::Unfinished, _) if timeline.ended_at.is_none() => Conclusion::default(),
        (Work::Unfinished, Some(stop)) => stopped(facts, stop),
        (Work::Unfinished, None) if timeline.phase == Phase::Failed => {
            // A provider can fail a pod, and give its containers no code or a made-up 0.
            let by_provider = (timeline.is_virtual() && timeline.work_has_begun()).then_some(Cause::Error);
            could_not_start(timeline).unwrap_or(Conclusion::new(by_provider.unwrap_or_default(), None))
        }
        (Work::Unfinished, None) => Conclusion::new(Cause::Unknown, Some(Detail::EndNotSeen)),
    };
    with_exit_code(timeline, conclusion)
}

/// The failed probe or hook for which the kubelet killed one of a container's runs.
pub fn killed_for(timeline: &Timeline, container: &ContainerRuns, run: &Run) -> Option<Detail> {
    probe::kill_of(timeline, container, run).map(|kill| kill.detail)
}

/// How one run failed by itself, for a pod that lives on. `None` if it succeeded.
pub fn of_run(timeline: &Timeline, container: &ContainerRuns, run: &Run) -> Option<(Cause, Option<Detail>)> {
    facts::own_failure(run, killed_for(timeline, container, run))
}

/// The cause of a pod that was stopped before its work had ended.
fn stopped<'a>(facts: &Facts<'a>, stop: Stop<'a>) -> Conclusion<'a> {
    let never_scheduled = (!facts.timeline.is_scheduled).then_some(Detail::NeverScheduled);
    let by_stop = Conclusion { reason: stop.reason, ..Conclusion::new(stop.cause, stop.detail) };
    match (stop.cause, stop.detail) {
        // Whoever deletes a pod that cannot run, with no reason of their own, is giving up on it.
        (Cause::Deleted, None | Some(Detail::JobFailed)) => (facts.crash_loop().map(Conclusion::from))
            .or_else(|| could_not_start(facts.timeline))
            .unwrap_or(Conclusion { detail: stop.detail.or(never_scheduled), ..by_stop }),
        (Cause::Deadline, _) => match could_not_start(facts.timeline).or_else(|| held_up(facts.timeline)) {
            Some(blocked) => Conclusion { cause: Cause::Deadline, reason: stop.reason, ..blocked },
            None => Conclusion { detail: never_scheduled, ..by_stop },
        },
        _ => by_stop,
    }
}

fn could_not_start(timeline: &Timeline) -> Option<Conclusion<'_>> {
    let blocked = blocked::start_of(timeline)?;
    let conclusion = Conclusion::new(Cause::CouldNotStart, blocked.detail).by(blocked.container);
    Some(Conclusion { reason: Some(blocked.reason), ..conclusion })
}

fn held_up(timeline: &Timeline) -> Option<Conclusion<'_>> {
    let sidecar = blocked::failing_sidecar(timeline)?;
    Some(Conclusion::new(Cause::CouldNotStart, Some(Detail::SidecarNotStarted)).by(sidecar))
}

/// Gives an ended pod a code where no one container decided, and leaves out a code that was made up.
fn with_exit_code<'a>(timeline: &'a Timeline, conclusion: Conclusion<'a>) -> Conclusion<'a> {
    let stand_in = || {
        let init = timeline.with_role(Role::Init).filter(|_| !timeline.work_has_begun());
        let failed = timeline.work().chain(init).filter(|container| container.latest.has_failed());
        let container = (timeline.task_container().filter(|_| timeline.work_has_begun()))
            .or(failed.min_by_key(|container| facts::end_of(container)))
            .or(least_certain(timeline));
        container.filter(|container| container.latest.exit_code.is_some())
    };
    match conclusion.container.or_else(|| timeline.ended_at.and_then(|_| stand_in())) {
        Some(container) if order::lost_with_sandbox(timeline, &container.latest) => {
            Conclusion { exit_code: None, ..conclusion.by(container) }
        }
        Some(container) => conclusion.by(container),
        None => conclusion,
    }
}

/// The work's container whose exit is least well known, so that an inferred exit shows as one.
fn least_certain(timeline: &Timeline) -> Option<&ContainerRuns> {
    let containers = timeline.task_container().into_iter().chain(timeline.work());
    containers.min_by_key(|container| container.latest.rank.min(Rank::Witnessed))
}
