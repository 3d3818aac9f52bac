//! What proves a success, for each kind of question.

use pod_status_guard::why::answer::Answer;
use serde_json::{Value, json};
use support::story::*;

use crate::{
    build::*,
    tables::{ETL, assert_verdicts, verdict},
};

const FLOW: Option<(&str, &str)> = Some(("Workflow", "flow"));

fn said(about: (&str, &str), source: &str, reason: &str, message: &str, time: i64) -> Pod {
    Pod(event(about, source, reason, message, time)).set("/type", "Normal")
}

fn of_job(reason: &str, message: &str, time: i64) -> Pod {
    said(("Job", "etl"), "job-controller", reason, message, time)
}

fn created(pod: &str, time: i64) -> Pod {
    of_job("SuccessfulCreate", &format!("Created pod: {pod}"), time)
}

fn flow(phase: &str) -> Pod {
    object("Workflow", "flow", None, json!({}), json!({"phase": phase}))
}

#[test]
fn a_selector_and_a_file_go_by_the_jobs() {
    let attempt = |name, times, code| finished(name, ETL, times, code).label("app", "etl");
    let complete = |counts| job("etl", COMPLETE, counts);
    let other = job("other", FAILED, json!({"failed": 1}));
    assert_verdicts([
        (
            "-l=app=etl",
            vec![
                complete(json!({"succeeded": 1, "failed": 1})),
                attempt("a", (90, 80), 3),
                attempt("b", (60, 30), 0),
            ],
            "Succeeded 0 -",
        ),
        (
            "-l=app=etl",
            vec![job("etl", None, json!({"succeeded": 1})), attempt("a", (60, 30), 0)],
            "Progressing 123 - +",
        ),
        (
            "-l=app=etl",
            vec![job("etl", FAILED, json!({"succeeded": 1, "failed": 1})), attempt("a", (60, 30), 0)],
            "Failed 121 -",
        ),
        ("-l=app=etl", vec![attempt("a", (90, 80), 0), attempt("b", (60, 30), 0)], "Unknown 125 -"),
        ("-l=app=etl", vec![attempt("a", (90, 80), 0), attempt("b", (60, 30), 3)], "Failed 3 b"),
        ("", vec![complete(json!({"succeeded": 1})), attempt("a", (60, 30), 0), other], "Failed 121 -"),
        ("", vec![attempt("a", (60, 30), 0)], "Succeeded 0 a"),
    ]);
}

/// Each status is as that project's source writes it.
#[test]
fn a_custom_owner_goes_by_its_own_words() {
    let holds =
        |kind, status, reason| json!({"conditions": [{"type": kind, "status": status, "reason": reason}]});
    let argo = |phase| json!({"phase": phase, "conditions": [{"type": "Completed", "status": "True"}]});
    let ray = |job, deployment| json!({"jobStatus": job, "jobDeploymentStatus": deployment});
    let spark = |state| json!({"applicationState": {"state": state}});
    let volcano = |phase| json!({"state": {"phase": phase}, "conditions": [{"status": phase}]});
    let (succeeded, failed, stopped, at_work) =
        ("Succeeded 0 -", "Failed 121 -", "Interrupted 122 -", "Progressing 123 - +");
    for (status, expected) in [
        (argo("Succeeded"), succeeded),
        (argo("Failed"), failed),
        (argo("Error"), failed),
        (argo("Running"), at_work),
        // Tekton.
        (holds("Succeeded", "True", "Completed"), succeeded),
        (holds("Succeeded", "False", "PipelineRunTimeout"), failed),
        (holds("Succeeded", "False", "Cancelled"), stopped),
        (holds("Succeeded", "Unknown", "CancelledRunningFinally"), at_work),
        // JobSet, and the Kubeflow trainer.
        (json!({"terminalState": "Completed"}), succeeded),
        (holds("Complete", "True", "AllJobsCompleted"), succeeded),
        (holds("Failed", "True", "ReachedMaxRestarts"), failed),
        (holds("Failed", "False", ""), at_work),
        (holds("Suspended", "True", "SuspendedJobs"), "Suspended 123 - +"),
        (holds("Restarting", "True", "PyTorchJobRestarting"), at_work),
        (ray("SUCCEEDED", "Complete"), succeeded),
        (ray("FAILED", "Complete"), failed),
        (ray("RUNNING", "Failed"), failed),
        (ray("", "ValidationFailed"), failed),
        (ray("STOPPED", "Complete"), stopped),
        (ray("FAILED", "Retrying"), at_work),
        (ray("SUCCEEDED", "Running"), at_work),
        (spark("COMPLETED"), succeeded),
        (spark("SUBMISSION_FAILED"), failed),
        (spark("SUCCEEDING"), at_work),
        (spark("PENDING_RERUN"), at_work),
        (volcano("Completed"), succeeded),
        (volcano("Aborted"), stopped),
        (volcano("Completing"), at_work),
        (json!({"phase": "Zyzzyva"}), at_work),
        (Value::Null, at_work),
    ] {
        let objects = [
            object("Workflow", "flow", None, json!({}), status.clone()).0,
            finished("a", FLOW, (600, 500), 0).0,
        ];
        assert_eq!(verdict(&objects, "workflow/flow"), expected, "{status}");
    }
}

#[test]
fn an_owner_has_what_its_references_lead_to() {
    let task = || object("TaskRun", "task", FLOW, json!({}), json!({}));
    let step = |code| finished("step", Some(("TaskRun", "task")), (60, 30), code).label("app", "x");
    let child = finished("child", Some(("Pod", "step")), (50, 40), 7);
    let lost = || {
        vec![
            job("etl", COMPLETE, json!({"succeeded": 1})).set("/metadata", metadata("etl", FLOW, 800)),
            deleted(finished("a", ETL, (60, 30), 0), 31),
        ]
    };
    let of_earlier_flow = finished("old", FLOW, (2000, 1900), 3);
    assert_verdicts([
        ("workflow/flow", vec![flow("Failed"), task(), step(3)], "Failed 3 step"),
        ("workflow/flow", vec![flow("Failed"), task(), step(1), child], "Failed 7 child"),
        ("workflow/flow", vec![flow("Failed"), of_earlier_flow], "Failed 121 -"),
        ("workflow/flow", [vec![flow("Succeeded")], lost()].concat(), "Interrupted 122 a"),
        (
            "workflow/flow",
            vec![flow("Succeeded"), deleted(finished("a", FLOW, (60, 30), 0), 31)],
            "Interrupted 122 a",
        ),
        ("workflow/flow", vec![task(), step(0)], "Unknown 125 -"),
        ("workflow/flow", vec![task(), step(3)], "Failed 3 step"),
        ("-l=app=x", vec![flow("Running"), task(), step(0)], "Progressing 123 - +"),
        ("-l=app=x", vec![flow("Succeeded"), task(), step(3)], "Succeeded 0 -"),
    ]);
}

#[test]
fn a_cron_job_goes_by_the_run_that_it_last_scheduled() {
    let cron_job = |status| object("CronJob", "report", None, json!({}), status);
    let due =
        |succeeded: i64| cron_job(json!({"lastScheduleTime": ago(60), "lastSuccessfulTime": ago(succeeded)}));
    let run = |minute: i64| {
        let name = format!("report-{}", now().as_second() / 60 - minute);
        job(&name, COMPLETE, json!({"succeeded": 1}))
            .set("/metadata", metadata(&name, Some(("CronJob", "report")), minute * 60))
    };
    assert_verdicts([
        ("cronjob/report", vec![due(5), run(1)], "Succeeded 0 -"),
        ("cronjob/report", vec![due(30)], "Succeeded 0 -"),
        ("cronjob/report", vec![due(90), run(2)], "Failed 121 -"),
        ("cronjob/report", vec![due(5), run(2)], "Unknown 125 -"),
        (
            "cronjob/report",
            vec![due(90).set("/spec", json!({"jobTemplate": {"spec": {"ttlSecondsAfterFinished": 0}}}))],
            "Unknown 125 -",
        ),
        ("cronjob/report", vec![due(90).set("/status/active", json!([{}])), run(2)], "Progressing 123 - +"),
        ("cronjob/report", vec![run(1)], "Unknown 125 -"),
    ]);
}

#[test]
fn a_pod_or_a_job_that_is_gone_goes_by_its_events() {
    let of_pod = |source, reason, message| said(("Pod", "etl-aaaaa"), source, reason, message, 20);
    let stopped = || of_pod("kubelet", "Killing", "Stopping container app");
    let sidecar = stopped().set("/involvedObject/fieldPath", "spec.initContainers{app}");
    let first = || created("etl-aaaaa", 60);
    let (complete, failed) =
        (|| job("etl", COMPLETE, json!({"succeeded": 1})), || job("etl", FAILED, json!({"failed": 1})));
    let left = || deleted(finished("etl-aaaaa", Some(("Job", "etl")), (50, 10), 143), 20);
    let preempted = || of_pod("default-scheduler", "Preempted", "Preempted by pod x");
    assert_verdicts([
        ("job/etl", vec![complete(), first()], "Succeeded 0 -"),
        ("job/etl", vec![complete(), first(), stopped()], "Interrupted 122 -"),
        ("job/etl", vec![complete(), stopped()], "Interrupted 122 -"),
        ("job/etl", vec![complete(), first(), sidecar], "Succeeded 0 -"),
        (
            "job/etl",
            vec![complete().set("/status/failed", 1), first(), stopped(), created("etl-bbbbb", 15)],
            "Succeeded 0 -",
        ),
        ("job/etl", vec![failed(), first(), preempted()], "Interrupted 122 -"),
        (
            "job/etl",
            vec![
                failed(),
                first(),
                of_pod("kubelet", "BackOff", "Back-off restarting failed container"),
                stopped(),
            ],
            "Failed 121 -",
        ),
        ("job/etl", vec![first(), of_job("Completed", "Job completed", 5)], "Succeeded 0 -"),
        // The Job is gone, and the Event of its end has yet to come.
        ("job/etl", vec![first(), left()], "Interrupted 122 etl-aaaaa"),
        ("job/etl", vec![first(), left(), created("etl-bbbbb", 15)], "Unknown 125 -"),
        ("job/etl", vec![first(), stopped(), of_job("Completed", "Job completed", 5)], "Unknown 125 -"),
        ("job/etl", vec![first(), of_job("BackoffLimitExceeded", "limit", 5)], "Failed 121 -"),
        ("etl-aaaaa", vec![preempted()], "Interrupted 122 -"),
        ("etl-aaaaa", vec![stopped()], "Unknown 125 -"),
    ]);
}

/// The pod of index 0, which was deleted 20 s ago and exited with 0.
fn stopped_index() -> Pod {
    deleted(finished("etl-0-aaaaa", ETL, (50, 19), 0), 20)
        .set("/metadata/annotations", json!({"batch.kubernetes.io/job-completion-index": "0"}))
}

fn deleted_by_cron_job(time: i64) -> Pod {
    said(("CronJob", "nightly"), "cronjob-controller", "SuccessfulDelete", "Deleted job etl", time)
}

#[test]
fn a_success_policy_may_have_done_without_a_stopped_index() {
    let (first, second) = (|| created("etl-0-aaaaa", 60), || created("etl-1-bbbbb", 60));
    let announced = || of_job("Completed", "Job completed", 5);
    let killing = || said(("Pod", "etl-0-aaaaa"), "kubelet", "Killing", "Stopping container app", 20);
    let complete = |indexes: &str| {
        job("etl", Some(("Complete", "SuccessPolicy")), json!({"succeeded": 1, "completedIndexes": indexes}))
            .set("/spec", json!({"completions": 2, "parallelism": 2, "completionMode": "Indexed"}))
    };
    assert_verdicts([
        ("job/etl", vec![complete("1"), first(), second(), killing()], "Succeeded 0 -"),
        ("job/etl", vec![complete("0"), first(), second(), killing()], "Interrupted 122 -"),
        ("job/etl", vec![complete("1"), stopped_index()], "Succeeded 0 etl-0-aaaaa"),
        ("job/etl", vec![complete("0"), stopped_index()], "Interrupted 122 etl-0-aaaaa"),
        // The Job is gone, and its Event does not say which indexes it counted.
        ("job/etl", vec![announced(), first(), second(), stopped_index()], "Unknown 125 -"),
        ("job/etl", vec![announced(), first(), stopped_index()], "Interrupted 122 etl-0-aaaaa"),
    ]);
}

#[test]
fn a_job_that_is_gone_before_its_last_event_may_have_completed() {
    let done = || {
        finished("etl-1-bbbbb", ETL, (50, 30), 0)
            .set("/metadata/annotations", json!({"batch.kubernetes.io/job-completion-index": "1"}))
    };
    let other = || job("other", COMPLETE, json!({"succeeded": 1}));
    assert_verdicts([
        ("job/etl", vec![deleted_by_cron_job(5), stopped_index(), done()], "Unknown 125 -"),
        ("job/etl", vec![other(), stopped_index(), done()], "Unknown 125 -"),
        ("job/etl", vec![other(), stopped_index()], "Interrupted 122 etl-0-aaaaa"),
        ("job/etl", vec![deleted_by_cron_job(20), stopped_index(), done()], "Interrupted 122 etl-0-aaaaa"),
        (
            "job/etl",
            vec![
                deleted_by_cron_job(5),
                deleted(finished("a", ETL, (50, 19), 143), 20),
                finished("b", ETL, (50, 10), 0),
            ],
            "Unknown 125 -",
        ),
        // A file of pods alone does not say that the Job is gone.
        ("job/etl", vec![stopped_index(), done()], "Interrupted 122 etl-0-aaaaa"),
    ]);
}

#[test]
fn a_retry_that_its_job_did_not_need_has_done_no_work() {
    let killing = said(("Pod", "etl-0-aaaaa"), "kubelet", "Killing", "Stopping container app", 30);
    let left = [created("etl-0-aaaaa", 60), killing, created("etl-0-bbbbb", 20)];
    let with = |more: Vec<Pod>| [left.to_vec(), more].concat();
    let not_needed = || of_job("SuccessfulDelete", "Deleted pod: etl-0-bbbbb", 19);
    let announced = || of_job("Completed", "Job completed", 5);
    let complete = |failed: u32| {
        job("etl", COMPLETE, json!({"succeeded": 1, "failed": failed, "completedIndexes": "0"}))
            .set("/spec", json!({"completions": 1, "completionMode": "Indexed", "backoffLimitPerIndex": 1}))
    };
    let retry = |code| {
        deleted(finished("etl-0-bbbbb", ETL, (18, 16), code), 17)
            .set("/metadata/annotations", json!({"batch.kubernetes.io/job-completion-index": "0"}))
    };
    assert_verdicts([
        ("job/etl", with(vec![complete(1)]), "Succeeded 0 -"),
        ("job/etl", with(vec![complete(0), not_needed()]), "Interrupted 122 -"),
        ("job/etl", with(vec![complete(0)]), "Unknown 125 -"),
        ("job/etl", with(vec![announced()]), "Succeeded 0 -"),
        ("job/etl", with(vec![announced(), not_needed()]), "Unknown 125 -"),
        ("job/etl", vec![complete(0), stopped_index(), retry(143)], "Interrupted 122 etl-0-aaaaa"),
        ("job/etl", vec![complete(0), stopped_index(), retry(0)], "Interrupted 122 etl-0-aaaaa"),
        ("job/etl", vec![complete(2), stopped_index(), retry(143)], "Succeeded 0 etl-0-bbbbb"),
    ]);
}

#[test]
fn a_pod_that_is_slow_to_stop_may_have_outlasted_its_retry() {
    let complete = |failed: u32| job("etl", COMPLETE, json!({"succeeded": 1, "failed": failed}));
    let slow = || deleted(finished("etl-aaaaa", ETL, (50, 6), 0), 30);
    let (before, retry) = (|| created("etl-bbbbb", 90), || created("etl-bbbbb", 20));
    assert_verdicts([
        ("job/etl", vec![complete(1), slow(), retry()], "Unknown 125 -"),
        ("job/etl", vec![complete(0), slow(), retry()], "Interrupted 122 etl-aaaaa"),
        ("job/etl", vec![complete(1), slow(), before()], "Interrupted 122 etl-aaaaa"),
        ("job/etl", vec![complete(0), slow(), of_job("Suspended", "Job suspended", 30)], "Unknown 125 -"),
    ]);
}

#[test]
fn only_a_job_whose_pod_went_with_it_was_replaced() {
    for (deleted_ago, expected) in [(21, true), (19, true), (5, false)] {
        let known = known(&[deleted_by_cron_job(deleted_ago).0, stopped_index().0], "job/etl");
        assert_eq!(Answer::of(&known).jobs[0].was_replaced, expected, "deleted {deleted_ago} s ago");
    }
}

#[test]
fn a_job_that_a_proxy_holds_open_needs_the_work_of_every_completion() {
    let two = || job("etl", None, json!({"succeeded": 1, "active": 1})).set("/spec/completions", 2);
    let held = || live("b", ETL, never().app(ran(600, 500, 0)).container("istio-proxy", up(600)));
    assert_verdicts([
        ("job/etl", vec![two(), finished("a", ETL, (700, 650), 0), held()], "Succeeded 0 b"),
        (
            "job/etl",
            vec![two(), deleted(finished("a", ETL, (700, 650), 0), 651), held()],
            "Interrupted 122 a",
        ),
    ]);
}

#[test]
fn a_rank_whose_node_is_silent_came_before_those_that_lost_it() {
    let conditions =
        json!([condition("Ready", "False", "", 15), condition("ContainersReady", "True", "", 790)]);
    let silent =
        |owner| live("dead", owner, never().app(up(790)).set("/status/conditions", conditions.clone()));
    let failing = job("etl", Some(("FailureTarget", "BackoffLimitExceeded")), json!({"failed": 2}));
    assert_verdicts([
        (
            "job/etl",
            vec![failing, deleted(silent(ETL), 28), finished("a", ETL, (790, 30), 1)],
            "Interrupted 122 dead",
        ),
        (
            "workflow/flow",
            vec![flow("Failed"), silent(FLOW), finished("a", FLOW, (790, 30), 1)],
            "Interrupted 122 dead",
        ),
        ("dead", vec![silent(None)], "Failing 123 dead +"),
    ]);
}

#[test]
fn a_member_of_a_container_set_is_work_whenever_it_is_killed() {
    let pod = never()
        .failed()
        .container("main", ran(60, 30, 0))
        .container("train", ran(60, 20, 137))
        .container("wait", ran(60, 19, 0));
    let pod = live("p", None, pod).label("workflows.argoproj.io/workflow", "flow");
    let template = json!({"containerSet": {"containers": [{"name": "main"}, {"name": "train"}]}}).to_string();
    let in_set =
        pod.clone().set("/spec/containers/0/env", json!([{"name": "ARGO_TEMPLATE", "value": template}]));
    assert_verdicts([("p", vec![pod], "Succeeded 0 p"), ("p", vec![in_set], "Failed 137 p")]);
}

#[test]
fn an_owners_success_is_no_proof_beside_a_stopped_pod_of_its_gone_job() {
    let stopped = |job: &str| {
        said(("Pod", &format!("{job}-aaaaa")), "kubelet", "Killing", "Stopping container app", 40)
    };
    let left_by = |job: &str| {
        let of_job =
            |reason, message: &str, time| said(("Job", job), "job-controller", reason, message, time);
        vec![
            flow("Succeeded"),
            of_job("SuccessfulCreate", &format!("Created pod: {job}-aaaaa"), 50),
            of_job("Completed", "Job completed", 30),
        ]
    };
    let without_end = |job: &str, more: Vec<Pod>| [&left_by(job)[..2], &more].concat();
    let leader = job("flow-leader", COMPLETE, json!({"succeeded": 1}))
        .set("/metadata", metadata("flow-leader", FLOW, 60));
    let status = json!({"lastScheduleTime": ago(60), "lastSuccessfulTime": ago(30)});
    let cron_job = || object("CronJob", "report", None, json!({}), status.clone());
    let run = |minute: i64| format!("report-{}", now().as_second() / 60 - minute);
    assert_verdicts([
        ("workflow/flow", left_by("flow-load"), "Succeeded 0 -"),
        ("workflow/flow", [left_by("flow-load"), vec![stopped("flow-load")]].concat(), "Unknown 125 -"),
        ("workflow/flow", [left_by("flower"), vec![stopped("flower")]].concat(), "Succeeded 0 -"),
        // The Event of the Job's end has not come.
        ("workflow/flow", without_end("flow-load", vec![]), "Succeeded 0 -"),
        ("workflow/flow", without_end("flow-load", vec![stopped("flow-load")]), "Unknown 125 -"),
        ("workflow/flow", without_end("flower", vec![stopped("flower")]), "Succeeded 0 -"),
        ("workflow/flow", without_end("flow-load", vec![stopped("flow-load"), leader]), "Succeeded 0 -"),
        ("workflow/flow", vec![flow("Succeeded"), stopped("flow-load")], "Succeeded 0 -"),
        ("cronjob/report", vec![cron_job(), stopped(&run(1))], "Unknown 125 -"),
        ("cronjob/report", vec![cron_job(), stopped(&run(2))], "Succeeded 0 -"),
    ]);
}
