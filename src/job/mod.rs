//! From a Job and the endings of its pods to its outcome, and the pod that explains it. No I/O, clock
//! or async.
//!
//! A Job has three pods. One exits with 7, the Job fails, and its controller deletes the other two.
//! The newest pod was interrupted, but it is the 7 that explains the failure. And a Job whose only pod
//! is drained and exits with 0 calls itself Complete, although its work was not done.

mod completion;
mod failure;
mod first_failure;
mod helpers;
mod indexes;
mod object;
mod pod;

pub use first_failure::{FirstFailure, Order, SAME_MOMENT, first_failure};
pub use helpers::{HeldUp, held_up_by_helper};
pub use indexes::Indexes;
pub use object::{DecidingPods, FailureCount, Job, JobEnd, OptIn, Progress};
pub use pod::{Helper, JobPod};

use crate::api::{JobOutcome, JobState, JobVerdict, Outcome};

/// What became of a Job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conclusion<'a> {
    /// `None` if the Job's own end is not known, or it may have counted a pod whose end was not seen.
    pub outcome: Option<JobOutcome>,
    /// The pod that explains the outcome. `None` if it is not known, or the Job never had a pod.
    pub pod: Option<&'a JobPod>,
    /// The pod with whose end the Job ended. For a Job that failed, it may have followed `pod`.
    pub last_pod: Option<&'a JobPod>,
    /// How `pod` stands to the other pods that did not succeed, in a Job that did not complete.
    pub first_failure: Option<FirstFailure<'a>>,
    /// How many of the successes that a Complete Job counted are not among the known pods.
    pub unseen_successes: usize,
}

impl<'a> Conclusion<'a> {
    fn new(outcome: JobOutcome, pod: Option<&'a JobPod>) -> Self {
        Self { outcome: Some(outcome), pod, last_pod: pod, ..Self::default() }
    }

    /// The Job did not complete, and `last_pod` is where the search for its first failure began.
    fn after(last_pod: &'a JobPod, first: FirstFailure<'a>) -> Self {
        let is_interrupted = first.pod.result == Outcome::Interrupted;
        let outcome = if is_interrupted { JobOutcome::Interrupted } else { JobOutcome::Failed };
        Self { last_pod: Some(last_pod), first_failure: Some(first), ..Self::new(outcome, Some(first.pod)) }
    }

    /// Whose doing the end of the work was, which decides an exit status.
    pub fn result(&self) -> Outcome {
        match (self.outcome, self.pod) {
            (None, _) => Outcome::Unknown,
            (Some(JobOutcome::Succeeded | JobOutcome::Recovered), _) => Outcome::Succeeded,
            (Some(_), Some(pod)) if !pod.has_succeeded() => pod.result,
            (Some(JobOutcome::Failed), _) => Outcome::Failed,
            (Some(JobOutcome::WorkLost | JobOutcome::Interrupted), _) => Outcome::Interrupted,
        }
    }

    /// The pods on whose records the verdict goes. Where no pod explains it, the last failure stands in, since
    /// under `--failures-only` a success has no record.
    pub fn holders_of_verdict(&self, pods: impl Iterator<Item = &'a JobPod>) -> [Option<&'a JobPod>; 2] {
        [self.pod.or_else(|| pods.max_by_key(|pod| (!pod.has_succeeded(), pod.order()))), self.last_pod]
    }

    /// The verdict with this conclusion in it, as a record stores it. `attempts` counts the known pods.
    pub fn added_to(&self, verdict: &JobVerdict, attempts: usize) -> JobVerdict {
        JobVerdict {
            outcome: self.outcome,
            pod: self.pod.filter(|_| self.outcome.is_some()).map(|pod| pod.name.clone()),
            attempts: self.outcome.and(attempts.try_into().ok()),
            ..verdict.clone()
        }
    }
}

/// `pods` are those of the Job whose work has ended, in any order. With no `end`, as for a Job that is
/// gone and was not recorded, the pods can show a failure, and no success.
pub fn conclude<'a>(end: Option<&JobEnd>, pods: &[&'a JobPod]) -> Conclusion<'a> {
    let mut pods = pods.to_vec();
    pods.sort_by_key(|pod| pod.order());
    let Some(end) = end else {
        return match failure::unfinished(&pods) {
            Some(pod) if !pod.end_was_not_seen() => failure::explain_unfinished(pod, &pods),
            _ => Conclusion::default(),
        };
    };
    let conclusion = match end.verdict.state {
        JobState::Complete => completion::conclude(end, &pods),
        JobState::Failed => failure::conclude(end, &pods),
        JobState::Deleted => deleted(end, &pods),
    };
    as_recorded(end, &pods, conclusion).unwrap_or(conclusion)
}

fn deleted<'a>(end: &JobEnd, pods: &[&'a JobPod]) -> Conclusion<'a> {
    let interrupted = Conclusion::new(JobOutcome::Interrupted, None);
    match failure::unfinished(pods) {
        Some(pod) => Conclusion { outcome: interrupted.outcome, ..failure::explain_unfinished(pod, pods) },
        // A proxy can keep finished pods Running, until whoever waited for the work deletes the Job.
        None if completion::missing_successes(end.verdict.completions, pods) == 0 => {
            completion::success(end, pods)
        }
        None => interrupted,
    }
}

/// The recorder's conclusion, where that rests on more than `own` does: on pods that have no record, or
/// on the Job's count of failures, which is not stored.
fn as_recorded<'a>(end: &JobEnd, pods: &[&'a JobPod], own: Conclusion) -> Option<Conclusion<'a>> {
    let JobVerdict { outcome, pod: name, attempts, .. } = &end.verdict;
    let (outcome, attempts) = outcome.zip(attempts.and_then(|count| usize::try_from(count).ok()))?;
    let differs = own.outcome != Some(outcome) || (name.is_none() && own.pod.is_some());
    let names_another = own.pod.map(|pod| &pod.name) != name.as_ref();
    let knew_more = if attempts > pods.len() {
        differs || (names_another && own.result() != Outcome::Succeeded)
    } else {
        // With the same pods, a failure that shows here is newer than a recorded success.
        differs && attempts == pods.len() && end.failures.is_none() && outcome != JobOutcome::Succeeded
    };
    let pod = pods.iter().copied().find(|pod| Some(&pod.name) == name.as_ref());
    knew_more.then(|| Conclusion::new(outcome, pod))
}
