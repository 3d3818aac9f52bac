//! `why` for CronJobs and Deployments, under their real controllers.

use std::{thread, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use support::{api::path_of, eventually, process::run, story::*, within};

use crate::{controllers::start_pod, recorder::Rig, why::ask};

fn template(name: &str, pod: Pod) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": pod.0["spec"]})
}

/// Waits for a Pending pod with this label, and returns it.
fn new_pod(rig: &Rig, app: &str) -> Value {
    let mut pods = Vec::new();
    eventually("there is a new pod", || {
        pods = rig.cluster.admin.list(&format!(
            "/api/v1/namespaces/default/pods?labelSelector=app={app}&fieldSelector=status.phase=Pending"
        ));
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        !pods.is_empty()
    });
    pods.remove(0)
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Waits until the first line of the answer has these words, and returns the answer.
#[track_caller]
fn assert_opens_with(rig: &Rig, target: &str, words: &str) -> String {
    let (kubeconfig, mut said) = (rig.cluster.kubeconfig("admin", "default"), String::new());
    let is_right = within(Duration::from_secs(120), || {
        said = ask(&kubeconfig, target).1;
        said.lines().next().is_some_and(|line| line.contains(words))
    });
    assert!(is_right, "{words}:\n{said}");
    said
}

/// A CronJob for every minute whose first run starts at once, and never ends. Returns that run's pod,
/// once the second run has been due.
fn hanging_run(rig: &Rig, policy: &str, event: &str) -> Value {
    let admin = &rig.cluster.admin;
    let cron_job = admin.create(&json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report", "namespace": "default"},
        "spec": {"schedule": "* * * * *", "suspend": true, "concurrencyPolicy": policy, "jobTemplate": {"spec": {"template": template("report", never())}}},
    }));
    assert_opens_with(rig, "cronjob/report", "is suspended, and has never run.");
    // A run that is replaced before its pod has started would show less.
    eventually("the minute has some time left", || Timestamp::now().as_second() % 60 < 45);
    let missed = json!({"status": {"lastScheduleTime": Timestamp::now() - SignedDuration::from_secs(90)}});
    admin.send("PATCH", &format!("{}/status", path_of(&cron_job)), &missed).ok();
    admin.send("PATCH", &path_of(&cron_job), &json!({"spec": {"suspend": false}})).ok();
    let pod = start_pod(admin, &new_pod(rig, "report"));
    eventually("the next run has been due", || {
        thread::sleep(Duration::from_secs(1));
        !admin
            .list(&format!(
                "/api/v1/namespaces/default/events?fieldSelector=involvedObject.kind=CronJob,reason={event}"
            ))
            .is_empty()
    });
    pod
}

#[test]
fn a_cron_job_that_replaces_a_run_says_so_with_the_recorder_and_without() {
    thread::scope(|scope| {
        for is_recorded in [false, true] {
            scope.spawn(move || {
                let rig = Rig::with_controllers();
                let _recorder = is_recorded.then(|| rig.recorder(&[]));
                let pod = hanging_run(&rig, "Replace", "SuccessfulDelete");
                let run = pod["metadata"]["labels"]["job-name"].as_str().unwrap();
                assert_opens_with(
                    &rig,
                    "cronjob/report",
                    "which had not finished when the next run was due (concurrencyPolicy Replace)",
                );
                if is_recorded {
                    assert_opens_with(
                        &rig,
                        name_of(&pod),
                        "CronJob report replaced its Job with the next run.",
                    );
                    assert_opens_with(
                        &rig,
                        &format!("job/{run}"),
                        "Its CronJob replaced it with the next run",
                    );
                    let table = assert_opens_with(&rig, "cronjob/report", "Replace");
                    assert!(
                        table.lines().any(|row| row.starts_with(run)
                            && row.contains(" Interrupted ")
                            && row.contains(" Replaced ")),
                        "{table}"
                    );
                }
                rig.cluster.admin.delete("/apis/batch/v1/namespaces/default/cronjobs/report").ok();
            });
        }
    });
}

#[test]
fn a_cron_job_that_skips_runs_or_is_suspended_says_so() {
    let rig = Rig::with_controllers();
    let pod = hanging_run(&rig, "Forbid", "JobAlreadyActive");
    let job = pod["metadata"]["labels"]["job-name"].as_str().unwrap();
    assert_opens_with(
        &rig,
        "cronjob/report",
        &format!("is skipping runs behind Job {job}, which has not ended"),
    );
    run(rig.cluster.kubectl().args(["patch", "cronjob/report", "-p", r#"{"spec": {"suspend": true}}"#]));
    assert_opens_with(&rig, "cronjob/report", "is suspended");
}

#[test]
fn a_deployment_names_a_stalled_rollout_an_undo_and_a_scale_down() {
    let rig = Rig::with_controllers();
    let (admin, _recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    let kubectl = |args: &str| {
        // Events have whole seconds, and a person is slower than that.
        thread::sleep(Duration::from_secs(3));
        run(rig.cluster.kubectl().args(args.split(' ')))
    };
    admin.create(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "default"},
        "spec": {"progressDeadlineSeconds": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template("web", always())},
    }));
    let first = start_pod(admin, &new_pod(&rig, "web"));

    kubectl("set image deployment/web app=app:broken");
    let broken = new_pod(&rig, "web");
    assert_opens_with(&rig, "deployment/web", "has stalled (ProgressDeadlineExceeded): ReplicaSet");
    kubectl("rollout undo deployment/web");
    let undo = format!(
        "deleted it in a rollout undo, back to ReplicaSet {}.",
        first["metadata"]["ownerReferences"][0]["name"].as_str().unwrap()
    );
    assert_opens_with(&rig, name_of(&broken), &undo);

    kubectl("set image deployment/web app=app:2");
    let second = start_pod(admin, &new_pod(&rig, "web"));
    assert_opens_with(&rig, name_of(&first), "deleted it in a rollout.");
    kubectl("rollout undo deployment/web");
    let third = start_pod(admin, &new_pod(&rig, "web"));
    assert_opens_with(&rig, name_of(&second), &undo);
    assert_opens_with(&rig, name_of(&first), "deleted it in a rollout.");
    rig.record_of(&second, |spec| spec["cause"] == "Deleted");
    let answer = assert_opens_with(&rig, "deployment/web", "is healthy");
    let last_deletion = format!("{} was deleted last. Deployment web {undo}", name_of(&second));
    assert!(answer.contains(&last_deletion), "{answer}");

    kubectl("scale deployment/web --replicas=0");
    assert_opens_with(&rig, name_of(&third), "deleted it to scale down.");
}
