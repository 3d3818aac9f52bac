//! The recorder and `why` under many or large objects. A mock API server makes those up, since only
//! the reader is on trial.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use support::{
    eventually,
    guard::json_lines,
    pki::write,
    process::{isolated, run},
    story::*,
    traces,
};

use crate::{
    BINARY,
    mock::{Mock, Objects},
    mock_cluster::Cluster,
};

fn objects(count: usize, make: impl Fn(usize) -> Value + Send + Sync + 'static) -> Objects {
    Objects(count, Arc::new(move |number| make(number).to_string()))
}

/// A Job's pod that has just exited with this code. Its name is its UID too.
fn ended(name: &str, code: i32) -> Pod {
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "x", "uid": "x"}]);
    never()
        .phase(if code == 0 { "Succeeded" } else { "Failed" })
        .app(exit(code).set("/state/terminated/finishedAt", Timestamp::now().to_string()))
        .set(
            "/metadata",
            json!({"name": name, "uid": name, "namespace": "default", "ownerReferences": owner}),
        )
}

fn event(kind: &str, name: &str, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "event", "namespace": "default"},
        "involvedObject": {"kind": kind, "name": name, "uid": name, "fieldPath": "spec.containers{app}"},
        "reason": reason, "message": message, "source": {"component": "kubelet"}, "count": 3,
    })
}

/// The worst case: all of them have finished, and wait to be written at once.
#[test]
fn ten_thousand_pods_take_less_than_64_mb() {
    let real = traces::of("1.34.3/sidecar-job.jsonl").last().unwrap().request()["object"].take();
    let pods = objects(10_000, move |number| {
        let pod = ended(&format!("pod-{number}"), 1).set("/spec", real["spec"].clone());
        pod.set("/status/conditions", real["status"]["conditions"].clone())
            .set("/metadata/creationTimestamp", Timestamp::now().to_string())
            .0
    });
    let cluster = Cluster::start(Mock { pods, ..Mock::default() });
    let recorder = cluster.recorder(&[]);
    eventually("all are recorded", || recorder.metric("recorder_records", &[]) == 10_000.0);
    let peak = recorder.process.peak_memory();
    assert!(peak < 64_000_000, "{peak} bytes");
}

#[test]
fn large_pods_take_little_memory() {
    let variables: Value =
        (0..1000).map(|number| json!({"name": format!("V{number}"), "value": "x".repeat(300)})).collect();
    let labels: Value = (0..4000).map(|number| (format!("label-{number:050}"), "x".repeat(40))).collect();
    let pods = objects(210, move |number| {
        let pod = ended(&format!("pod-{number}"), 1);
        if number < 110 {
            pod.set("/spec/containers/0/env", variables.clone()).0
        } else {
            pod.set("/metadata/labels", labels.clone()).0
        }
    });
    let assert_small = |cluster: Cluster| {
        let recorder = cluster.recorder(&[]);
        eventually("all are recorded", || recorder.metric("recorder_records", &[]) == 210.0);
        assert!(recorder.process.peak_memory() < 64 << 20, "{} bytes", recorder.process.peak_memory());
        recorder
    };
    let first = assert_small(Cluster::start(Mock { pods: pods.clone(), ..Mock::default() }));
    eventually("all are printed", || first.process.stdout().lines().count() == 210);
    let lines = json_lines(&first.process.stdout());
    // After a restart, it reads their records too.
    let records = objects(210, move |number| {
        Pod(lines[number].clone()).set("/metadata/creationTimestamp", Timestamp::now().to_string()).0
    });
    assert_small(Cluster::start(Mock { pods, records, ..Mock::default() }));
}

#[test]
fn events_with_huge_fields_take_little_memory() {
    let cluster = Cluster::start(Mock { pods: objects(1, |_| ended("last", 0).0), ..Mock::default() });
    let recorder = cluster.recorder(&[]);
    let before = recorder.process.peak_memory();
    eventually("it watches Events", || cluster.mock.event_changes.receiver_count() > 0);
    cluster.mock.event_changes.send_replace(objects(121, |number| {
        let huge = |kind, reason| {
            Pod(event(kind, "x", reason, "late"))
                .set("/involvedObject/uid", format!("{number}{}", "x".repeat(1 << 20)))
                .0
        };
        let event = match number {
            120 => event("Pod", "last", "Evicted", "The node was low on memory"),
            _ if number % 4 == 0 => huge("Pod", "Evicted"),
            _ => huge("Job", "DeadlineExceeded"),
        };
        json!({"type": "ADDED", "object": event})
    }));
    eventually("the last Event has come", || recorder.process.stdout().contains(r#""cause":"Evicted""#));
    let growth = recorder.process.peak_memory() - before;
    assert!(growth < 40 << 20, "{growth}");
}

#[test]
fn ten_thousand_routine_events_of_other_pods_hide_no_cause() {
    let pod = ended("probed", 137).0;
    let time = pod["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"].clone();
    let events = objects(10_002, move |number| {
        let event = match number {
            0 => event("Pod", "probed", "Killing", "Stopping container app"),
            1 => event("Pod", "probed", "Unhealthy", "Liveness probe failed: no"),
            _ => event("Pod", &format!("other-{number}"), "Killing", "Stopping container app"),
        };
        Pod(event).set("/lastTimestamp", time.clone()).0
    });
    let cluster = Cluster::start(Mock { pods: objects(1, move |_| pod.clone()), events, ..Mock::default() });
    let told = run(&mut cluster.command(&["why", "job/x"]));
    assert!(told.contains("LivenessProbeFailed"), "{told}");
    let recorder = cluster.recorder(&[]);
    eventually("it is recorded", || recorder.process.stdout().contains("LivenessProbeFailed"));
    assert_eq!(recorder.metric("recorder_dropped_total", &[]), 0.0);
}

#[test]
fn ten_thousand_events_before_their_pods_in_a_file_all_count() {
    let names = || (0..10_000).map(|number| format!("pod-{number}"));
    let events = names().map(|name| event("Pod", &name, "Evicted", "The node was low on memory"));
    let pods = names().map(|name| ended(&name, 0).0);
    let folder = tempfile::tempdir().unwrap();
    let lines: String = events.chain(pods).map(|object| format!("{object}\n")).collect();
    let file = write(folder.path(), "saved", lines);
    assert!(run(isolated(BINARY).args(["why", "-f", &file])).starts_with("10000 pods: 10000 Evicted."));
}

/// Labels make these endings ten times their usual size, so that a thousand are more than there is room for.
#[test]
fn beyond_its_room_why_jobs_loses_no_failure() {
    let labels: Value =
        (0..64).map(|number| (format!("{}/{number}", "k".repeat(250)), "v".repeat(63))).collect();
    let template =
        ended("NAME", 0).set("/metadata/labels", labels).set("/metadata/ownerReferences/0/uid", "NAME");
    let [succeeded, failed] = [template.clone(), template.failed().app(exit(3))].map(|pod| pod.0.to_string());
    let make = move |number: usize| {
        (if number < 900 { &failed } else { &succeeded }).replace("NAME", &format!("pod-{number}"))
    };
    let events = objects(1, |_| event("Pod", "pod-900", "Evicted", "The node was low on memory"));
    let cluster = Cluster::start(Mock { pods: Objects(1000, Arc::new(make)), events, ..Mock::default() });
    let told = run(&mut cluster.command(&["why", "jobs"]));
    assert!(
        told.starts_with("1000 Jobs: 900 Failed, 1 Interrupted, 99 not known."),
        "{:?}",
        told.lines().next()
    );
}

fn ready(name: &str) -> Value {
    let metadata = json!({"name": name, "uid": name, "namespace": "default"});
    let pod = always().app(running().set("/ready", true)).set("/metadata", metadata);
    pod.set("/status/conditions", json!([{"type": "Ready", "status": "True"}])).0
}

#[test]
fn why_lists_each_resource_once_and_for_a_healthy_pod_only_four() {
    for (args, wanted) in [
        (&["why", "pod-0"][..], "events jobs podexits pods"),
        (
            &["why", "-A", "--failed"],
            "cronjobs daemonsets deployments events jobs nodes podexits pods replicasets statefulsets",
        ),
    ] {
        let pods = objects(600, |number| ready(&format!("pod-{number}")));
        let cluster = Cluster::start(Mock { pods, ..Mock::default() });
        run(&mut cluster.command(args));
        let mut lists = cluster.mock.lists.lock();
        lists.sort();
        assert_eq!(lists.join(" "), wanted, "{args:?}");
    }
}

/// A cluster with too many name servers has this Warning on every pod, for as long as it runs.
#[test]
fn a_routine_warning_on_every_pod_takes_little_memory_and_hides_no_cause() {
    const COUNT: usize = 15_000;
    let pods = objects(COUNT, |number| match number {
        0 => ended("pod-0", 0).0,
        _ => ready(&format!("pod-{number}")),
    });
    let events = objects(COUNT + 1, |number| {
        let event = match number {
            0 => event("Pod", "pod-0", "Evicted", "The node was low on memory"),
            _ => event("Pod", &format!("pod-{}", number - 1), "DNSConfigForming", &"too many ".repeat(20)),
        };
        Pod(event).set("/type", "Warning").0
    });
    let cluster = Cluster::start(Mock { pods, events, ..Mock::default() });
    let recorder = cluster.recorder(&[]);
    eventually("it is recorded", || recorder.process.stdout().contains(r#""cause":"Evicted""#));
    assert_eq!(recorder.metric("recorder_dropped_total", &[]), 0.0);
    assert!(recorder.process.peak_memory() < 48 << 20, "{} bytes", recorder.process.peak_memory());
}
