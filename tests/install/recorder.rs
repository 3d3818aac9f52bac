//! `record` against a real API server, with the rights that the chart gives it.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use support::{
    ANNOTATION,
    api::{Api, path_of},
    control_plane::ControlPlane,
    eventually,
    guard::{Guard, json_lines},
    manifests::render,
    process::{isolated, run},
    relay::Relay,
    story::*,
};

use crate::BINARY;

pub const RECORDS: &str = "/apis/pod-status-guard.io/v1alpha1/namespaces/default/podexits";
const ACCOUNT: &str = "pod-status-guard-recorder";

pub struct Rig {
    pub cluster: ControlPlane,
    kubeconfig: String,
}

impl Rig {
    /// A namespace of a shared cluster. Its recorders cover that namespace alone.
    pub fn shared() -> Self {
        Self::shared_as("recorder", || Self::alone().cluster)
    }

    pub fn shared_as(name: &'static str, start: impl FnOnce() -> ControlPlane) -> Self {
        let cluster = ControlPlane::shared(name, start);
        Self { kubeconfig: cluster.kubeconfig_of(ACCOUNT), cluster }
    }

    /// A cluster of the test's own, in which to change the recorder's rights or restart the API server.
    pub fn alone() -> Self {
        Self::on(ControlPlane::start(), "recorder.linesOnly=false")
    }

    pub fn on(cluster: ControlPlane, value: &str) -> Self {
        let alone = "--set=createNamespace=true,recorder.enabled=true,webhooks.mutating=false,webhooks.validating=false";
        let kubeconfig = cluster.install_for(&render(&[alone, "--set", value]), ACCOUNT);
        eventually("PodExits are served", || {
            value.contains("linesOnly=true") || cluster.admin.get(RECORDS).is_ok()
        });
        Self { cluster, kubeconfig }
    }

    pub fn namespace(&self) -> &str {
        &self.cluster.admin.namespace
    }

    /// Sends the calls of recorders that start after this through a relay.
    pub fn relay(&self, stall_after: u64) -> Relay {
        let target = self.cluster.admin.url.trim_start_matches("https://");
        let (relay, config) =
            (Relay::start(target, stall_after), std::fs::read_to_string(&self.kubeconfig).unwrap());
        std::fs::write(&self.kubeconfig, config.replace(target, &relay.address)).unwrap();
        relay
    }

    /// Has a recorder miss what `meanwhile` does, so that it has to list again.
    pub fn in_a_gap(&mut self, recorder: &Guard, meanwhile: impl FnOnce(&Self)) {
        recorder.process.signal("STOP");
        self.cluster.restart_api_server();
        meanwhile(self);
        finish(&self.cluster.admin, "zz-marker-of-a-gap", &never());
        self.cluster.restart_api_server();
        recorder.process.signal("CONT");
        self.flush(recorder);
    }

    pub fn recorder(&self, args: &[&str]) -> Guard {
        let mut command = isolated(BINARY);
        command.env("KUBECONFIG", &self.kubeconfig).args(["record", "--admin-listen=127.0.0.1:0"]).args(args);
        command.args(self.cluster.is_shared().then(|| format!("--namespace={}", self.namespace())));
        let recorder = Guard::spawn(&mut command, "");
        recorder.wait_until_ready();
        recorder
    }

    pub fn records(&self) -> Vec<Value> {
        self.cluster.admin.list(RECORDS)
    }

    pub fn recorded_pods(&self) -> Vec<String> {
        self.records()
            .iter()
            .map(|record| record["spec"]["pod"]["name"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Waits for the pod's record to be as described, and returns it.
    #[track_caller]
    pub fn record_of(&self, pod: &Value, is_final: impl Fn(&Value) -> bool) -> Value {
        let query = format!(
            "{RECORDS}?labelSelector=pod-status-guard.io/pod-uid={}",
            pod["metadata"]["uid"].as_str().unwrap()
        );
        let mut record = Value::Null;
        let found = support::within(std::time::Duration::from_secs(60), || {
            record = self.cluster.admin.list(&query).pop().unwrap_or_default();
            record.is_object() && is_final(&record["spec"])
        });
        assert!(found, "the record is {record}");
        record
    }

    /// The recorder has dealt with every earlier change once it has printed a later pod.
    pub fn flush(&self, recorder: &Guard) {
        static MARKERS: AtomicUsize = AtomicUsize::new(0);
        let name = format!("zz-marker-{}", MARKERS.fetch_add(1, Ordering::Relaxed));
        finish(&self.cluster.admin, &name, &ended(1, 0).label("recorded", "yes"));
        eventually("the marker is printed", || recorder.process.stdout().contains(&format!("\"{name}\"")));
        eventually("nothing is left to write", || recorder.metric("recorder_backlog", &[]) == 0.0);
    }
}

/// A Never pod that exited with this code so many seconds ago.
pub fn ended(code: i32, seconds_ago: i64) -> Pod {
    let finished = (Timestamp::now() - SignedDuration::from_secs(seconds_ago)).to_string();
    never()
        .phase(if code == 0 { "Succeeded" } else { "Failed" })
        .app(exit(code).set("/state/terminated/finishedAt", finished))
}

/// Creates the pod, and writes its status.
pub fn finish(api: &Api, name: &str, pod: &Pod) -> Value {
    let created = api.create(&pod.clone().set("/metadata/name", name).without("/metadata/uid").0);
    api.write_status(&created, &pod.0["status"], "").ok()
}

pub fn in_parallel(numbers: std::ops::Range<usize>, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(numbers.start);
    let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| numbers.contains(number));
    thread::scope(|scope| {
        (0..12).for_each(|_| drop(scope.spawn(|| std::iter::from_fn(claim).for_each(&work))))
    });
}

pub fn lines(recorder: &Guard) -> Vec<Value> {
    let mut lines = json_lines(&recorder.process.stdout());
    lines.retain(|line| !line.to_string().contains("zz-marker"));
    lines
}

pub fn evicted_event(api: &Api, pod: &Value) {
    let (name, uid) = (&pod["metadata"]["name"], &pod["metadata"]["uid"]);
    api.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "evicted-", "namespace": "default"},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": name, "uid": uid},
        "reason": "Evicted", "message": "Usage of EmptyDir volume exceeds the limit", "source": {"component": "kubelet"},
    }));
}

#[test]
fn a_pod_that_exits_3_and_is_deleted_at_once_leaves_a_record_that_can_be_found() {
    let rig = Rig::shared();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "nightly", "uid": "job-uid", "controller": true}]);
    let pod = (ended(3, 0).label("team", "data").set("/metadata/ownerReferences", owner))
        .set("/status/containerStatuses/0/state/terminated/message", "x".repeat(4000))
        .annotate(ANNOTATION, r#"{"v":1,"corrections":[{"rule":"exit-dropped","container":"app"}]}"#);
    let first = finish(admin, "step", &pod);
    admin.delete(&path_of(&first)).ok();
    let second = finish(admin, "step", &ended(0, 0));

    let record = rig.record_of(&first, |_| true);
    let spec = &record["spec"];
    assert_eq!(
        json!([spec["result"], spec["cause"], spec["exitCode"], spec["exit"], spec["node"]]),
        json!(["Failed", "Error", 3, "Real", "n1"])
    );
    assert_eq!(spec["corrections"], json!([{"rule": "exit-dropped", "container": "app"}]));
    assert_eq!(spec["containers"][0]["message"].as_str().unwrap().len(), 1024);
    assert_eq!(rig.record_of(&second, |_| true)["spec"]["cause"], "Completed");
    assert!(second["metadata"]["finalizers"].is_null() && record["metadata"]["ownerReferences"].is_null());

    let found = |selector| admin.list(&format!("{RECORDS}?labelSelector={selector}")).len();
    let selectors = [
        "team=data",
        "pod-status-guard.io/owner-name=nightly",
        "pod-status-guard.io/owner-uid=job-uid",
        "pod-status-guard.io/pod-name=step",
    ];
    assert_eq!(selectors.map(found), [1, 1, 1, 2]);
    let table = run(rig.cluster.kubectl().args(["get", "podexits", "-l", "team=data"]))
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        table.starts_with("NAME POD RESULT CAUSE EXIT CODE EXIT NODE AGE")
            && table.contains("step Failed Error 3 Real n1"),
        "{table}"
    );

    rig.flush(&recorder);
    // Its one run would only repeat the container's own fields.
    let printed = Pod(spec.clone()).without("/containers/0/runs").0;
    assert_eq!(lines(&recorder).iter().filter(|line| line["spec"] == printed).count(), 1);
    assert_eq!((lines(&recorder).len(), recorder.metric("pod_exits_total", &["Completed"])), (2, 1.0));
}

#[test]
fn a_record_improves_and_never_loses_what_it_knew() {
    let rig = Rig::shared();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    let pod = finish(admin, "lost", &always().failed().app(placeholder().after(exit(2))));
    let container = rig.record_of(&pod, |_| true)["spec"]["containers"][0].take();
    assert_eq!(
        json!([container["exit"], container["exitCode"], container["lastRealExit"]["exitCode"]]),
        json!(["Unknown", null, 2])
    );

    admin.write_status(&pod, &always().failed().app(exit(9)).0["status"], "").ok();
    let improved = rig.record_of(&pod, |spec| spec["exitCode"] == 9 && spec["cause"] == "Error");
    admin.write_status(&pod, &json!({"phase": "Failed", "reason": "NodeAffinity"}), "").ok();
    admin.write_status(&pod, &json!({"phase": "Succeeded"}), "").ok();
    admin.delete(&path_of(&pod)).ok();
    rig.flush(&recorder);
    assert_eq!(rig.record_of(&pod, |_| true), improved);

    let pod = finish(admin, "hog", &ended(0, 0));
    admin.delete(&path_of(&pod)).ok();
    rig.record_of(&pod, |spec| spec["cause"] == "Completed");
    evicted_event(admin, &pod);
    rig.record_of(&pod, |spec| {
        spec["cause"] == "Evicted" && spec["detail"] == "StorageLimitExceeded" && spec["exitCode"] == 0
    });
}

#[test]
fn the_api_server_takes_the_records_of_the_longest_name_and_of_300_containers() {
    let rig = Rig::shared();
    let _recorder = rig.recorder(&[]);
    let long_name = format!("{}.{}", "a".repeat(62), "b".repeat(190));
    let crowd = never().failed().crowded(300, &exit(0)).container("c0299", exit(4));
    for (name, pod) in [(&*long_name, ended(4, 0)), ("crowd", crowd)] {
        rig.record_of(&finish(&rig.cluster.admin, name, &pod), |spec| spec["exitCode"] == 4);
    }
}

#[test]
fn a_force_delete_and_the_eviction_api_are_recorded() {
    let rig = Rig::shared();
    let (admin, _recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    let [forced, evicted] = ["forced", "evicted"].map(|name| finish(admin, name, &always().app(running())));
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "evicted"}});
    admin.send("POST", &(path_of(&evicted) + "/eviction"), &eviction).ok();
    for (pod, cause) in [(forced, "Deleted"), (evicted, "Evicted")] {
        admin.delete(&(path_of(&pod) + "?gracePeriodSeconds=0")).ok();
        rig.record_of(&pod, |spec| {
            spec["cause"] == cause && spec["phase"] == "Running" && spec["exit"] == "Unknown"
        });
    }
}

#[test]
fn two_thousand_pods_leave_two_thousand_records_through_a_kill_and_a_restart() {
    let mut rig = Rig::alone();
    let code = |number: usize| (number % 200) as i32;
    let churn = |rig: &Rig, numbers, delete: bool| {
        in_parallel(numbers, |number| {
            let pod = finish(&rig.cluster.admin, &format!("pod-{number}"), &ended(code(number), 0));
            delete.then(|| rig.cluster.admin.delete(&path_of(&pod)).ok());
        });
    };
    let assert_recorded = |rig: &Rig, recorder: &Guard, count: usize| {
        eventually("all are recorded", || recorder.metric("recorder_records", &[]) >= count as f64);
        let records = rig.records();
        let actual: BTreeMap<_, _> = records
            .iter()
            .map(|record| {
                (
                    record["spec"]["pod"]["name"].as_str().unwrap().to_owned(),
                    record["spec"]["exitCode"].clone(),
                )
            })
            .collect();
        assert_eq!(records.len(), count);
        assert!(actual == (0..count).map(|number| (format!("pod-{number}"), json!(code(number)))).collect());
        assert!(records.iter().all(|record| record["spec"]["cause"]
            == if record["spec"]["exitCode"] == 0 { "Completed" } else { "Error" }));
    };
    let survivor = rig.recorder(&[]);
    churn(&rig, 0..600, true);
    assert_recorded(&rig, &survivor, 600);

    let victim = rig.recorder(&[]);
    thread::scope(|scope| {
        scope.spawn(|| churn(&rig, 600..1400, true));
        eventually("half are recorded", || survivor.metric("recorder_records", &[]) >= 1000.0);
        victim.process.signal("KILL");
    });
    assert_recorded(&rig, &survivor, 1400);

    churn(&rig, 1400..1700, false);
    rig.cluster.restart_api_server();
    churn(&rig, 1700..1990, false);
    assert_recorded(&rig, &survivor, 1990);

    drop(survivor);
    churn(&rig, 1990..2000, false);
    let successor = rig.recorder(&[]);
    assert_recorded(&rig, &successor, 2000);
    eventually("it prints those that it found", || lines(&successor).len() == 10);
}

#[test]
fn lines_alone_need_no_custom_resource() {
    let rig = Rig::on(ControlPlane::start(), "recorder.linesOnly=true");
    let (admin, mut recorder) = (&rig.cluster.admin, rig.recorder(&["--lines-only"]));
    assert_eq!(admin.get(RECORDS).code, 404);
    let (failed, stopped) =
        (finish(admin, "failed", &ended(3, 0)), finish(admin, "stopped", &never().app(running())));
    admin.delete(&path_of(&failed)).ok();
    admin.delete(&path_of(&stopped)).ok();
    admin.write_status(&stopped, &ended(143, 0).0["status"], "").ok();
    rig.flush(&recorder);
    admin.delete(&(path_of(&stopped) + "?gracePeriodSeconds=0")).ok();
    rig.flush(&recorder);

    let mut said: Vec<_> = lines(&recorder)
        .iter()
        .map(|line| format!("{} {}", line["spec"]["cause"], line["spec"]["exitCode"]))
        .collect();
    said.sort();
    assert_eq!(said, [r#""Deleted" 143"#, r#""Error" 3"#]);
    recorder.process.signal("TERM");
    assert_eq!(recorder.process.wait().code(), Some(0));
}
