//! The pod for which a Job failed, or that it left unfinished.
//!
//! A Job's first attempt exits with 7. The second uses up the retries, and is deleted before anyone asks.
//! The 7 is all that is left, but the Job did not fail for it, so the pod is not known.

use super::{
    Conclusion, FirstFailure, Indexes, JobEnd, JobPod, first_failure,
    object::pod_named_in,
    pod::{not_retried, seconds_between},
};
use crate::api::{Cause, JobOutcome, Outcome};

/// A Job waits at least this many seconds before a retry. So if it failed this soon after a pod's end,
/// there was no time for another attempt.
const SHORTEST_BACKOFF: i64 = 10;

/// `pods` are in the order in which they stopped.
pub fn conclude<'a>(end: &JobEnd, pods: &[&'a JobPod]) -> Conclusion<'a> {
    let verdict = &end.verdict;
    let explain = |pod| Conclusion::after(pod, first_failure(pod, pods));
    let conclusion = match verdict.reason.as_deref() {
        Some("PodFailurePolicy") if let Some(name) = verdict.message.as_deref().and_then(pod_named_in) => {
            pods.iter().copied().find(|pod| pod.name == name && !pod.has_succeeded()).map(explain)
        }
        // The clock ended this Job, and not a failure that came shortly before.
        Some("DeadlineExceeded") => (pods.iter().copied().find(|pod| pod.cause == Cause::Deadline))
            .or_else(|| last_attempt(end, pods))
            .map(|pod| Conclusion::after(pod, FirstFailure::alone(pod, pods))),
        _ => deleted_as_it_failed(end, pods).or_else(|| last_attempt(end, pods)).map(explain),
    };
    conclusion.unwrap_or(Conclusion::new(JobOutcome::Failed, None))
}

/// The first pod that did not succeed and that no other took over from. One that ended by itself
/// explains more than one that was stopped.
pub fn unfinished<'a>(pods: &[&'a JobPod]) -> Option<&'a JobPod> {
    let undone: Vec<_> = pods.iter().copied().filter(|pod| pod.left_work_undone()).collect();
    let last_tries = not_retried(&undone, pods);
    last_tries.into_iter().min_by_key(|pod| (pod.was_stopped_by_job, pod.result != Outcome::Failed))
}

/// A pod that went with its Job followed no other pod, however recently one had failed.
pub fn explain_unfinished<'a>(pod: &'a JobPod, pods: &[&'a JobPod]) -> Conclusion<'a> {
    let first =
        if pod.cause == Cause::Deleted { FirstFailure::alone(pod, pods) } else { first_failure(pod, pods) };
    Conclusion::after(pod, first)
}

/// Someone deletes one of two pods. The Job counts that, fails, and deletes the other, all in one second, so
/// both look as if the Job had stopped them. But if every failure that it counted is known, and the rest
/// do not pass its limit, then one of these was deleted first.
fn deleted_as_it_failed<'a>(end: &JobEnd, pods: &[&'a JobPod]) -> Option<&'a JobPod> {
    let failures = end.failures.filter(|_| end.verdict.reason.as_deref() == Some("BackoffLimitExceeded"))?;
    let undone = || pods.iter().copied().filter(|pod| !pod.has_succeeded());
    let (stopped, others): (Vec<_>, Vec<_>) = undone().partition(|pod| pod.was_stopped_by_job);
    // Under `restartPolicy: OnFailure` a Job counts restarts too.
    let is_short = undone().count() >= failures.counted
        && others.len() <= failures.backoff_limit?
        && !pods.iter().any(|pod| pod.has_restarted);
    stopped.first().copied().filter(|_| is_short)
}

/// The pod that used up the Job's retries, or those of an index, unless that pod is gone.
fn last_attempt<'a>(end: &JobEnd, pods: &[&'a JobPod]) -> Option<&'a JobPod> {
    let verdict = &end.verdict;
    let failed_indexes = verdict.failed_indexes.as_deref().map(Indexes::from);
    let is_in_failed_index = |pod: &JobPod| {
        failed_indexes.as_ref().is_none_or(|indexes| pod.index.is_some_and(|index| indexes.contains(index)))
    };
    let failed: Vec<_> =
        pods.iter().copied().filter(|pod| pod.is_failure() && is_in_failed_index(pod)).collect();
    let last_tries = not_retried(&failed, pods);
    let candidates = if last_tries.is_empty() { failed } else { last_tries };
    let in_time = candidates.iter().rfind(|pod| verdict.time.is_none() || pod.stopped_at <= verdict.time);
    // The last failure uses up the retries, but of several failed indexes the first was enough.
    let pod = in_time.filter(|_| verdict.failed_indexes.is_none()).or(candidates.first()).copied()?;
    (!may_be_followed_by_unknown_pod(end, pod, pods)).then_some(pod)
}

/// Whether the Job counted failures that are not known, and one of them can have come after this pod.
fn may_be_followed_by_unknown_pod(end: &JobEnd, pod: &JobPod, pods: &[&JobPod]) -> bool {
    let Some(failures) = end.failures else { return false };
    // A failure policy may have had the Job pass over an interruption.
    let is_counted = |other: &&JobPod| {
        other.left_work_undone() && !(failures.has_policy && other.result == Outcome::Interrupted)
    };
    let known = || pods.iter().copied().filter(is_counted);
    let shares_its_limit = |other: &&JobPod| end.verdict.failed_indexes.is_none() || other.index == pod.index;
    let failed_for_the_limit = end.verdict.reason.as_deref() != Some("DeadlineExceeded");
    let has_reached_limit = (failures.backoff_limit.filter(|_| failed_for_the_limit))
        .is_some_and(|limit| known().filter(shares_its_limit).count() > limit);
    let is_just_before_the_end = failed_for_the_limit
        && seconds_between(pod.ended_at, end.verdict.time).is_some_and(|gap| gap <= SHORTEST_BACKOFF);
    known().count() < failures.counted && !has_reached_limit && !is_just_before_the_end
}
