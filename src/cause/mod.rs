//! From a pod's timeline to how it ended. No I/O, clock or async.
//!
//! A task exits with 1. Its mesh proxy keeps the pod Running, so the workflow engine deletes the
//! pod, and the proxy exits with 0. The pod was deleted, but that is not why it failed: the first
//! thing that doomed the work decides. [`conclude`] finds that in three steps.
//!
//! 1. Did anything stop the pod from outside, and why? See `stop`.
//! 2. Had the work ended by itself before that? See `order` for what "before" means.
//! 3. If it had not, the stop is the cause, unless someone only gave up on a pod that could not run.
//!
//! `docs/causes.md` says the same in an operator's words.

mod blocked;
mod history;
mod job;
mod merge;
mod order;
mod probe;
mod reasons;
mod snapshot;
mod stop;
mod timeline;
mod work;

pub use blocked::start_of as blocked_start;
pub use history::{ContainerRuns, is_same_run};
pub use job::{JobConclusion, JobPod, conclude_job};
pub use reasons::{Detail, Effect, KnownReason, REASON_LIMIT, add_reason, stated_reason};
pub use snapshot::{MESSAGE_LIMIT, NAME_LIMIT, Snapshot, stored_run};
pub use stop::may_explain_deletion;
pub use timeline::Timeline;

use crate::{
    api::{Cause, Outcome, Role, StatedReason},
    pod::{Phase, Rank, Run},
};
use order::Stop;
use probe::Kill;

/// How a pod ended. For one whose work goes on, the cause is `Unknown`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conclusion<'a> {
    pub cause: Cause,
    pub detail: Option<Detail>,
    /// The container that decided, or else the one whose code stands for the pod's.
    pub container: Option<&'a ContainerRuns>,
    /// That container's code, if it can be believed.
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
            // A retry would fill its storage again.
            (_, Some(Detail::StorageLimitExceeded)) => Outcome::Failed,
            (Cause::Evicted | Cause::Preempted | Cause::NodeLost | Cause::Rejected | Cause::Deleted, _)
            | (_, Some(Detail::MarkedFinished)) => Outcome::Interrupted,
            (Cause::Unknown, _) => Outcome::Unknown,
        }
    }
}

pub fn conclude(timeline: &Timeline) -> Conclusion<'_> {
    let stop = stop::first_stop(timeline);
    let mut conclusion = own_end(timeline, stop.as_ref()).unwrap_or_else(|| end_from_outside(timeline, stop));
    if conclusion.container.is_none()
        && timeline.ended_at.is_some()
        && let Some(container) =
            representative(timeline).filter(|container| container.latest.exit_code.is_some())
    {
        conclusion = conclusion.by(container);
    }
    let is_made_up = |container: &ContainerRuns| order::lost_with_sandbox(timeline, &container.latest);
    if conclusion.container.is_some_and(is_made_up) {
        conclusion.exit_code = None;
    }
    conclusion
}

/// The failed probe or hook for which the kubelet killed one of a container's runs.
pub fn killed_for(timeline: &Timeline, container: &ContainerRuns, run: &Run) -> Option<Detail> {
    probe::kill_of(timeline, container, run).map(|kill| kill.detail)
}

/// How one run failed by itself, for a pod that lives on. `None` if it succeeded.
pub fn of_run(timeline: &Timeline, container: &ContainerRuns, run: &Run) -> Option<(Cause, Option<Detail>)> {
    match killed_for(timeline, container, run) {
        _ if run.was_oom_killed() => Some((Cause::OutOfMemory, None)),
        Some(detail) => Some((Cause::Error, Some(detail))),
        None if run.is_start_error() => Some((Cause::CouldNotStart, None)),
        None => run.has_failed().then_some((Cause::Error, None)),
    }
}

/// How the work ended by itself, if it did so before anything stopped it.
fn own_end<'a>(timeline: &'a Timeline, stop: Option<&Stop>) -> Option<Conclusion<'a>> {
    // With nothing to stop it, a finished pod's last exits are its own, whatever its policy.
    let ended_alone = stop.is_none() && timeline.phase.is_finished();
    let is_final = |container: &ContainerRuns| {
        ended_alone || (!container.may_restart && came_first(timeline, container, stop))
    };
    // A code that the phase contradicts belongs to a run that was retried.
    let has_succeeded = ended_alone && timeline.phase == Phase::Succeeded;
    let candidates = (timeline.containers_that_can_fail_it())
        .filter(|container| is_final(container))
        .filter(|container| !has_succeeded || container.latest.exit_code == Some(0));
    if let Some(first) = first_failure(timeline, candidates, stop) {
        return Some(first);
    }
    let is_done =
        timeline.work().all(|container| container.latest.exit_code == Some(0) && is_final(container));
    let container = least_certain(timeline).filter(|_| is_done && !ended_alone)?;
    Some(Conclusion::new(Cause::Completed, None).by(container))
}

fn end_from_outside<'a>(timeline: &'a Timeline, stop: Option<Stop<'a>>) -> Conclusion<'a> {
    match stop {
        // A pod that is being stopped has not ended yet.
        _ if timeline.ended_at.is_none() => Conclusion::default(),
        Some(stop) => stopped(timeline, &stop),
        None if timeline.phase == Phase::Succeeded => Conclusion::new(Cause::Completed, None),
        None if timeline.phase == Phase::Failed => could_not_start(timeline).unwrap_or_default(),
        None => Conclusion::new(Cause::Unknown, Some(Detail::EndNotSeen)),
    }
}

fn stopped<'a>(timeline: &'a Timeline, stop: &Stop<'a>) -> Conclusion<'a> {
    let never_scheduled = (!timeline.is_scheduled).then_some(Detail::NeverScheduled);
    let by_stop = Conclusion { reason: stop.reason, ..Conclusion::new(stop.cause, stop.detail) };
    match (stop.cause, stop.detail) {
        // Whoever deletes a pod that cannot run, with no reason of their own, is giving up on it.
        (Cause::Deleted, None | Some(Detail::JobFailed)) => crash_loop(timeline, stop)
            .or_else(|| could_not_start(timeline))
            .unwrap_or(Conclusion { detail: stop.detail.or(never_scheduled), ..by_stop }),
        (Cause::Deadline, _) => match could_not_start(timeline) {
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

/// The failure of a container that kept failing until the pod was deleted.
fn crash_loop<'a>(timeline: &'a Timeline, deletion: &Stop) -> Option<Conclusion<'a>> {
    // A sidecar that keeps failing dooms the work only by holding up its start.
    let sidecars = timeline.with_role(Role::Sidecar).filter(|_| !timeline.work_has_begun());
    let looping = timeline.containers_that_can_fail_it().chain(sidecars).filter(|container| {
        came_first(timeline, container, Some(deletion)) || order::fails_as_before(container)
    });
    first_failure(timeline, looping, Some(deletion))
}

fn first_failure<'a>(
    timeline: &'a Timeline,
    containers: impl Iterator<Item = &'a ContainerRuns>,
    stop: Option<&Stop>,
) -> Option<Conclusion<'a>> {
    let failures = containers.filter_map(|container| failure(timeline, container, stop));
    failures.min_by_key(|failure| failure.container.map(end_of))
}

/// What a container's latest run says, unless it succeeded or nothing is known.
fn failure<'a>(
    timeline: &Timeline,
    container: &'a ContainerRuns,
    stop: Option<&Stop>,
) -> Option<Conclusion<'a>> {
    let run = &container.latest;
    let conclusion = if run.rank == Rank::Placeholder && run.reason == "Unknown" {
        // After a reboot, the runtime finds the container dead and does not know its code.
        Conclusion::new(Cause::NodeLost, Some(Detail::RuntimeRestarted))
    } else if !run.rank.is_real() {
        return None;
    } else if run.was_oom_killed() {
        Conclusion::new(Cause::OutOfMemory, None)
    } else if order::lost_with_sandbox(timeline, run) {
        Conclusion::new(Cause::NodeLost, Some(Detail::SandboxChanged))
    } else if let Some(kill) = kill_before(timeline, container, stop) {
        Conclusion::new(Cause::Error, Some(kill.detail))
    } else if run.is_start_error() {
        Conclusion::new(Cause::CouldNotStart, None)
    } else if run.has_failed() {
        Conclusion::new(Cause::Error, None)
    } else {
        return None;
    };
    Some(conclusion.by(container))
}

/// Whether a container's latest run was over, or doomed, before the stop.
fn came_first(timeline: &Timeline, container: &ContainerRuns, stop: Option<&Stop>) -> bool {
    stop.is_none_or(|stop| {
        order::came_first(timeline, container, order::End::Exit, stop)
            || kill_before(timeline, container, Some(stop)).is_some()
    })
}

/// A kill that follows the stop is part of it, although a probe may have failed meanwhile.
fn kill_before(timeline: &Timeline, container: &ContainerRuns, stop: Option<&Stop>) -> Option<Kill> {
    let kill = probe::kill_of(timeline, container, &container.latest)?;
    stop.is_none_or(|stop| order::came_first(timeline, container, kill.end, stop)).then_some(kill)
}

/// The container whose code stands for the pod's, where no one container decided.
fn representative(timeline: &Timeline) -> Option<&ContainerRuns> {
    let init = timeline.with_role(Role::Init).filter(|_| !timeline.work_has_begun());
    let failed = timeline.work().chain(init).filter(|container| container.latest.has_failed());
    failed.min_by_key(|container| end_of(container)).or(least_certain(timeline))
}

fn least_certain(timeline: &Timeline) -> Option<&ContainerRuns> {
    timeline.work().min_by_key(|container| container.latest.rank.min(Rank::Witnessed))
}

fn end_of(container: &ContainerRuns) -> jiff::Timestamp {
    container.latest.finished_at.unwrap_or(jiff::Timestamp::MAX)
}
