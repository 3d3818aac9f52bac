//! What must not stop the recorder, or make it lose a record.

use std::process::Output;

use serde_json::{Value, json};
use support::{
    api::{Api, path_of},
    control_plane::{ControlPlane, Options},
    eventually,
    guard::{Guard, sum_of},
    process::{free_port, isolated, run},
    scenario::whole_event,
    story::*,
};

use crate::{
    BINARY,
    recorder::{RECORDS, Rig, ended, evicted_event, finish, in_parallel, lines},
};

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/podexits.pod-status-guard.io";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/pod-status-guard-recorder";
const END_OF_TIME: &str = "9999-12-31T23:59:59Z";

fn in_namespace(namespace: &str) -> Pod {
    ended(1, 0).set("/metadata/namespace", namespace)
}

fn count_in(rig: &Rig, namespace: &str) -> usize {
    rig.cluster.admin.list(&RECORDS.replace("default", namespace)).len()
}

/// As a newer release would: its definition admits fields and causes that this one does not know.
fn loosen_the_definition(api: &Api) {
    let mut definition = api.get(CRD).ok();
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    api.send("PUT", CRD, &definition).ok();
}

fn change_record(api: &Api, record: &Value, change: impl Fn(Pod) -> Pod) -> Value {
    let mut stored = Value::Null;
    eventually("the change is stored whole", || {
        let changed = change(Pod(api.get(&path_of(record)).ok())).0;
        stored = api.send("PUT", &path_of(record), &changed).body;
        stored["spec"] == changed["spec"]
    });
    stored
}

#[test]
fn an_object_that_cannot_be_read_is_named_and_stops_nothing() {
    let rig = Rig::alone();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    let pod = finish(admin, "newer", &ended(1, 0));
    let record = rig.record_of(&pod, |_| true);
    drop(recorder);
    loosen_the_definition(admin);
    let newer = change_record(admin, &record, |record| record.set("/spec/cause", "Sunspots"));
    let evicted = json!({"source": "kubelet", "reason": "Evicted", "message": "late"});
    let dated = Pod(whole_event(&pod, &evicted, jiff::Timestamp::now(), 0));
    admin.create(&dated.set("/lastTimestamp", END_OF_TIME).set("/metadata/name", "poison").0);
    let far = finish(
        admin,
        "far",
        &ended(7, 0).set("/status/containerStatuses/0/state/terminated/finishedAt", END_OF_TIME),
    );

    let recorder = rig.recorder(&[]);
    rig.flush(&recorder);
    assert_eq!(rig.record_of(&far, |_| true)["spec"]["exitCode"], 7);
    assert_eq!(admin.get(&path_of(&record)).ok(), newer);
    let skipped = recorder.logged("skipped an object that cannot be read");
    let mut named: Vec<_> = skipped.iter().map(|line| line["object"].as_str().unwrap()).collect();
    named.sort_unstable();
    assert_eq!(
        named,
        [&format!("default/{}", record["metadata"]["name"].as_str().unwrap()), "default/poison"]
    );
    assert_eq!(recorder.metric("recorder_unreadable_total", &[]), 2.0);
}

#[test]
fn an_update_keeps_what_a_newer_release_wrote() {
    let rig = Rig::alone();
    let (admin, _recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    loosen_the_definition(admin);
    let pod = finish(admin, "hog", &ended(0, 0));
    change_record(admin, &rig.record_of(&pod, |_| true), |record| {
        record.set("/spec/mood", "grim").set("/spec/containers/0/peak", 5).annotate("note", "mine")
    });
    evicted_event(admin, &pod);
    let record = rig.record_of(&pod, |spec| spec["cause"] == "Evicted");
    let kept = [
        &record["spec"]["mood"],
        &record["spec"]["containers"][0]["peak"],
        &record["metadata"]["annotations"]["note"],
    ];
    assert_eq!(json!(kept), json!(["grim", 5, "mine"]));
}

#[test]
fn a_recorder_deletes_only_its_own_records() {
    let rig = Rig::alone();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    in_parallel(0..20, |number| drop(finish(admin, &format!("pod-{number}"), &in_namespace("kube-public"))));
    eventually("all are recorded", || count_in(&rig, "kube-public") == 20);
    drop(recorder);
    for scope in ["--namespace=default", "--exclude-namespace=kube-public", "--selector=recorded=yes"] {
        let recorder = rig.recorder(&[scope, "--retention=2s", "--max-records=1"]);
        rig.flush(&recorder);
        eventually("its own have expired", || count_in(&rig, "default") == 0);
        assert_eq!(count_in(&rig, "kube-public"), 20, "{scope}");
    }
}

fn take_away(api: &Api, verb: &str) -> Value {
    let rules = api.get(ROLE).ok()["rules"].take();
    let fewer: Value = rules.to_string().replace(&format!("\"{verb}\""), "\"get\"").parse().unwrap();
    api.send("PATCH", ROLE, &json!({"rules": fewer})).ok();
    rules
}

#[track_caller]
fn assert_reported(recorder: &Guard, operation: &str, cause: &str) {
    eventually("the failure has lasted", || recorder.metric("recorder_failing", &[operation]) > 0.0);
    let is_logged = || {
        recorder
            .logged("calls keep failing")
            .iter()
            .any(|line| line["error"].as_str().unwrap().contains(cause))
    };
    eventually("it is logged with its cause", is_logged);
    assert!(
        recorder.admin("readyz").1.contains(cause)
            && recorder.metric("recorder_errors_total", &[operation]) > 0.0
    );
}

fn doctor(rig: &Rig) -> Output {
    isolated(BINARY)
        .env("KUBECONFIG", rig.cluster.kubeconfig("admin", "default"))
        .arg("doctor")
        .output()
        .unwrap()
}

#[test]
fn without_the_right_to_create_lines_go_on_and_the_failure_is_loud() {
    let rig = Rig::alone();
    let admin = &rig.cluster.admin;
    let rules = take_away(admin, "create");
    let (mut stopped, patient) = (rig.recorder(&[]), rig.recorder(&[]));
    in_parallel(0..40, |number| {
        drop(admin.delete(&path_of(&finish(admin, &format!("pod-{number}"), &ended(1, 0)))))
    });
    eventually("every line is printed", || lines(&stopped).len() == 40);
    assert_reported(&stopped, "write", "cannot create resource");
    assert_eq!(stopped.admin("readyz").0, 503);
    let said = String::from_utf8(doctor(&rig).stdout).unwrap();
    assert!(said.contains("may not create podexits") && said.contains("has no ready replica"), "{said}");
    stopped.process.signal("TERM");
    assert_eq!(stopped.process.wait().code(), Some(1));
    assert!(stopped.process.stderr().contains("40 records not written"));

    admin.send("PATCH", ROLE, &json!({"rules": rules})).ok();
    eventually("the records are written after all", || rig.records().len() == 40);
    patient.wait_until_ready();
    let deployment = "/apis/apps/v1/namespaces/pod-status-guard/deployments/pod-status-guard-recorder/status";
    admin.send("PATCH", deployment, &json!({"status": {"replicas": 1, "readyReplicas": 1}})).ok();
    assert!(doctor(&rig).status.success());
}

#[test]
fn without_the_right_to_delete_the_store_stays_bounded_and_the_failure_is_loud() {
    let rig = Rig::alone();
    take_away(&rig.cluster.admin, "delete");
    let recorder = rig.recorder(&["--max-records=5"]);
    in_parallel(0..200, |number| drop(finish(&rig.cluster.admin, &format!("pod-{number}"), &ended(1, 0))));
    eventually("every line is printed", || lines(&recorder).len() == 200);
    assert_reported(&recorder, "delete", "cannot delete resource");
    assert!(rig.records().len() < 200 && recorder.metric("recorder_backlog", &[]) > 0.0);
}

#[test]
fn another_webhooks_failure_in_one_namespace_holds_up_no_other() {
    let rig = Rig::alone();
    let admin = &rig.cluster.admin;
    let registration = admin.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "broken"},
        "webhooks": [{
            "name": "broken.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-public"}},
            "rules": [{"apiGroups": ["pod-status-guard.io", ""], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["podexits", "secrets"]}],
        }],
    }));
    let probe = json!({"metadata": {"generateName": "probe-"}});
    eventually("it is called", || {
        admin.send("POST", "/api/v1/namespaces/kube-public/secrets", &probe).code == 500
    });
    let recorder = rig.recorder(&[]);
    in_parallel(0..40, |number| drop(finish(admin, &format!("pod-{number}"), &in_namespace("kube-public"))));
    rig.record_of(&finish(admin, "elsewhere", &ended(1, 0)), |_| true);
    assert_reported(&recorder, "write", "failed calling webhook");
    admin.delete(&path_of(&registration)).ok();
    eventually("the records are written after all", || count_in(&rig, "kube-public") == 40);
}

#[test]
fn a_refused_record_takes_no_room_and_a_noisy_namespace_evicts_its_own() {
    let rig = Rig::shared();
    let (admin, noisy) = (&rig.cluster.admin, rig.cluster.new_namespace());
    let recorder = rig.recorder(&["--max-records=30", "--namespace", &noisy]);
    let none = json!({"count/podexits.pod-status-guard.io": "0"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none", "namespace": noisy}, "spec": {"hard": none}});
    let quota = path_of(&admin.create(&quota));
    admin.send("PATCH", &format!("{quota}/status"), &json!({"status": {"hard": none, "used": none}})).ok();
    in_parallel(0..10, |number| drop(finish(admin, &format!("quiet-{number}"), &ended(1, 60))));
    eventually("the quiet ones are recorded", || count_in(&rig, "default") == 10);
    in_parallel(0..40, |number| drop(finish(admin, &format!("noisy-{number}"), &in_namespace(&noisy))));
    assert_reported(&recorder, "write", "exceeded quota");
    assert_eq!((recorder.admin("readyz").0, count_in(&rig, "default"), count_in(&rig, &noisy)), (200, 10, 0));

    admin.delete(&format!("/api/v1/namespaces/{noisy}/pods/noisy-0")).ok();
    admin.delete(&quota).ok();
    eventually("the store is full", || {
        recorder.metric("recorder_backlog", &[]) == 0.0 && count_in(&rig, &noisy) == 20
    });
    assert_eq!(count_in(&rig, "default"), 10);
}

#[test]
fn a_record_that_is_refused_until_its_pod_is_gone_is_counted_as_dropped() {
    let rig = Rig::shared();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    let quota = json!({"hard": {"count/podexits.pod-status-guard.io": "0"}});
    let created = admin.create(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none", "namespace": "default"}, "spec": quota}));
    admin.send("PATCH", &format!("{}/status", path_of(&created)), &json!({"status": quota})).ok();
    admin.delete(&path_of(&finish(admin, "refused", &ended(1, 0)))).ok();
    eventually("it is dropped", || recorder.metric("recorder_dropped_total", &["refused"]) == 1.0);
    eventually("that is logged", || recorder.logged("a record or its line was dropped").len() == 1);
}

#[test]
fn a_rerun_does_not_erase_a_real_exit() {
    let rig = Rig::shared();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    let pod = finish(admin, "rerun", &never().failed().app(exit(137).reason("OOMKilled")));
    rig.record_of(&pod, |_| true);
    admin.write_status(&pod, &never().failed().app(exit(0).run(2)).0["status"], "").ok();
    rig.flush(&recorder);
    let spec = rig.record_of(&pod, |_| true)["spec"].take();
    assert_eq!(json!([spec["cause"], spec["exitCode"]]), json!(["OutOfMemory", 137]));
}

#[test]
fn a_nodes_clock_decides_neither_what_is_recorded_nor_what_is_kept() {
    let rig = Rig::shared();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&["--retention=1h", "--max-records=2"]));
    let year = 365 * 86_400;
    for (name, seconds_ago) in [("ahead-1", -year), ("ahead-2", -year), ("behind", year), ("right", 0)] {
        rig.record_of(&finish(admin, name, &ended(1, seconds_ago)), |_| true);
    }
    eventually("the latest two are left", || rig.recorded_pods() == ["behind", "right"]);
    assert_eq!(lines(&recorder).len(), 4);
}

#[test]
fn a_pod_with_thousands_of_labels_and_control_characters_leaves_a_small_printable_record() {
    let rig = Rig::shared();
    let _recorder = rig.recorder(&[]);
    let labels: serde_json::Map<_, _> =
        (0..4000).map(|number| (format!("label-{number:050}"), "x".repeat(40).into())).collect();
    let noisy = ended(1, 0)
        .set("/status/containerStatuses/0/state/terminated/message", "a\u{0}\u{1b}[2J\u{7f}\u{85}\u{ffff}b");
    let pod = finish(&rig.cluster.admin, "noisy", &noisy.set("/metadata/labels", labels));
    assert!(rig.record_of(&pod, |_| true).to_string().len() < 32 << 10);
    assert!(run(rig.cluster.kubectl().args(["get", "podexits", "-o", "yaml"])).contains(r"\u{1b}[2J"));
}

#[test]
fn a_list_that_goes_silent_is_begun_again() {
    let rig = Rig::shared();
    in_parallel(0..100, |number| drop(finish(&rig.cluster.admin, &format!("pod-{number}"), &ended(1, 0))));
    let _relay = rig.relay(50_000);
    let recorder = rig.recorder(&[]);
    eventually("all are recorded", || rig.records().len() == 100);
    assert_eq!((lines(&recorder).len(), recorder.metric("recorder_errors_total", &["watch"])), (100, 1.0));
}

#[test]
fn an_expired_watch_of_events_is_no_error() {
    let mut options = Options::default();
    options.flags.push("--etcd-compaction-interval=1s".to_owned());
    let rig = Rig::on(ControlPlane::with(options), "recorder.linesOnly=false");
    let (admin, relay, recorder) = (&rig.cluster.admin, rig.relay(u64::MAX), rig.recorder(&[]));
    let version = admin.get("/api/v1/events").ok()["metadata"]["resourceVersion"].take();
    let mut number = 0;
    eventually("etcd has forgotten where the watches began", || {
        number += 1;
        admin.create_namespace(&format!("time-passes-{number}"), json!({}));
        admin
            .get(&format!(
                "/api/v1/events?resourceVersionMatch=Exact&resourceVersion={}",
                version.as_str().unwrap()
            ))
            .code
            == 410
    });
    rig.flush(&recorder);
    let lists = || {
        sum_of(
            admin.get("/metrics").ok().as_str().unwrap(),
            "apiserver_request_total",
            &["\"events\"", "LIST"],
        )
    };
    let lists_before = lists();
    let watches_of_events = 1.0;
    relay.cut();
    eventually("Events are listed again", || lists() >= lists_before + watches_of_events);
    // One for each broken connection: those of Events, and of pods, Jobs and records.
    assert!(recorder.metric("recorder_errors_total", &["watch"]) <= watches_of_events + 3.0);
}

#[test]
fn a_gap_is_logged_and_counted_and_what_was_known_is_recorded() {
    let mut rig = Rig::alone();
    let recorder = rig.recorder(&[]);
    let pod = finish(&rig.cluster.admin, "gone", &always().app(running().run(2).after(exit(3))));
    rig.flush(&recorder);
    rig.in_a_gap(&recorder, |rig| {
        drop(rig.cluster.admin.delete(&(path_of(&pod) + "?gracePeriodSeconds=0")).ok())
    });
    let spec = rig.record_of(&pod, |_| true)["spec"].take();
    assert_eq!(
        json!([spec["cause"], spec["detail"], spec["exitCode"]]),
        json!(["Unknown", "EndNotSeen", null])
    );
    assert_eq!(recorder.metric("recorder_gaps_total", &[]), 1.0);
    assert!(recorder.process.stderr().contains("may have been missed"));
}
