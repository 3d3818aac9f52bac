//! `-o answer`. It is a released format, and the comments here are the text of `docs/answer.schema.json`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{first_line, job_table::Line, summary};
use crate::{
    api::Cause,
    why::answer::{Answer, Finding, PodRow, State, Subject},
};

/// The answer of `why -o answer`. Later releases may add keys.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Answer")]
pub struct Document<'a> {
    /// Where the thing that was asked about stands.
    state: State,
    /// The first line of the piped text.
    summary: String,
    /// What --exit-code gives.
    exit_status: u8,
    /// The cause of the pod's end, or of its last failure.
    cause: Option<Cause>,
    /// More about the cause, or what holds the pod up. Later releases may add values.
    detail: Option<&'a str>,
    /// The pod that the answer rests on.
    pod: Option<&'a PodRow<'a>>,
    /// What Events and conditions said about that pod, its claim or its node, or about the node that was asked about.
    evidence: Vec<Evidence>,
    /// The rows of the tables, after --failed and --cause.
    pods: &'a [PodRow<'a>],
    jobs: Vec<Line<'a>>,
    workloads: Vec<Workload<'a>>,
    /// With --summary, its rows, as -o json prints them.
    groups: Vec<serde_json::Value>,
    /// The resources that could not be read.
    unread: Vec<String>,
    /// The end of the pod's log. It is there only with --tail.
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<&'a [String]>,
}

/// One owner of pods that is not a Job, or a node.
#[derive(Serialize, JsonSchema)]
struct Workload<'a> {
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    state: State,
    /// One word for what is wrong, or for what a custom kind says of itself.
    detail: Option<String>,
}

/// Something that the cluster said.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Evidence {
    /// Such as Pod/web-0.
    object: String,
    reason: String,
    message: Option<String>,
    count: u32,
    last_time: Option<Timestamp>,
}

impl<'a> Document<'a> {
    pub fn of(answer: &'a Answer, exit_status: u8) -> Self {
        let pod = answer.explained.as_ref().or(match &answer.awaited {
            Some(Finding::Pod(pod)) if pod.row.state == State::Failing => Some(pod),
            _ => None,
        });
        let of_pod = pod.into_iter().flat_map(|pod| {
            pod.evidence().into_iter().map(|evidence| match evidence.about {
                Subject::Pod => (format!("Pod/{}", pod.row.name), evidence.said),
                Subject::Claim(name) => (format!("PersistentVolumeClaim/{name}"), evidence.said),
                Subject::Node(name) => (format!("Node/{name}"), evidence.said),
            })
        });
        let listed = answer.events.iter().flat_map(|list| {
            list.events.iter().map(|&said| (format!("{}/{}", list.kind, list.name), said.clone()))
        });
        let evidence = of_pod.chain(listed).map(|(object, said)| Evidence {
            object,
            count: said.count.max(1),
            last_time: said.latest_time(),
            reason: said.reason,
            message: said.message,
        });
        let rows = answer.findings.iter().chain(&answer.others).filter_map(Finding::subject);
        let workloads = rows.filter(|row| row.kind != "Job" || answer.jobs.is_empty());
        let workloads = workloads.map(|row| Workload {
            kind: row.kind,
            namespace: row.namespace,
            name: row.name,
            state: row.state,
            detail: row.detail,
        });
        let gone = answer.findings.iter().find_map(|finding| match finding {
            Finding::GonePod(gone) => Some(*gone),
            Finding::Job(job) => job.gone_pod,
            _ => None,
        });
        Self {
            state: answer.verdict.state,
            summary: first_line(answer),
            exit_status,
            cause: pod.and_then(|pod| pod.row.cause).or(gone.map(|gone| gone.pod.cause)),
            detail: pod.and_then(|pod| pod.row.detail.as_deref()),
            pod: pod.map(|pod| &pod.row),
            evidence: evidence.collect(),
            pods: &answer.pods,
            jobs: answer.jobs.iter().map(Line::of).collect(),
            workloads: workloads.collect(),
            groups: answer.summary.iter().flat_map(summary::lines).collect(),
            unread: answer.unread.iter().map(ToString::to_string).collect(),
            log: answer.log.as_ref().map(|log| &log.lines[..]),
        }
    }

    /// For a question that could not be asked at all.
    pub fn of_error(summary: String, exit_status: u8) -> Self {
        Self { summary, exit_status, ..Self::default() }
    }
}
