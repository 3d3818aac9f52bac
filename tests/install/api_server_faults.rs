//! The recorder and `why`, when part of the API server is slow or failing, or a tenant floods it.

use std::{process::Command, thread, time::Duration};

use serde_json::{Value, json};
use support::{
    api::{Api, path_of},
    control_plane::CANARY,
    eventually,
    faulty_proxy::{Fault, FaultyProxy},
    guard::{Guard, json_lines},
    manifests::render,
    pki::write,
    process::{Process, isolated, run},
    story::*,
    within,
};

use crate::{
    BINARY,
    recorder::{Rig, ended, evicted_event, finish, in_parallel, lines},
};

const LIST_OF_EVENTS: [&str; 2] = ["/events?", "limit="];

fn command(kubeconfig: &str, args: &str) -> Command {
    let mut command = isolated(BINARY);
    command.env("KUBECONFIG", kubeconfig).args(args.split(' '));
    command
}

fn recorder_behind(proxy: &FaultyProxy) -> Guard {
    let recorder = Guard::spawn(&mut command(&proxy.kubeconfig, "record --admin-listen=127.0.0.1:0"), "");
    recorder.wait_until_ready();
    recorder
}

fn of_job(pod: Pod) -> Pod {
    pod.set(
        "/metadata/ownerReferences",
        json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "x", "uid": "x"}]),
    )
}

fn event(kind: &str, name: &str, uid: &str, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": format!("{name}."), "namespace": "default"},
        "involvedObject": {"kind": kind, "namespace": "default", "name": name, "uid": uid, "fieldPath": "spec.containers{app}"},
        "reason": reason, "message": message, "source": {"component": "kubelet"}, "count": 3,
    })
}

#[test]
fn pods_come_first_and_the_record_is_completed_when_events_return() {
    let rig = Rig::start();
    let admin = &rig.cluster.admin;
    let faults = [Fault::Slow(Duration::from_secs(20)), Fault::Status(503), Fault::Status(429)];
    thread::scope(|scope| {
        for (number, fault) in faults.into_iter().enumerate() {
            let rig = &rig;
            scope.spawn(move || {
                let name = format!("hog-{number}");
                let pod = finish(admin, &name, &ended(0, 0));
                evicted_event(admin, &pod);
                let proxy = FaultyProxy::start(&rig.cluster);
                proxy.fail(&["/events?"], fault);
                proxy.fail(&["/jobs?"], fault);
                let why = command(&proxy.kubeconfig, &format!("why {name}")).output().unwrap();
                let warnings = String::from_utf8_lossy(&why.stderr);
                assert!(
                    why.status.success()
                        && warnings.contains("cannot read events")
                        && warnings.contains("cannot read jobs"),
                    "{why:?}"
                );

                let args = "record --lines-only --admin-listen=127.0.0.1:0";
                let recorder = Guard::spawn(&mut command(&proxy.kubeconfig, args), "");
                let causes = || {
                    let of_pod =
                        lines(&recorder).into_iter().filter(|line| line["spec"]["pod"]["name"] == *name);
                    of_pod.map(|line| line["spec"]["cause"].clone()).collect::<Vec<_>>()
                };
                eventually("the pod is recorded without its Event", || causes() == ["Completed"]);
                eventually("that is reported", || recorder.metric("recorder_failing", &["watch"]) > 0.0);
                assert_eq!(recorder.admin("readyz").0, 200);
                proxy.heal();
                eventually("and then with it", || causes() == ["Completed", "Evicted"]);
            });
        }
    });
}

#[test]
fn a_list_that_keeps_failing_is_tried_ever_more_seldom() {
    let rig = Rig::start();
    let proxy = FaultyProxy::start(&rig.cluster);
    proxy.fail(&["/events?"], Fault::Status(503));
    let _recorder = recorder_behind(&proxy);
    // The pauses double from 250 ms, so the eighth list comes after 31 s at the earliest.
    assert!(!within(Duration::from_secs(20), || proxy.count(&LIST_OF_EVENTS) >= 8));
    assert!(proxy.count(&LIST_OF_EVENTS) >= 3);
}

#[test]
fn a_question_and_a_recorder_each_list_events_once() {
    let rig = Rig::start();
    let proxy = FaultyProxy::start(&rig.cluster);
    finish(&rig.cluster.admin, "x-1", &of_job(ended(3, 0)));
    for (asked, question) in ["why x-1", "why job/x", "why -A", "why x-1 --wait"].into_iter().enumerate() {
        run(&mut command(&proxy.kubeconfig, question));
        assert_eq!(proxy.count(&LIST_OF_EVENTS), asked + 1, "{question}");
    }
    rig.flush(&recorder_behind(&proxy));
    assert_eq!(proxy.count(&LIST_OF_EVENTS), 5);
}

#[test]
fn a_watch_of_pods_that_keeps_ending_in_an_error_is_reported_and_replaced_by_lists() {
    assert_lists_stand_in_for_the_watch(Fault::WatchError);
}

#[test]
fn so_is_one_that_is_always_refused() {
    assert_lists_stand_in_for_the_watch(Fault::Status(500));
}

fn assert_lists_stand_in_for_the_watch(fault: Fault) {
    let rig = Rig::start();
    let admin = &rig.cluster.admin;
    let proxy = FaultyProxy::start(&rig.cluster);
    proxy.fail(&["/pods?", "watch=true"], fault);
    let pod = finish(admin, "work", &never().app(running()));
    let recorder = recorder_behind(&proxy);
    let mut waiting = Process::spawn(&mut command(&proxy.kubeconfig, "why work --wait --exit-code"));
    eventually("it is waiting", || waiting.stderr().contains("waiting: "));
    admin.write_status(&pod, &ended(7, 0).0["status"], "").ok();
    assert_eq!(waiting.wait().code(), Some(7));
    rig.record_of(&pod, |spec| spec["exitCode"] == 7);
    eventually("it is reported", || {
        recorder.admin("readyz").0 == 503 && recorder.metric("recorder_failing", &["watch"]) == 1.0
    });
    proxy.heal();
    eventually("it is over once a watch brings something", || {
        admin
            .send(
                "PATCH",
                &path_of(&pod),
                &json!({"metadata": {"annotations": {"at": jiff::Timestamp::now()}}}),
            )
            .ok();
        recorder.admin("readyz").0 == 200
    });
}

#[test]
fn events_with_huge_fields_take_little_memory() {
    let rig = Rig::start();
    let recorder = rig.recorder(&[]);
    let before = recorder.process.peak_memory();
    for number in 0..120 {
        let huge = format!("{number}{}", "x".repeat(1 << 20));
        let kind = if number % 4 == 0 { "Pod" } else { "Job" };
        let reason = if kind == "Pod" { "Evicted" } else { "DeadlineExceeded" };
        rig.cluster.admin.create(&event(kind, "x", &huge, reason, "late"));
    }
    let pod = finish(&rig.cluster.admin, "last", &ended(0, 0));
    evicted_event(&rig.cluster.admin, &pod);
    rig.record_of(&pod, |spec| spec["cause"] == "Evicted");
    let growth = recorder.process.peak_memory() - before;
    assert!(growth < 40 << 20, "{growth}");
}

/// A pod that was killed for its liveness probe, as a current kubelet tells it.
fn killed_for_its_probe(api: &Api, name: &str) -> Value {
    let pod = finish(api, name, &of_job(ended(137, 0)));
    let uid = pod["metadata"]["uid"].as_str().unwrap();
    let time = &pod["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"];
    for (reason, message) in
        [("Killing", "Stopping container app"), ("Unhealthy", "Liveness probe failed: no")]
    {
        api.create(&Pod(event("Pod", name, uid, reason, message)).set("/lastTimestamp", time.clone()).0);
    }
    pod
}

#[test]
fn ten_thousand_routine_events_of_other_pods_hide_no_cause() {
    let rig = Rig::start();
    let admin = &rig.cluster.admin;
    let pod = killed_for_its_probe(admin, "a-first-in-the-list");
    in_parallel(0..10_000, |number| {
        let name = format!("other-{number}");
        admin.create(&event("Pod", &name, &name, "Killing", "Stopping container app"));
    });
    let told = run(&mut command(&rig.cluster.kubeconfig("admin", "default"), "why job/x"));
    assert!(told.contains("LivenessProbeFailed"), "{told}");
    let recorder = rig.recorder(&[]);
    rig.record_of(&pod, |spec| spec["detail"] == "LivenessProbeFailed");
    assert_eq!(recorder.metric("recorder_dropped_total", &[]), 0.0);
}

#[test]
fn ten_thousand_events_before_their_pods_in_a_file_all_count() {
    let names = || (0..10_000).map(|number| format!("pod-{number}"));
    let events = names().map(|name| event("Pod", &name, &name, "Evicted", "The node was low on memory"));
    let pods =
        names().map(|name| ended(0, 0).set("/metadata/name", name.clone()).set("/metadata/uid", name).0);
    let folder = tempfile::tempdir().unwrap();
    let file = write(
        folder.path(),
        "saved",
        events.chain(pods).map(|object| format!("{object}\n")).collect::<String>(),
    );
    assert!(run(isolated(BINARY).args(["why", "-f", &file])).starts_with("10000 pods: 10000 Evicted."));
}

#[test]
fn the_canarys_label_hides_only_a_pod_that_was_never_scheduled() {
    let rig = Rig::start();
    let admin = &rig.cluster.admin;
    let recorder = rig.recorder(&[]);
    let canary = finish(admin, "canary", &ended(1, 0).label(CANARY, "1").without("/spec/nodeName"));
    rig.record_of(&finish(admin, "hidden", &ended(3, 0).label(CANARY, "1")), |_| true);
    let told = json_lines(&run(&mut command(&rig.cluster.kubeconfig("admin", "default"), "why -o json")));
    assert!(told.len() == 1 && told[0]["spec"]["exitCode"] == 3, "{told:?}");
    admin.delete(&path_of(&canary)).ok();
    rig.flush(&recorder);
    assert_eq!(lines(&recorder).len(), 1);
}

#[test]
fn there_are_two_recorders_and_a_time_with_none_is_a_gap() {
    let objects = render(&["--set=recorder.enabled=true,webhooks.mutating=false,webhooks.validating=false"]);
    let find = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let deployment = &find("Deployment")["spec"];
    let pod = &deployment["template"]["spec"];
    assert_eq!([&deployment["replicas"], &find("PodDisruptionBudget")["spec"]["maxUnavailable"]], [2, 1]);
    assert_eq!(pod["priorityClassName"], find("PriorityClass")["metadata"]["name"]);
    assert!(pod["topologySpreadConstraints"].is_array());
    let flag = "--lease=pod-status-guard-recorder";
    assert!(pod["containers"][0]["args"].to_string().contains(flag));

    let rig = Rig::start();
    let renewed = || {
        let path =
            "/apis/coordination.k8s.io/v1/namespaces/pod-status-guard/leases/pod-status-guard-recorder";
        rig.cluster.admin.get(path).body["spec"]["renewTime"].take()
    };
    let gaps_once_it_renews = |recorder: &Guard| {
        let before = renewed();
        eventually("it renews the Lease", || renewed() != before);
        recorder.metric("recorder_gaps_total", &[])
    };
    let mut first = rig.recorder(&[flag]);
    assert_eq!(gaps_once_it_renews(&first), 0.0, "nothing came before the first");
    // As in a rollout.
    let second = rig.recorder(&[flag]);
    first.process.signal("TERM");
    assert!(first.process.wait().success());
    assert_eq!(gaps_once_it_renews(&second), 0.0);

    drop(second);
    let last = renewed().as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    eventually("the second is over", || jiff::Timestamp::now().as_second() > last.as_second());
    let third = rig.recorder(&[flag]);
    assert_eq!(gaps_once_it_renews(&third), 1.0);
    eventually("it is logged", || third.process.stderr().contains("no recorder was watching"));
}
