//! `--summary`: one row for each cause in each workload, node or namespace. What is failing now comes first.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;

use super::{Finding, JobRow, PodRow, Sample, State, SuspectNode, suspect_node};
use crate::{api::Cause, why::question::By};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group<'a> {
    /// `Healthy` stands for every live pod that is not failing.
    pub state: State,
    pub namespace: Option<&'a str>,
    /// Such as `CronJob/nightly`, or `Pod/NAME` for a pod with no owner.
    pub workload: Option<Cow<'a, str>>,
    pub node: Option<&'a str>,
    pub cause: Option<Cause>,
    pub detail: Option<String>,
}

pub struct Summary<'a> {
    pub by: By,
    /// Each group with its count of pods and its latest time.
    pub groups: Vec<(Group<'a>, (usize, Option<Timestamp>))>,
    pub suspect: Option<SuspectNode<'a>>,
}

impl<'a> Summary<'a> {
    /// The successes among `pods` bear on a node, also where the filters hide them. A pod of one of `jobs` that has
    /// ended is counted under that Job's outcome. `others` have no pod to count.
    pub(super) fn of(
        pods: &[PodRow<'a>],
        is_shown: impl Fn(&PodRow) -> bool,
        jobs: &[JobRow<'a>],
        others: &[Finding<'a>],
        by: By,
    ) -> Self {
        let mut groups = BTreeMap::<Group, (usize, Option<Timestamp>)>::new();
        for subject in others.iter().filter_map(Finding::subject) {
            let group = Group {
                state: subject.state,
                namespace: subject.namespace.filter(|_| by != By::Node),
                workload: (by == By::Workload).then(|| format!("{}/{}", subject.kind, subject.name).into()),
                node: (by == By::Node && subject.kind == "Node").then_some(subject.name),
                cause: subject.cause,
                detail: subject.detail,
            };
            let (_, latest) = groups.entry(group).or_default();
            *latest = subject.time.max(*latest);
        }
        for row in pods.iter().filter(|row| is_shown(row)) {
            let is_at_work = !row.pod.work_has_ended && !row.state.is_failure();
            let workload = || row.workload.map_or_else(|| format!("Pod/{}", row.name).into(), Cow::from);
            let mut group = Group {
                state: if is_at_work { State::Healthy } else { row.state },
                namespace: (by != By::Node).then_some(row.namespace),
                workload: (by == By::Workload).then(workload),
                node: row.node.filter(|_| by == By::Node),
                cause: row.cause.filter(|_| !is_at_work),
                detail: row.detail.as_deref().filter(|_| !is_at_work).map(str::to_owned),
            };
            let job = row.job.and_then(|job| jobs.get(job)).filter(|job| job.has_ended() && by != By::Node);
            if let Some((job, pod)) = job.and_then(|job| Some((job, job.pod?))) {
                (group.state, group.cause, group.detail) =
                    (job.verdict.state, Some(pod.cause), pod.detail.map(|detail| detail.to_string()));
            }
            let (count, latest) = groups.entry(group).or_default();
            (*count, *latest) = (*count + 1, row.time.filter(|_| !is_at_work).max(*latest));
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(group, count_and_time)| {
            (group.state != State::Failing, group.state, Reverse(*count_and_time))
        });
        Self { by, groups, suspect: suspect_node(pods.iter().filter_map(sample)) }
    }
}

/// `None` for a pod that says nothing about its node, such as one that was deleted or preempted.
fn sample<'a>(row: &PodRow<'a>) -> Option<Sample<'a>> {
    let was_removed =
        row.state == State::Interrupted && matches!(row.cause, Some(Cause::Deleted | Cause::Preempted));
    let workload = row.workload.map(|workload| (row.namespace, workload));
    Some(Sample { node: row.node.filter(|_| !was_removed)?, workload, has_failed: row.state.is_failure() })
}
