//! What a real API server's audit log shows: who deleted a pod, and what `why` and the recorder ask for.

use std::{path::PathBuf, sync::LazyLock};

use jiff::Timestamp;
use serde_json::{Value, json};
use support::{
    api::{Api, path_of},
    control_plane::{ControlPlane, Options},
    eventually,
    guard::json_lines,
    pki::write,
    process::{Process, isolated, run},
    story::*,
};

use crate::{
    controllers::{evict, finish_pod, pod_path, start_pod},
    recorder::{Rig, ended, finish},
    why::{ask, viewer},
};

static LOG: LazyLock<PathBuf> =
    LazyLock::new(|| PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("audit.log"));

fn audited() -> Rig {
    Rig::shared_as("audited", || {
        let resources = json!([{"group": "", "resources": ["pods", "pods/*", "events", "nodes"]}, {"group": "batch"}, {"group": "pod-status-guard.io"}]);
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata", "resources": resources}]});
        std::fs::write(&*LOG, "").unwrap();
        let mut options = Options::default();
        options.flags.extend([
            format!(
                "--audit-policy-file={}",
                write(LOG.parent().unwrap(), "audit-policy.json", policy.to_string())
            ),
            format!("--audit-log-path={}", LOG.display()),
        ]);
        Rig::on(ControlPlane::with(options), "recorder.linesOnly=false").cluster
    })
}

/// The whole lines of the log so far.
fn log() -> String {
    let log = std::fs::read_to_string(&*LOG).unwrap();
    log[..log.rfind('\n').map_or(0, |end| end + 1)].to_owned()
}

/// The URIs of the calls that have all of these in their audit event. Each is logged before it is answered.
fn calls_with(words: &[&str]) -> Vec<String> {
    let log = log();
    let received = log
        .lines()
        .filter(|line| line.contains("RequestReceived") && words.iter().all(|word| line.contains(word)));
    received
        .map(|line| {
            json_lines(line)[0]["requestURI"].as_str().unwrap().replace("%3D", "=").replace("%2C", ",")
        })
        .collect()
}

fn start(admin: &Api, name: &str, node: &str) -> Value {
    let pod = always().set("/metadata", json!({"name": name, "namespace": "default"})).label("app", name);
    start_pod(admin, &admin.create(&pod.set("/spec/nodeName", node).0))
}

/// Does what its kubelet does with a pod that is being deleted.
fn stop(rig: &Rig, pod: &Value) {
    let ControlPlane { admin, node, .. } = &rig.cluster;
    eventually("it is being deleted", || {
        admin.get(&pod_path(pod)).ok()["metadata"]["deletionTimestamp"].is_string()
    });
    finish_pod(admin, pod, 143);
    let deleter = if pod["spec"]["nodeName"] == "n1" { node } else { admin };
    deleter.delete(&format!("{}?gracePeriodSeconds=0", pod_path(pod))).ok();
}

#[test]
fn the_log_names_who_deleted_a_pod_and_nobody_who_was_refused() {
    let rig = audited();
    let (cluster, admin, _recorder) = (&rig.cluster, &rig.cluster.admin, rig.recorder(&[]));
    let controllers = "replicaset-controller";
    let _controllers =
        Process::spawn(cluster.controller_manager(controllers).arg("--use-service-account-credentials"));
    admin.create_node("n1", json!({}));
    let as_user = |user: &str, line: &str| {
        let mut kubectl = cluster.kubectl();
        kubectl
            .args([&format!("--as={user}"), "--as-group=system:authenticated"])
            .args((user != "eve").then_some("--as-group=system:masters"));
        kubectl.args(line.split(' ')).output().unwrap().status.success()
    };
    let [deleted, drained, collected, refused] =
        ["deleted", "drained", "collected", "refused"].map(|name| start(admin, name, "n1"));
    let template = json!({"metadata": {"labels": {"app": "scaled"}}, "spec": always().0["spec"]});
    let set = admin.create(&json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "scaled", "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": "scaled"}}, "template": template},
    }));
    let of_set = || admin.list("/api/v1/namespaces/default/pods?labelSelector=app%3Dscaled").pop();
    eventually("the ReplicaSet has its pod", || of_set().is_some());
    let scaled = start_pod(admin, &of_set().unwrap());

    assert!(!as_user("eve", "delete pod deleted refused --wait=false"));
    assert!(as_user("ann", "delete pod deleted --wait=false"));
    let mut drain = cluster.kubectl();
    let _drain = Process::spawn(drain.args([
        "--as=bob",
        "--as-group=system:masters",
        "drain",
        "n1",
        "--force",
        "--pod-selector=app=drained",
    ]));
    assert!(as_user(
        "cyd",
        &format!("delete --raw /api/v1/namespaces/{}/pods?labelSelector=app%3Dcollected", rig.namespace())
    ));
    admin.send("PATCH", &path_of(&set), &json!({"spec": {"replicas": 0}})).ok();
    [&deleted, &drained, &collected, &scaled].into_iter().for_each(|pod| stop(&rig, pod));
    // Its kubelet deletes it, which is all that the log has beside the refusal.
    cluster.node.delete(&format!("{}?gracePeriodSeconds=0", pod_path(&refused))).ok();

    for (pod, expected) in [
        (&deleted, Some("ann (impersonated by admin) deleted it (delete)")),
        (&drained, Some("bob (impersonated by admin) evicted it (create pods/eviction)")),
        (&collected, Some("cyd (impersonated by admin) deleted it with others (deletecollection)")),
        (&scaled, Some("system:serviceaccount:kube-system:replicaset-controller deleted it (delete)")),
        (&refused, None),
    ] {
        let record = write(cluster.folder(), "record.json", rig.record_of(pod, |_| true).to_string());
        let log = write(cluster.folder(), "audit.log", log());
        let (_, text, warnings) = ask("", &format!("-f {record} -f {log}"));
        let named = text
            .lines()
            .next()
            .unwrap()
            .split_once("The audit log says that ")
            .map(|(_, rest)| rest.trim_end_matches('.'));
        assert_eq!((named, &*warnings), (expected, ""), "{text}");
    }

    // With no log at hand, the answer has the line that searches one.
    let text = ask(&cluster.kubeconfig("admin", "default"), "deleted").1;
    let search = text.lines().find(|line| line.contains("jq <audit.log")).unwrap();
    let jq = support::process::tool("jq", "jq");
    let found = run(isolated("bash")
        .current_dir(cluster.folder())
        .args(["-c", &search.replacen("jq", jq.to_str().unwrap(), 1)]));
    assert!(found.contains("\"ann\"") && !found.contains("eve\""), "{found}");
}

#[test]
fn a_nodes_events_are_asked_for_once_and_only_for_an_interruption() {
    let rig = audited();
    let (admin, as_viewer, recorder) = (&rig.cluster.admin, viewer(&rig.cluster), rig.recorder(&[]));
    let pods: Vec<_> = (0..5).map(|number| start(admin, &format!("spot-{number}"), "spot")).collect();
    start(admin, "elsewhere", "other");
    Api { namespace: "default".to_owned(), ..admin.clone() }.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "spot", "namespace": "default"},
        "involvedObject": {"kind": "Node", "name": "spot"}, "reason": "SpotInterrupted", "source": {"component": "karpenter"},
        "lastTimestamp": Timestamp::now(),
    }));
    for pod in &pods {
        evict(admin, pod);
        stop(&rig, pod);
    }
    pods.iter().for_each(|pod| {
        drop(rig.record_of(pod, |spec| spec["nodeEvents"][0]["reason"] == "SpotInterrupted"))
    });
    assert_eq!(calls_with(&["recorder", "involvedObject.name%3Dspot"]).len(), 1);
    let own_events = format!("namespaces/{}/events", rig.namespace());
    eventually("it watches Events", || calls_with(&["recorder", &own_events, "\"watch\""]).len() == 1);
    drop(recorder);

    // The Node never was, so this is an answer from records and Events.
    let as_admin = rig.cluster.kubeconfig("admin", "default");
    let text = ask(&as_admin, "node/spot").1;
    assert!(
        text.starts_with("Node spot is gone. 5 pods ended there") && !text.contains("elsewhere"),
        "{text}"
    );

    // With no recorder, `why` asks for itself. A viewer of one namespace may not, and gets the answer without a warning.
    let unrecorded = start(admin, "unrecorded", "spot");
    evict(admin, &unrecorded);
    finish_pod(admin, &unrecorded, 143);
    let event = Api { namespace: "default".to_owned(), ..admin.clone() };
    event
        .send("PATCH", "/api/v1/namespaces/default/events/spot", &json!({"lastTimestamp": Timestamp::now()}))
        .ok();
    assert!(
        ask(&as_admin, "unrecorded").1.lines().next().unwrap().contains("karpenter reported SpotInterrupted")
    );
    let (_, text, warnings) = ask(&as_viewer, "unrecorded");
    assert!(
        text.contains("was interrupted") && !text.contains("Spot") && warnings.is_empty(),
        "{text}{warnings}"
    );

    finish(admin, "fine", &ended(0, 0));
    let viewer_calls = || calls_with(&[&format!("serviceaccount:{}:viewer", rig.namespace())]);
    let before = viewer_calls().len();
    ask(&as_viewer, "fine");
    assert_eq!(viewer_calls().len() - before, 4, "its records, Jobs, itself and its Events");
    let before = viewer_calls().len();
    ask(&as_viewer, &format!("node/spot -n {}", rig.namespace()));
    let for_pods: Vec<_> =
        viewer_calls().split_off(before).into_iter().filter(|uri| uri.contains("/pods")).collect();
    assert!(for_pods.len() == 1 && for_pods[0].contains("fieldSelector=spec.nodeName=spot"), "{for_pods:?}");
}
