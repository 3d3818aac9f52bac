//! Whether a Complete Job's work was done.
//!
//! A drain stops the pod of index 0, which exits with 0. If the Job controller sees the deletion first,
//! it counts a failure and runs the index again. If it sees the phase Succeeded first, it counts a success,
//! and the work is lost. The pod looks the same either way, so what the Job did next tells them apart.

use itertools::Itertools;

use super::{Conclusion, JobEnd, JobPod, object::SUCCESS_POLICY, pod::not_retried};
use crate::{api::JobOutcome, pod::Phase};

/// `pods` are in the order in which they stopped.
pub fn conclude<'a>(end: &JobEnd, pods: &[&'a JobPod]) -> Conclusion<'a> {
    let needed: Vec<_> = pods.iter().copied().filter(|pod| has_needed_index(end, pod)).collect();
    let unseen_successes = missing_successes(end.verdict.succeeded, &needed);
    if unseen_successes == 0 {
        success(end, pods)
    } else if let Some(pod) = counted_without_its_work(end, &needed) {
        Conclusion::new(JobOutcome::WorkLost, Some(pod))
    } else if may_have_counted_an_unseen_end(end, &needed) {
        Conclusion { unseen_successes, ..Conclusion::default() }
    } else {
        Conclusion { unseen_successes, ..success(end, pods) }
    }
}

/// The work was done. The last attempt that did not succeed explains a recovery.
pub fn success<'a>(end: &JobEnd, pods: &[&'a JobPod]) -> Conclusion<'a> {
    let last_success = pods.iter().copied().rfind(|pod| pod.has_done_its_part());
    let setback = pods.iter().copied().rfind(|pod| pod.left_work_undone() || pod.has_restarted);
    // A success policy stops the other pods, and the Job may count those as failed.
    let counted_a_failure = end.verdict.reason.as_deref() != Some(SUCCESS_POLICY)
        && end.failures.is_some_and(|failures| failures.counted > 0);
    let has_recovered = setback.is_some() || counted_a_failure;
    let outcome = if has_recovered { JobOutcome::Recovered } else { JobOutcome::Succeeded };
    Conclusion { last_pod: last_success, ..Conclusion::new(outcome, setback.or(last_success)) }
}

/// How many more pods than the known ones must have succeeded, for there to be `wanted`.
pub fn missing_successes(wanted: i32, pods: &[&JobPod]) -> usize {
    let known = pods.iter().filter(|pod| pod.has_done_its_part()).count();
    usize::try_from(wanted).unwrap_or(0).max(1).saturating_sub(known)
}

/// A success policy rests on the indexes that the Job counted. What became of any other proves nothing either way.
fn has_needed_index(end: &JobEnd, pod: &JobPod) -> bool {
    end.completed_indexes.as_ref().zip(pod.index).is_none_or(|(indexes, index)| indexes.contains(index))
}

/// A pod that the Job took for a success, because it answered SIGTERM with exit code 0.
fn counted_without_its_work<'a>(end: &JobEnd, pods: &[&'a JobPod]) -> Option<&'a JobPod> {
    // Only a success policy has a Job stop pods as it completes, whatever a record of 0.3.0 says of one.
    let stops_pods = end.verdict.reason.as_deref() == Some(SUCCESS_POLICY);
    let is_undone =
        |pod: &&JobPod| if stops_pods { pod.left_work_undone() } else { !pod.has_done_its_part() };
    let undone: Vec<_> =
        pods.iter().copied().filter(|pod| pod.phase == Phase::Succeeded).filter(is_undone).collect();
    // With no index, a later pod may be for other work. It is a retry only if the Job counted a failure too.
    let unproven = undone.iter().copied().rfind(|pod| pod.index.is_none());
    unproven
        .filter(|_| !were_counted_as_failed(end, &undone, pods))
        .or(not_replaced(end, &undone, pods).pop())
}

/// Whether the Job counted enough failures for these pods too, whose phase is not Failed.
fn were_counted_as_failed(end: &JobEnd, stopped: &[&JobPod], pods: &[&JobPod]) -> bool {
    let failed = pods.iter().filter(|pod| pod.phase == Phase::Failed).count();
    end.failures.is_some_and(|count| count.counted >= failed + stopped.len())
}

/// The stopped pods that no later pod took over from. With a limit for each index, a Job creates a retry before it counts
/// the stopped pod. If that pod then exits with 0, the Job counts a success and deletes the retry, which so proves nothing.
fn not_replaced<'a>(end: &JobEnd, stopped: &[&'a JobPod], pods: &[&JobPod]) -> Vec<&'a JobPod> {
    if were_counted_as_failed(end, stopped, pods) {
        return not_retried(stopped, pods);
    }
    let successes = pods.iter().copied().filter(|pod| pod.has_done_its_part()).collect_vec();
    not_retried(stopped, &successes).into_iter().unique_by(|pod| pod.index).collect()
}

/// A stopped pod may stand for the success that was not seen. The Job's count of failures cannot rule that
/// out, since the pod that was not seen may be the failure. Only a later pod for the same work does.
fn may_have_counted_an_unseen_end(end: &JobEnd, pods: &[&JobPod]) -> bool {
    let is_open = |pod: &&JobPod| {
        pod.left_work_undone()
            && pod.phase != Phase::Failed
            && !pod.was_stopped_by_job
            && !pod.may_stop_at_any_time
    };
    let open: Vec<_> = pods.iter().copied().filter(is_open).collect();
    let shares_its_work = |pod: &&JobPod| pod.index.is_none() && end.verdict.completions > 1;
    open.iter().any(shares_its_work) || !not_replaced(end, &open, pods).is_empty()
}
