//! How far a node's clock can be behind the API server's, as the pod's own writes show.
//!
//! A status says that a container exited at 10:00:04, and the API server stored that write at 10:00:05.
//! A write is stored after all that it reports, so the node's clock is at most 1 s behind, and 1 s more
//! for rounding. If the pod was deleted at 10:00:09, the exit came first. A late write makes the bound
//! larger, and so only makes the answer more cautious.

use jiff::Timestamp;

use super::{ContainerRuns, order::seconds_between};
use crate::pod::{Condition, Status};

/// The largest step of a node's clock that is allowed for, in seconds. A write that has no new time from
/// the node, such as the scheduler's, gives a bound as large as the pod's age, and this is what limits it.
const LARGEST_STEP: u32 = 300;

/// The bound, in seconds, that one status gives if the API server stored it at `written_at`.
pub fn lag_bound(status: &Status, containers: &[ContainerRuns], written_at: Timestamp) -> Option<u32> {
    let runs =
        containers.iter().flat_map(|container| [container.latest.started_at, container.latest.finished_at]);
    let conditions = status.conditions.iter().filter(|condition| is_kubelets(condition));
    let changes = conditions.map(|condition| condition.last_transition_time.time());
    let newest = runs.chain(changes).chain([status.start_time.time()]).flatten().max()?;
    // A time in the future may be from before a correction of the clock, so it proves nothing.
    u32::try_from(seconds_between(newest, written_at).max(0) + 1).ok()
}

/// The bound for a run's end, when a newer account of that run is added to the known one.
pub fn lag_at_end(known: &ContainerRuns, next: &ContainerRuns) -> Option<u32> {
    let Some((before, after)) = known.clock_lag.zip(next.clock_lag) else {
        return known.clock_lag.or(next.clock_lag);
    };
    let limit = after.saturating_add(LARGEST_STEP);
    Some(match (known.latest.has_exited(), next.latest.has_exited()) {
        (false, false) => after,
        // The clock may have been stepped between the exit and its report.
        (false, true) => before.clamp(after, limit),
        (true, true) => before.min(limit),
        (true, false) => before,
    })
}

fn is_kubelets(condition: &Condition) -> bool {
    ["Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready"].contains(&&*condition.kind)
        || condition.reason == "TerminationByKubelet"
}
