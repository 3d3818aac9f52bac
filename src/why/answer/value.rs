//! The answer itself.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    CronJobFinding, Deleter, JobRow, Log, NodeFinding, Pod, PodRow, Summary, Verdict, WorkloadFinding,
};
use crate::{
    api::StatedReason,
    job::{FirstFailure, JobPod},
    service::Resource,
    why::question::Question,
};

#[derive(Default)]
pub struct Answer<'a> {
    pub question: Question,
    pub verdict: Verdict,
    /// What the answer opens with.
    pub findings: Vec<Finding<'a>>,
    /// The rows that the filters let through, oldest first.
    pub jobs: Vec<JobRow<'a>>,
    pub pods: Vec<PodRow<'a>>,
    pub tables: &'static [Table],
    pub summary: Option<Summary<'a>>,
    /// The record of each of `pods`, if the question wants those.
    pub records: Vec<Arc<[u8]>>,
    pub node_events: Vec<&'a StatedReason>,
    pub notes: Vec<Note<'a>>,
    /// The pod that the verdict rests on, in full.
    pub explained: Option<Pod<'a>>,
    pub log: Option<Log>,
    /// `Some` if there is nothing to show.
    pub nothing: Option<Nothing>,
    pub unread: Vec<Resource>,
    /// What a wait is waiting for.
    pub awaited: Option<Finding<'a>>,
    /// The end is known, but not yet that of every pod which led to it.
    pub lacks_pods: bool,
    /// A regular container has run.
    pub work_has_begun: bool,
}

/// One statement about what was asked.
#[derive(Clone)]
pub enum Finding<'a> {
    Pod(Box<Pod<'a>>),
    Job(Box<JobRow<'a>>),
    CronJob(Box<CronJobFinding<'a>>),
    Workload(Box<WorkloadFinding<'a>>),
    Node(NodeFinding<'a>),
    FirstFailure { first: FirstFailure<'a>, namespace: &'a str },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Jobs,
    /// The Jobs of a CronJob.
    Runs,
    Pods,
    /// The pods that are not simply at work.
    NotablePods,
    /// The earlier pods of the explained pod's name. That pod then comes first.
    Namesakes,
}

pub enum Note<'a> {
    /// A failure that the first one of the answer ran through.
    EarlierFailure {
        earlier: &'a JobPod,
        first: &'a JobPod,
    },
    StoppedByFailedJob(usize),
    LastDeletion {
        pod: &'a str,
        deleters: Vec<Deleter<'a>>,
    },
    AnnotationIsOnJob,
    NoRecorder,
    /// Pods that are counted, but that there was no room to list.
    LeftOut {
        routine: usize,
        failures: usize,
    },
}

/// What is known of why nothing was found.
pub struct Nothing {
    /// When a Job of that name ended, too long ago to be the one that is waited for.
    pub earlier_run: Option<Timestamp>,
    /// The type of a workload that has the pod's name.
    pub namesake: Option<&'static str>,
    /// Whether the cluster has a recorder. `None` for files.
    pub has_records: Option<bool>,
}
