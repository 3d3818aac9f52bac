//! The witness with its shipped rights, between a real API server and a fake container runtime.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use support::{
    api::{Api, path_of},
    control_plane::{ControlPlane, Options},
    eventually,
    guard::Guard,
    items,
    pki::write,
    process::isolated,
    story::*,
};
use tempfile::TempDir;

use crate::{
    BINARY,
    fake_runtime::{FakeRuntime, Kind},
    proto::EXITED,
};

/// One API server for the tests that run at the same time. It logs the witness's calls.
struct Cluster {
    control_plane: ControlPlane,
    as_witness: Api,
    kubeconfig: String,
    audit: TempDir,
}

impl Cluster {
    fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock();
        let cluster = running.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *running = Arc::downgrade(&cluster);
        cluster
    }

    fn start() -> Self {
        let (audit, mut options) = (tempfile::tempdir().unwrap(), Options::default());
        let rules = json!([{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]);
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
        options.flags.extend([
            format!("--audit-policy-file={}", write(audit.path(), "policy.json", policy.to_string())),
            format!("--audit-log-path={}/log", audit.path().display()),
        ]);
        let control_plane = ControlPlane::with(options);
        let (pod, token) = control_plane.install_witness();
        let witness = Api { token, ..control_plane.admin.clone() };
        eventually("it has its rights", || witness.get(&path_of(&pod)).is_ok());
        let kubeconfig = control_plane.kubeconfig(&witness.token, "default");
        Self { control_plane, as_witness: witness, kubeconfig, audit }
    }
}

/// A witness and its runtime.
struct Node {
    witness: Guard,
    runtime: FakeRuntime,
    admin: Api,
    cluster: Arc<Cluster>,
    _host: TempDir,
}

impl Node {
    fn containerd() -> Self {
        Self::start(Kind::Containerd, "run/containerd/containerd.sock")
    }

    /// The witness must find the socket by itself, under the host's root.
    fn start(kind: Kind, socket: &str) -> Self {
        Self::with(kind, socket, &[])
    }

    fn with(kind: Kind, socket: &str, args: &[&str]) -> Self {
        let cluster = Cluster::shared();
        let host = tempfile::tempdir().unwrap();
        let runtime = FakeRuntime::start(kind, &host.path().join(socket));
        let witness = start_witness(&cluster, &host, args);
        runtime.wait_until_followed();
        Self { witness, runtime, admin: cluster.control_plane.admin.clone(), cluster, _host: host }
    }

    /// A pod that is being deleted, whose container runs under this ID.
    fn deleting(&self, id: &str) -> Value {
        let pod = self.admin.stage(&always().deleting().app(running().set("/containerID", Value::Null)));
        self.runtime.run(id, &pod, 0);
        pod
    }

    /// A live pod whose container, `run1`, has just exited. It returns once the witness has read the pod.
    fn just_exited(&self, code: u8) -> Value {
        let pod = self.admin.stage(&never().app(running()));
        self.runtime.run("run1", &pod, 0);
        self.runtime.show_exit("run1", code.into(), if code == 0 { "Completed" } else { "Error" });
        self.runtime.send_exit("run1", code.into());
        eventually("it reads the pod", || self.reads_of(&pod) > 0);
        pod
    }

    fn reads_of(&self, pod: &Value) -> usize {
        let log = std::fs::read_to_string(self.cluster.audit.path().join("log")).unwrap();
        log.lines().filter(|line| line.contains("ResponseComplete") && line.contains(name(pod))).count()
    }

    fn condition(&self, pod: &Value) -> Option<Value> {
        let pod = self.admin.get(&path_of(pod)).ok();
        let mut conditions = items(&pod["status"]["conditions"]).iter();
        conditions.find(|condition| condition["type"] == "pod-status-guard.io/ExitWitnessed").map(only_exit)
    }

    fn events(&self, pod: &Value) -> Vec<Value> {
        let path =
            format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={}", name(pod));
        self.admin.list(&path).iter().map(only_exit).collect()
    }

    /// Waits for the pod's evidence, and returns that.
    #[track_caller]
    fn assert_stated(&self, pod: &Value, code: i32, reason: &str) -> Value {
        eventually("the exit is stated", || self.condition(pod).is_some());
        let exit = self.condition(pod).unwrap();
        assert_eq!((&exit["exitCode"], &exit["reason"]), (&code.into(), &reason.into()), "{exit}");
        exit
    }

    fn wait_for_count(&self, metric: &str, labels: &[&str], count: u8) {
        let counted = || self.witness.metric(&format!("witness_{metric}_total"), labels);
        eventually(&format!("{metric} reaches {count}"), || counted() >= count.into());
        assert_eq!(counted(), f64::from(count));
    }

    /// The witness finishes its writes before it stops, so what is missing after this was never sent.
    fn stop_witness(&mut self) {
        self.witness.process.signal("TERM");
        assert!(self.witness.process.wait().success());
    }
}

fn start_witness(cluster: &Cluster, host: &TempDir, args: &[&str]) -> Guard {
    let mut command = isolated(BINARY);
    command.env("KUBECONFIG", &cluster.kubeconfig);
    command.args(["witness", "--node-name=n1", "--admin-listen=127.0.0.1:0", "--host-root"]).arg(host.path());
    Guard::spawn(command.args(args), "")
}

fn name(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

/// The exit in a condition or an Event.
fn only_exit(holder: &Value) -> Value {
    let evidence: Value = holder["message"].as_str().unwrap().parse().unwrap();
    let [exit] = items(&evidence["exits"]) else { panic!("{evidence}") };
    exit.clone()
}

#[test]
fn an_exit_is_stated_whichever_of_its_event_and_cri_is_late() {
    let node = Node::containerd();
    let pod = node.deleting("run1");
    node.runtime.send_exit("run1", 3);
    node.runtime.show_exit("run1", 3, "Error");
    let mut wanted = evidence(1, 3);
    wanted["last"] = true.into();
    assert_eq!(node.assert_stated(&pod, 3, "Error"), wanted);

    let pod = node.deleting("cri-never-shows-it");
    node.runtime.send_exit("cri-never-shows-it", 4);
    assert_eq!(node.assert_stated(&pod, 4, "Error")["finishedAt"], wanted["finishedAt"]);

    // It exits while CRI is still being asked whether it has started.
    let pod = node.admin.stage(&never().failed().app(placeholder()));
    node.runtime.create("late-event", &pod, 0);
    node.runtime.show_exit("late-event", 5, "Error");
    node.assert_stated(&pod, 5, "Error");
    node.runtime.send_exit("late-event", 5);

    // Only its event shows that a 255 is real.
    let pod = node.deleting("real-255");
    node.runtime.show_exit("real-255", 255, "Error");
    node.runtime.send_exit("real-255", 255);
    node.assert_stated(&pod, 255, "Error");
    node.wait_for_count("exits", &[], 4);
}

#[test]
fn a_missing_event_is_made_up_for_by_the_next_list() {
    let node = Node::containerd();
    let pod = node.deleting("quiet");
    node.runtime.show_exit("quiet", 5, "Error");
    node.assert_stated(&pod, 5, "Error");
}

#[test]
fn repeated_events_and_the_exit_of_a_probe_add_nothing() {
    let node = Node::containerd();
    let pod = node.deleting("twice");
    node.runtime.send_exit_of("twice", "a-probe", 77, 1);
    node.runtime.send_exit("twice", 6);
    node.runtime.send_exit("twice", 6);
    // What containerd adds when the shim goes.
    node.runtime.send_exit_of("twice", "twice", 0, 137);
    node.runtime.show_exit("twice", 6, "Error");
    node.assert_stated(&pod, 6, "Error");
    node.runtime.send_exit("twice", 6);

    let later = node.deleting("later");
    node.runtime.send_exit("later", 7);
    node.assert_stated(&later, 7, "Error");
    node.wait_for_count("exits", &[], 2);
    node.wait_for_count("evidence", &[], 2);
}

#[test]
fn a_container_that_vanishes_keeps_its_code_and_the_runtime_logs_no_error() {
    let node = Node::containerd();
    node.runtime.send("/containers/create", "sandbox");
    let pod = node.deleting("gone");
    node.runtime.remove("gone");
    node.runtime.send_exit("gone", 8);
    node.runtime.send_exit("sandbox", 137);
    node.runtime.send("/containers/delete", "sandbox");
    node.assert_stated(&pod, 8, "Error");

    // One that is not ending is followed further, also after its removal.
    let live = node.just_exited(9);
    node.runtime.remove("run1");
    assert_eq!(node.assert_stated(&live, 9, "Error")["last"], Value::Null);
    node.wait_for_count("exits", &[], 2);
    assert_eq!(node.runtime.errors(), [""; 0]);
}

#[test]
fn an_oom_kill_keeps_its_reason_while_cri_lags() {
    let node = Node::containerd();
    let pod = node.deleting("still-running");
    node.runtime.change("still-running", |status| status.reason = "OOMKilled".to_owned());
    node.runtime.send_exit("still-running", 137);
    node.assert_stated(&pod, 137, "OOMKilled");

    let pod = node.deleting("removed");
    node.runtime.send("/tasks/oom", "removed");
    node.runtime.remove("removed");
    node.runtime.send_exit("removed", 137);
    node.assert_stated(&pod, 137, "OOMKilled");
}

#[test]
fn a_container_that_cannot_start_gives_the_runtimes_error() {
    let node = Node::containerd();
    let pod = node.admin.stage(&never().failed().app(placeholder()));
    node.runtime.create("absent", &pod, 0);
    node.runtime.change("absent", |status| status.message = "exec: no such file\x1b[2J".to_owned());
    node.runtime.show_exit("absent", 128, "StartError");
    let exit = node.assert_stated(&pod, 128, "StartError");
    let message = exit["message"].as_str().unwrap();
    assert!(message.starts_with("exec: no such file") && !message.contains('\x1b'), "{exit}");
    assert_eq!(exit["startedAt"], Value::Null);
}

#[test]
fn a_dead_shims_made_up_code_is_not_stated() {
    let mut node = Node::containerd();
    let pods = ["no-process", "disagrees"].map(|id| node.deleting(id));
    node.runtime.show_exit("no-process", 137, "Error");
    node.runtime.send_exit_of("no-process", "no-process", 0, 137);
    node.runtime.show_exit("disagrees", 255, "Error");
    node.runtime.send_exit("disagrees", 137);
    node.wait_for_count("dropped", &["not_real"], 2);
    node.stop_witness();
    assert_eq!(pods.map(|pod| node.condition(&pod)), [None, None]);
}

#[test]
fn a_restart_of_the_runtime_loses_no_exit_and_repeats_none() {
    let mut node = Node::start(Kind::Containerd, "run/k0s/containerd.sock");
    let [before, meanwhile, lost, after] =
        ["before", "meanwhile", "lost", "after"].map(|id| node.deleting(id));
    node.runtime.show_exit("before", 1, "Error");
    node.runtime.send_exit("before", 1);
    node.assert_stated(&before, 1, "Error");

    node.runtime.stop();
    eventually("it is not ready", || node.witness.admin("readyz").0 == 503);
    node.runtime.show_exit("meanwhile", 2, "Error");
    node.runtime.show_exit("lost", 255, "Unknown");
    node.runtime.listen();
    node.runtime.wait_until_followed();
    node.runtime.send_exit("after", 3);
    node.assert_stated(&meanwhile, 2, "Error");
    node.assert_stated(&after, 3, "Error");
    node.wait_for_count("dropped", &["not_real"], 1);
    node.wait_for_count("exits", &[], 4);
    assert_eq!((node.condition(&lost), node.witness.admin("readyz").0), (None, 200));
}

#[test]
fn a_healthy_pod_that_is_deleted_promptly_costs_no_write() {
    let mut node = Node::containerd();
    let pod = node.just_exited(0);
    // A kubelet writes the exit first, and the phase once it has stopped the sandbox.
    let before = node.reads_of(&pod);
    node.admin.write_status(&pod, &never().app(exit(0)).0["status"], "").ok();
    eventually("it reads the pod again", || node.reads_of(&pod) > before);
    node.admin.write_status(&pod, &never().succeeded().app(exit(0)).0["status"], "").ok();
    let deleted = node.admin.delete(&path_of(&pod)).ok();
    node.runtime.remove("run1");
    node.stop_witness();
    assert!(node.events(&pod).is_empty() && !deleted.to_string().contains("ExitWitnessed"));
}

#[test]
fn a_pod_that_goes_before_its_exit_is_reported_gets_an_event() {
    let node = Node::containerd();
    let force_delete = |pod| node.admin.delete(&(path_of(pod) + "?gracePeriodSeconds=0")).ok();
    let after_exit = node.just_exited(3);
    force_delete(&after_exit);

    let before_exit = node.admin.stage(&never().app(running()));
    node.runtime.run("forced", &before_exit, 0);
    force_delete(&before_exit);
    node.runtime.send_exit("forced", 4);

    node.wait_for_count("evidence", &["event"], 2);
    assert_eq!(node.events(&after_exit), [evidence(1, 3)]);
    assert_eq!(node.events(&before_exit)[0]["exitCode"], 4);
}

#[test]
fn with_no_right_to_list_or_watch_pods_it_states_what_the_kubelet_does_not() {
    let node = Node::start(Kind::Containerd, "run/k3s/containerd/containerd.sock");
    for query in ["", "?watch=true&timeoutSeconds=1"] {
        assert_eq!(node.cluster.as_witness.get(&format!("/api/v1/pods{query}")).code, 403);
    }
    let pod = node.just_exited(3);
    node.assert_stated(&pod, 3, "Error");
    assert_eq!(node.witness.metric("witness_api_errors_total", &[]), 0.0);
}

#[test]
fn cri_o_is_polled_and_its_codes_for_no_code_are_not_stated() {
    let mut node = Node::start(Kind::CriO, "run/crio/crio.sock");
    let [exited, killed, unknown, missed] =
        ["exited", "killed", "unknown", "missed"].map(|id| node.deleting(id));
    node.runtime.show_exit("exited", 3, "Error");
    node.runtime.show_exit("killed", 137, "OOMKilled");
    node.runtime.show_exit("unknown", -1, "Error");
    node.runtime.show_exit("missed", 255, "Error");
    assert_eq!(node.assert_stated(&exited, 3, "Error")["containerID"], "cri-o://exited");
    node.assert_stated(&killed, 137, "OOMKilled");
    node.wait_for_count("dropped", &["not_real"], 2);
    node.stop_witness();
    assert_eq!([unknown, missed].map(|pod| node.condition(&pod)), [None, None]);
    assert_eq!(node.runtime.errors(), [""; 0]);
}

/// `docs/witness.md` has the figures that this prints.
#[test]
fn cri_o_is_asked_less_while_no_container_exits() {
    const SECONDS: u32 = 8;
    let nodes = [&[][..], &["--poll"]].map(|args| Node::with(Kind::CriO, "run/crio/crio.sock", args));
    let calls_during = |second: &dyn Fn(u32)| {
        let before = nodes.each_ref().map(|node| node.runtime.calls());
        for number in 0..SECONDS {
            second(number);
            std::thread::sleep(Duration::from_secs(1));
        }
        [0, 1].map(|place| (nodes[place].runtime.calls() - before[place]) as f64 / f64::from(SECONDS))
    };
    (0..3).for_each(|_| nodes[0].runtime.wait_for_list());
    let idle = calls_during(&|_| {});
    let under_churn = calls_during(&|number| {
        for node in &nodes {
            let id = format!("run{number}");
            node.deleting(&id);
            node.runtime.show_exit(&id, 3, "Error");
        }
    });
    println!(
        "calls a second, by default and with --poll: idle {idle:?}, with one exit a second {under_churn:?}"
    );
    assert!(idle[0] * 4.0 < idle[1] && under_churn[0] < under_churn[1], "{idle:?} {under_churn:?}");
    nodes[0].wait_for_count("exits", &[], SECONDS as _);

    // An exit that leaves no file, as when conmon is killed, is still found.
    let pod = nodes[0].deleting("silent");
    nodes[0].runtime.change("silent", |status| {
        (status.state, status.exit_code, status.finished_at) = (EXITED, 4, status.started_at)
    });
    eventually("it is stated", || nodes[0].condition(&pod).is_some());
}

#[test]
fn cri_dockerd_has_whole_seconds_and_its_own_words_for_a_container_that_is_gone() {
    let mut node = Node::start(Kind::Docker, "run/cri-dockerd.sock");
    let retried = node.deleting("first");
    node.runtime.run("second", &retried, 1);
    node.runtime.show_exit("first", 1, "Error");
    node.wait_for_count("exits", &[], 1);

    node.deleting("gone");
    node.runtime.remove_after_listing("gone");
    node.runtime.show_exit("gone", 2, "Error");
    eventually("it has asked", || !node.runtime.errors().is_empty());
    (0..3).for_each(|_| node.runtime.wait_for_list());

    let last = node.deleting("earlier");
    node.runtime.run("last", &last, 1);
    node.runtime.show_exit("last", 3, "Error");
    assert_eq!(node.assert_stated(&last, 3, "Error")["last"], true);
    node.stop_witness();
    assert_eq!(node.condition(&retried), None, "a later run was created in the same second");
    assert_eq!(node.runtime.errors().len(), 1);
}

#[test]
fn a_socket_is_named_by_the_hosts_path_and_a_missing_one_is_told() {
    let (cluster, host) = (Cluster::shared(), tempfile::tempdir().unwrap());
    let _runtime = FakeRuntime::start(Kind::Containerd, &host.path().join("run/odd/cri.sock"));
    let unaided = start_witness(&cluster, &host, &[]);
    eventually("it says what is wrong", || unaided.admin("readyz").1.contains("found no runtime's socket"));

    std::os::unix::fs::symlink("/run/odd/cri.sock", host.path().join("run/link.sock")).unwrap();
    start_witness(&cluster, &host, &["--runtime-endpoint=unix:///run/link.sock"]).wait_until_ready();
}
