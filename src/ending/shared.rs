//! What is known of several pods at once: those of one Job, those on one node, or those that have had one name.

use super::{Key, identity::schedule_in};
use crate::{
    api::{JobOutcome, StatedReason, Workload},
    cause::NAME_LIMIT,
    job::{DecidingPods, Indexes, Job, JobEnd},
    text::printable,
};

/// How many reasons are kept for one Job, one node or one pod name.
const REASONS_KEPT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SharedFacts {
    /// The Job's own owner, or else the Job.
    pub workload: Option<Workload>,
    /// Reasons to delete pods, oldest first. Each reason's time says which pods it is about.
    pub reasons: Vec<StatedReason>,
    /// The pods that the Job's end cannot have stopped.
    pub deciding_pods: Option<Box<DecidingPods>>,
    /// Events about a node that can explain why its pods were interrupted, oldest first.
    pub node_events: Vec<StatedReason>,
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

pub fn key_of_node(name: &str) -> Key {
    Key::new("", &format!("node/{}", printable(name, NAME_LIMIT)))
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
        let deciding_pods = Some(job.deciding_pods()).filter(|pods| *pods != DecidingPods::default());
        let (reasons, deciding_pods) = (job.reasons_to_delete_pods(), deciding_pods.map(Box::new));
        Self { workload, reasons, deciding_pods, end, ..Self::default() }
    }

    /// Adds newer facts, and returns whether anything changed.
    pub fn add(&mut self, other: Self) -> bool {
        let before = self.clone();
        self.workload = other.workload.or(self.workload.take());
        self.end = self.end.take().or(other.end);
        self.deciding_pods = self.deciding_pods.take().or(other.deciding_pods);
        add_latest(&mut self.reasons, other.reasons);
        add_latest(&mut self.node_events, other.node_events);
        *self != before
    }

    /// Roughly the bytes that these facts take in memory.
    pub fn size(&self) -> usize {
        let of_workload =
            self.workload.as_ref().map_or(0, |workload| workload.kind.len() + workload.name.len());
        let of_end = self.end.as_deref().map_or(0, |end| {
            let verdict = &end.verdict;
            let texts = [&verdict.reason, &verdict.message, &verdict.failed_indexes].into_iter().flatten();
            let of_indexes = end.completed_indexes.as_ref().map_or(0, Indexes::size);
            size_of_val(end) + 64 + of_indexes + texts.map(String::len).sum::<usize>()
        });
        let of_reasons: usize = self.reasons.iter().chain(&self.node_events).map(size_of_reason).sum();
        let of_deciding = self.deciding_pods.as_ref().map_or(0, |pods| 64 + NAME_LIMIT + pods.indexes.size());
        size_of::<Self>() + of_deciding + of_workload + of_end + of_reasons
    }
}

fn add_latest(known: &mut Vec<StatedReason>, new: Vec<StatedReason>) {
    for reason in new {
        // An Event that is repeated comes again with the same first time, and must not crowd out the others.
        let is_repeat = |other: &StatedReason| {
            (&other.source, &other.reason, &other.message, other.time)
                == (&reason.source, &reason.reason, &reason.message, reason.time)
        };
        match known.iter_mut().find(|other| other.origin == reason.origin && is_repeat(other)) {
            Some(other) if other.latest_time() >= reason.latest_time() => {}
            Some(other) => *other = reason,
            None => known.push(reason),
        }
    }
    known.sort_by_key(StatedReason::latest_time);
    known.drain(..known.len().saturating_sub(REASONS_KEPT));
    known.shrink_to_fit();
}

pub fn size_of_reason(reason: &StatedReason) -> usize {
    let texts = [&reason.source, &reason.message, &reason.container].into_iter().flatten();
    size_of_val(reason) + 64 + reason.reason.len() + texts.map(String::len).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_list_of_indexes_is_kept_whole_and_counted_in_memory() {
        let even = Vec::from_iter((0..5000).map(|half| (half * 2).to_string())).join(",");
        let condition = json!({"type": "Complete", "status": "True", "reason": "SuccessPolicy"});
        let job = json!({"status": {"conditions": [condition], "completedIndexes": even}}).to_string();
        let job: Job = serde_json::from_str(&job).unwrap();
        let deciding = job.deciding_pods();
        assert_eq!(
            [0, 1, 9997, 9998].map(|index| deciding.include("a", Some(index))),
            [true, false, false, true]
        );
        assert!(SharedFacts::of_job(&job, false).size() > 2 * 5000 * size_of::<[u32; 2]>());
    }
}
