//! `why -f` on many pods, on live ones, and on files as people really save them.

use std::fs::File;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use support::{
    files::{lines, yaml},
    guard::json_lines,
    pki::write,
    process::isolated,
    story::*,
};

use crate::{BINARY, build::*, why};

fn oom_loop() -> Pod {
    let entry = waiting("CrashLoopBackOff").set("/restartCount", 3).after(exit(137).reason("OOMKilled"));
    named(
        "hog",
        always().app(entry).set("/spec/containers/0/resources", json!({"limits": {"memory": "64Mi"}})),
    )
}

fn night() -> String {
    let pods = [
        of("StatefulSet", "db", ended("db-1", 3, 2)),
        of("StatefulSet", "db", ended("db-0", 3, 5)),
        ended("old", 4, 30),
        ended("fine", 0, 1),
        oom_loop(),
        named("healthy", always().app(running().set("/ready", true))),
    ];
    lines(pods.map(|pod| pod.0))
}

#[test]
fn a_table_is_in_order_of_time_with_live_pods_and_their_last_failure_apart() {
    let table = rows(&why(&night(), &["-n", "default"]).1);
    let first_words: Vec<_> = table.iter().filter_map(|row| row.split(' ').next()).collect();
    assert_eq!(first_words, ["6", "", "POD", "old", "db-0", "db-1", "fine", "", "POD", "healthy", "hog"]);
    assert_eq!(
        table[9..],
        ["healthy Running - - - 0 -", "hog CrashLoopBackOff OutOfMemory 137 (SIGKILL) app 3 -"]
    );
}

#[test]
fn filters_narrow_a_question_and_cannot_hide_a_failure_from_a_script() {
    let names = |args: &[&str]| {
        let mut names: Vec<_> = json_lines(&why(&night(), &[args, &["-o", "json"]].concat()).1)
            .iter()
            .map(|line| line["spec"]["pod"]["name"].as_str().unwrap().to_owned())
            .collect();
        names.sort();
        names
    };
    assert_eq!(names(&["--since=3h"]), ["db-1", "fine", "healthy", "hog"]);
    assert_eq!(names(&["--failed", "--since=12h"]), ["db-0", "db-1", "hog"]);
    assert_eq!(names(&["--cause=outofmemory"]), ["hog"]);
    assert_eq!(names(&["--cause=Completed,OutOfMemory"]), ["fine", "hog"]);
    assert!(why(&night(), &["--cause=Sunspots"]).1.contains("it is one of Completed"));
    assert!(why(&night(), &["--cause=Evicted"]).1.contains("there is no pod with the cause Evicted"));

    let two = lines([ended("bad", 4, 5).0, ended("fine", 0, 1).0]);
    assert_eq!(why(&two, &["--exit-code", "--cause=Completed"]).0, 4);
    assert_eq!(why(&two, &["--exit-code", "--since=2h"]).0, 0);
}

#[test]
fn a_summary_has_a_row_for_each_workload_and_cause_with_the_worst_first() {
    let table = rows(&why(&night(), &["--summary", "-n", "default"]).1);
    let without_times: Vec<_> = table[3..].iter().map(|row| row.rsplit_once(' ').unwrap().0).collect();
    let wanted = [
        "Pod/hog Failing OutOfMemory 1",
        "StatefulSet/db Failed Error 2",
        "Pod/old Failed Error 1",
        "Pod/fine Succeeded Completed 1",
        "Pod/healthy Live - 1",
    ];
    assert_eq!(without_times, wanted);
    assert_eq!(json_lines(&why(&night(), &["--summary", "-o", "json"]).1)[1]["pods"], 2);
}

#[test]
fn the_first_line_says_what_holds_a_pod_up() {
    let creating = || never().phase("Pending").app(waiting("ContainerCreating"));
    let unready = always().app(running().set("/ready", false)).condition("Ready", "False");
    let unscheduled = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes: Insufficient cpu."}]);
    let with_hook =
        |pod: Pod, name: &str| pod.set("/spec/containers/0/lifecycle", json!({name: {"exec": {}}}));
    for (pod, said, wanted) in [
        (
            never().phase("Pending").without("/spec/nodeName").set("/status/conditions", unscheduled),
            None,
            "it cannot be scheduled: 0/3 nodes: Insufficient cpu.",
        ),
        (
            creating(),
            Some(("FailedMount", "mount failed for volume data")),
            "a volume could not be mounted: mount failed for volume data.",
        ),
        (
            creating(),
            Some(("FailedCreatePodSandBox", "no IP addresses")),
            "its sandbox could not be created: no IP addresses.",
        ),
        (
            creating(),
            Some(("Pulling", "Pulling image \"big:1\"")),
            "the kubelet last said: Pulling image \"big:1\".",
        ),
        (with_hook(creating(), "postStart"), None, "until its postStart hook returns."),
        (
            unready,
            Some(("Unhealthy", "Readiness probe failed: 503")),
            "is not ready. The kubelet says Unhealthy: Readiness probe failed: 503.",
        ),
        (
            oom_loop(),
            None,
            "is in a crash loop. Container app has restarted 3 times, and its last run ran out of memory at its limit of 64Mi",
        ),
        (
            with_hook(always().deleting().app(running()), "preStop"),
            None,
            "has not stopped yet, and the pod has a preStop hook.",
        ),
        (always().deleting().app(exit(1)), None, "it is being deleted. Container app has stopped,"),
    ] {
        let event = said.map(|(reason, message)| event_about(&pod, "kubelet", reason, message));
        let text = why(&lines([pod.0].into_iter().chain(event)), &[]).1;
        assert!(text.lines().next().unwrap().contains(wanted), "{wanted}: {text}");
    }
    let owner = Pod(json!({"kind": "ReplicaSet", "metadata": {"name": "web-5d4f", "uid": "set"}}));
    let refusal =
        event_about(&owner, "replicaset-controller", "FailedCreate", "Error creating: exceeded quota: small");
    let (code, text) = why(&refusal.to_string(), &["deployment/web", "--exit-code"]);
    assert_eq!(
        (code, &*text),
        (121, "Deployment default/web is failing. It cannot create its pods: exceeded quota: small.\n")
    );
}

#[test]
fn it_gives_the_memory_limit_from_a_record_and_explains_126_and_127() {
    let killed = never()
        .failed()
        .app(exit(137).reason("OOMKilled"))
        .set("/spec/containers/0/resources", json!({"limits": {"memory": "1Gi"}}));
    let record = why(&killed.0.to_string(), &["-o", "json"]).1;
    assert!(why(&record, &[]).1.contains("ran out of memory at its limit of 1Gi"));
    for (code, words) in [(126, "not executable"), (127, "was not found")] {
        assert!(why(&ended("a", code, 1).0.to_string(), &[]).1.contains(words));
    }
}

fn failed_job() -> Value {
    let failed = json!({"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "etl", "namespace": "default", "uid": "etl"}, "spec": {"backoffLimit": 0}, "status": {"conditions": [failed]}})
}

#[test]
fn a_job_alone_in_a_file_has_its_verdict_and_its_name_is_suggested() {
    let (code, text) = why(&failed_job().to_string(), &["job/etl", "--exit-code"]);
    assert_eq!(
        (code, &*text),
        (121, "Job default/etl failed: it is Failed (BackoffLimitExceeded). Outcome: Failed.\n")
    );
    assert!(why(&failed_job().to_string(), &["etl"]).1.contains("did you mean `why job/etl`?"));
}

#[test]
fn the_annotation_is_advised_only_where_it_would_have_helped() {
    let answer = |pod: &Pod, annotations_at: Option<&str>| {
        let mut job =
            Pod(failed_job()).set("/status/conditions/0", json!({"type": "Complete", "status": "True"}));
        job = job.set("/spec/template", json!({"metadata": {}}));
        if let Some(place) = annotations_at {
            job = job.set(place, json!({support::cases::FAIL: "true"}));
        }
        let pod = of("Job", "etl", pod.clone());
        let mut objects = vec![job.0, pod.0.clone()];
        if pod.0["metadata"]["deletionTimestamp"].is_null() {
            let killing = Pod(event_about(&pod, "kubelet", "Killing", "Container app failed liveness probe"));
            let killing = killing.set("/involvedObject/fieldPath", "spec.containers{app}");
            objects.push(
                killing
                    .set(
                        "/lastTimestamp",
                        pod.0["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"].clone(),
                    )
                    .0,
            );
        }
        let text = why(&lines(objects), &["job/etl"]).1;
        assert!(text.contains("its work may not be done"), "{text}");
        ["would have had it run again", "is on the Job, where it does nothing", "had opted in"]
            .map(|words| text.contains(words))
    };
    let (killed, deleted) = (
        ended("etl-a", 0, 0),
        ended("etl-a", 0, 0)
            .set("/metadata/deletionTimestamp", Timestamp::now().to_string())
            .set("/metadata/deletionGracePeriodSeconds", 30),
    );
    assert_eq!(answer(&killed, None), [false, false, false]);
    assert_eq!(answer(&deleted, None), [true, false, false]);
    assert_eq!(answer(&deleted, Some("/metadata/annotations")), [true, true, false]);
    assert_eq!(answer(&deleted, Some("/spec/template/metadata/annotations")), [false, false, true]);
}

#[test]
fn without_the_job_its_pods_can_show_a_failure_and_no_success() {
    let pod = |name, code, created_hours_ago: i64, ended_hours_ago| {
        let created = Timestamp::now() - SignedDuration::from_hours(created_hours_ago);
        of("Job", "etl", ended(name, code, ended_hours_ago))
            .set("/metadata/creationTimestamp", created.to_string())
            .0
    };
    let code = |pods: [Value; 2]| why(&lines(pods), &["job/etl", "--exit-code"]).0;
    assert_eq!(code([pod("etl-a", 7, 9, 5), pod("etl-b", 0, 8, 1)]), 7);
    assert_eq!(code([pod("etl-a", 7, 9, 5), pod("etl-b", 0, 4, 1)]), 125);
    assert_eq!(code([pod("etl-0-a", 9, 9, 5), pod("etl-1-b", 0, 4, 1)]), 9);
}

#[test]
fn the_folder_of_a_cluster_dump_is_read_by_the_kinds_of_its_lists() {
    let item = |object: Value| Pod(object).without("/kind").without("/apiVersion").0;
    let node = json!({"metadata": {"name": "n1"}, "spec": {"podCIDR": "10.0.0.0/24"}, "status": {"phase": "Running"}});
    let lists = [
        ("nodes", "NodeList", vec![node.clone()]),
        ("default/services", "ServiceList", vec![node]),
        ("default/daemonsets", "DaemonSetList", vec![]),
        ("default/jobs", "JobList", vec![item(failed_job())]),
        ("default/pods", "PodList", vec![item(of("Job", "etl", ended("etl-a", 3, 1)).0)]),
    ];
    for is_yaml in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        write(&folder.path().join("default/etl-a"), "logs.txt", "==== START logs for container app ====\n");
        for (name, kind, items) in &lists {
            let text = match is_yaml {
                true => yaml(&json!({"apiVersion": "v1", "items": items, "kind": kind})),
                false => format!(r#"{{"kind": "{kind}", "apiVersion": "v1", "items": {}}}"#, json!(items)),
            };
            write(folder.path(), name, text);
        }
        let run = |args: &[&str]| isolated(BINARY).args(args).arg(folder.path()).output().unwrap();
        for (args, first_line) in [
            (&["why", "-f"][..], "Pod default/etl-a failed"),
            (&["why", "job/etl", "-f"], "Job default/etl failed: pod default/etl-a"),
        ] {
            let output = run(args);
            assert!(
                output.stdout.starts_with(first_line.as_bytes()) && output.stderr.is_empty(),
                "{output:?}"
            );
        }
        assert_eq!(run(&["check"]).status.code(), Some(0));
    }
}

#[test]
fn a_watch_fails_when_its_output_cannot_be_written() {
    let folder = tempfile::tempdir().unwrap();
    let mut watch = isolated(BINARY);
    watch.args(["why", "--watch", "-f", &write(folder.path(), "pods", night())]);
    let output = watch.stdout(File::options().write(true).open("/dev/full").unwrap()).output().unwrap();
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("cannot write"),
        "{output:?}"
    );
}
