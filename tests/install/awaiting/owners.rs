//! Owners of a custom kind, found by discovery.

use std::time::Duration;

use serde_json::json;
use support::{
    api::path_of,
    control_plane::{ControlPlane, Options},
    eventually,
    process::Process,
    story::*,
    trial::define_custom_owner,
    within,
};

use crate::{
    recorder::Rig,
    why::{ask, viewer, why},
};

/// A Flow that is running, whose only pod so far has succeeded. Returns its path.
fn between_two_steps(cluster: &ControlPlane) -> String {
    let admin = &cluster.admin;
    define_custom_owner(admin);
    let metadata = json!({"name": "etl", "namespace": "default"});
    let flow = admin.create(&json!({"apiVersion": "example.com/v1", "kind": "Flow", "metadata": metadata, "status": {"phase": "Running"}}));
    let owner = json!([{"apiVersion": "example.com/v1", "kind": "Flow", "name": "etl", "uid": flow["metadata"]["uid"]}]);
    let step = never().succeeded().app(exit(0)).set("/metadata/ownerReferences", owner);
    admin.stage(&step);
    path_of(&flow)
}

#[test]
fn a_wait_lasts_until_the_owner_says_that_it_has_ended() {
    let rig = Rig::shared();
    let (flow, kubeconfig) = (between_two_steps(&rig.cluster), rig.cluster.kubeconfig("admin", "default"));
    let mut wait = Process::spawn(&mut why(&kubeconfig, "fl/etl --wait --exit-code"));
    eventually("it waits", || wait.stderr().contains("has not ended. Its status says Running."));
    assert!(!within(Duration::from_secs(20), || wait.exit_status().is_some()));
    rig.cluster
        .admin
        .send("PATCH", &flow, &json!({"status": {"phase": "Failed", "message": "no artifact"}}))
        .ok();
    assert_eq!(wait.wait().code(), Some(121));
    assert!(wait.stdout().contains("failed. Its status says Failed: no artifact."), "{}", wait.stdout());

    let (status, _, said) = ask(&viewer(&rig.cluster), "flows.example.com/etl --wait --exit-code");
    assert!(status == 125 && said.contains("the right to list flows.example.com"), "{said}");
    assert!(ask(&kubeconfig, "flwo/etl --wait").2.contains("the cluster has no such type"));
    assert!(ask(&kubeconfig, "fl/etl -n kube-system").2.contains("there is one in namespace"));
}

#[test]
fn a_short_name_is_found_on_an_api_server_with_no_aggregated_discovery() {
    let cluster = ControlPlane::with(Options { version: "1.22.4", ..Options::default() });
    between_two_steps(&cluster);
    eventually("discovery has the kind", || {
        ask(&cluster.kubeconfig("admin", "default"), "fl/etl --exit-code").0 == 123
    });
}
