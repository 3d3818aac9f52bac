//! Withholds the conclusion about a Job where what was not read may overturn it.
//!
//! A Job's first pod is drained, and its retry succeeds. A TTL then deletes the Job and the retry, and the drained pod
//! is the last to go. For that moment all that is left says that the Job was interrupted.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::{
    api::JobOutcome,
    cause::Detail,
    ending::index_in_name,
    job::{self, Conclusion, JobEnd, JobPod},
    pod::Phase,
    service::Resource,
    why::known::{Known, job_events::announced_pods, jobs::KnownJob},
};

/// `ended` are the Job's known pods whose work has ended.
pub(super) fn conclude<'a>(
    known: &Known,
    job: &KnownJob,
    end: Option<&JobEnd>,
    ended: &[&'a JobPod],
) -> Conclusion<'a> {
    let conclusion = job::conclude(end, ended);
    let is_doubtful = match (end, conclusion.outcome, conclusion.pod) {
        // A pod that is gone may have done the work that the known ones left undone.
        (None, _, Some(undone)) => {
            unseen_pods(known, job, ended).next().is_some()
                || may_have_completed_without(undone, known, job, ended)
        }
        (_, Some(JobOutcome::WorkLost), Some(stopped)) if job.is_only_announced() => {
            may_have_counted_another_than(stopped, known, job, ended)
        }
        (Some(end), Some(JobOutcome::WorkLost), Some(stopped)) => {
            end.verdict.outcome.is_none() && may_have_outlasted_its_retry(stopped, end, known, job, ended)
        }
        (Some(end), Some(JobOutcome::Succeeded | JobOutcome::Recovered), _) => {
            end.verdict.outcome.is_none() && conclusion.unseen_successes > taken_on_its_word(known, job)
        }
        _ => false,
    };
    if is_doubtful {
        Conclusion { unseen_successes: conclusion.unseen_successes, ..Conclusion::default() }
    } else {
        conclusion
    }
}

/// The pods that the Job says it created and that are not among `ended`, with the times.
fn unseen_pods<'a>(
    known: &'a Known,
    job: &KnownJob,
    ended: &[&'a JobPod],
) -> impl Iterator<Item = (&'a str, Option<Timestamp>)> + use<'a> {
    let seen: HashSet<_> = ended.iter().map(|pod| &*pod.name).collect();
    announced_pods(job, &known.events).filter(move |(name, _)| !seen.contains(name))
}

/// A TTL or a history limit deletes a Job as it ends, which can be before its last Event is sent. For a moment its pods
/// are all that is left, and they do not show whether one that succeeded was a retry, or met a success policy.
fn may_have_completed_without(undone: &JobPod, known: &Known, job: &KnownJob, ended: &[&JobPod]) -> bool {
    let deleted_at = known.events.deletion_by_cron_job(&job.namespace, &job.name);
    let is_gone = known.jobs.were_read || deleted_at.is_some();
    // A Job ends only after all of its pods.
    let outlived_the_job = deleted_at.is_some() && undone.ended_at > deleted_at;
    is_gone && !outlived_the_job && ended.iter().any(|pod| pod.has_succeeded())
}

/// An Event does not say which pods a Job counted. A later pod may have been the stopped pod's retry, and any other
/// index may have met a success policy.
fn may_have_counted_another_than(stopped: &JobPod, known: &Known, job: &KnownJob, ended: &[&JobPod]) -> bool {
    let pods = ended.iter().map(|pod| (&*pod.name, pod.created_at)).chain(announced_pods(job, &known.events));
    let mut others = pods.filter(|(name, _)| *name != stopped.name);
    others.any(|(_, created_at)| stopped.index.is_some() || created_at >= stopped.stopped_at)
}

/// A pod that is slow to stop can still be there when its retry has succeeded and is gone. The Job has then counted it as
/// a failure, or not at all if it stopped that pod for a suspension.
fn may_have_outlasted_its_retry(
    stopped: &JobPod,
    end: &JobEnd,
    known: &Known,
    job: &KnownJob,
    ended: &[&JobPod],
) -> bool {
    let failed = ended.iter().filter(|pod| pod.phase == Phase::Failed).count();
    let is_retry = |(name, created_at): (&str, Option<Timestamp>)| {
        index_in_name(name, &job.name) == stopped.index && created_at >= stopped.stopped_at
    };
    stopped.detail == Some(Detail::JobSuspended)
        || (end.failures.is_none_or(|failures| failures.counted > failed)
            && unseen_pods(known, job, ended).any(is_retry))
}

/// How many successes a Job may count that were not seen. Those that were simply gone beforehand are believed,
/// unless a source that could not be read may know of them.
fn taken_on_its_word(known: &Known, job: &KnownJob) -> usize {
    let has_pods_elsewhere = job.progress.as_ref().is_some_and(|progress| progress.managed_by.is_some());
    let lacks_a_source = known.sources.lacks(Resource::PodExits)
        || known.sources.lacks(Resource::Events)
        || known.events.has_overflowed;
    match () {
        () if has_pods_elsewhere => usize::MAX,
        () if lacks_a_source => 0,
        () => job.successes_gone_before,
    }
}
