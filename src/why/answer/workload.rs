//! What holds up a workload that has no Job.

use super::{Pod, PodRow, State};
use crate::{
    ending::Key,
    why::{known::Known, question::OwnerName},
};

#[derive(Clone)]
pub struct WorkloadFinding<'a> {
    pub name: &'a OwnerName,
    /// A Deployment that is past its `progressDeadlineSeconds`, with its controller's message.
    pub stall: Option<(&'a Key, &'a str)>,
    /// The namespace in which its controller has been refused a pod since it last created one, and why.
    pub refusal: Option<(&'a str, &'a str)>,
    pub stuck_pod: Option<Pod<'a>>,
}

/// `None` if nothing holds it up.
pub(super) fn finding<'a>(
    known: &'a Known,
    name: &'a OwnerName,
    pods: &[PodRow<'a>],
) -> Option<WorkloadFinding<'a>> {
    let stalled = known.rollouts.stalled().filter(|(deployment, _)| {
        name.is("Deployment", deployment.name()) && known.question.covers_namespace(deployment.namespace())
    });
    let newest_pod = pods.iter().filter_map(|row| row.pod.created_at).max();
    let owners = known.events.objects().filter(|owner| !owner.name().starts_with("Job/"));
    let refusals = owners.filter_map(|owner| {
        let (time, message) = known.events.refusal(owner, newest_pod)?;
        known.question.filter.includes_time(time).then_some((time, (owner.namespace(), message)))
    });
    let (stall, refusal) = (stalled.min(), refusals.max().map(|(_, refusal)| refusal));
    let stuck = pods.iter().filter(|row| row.state == State::Failing && refusal.is_none());
    let stuck_pod = stuck.min_by_key(|row| row.name).and_then(|row| Pod::of(known, row.namespace, row.pod));
    (stall.is_some() || refusal.is_some() || stuck_pod.is_some()).then_some(WorkloadFinding {
        name,
        stall,
        refusal,
        stuck_pod,
    })
}
