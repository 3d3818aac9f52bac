//! What is known of several pods at once: those of one Job, or those that have had one name.

use super::{Key, identity::schedule_in};
use crate::{
    api::{JobOutcome, StatedReason, Workload},
    cause::NAME_LIMIT,
    job::{Job, JobEnd},
    text::printable,
};

/// How many reasons are kept for one Job, or for one pod name.
const REASONS_KEPT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SharedFacts {
    /// The Job's own owner, or else the Job.
    pub workload: Option<Workload>,
    /// Reasons to delete pods, oldest first. Each reason's time says which pods it is about.
    pub reasons: Vec<StatedReason>,
    pub end: Option<Box<JobEnd>>,
    /// The outcome under which the Job has been counted.
    pub counted_as: Option<JobOutcome>,
}

pub fn key_of_job(namespace: &str, uid: &str) -> Key {
    Key::new(namespace, &format!("job/{}", printable(uid, NAME_LIMIT)))
}

pub fn key_of_pod_name(namespace: &str, name: &str) -> Key {
    Key::new(namespace, &format!("pod/{}", printable(name, NAME_LIMIT)))
}

impl SharedFacts {
    /// What a Job adds to its pods' own states. That is nothing for most Jobs that are still running.
    pub fn of_job(job: &Job, is_gone: bool) -> Self {
        let workload = |kind: &str, name: &str| Workload {
            kind: printable(kind, NAME_LIMIT),
            name: printable(name, NAME_LIMIT),
        };
        let name = &job.metadata.name;
        let workload = match job.metadata.owner() {
            Some(owner) => Some(workload(&owner.kind, &owner.name)),
            None => schedule_in(name).map(|_| workload("Job", name)),
        };
        let end = job.end(is_gone).map(Box::new);
        Self { workload, reasons: job.reasons_to_delete_pods(), end, counted_as: None }
    }

    /// Adds newer facts, and returns whether anything changed.
    pub fn add(&mut self, other: Self) -> bool {
        let before = self.clone();
        self.workload = other.workload.or(self.workload.take());
        self.end = self.end.take().or(other.end);
        for reason in other.reasons {
            if !self.reasons.contains(&reason) {
                self.reasons.push(reason);
            }
        }
        self.reasons.sort_by_key(StatedReason::latest_time);
        self.reasons.drain(..self.reasons.len().saturating_sub(REASONS_KEPT));
        self.reasons.shrink_to_fit();
        *self != before
    }

    /// Roughly the bytes that these facts take in memory.
    pub fn size(&self) -> usize {
        let of_workload =
            self.workload.as_ref().map_or(0, |workload| workload.kind.len() + workload.name.len());
        let of_end = self.end.as_deref().map_or(0, |end| {
            let verdict = &end.verdict;
            let texts = [&verdict.reason, &verdict.message, &verdict.failed_indexes].into_iter().flatten();
            size_of_val(end) + 64 + texts.map(String::len).sum::<usize>()
        });
        size_of::<Self>() + of_workload + of_end + self.reasons.iter().map(size_of_reason).sum::<usize>()
    }
}

pub fn size_of_reason(reason: &StatedReason) -> usize {
    let texts = [&reason.source, &reason.message, &reason.container].into_iter().flatten();
    size_of_val(reason) + 64 + reason.reason.len() + texts.map(String::len).sum::<usize>()
}
