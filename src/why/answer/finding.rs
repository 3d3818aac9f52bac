//! The statements with which an answer opens.

use jiff::Timestamp;

use super::{CronJobFinding, JobRow, NodeFinding, Oddity, OwnerFinding, Pod, State, WorkloadFinding};
use crate::{
    api::Cause,
    cause::node_events::NodeState,
    job::FirstFailure,
    why::known::{gone_pod::GonePod, replicas::Rollout},
};

#[derive(Clone)]
pub enum Finding<'a> {
    Pod(Box<Pod<'a>>),
    Job(Box<JobRow<'a>>),
    CronJob(Box<CronJobFinding<'a>>),
    Workload(Box<WorkloadFinding<'a>>),
    /// With the pod or the Job that explains its state.
    Owner(Box<OwnerFinding<'a>>, Option<Box<Self>>),
    Node(NodeFinding<'a>),
    FirstFailure {
        first: FirstFailure<'a>,
        namespace: &'a str,
    },
    GonePod(&'a GonePod),
}

/// The owner or the node that a finding is about, as a row.
pub struct FindingRow<'a> {
    pub kind: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub state: State,
    pub cause: Option<Cause>,
    pub detail: Option<String>,
    pub time: Option<Timestamp>,
}

impl<'a> Finding<'a> {
    pub fn subject(&self) -> Option<FindingRow<'a>> {
        let row = |kind, namespace, name, state, detail: Option<&str>| FindingRow {
            kind,
            namespace,
            name,
            state,
            cause: None,
            detail: detail.map(str::to_owned),
            time: None,
        };
        Some(match self {
            Self::Pod(_) | Self::FirstFailure { .. } | Self::GonePod(_) => return None,
            Self::Job(job) => FindingRow {
                cause: job.pod.map(|pod| pod.cause),
                time: job.ended_at,
                ..row(
                    "Job",
                    Some(job.namespace),
                    job.name,
                    job.verdict.state,
                    job.reason().or(job.pod.and_then(|pod| pod.detail).map(Into::into)),
                )
            },
            Self::CronJob(it) => {
                let trouble = it.oddities.iter().rev().find_map(|oddity| match *oddity {
                    Oddity::CannotStart(event) => Some((State::Failing, &*event.reason)),
                    Oddity::RunIsGone(..) => Some((it.verdict.state, "MissingJob")),
                    _ => None,
                });
                row(
                    "CronJob",
                    Some(it.namespace),
                    it.name,
                    trouble.map_or(it.verdict.state, |(state, _)| state),
                    trouble.map(|(_, word)| word),
                )
            }
            Self::Workload(it) => {
                let detail = match it.replicas.map(|replicas| &replicas.rollout) {
                    _ if it.refusal.is_some() => Some("FailedCreate"),
                    Some(Rollout::Stalled(_)) => Some("ProgressDeadlineExceeded"),
                    _ => (it.verdict.state == State::Failing).then_some("NotReady"),
                };
                row(it.kind, Some(it.namespace), it.name, it.verdict.state, detail)
            }
            Self::Owner(it, _) => row(it.kind, Some(it.key.namespace()), it.name, it.state, it.word),
            Self::Node(it) => {
                let since =
                    if let Some(NodeState::NotReady { since, .. }) = it.state { Some(*since) } else { None };
                FindingRow {
                    time: since.flatten(),
                    ..row("Node", None, it.name, it.state(), since.map(|_| "NodeNotReady"))
                }
            }
        })
    }
}
