//! How a Job's work ended, given its own verdict and its pods.

use jiff::Timestamp;
use pod_status_guard::{
    api::{Cause, JobState, JobVerdict, Outcome},
    cause::{Detail, JobPod, conclude_job},
};

fn at(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(second).ok()
}

/// A pod that ran from one second to another.
fn pod(name: &str, result: Outcome, created: i64, stopped: i64) -> JobPod {
    let cause = match result {
        Outcome::Succeeded => Cause::Completed,
        Outcome::Interrupted => Cause::Deleted,
        Outcome::Failed | Outcome::Unknown => Cause::Error,
    };
    JobPod {
        name: name.to_owned(),
        index: None,
        result,
        cause,
        detail: None,
        is_in_phase_succeeded: result == Outcome::Succeeded,
        created_at: at(created),
        stopped_at: at(stopped),
    }
}

fn verdict(state: JobState, reason: &str) -> JobVerdict {
    let succeeded = (state == JobState::Complete).into();
    let reason = Some(reason.to_owned());
    JobVerdict {
        state,
        reason,
        message: None,
        time: at(100),
        failed_indexes: None,
        completions: 1,
        succeeded,
    }
}

#[test]
fn a_job_is_decided_by_its_verdict_and_one_pod() {
    use Outcome::*;
    let complete = || Some(verdict(JobState::Complete, "CompletionsReached"));
    let failed = |reason| verdict(JobState::Failed, reason);
    let out_of_retries = || Some(failed("BackoffLimitExceeded"));
    let deleted = || Some(verdict(JobState::Deleted, ""));
    let stopped_by_job = |detail| JobPod { detail: Some(detail), ..pod("stopped", Interrupted, 0, 101) };
    let drained_with_0 = JobPod { is_in_phase_succeeded: true, ..pod("drained", Interrupted, 0, 9) };
    let indexed = |index, pod| JobPod { index: Some(index), ..pod };
    let message = Some("Container app for pod default/a failed with exit code 42".to_owned());
    let by_policy = || Some(JobVerdict { message: message.clone(), ..failed("PodFailurePolicy") });
    let (a, b) = (|result| pod("a", result, 0, 10), |result| pod("b", result, 20, 30));

    for (case, verdict, pods, expected) in [
        ("a retry succeeds", complete(), vec![a(Failed), b(Succeeded)], (Succeeded, Some("b"))),
        ("its pods are gone", complete(), vec![], (Succeeded, None)),
        ("it counted a drained pod", complete(), vec![drained_with_0], (Interrupted, Some("drained"))),
        (
            "a success policy",
            complete(),
            vec![a(Succeeded), stopped_by_job(Detail::JobSucceeded)],
            (Succeeded, Some("a")),
        ),
        ("the last retry fails", out_of_retries(), vec![a(Interrupted), b(Failed)], (Failed, Some("b"))),
        (
            "the last retry is drained",
            out_of_retries(),
            vec![a(Failed), b(Interrupted)],
            (Interrupted, Some("b")),
        ),
        (
            "it stops the others",
            out_of_retries(),
            vec![a(Failed), stopped_by_job(Detail::JobFailed)],
            (Failed, Some("a")),
        ),
        (
            "a pod fails too late",
            out_of_retries(),
            vec![a(Failed), pod("late", Failed, 0, 105)],
            (Failed, Some("a")),
        ),
        ("it failed with no pod", out_of_retries(), vec![], (Failed, None)),
        ("a policy names the pod", by_policy(), vec![a(Failed), b(Failed)], (Failed, Some("a"))),
        ("that pod is gone", by_policy(), vec![b(Failed)], (Failed, None)),
        (
            "its deadline passes",
            Some(failed("DeadlineExceeded")),
            vec![JobPod { cause: Cause::Deadline, ..a(Failed) }, b(Failed)],
            (Failed, Some("a")),
        ),
        (
            "an index fails for good",
            Some(JobVerdict { failed_indexes: Some("0,3-5".to_owned()), ..failed("FailedIndexes") }),
            vec![indexed(1, a(Failed)), indexed(4, b(Failed))],
            (Failed, Some("b")),
        ),
        ("deleted after its work", deleted(), vec![a(Succeeded)], (Succeeded, Some("a"))),
        ("deleted before any pod", deleted(), vec![], (Interrupted, None)),
        (
            "deleted with a pod at work",
            deleted(),
            vec![pod("old", Interrupted, 0, 99), b(Succeeded)],
            (Interrupted, Some("old")),
        ),
        ("gone, after a retry", None, vec![a(Failed), b(Succeeded)], (Succeeded, Some("b"))),
        (
            "gone, with an index undone",
            None,
            vec![indexed(0, a(Failed)), indexed(1, b(Succeeded))],
            (Failed, Some("a")),
        ),
    ] {
        for pods in [pods.clone(), pods.into_iter().rev().collect()] {
            let conclusion = conclude_job(verdict.as_ref(), &pods);
            assert_eq!((conclusion.result, conclusion.deciding.map(|pod| &*pod.name)), expected, "{case}");
        }
    }
}
