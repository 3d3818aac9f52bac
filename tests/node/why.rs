//! `why` and the recorder, on what a real kubelet and real controllers do.

use std::time::Duration;

use serde_json::{Value, json};
use support::{eventually, guard::json_lines, process::run, story::Pod, within};

use crate::{
    BARE, GUARDED,
    lab::{Lab, run_in},
    workload::*,
};

const HOG: &str = "dd if=/dev/zero of=/dev/null bs=100M count=1";

fn with_little_memory(pod: Pod) -> Pod {
    pod.set("/spec/containers/0/resources", json!({"limits": {"memory": "32Mi"}}))
}

fn restarts(pod: &Value) -> i64 {
    pod["status"]["containerStatuses"][0]["restartCount"].as_i64().unwrap_or(0)
}

/// Waits until `why` gives these answers, and prints what it tells a person.
#[track_caller]
pub fn assert_told(lab: &Lab, target: &str, wanted: &[&str]) -> String {
    let mut told = Vec::new();
    let is_right = within(Duration::from_secs(180), || {
        let output = lab.command(&["why", target, "-o", "json"]).output().unwrap();
        let answer = |line: &Value| {
            let fields = ["result", "cause", "detail", "exitCode"].map(|field| &line["spec"][field]);
            fields
                .iter()
                .filter(|field| !field.is_null())
                .map(|field| field.to_string().replace('"', ""))
                .collect::<Vec<_>>()
                .join(" ")
        };
        told = json_lines(&String::from_utf8_lossy(&output.stdout))
            .iter()
            .map(answer)
            .take(wanted.len())
            .collect();
        told == wanted
    });
    let text = run(&mut lab.command(&["why", target]));
    assert!(is_right, "{target}: {told:?}\n{text}");
    text.lines().for_each(|line| println!("result: {line}"));
    text
}

#[test]
fn why_is_right_about_ten_kinds_of_ending() {
    run_in("1.34.3", &["recorder.enabled=true"], |lab| {
        let admin = &lab.cluster.admin;
        let delete = |name| admin.delete(&path(GUARDED, name)).ok();
        lab.run_as(GUARDED, "Job", &pod("import", "Never", "exit 3"), json!({"backoffLimit": 1}));
        lab.run_as(
            GUARDED,
            "Job",
            &pod("slow", "Never", &until_stopped(143)),
            json!({"activeDeadlineSeconds": 30}),
        );
        lab.run_as(
            GUARDED,
            "CronJob",
            &pod("nightly", "Never", "exit 4"),
            json!({"backoffLimit": 1, "ttlSecondsAfterFinished": 0}),
        );
        let probe = json!({"exec": {"command": ["sh", "-c", "exit 1"]}, "initialDelaySeconds": 3, "periodSeconds": 1});
        let two = json!([container("app", "sleep 3; exit 6"), container("proxy", &until_stopped(0))]);
        for pod in [
            with_little_memory(pod("train", "Never", &format!("sleep 2; exec {HOG}"))),
            pod("hung", "Never", &until_stopped(9)).set("/spec/containers/0/livenessProbe", probe),
            pod("no-image", "Never", "").set("/spec/containers/0/image", "lab.invalid/absent:1"),
            pod("no-command", "Never", "")
                .set("/spec/containers/0/command", json!(["/absent"]))
                .set("/spec/containers/0/terminationMessagePolicy", "FallbackToLogsOnError"),
            pod("drained", "Always", &until_stopped(11)).label("drain", "me"),
            pod("looping", "Always", "exit 12"),
            pod("meshed", "Never", "").set("/spec/containers", two),
            pod("marked", "Always", &until_stopped(42)),
        ] {
            lab.run(GUARDED, &pod);
        }
        let waited =
            lab.command(&["why", "meshed", "--wait", "--exit-code", "--timeout=3m"]).output().unwrap();
        assert_eq!(waited.status.code(), Some(6), "{waited:?}");
        assert_told(lab, "meshed", &["Failed Error 6"]);
        delete("meshed");
        lab.wait_for(GUARDED, "no-image", |pod| state(pod)["waiting"]["reason"] == "ErrImageNeverPull");
        assert!(assert_told(lab, "no-image", &["Unknown Unknown"]).contains("its image could not be pulled"));
        delete("no-image");
        lab.wait_for(GUARDED, "looping", |pod| restarts(pod) >= 2);
        assert!(
            assert_told(lab, "looping", &["Unknown Unknown"]).contains("its last run exited with code 12")
        );
        delete("looping");
        ["drained", "marked"].iter().for_each(|name| drop(lab.wait_for(GUARDED, name, is_in("Running"))));
        crate::cures::mark_failed(lab, GUARDED, "marked");
        lab.kubectl(&["drain", "n1", "--force", "--delete-emptydir-data", "--pod-selector=drain=me"]);
        ["meshed", "looping", "no-image"]
            .iter()
            .for_each(|name| drop(lab.wait_for(GUARDED, name, |pod| pod["code"] == 404)));

        assert_told(lab, "job/import", &["Failed Error 3"; 2]);
        assert_told(lab, "job/slow", &["Failed Deadline 143"]);
        assert_told(lab, "cronjob/nightly", &["Failed Error 4"; 2]);
        assert_told(lab, "train", &["Failed OutOfMemory 137"]);
        assert_told(lab, "hung", &["Failed Error LivenessProbeFailed 9"]);
        assert_told(lab, "no-image", &["Failed CouldNotStart ImagePullFailed"]);
        assert!(
            assert_told(lab, "no-command", &["Failed CouldNotStart 128"])
                .lines()
                .next()
                .unwrap()
                .contains("/absent")
        );
        assert_told(lab, "drained", &["Interrupted Evicted 11"]);
        assert_told(lab, "looping", &["Failed Error 12"]);
        assert_told(lab, "meshed", &["Failed Error 6"]);
        assert_told(lab, "marked", &["Interrupted Unknown MarkedFinished 42"]);
    });
}

/// Five pods have an OOM kill, each in its own way, and all are deleted.
pub fn assert_one_label_finds_every_oom_kill(lab: &Lab) {
    let admin = &lab.cluster.admin;
    let once =
        |then: &str| format!("[ -e /scratch/ran ] || {{ : >/scratch/ran; sleep 2; exec {HOG}; }}; {then}");
    let mut sidecar =
        with_little_memory(pod("", "", &once(&format!(": >/scratch/back; {}", until_stopped(0))))).0["spec"]
            ["containers"][0]
            .take();
    (sidecar["name"], sidecar["restartPolicy"]) = ("sidecar".into(), "Always".into());
    for pod in [
        with_little_memory(pod("recovered", "Always", &once(&until_stopped(0)))),
        with_little_memory(pod("retried", "OnFailure", &once("exit 0"))),
        with_little_memory(pod("child", "Never", &format!("sleep 2; {HOG}; sleep 2; exit 0"))),
        pod("sidecar", "Never", "until [ -e /scratch/back ]; do sleep 1; done")
            .set("/spec/initContainers", json!([sidecar])),
        pod("killed-otherwise", "Never", "exit 137"),
    ] {
        lab.run(GUARDED, &pod);
    }
    let looping = lab.run_as(
        GUARDED,
        "Deployment",
        &with_little_memory(pod("loop", "Always", &format!("sleep 2; exec {HOG}"))),
        json!({}),
    );
    let has_had_kills = within(Duration::from_secs(400), || {
        let pods = lab.pods(GUARDED);
        pods.len() == 6
            && pods.iter().all(|pod| {
                is_finished(pod) || (pod["spec"]["restartPolicy"] == "Always" && restarts(pod) > 0)
            })
    });
    assert!(has_had_kills, "{}", lab.kubectl(&["get", "pods", "-n", GUARDED]));
    admin.send("PATCH", &looping, &json!({"spec": {"replicas": 0}})).ok();
    lab.delete_all_pods(GUARDED);
    let query =
        |more: &[&str]| lab.kubectl(&[&["get", "podexits", "-n", GUARDED, "--no-headers"], more].concat());
    eventually("all are recorded", || query(&[]).lines().count() == 6);
    let table = query(&["-l", "pod-status-guard.io/oom-killed"]);
    table.lines().for_each(|line| println!("result: {line}"));
    assert_eq!(
        table.lines().map(|line| line.split('-').next().unwrap()).collect::<Vec<_>>(),
        ["child", "loop", "recovered", "retried", "sidecar"]
    );
}

#[test]
fn one_label_finds_every_oom_kill_and_doctor_sees_a_quota() {
    run_in("1.34.3", &["recorder.enabled=true"], |lab| {
        assert_one_label_finds_every_oom_kill(lab);

        lab.kubectl(&["create", "quota", "none", "-n", BARE, "--hard=count/podexits.pod-status-guard.io=0"]);
        lab.run(BARE, &pod("refused", "Never", "exit 1"));
        eventually("doctor names the quota", || {
            let output = lab.command(&["doctor"]).output().unwrap();
            !output.status.success() && String::from_utf8_lossy(&output.stdout).contains("quota: none")
        });
    });
}
