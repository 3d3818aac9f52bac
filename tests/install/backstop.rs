//! The backstop on a real API server, with no webhook, against what the real guard says of each write.

use std::{collections::BTreeSet, sync::Mutex};

use serde_json::{Value, json};
use support::{
    api::Reply,
    cases,
    control_plane::{ControlPlane, Options},
    eventually,
    generate::status_write,
    guard::{Guard, sum_of},
    manifests::{self, render},
    review::review,
    story::*,
    traces,
};

use crate::{BINARY, recorder::in_parallel};

/// Installs these, and waits until they deny a finished pod's revival.
fn install(cluster: &ControlPlane, objects: &[Value], revival: &Pod) {
    let policies = objects
        .iter()
        .filter(|object| object["kind"].as_str().unwrap().starts_with("ValidatingAdmissionPolicy"));
    policies.for_each(|policy| drop(cluster.admin.create(policy)));
    eventually("the backstop takes effect", || {
        denied_rule(&send(cluster, &never().failed(), revival)).is_some()
    });
}

pub fn shipped(version: &'static str) -> ControlPlane {
    ControlPlane::shared(version, || {
        let cluster = ControlPlane::with(Options { version, ..Options::default() });
        install(&cluster, &manifests::parse(include_str!("../../manifests/backstop.yaml")), &never());
        cluster
    })
}

fn send(cluster: &ControlPlane, stored: &Pod, sent: &Pod) -> Reply {
    cluster.node.write_status(&cluster.admin.stage(stored), &sent.0["status"], "?dryRun=All")
}

fn denied_rule(reply: &Reply) -> Option<String> {
    let message = reply.body["message"].as_str().filter(|_| reply.code == 403)?;
    Some(message.split_once("pod breaks ")?.1.split('.').next()?.to_owned())
}

#[derive(Debug, Default)]
struct Tally {
    writes: usize,
    denied_by_guard: usize,
    /// Denied by the guard, and let through by the API server.
    missed: Vec<String>,
    rules: BTreeSet<String>,
}

fn compare(cluster: &ControlPlane, guard: &Guard, writes: &[(String, Pod, Pod)]) -> Tally {
    let tally = Mutex::new(Tally::default());
    in_parallel(0..writes.len(), |number| {
        let (name, stored, sent) = &writes[number];
        let staged = Pod(cluster.store(stored));
        let sent = staged.clone().set("/status", sent.0["status"].clone());
        let write = |pod: &Pod| cluster.node.write_status(&staged.0, &pod.0["status"], "?dryRun=All");
        let (verdict, reply) = (guard.ask("validate", review(&staged, &sent)), write(&sent));
        let rule = denied_rule(&reply);
        assert!(
            rule.as_ref().is_none_or(|rule| verdict.rules("denied").contains(&&**rule)),
            "{name} is denied for {rule:?}: {verdict:?}"
        );
        let repaired = guard.ask("mutate", review(&staged, &sent)).apply(&sent.0);
        assert!(
            repaired == sent || denied_rule(&write(&repaired)).is_none(),
            "{name} is denied after its repair"
        );
        let mut tally = tally.lock().unwrap();
        tally.writes += 1;
        tally.denied_by_guard += usize::from(!verdict.allowed());
        tally.rules.extend(rule);
        // Where there is evidence, the backstop leaves more to the guard.
        if !verdict.allowed() && reply.is_ok() && !sent.0.to_string().contains("ExitWitnessed") {
            tally.missed.push(format!("{name}: {:?}", verdict.rules("denied")));
        }
    });
    assert_no_errors(cluster);
    let tally = tally.into_inner().unwrap();
    println!("{tally:?}");
    tally
}

/// An expression that fails denies nothing, and only this metric shows it.
pub fn assert_no_errors(cluster: &ControlPlane) {
    let metrics = cluster.admin.get("/metrics").ok();
    let errors = ["invalid_error", "compile_error", "out_of_budget"].map(|kind| {
        sum_of(
            metrics.as_str().unwrap(),
            "apiserver_validating_admission_policy_check_total",
            &[kind, "\"allow\""],
        )
    });
    assert_eq!(errors, [0.0; 3]);
}

fn of_review(name: String, request: &Value) -> (String, Pod, Pod) {
    (name, Pod(request["oldObject"].clone()), Pod(request["object"].clone()))
}

fn stories() -> Vec<(String, Pod, Pod)> {
    cases::all()
        .into_iter()
        .filter(|case| !case.hypothetical)
        .map(|case| (case.name.to_owned(), case.stored, case.sent))
        .collect()
}

/// Only a finished pod that is not being deleted gets past the backstop's first condition.
fn generated(count: usize) -> Vec<(String, Pod, Pod)> {
    let mut random = fastrand::Rng::with_seed(12);
    let write = |number: usize| {
        let bytes: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(400).collect();
        let (name, stored, mut sent) = of_review(format!("write {number}"), &status_write(&bytes)["request"]);
        let stored = stored.phase(["Failed", "Succeeded"][number % 2]).without("/metadata/deletionTimestamp");
        // Otherwise the phase or the reason would nearly always decide.
        if !number.is_multiple_of(4) {
            for field in ["phase", "reason", "conditions"] {
                sent = sent.set(&format!("/status/{field}"), stored.0["status"][field].clone());
            }
        }
        (name, stored, sent)
    };
    (0..count).map(write).collect()
}

#[test]
fn it_denies_what_the_guard_would_and_nothing_that_the_guard_allows_or_makes() {
    let (cluster, guard) = (shipped("1.34.3"), Guard::start(BINARY, &[]));
    let recorded =
        traces::by_shape().iter().map(|alike| of_review(alike[0].to_string(), &alike[0].request())).collect();
    let tally = compare(&cluster, &guard, &[recorded, stories(), generated(1500)].concat());
    assert_eq!((tally.missed, tally.rules.len()), (Vec::new(), 10));
}

#[test]
fn it_tells_runs_apart_as_kubelet_1_36_writes_them() {
    for (name, rule) in [
        ("older-run-with-the-same-count", "exit-replaced"),
        ("same-run-with-a-higher-count", "exit-overwritten"),
    ] {
        let (_, stored, sent) = of_review(name.to_owned(), &traces::single_from_1_36(name)["request"]);
        assert_eq!(denied_rule(&send(&shipped("1.34.3"), &stored, &sent)).as_deref(), Some(rule), "{name}");
    }
}

#[test]
fn it_works_on_1_30() {
    let stories = stories()
        .into_iter()
        .filter(|(_, stored, _)| stored.0["spec"]["containers"][0]["restartPolicy"].is_null());
    let tally = compare(&shipped("1.30.3"), &Guard::start(BINARY, &[]), &stories.collect::<Vec<_>>());
    assert!(tally.missed.is_empty() && tally.rules.len() >= 8);
}

#[test]
fn it_follows_the_guards_settings() {
    let cluster = ControlPlane::start();
    let values = "--set=rules.all=audit,rules.phase-flipped=enforce,rules.message-lost=enforce,rules.exit-dropped=false,exemptUsers={admin},enforceNamespaces={default}";
    install(&cluster, &render(&[values]), &never().succeeded());
    let guard = Guard::start(
        BINARY,
        &["--rule=all=audit,phase-flipped=enforce,message-lost=enforce,exit-dropped=off"],
    );
    let tally = compare(&cluster, &guard, &[stories(), generated(200)].concat());
    assert_eq!(json!([tally.missed, tally.rules]), json!([[], ["message-lost", "phase-flipped"]]));

    let (failed, flipped) = (never().failed(), never().succeeded());
    assert!(cluster.admin.write_status(&cluster.admin.stage(&failed), &flipped.0["status"], "").is_ok());
    assert!(send(&cluster, &failed.clone().set("/metadata/namespace", "kube-public"), &flipped).is_ok());
    assert!(send(&cluster, &failed.clone().label("pod-status-guard.io/ignore", "true"), &flipped).is_ok());
    let opt_out = json!({"metadata": {"labels": {"pod-status-guard.io/ignore": "true"}}});
    cluster.admin.send("PATCH", "/api/v1/namespaces/default", &opt_out).ok();
    eventually("the namespace has opted out", || send(&cluster, &failed, &flipped).is_ok());
}

#[test]
fn with_600_containers_it_holds_the_phase_and_leaves_the_exits_to_the_guard() {
    let cluster = shipped("1.34.3");
    for (count, rule) in [(32, Some("exit-replaced")), (600, None)] {
        let stored = cluster.admin.stage(&always().failed().crowded(count, &exit(1)));
        let write =
            |pod: Pod| denied_rule(&cluster.node.write_status(&stored, &pod.0["status"], "?dryRun=All"));
        assert_eq!(
            write(always().crowded(count, &exit(1).set("/ready", true))).as_deref(),
            Some("phase-reverted")
        );
        assert_eq!(
            write(always().failed().crowded(count, &exit(1)).container("c0031", exit(2))).as_deref(),
            rule
        );
    }
}
