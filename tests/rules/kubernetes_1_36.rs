//! What a kubelet of Kubernetes 1.36 wrote, and three writes from its source. See `tests/data/README.md`.

use jiff::Timestamp;
use pod_status_guard::policy::Policy;
use serde_json::{Value, json};
use support::{items, properties, traces};

use crate::{ask, endings::last_record};

fn record_of(name: &str) -> Value {
    let requests = traces::from_1_36().into_iter().map(|mut review| review["request"].take());
    let states = requests.filter(|request| request["name"] == name).flat_map(|request| {
        ["oldObject", "object"]
            .map(|pod| (Timestamp::MAX, json!({"type": "MODIFIED", "object": request[pod]})))
    });
    last_record(&Vec::from_iter(states))["spec"].take()
}

#[test]
fn two_of_the_recorded_writes_are_repaired() {
    let (reviews, mut repairs) = (traces::from_1_36(), Vec::new());
    for review in &reviews {
        let answer = ask(&Policy::default(), "mutate", review);
        assert_eq!(answer.patch().is_some(), !answer.rules("repaired").is_empty());
        if answer.patch().is_some() {
            let rules = answer.warnings().into_iter().filter(|warning| warning.ends_with("restored"));
            repairs.push(json!([review["request"]["name"], answer.rules("repaired"), rules.count()]));
            properties::check(review, |route, review| ask(&Policy::default(), route, review));
        }
    }
    let expected = json!([
        ["all-drained-while-restarting", ["exit-overwritten"], 2],
        ["readmit-multi", ["exit-dropped"], 1]
    ]);
    assert_eq!((reviews.len(), json!(repairs)), (957, expected));
}

#[test]
fn the_restart_count_does_not_tell_runs_apart() {
    for (name, rule) in [
        ("older-run-with-the-same-count", "exit-replaced"),
        ("same-run-with-a-higher-count", "exit-overwritten"),
    ] {
        let review = traces::single_from_1_36(name);
        let answer = ask(&Policy::default(), "mutate", &review);
        assert_eq!(answer.rules("repaired"), [rule], "{name}");
        let repaired = answer.apply(&review["request"]["object"]);
        assert_eq!(repaired.0["status"], review["request"]["oldObject"]["status"], "{name}");
    }
}

#[test]
fn a_drain_during_a_restart_of_all_containers_is_an_interruption() {
    let review = traces::single_from_1_36("drained-while-all-restart");
    let repaired = ask(&Policy::default(), "mutate", &review).apply(&review["request"]["object"]);
    let stated = items(&repaired.0["status"]["conditions"]).last().unwrap();
    assert_eq!(
        [&stated["type"], &stated["status"], &stated["reason"]],
        ["pod-status-guard.io/Interrupted", "True", "Evicted"]
    );
}

#[test]
fn a_record_keeps_the_exit_that_restarted_all_containers() {
    for (name, cause) in [
        ("all-then-succeeds", "Completed"),
        ("all-then-fails", "Error"),
        ("all-by-sidecar", "Completed"),
        ("all-drained-while-restarting", "Evicted"),
        ("all-drained-afterwards", "Evicted"),
        ("all-deadline", "Deadline"),
    ] {
        let record = record_of(name);
        let watcher = items(&record["containers"]).iter().find(|each| each["name"] == "watcher").unwrap();
        assert_eq!(json!([record["cause"], watcher["runs"][0]["exitCode"]]), json!([cause, 88]), "{name}");
    }
}

#[test]
fn a_record_keeps_the_memory_limit_that_was_in_force() {
    for (name, limit) in [("oom-resize-deferred", "32Mi"), ("oom-pod-level", "40Mi")] {
        assert_eq!(record_of(name)["containers"][0]["memoryLimit"], limit, "{name}");
    }
}
