//! What was said about a pod's node at the time that the pod was interrupted.
//!
//! A cloud takes back a spot instance. Karpenter says so in an Event about the Node, and evicts its pods,
//! whose own Events say only "evicted". The cause stays `Evicted`, and the Node's Event is kept beside it.

use jiff::Timestamp;

use super::{add_reason, order::seconds_between};
use crate::api::{Cause, Outcome, PodExitSpec, StatedReason};

/// The reasons of Events about a Node that can explain why its pods were stopped. One that says more comes first.
#[rustfmt::skip]
const REASONS: &[&str] = &[
    // Karpenter.
    "SpotInterrupted", "InstanceStopping", "InstanceTerminating", "InstanceUnhealthy", "TerminatingOnInterruption",
    "CapacityReservationInstanceInterrupted",
    // AWS's node termination handler.
    "SpotInterruption", "SQSTermination", "ScheduledEvent", "ASGLifecycle", "StateChange", "RebalanceRecommendation",
    // Google's node termination handler, on GKE.
    "ImpendingNodeTermination",
    // The node problem detector, on AKS.
    "PreemptScheduled", "TerminateScheduled", "RedeployScheduled", "RebootScheduled",
    // Karpenter's consolidation, and the cluster autoscaler.
    "DisruptionTerminating", "ScaleDown",
    // The kubelet. On GKE, a preempted node shows as its shutdown.
    "Rebooted", "Shutdown",
    // The cloud's and Kubernetes' own node controllers.
    "DeletingNode", "NodeNotReady", "RemovingNode",
];

/// How many are kept for one pod.
const COUNT_LIMIT: usize = 3;
/// Seconds before a pod's stop. A pod stays on an unreachable node for five minutes, and a drain can take as long.
const BEFORE: i64 = 900;
/// Seconds after its end. A node that has gone is reported late.
const AFTER: i64 = 30;
const AFTER_NODE_LOST: i64 = 300;

/// What a Node says of itself.
#[derive(Clone, Debug, PartialEq)]
pub enum NodeState {
    Ready,
    NotReady { since: Option<Timestamp>, message: String },
    Gone,
}

/// Its place in the table, if an Event about a Node can explain an interruption.
pub fn precedence(event: &StatedReason) -> Option<usize> {
    REASONS.iter().position(|reason| *reason == event.reason)
}

/// The node of a pod for which such Events are wanted.
pub fn node_to_ask_about(spec: &PodExitSpec) -> Option<&str> {
    spec.node.as_deref().filter(|_| spec.result == Outcome::Interrupted && spec.ended_at.is_some())
}

/// Adds these Events to the record's, and keeps those that are of the time of its interruption.
pub fn keep_relevant(spec: &mut PodExitSpec, events: &[StatedReason]) {
    let mut known = std::mem::take(&mut spec.node_events);
    known.extend_from_slice(events);
    let mut kept = Vec::new();
    for event in known.iter().filter(|event| is_of_that_time(spec, event)) {
        let mut same: Vec<_> =
            kept.extract_if(.., |other: &mut StatedReason| other.reason == event.reason).collect();
        add_reason(&mut same, event);
        kept.append(&mut same);
    }
    // A reason that this release does not know is from a newer release's record.
    kept.sort_by_cached_key(|event| (precedence(event).unwrap_or(usize::MAX), event.reason.clone()));
    kept.truncate(COUNT_LIMIT);
    spec.node_events = kept;
}

fn is_of_that_time(spec: &PodExitSpec, event: &StatedReason) -> bool {
    let Some(ended) = spec.ended_at.filter(|_| node_to_ask_about(spec).is_some()) else { return false };
    let stopped = spec.deletion_requested_at.unwrap_or(ended);
    let after = if spec.cause == Cause::NodeLost { AFTER_NODE_LOST } else { AFTER };
    // An Event that was repeated can stand for two incidents, with this pod's end between them.
    event.time.into_iter().chain(event.last_time).any(|time| {
        Some(time) >= spec.created_at
            && seconds_between(time, stopped) <= BEFORE
            && seconds_between(ended, time) <= after
    })
}
