use serde_json::json;
use support::{
    api::{Reply, path_of},
    cases::{self, Case, case},
    control_plane::{ControlPlane, assert_same_status},
    guard::Guard,
    manifests,
    review::{NOTES, annotation, corrected_rules},
    story::*,
};

use crate::{BINARY, EXEMPT_ADMIN, failed_pod, guarded, revert};

/// Stages the stored pod, and sends the write as the node.
fn play(cluster: &ControlPlane, case: &Case) -> (serde_json::Value, Reply) {
    let staged = cluster.admin.stage(&case.stored);
    let reply = cluster.node.write_status(&staged, &case.sent.0["status"], "");
    (staged, reply)
}

fn validating_only(cluster: &ControlPlane, guard: &Guard) {
    let mut registrations = manifests::registrations(&manifests::install_yaml(), &guard.address, &guard.ca);
    registrations.retain(|registration| registration["kind"] == "ValidatingWebhookConfiguration");
    cluster.register(&registrations);
}

fn in_mode(cluster: &ControlPlane, mode: &str) -> Guard {
    let guard = Guard::start(BINARY, &["--mode", mode, EXEMPT_ADMIN]);
    cluster.guard_with(&guard);
    guard
}

/// Eight kinds of write that destroy a finished pod's history, for each restart policy.
fn destructive_writes() -> Vec<Case> {
    let for_policy = |policy| {
        let failed = pod(policy)
            .failed()
            .app(exit(1))
            .condition("Ready", "False")
            .condition("DisruptionTarget", "True");
        let succeeded = pod(policy).succeeded().app(exit(0));
        let creating = |pod: Pod| pod.app(waiting("ContainerCreating"));
        [
            case("Failed -> Running", failed.clone())
                .written(|pod| pod.phase("Running"))
                .finds(["phase-reverted"]),
            case("Succeeded -> Failed", succeeded.clone()).written(Pod::failed).finds(["phase-flipped"]),
            case("exit 0 -> waiting", succeeded.clone()).written(creating).finds(["exit-overwritten"]),
            case("exit 1 -> waiting", failed.clone()).written(creating).finds(["exit-overwritten"]),
            case("exit 0 -> placeholder", succeeded)
                .written(|pod| pod.app(placeholder()))
                .finds(["exit-replaced"]),
            case("statuses dropped", failed.clone())
                .written(|pod| pod.without("/status/containerStatuses"))
                .finds(["exit-dropped"]),
            case("Ready -> True", failed.clone())
                .written(|pod| pod.condition("Ready", "True"))
                .finds(["ready-after-finish"]),
            case("DisruptionTarget dropped", failed)
                .written(|pod| pod.without("/status/conditions/1"))
                .finds(["disruption-dropped"]),
        ]
    };
    ["Never", "OnFailure", "Always"].into_iter().flat_map(for_policy).collect()
}

#[test]
fn none_of_24_destructive_writes_takes_effect() {
    let (cluster, writes) = (ControlPlane::start(), destructive_writes());
    let outcomes = || -> Vec<_> {
        let outcome = |(_, reply): (_, Reply)| {
            (
                reply.code,
                reply.is_ok().then(|| reply.body["status"].clone()),
                annotation(&reply.body).is_some(),
            )
        };
        writes.iter().map(|write| outcome(play(&cluster, write))).collect()
    };
    let assert_all_refused = |setup: &str| {
        for write in &writes {
            let (staged, reply) = play(&cluster, write);
            let by_guard =
                reply.code == 403 && reply.body["message"].as_str().unwrap().contains(write.rules[0]);
            assert!(by_guard || reply.code == 422, "{setup}, {}: {reply:?}", write.name);
            assert_eq!(cluster.admin.get(&path_of(&staged)).ok(), staged);
        }
    };
    let alone = outcomes();
    assert_eq!(alone.iter().filter(|(code, ..)| *code == 200).count(), 21);

    let guard = in_mode(&cluster, "repair");
    for write in &writes {
        let (staged, reply) = play(&cluster, write);
        reply.ok();
        let stored = cluster.admin.get(&path_of(&staged)).ok();
        assert_eq!(stored["status"], staged["status"], "{}", write.name);
        assert_eq!(corrected_rules(&stored), write.rules, "{}", write.name);
    }
    validating_only(&cluster, &guard);
    assert_all_refused("validating only");
    let _guard = in_mode(&cluster, "reject");
    assert_all_refused("reject");
    let _guard = in_mode(&cluster, "audit");
    assert_eq!(outcomes(), alone);
}

#[test]
fn every_story_ends_as_told_and_a_resend_changes_nothing() {
    let cluster = guarded();
    for case in cases::all().iter().filter(|case| !case.hypothetical) {
        let (staged, reply) = play(&cluster, case);
        let has_warned = reply.warnings.iter().any(|warning| warning.contains("pod-status-guard"));
        for rule in &case.rules {
            assert!(reply.warnings.iter().any(|warning| warning.contains(rule)), "{}: {reply:?}", case.name);
        }
        assert!(reply.is_ok() && has_warned != case.rules.is_empty(), "{}: {reply:?}", case.name);
        assert_same_status(&reply.body, &case.kept.0, case.name);
        let repairs: Vec<_> = case.rules.iter().copied().filter(|rule| !NOTES.contains(rule)).collect();
        assert_eq!(corrected_rules(&reply.body), repairs, "{}", case.name);

        cluster.admin.wait_for_cache(&reply.body);
        for _ in 0..2 {
            let resent = cluster.node.write_status(&staged, &case.sent.0["status"], "").ok();
            assert_eq!(
                resent["metadata"]["resourceVersion"], reply.body["metadata"]["resourceVersion"],
                "{}",
                case.name
            );
        }
    }
}

#[test]
fn each_cell_of_the_documented_table_holds() {
    let cluster = ControlPlane::start();
    for (column, mode) in ["repair", "reject", "repair"].into_iter().enumerate() {
        let guard = in_mode(&cluster, mode);
        if column == 0 {
            // As the chart renders it with no mutating webhook: with that one's matchConditions.
            let mut both = manifests::registrations(&manifests::install_yaml(), &guard.address, &guard.ca);
            both[1]["webhooks"][0]["matchConditions"] = both[0]["webhooks"][0]["matchConditions"].clone();
            cluster.register(&both[1..]);
        }
        for cases::Report { case, cells } in cases::reports() {
            let (_, reply) = play(&cluster, &case);
            let cell = match (reply.code, annotation(&reply.body)) {
                (403, _) => "denied",
                (200, Some(_)) => "repaired",
                (200, None) if !reply.warnings.is_empty() => "warning",
                _ => panic!("{}: {reply:?}", case.name),
            };
            assert_eq!(cell, cells[column], "{}, column {column}", case.name);
            let row = format!("| {} | {} |", case.name, cells.join(" | "));
            assert!(include_str!("../../docs/rules.md").contains(&row), "rules.md lacks {row}");
        }
    }
}

#[test]
fn a_repeated_patch_stops_changing_the_pod_and_a_stale_put_keeps_the_annotation() {
    let cluster = guarded();
    let stale = failed_pod(&cluster);
    let patch = || {
        cluster
            .node
            .send("PATCH", &(path_of(&stale) + "/status"), &json!({"status": {"phase": "Running"}}))
            .ok()
    };
    let repaired = patch();
    assert_eq!(corrected_rules(&repaired), ["phase-reverted"]);
    (0..5).for_each(|_| {
        assert_eq!(patch()["metadata"]["resourceVersion"], repaired["metadata"]["resourceVersion"])
    });

    let healthy =
        cluster.node.write_status(&stale, &json!({"phase": "Failed", "hostIP": "192.0.2.1"}), "").ok();
    assert_eq!(
        (annotation(&healthy), &healthy["status"]["hostIP"]),
        (annotation(&repaired), &json!("192.0.2.1"))
    );
}

#[test]
fn pods_and_namespaces_can_opt_out_and_kube_system_is_left_alone() {
    let cluster = guarded();
    cluster.admin.create_namespace("ignored", json!({"pod-status-guard.io/ignore": "true"}));
    let pods = [
        never().set("/metadata/namespace", "ignored"),
        never().set("/metadata/namespace", "kube-system"),
        never().label("pod-status-guard.io/ignore", "true"),
    ];
    for pod in pods {
        assert_eq!(
            revert(&cluster, &cluster.admin.stage(&pod.failed()), "").ok()["status"]["phase"],
            "Running"
        );
    }
}

#[test]
fn findings_reach_the_audit_log_which_check_can_read() {
    let folder = tempfile::tempdir().unwrap();
    let policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: RequestResponse, resources: [{resources: [pods, pods/status]}]}]";
    let log = folder.path().join("audit.log");
    let mut options = support::control_plane::Options::default();
    options
        .flags
        .push(format!("--audit-policy-file={}", support::pki::write(folder.path(), "policy", policy)));
    options.flags.push(format!("--audit-log-path={}", log.display()));
    let cluster = ControlPlane::with(options);
    let _guard = in_mode(&cluster, "audit");
    revert(&cluster, &failed_pod(&cluster), "").ok();

    let entry = r#""mutate.pod-status-guard.io/audited":"phase-reverted""#;
    support::eventually("the write is logged", || std::fs::read_to_string(&log).unwrap().contains(entry));
    let output = support::process::isolated(BINARY).args(["check", "-o", "json"]).arg(&log).output().unwrap();
    let summary = support::guard::json_lines(&String::from_utf8(output.stdout).unwrap()).pop().unwrap();
    assert_eq!(
        (output.status.code(), &summary["byWriter"]),
        (Some(1), &json!({"system:node:n1": 1})),
        "{summary}"
    );
}
