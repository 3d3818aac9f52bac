//! Settles once what stopped a pod, how each container ended, and which of the two came first.
//!
//! A task exits with 1. Its mesh proxy keeps the pod Running, so the workflow engine deletes the pod,
//! and the proxy exits with 143. The stop is that deletion. The task's end is an error that came before
//! the stop, and the proxy's is an error that came after it. So the work had failed by itself.

use jiff::Timestamp;

use super::{
    ContainerRuns, Detail, Timeline,
    order::{self, End, Stop, StoppedBy},
    probe, providers, stop,
};
use crate::{
    api::{Cause, NEVER_REPORTED_MESSAGE, ReasonOrigin, Role, Verdict},
    pod::{Phase, Rank, Run},
};

pub struct Facts<'a> {
    pub timeline: &'a Timeline,
    pub stop: Option<Stop<'a>>,
    /// The containers that can fail the pod, and then the sidecars if the work has not begun.
    ends: Vec<ContainerEnd<'a>>,
}

/// How one container's latest run ended.
#[derive(Clone, Copy)]
struct ContainerEnd<'a> {
    container: &'a ContainerRuns,
    /// `None` if the run succeeded, goes on, or left no real exit.
    failure: Option<(Cause, Option<Detail>)>,
    /// The run had exited, or a probe had doomed it, before the stop. It holds too where there is no stop.
    preceded_stop: bool,
}

/// The failure of one container's latest run.
#[derive(Clone, Copy)]
pub struct Failure<'a> {
    pub container: &'a ContainerRuns,
    pub cause: Cause,
    pub detail: Option<Detail>,
}

/// How far a pod's work had got by itself when the pod was stopped, or else by now.
pub enum Work<'a> {
    Failed(Failure<'a>),
    Succeeded,
    Unfinished,
}

impl<'a> Facts<'a> {
    pub fn of(timeline: &'a Timeline) -> Self {
        let stop = stop::first_stop(timeline);
        // A sidecar that keeps failing dooms the work only by holding up its start.
        let sidecars = timeline.with_role(Role::Sidecar).filter(|_| !timeline.work_has_begun());
        let containers = timeline.containers_that_can_fail_it().chain(sidecars);
        let ends = containers.map(|container| ContainerEnd::of(timeline, container, stop.as_ref())).collect();
        Self { timeline, stop, ends }
    }

    /// The guard's verdict outranks the order that is seen here, since a controller has acted on it. It
    /// does not outrank what the guard could not see, such as a probe's kill or a kubelet's Event.
    pub fn work(&self) -> Work<'a> {
        let seen = self.work_as_seen();
        let stop_is_in_event = self.stop.is_some_and(|stop| {
            matches!(stop.by, StoppedBy::Kubelet(_))
                && stop.reason.is_some_and(|it| it.origin == ReasonOrigin::Event)
        });
        match (self.timeline.stated_verdict(), &seen) {
            (None, _) => seen,
            (_, Work::Failed(failure)) if !failure.is_plain_error() => seen,
            (Some(Verdict::Interrupted(_)), _) => Work::Unfinished,
            _ if stop_is_in_event => seen,
            (Some(Verdict::WorkSucceeded), _) => Work::Succeeded,
            (Some(Verdict::WorkFailed), _) => {
                self.first_failure(|end| end.can_fail_the_pod()).map_or(seen, Work::Failed)
            }
        }
    }

    fn work_as_seen(&self) -> Work<'a> {
        // With nothing to stop it, a finished pod's last exits are its own, whatever its restart policy.
        let ended_alone = self.stop.is_none() && self.timeline.phase.is_finished();
        let is_final = |end: &ContainerEnd| ended_alone || (end.preceded_stop && !end.container.may_restart);
        let has_code_0 = |end: &ContainerEnd| end.container.latest.exit_code == Some(0);
        let has_succeeded = ended_alone && self.timeline.phase == Phase::Succeeded;
        // A kubelet says Succeeded beside another code only of a run that it retried. A virtual kubelet may anyway.
        let is_work = self.timeline.test_for_work();
        let outranks_phase = |ContainerEnd { container, .. }: &ContainerEnd| {
            is_work(container)
                && container.latest.has_failed()
                && !(container.may_restart && container.latest.has_runtime_id())
        };
        let failure = self.first_failure(|end| {
            end.can_fail_the_pod()
                && is_final(end)
                && (!has_succeeded || has_code_0(end) || outranks_phase(end))
        });
        let has_done_its_part = |container: &ContainerRuns| {
            let end = self.ends.iter().find(|end| std::ptr::eq(end.container, container));
            end.is_some_and(|end| has_code_0(end) && is_final(end))
        };
        let mut work = self.timeline.work().peekable();
        // Only a workflow engine's clean-up explains a pod that failed by itself with all its work done.
        let is_done = (!ended_alone || self.timeline.engine.is_some())
            && work.peek().is_some()
            && work.all(has_done_its_part);
        match failure {
            Some(failure) => Work::Failed(failure),
            None if has_succeeded || is_done => Work::Succeeded,
            None => Work::Unfinished,
        }
    }

    /// The failure of a container that kept failing until the pod was stopped.
    pub fn crash_loop(&self) -> Option<Failure<'a>> {
        let was_interrupted = matches!(self.timeline.stated_verdict(), Some(Verdict::Interrupted(_)));
        let failure = self.first_failure(|end| end.preceded_stop || order::fails_as_before(end.container));
        failure.filter(|failure| !(was_interrupted && failure.is_plain_error()))
    }

    fn first_failure(&self, counts: impl Fn(&ContainerEnd) -> bool) -> Option<Failure<'a>> {
        let failures = self.ends.iter().filter(|end| counts(end)).filter_map(|end| {
            end.failure.map(|(cause, detail)| Failure { container: end.container, cause, detail })
        });
        failures.min_by_key(|failure| end_of(failure.container))
    }
}

impl Failure<'_> {
    /// A stop can cause such an exit too, so only its order tells whose doing it was.
    fn is_plain_error(&self) -> bool {
        self.cause == Cause::Error && self.detail.is_none()
    }
}

impl<'a> ContainerEnd<'a> {
    fn can_fail_the_pod(&self) -> bool {
        self.container.role != Role::Sidecar
    }

    fn of(timeline: &Timeline, container: &'a ContainerRuns, stop: Option<&Stop>) -> Self {
        let run = &container.latest;
        let came_first = |end| stop.is_none_or(|stop| order::came_first(timeline, container, end, stop));
        // A kill that follows the stop is part of the stop, although a probe may have failed meanwhile.
        let kill = probe::kill_of(timeline, container, run).filter(|kill| came_first(kill.end));
        let failure = match run.rank {
            // After a reboot, the runtime finds the container dead and does not know its code.
            Rank::Placeholder if run.reason == "Unknown" => {
                Some((Cause::NodeLost, Some(Detail::RuntimeRestarted)))
            }
            Rank::Placeholder if providers::has_failed_with_no_code(run) => Some((Cause::Error, None)),
            Rank::Placeholder if stop.is_none() => {
                lost_by_runtime(timeline, container).map(|detail| (Cause::NodeLost, Some(detail)))
            }
            rank if !rank.is_real() => None,
            _ if let Some(stated) = timeline.engine.and_then(|engine| engine.stated_end(run)) => Some(stated),
            // containerd cancels the starts that are under way when it is restarted.
            _ if run.is_start_error() && run.message.contains("context canceled") => {
                Some((Cause::NodeLost, Some(Detail::RuntimeRestarted)))
            }
            _ if !run.was_oom_killed() && order::lost_with_sandbox(timeline, run) => {
                Some((Cause::NodeLost, Some(Detail::SandboxChanged)))
            }
            _ => own_failure(run, kill.map(|kill| kill.detail)),
        };
        Self { container, failure, preceded_stop: kill.is_some() || came_first(End::Exit) }
    }
}

/// CRI-O forgets its containers in a reboot, and reports -1 for one whose monitor, conmon, was killed.
/// A deletion loses exits too, so this holds only for a pod that failed and was not deleted.
fn lost_by_runtime(timeline: &Timeline, container: &ContainerRuns) -> Option<Detail> {
    let run = &container.latest;
    let detail = match &*run.reason {
        "ContainerStatusUnknown" if run.message != NEVER_REPORTED_MESSAGE => Detail::ContainerLost,
        "Error" => Detail::MonitorDied,
        _ => return None,
    };
    let failed_alone = timeline.phase == Phase::Failed && timeline.deleted_at().is_none();
    (failed_alone && container.latest_has_begun()).then_some(detail)
}

/// How a run failed by itself, given the probe or hook for which the kubelet killed it.
pub fn own_failure(run: &Run, killed_for: Option<Detail>) -> Option<(Cause, Option<Detail>)> {
    match killed_for {
        _ if run.was_oom_killed() => Some((Cause::OutOfMemory, None)),
        Some(detail) => Some((Cause::Error, Some(detail))),
        None if run.is_start_error() => Some((Cause::CouldNotStart, None)),
        None => run.has_failed().then_some((Cause::Error, None)),
    }
}

/// When a container's latest run ended. An end with no time sorts last.
pub fn end_of(container: &ContainerRuns) -> Timestamp {
    container.latest.finished_at.unwrap_or(Timestamp::MAX)
}
