//! Whether a container keeps restarting.
//!
//! A liveness probe has the wrong port, and the program exits with 0 whenever it is stopped. No run fails, and
//! for most of the time the container is running and ready. Only the rhythm of its runs shows the loop.

use jiff::Timestamp;

use crate::{
    api::Role,
    cause::{ContainerRuns, Timeline, run_length, seconds_between},
    pod::Rank,
};

/// After so many restarts, runs of up to so many seconds make a loop. A kubelet resets its back-off after ten minutes.
const LOOPS: [(i32, i64); 2] = [(2, 600), (5, 3600)];
/// A run has left its loop when it has lasted twice as long as the one before, and at least so many seconds.
const SHORTEST_RECOVERY: i64 = 60;

pub(super) fn is_looping(timeline: &Timeline, container: &ContainerRuns, present: Timestamp) -> bool {
    let (latest, restarts) = (&container.latest, container.latest.restart_count.unwrap_or(0));
    if latest.rank != Rank::Running {
        // Between two runs, the kubelet shows first the exit and then the back-off.
        return restarts > 0 && latest.has_exited() && must_run_again(container);
    }
    let Some(started) = latest.started_at else { return false };
    let on_average = || {
        Some(
            seconds_between(timeline.started_at.or(timeline.created_at)?, started)
                / i64::from(restarts.max(1)),
        )
    };
    // A run that could not start has no length, and one that a restart of all containers ended leaves no times.
    let last =
        container.exits.last().and_then(|run| if run.is_start_error() { Some(0) } else { run_length(run) });
    last.or_else(on_average).is_some_and(|last| {
        LOOPS.iter().any(|&(count, longest)| restarts >= count && last < longest)
            && seconds_between(started, present) < SHORTEST_RECOVERY.max(2 * last)
    })
}

/// Whether the pod cannot work until this container, which has exited, runs again.
pub(super) fn must_run_again(container: &ContainerRuns) -> bool {
    container.may_restart && (container.role != Role::Init || container.latest.has_failed())
}
