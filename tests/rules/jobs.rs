//! What became of a Job, and which pod explains it, given its own verdict and its pods.

use jiff::Timestamp;
use pod_status_guard::{
    api::{Cause, JobOutcome, JobState, JobVerdict, Outcome},
    cause::Detail,
    job::{self, FailureCount, JobEnd, JobPod, Order},
    pod::Phase,
};

fn at(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(second).ok()
}

/// A pod that ran from one second to another, and exited with this code.
fn ran(name: &str, code: i32, started: i64, stopped: i64) -> JobPod {
    let (result, cause, phase) = match code {
        0 => (Outcome::Succeeded, Cause::Completed, Phase::Succeeded),
        _ => (Outcome::Failed, Cause::Error, Phase::Failed),
    };
    JobPod {
        name: name.to_owned(),
        result,
        cause,
        phase,
        exit_code: Some(code),
        created_at: at(started),
        started_at: at(started),
        stopped_at: at(stopped),
        ended_at: at(stopped),
        ..JobPod::default()
    }
}

fn interrupted(cause: Cause, pod: JobPod) -> JobPod {
    JobPod { result: Outcome::Interrupted, cause, ..pod }
}

fn out_of_memory(name: &str, stopped: i64) -> JobPod {
    JobPod { cause: Cause::OutOfMemory, ..ran(name, 137, 0, stopped) }
}

fn stopped_by_job(detail: Detail, stopped: i64) -> JobPod {
    JobPod {
        detail: Some(detail),
        was_stopped_by_job: true,
        ..interrupted(Cause::Deleted, ran("stopped", 143, 0, stopped))
    }
}

fn indexed(index: u32, pod: JobPod) -> JobPod {
    JobPod { index: Some(index), ..pod }
}

/// A Job of one completion that ended in second 100, as a record of 80e4cac has it.
fn ended(state: JobState, reason: &str) -> JobEnd {
    let verdict = JobVerdict {
        state,
        reason: Some(reason.to_owned()),
        message: None,
        time: at(100),
        failed_indexes: None,
        completions: 1,
        succeeded: (state == JobState::Complete).into(),
        outcome: None,
        pod: None,
        attempts: None,
    };
    verdict.into()
}

fn changed(mut end: JobEnd, change: impl FnOnce(&mut JobVerdict)) -> JobEnd {
    change(&mut end.verdict);
    end
}

fn counting(counted: usize, backoff_limit: usize, end: JobEnd) -> JobEnd {
    JobEnd {
        failures: Some(FailureCount { counted, backoff_limit: Some(backoff_limit), has_policy: false }),
        ..end
    }
}

/// Each case's outcome and pod, with `-` for none.
#[track_caller]
fn assert_concluded<const COUNT: usize>(cases: [(&str, Option<JobEnd>, Vec<JobPod>, &str); COUNT]) {
    for (case, end, pods, expected) in cases {
        for pods in [Vec::from_iter(&pods), pods.iter().rev().collect()] {
            let conclusion = job::conclude(end.as_ref(), &pods);
            let outcome = conclusion.outcome.map_or("-", Into::into);
            assert_eq!(
                format!("{outcome} {}", conclusion.pod.map_or("-", |pod| &pod.name)),
                expected,
                "{case}"
            );
        }
    }
}

fn a(code: i32) -> JobPod {
    ran("a", code, 0, 10)
}

fn b(code: i32) -> JobPod {
    ran("b", code, 20, 30)
}

#[test]
fn a_complete_job_succeeded_recovered_or_lost_work() {
    let complete = || ended(JobState::Complete, "CompletionsReached");
    let of_two = || changed(complete(), |verdict| (verdict.completions, verdict.succeeded) = (2, 2));
    let drained = |pod| interrupted(Cause::Evicted, pod);
    let may_stop = |pod| JobPod { may_stop_at_any_time: true, ..pod };
    let vanished =
        JobPod { result: Outcome::Unknown, detail: Some(Detail::EndNotSeen), phase: Phase::Running, ..a(1) };
    let by_policy = counting(2, 6, ended(JobState::Complete, "SuccessPolicy"));
    let by_indexes = |list: &str| JobEnd { completed_indexes: Some(list.into()), ..by_policy.clone() };
    assert_concluded([
        ("at the first attempt", Some(complete()), vec![a(0)], "Succeeded a"),
        ("its pods are gone", Some(complete()), vec![], "Succeeded -"),
        ("a retry succeeds", Some(complete()), vec![a(3), b(0)], "Recovered a"),
        ("the failed attempt is gone", Some(counting(1, 6, complete())), vec![b(0)], "Recovered b"),
        (
            "its container restarted",
            Some(complete()),
            vec![JobPod { has_restarted: true, ..a(0) }],
            "Recovered a",
        ),
        (
            "a success policy",
            Some(by_policy.clone()),
            vec![a(0), stopped_by_job(Detail::JobSucceeded, 101)],
            "Succeeded a",
        ),
        (
            "a success policy did without the drained index, and the pod that met it is gone",
            Some(by_indexes("1,3-5")),
            vec![indexed(2, drained(a(0)))],
            "Recovered a",
        ),
        (
            "or without one that vanished",
            Some(by_indexes("1")),
            vec![indexed(0, vanished.clone())],
            "Recovered a",
        ),
        (
            "a drained index met the policy",
            Some(by_indexes("1,3-5")),
            vec![indexed(4, drained(a(0)))],
            "WorkLost a",
        ),
        (
            "and the index that succeeded did not count",
            Some(by_indexes("0")),
            vec![indexed(0, drained(a(0))), indexed(1, b(0))],
            "WorkLost a",
        ),
        ("it counted a drained pod", Some(complete()), vec![drained(a(0))], "WorkLost a"),
        (
            "it counted the second of two",
            Some(counting(1, 6, complete())),
            vec![drained(a(0)), drained(b(0))],
            "WorkLost b",
        ),
        (
            "0.3.0 recorded that the Job had stopped the pod which it counted",
            Some(complete()),
            vec![JobPod { phase: Phase::Succeeded, ..stopped_by_job(Detail::JobSucceeded, 100) }],
            "WorkLost stopped",
        ),
        ("that pod may stop at any time", Some(complete()), vec![may_stop(drained(a(0)))], "Succeeded a"),
        (
            "an OOM kill is no such stop",
            Some(complete()),
            vec![may_stop(JobPod { result: Outcome::Failed, cause: Cause::OutOfMemory, ..a(0) })],
            "WorkLost a",
        ),
        ("a drained pod ran again", Some(complete()), vec![drained(a(0)), b(0)], "Recovered a"),
        (
            "a drained index ran again",
            Some(of_two()),
            vec![indexed(0, drained(a(0))), indexed(0, b(0))],
            "Recovered a",
        ),
        (
            "another index ran later",
            Some(of_two()),
            vec![indexed(0, drained(a(0))), indexed(1, b(0))],
            "WorkLost a",
        ),
        (
            "a later pod, and no failure",
            Some(counting(0, 6, of_two())),
            vec![drained(a(0)), b(0)],
            "WorkLost a",
        ),
        (
            "a later pod, and a failure that may be the pod which is gone",
            Some(counting(1, 6, of_two())),
            vec![drained(a(0)), b(0)],
            "- -",
        ),
        ("a pod vanished", Some(counting(0, 6, complete())), vec![vanished.clone()], "- -"),
        (
            "the one failure may be of the pod that was not seen",
            Some(counting(1, 6, complete())),
            vec![vanished.clone()],
            "- -",
        ),
        ("a later pod did its work", Some(counting(1, 6, complete())), vec![vanished, b(0)], "Recovered a"),
    ]);
}

#[test]
fn a_failed_job_is_explained_by_the_pod_that_it_failed_for_and_by_no_earlier_attempt() {
    let failed = |reason| ended(JobState::Failed, reason);
    let no_retry_left = || failed("BackoffLimitExceeded");
    let message = "Container app for pod default/a failed with exit code 42";
    let by_policy = || changed(failed("PodFailurePolicy"), |verdict| verdict.message = Some(message.into()));
    let of_indexes =
        || changed(failed("FailedIndexes"), |verdict| verdict.failed_indexes = Some("0,3-5".into()));
    let with_policy = JobEnd {
        failures: Some(FailureCount { counted: 1, backoff_limit: Some(0), has_policy: true }),
        ..no_retry_left()
    };
    let preempted = |pod| interrupted(Cause::Preempted, pod);
    let past_deadline =
        JobPod { cause: Cause::Deadline, was_stopped_by_job: true, ..ran("slow", 143, 0, 100) };
    assert_concluded([
        ("the last retry fails", Some(no_retry_left()), vec![preempted(a(143)), b(1)], "Failed b"),
        (
            "the last retry is preempted",
            Some(no_retry_left()),
            vec![a(1), preempted(b(143))],
            "Interrupted b",
        ),
        (
            "it stops the others",
            Some(no_retry_left()),
            vec![a(1), stopped_by_job(Detail::JobFailed, 101)],
            "Failed a",
        ),
        (
            "a rule matches, and another pod is deleted a second later",
            Some(by_policy()),
            vec![ran("a", 42, 0, 98), interrupted(Cause::Deleted, ran("b", 143, 0, 99))],
            "Failed a",
        ),
        (
            "a rule matches a second after another pod was deleted",
            Some(by_policy()),
            vec![ran("a", 42, 0, 98), interrupted(Cause::Deleted, ran("b", 143, 0, 97))],
            "Interrupted b",
        ),
        (
            "the last retry fails, and another pod is deleted a second later",
            Some(no_retry_left()),
            vec![ran("a", 7, 0, 98), interrupted(Cause::Deleted, ran("b", 143, 0, 99))],
            "Failed a",
        ),
        ("a pod fails too late", Some(no_retry_left()), vec![a(1), ran("late", 1, 0, 105)], "Failed a"),
        ("it had no pod", Some(no_retry_left()), vec![], "Failed -"),
        ("the last attempt is gone", Some(counting(2, 1, no_retry_left())), vec![a(7)], "Failed -"),
        (
            "the first attempt is gone",
            Some(counting(2, 1, no_retry_left())),
            vec![ran("last", 7, 90, 98)],
            "Failed last",
        ),
        ("the pods that it stopped are gone", Some(counting(3, 0, no_retry_left())), vec![a(7)], "Failed a"),
        ("only an ignored preemption is left", Some(with_policy), vec![preempted(a(143))], "Failed -"),
        ("a policy names the pod", Some(by_policy()), vec![a(42), b(1)], "Failed a"),
        ("that pod is gone", Some(by_policy()), vec![b(1)], "Failed -"),
        ("an index fails for good", Some(of_indexes()), vec![indexed(1, a(1)), indexed(4, b(1))], "Failed b"),
        ("its last attempt is gone", Some(counting(2, 1, of_indexes())), vec![indexed(4, a(1))], "Failed -"),
        (
            "its deadline follows a preemption",
            Some(failed("DeadlineExceeded")),
            vec![past_deadline, preempted(ran("p", 143, 0, 90))],
            "Failed slow",
        ),
        (
            "the pod at its deadline is gone",
            Some(counting(2, 6, failed("DeadlineExceeded"))),
            vec![ran("a", 7, 0, 95)],
            "Failed -",
        ),
    ]);
}

#[test]
fn a_job_that_was_deleted_or_left_no_verdict_goes_by_its_pods() {
    let deleted = || Some(ended(JobState::Deleted, ""));
    let at_work = || interrupted(Cause::Deleted, ran("old", 143, 0, 40));
    assert_concluded([
        ("deleted after its work", deleted(), vec![a(0)], "Succeeded a"),
        ("deleted before any pod", deleted(), vec![], "Interrupted -"),
        ("deleted with a pod at work", deleted(), vec![at_work(), b(0)], "Interrupted old"),
        ("deleted after a retry", deleted(), vec![at_work(), a(3), b(0)], "Interrupted old"),
        ("deleted before a retry", deleted(), vec![a(3)], "Interrupted a"),
        ("gone, after a retry", None, vec![a(3), b(0)], "- -"),
        ("gone, with an index undone", None, vec![indexed(0, a(3)), indexed(1, b(0))], "Failed a"),
    ]);
    assert_eq!(job::conclude(deleted().as_ref(), &[&a(3)]).result(), Outcome::Failed);
}

#[test]
fn a_recorded_outcome_stands_where_the_recorder_knew_more() {
    let recorded = |state, outcome, pod: Option<&str>, attempts| {
        Some(changed(ended(state, ""), |verdict| {
            (verdict.outcome, verdict.pod, verdict.attempts) =
                (Some(outcome), pod.map(Into::into), Some(attempts));
        }))
    };
    let drained = || interrupted(Cause::Evicted, a(0));
    use {JobOutcome::*, JobState::Complete};
    assert_concluded([
        (
            "the retry has no record",
            recorded(Complete, Recovered, Some("a"), 2),
            vec![drained()],
            "Recovered a",
        ),
        (
            "the lost pod's record has gone",
            recorded(Complete, WorkLost, Some("a"), 2),
            vec![b(0)],
            "WorkLost -",
        ),
        (
            "it saw that an attempt was missing",
            recorded(JobState::Failed, Failed, None, 1),
            vec![a(7)],
            "Failed -",
        ),
        (
            "an Event has come since",
            recorded(Complete, Succeeded, Some("a"), 1),
            vec![drained()],
            "WorkLost a",
        ),
        (
            "it knew fewer pods",
            recorded(Complete, WorkLost, Some("a"), 1),
            vec![drained(), b(0)],
            "Recovered a",
        ),
    ]);
}

#[test]
fn the_first_failure_is_found_by_time_and_then_by_the_kind_of_end() {
    use Order::*;
    let rank = |name, code, stopped| ran(name, code, 0, stopped);
    let drained = |name, stopped| interrupted(Cause::Evicted, rank(name, 143, stopped));
    let deleted = |name, stopped| interrupted(Cause::Deleted, rank(name, 143, stopped));
    let slow_to_stop = JobPod { ended_at: at(198), ..drained("x", 80) };
    let never_ran = JobPod { started_at: None, ..rank("last", 128, 200) };
    // The search starts from the first pod of each case. What it finds has followers, a time and an earlier failure.
    for (case, pods, expected) in [
        (
            "an OOM kill",
            vec![rank("last", 1, 200), rank("c", 1, 199), out_of_memory("x", 195)],
            ("x", ByTime, 2, 5, None),
        ),
        (
            "a chain",
            vec![rank("last", 1, 200), rank("c", 1, 150), rank("x", 1, 100)],
            ("x", ByTime, 2, 100, None),
        ),
        ("over a minute", vec![rank("last", 1, 200), rank("x", 2, 139)], ("last", ByTime, 0, 0, Some("x"))),
        ("a long grace period", vec![rank("last", 1, 200), slow_to_stop], ("x", ByTime, 1, 120, None)),
        ("it started later", vec![ran("last", 1, 191, 200), rank("x", 2, 190)], ("last", ByTime, 0, 0, None)),
        ("it never ran", vec![never_ran, rank("x", 2, 190)], ("last", ByTime, 0, 0, None)),
        ("a success", vec![rank("last", 1, 200), rank("x", 0, 195)], ("last", ByTime, 0, 0, None)),
        (
            "the Job stopped it",
            vec![rank("last", 1, 200), stopped_by_job(Detail::JobFailed, 199)],
            ("last", ByTime, 0, 0, None),
        ),
        (
            "a drain, by a later clock",
            vec![out_of_memory("last", 200), drained("x", 202)],
            ("x", ByKindOfEnd, 1, 2, None),
        ),
        (
            "a drain that is too late",
            vec![rank("last", 1, 200), drained("x", 203)],
            ("last", ByTime, 1, 3, None),
        ),
        (
            "memory before a signal",
            vec![rank("last", 139, 200), out_of_memory("x", 200)],
            ("x", ByKindOfEnd, 1, 0, None),
        ),
        (
            "a signal before an exit",
            vec![rank("last", 1, 200), rank("x", 139, 201)],
            ("x", ByKindOfEnd, 1, 1, None),
        ),
        (
            "the odd code",
            vec![rank("last", 1, 200), rank("c", 1, 200), rank("x", 7, 201)],
            ("x", ByKindOfEnd, 2, 1, None),
        ),
        (
            "the odd signal",
            vec![rank("last", 134, 200), rank("c", 134, 200), rank("x", 139, 200)],
            ("x", ByKindOfEnd, 2, 0, None),
        ),
        ("two codes", vec![rank("last", 1, 200), rank("x", 7, 199)], ("last", Together, 1, 1, None)),
        ("one code", vec![rank("last", 1, 200), rank("x", 1, 198)], ("last", Together, 1, 2, None)),
        (
            "a Job cleans up, and says so late",
            vec![rank("last", 1, 200), deleted("x", 201)],
            ("last", ByKindOfEnd, 1, 1, None),
        ),
        (
            "an operator cleans up",
            vec![deleted("last", 201), rank("x", 1, 200)],
            ("x", ByKindOfEnd, 1, 1, None),
        ),
        (
            "someone deletes its pod",
            vec![rank("last", 1, 200), deleted("x", 200)],
            ("x", ByKindOfEnd, 1, 0, None),
        ),
    ] {
        let first = job::first_failure(&pods[0], &Vec::from_iter(&pods));
        let found = (
            &*first.pod.name,
            first.order,
            first.followers,
            first.within,
            first.earlier.map(|pod| &*pod.name),
        );
        assert_eq!(found, expected, "{case}");
    }
}

#[test]
fn a_job_cannot_have_stopped_the_pod_that_it_failed_for() {
    let failed =
        |counted, limit| Some(counting(counted, limit, ended(JobState::Failed, "BackoffLimitExceeded")));
    let stopped = |name: &str, at| JobPod { name: name.to_owned(), ..stopped_by_job(Detail::JobFailed, at) };
    assert_concluded([
        (
            "both look stopped by the Job",
            failed(2, 0),
            vec![stopped("x", 99), stopped("y", 100)],
            "Interrupted x",
        ),
        ("an earlier failure left a retry", failed(2, 1), vec![a(3), stopped("x", 100)], "Interrupted x"),
        ("another pod passed the limit", failed(2, 0), vec![a(3), stopped("x", 100)], "Failed a"),
        ("the pod that did is gone", failed(2, 0), vec![stopped("x", 100)], "Failed -"),
    ]);
}
