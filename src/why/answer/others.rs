//! What is failing with no pod to show for it: a workload whose pods cannot be created, a Job whose pods are
//! gone, or a node that is not ready.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Finding, JobRow, NodeFinding, Oddity, OwnerFinding, PodRow, State, cron_job, workload};
use crate::{
    api::Outcome,
    cause::node_events::NodeState,
    ending::schedule_in,
    why::known::{
        Known,
        workloads::{Status, kind_and_name},
    },
};

pub(super) fn failing<'a>(
    known: &'a Known,
    pods: &[PodRow<'a>],
    jobs: &[JobRow<'a>],
    is_shown: impl Fn(&PodRow) -> bool,
) -> Vec<Finding<'a>> {
    let filter = &known.question.filter;
    let by_workload =
        pods.iter().filter_map(|row| Some(((row.namespace, row.workload?), row))).into_group_map();
    let runs =
        jobs.iter().filter_map(|job| Some(((job.namespace, schedule_in(job.name)?.0), job))).into_group_map();
    let shows_failure = |row: &&PodRow| row.state.is_failure() && is_shown(row);
    let shown_jobs: HashSet<_> = pods.iter().filter(shows_failure).filter_map(|row| row.job).collect();

    let of_workloads =
        known.workloads.all().filter(|(_, workload)| workload.exists).filter_map(|(key, workload)| {
            let (namespace, (kind, name)) = (key.namespace(), kind_and_name(key));
            let pods = by_workload.get(&(namespace, key.name())).map_or(&[][..], Vec::as_slice);
            match workload.status {
                Status::Replicas(_) => {
                    let finding = workload::finding(known, (namespace, kind, name), pods);
                    let has_row = pods.iter().any(|row| row.state == State::Failing && shows_failure(row));
                    (finding.verdict.state == State::Failing && (finding.refusal.is_some() || !has_row))
                        .then(|| Finding::Workload(finding.into()))
                }
                Status::CronJob(_) => {
                    let finding = cron_job::finding(
                        known,
                        namespace,
                        name,
                        runs.get(&(namespace, name)).map_or(&[], Vec::as_slice),
                    );
                    let is_trouble = |oddity: &Oddity| match *oddity {
                        Oddity::RunIsGone(due, Outcome::Failed) => filter.includes_time(Some(due)),
                        _ => matches!(oddity, Oddity::CannotStart(_)),
                    };
                    finding.oddities.iter().any(is_trouble).then(|| Finding::CronJob(finding.into()))
                }
                Status::Custom(_) => {
                    let is_recent = pods.iter().any(|row| filter.includes_time(row.time))
                        && !pods.iter().any(shows_failure);
                    Some(Finding::Owner(
                        OwnerFinding::of(known, key)
                            .filter(|owner| owner.state.is_failure() && is_recent)?
                            .into(),
                        None,
                    ))
                }
            }
        });
    let is_unshown = |(place, job): &(usize, &JobRow)| {
        job.verdict.state.is_failure() && job.verdict.status.is_ok() && !shown_jobs.contains(place)
    };
    let of_jobs = jobs.iter().enumerate().filter(is_unshown).map(|(_, job)| Finding::Job(job.clone().into()));
    let is_down = |name: &&str| {
        known.nodes.get(name).is_some_and(|node| matches!(node.state, NodeState::NotReady { .. }))
    };
    let down = known.nodes.names().filter(|_| known.question.covers_nodes()).filter(is_down).sorted();
    let by_node = pods.iter().filter_map(|row| Some((row.node?, row))).into_group_map();
    let of_nodes = down.filter_map(|name| {
        NodeFinding::of(known, name, by_node.get(name).map_or(&[], Vec::as_slice), &[]).map(Finding::Node)
    });
    let all = of_nodes.chain(of_workloads).chain(of_jobs);
    all.filter(|finding| {
        finding.subject().is_some_and(|subject| {
            filter.includes_cause([subject.detail.as_deref(), subject.cause.map(Into::into)])
        })
    })
    .collect()
}
