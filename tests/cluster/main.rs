//! The real binary behind a real etcd and kube-apiserver, with the registrations in `install.yaml`.

mod callers;
mod certificates;
mod doctor;
mod events;
mod fake_runtime;
mod match_conditions;
#[path = "../../src/witness/proto.rs"]
mod proto;
mod proxy;
mod witness;
mod writes;

use serde_json::{Value, json};
use support::{
    api::Reply,
    control_plane::ControlPlane,
    guard::{Guard, serve},
    manifests::{self, NAME},
    story::*,
};

const BINARY: &str = support::binary!();

/// Stages pods without the guard's repairs getting in the way.
const EXEMPT_ADMIN: &str = "--exempt-user=admin";

/// The shipped registrations, failing closed so that a failed call cannot go unseen.
fn failing_closed(guard_address: &str, ca: &str) -> Vec<Value> {
    let mut registrations = manifests::registrations(&manifests::install_yaml(), guard_address, ca);
    for registration in &mut registrations {
        registration["webhooks"][0]["failurePolicy"] = "Fail".into();
        // A busy test machine must not pass for a fault of the guard.
        registration["webhooks"][0]["timeoutSeconds"] = 20.into();
    }
    registrations
}

/// The same as `install.yaml` has them: with no path and no CA, for the guard to fill in.
fn for_managed_tls(guard_address: &str) -> Vec<Value> {
    let client_config = json!({"url": format!("https://{guard_address}")});
    let registrations = failing_closed(guard_address, "").into_iter();
    registrations.map(|each| Pod(each).set("/webhooks/0/clientConfig", client_config.clone()).0).collect()
}

/// `serve`, with the rights of the ServiceAccount in `install.yaml` and no others.
fn installed(cluster: &ControlPlane) -> impl Fn() -> std::process::Command + use<> {
    let kubeconfig = cluster.install_for(&manifests::install_yaml(), NAME);
    move || {
        let mut command = serve(BINARY);
        command.env("KUBECONFIG", &kubeconfig);
        command
    }
}

/// A namespace of the cluster that has the shipped registrations, and a guard with no other flag.
fn guarded() -> ControlPlane {
    ControlPlane::shared("guarded", || {
        let (cluster, guard) = (ControlPlane::start(), Guard::start(BINARY, &[EXEMPT_ADMIN]));
        cluster.register(&failing_closed(&guard.address, &guard.ca));
        guard.keep_until_tests_end();
        cluster
    })
}

fn failed_pod(cluster: &ControlPlane) -> Value {
    cluster.admin.stage(&never().failed())
}

/// The node writes a Failed pod as Running.
fn revert(cluster: &ControlPlane, pod: &Value, query: &str) -> Reply {
    cluster.node.write_status(pod, &json!({"phase": "Running"}), query)
}
