//! A cluster with the real workload controllers, in which the tests stand in for the kubelet.

use std::{thread, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use support::{api::Api, items};

use crate::recorder::Rig;

/// The annotation of a pod that says with which code it answers SIGTERM.
pub const ON_SIGTERM: &str = "on-sigterm";
const CONTROLLERS: &str = "job-controller,cronjob-controller,deployment-controller,replicaset-controller,\
                           statefulset-controller,daemonset-controller,garbage-collector-controller,ttl-after-finished-controller";

impl Rig {
    /// A namespace of that cluster.
    pub fn with_controllers() -> Self {
        Self::shared_as("controllers", || {
            let cluster = Self::alone().cluster;
            cluster.controllers(CONTROLLERS).keep_until_tests_end(&[]);
            let admin = cluster.admin.clone();
            thread::spawn(move || {
                loop {
                    stop_deleted_pods(&admin);
                    thread::sleep(Duration::from_millis(500));
                }
            });
            cluster
        })
    }
}

/// The items of a list have no kind.
pub fn pod_path(pod: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

pub fn patch_status(admin: &Api, pod: &Value, status: Value) -> Value {
    admin.send("PATCH", &format!("{}/status", pod_path(pod)), &json!({"status": status})).body
}

pub fn start_pod(admin: &Api, pod: &Value) -> Value {
    let entries = items(&pod["spec"]["containers"]).iter().map(|container| {
        json!({"name": container["name"], "image": "app:1", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {"startedAt": Timestamp::now()}}})
    });
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": Timestamp::now()});
    patch_status(
        admin,
        pod,
        json!({"phase": "Running", "conditions": [ready], "containerStatuses": entries.collect::<Vec<_>>()}),
    )
}

pub fn finish_pod(admin: &Api, pod: &Value, code: i32) {
    let mut entries = admin.get(&pod_path(pod)).body["status"]["containerStatuses"].take();
    for entry in
        entries.as_array_mut().into_iter().flatten().filter(|entry| entry["state"]["running"].is_object())
    {
        entry["state"] = json!({"terminated": {"exitCode": code, "startedAt": entry["state"]["running"]["startedAt"], "finishedAt": Timestamp::now()}});
    }
    let has_succeeded = !entries.is_null()
        && items(&entries).iter().all(|entry| entry["state"]["terminated"]["exitCode"] == 0);
    patch_status(
        admin,
        pod,
        json!({"phase": if has_succeeded { "Succeeded" } else { "Failed" }, "containerStatuses": entries}),
    );
}

pub fn evict(admin: &Api, pod: &Value) {
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}});
    admin.send("POST", &format!("{}/eviction", pod_path(pod)), &eviction).ok();
}

/// Does what a kubelet does with a pod that is being deleted. A trial has a kubelet of its own.
fn stop_deleted_pods(admin: &Api) {
    let live = admin
        .list("/api/v1/pods?resourceVersion=0&labelSelector=!trial&fieldSelector=status.phase!=Succeeded,status.phase!=Failed");
    for pod in live.iter().filter(|pod| pod["metadata"]["deletionGracePeriodSeconds"].as_i64() > Some(0)) {
        let code =
            pod["metadata"]["annotations"][ON_SIGTERM].as_str().map_or(143, |code| code.parse().unwrap());
        finish_pod(admin, pod, code);
        admin.delete(&format!("{}?gracePeriodSeconds=0", pod_path(pod)));
    }
}
