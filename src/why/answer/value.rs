//! The answer itself.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Deleter, Finding, JobRow, Log, Pod, PodRow, Summary, Verdict};
use crate::{
    api::StatedReason,
    job::JobPod,
    service::Resource,
    why::{question::Question, read::Suggestion},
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
    /// What is failing with no row among the pods.
    pub others: Vec<Finding<'a>>,
    pub events: Option<EventList<'a>>,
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
    /// Since when a rollout has waited for one new pod.
    pub unready_since: Option<Timestamp>,
}

/// The Events about a node, or about a pod that has left nothing else.
pub struct EventList<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub events: Vec<&'a StatedReason>,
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
    pub suggestion: Option<Suggestion>,
    /// A resource whose list failed, so that what was sought may exist.
    pub unread: Option<Resource>,
    /// The question was what has failed, so that nothing is an answer.
    pub is_all_well: bool,
    /// Whether the cluster has a recorder. `None` for files.
    pub has_records: Option<bool>,
}
