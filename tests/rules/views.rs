//! The borrowed views against k8s-openapi's types, and against JSON that no API server sends.

use k8s_openapi::api::core::v1 as typed;
use pod_status_guard::{
    pod::{ContainerKind, StoredPod},
    policy::Policy,
};
use serde_json::{Value, json};
use support::{review::review, story::*, traces};

use crate::ask;

#[test]
fn the_views_agree_with_k8s_openapi_on_every_recorded_pod() {
    for trace in traces::all() {
        let json = trace.request()["object"].to_string();
        let view: StoredPod = serde_json::from_str(&json).unwrap();
        let typed::Pod { metadata, status, .. } = serde_json::from_str(&json).unwrap();
        let status = status.unwrap();
        assert_eq!(view.metadata.is_deleting(), metadata.deletion_timestamp.is_some(), "{trace}");
        assert_eq!(view.status.phase.map(|phase| format!("{phase:?}")), status.phase, "{trace}");

        let lists =
            [status.init_container_statuses, status.container_statuses, status.ephemeral_container_statuses];
        for (kind, entries) in ContainerKind::ALL.into_iter().zip(lists) {
            let expected = entries.into_iter().flatten().map(|entry| {
                let state = entry.state.unwrap();
                let exit = state.terminated.map(|exit| (exit.exit_code, exit.started_at.map(|time| time.0)));
                (entry.name, entry.restart_count, state.running.is_some(), exit)
            });
            let actual = view.status.containers(kind).iter().map(|entry| {
                let exit = entry.state.exit().map(|exit| (exit.code, exit.started_at));
                (entry.name.to_string(), entry.restart_count, entry.state.is_running(), exit)
            });
            assert!(actual.eq(expected), "{trace}");
        }
    }
}

#[test]
fn a_pod_that_cannot_be_read_is_allowed_with_a_warning() {
    let stored = never().failed().app(exit(3));
    let sent = stored.clone().phase("Running");
    for (pointer, value) in [
        ("/status/containerStatuses/0/state/terminated/exitCode", Value::Null),
        ("/status/containerStatuses/0/state/terminated/startedAt", json!("yesterday")),
        ("/status/containerStatuses", json!("none")),
        ("/status/conditions", vec![json!({}); 5001].into()),
        ("/status", json!([])),
        ("/metadata", json!([])),
    ] {
        let answer = ask(&Policy::default(), "mutate", &review(&stored, &sent.clone().set(pointer, value)));
        assert!(answer.allowed() && answer.patch().is_none(), "{pointer}");
        assert!(answer.warnings()[0].contains("could not be read"), "{pointer}");
    }
}

#[test]
fn a_patch_applies_to_a_pod_with_no_status_and_no_metadata() {
    let stored = never().failed().condition("Ready", "False").app(exit(3));
    let repaired = crate::repair(&stored, &stored.clone().without("/status").without("/metadata"));
    assert_eq!(repaired.0["status"], stored.0["status"]);
}

#[test]
fn text_from_a_pod_stays_text() {
    let stored = never().failed().app(exit(3));
    let sent = stored.clone().app(waiting(&"\u{1b}[2J\n\u{202e}é".repeat(100)));
    let answer = ask(&Policy::default(), "validate", &review(&stored, &sent));
    for text in [answer.warnings()[0], answer.0["status"]["message"].as_str().unwrap()] {
        assert!(text.contains(r"\u{1b}[2J\n\u{202e}é") && !text.contains(char::is_control), "{text}");
    }
    assert!(answer.warnings()[0].len() <= 256);
}
