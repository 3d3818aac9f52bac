//! Interrupted work, through the chart's registrations and backstop, with the guard up and down.

use std::{thread::sleep, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use support::{
    api::{Reply, path_of},
    cases::{FAIL, STATE},
    control_plane::{ControlPlane, Options},
    eventually,
    generate::status_write,
    guard::Guard,
    items,
    manifests::{self, render},
    process::run,
    review::review,
    story::*,
};

use crate::{BINARY, backstop::assert_no_errors, defaults::doctor, recorder::in_parallel};

const TEAM: &str = "team";
const TEAM_FLAG: &str = "--fail-if-interrupted-namespace=team";
const TEAM_VALUE: &str = "--set=failIfInterruptedNamespaces={team}";

fn ago(seconds: i64) -> String {
    (Timestamp::now() - SignedDuration::from_secs(seconds)).to_string()
}

fn ended(seconds_ago: i64) -> Entry {
    exit(0).set("/state/terminated/finishedAt", ago(seconds_ago))
}

fn opted_in() -> Pod {
    never().annotate(FAIL, "true").app(running())
}

fn disrupted(pod: Pod, seconds_ago: i64) -> Pod {
    let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "lastTransitionTime": ago(seconds_ago)});
    pod.set("/status/conditions", json!([condition]))
}

fn is_held(reply: &Reply) -> bool {
    assert!(reply.is_ok() || reply.body.to_string().contains("backstop"), "{reply:?}");
    !reply.is_ok()
}

/// Writes a status as a kubelet does, which keeps the conditions of others.
fn patch(cluster: &ControlPlane, pod: &Value, sent: &Pod) -> Reply {
    let (path, status) = (path_of(pod) + "/status", json!({"status": sent.0["status"]}));
    cluster.node.try_send("PATCH", &path, "application/strategic-merge-patch+json", &status).unwrap()
}

fn success(seconds_ago: i64) -> Pod {
    never().succeeded().app(ended(seconds_ago))
}

fn holds(cluster: &ControlPlane, stored: &Pod, sent: &Pod) -> bool {
    is_held(&patch(cluster, &cluster.admin.stage(stored), sent))
}

/// Installs the backstop of these values, or replaces the one that is there.
fn apply_backstop(cluster: &ControlPlane, values: &[&str], change: impl Fn(String) -> String) {
    let is_backstop = |object: &Value| object["metadata"]["name"].as_str().unwrap().ends_with("-backstop");
    for object in render(values).into_iter().filter(is_backstop) {
        let path = format!("{}?fieldManager=test", path_of(&object));
        let object = change(object.to_string()).parse().unwrap();
        cluster.admin.try_send("PATCH", &path, "application/apply-patch+yaml", &object).unwrap().ok();
    }
}

fn with_backstop(version: &'static str) -> ControlPlane {
    let cluster = ControlPlane::with(Options { version, ..Options::default() });
    cluster.admin.create_namespace(TEAM, json!({}));
    apply_backstop(&cluster, &[TEAM_VALUE], |text| text);
    eventually("the backstop holds", || holds(&cluster, &opted_in().deleting(), &success(0)));
    cluster
}

#[test]
fn no_interrupted_pod_is_stored_as_succeeded_while_the_guard_is_up_or_down() {
    let cluster = with_backstop("1.34.3");
    let admin = &cluster.admin;
    let start_guard = || {
        let guard = Guard::start(BINARY, &[TEAM_FLAG]);
        cluster.register(&manifests::registrations(&render(&[TEAM_VALUE]), &guard.address, &guard.ca));
        guard
    };
    let phase = |pod: &Value, sent: &Pod| {
        admin.wait_for_cache(&admin.get(&path_of(pod)).ok());
        patch(&cluster, pod, sent).ok()["status"]["phase"].take()
    };
    let in_team = |pod: Pod| pod.set("/metadata/namespace", TEAM);
    let guard = start_guard();
    let (_, said) = doctor(&cluster, &[]);
    assert!(said.contains("ok    these namespaces have opted in to fail-if-interrupted: team"), "{said}");

    // These start after their creation, so that their start shows no clock to be behind.
    let start = ago(-2);
    let began = running().set("/state/running/startedAt", &*start);
    let ended_run = |seconds_ago| ended(seconds_ago).set("/state/terminated/startedAt", &*start);
    let exited = |seconds_ago| never().succeeded().app(ended_run(seconds_ago));
    let worker = || opted_in().app(began.clone());
    let [behind, finished] = [(); 2].map(|()| admin.stage(&worker()));
    let survivor = ended_run(-3).reason("OOMKilled");
    let two_workers = admin.stage(&worker().container("other", survivor.clone()));
    let forced = admin.stage(&worker().set("/spec/terminationGracePeriodSeconds", 2));
    sleep(Duration::from_secs(3));
    admin.begin_deletion(&path_of(&forced));
    let exit_of_forced = exited(0);
    phase(&forced, &exit_of_forced.clone().phase("Running"));
    sleep(Duration::from_secs(15));

    // The grace period is long over when this pod is force-deleted, which moves the deletion's time.
    admin.delete(&format!("{}?gracePeriodSeconds=0", path_of(&forced))).ok();
    assert_eq!(phase(&forced, &exit_of_forced), "Failed");
    let shown = run(cluster.kubectl().args(["get", "pods", "--field-selector=status.phase=Failed"]));
    assert!(shown.contains(" Completed "), "docs/retries.md says that kubectl shows this: {shown}");

    // The node's clock is 15 s behind, and the exit is stored in a write before the finishing one.
    admin.begin_deletion(&path_of(&behind));
    let sent = exited(15);
    assert_eq!(phase(&behind, &sent.clone().phase("Running")), "Running");
    assert_eq!(phase(&behind, &sent), "Failed");

    admin.begin_deletion(&path_of(&two_workers));
    assert_eq!(phase(&two_workers, &exited(0).container("other", survivor)), "Failed");

    // The work ended 8 s before the stop. The kubelet is late, and shows that by the time of a condition.
    let late = exited(8).condition("Ready", "False");
    admin.begin_deletion(&path_of(&finished));
    let late = late.set("/status/conditions/0/lastTransitionTime", ago(0));
    assert_eq!(phase(&finished, &late), "Succeeded");

    // No entry changes in this write, so only the namespace has the matchConditions send it.
    let sent = success(0);
    let of_team = admin.stage(&in_team(sent.clone().phase("Running").deleting()));
    assert_eq!(phase(&of_team, &sent), "Failed");

    drop(guard);
    assert!(is_held(&patch(&cluster, &of_team, &sent)), "the resend for a pod that is being deleted");
    let stopped = [
        (admin.stage(&opted_in().deleting()), success(0)),
        (admin.stage(&in_team(never().app(running()).deleting())), success(0)),
        (admin.stage(&opted_in()), disrupted(success(0), 0)),
    ];
    assert!(stopped.iter().all(|(pod, sent)| is_held(&patch(&cluster, pod, sent))));
    let _guard = start_guard();
    stopped.iter().for_each(|(pod, sent)| assert_eq!(phase(pod, sent), "Failed"));
    assert_no_errors(&cluster);
}

#[test]
fn the_hold_is_only_for_what_opted_in_follows_the_settings_and_ends_by_itself() {
    let cluster = with_backstop("1.30.3");
    let admin = &cluster.admin;
    let plain = || never().app(running()).deleting();
    let stopped = || opted_in().deleting();
    let with_an_hour = || stopped().set("/spec/terminationGracePeriodSeconds", 3600);
    let undated_exit = || never().succeeded().app(exit(0));
    let failed_by_guard = |pod: Pod, seconds_ago| {
        let message = "pod-status-guard failed this pod because it was interrupted. It exited with 0, but its work may not be done.";
        pod.failed().app(ended(seconds_ago)).set("/status/message", message)
    };
    for (case, stored, sent) in [
        ("it has not opted in", plain(), success(0)),
        ("it wants only its cause", plain().annotate(STATE, "true"), success(0)),
        (
            "it has opted out of its namespace",
            plain().annotate(FAIL, "false").set("/metadata/namespace", TEAM),
            success(0),
        ),
        ("it is ignored", stopped().label("pod-status-guard.io/ignore", "true"), success(0)),
        ("it always restarts", stopped().set("/spec/restartPolicy", "Always"), success(0)),
        ("nothing stopped it", opted_in(), success(0)),
        ("it fails", stopped(), never().failed().app(exit(143))),
        ("it runs on", stopped(), success(0).phase("Running")),
        (
            "it exited six minutes ago, and the kubelet dates its condition anew",
            opted_in(),
            disrupted(success(360), 0),
        ),
        ("it exited six minutes ago, with an hour of grace", with_an_hour(), success(360)),
        ("its node is six minutes ahead", opted_in(), disrupted(success(-360), -360)),
        ("the same, with an hour of grace", with_an_hour(), success(-360)),
        ("it has no time but the one that the kubelet moves", opted_in(), disrupted(undated_exit(), 0)),
    ] {
        assert!(!holds(&cluster, &stored, &sent), "{case}");
    }
    for (case, stored, sent) in [
        ("it exited four minutes ago", opted_in(), disrupted(success(240), 0)),
        ("it has an hour of grace", with_an_hour(), success(0)),
        ("its exit has no time", with_an_hour(), undated_exit()),
        ("its sidecar stopped last", stopped().sidecar(running()), success(600).sidecar(ended(0))),
        ("the guard failed it a day ago", failed_by_guard(stopped(), 86_400), success(86_400)),
    ] {
        assert!(holds(&cluster, &stored, &sent), "{case}");
    }
    let undated = admin.stage(&stopped());
    admin.send("PATCH", &path_of(&undated), &json!({"metadata": {"managedFields": [{}]}})).ok();
    assert!(!is_held(&patch(&cluster, &undated, &success(0))), "a write with no date");

    for values in [
        "--set=mode=audit",
        "--set=rules.interruption-failed=audit",
        "--set=rules.cause-stated=off",
        "--set=enforceNamespaces={other}",
        "--set=exemptUsers={system:node:n1}",
    ] {
        apply_backstop(&cluster, &[values], |text| text);
        eventually(values, || !holds(&cluster, &stopped(), &success(0)));
        apply_backstop(&cluster, &[], |text| text);
        eventually("it holds again", || holds(&cluster, &stopped(), &success(0)));
    }

    // `scripts/test node retries` waits out the real five minutes.
    let brief = stopped().set("/spec/terminationGracePeriodSeconds", 1);
    let pods = [brief.clone(), failed_by_guard(brief, 0)].map(|pod| admin.stage(&pod));
    assert!(pods.iter().all(|pod| is_held(&patch(&cluster, pod, &success(0)))));
    apply_backstop(&cluster, &[], |text| text.replace("duration('5m')", "duration('1s')"));
    pods.iter()
        .for_each(|pod| eventually("the hold has ended", || !is_held(&patch(&cluster, pod, &success(0)))));
    assert_no_errors(&cluster);
}

#[test]
fn the_backstop_holds_just_the_successes_that_lack_the_guards_verdict() {
    let (cluster, guard) = (crate::backstop::shipped("1.34.3"), Guard::start(BINARY, &[]));
    let held = std::sync::atomic::AtomicUsize::new(0);
    in_parallel(0..200, |seed| {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut request = status_write(&Vec::from_iter((0..400).map(|_| random.u8(..))))["request"].take();
        let mut stored = Pod(request["oldObject"].take()).phase("Running");
        if random.bool() {
            stored = stored.annotate(FAIL, "true");
        }
        let staged = Pod(cluster.admin.stage(&stored));
        let mut sent = staged.clone().set("/status", request["object"]["status"].take()).succeeded();
        for condition in sent.0["status"]["conditions"].as_array_mut().into_iter().flatten() {
            condition["lastTransitionTime"] = ago(0).into();
        }
        // With neither an exit nor a deletion, no time could end a hold.
        let mut has_exit = false;
        for list in ["containerStatuses", "initContainerStatuses"] {
            let entries = sent.0["status"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for exit in entries.filter_map(|entry| entry.pointer_mut("/state/terminated")) {
                (exit["finishedAt"], has_exit) = (ago(0).into(), true);
            }
        }
        let write = |pod: &Pod| cluster.node.write_status(&staged.0, &pod.0["status"], "?dryRun=All");
        let (reply, repaired) = (write(&sent), guard.ask("mutate", review(&staged, &sent)).apply(&sent.0));
        // The API server's own validation comes first.
        if reply.code == 422 {
            return;
        }
        let has = |pod: &Pod, kind: &str, statuses: &[&str]| {
            let mut conditions = items(&pod.0["status"]["conditions"]).iter();
            conditions.any(|condition| {
                condition["type"] == kind && statuses.iter().any(|it| condition["status"] == *it)
            })
        };
        let metadata = &staged.0["metadata"];
        let must_hold = metadata["annotations"][FAIL] == "true"
            && has(&repaired, "pod-status-guard.io/Interrupted", &["True", "False"])
            && (metadata["deletionTimestamp"].is_string()
                || (has(&sent, "DisruptionTarget", &["True"]) && has_exit));
        assert_eq!(is_held(&reply), must_hold, "{staged:?} {sent:?}");
        assert_ne!(write(&repaired).code, 403, "it is held after its repair: {repaired:?}");
        held.fetch_add(must_hold.into(), std::sync::atomic::Ordering::Relaxed);
    });
    assert!(held.into_inner() >= 15);
    assert_no_errors(&cluster);
}
