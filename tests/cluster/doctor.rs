use serde_json::json;
use support::{
    control_plane::{ControlPlane, Options},
    guard::Guard,
    manifests,
    pki::{Ca, write},
    process::isolated,
};

use crate::{BINARY, failed_pod, failing_closed, revert};

#[track_caller]
fn assert_doctor(cluster: &ControlPlane, args: &[&str], code: i32, says: &str) {
    let registrations =
        || cluster.admin.list("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations");
    let before = registrations();
    let output = isolated(BINARY)
        .env("KUBECONFIG", cluster.kubeconfig("admin", "default"))
        .arg("doctor")
        .args(args)
        .output()
        .unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(code) && said.contains(says), "{said}");
    assert!(cluster.admin.list("/api/v1/pods?labelSelector=pod-status-guard.io/canary").is_empty());
    assert_eq!(registrations(), before);
}

/// For registrations that do not work, so that there is no call to wait for.
fn register_broken(cluster: &ControlPlane, registrations: &[serde_json::Value]) {
    cluster.register(&[]);
    registrations.iter().for_each(|registration| drop(cluster.admin.create(registration)));
}

#[test]
fn it_passes_in_each_mode_in_a_restricted_namespace() {
    let cluster = ControlPlane::start();
    cluster.admin.create_namespace("strict", json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    for (mode, says) in
        [("repair", "was repaired"), ("reject", "was denied"), ("audit", "as audit mode says")]
    {
        let guard = Guard::start(BINARY, &["--mode", mode]);
        cluster.guard_with(&guard);
        assert_doctor(&cluster, &["--canary-namespace=strict"], 0, says);
        assert_eq!(guard.metric("findings_total", &[]), 0.0, "a dry run is no repair");
    }
}

#[test]
fn it_names_the_cause_of_each_fault() {
    let cluster = ControlPlane::start();
    let shipped = |address: &str, ca: &str| manifests::registrations(&manifests::install_yaml(), address, ca);
    assert_doctor(&cluster, &[], 1, "cause: no registration");

    let mut guard = Guard::start(BINARY, &[]);
    cluster.guard_with(&guard);
    assert_doctor(&cluster, &["--canary-namespace=kube-system"], 1, "skip the canary");
    assert_doctor(&cluster, &["--canary-namespace=absent"], 1, "cannot create the canary");

    let (right, wrong) =
        (shipped(&guard.address, &guard.ca), shipped(&guard.address, &Ca::new("wrong").pem()));
    for registrations in [wrong.clone(), vec![right[0].clone(), wrong[1].clone()]] {
        register_broken(&cluster, &registrations);
        assert_doctor(&cluster, &[], 1, "cause: wrong CA");
    }

    guard.process.kill();
    for registrations in [right, failing_closed(&guard.address, &guard.ca)] {
        register_broken(&cluster, &registrations);
        assert_doctor(&cluster, &[], 1, "cause: no guard is running");
    }
    let as_shipped: Vec<_> =
        manifests::install_yaml().into_iter().filter(manifests::is_registration).collect();
    register_broken(&cluster, &as_shipped);
    assert_doctor(&cluster, &[], 1, "has no ready endpoint");

    let guard = Guard::start(
        BINARY,
        &["--client-ca", &write(cluster.folder(), "clients.crt", Ca::new("clients").pem())],
    );
    register_broken(&cluster, &shipped(&guard.address, &guard.ca));
    assert_doctor(&cluster, &[], 1, "cause: missing client certificate");
}

#[test]
fn client_ca_admits_an_api_server_that_is_set_up_for_it_and_nobody_else() {
    let (folder, clients) = (tempfile::tempdir().unwrap(), Ca::new("clients"));
    let guard = Guard::start(BINARY, &["--client-ca", &write(folder.path(), "ca.crt", clients.pem())]);
    let [certificate, key] = clients.issue(&["kube-apiserver"]).save(folder.path());
    let user = json!({"name": guard.address, "user": {"client-certificate": certificate, "client-key": key}});
    let users = write(
        folder.path(),
        "users",
        json!({"apiVersion": "v1", "kind": "Config", "users": [user]}).to_string(),
    );
    let version = "apiserver.config.k8s.io/v1";
    let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"].map(|name| {
        json!({"name": name, "configuration": {"apiVersion": version, "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": users}})
    });
    let config = json!({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins});
    let mut options = Options::default();
    options.flags.push(format!(
        "--admission-control-config-file={}",
        write(folder.path(), "admission", config.to_string())
    ));
    let cluster = ControlPlane::with(options);

    cluster.guard_with(&guard);
    assert_eq!(revert(&cluster, &failed_pod(&cluster), "").ok()["status"]["phase"], "Failed");
    assert_doctor(&cluster, &[], 0, "was repaired");
    assert!(
        support::http::agent(&guard.ca).post(format!("https://{}/mutate", guard.address)).send("{}").is_err()
    );
    support::eventually("the refusal is counted", || {
        guard.metric("tls_handshake_failures_total", &["client_certificate"]) == 1.0
    });
}
