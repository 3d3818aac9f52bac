//! From a Job's own verdict and the ends of its pods to how the Job's work ended.
//!
//! A Job has three pods. One exits with 7, the Job fails, and its controller deletes the other two.
//! The newest pod was interrupted, but it is the 7 that decided. And a Job whose only pod is drained
//! and exits with 0 calls itself Complete, although its work was not done.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Detail;
use crate::api::{Cause, JobState, JobVerdict, Outcome};

/// A pod of the Job whose work has ended.
#[derive(Clone, Debug)]
pub struct JobPod {
    pub name: String,
    /// Its completion index, in an Indexed Job.
    pub index: Option<u32>,
    pub result: Outcome,
    pub cause: Cause,
    pub detail: Option<Detail>,
    /// The Job controller counts a pod by its phase, whatever its result.
    pub is_in_phase_succeeded: bool,
    pub created_at: Option<Timestamp>,
    /// When its work ended, or its deletion began if that was earlier. A retry can follow either.
    pub stopped_at: Option<Timestamp>,
}

/// How a Job's work ended.
#[derive(Clone, Copy, Debug)]
pub struct JobConclusion<'a> {
    pub result: Outcome,
    /// The pod that explains the result. `None` if it is not known, or the Job never had a pod.
    pub deciding: Option<&'a JobPod>,
}

impl JobPod {
    /// Whether the Job's controller deleted the pod, which says nothing of the pod's work.
    pub fn was_stopped_by_job(&self) -> bool {
        matches!(self.detail, Some(Detail::JobFailed | Detail::JobSucceeded | Detail::JobSuspended))
    }

    fn has_succeeded(&self) -> bool {
        self.result == Outcome::Succeeded
    }

    /// Sorts pods by when they stopped. Creation and name break ties alike for every observer.
    pub fn order(&self) -> impl Ord + use<'_> {
        (self.stopped_at, self.created_at, &self.name)
    }
}

/// With no verdict, as for a Job that is gone and was not recorded, the pods alone decide.
pub fn conclude_job<'a>(verdict: Option<&JobVerdict>, pods: &'a [JobPod]) -> JobConclusion<'a> {
    let mut pods: Vec<_> = pods.iter().collect();
    pods.sort_by_key(|pod| pod.order());
    let successes = pods.iter().filter(|pod| pod.has_succeeded()).count();
    let has_enough = |wanted: i32| successes >= usize::try_from(wanted).unwrap_or(0).max(1);
    let success = JobConclusion {
        result: Outcome::Succeeded,
        deciding: pods.iter().copied().rfind(|pod| pod.has_succeeded()),
    };
    let by = |pod: &'a JobPod| JobConclusion { result: pod.result, deciding: Some(pod) };
    let with_no_pod = |result| JobConclusion { result, deciding: None };

    let Some(verdict) = verdict else { return unfinished(&pods).map_or(success, by) };
    match verdict.state {
        JobState::Complete if has_enough(verdict.succeeded) => success,
        JobState::Complete => counted_without_its_work(&pods).map_or(success, by),
        JobState::Failed => failure(verdict, &pods).map_or(with_no_pod(Outcome::Failed), by),
        // A proxy can keep finished pods Running, until whoever waited for the work deletes the Job.
        JobState::Deleted if has_enough(verdict.completions) && unfinished(&pods).is_none() => success,
        JobState::Deleted => unfinished(&pods).map_or(with_no_pod(Outcome::Interrupted), by),
    }
}

/// A pod that the Job took for a success, because it answered SIGTERM with exit code 0.
fn counted_without_its_work<'a>(pods: &[&'a JobPod]) -> Option<&'a JobPod> {
    let is_undone = |pod: &&JobPod| {
        pod.is_in_phase_succeeded && !pod.has_succeeded() && pod.detail != Some(Detail::JobSucceeded)
    };
    pods.iter().copied().rfind(is_undone)
}

/// The pod for which the Job failed.
fn failure<'a>(verdict: &JobVerdict, pods: &[&'a JobPod]) -> Option<&'a JobPod> {
    let failed = pods.iter().copied().filter(|pod| !pod.has_succeeded() && !pod.was_stopped_by_job());
    let failed: Vec<_> = match &verdict.failed_indexes {
        Some(indexes) => {
            failed.filter(|pod| pod.index.is_some_and(|index| is_among(index, indexes))).collect()
        }
        None => failed.collect(),
    };
    // A failure policy's message names the pod: "Container app for pod default/import-x7 failed with exit code 42".
    let words = verdict.message.iter().flat_map(|message| message.split(' '));
    let named = words.filter_map(|word| word.split_once('/')).map(|(_, name)| name).next();
    if let Some(name) = named.filter(|_| verdict.reason.as_deref() == Some("PodFailurePolicy")) {
        return pods.iter().copied().find(|pod| pod.name == name && !pod.has_succeeded());
    }
    if verdict.reason.as_deref() == Some("DeadlineExceeded") {
        return failed.iter().copied().find(|pod| pod.cause == Cause::Deadline).or(failed.last().copied());
    }
    let last_tries = not_retried(&failed, pods);
    let candidates = if last_tries.is_empty() { failed } else { last_tries };
    let in_time = candidates.iter().rfind(|pod| verdict.time.is_none() || pod.stopped_at <= verdict.time);
    // The last failure uses up the retries, but of several failed indexes the first was enough.
    in_time.filter(|_| verdict.failed_indexes.is_none()).or(candidates.first()).copied()
}

/// The first pod that did not succeed and that no other took over from. One that ended by itself
/// explains more than one that was stopped.
fn unfinished<'a>(pods: &[&'a JobPod]) -> Option<&'a JobPod> {
    let failed =
        pods.iter().copied().filter(|pod| !pod.has_succeeded() && pod.detail != Some(Detail::JobSucceeded));
    let last_tries = not_retried(&failed.collect::<Vec<_>>(), pods);
    last_tries.into_iter().min_by_key(|pod| (pod.was_stopped_by_job(), pod.result != Outcome::Failed))
}

/// The pods of `failed` after whose end no pod was created for the same index.
fn not_retried<'a>(failed: &[&'a JobPod], all: &[&JobPod]) -> Vec<&'a JobPod> {
    let mut newest = HashMap::<_, &JobPod>::new();
    for &pod in all {
        let known = newest.entry(pod.index).or_insert(pod);
        if pod.created_at >= known.created_at {
            *known = pod;
        }
    }
    let is_retried = |pod: &JobPod| {
        // An index has one pod at a time, so there the clocks need not agree.
        newest.get(&pod.index).is_some_and(|newest| {
            newest.name != pod.name && (pod.index.is_some() || newest.created_at >= pod.stopped_at)
        })
    };
    failed.iter().copied().filter(|pod| !is_retried(pod)).collect()
}

/// `indexes` is a list such as `0,3-5`.
fn is_among(index: u32, indexes: &str) -> bool {
    indexes.split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().ok().zip(last.parse().ok()).is_some_and(|(first, last)| (first..=last).contains(&index))
    })
}
