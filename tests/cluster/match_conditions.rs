//! The API server's own evaluation of the shipped `matchConditions`. The canary label makes the
//! guard say which writes reached it.

use serde_json::json;
use support::{
    ANNOTATION,
    api::{Reply, path_of},
    cases,
    control_plane::{CANARY, ControlPlane},
    generate::status_write,
    guard::{Guard, sum_of},
    review::{corrected_rules, review},
    story::*,
    traces,
};

use crate::{BINARY, guarded};

fn send(cluster: &ControlPlane, stored: &Pod, sent: &Pod) -> Reply {
    let staged = cluster.store(&stored.clone().label(CANARY, "1"));
    cluster.node.write_status(&staged, &sent.0["status"], "?dryRun=All")
}

fn is_finished(pod: &Pod) -> bool {
    ["Succeeded", "Failed"].iter().any(|phase| pod.0["status"]["phase"] == *phase)
}

fn is_deleting(pod: &Pod) -> bool {
    pod.0["metadata"]["deletionTimestamp"].is_string()
}

fn assert_no_errors(cluster: &ControlPlane) {
    let metrics = cluster.admin.get("/metrics").ok();
    let count =
        |name| sum_of(metrics.as_str().unwrap(), &format!("apiserver_admission_match_condition_{name}"), &[]);
    assert_eq!(count("evaluation_errors_total"), 0.0);
    assert!(count("exclusions_total") > 0.0);
}

#[test]
fn recorded_writes_with_findings_get_through_and_routine_ones_do_not() {
    let cluster = guarded();
    let mut needless = Vec::new();
    for alike in traces::by_shape() {
        let request = alike[0].request();
        let pod = |field: &str| Pod(request[field].clone());
        let (stored, sent) = (pod("oldObject"), pod("object"));
        let reply = send(&cluster, &stored, &sent);
        let is_ending = is_finished(&stored) || is_finished(&sent) || is_deleting(&stored);
        for trace in alike {
            assert!(reply.is_ok(), "{trace}: {reply:?}");
            assert!(reply.reached("mutate") || trace.is_healthy(), "{trace} was skipped");
            assert_eq!(reply.reached("validate"), is_finished(&stored) && !is_deleting(&stored), "{trace}");
            needless.extend(
                (reply.reached("mutate") && trace.is_healthy() && !is_ending).then(|| trace.to_string()),
            );
        }
    }
    // Only a lost runtime makes a live pod's finished container change, which is not routine.
    let unusual = ["crirm-", "wipe-", "reboot-", "sandbox-killed-", "image-change-", "readmit-"];
    let routine: Vec<_> =
        needless.iter().filter(|name| !unusual.iter().any(|scenario| name.contains(scenario))).collect();
    println!("{} healthy writes of live pods reached the guard", needless.len());
    assert!(routine.is_empty(), "{routine:?}");
    assert_no_errors(&cluster);
}

#[test]
fn every_story_with_a_finding_gets_through_and_restarts_do_not() {
    let cluster = guarded();
    for case in cases::all().iter().filter(|case| !case.hypothetical) {
        let reply = send(&cluster, &case.stored, &case.sent);
        assert!(
            reply.is_ok() && (case.rules.is_empty() || reply.reached("mutate")),
            "{}: {reply:?}",
            case.name
        );
        let is_routine = ["a container starts", "back-off", "a restart", "a sidecar backs off", "a NotIn"];
        assert!(
            !(is_routine.iter().any(|start| case.name.starts_with(start)) && reply.reached("mutate")),
            "{}",
            case.name
        );
    }
    let started = never().init("setup", exit(0)).app(running());
    let ready = started.clone().app(running().set("/ready", true)).condition("Ready", "True");
    assert!(send(&cluster, &started, &ready).warnings.is_empty());

    let annotated = started.annotate(ANNOTATION, r#"{"v":1,"corrections":[{"rule":"exit-dropped"}]}"#);
    assert!(send(&cluster, &annotated, &ready).warnings.is_empty());
    let stale = Pod(cluster.admin.stage(&annotated)).without("/metadata/annotations");
    assert_eq!(
        corrected_rules(&cluster.node.write_status(&stale.0, &ready.0["status"], "").ok()),
        ["exit-dropped"]
    );
    assert_no_errors(&cluster);
}

#[test]
fn an_ending_pods_write_is_skipped_only_if_the_guard_has_nothing_to_say() {
    let (cluster, guard) = (guarded(), Guard::start(BINARY, &[]));
    let (mut random, mut skipped) = (fastrand::Rng::with_seed(13), 0);
    for _ in 0..600 {
        let request = status_write(&Vec::from_iter((0..400).map(|_| random.u8(..))))["request"].take();
        let (mut stored, mut sent) =
            (Pod(request["oldObject"].clone()).phase("Running"), Pod(request["object"].clone()));
        // Random lists would nearly always differ, and a write that changes one is never skipped.
        for list in ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"] {
            let entries = stored.0["status"][list]
                .as_array()
                .filter(|_| random.u8(..4) > 0 || list == "containerStatuses");
            let entries = json!(entries.map(|entries| &entries[..entries.len().min(1)]));
            stored = stored.set(&format!("/status/{list}"), entries.clone());
            sent = sent.set(&format!("/status/{list}"), entries);
        }
        // Nor is one with the witness's evidence, which most generated writes have.
        if random.bool() {
            stored = stored.set("/status/conditions", json!([]));
            sent = sent.set("/status/conditions", json!([]));
        }
        let reply = send(&cluster, &stored, &sent);
        if reply.is_ok() && !reply.reached("mutate") {
            assert_eq!(
                guard.ask("mutate", review(&stored, &sent)).all_rules(),
                [""; 0],
                "{stored:?} {sent:?}"
            );
            skipped += usize::from(is_deleting(&stored) || is_finished(&sent));
        }
    }
    assert!(skipped >= 10, "{skipped}");
    assert_no_errors(&cluster);
}

#[test]
fn a_violation_in_the_last_container_gets_through_at_any_size() {
    let cluster = guarded();
    for count in [32, 33, 1000] {
        let stored = on_failure().crowded(count, &exit(1)).container(&format!("c{:04}", count - 1), exit(0));
        let sent = stored.clone().crowded(count, &waiting("CrashLoopBackOff"));
        let staged = cluster.admin.stage(&stored);
        cluster.node.write_status(&staged, &sent.0["status"], "").ok();
        assert_eq!(
            corrected_rules(&cluster.admin.get(&path_of(&staged)).ok()),
            ["exit-overwritten"],
            "{count}"
        );
    }
    assert_no_errors(&cluster);
}
