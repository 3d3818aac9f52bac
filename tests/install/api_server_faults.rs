//! The recorder and `why`, when part of the API server is slow or failing, or a tenant floods it.

use std::{process::Command, thread, time::Duration};

use serde_json::json;
use support::{
    api::path_of,
    control_plane::CANARY,
    eventually,
    faulty_proxy::{Fault, FaultyProxy},
    guard::{Guard, json_lines},
    manifests::render,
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

/// The recorder covers the test's namespace, and may not be ready yet.
fn start_recorder(rig: &Rig, proxy: &FaultyProxy, flags: &str) -> Guard {
    let args = format!("record --admin-listen=127.0.0.1:0 --namespace={} {flags}", rig.namespace());
    Guard::spawn(&mut command(&proxy.kubeconfig, args.trim_end()), "")
}

fn recorder_behind(rig: &Rig, proxy: &FaultyProxy) -> Guard {
    let recorder = start_recorder(rig, proxy, "");
    recorder.wait_until_ready();
    recorder
}

fn of_job(pod: Pod) -> Pod {
    pod.set(
        "/metadata/ownerReferences",
        json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "x", "uid": "x"}]),
    )
}

#[test]
fn pods_come_first_and_the_record_is_completed_when_events_return() {
    let rig = Rig::shared();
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

                let recorder = start_recorder(rig, &proxy, "--lines-only");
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
    let rig = Rig::shared();
    let proxy = FaultyProxy::start(&rig.cluster);
    proxy.fail(&["/events?"], Fault::Status(503));
    let _recorder = recorder_behind(&rig, &proxy);
    // The pauses double from 250 ms, so the eighth list comes after 31 s at the earliest.
    assert!(!within(Duration::from_secs(20), || proxy.count(&LIST_OF_EVENTS) >= 8));
    assert!(proxy.count(&LIST_OF_EVENTS) >= 3);
}

#[test]
fn a_job_that_could_not_be_read_is_not_said_to_be_absent() {
    let rig = Rig::shared();
    let proxy = FaultyProxy::start(&rig.cluster);
    proxy.fail(&["/jobs?"], Fault::Status(503));
    let output = command(&proxy.kubeconfig, "why job/x --exit-code").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(125), "{said}");
    assert!(said.contains("as far as is known, but jobs could not be read"), "{said}");
}

#[test]
fn a_question_and_a_recorder_each_list_events_once() {
    let rig = Rig::shared();
    let proxy = FaultyProxy::start(&rig.cluster);
    finish(&rig.cluster.admin, "x-1", &of_job(ended(3, 0)));
    for (asked, question) in ["why x-1", "why job/x", "why -A", "why x-1 --wait"].into_iter().enumerate() {
        run(&mut command(&proxy.kubeconfig, question));
        assert_eq!(proxy.count(&LIST_OF_EVENTS), asked + 1, "{question}");
    }
    rig.flush(&recorder_behind(&rig, &proxy));
    assert_eq!(proxy.count(&LIST_OF_EVENTS), 5);
}

#[test]
fn a_watch_of_pods_that_keeps_ending_in_an_error_is_reported_and_replaced_by_lists() {
    assert_lists_stand_in_for_the_watch(Fault::WatchError(500));
}

#[test]
fn so_is_one_that_is_always_refused() {
    assert_lists_stand_in_for_the_watch(Fault::Status(500));
}

fn assert_lists_stand_in_for_the_watch(fault: Fault) {
    let rig = Rig::shared();
    let admin = &rig.cluster.admin;
    let proxy = FaultyProxy::start(&rig.cluster);
    proxy.fail(&["/pods?", "watch=true"], fault);
    let pod = finish(admin, "work", &never().app(running()));
    let recorder = recorder_behind(&rig, &proxy);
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
fn a_watch_of_pods_that_always_expires_is_tried_ever_more_seldom_and_is_reported() {
    let rig = Rig::shared();
    thread::scope(|scope| {
        for fault in [Fault::WatchError(410), Fault::Status(410)] {
            let (rig, proxy) = (&rig, FaultyProxy::start(&rig.cluster));
            scope.spawn(move || {
                proxy.fail(&["/pods?", "watch=true"], fault);
                let recorder = start_recorder(rig, &proxy, "--lines-only");
                assert!(!within(Duration::from_secs(30), || proxy.count(&["/pods?"]) > 24));
                eventually("it says that it is failing", || {
                    recorder.admin("readyz").0 == 503
                        && recorder.metric("recorder_failing", &["watch"]) == 1.0
                });
                assert!(recorder.metric("recorder_gaps_total", &[]) > 0.0);
            });
        }
    });
}

#[test]
fn a_brief_pod_is_recorded_although_events_hang_when_the_recorder_starts() {
    let rig = Rig::shared();
    let (admin, proxy) = (&rig.cluster.admin, FaultyProxy::start(&rig.cluster));
    // More pods than the recorder reads ahead, so that its list has to wait.
    in_parallel(0..30, |number| drop(finish(admin, &format!("live-{number}"), &never().app(running()))));
    proxy.fail(&["/events?"], Fault::Slow(Duration::from_secs(300)));
    let _recorder = start_recorder(&rig, &proxy, "");
    eventually("it has asked for Events", || proxy.count(&LIST_OF_EVENTS) > 0);
    thread::sleep(Duration::from_secs(2));
    let pod = finish(admin, "brief", &never().app(running()));
    thread::sleep(Duration::from_secs(2));
    admin.write_status(&pod, &ended(3, 0).0["status"], "").ok();
    admin.delete(&path_of(&pod)).ok();
    rig.record_of(&pod, |spec| spec["exitCode"] == 3);
}

#[test]
fn the_canarys_label_hides_only_a_pod_that_was_never_scheduled() {
    let rig = Rig::shared();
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

    let rig = Rig::shared();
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
