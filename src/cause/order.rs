//! What came first: the end of a run, or whatever stopped the pod.
//!
//! A drain deletes a pod at 10:00:05 by the API server's clock. Its worker gets SIGTERM and exits
//! with 0 at once, at 10:00:04 by the clock of a node that is a moment behind. By their times alone,
//! the work succeeded before the drain. It did not. So [`came_first`] trusts, in this order:
//!
//! 1. The order of the pod's own writes, which needs no clock.
//! 2. Two times from the node's clock, such as an exit and the kubelet's `Killing` Event.
//! 3. A node's time beside the API server's, if they are further apart than the node's clock can be
//!    behind. See `clock`.
//!
//! Where none of these tells, the stop came first: work may run twice, but must not pass for done.

use std::cmp::Ordering;

use jiff::Timestamp;

use super::{ContainerRuns, Detail, Effect, Timeline};
use crate::{
    api::{Cause, Role, StatedReason},
    pod::{Rank, Run},
};

// All tolerances, in seconds.

/// How far a node's clock is taken to be from the API server's, where that has not been measured.
pub const CLOCK_SKEW: i64 = 10;
/// A component sends its Event just after it has acted, which can be in the next second.
pub const EVENT_DELAY: i64 = 1;
/// How long before a deletion someone may have announced it. A disruption budget can hold up a drain.
pub const ANNOUNCEMENT_LIFE: i64 = 600;
/// How long after a pod's end its Job's Event may come. The Job controller waits for its slowest pod.
pub const JOB_EVENT_DELAY: i64 = 40;
/// A kubelet looks at its containers once a second, so what it does, and when, varies by this much.
pub const KUBELET_DELAY: i64 = 3;

/// Something from outside that stopped the pod.
#[derive(Clone, Copy, Debug)]
pub struct Stop<'a> {
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub reason: Option<&'a StatedReason>,
    pub by: StoppedBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoppedBy {
    /// The kubelet itself, at this time by its own clock.
    Kubelet(Option<Timestamp>),
    /// A deletion or a finished phase, at this time by the API server's clock. The pod was live then.
    Write(Option<Timestamp>),
    /// Such a write to a pod that was first seen finished. The pod may have finished before the write.
    WriteOfUnknownOrder(Option<Timestamp>),
}

/// The moment from which a run was lost to the work.
#[derive(Clone, Copy, Debug)]
pub enum End {
    Exit,
    /// The kubelet said at this time that it kills the container for a probe or a hook.
    StatedKill(Timestamp),
    /// A probe failed, and the kubelet began to stop the container at this time without saying why.
    ApparentKill {
        at: Timestamp,
        reached_threshold: bool,
    },
}

impl End {
    /// When this end came, by the node's clock.
    fn time(self, run: &Run) -> Option<Timestamp> {
        match self {
            Self::Exit => run.finished_at,
            Self::StatedKill(at) | Self::ApparentKill { at, .. } => Some(at),
        }
    }

    /// Whether the stop is an unlikely reason for this end. That decides where the times are too close.
    fn is_independent_of(self, stop: &Stop, run: &Run) -> bool {
        let may_follow_the_end = matches!(stop.by, StoppedBy::WriteOfUnknownOrder(_));
        match self {
            Self::Exit => {
                run.was_oom_killed() || run.is_start_error() || (may_follow_the_end && !run.was_signalled())
            }
            Self::StatedKill(_) => true,
            Self::ApparentKill { reached_threshold, .. } => may_follow_the_end && reached_threshold,
        }
    }
}

/// Whether a container's latest run had come to this end before the stop.
pub fn came_first(timeline: &Timeline, container: &ContainerRuns, end: End, stop: &Stop) -> bool {
    let run = &container.latest;
    let (by_writes, stopped_at, requested_at) = match stop.by {
        StoppedBy::Kubelet(time) => (None, time, None),
        StoppedBy::Write(time) | StoppedBy::WriteOfUnknownOrder(time) => (container.exited_first, None, time),
    };
    if by_writes == Some(true) {
        return true;
    }
    let Some(ended) = end.time(run) else { return false };
    let is_exit = matches!(end, End::Exit);
    let is_independent = end.is_independent_of(stop, run);
    let across = requested_at.and_then(|requested| beside_request(timeline, container, ended, requested));
    match (stopped_at.or_else(|| stopping_began(timeline).filter(|_| is_exit)), requested_at) {
        // A kubelet can also "stop" a container in the second in which it exits by itself.
        (Some(stopped), _) if ended == stopped => {
            is_independent && (requested_at.is_none() || across == Some(Ordering::Less))
        }
        (Some(stopped), _) => ended < stopped,
        // An exit that was reported after the stop came before it only if a measured bound shows that.
        _ if is_exit && by_writes == Some(false) => {
            container.clock_lag.is_some() && across == Some(Ordering::Less)
        }
        (None, Some(requested)) => across.map_or(is_independent && ended <= requested, Ordering::is_lt),
        // A stop with no time is taken to have ended the last container, and any that got a signal.
        (None, None) if is_exit => others_ran_on(timeline, ended) && run.has_failed() && !run.was_signalled(),
        (None, None) => is_independent,
    }
}

/// The order of a run's end and the request to stop its pod, unless the clocks leave that open.
fn beside_request(
    timeline: &Timeline,
    container: &ContainerRuns,
    ended: Timestamp,
    requested: Timestamp,
) -> Option<Ordering> {
    let by_margin = across_clocks(timeline, ended, requested);
    let is_before = match container.clock_lag {
        _ if timeline.deletion_may_be_earlier => false,
        Some(lag) => seconds_between(ended, requested) > node_clock_lag(timeline).max(lag.into()),
        None => by_margin == Some(Ordering::Less),
    };
    if is_before { Some(Ordering::Less) } else { by_margin.filter(|order| order.is_gt()) }
}

/// The order of a node's time and the API server's by the fixed margin, unless they are within that.
pub fn across_clocks(timeline: &Timeline, on_node: Timestamp, on_api_server: Timestamp) -> Option<Ordering> {
    let difference = seconds_between(on_api_server, on_node) + node_clock_lag(timeline);
    (difference.abs() > CLOCK_SKEW).then(|| difference.cmp(&0))
}

/// How far the node's clock is behind at least. Nothing happens to a pod before it is created.
fn node_clock_lag(timeline: &Timeline) -> i64 {
    let runs = timeline.containers.iter().map(|container| &container.latest);
    let first = runs.filter_map(|run| run.started_at.or(run.finished_at)).chain(timeline.started_at).min();
    first.zip(timeline.created_at).map_or(0, |(first, created)| seconds_between(first, created).max(0))
}

/// When the kubelet began to stop the pod's containers, going by its `Killing` Events. A kubelet
/// stops sidecars after any end, so their Events do not count.
pub fn stopping_began(timeline: &Timeline) -> Option<Timestamp> {
    let times = timeline.reasons_with(Effect::StopsContainer).filter_map(|(reason, _)| {
        let time = reason.latest_time()?;
        let is_running = |container: &ContainerRuns| {
            matches!(container.role, Role::Regular | Role::Init)
                && reason.container.as_ref() == Some(&container.name)
                && spans(&container.latest, time)
        };
        timeline.containers.iter().any(is_running).then_some(time)
    });
    times.min()
}

/// Whether the run was under way in that second, by the node's clock.
pub fn spans(run: &Run, time: Timestamp) -> bool {
    run.started_at.is_some_and(|start| start <= time) && run.finished_at.is_none_or(|end| time <= end)
}

fn others_ran_on(timeline: &Timeline, exit: Timestamp) -> bool {
    let has_no_exit = |container: &ContainerRuns| {
        container.latest.started_at.is_some() && container.latest.rank < Rank::Inferred
    };
    timeline.last_exit().is_some_and(|last| seconds_between(exit, last) > EVENT_DELAY)
        || timeline.with_role(Role::Regular).any(has_no_exit)
}

/// A deletion can fall within one run of a crash loop. That run then ends as the one before did,
/// and as soon, so it was doomed before the deletion although it exited after it.
pub fn fails_as_before(container: &ContainerRuns) -> bool {
    let run = &container.latest;
    container.exits_before(run).next_back().is_some_and(|before| {
        let lengths = length(run).zip(length(before));
        let is_as_long = lengths.is_some_and(|(this, before)| (this - before).abs() < KUBELET_DELAY);
        ends_alike(run, before) && !run.was_signalled() && (run.is_start_error() || is_as_long)
    })
}

/// CRI-O and Kata report 255 for an exit that they did not see, just as a program's own 255 is
/// reported. Only the kubelet's finding, at that time, that the sandbox is dead tells them apart.
pub fn lost_with_sandbox(timeline: &Timeline, run: &Run) -> bool {
    let Some(exit) = run.finished_at.filter(|_| run.exit_code == Some(255)) else { return false };
    timeline.reasons_with(Effect::SandboxDied).any(|(reason, _)| {
        let mut times = reason.time.iter().chain(&reason.last_time);
        times.any(|&found| (0..=KUBELET_DELAY).contains(&seconds_between(exit, found)))
    })
}

pub fn ends_alike(one: &Run, other: &Run) -> bool {
    one.exit_code == other.exit_code && one.reason == other.reason
}

/// How many seconds a run lasted.
pub fn length(run: &Run) -> Option<i64> {
    Some(seconds_between(run.started_at?, run.finished_at?))
}

/// Negative if `to` is the earlier. Plain numbers cannot leave the calendar's range, as times can.
pub fn seconds_between(from: Timestamp, to: Timestamp) -> i64 {
    to.as_second() - from.as_second()
}
