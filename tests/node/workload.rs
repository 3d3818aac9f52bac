//! Pods that really run.

use serde_json::{Value, json};
use support::{api::path_of, eventually, items, story::Pod};

use crate::lab::Lab;

pub const IMAGE: &str = "lab.invalid/busybox:1";

/// A script that runs until SIGTERM, and then exits with this code.
pub fn until_stopped(code: u8) -> String {
    format!("trap 'exit {code}' TERM; sleep 9999 & wait")
}

pub fn container(name: &str, script: &str) -> Value {
    json!({
        "name": name, "image": IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", script],
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
    })
}

pub fn pod(name: &str, restart_policy: &str, script: &str) -> Pod {
    Pod(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
        "nodeName": "n1",
        "hostNetwork": true,
        "automountServiceAccountToken": false,
        "restartPolicy": restart_policy,
        "terminationGracePeriodSeconds": 10,
        "containers": [container("app", script)],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }}))
}

/// A pod that the kubelet evicts for its use of storage, and that then exits with this code.
pub fn storage_hog(name: &str, code: u8) -> Pod {
    let script =
        format!("trap 'exit {code}' TERM; dd if=/dev/zero of=/scratch/file bs=1M count=5; sleep 9999 & wait");
    pod(name, "Never", &script)
        .set("/spec/containers/0/resources", json!({"limits": {"ephemeral-storage": "2Mi"}}))
}

/// On SIGTERM it exits with a code that follows from its UID. It is ready once it has set that trap.
pub fn coded(name: &str, restart_policy: &str) -> Pod {
    let script =
        "code=$((0x${UID%%-*} % 100 + 1)); trap 'exit $code' TERM; : >/scratch/ready; sleep 9999 & wait";
    let uid = json!([{"name": "UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}]);
    let probe = json!({"exec": {"command": ["cat", "/scratch/ready"]}, "periodSeconds": 1});
    pod(name, restart_policy, script)
        .set("/spec/containers/0/env", uid)
        .set("/spec/containers/0/startupProbe", probe)
}

pub fn own_code(uid: &Value) -> i64 {
    i64::from_str_radix(&uid.as_str().unwrap()[..8], 16).unwrap() % 100 + 1
}

pub fn is_ready(pod: &Value) -> bool {
    pod["status"]["containerStatuses"][0]["ready"] == true
}

pub fn path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

pub fn state(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]["state"]
}

pub fn exit_code(pod: &Value) -> Option<i64> {
    state(pod)["terminated"]["exitCode"].as_i64()
}

pub fn is_in(phase: &str) -> impl Fn(&Value) -> bool {
    move |pod| pod["status"]["phase"] == phase
}

pub fn is_finished(pod: &Value) -> bool {
    is_in("Succeeded")(pod) || is_in("Failed")(pod)
}

impl Lab {
    pub fn run(&self, namespace: &str, pod: &Pod) -> Value {
        self.cluster.admin.create(&pod.clone().set("/metadata/namespace", namespace).0)
    }

    #[track_caller]
    pub fn wait_for(&self, namespace: &str, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let mut pod = Value::Null;
        let reached = support::within(std::time::Duration::from_secs(240), || {
            pod = self.cluster.admin.get(&path(namespace, name)).body;
            condition(&pod)
        });
        assert!(reached, "{namespace}/{name} stayed at {}", pod["status"]);
        pod
    }

    /// Creates a Job, a CronJob or a Deployment of this pod, and returns its path.
    pub fn run_as(&self, namespace: &str, kind: &str, pod: &Pod, mut spec: Value) -> String {
        let name = &pod.0["metadata"]["name"];
        spec["template"] = json!({"metadata": {"labels": {"app": name}}, "spec": pod.0["spec"]});
        match kind {
            "Deployment" => spec["selector"] = json!({"matchLabels": {"app": name}}),
            "CronJob" => spec = json!({"schedule": "* * * * *", "jobTemplate": {"spec": spec}}),
            _ => {}
        }
        let version = if kind == "Deployment" { "apps/v1" } else { "batch/v1" };
        let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec});
        path_of(&self.cluster.admin.create(&object))
    }

    pub fn pods(&self, namespace: &str) -> Vec<Value> {
        self.cluster.admin.list(&format!("/api/v1/namespaces/{namespace}/pods"))
    }

    /// Gracefully, so that it takes a kubelet whose last writes get through.
    pub fn delete_all_pods(&self, namespace: &str) {
        self.cluster.admin.delete(&format!("/api/v1/namespaces/{namespace}/pods")).ok();
        eventually("every pod is gone", || self.pods(namespace).is_empty());
    }

    /// A node with no kubelet, whose pods' statuses the test writes.
    pub fn add_virtual_node(&self) {
        let spec = json!({"unschedulable": true});
        self.cluster.admin.create(
            &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "virtual"}, "spec": spec}),
        );
    }

    pub fn has_condition(&self, path: &str, kind: &str) -> bool {
        let object = self.cluster.admin.get(path).ok();
        items(&object["status"]["conditions"])
            .iter()
            .any(|condition| condition["type"] == kind && condition["status"] == "True")
    }
}
