//! What the witness's token can and cannot do, under the shipped policy.

use serde_json::{Value, json};
use support::{
    api::{Api, path_of},
    control_plane::{ControlPlane, Options},
    eventually,
    guard::Guard,
    manifests,
    process::isolated,
    story::*,
};

use crate::BINARY;

const NAMESPACE: &str = "pod-status-guard-witness";

/// Applies `witness.yaml`, and acts with the token that a kubelet would give its pod on `n1`.
fn install(cluster: &ControlPlane) -> Api {
    let admin = &cluster.admin;
    let objects = manifests::parse(include_str!("../../manifests/witness.yaml"));
    objects.iter().for_each(|object| drop(admin.create(object)));
    for (name, labels) in [("n1", json!({})), ("n2", json!({})), ("aci", json!({"type": "virtual-kubelet"}))]
    {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}});
        admin.create(&Pod(node).label("kubernetes.io/os", "linux").0);
    }
    let template =
        objects.iter().find(|object| object["kind"] == "DaemonSet").unwrap()["spec"]["template"].clone();
    let pod = Pod(template).set("/apiVersion", "v1").set("/kind", "Pod").set("/spec/nodeName", "n1");
    let pod = admin.create(&pod.set("/metadata/name", "witness").set("/metadata/namespace", NAMESPACE).0);
    admin
        .write_status(
            &pod,
            &never().phase("Pending").container("witness", waiting("ErrImagePull")).0["status"],
            "",
        )
        .ok();
    let request = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "witness"}}});
    let token = admin
        .send("POST", &format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{NAMESPACE}/token"), &request)
        .ok();
    Api { token: token["status"]["token"].as_str().unwrap().to_owned(), ..admin.clone() }
}

fn stating(exit: Value) -> Value {
    json!({"status": {"conditions": never().witnessed(exit).0["status"]["conditions"]}})
}

#[test]
fn its_token_can_state_evidence_on_its_own_node_and_nothing_else() {
    for version in ["1.30.3", "1.34.3"] {
        let (cluster, guard) =
            (ControlPlane::with(Options { version, ..Options::default() }), Guard::start(BINARY, &[]));
        let (admin, witness) = (&cluster.admin, install(&cluster));
        let patch = |pod: &Value, patch: &Value| {
            witness
                .try_send(
                    "PATCH",
                    &(path_of(pod) + "/status"),
                    "application/strategic-merge-patch+json",
                    patch,
                )
                .unwrap()
        };
        let live =
            || never().app(running()).condition("Ready", "True").label("team", "a").annotate("note", "b");
        let elsewhere = admin.stage(&live().set("/spec/nodeName", "n2"));
        eventually("the policy takes effect", || {
            patch(&elsewhere, &stating(evidence(1, 3))).body.to_string().contains("only for the node")
        });

        let (own, failed) = (admin.stage(&live()), admin.stage(&never().failed().app(exit(3))));
        let with_app = |entry| json!({"status": {"containerStatuses": never().app(entry).0["status"]["containerStatuses"]}});
        for (pod, change) in [
            (&own, json!({"metadata": {"labels": {"team": "b"}}})),
            (&own, json!({"metadata": {"labels": null}})),
            (&own, json!({"metadata": {"annotations": {"note": null}}})),
            (&own, json!({"metadata": {"annotations": {"pod-status-guard.io/corrections": "{}"}}})),
            (&own, json!({"metadata": {"finalizers": ["example.com/hold"]}})),
            (&own, json!({"status": {"phase": "Failed"}})),
            (&own, json!({"status": {"podIP": "192.0.2.1"}})),
            (&own, json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})),
            (&own, json!({"status": {"conditions": [{"type": "Ready", "$patch": "delete"}]}})),
            (&own, with_app(exit(0))),
            (&failed, with_app(exit(0))),
        ] {
            let reply = patch(pod, &change);
            assert!(
                reply.code == 403 && reply.body.to_string().contains("the witness may"),
                "{version} {change}: {reply:?}"
            );
        }
        patch(&own, &stating(evidence(1, 3))).ok();
        for (reason, host, code) in
            [("ExitWitnessed", "n1", 201), ("ExitWitnessed", "n2", 403), ("Evicted", "n1", 403)]
        {
            let event = json!({"metadata": {"generateName": "event-"}, "involvedObject": {"namespace": "default"}, "reason": reason, "source": {"host": host}});
            assert_eq!(
                witness.send("POST", "/api/v1/namespaces/default/events", &event).code,
                code,
                "{version} {reason} {host}"
            );
        }

        // The policy sees what the guard has made of the write.
        cluster.guard_with(&guard);
        let mut last = evidence(1, 3);
        last["last"] = true.into();
        let corrected = patch(&admin.stage(&never().failed().app(placeholder())), &stating(last)).ok();
        assert_eq!(corrected["status"]["containerStatuses"][0]["state"], recovered(1, 3).0["state"]);
    }
}

#[test]
fn doctor_names_the_nodes_that_lack_a_working_witness() {
    let cluster = ControlPlane::start();
    install(&cluster);
    let output = isolated(BINARY)
        .env("KUBECONFIG", cluster.kubeconfig("admin", "default"))
        .arg("doctor")
        .output()
        .unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    let expected = [
        "has the rights that it needs",
        "on n1: its pod waits with ErrImagePull",
        "on n2: no pod of it is there",
    ];
    assert!(
        !output.status.success() && expected.iter().all(|line| said.contains(line)) && !said.contains("aci"),
        "{said}"
    );
}
