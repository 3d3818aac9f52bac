//! What the witness's token can and cannot do, under the shipped policy.

use serde_json::{Value, json};
use support::{
    api::{Api, path_of},
    control_plane::{ControlPlane, Options},
    eventually,
    guard::Guard,
    story::*,
};

use crate::{BINARY, defaults::doctor};

/// The witness's pod is on `n1`, and cannot pull its image.
fn install(cluster: &ControlPlane) -> Api {
    let admin = &cluster.admin;
    for (name, labels) in [("n2", json!({})), ("aci", json!({"type": "virtual-kubelet"}))] {
        admin.create_node(name, labels);
    }
    let (pod, token) = cluster.install_witness();
    let stuck = never().phase("Pending").container("witness", waiting("ErrImagePull"));
    admin.write_status(&pod, &stuck.0["status"], "").ok();
    Api { token, ..admin.clone() }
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
    let (is_healthy, said) = doctor(&cluster, &[]);
    let expected = [
        "has the rights that it needs",
        "on n1: its pod waits with ErrImagePull",
        "on n2: no pod of it is there",
    ];
    assert!(
        !is_healthy && expected.iter().all(|line| said.contains(line)) && !said.contains("aci"),
        "{said}"
    );
}
