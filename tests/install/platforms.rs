//! What GKE and OpenShift ask of the witness's pods, and what `doctor` says when they are refused.

use serde_json::{Value, json};
use support::{
    api::path_of,
    control_plane::{ControlPlane, Options},
    eventually,
    manifests::{NAME, render},
    pki::write,
    process::run,
};

use crate::defaults::doctor;

const WITNESS_ALONE: &str = "--set=witness.enabled=true,webhooks.mutating=false,webhooks.validating=false";
const PODS: &str = "/api/v1/namespaces/pod-status-guard/pods";

/// An API server that limits the system's priority classes as GKE does, with one node.
fn like_gke() -> ControlPlane {
    let classes = ["system-node-critical", "system-cluster-critical"];
    let limited = json!({"resource": "pods", "matchScopes": [{"scopeName": "PriorityClass", "operator": "In", "values": classes}]});
    let version = "apiserver.config.k8s.io/v1";
    let quotas =
        json!({"apiVersion": version, "kind": "ResourceQuotaConfiguration", "limitedResources": [limited]});
    let plugins = json!([{"name": "ResourceQuota", "configuration": quotas}]);
    let config = json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins});
    let (folder, mut options) = (tempfile::tempdir().unwrap(), Options::default());
    let file = write(folder.path(), "admission.json", config.to_string());
    options.flags.push(format!("--admission-control-config-file={file}"));
    let cluster = ControlPlane::with(options);
    cluster.admin.create_node("n1", json!({}));
    cluster
}

fn find<'a>(objects: &'a [Value], kind: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind)
}

#[test]
fn gke_admits_the_witness_and_doctor_names_what_else_refuses_it() {
    let cluster = like_gke();
    let admin = &cluster.admin;
    let _controllers =
        cluster.controllers("daemonset-controller,replicaset-controller,deployment-controller");
    let upgrade = |values: &str| {
        run(cluster.helm().args([
            "upgrade",
            NAME,
            "manifests/chart",
            "--install",
            "--create-namespace",
            values,
        ]))
    };
    let classes = || -> Vec<Value> {
        admin.list(PODS).into_iter().map(|mut pod| pod["spec"]["priorityClassName"].take()).collect()
    };
    upgrade("--set=witness.enabled=true,recorder.enabled=true,priorityClassName=system-cluster-critical");
    eventually("the pods of all three parts are admitted", || classes().len() == 5);
    assert!(classes().contains(&"system-node-critical".into()));

    upgrade(WITNESS_ALONE);
    admin.delete("/apis/apps/v1/namespaces/pod-status-guard/replicasets").ok();
    admin.delete("/api/v1/namespaces/pod-status-guard/resourcequotas").ok();
    let is_refused_with = |cure: &str| {
        admin.delete(PODS).ok();
        let (_, said) = doctor(&cluster, &[]);
        said.contains("FAIL  no working witness on n1: no pod of it is there") && said.contains(cure)
    };
    eventually("doctor names the quota", || is_refused_with("--set witness.priorityClassName="));

    upgrade(&format!("{WITNESS_ALONE},witness.priorityClassName="));
    eventually("a pod with no class is admitted", || classes() == [Value::Null]);

    let level = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    admin.send("PATCH", "/api/v1/namespaces/pod-status-guard", &level).ok();
    eventually("doctor names the level", || is_refused_with("pod-security.kubernetes.io/enforce=privileged"));
}

/// No OpenShift runs here. The test asks RBAC what its admission asks, and writes its Event.
#[test]
fn on_openshift_the_witness_alone_may_use_the_privileged_constraints() {
    let values = "--set=createNamespace=true,witness.enabled=true";
    assert!(!Value::from(render(&[values])).to_string().contains("openshift"));
    let objects = render(&[values, "--api-versions=security.openshift.io/v1"]);
    let pod = &find(&objects, "DaemonSet").unwrap()["spec"]["template"]["spec"];
    assert_eq!(pod["securityContext"]["seLinuxOptions"]["type"], "spc_t");
    assert_eq!(pod["containers"][0]["volumeMounts"][0]["mountPath"], "/host/run");

    let cluster = ControlPlane::start();
    let admin = &cluster.admin;
    cluster.install_for(&objects, NAME);
    let may_use = |account: &str| {
        let asked = json!({"namespace": NAME, "verb": "use", "group": "security.openshift.io", "resource": "securitycontextconstraints", "name": "privileged"});
        let spec =
            json!({"user": format!("system:serviceaccount:{NAME}:{account}"), "resourceAttributes": asked});
        let review =
            json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        admin.create(&review)["status"]["allowed"] == true
    };
    eventually("the witness may use them", || may_use("pod-status-guard-witness"));
    assert!(!may_use(NAME));

    admin.create_node("n1", json!({}));
    let daemons = admin.get(&path_of(find(&objects, "DaemonSet").unwrap())).ok();
    admin.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "refused", "namespace": NAME},
        "involvedObject": {"kind": "DaemonSet", "namespace": NAME, "uid": daemons["metadata"]["uid"]},
        "reason": "FailedCreate",
        "message": "Error creating: pods \"witness-\" is forbidden: unable to validate against any security context constraint: []",
    }));
    let (_, said) = doctor(&cluster, &[]);
    assert!(said.contains("oc adm policy add-scc-to-user privileged"), "{said}");
}
