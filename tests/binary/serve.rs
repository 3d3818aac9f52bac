use serde_json::json;
use support::{
    eventually,
    guard::{Guard, serve},
    http,
    review::{Answer, corrected_rules, review},
    story::*,
    traces,
};

use crate::{BINARY, bad_write, guard, healthy_write};

#[test]
fn every_recorded_review_gives_the_expected_findings() {
    let guard = guard(&[]);
    let mut patched = 0;
    for trace in traces::all() {
        let (request, answer) = (trace.request(), guard.ask("mutate", trace.json));
        assert_eq!(answer.0["uid"], request["uid"], "{trace}");
        assert_eq!(answer.rules("repaired"), trace.repairs, "{trace}");
        assert_eq!(answer.rules("noted"), trace.notes, "{trace}");
        assert_eq!(answer.patch().is_some(), !trace.repairs.is_empty(), "{trace}");
        if trace.is_healthy() {
            assert_eq!(answer.0, json!({"uid": request["uid"], "allowed": true}), "{trace}");
            assert_eq!(guard.ask("validate", trace.json), answer, "{trace}");
            continue;
        }
        patched += usize::from(answer.patch().is_some());
        assert_eq!(corrected_rules(&answer.apply(&request["object"]).0), trace.repairs, "{trace}");
        support::properties::check(&trace.json.parse().unwrap(), |route, review| guard.ask(route, review));
    }
    assert_eq!((traces::all().len(), patched), (2470, 40));
}

#[test]
fn a_finding_is_logged_once_and_counted_every_time_and_a_healthy_write_is_not_logged() {
    let guard = guard(&[]);
    guard.ask("mutate", healthy_write());
    (0..3).for_each(|_| drop(guard.ask("mutate", bad_write())));
    guard.ask("validate", bad_write());

    eventually("the denial is logged", || guard.log().iter().any(|line| line["action"] == "denied"));
    let log: Vec<_> = guard
        .log()
        .iter()
        .map(|line| json!([line["message"], line["action"], line["pod"], line["kept"]]))
        .collect();
    let expected = json!([
        ["serving", null, null, null],
        ["finding", "repaired", "story", "Failed"],
        ["finding", "denied", "story", null]
    ]);
    assert_eq!(json!(log), expected);
    assert_eq!(guard.metric("findings_total", &["phase-reverted", "repaired", r#"writer="node""#]), 3.0);
    assert_eq!(
        ["allowed", "patched", "denied"].map(|outcome| guard.metric("reviews_total", &[outcome])),
        [1.0, 3.0, 1.0]
    );
    assert_eq!(guard.metric("review_duration_seconds_count", &[]), 5.0);
    assert!(!guard.admin("metrics").1.contains("story"));
}

#[test]
fn the_policy_flags_and_their_variables_take_effect() {
    let action = |guard: Guard| guard.ask("mutate", bad_write()).0["auditAnnotations"].clone();
    let [repaired, audited] = ["repaired", "audited"].map(|action| json!({action: "phase-reverted"}));
    assert_eq!(action(guard(&["--enforce-namespace=a", "--enforce-namespace=default"])), repaired);
    assert_eq!(action(guard(&["--enforce-namespace=a"])), audited);
    assert_eq!(action(guard(&["--rule=all=audit"])), audited);
    assert_eq!(action(guard(&["--rule=all=off", "--rule=phase-reverted=enforce"])), repaired);
    assert_eq!(action(guard(&["--exempt-user=system:node:n1"])), json!(null));
    assert_eq!(action(Guard::with_files(serve(BINARY).env("POD_STATUS_GUARD_MODE", "audit"))), audited);
    assert_eq!(
        action(Guard::with_files(serve(BINARY).env("POD_STATUS_GUARD_ENFORCE_NAMESPACE", ""))),
        repaired
    );
}

#[test]
fn other_resources_and_operations_are_allowed_untouched() {
    let guard = guard(&[]);
    for change in [
        json!({"subResource": ""}),
        json!({"operation": "CREATE", "oldObject": null}),
        json!({"resource": {"group": "", "resource": "nodes"}, "object": {"status": {"phase": 7}}}),
    ] {
        let mut review = bad_write();
        review["request"].as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        assert_eq!(guard.ask("validate", review).0, json!({"uid": "review-1", "allowed": true}), "{change}");
    }
}

#[test]
fn after_sigterm_it_answers_until_the_delay_is_over_and_exits_with_0() {
    let mut waiting = guard(&["--shutdown-delay=1h"]);
    assert_eq!([waiting.admin("livez").0, waiting.admin("readyz").0], [200, 200]);
    waiting.process.signal("TERM");
    eventually("readiness fails", || waiting.admin("readyz").0 == 503);

    // This one is told later, and so is gone only if the delay is what keeps the other.
    let mut brief = guard(&["--shutdown-delay=1s"]);
    brief.process.signal("TERM");
    assert_eq!(brief.process.wait().code(), Some(0));

    let body = bad_write().to_string();
    let mut stream = http::connect(&waiting.address, &waiting.ca).unwrap();
    let (head, answer) =
        http::exchange(&mut stream, &[http::post_head(body.len()).as_bytes(), body.as_bytes()]).unwrap();
    assert!(head.contains("connection: close"), "{head}");
    assert!(Answer::parse(&answer).patch().is_some());
    waiting.process.signal("TERM");
    assert_eq!(waiting.process.wait().code(), Some(0));
}

#[test]
fn rust_log_overrides_the_level() {
    let logged = |filter: &str| {
        let guard = Guard::with_files(serve(BINARY).arg("--log-level=error").env("RUST_LOG", filter));
        guard.logged("serving").len()
    };
    assert_eq!([logged("info"), logged("warn,pod_status_guard=info")], [1, 1]);
    let mistyped = Guard::with_files(serve(BINARY).env("RUST_LOG", "pod_status_guard=loud"));
    assert!(mistyped.process.stderr().contains("RUST_LOG is ignored"));
}

#[test]
fn a_log_line_cannot_be_forged_from_a_pod() {
    let mut command = serve(BINARY);
    let folder = tempfile::tempdir().unwrap();
    let port = support::process::free_port();
    command.current_dir(&folder).args(["--log-format=text", &format!("--listen=127.0.0.1:{port}")]);
    let process = support::process::Process::spawn(&mut command);
    eventually("it serves", || process.stderr().contains("serving"));

    let stored = never().failed().set("/metadata/name", "a\nERROR forged\u{1b}[2J");
    let ca = std::fs::read_to_string(folder.path().join("certs/ca.crt")).unwrap();
    let request =
        http::agent(&ca).post(format!("https://127.0.0.1:{port}/mutate")).content_type("application/json");
    request.send(review(&stored, &never()).to_string()).unwrap();
    eventually("the finding is logged", || process.stderr().contains("phase-reverted"));
    assert!(process.stderr().contains(r"pod=a\nERROR forged\u{1b}[2J"), "{}", process.stderr());
}
