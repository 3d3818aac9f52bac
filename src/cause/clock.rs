//! How far a node's clock can be behind the API server's, as the pod's own writes show.
//!
//! A status says that a container exited at 10:00:04, and the API server stored that write at 10:00:05.
//! A write is stored after all that it reports, so the node's clock is at most 1 s behind, and 1 s more
//! for rounding. If the pod was deleted at 10:00:09, the exit came first. A late write makes the bound
//! larger, and so only makes the answer more cautious.
//!
//! A write with no new time from the node measures nothing. A scheduler preempts that pod two minutes
//! later, and the date of its write shows only that the exit is two minutes old.

use jiff::Timestamp;

use super::{
    Timeline,
    order::{EVENT_DELAY, seconds_between},
};
use crate::pod::{Condition, Status};

/// The bound, in seconds, that one status gives if the API server stored it at `written_at`.
pub fn lag_bound(status: &Status, timeline: &Timeline, written_at: Timestamp) -> Option<u32> {
    if !may_have_new_time(status, timeline, written_at) {
        return None;
    }
    let runs = timeline.containers.iter().map(|container| &container.latest);
    let runs = runs.flat_map(|run| [run.started_at, run.finished_at]);
    let conditions = status.conditions.iter().filter(|condition| is_kubelets(condition));
    let changes = conditions.map(|condition| condition.last_transition_time.time());
    let newest = runs.chain(changes).chain([status.start_time.time()]).flatten().max()?;
    // A time in the future may be from before a correction of the clock, so it proves nothing.
    u32::try_from(seconds_between(newest, written_at).max(0) + 1).ok()
}

/// Between a stop and the pod's end, the status is written only to tell of that stop: by whoever sets
/// `DisruptionTarget`, and by a kubelet that keeps `observedGeneration`, as from 1.34. Neither adds a time
/// from the node.
fn may_have_new_time(status: &Status, timeline: &Timeline, written_at: Timestamp) -> bool {
    let disruption = timeline.disruption.as_ref().filter(|stated| stated.reason != "TerminationByKubelet");
    let tells_of_disruption = disruption
        .and_then(|stated| stated.time)
        .is_some_and(|time| seconds_between(time, written_at).abs() <= EVENT_DELAY);
    let tells_of_deletion = status.observed_generation.is_some()
        && timeline.deletion_requested_at.is_some_and(|requested| requested <= written_at);
    status.is_finished() || !(tells_of_disruption || tells_of_deletion)
}

fn is_kubelets(condition: &Condition) -> bool {
    ["Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready"].contains(&&*condition.kind)
        || condition.reason == "TerminationByKubelet"
}
