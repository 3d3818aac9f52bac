//! What holds for any states of a pod, however wrong their writer, and in whatever order they meet
//! its Events, its Job and its records.

use std::collections::BTreeSet;

use jiff::Timestamp;
use pod_status_guard::{
    api::{Certainty, PodExit},
    ending::{Ending, Tracker, TrackerOptions, WatchEventType},
};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};
use support::{
    endings,
    story::{self, Entry, Pod, always, never, on_failure, placeholder, running, waiting},
};

use crate::endings::{Seen, feed, last_record, tracker};

fn time(minute: u8, second: u8) -> String {
    format!("2026-01-01T00:{minute:02}:{second:02}Z")
}

fn now() -> Timestamp {
    time(59, 0).parse().unwrap()
}

fn entry() -> impl Strategy<Value = Entry> {
    let exit = |run, code, reason: &str| {
        story::exit(code).run(run).reason(reason).set("/state/terminated/finishedAt", time(run, 30))
    };
    (1..9u8, 0..7, select(&[0, 1, 137]), select(&["Error", "OOMKilled"]), any::<bool>()).prop_map(
        move |(run, state, code, reason, has_past)| {
            let entry = match state {
                0 => running().run(run),
                1 => waiting("ContainerCreating"),
                2 => placeholder(),
                3 => story::inferred(),
                4 => return waiting("CrashLoopBackOff").run(run).after(exit(run, code, reason)),
                _ => exit(run, code, reason),
            };
            if has_past && run > 1 { entry.after(exit(run - 1, 1, "Error")) } else { entry }
        },
    )
}

fn state(policy: fn() -> Pod) -> impl Strategy<Value = Pod> {
    let phases = select(&["Pending", "Running", "Succeeded", "Failed"]);
    let reasons = select(&["", "", "Evicted", "DeadlineExceeded"]);
    let minute = || proptest::option::of(0..9u8);
    (phases, reasons, entry(), entry(), minute(), minute()).prop_map(move |(phase, reason, app, proxy, deleted, drained)| {
        let drain = drained.map(|minute| json!([{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI", "lastTransitionTime": time(minute, 10)}]));
        let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job-uid"}]);
        (policy().phase(phase).app(app).container("proxy", proxy).set("/status/reason", reason))
            .set("/status/conditions", drain.unwrap_or(json!([])))
            .set("/metadata/ownerReferences", owner)
            .set("/metadata/deletionTimestamp", deleted.map(|minute| time(minute, 20)))
    })
}

/// The API server never moves the request of a deletion back, and nothing else is ruled out.
fn states() -> impl Strategy<Value = Vec<Pod>> {
    let states =
        select(&[never as fn() -> Pod, on_failure, always]).prop_flat_map(|policy| vec(state(policy), 2..8));
    states.prop_map(|mut states| {
        let deletions = states.iter_mut().filter_map(|pod| pod.0.pointer_mut("/metadata/deletionTimestamp"));
        let mut latest = String::new();
        for deletion in deletions {
            latest = latest.max(deletion.as_str().unwrap().to_owned());
            *deletion = latest.clone().into();
        }
        states
    })
}

fn endings() -> impl Strategy<Value = Vec<Ending>> {
    let ending = |pod: &Pod| {
        let options = TrackerOptions {
            capacity: 1 << 20,
            event_capacity: 0,
            shared_capacity: 8 << 20,
            keep_all: true,
            forget_successes: false,
            selector: String::new(),
        };
        let json = pod.0.to_string();
        let update = Tracker::new(options).observe_pod(
            &serde_json::from_str(&json).unwrap(),
            WatchEventType::Modified,
            now(),
        );
        update.unwrap().ending
    };
    states().prop_map(move |states| states.iter().map(ending).collect())
}

/// An Event about the pod, about its name or about its Job, or a state of that Job.
fn event_or_job() -> impl Strategy<Value = Value> {
    let pod = || json!({"kind": "Pod", "name": "story", "uid": never().0["metadata"]["uid"], "fieldPath": "spec.containers{app}"});
    let events = vec![
        (pod(), "Killing", "Stopping container app"),
        (pod(), "Killing", "Container app failed liveness probe"),
        (pod(), "Unhealthy", "Liveness probe failed"),
        (pod(), "Evicted", "The node was low on memory"),
        (pod(), "SandboxChanged", ""),
        (pod(), "Pulling", ""),
        (pod(), "FailedMount", ""),
        (pod(), "Preempted", ""),
        (json!({"kind": "Pod", "name": "story"}), "TaintManagerEviction", "Marking for deletion"),
        (json!({"kind": "Job", "uid": "job-uid"}), "DeadlineExceeded", ""),
        (json!({"kind": "Job", "uid": "job-uid"}), "Stopped", "Preempted"),
    ];
    let event = (select(events), 0..9u8).prop_map(|((about, reason, message), minute)| {
        json!({"kind": "Event", "metadata": {"namespace": "default"}, "involvedObject": about, "reason": reason,
            "message": message, "source": {"component": "kubelet"}, "lastTimestamp": time(minute, 15)})
    });
    let conditions =
        [("FailureTarget", "DeadlineExceeded"), ("Failed", "BackoffLimitExceeded"), ("Suspended", "")];
    let job = (select(conditions.to_vec()), 0..9u8).prop_map(|((kind, reason), minute)| {
        let owner = json!([{"kind": "CronJob", "name": "nightly"}]);
        json!({"kind": "Job", "metadata": {"namespace": "default", "uid": "job-uid", "ownerReferences": owner},
            "status": {"conditions": [{"type": kind, "status": "True", "reason": reason, "lastTransitionTime": time(minute, 15)}]}})
    });
    prop_oneof![4 => event, 1 => job]
}

fn merged(mut known: Ending, other: &Ending) -> Ending {
    known.merge(other);
    known
}

fn stored(ending: &Ending) -> Ending {
    serde_json::from_slice::<PodExit>(&ending.json()).unwrap().into()
}

/// The pod's states keep their order. All else falls anywhere, and anything can come twice.
fn shuffled(seen: &[Seen], random: &mut fastrand::Rng) -> Vec<Seen> {
    let is_pod = |(_, seen): &&Seen| seen["object"]["kind"] == "Pod";
    let mut shuffled = Vec::new();
    for state in seen.iter().filter(is_pod) {
        shuffled.extend(std::iter::repeat_n(state.clone(), random.usize(1..=2)));
    }
    for other in seen.iter().filter(|seen| !is_pod(seen)) {
        for _ in 0..random.usize(1..=2) {
            shuffled.insert(random.usize(..=shuffled.len()), other.clone());
        }
    }
    shuffled
}

/// The records that a replica writes, in order, and what it knows in the end.
fn replica(seen: &[Seen]) -> (Vec<Ending>, Value) {
    let mut tracker: Tracker = tracker(1 << 20);
    let updates = seen.iter().flat_map(|seen| feed(&mut tracker, seen));
    let updates: Vec<_> = updates.collect();
    let written =
        updates.iter().filter(|update| update.is_news).map(|update| stored(&update.ending)).collect();
    let known = updates.first().and_then(|update| tracker.ending(&update.key));
    (written, json!(known.map(|ending| ending.record().clone())))
}

/// The fields in which two records differ.
fn differences(one: &Value, other: &Value, path: &str) -> Vec<String> {
    match (one, other) {
        (Value::Object(fields), Value::Object(others)) => {
            let keys: BTreeSet<_> = fields.keys().chain(others.keys()).collect();
            keys.iter()
                .flat_map(|key| differences(&one[key], &other[key], &format!("{path}.{key}")))
                .collect()
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).flat_map(|(one, other)| differences(one, other, path)).collect()
        }
        _ => Vec::from_iter((one != other).then(|| format!("{path}: {one}, not {other}"))),
    }
}

#[track_caller]
fn assert_order_is_of_no_account(name: &str, seen: &[Seen], seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (_, expected) = replica(seen);
    let (mut first, known) = replica(&shuffled(seen, &mut random));
    assert_eq!(differences(&known, &expected, ""), [""; 0], "{name}, in another order");

    // A second replica also reads what the first has written, at any time.
    let records = first.iter().filter(|_| random.bool());
    let records: Vec<_> =
        records.map(|ending| (now(), json!({"type": "ADDED", "object": ending.record()}))).collect();
    let (mut second, known) = replica(&shuffled(&[seen, &records].concat(), &mut random));
    assert_eq!(differences(&known, &expected, ""), [""; 0], "{name}, with records");

    // Both write the same object, and either can be ahead.
    let mut object: Option<Ending> = None;
    while !first.is_empty() || !second.is_empty() {
        let writer =
            if second.is_empty() || (!first.is_empty() && random.bool()) { &mut first } else { &mut second };
        let write = writer.remove(0);
        object = Some(stored(&object.map_or(write.clone(), |object| merged(object, &write))));
    }
    assert_eq!(
        differences(&json!(object.unwrap().record()), &expected, ""),
        [""; 0],
        "{name}, from two replicas"
    );
}

#[test]
fn every_scenario_gives_one_record_in_any_order() {
    for scenario in endings::all() {
        (0..12).for_each(|seed| assert_order_is_of_no_account(scenario.name, &scenario.imagine(), seed));
    }
}

#[test]
fn a_node_clock_that_is_five_seconds_off_changes_no_reported_ending() {
    let scenarios = endings::reported();
    assert_eq!((scenarios.len(), endings::stuck().len()), (33, 3));
    for scenario in scenarios {
        for seconds in -5..=5 {
            let record = last_record(&scenario.imagine_with_node_ahead_by(seconds));
            scenario.assert_told_by(&record, &format!("a node {seconds} s ahead"));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_states_give_one_record_in_any_order(states in states(), others in vec(event_or_job(), 0..5), seed: u64) {
        let last = states.len() - 1;
        let states = states.iter().enumerate().map(|(place, pod)| {
            json!({"type": if place == last { "DELETED" } else { "MODIFIED" }, "object": pod.0})
        });
        let others = others.iter().map(|object| json!({"type": "ADDED", "object": object}));
        let seen: Vec<_> = others.chain(states).map(|seen| (now(), seen)).collect();
        assert_order_is_of_no_account("a generated pod", &seen, seed);
    }

    #[test]
    fn a_merge_is_idempotent(states in endings()) {
        let mut known = states[0].clone();
        for state in &states[1..] {
            known.merge(state);
            prop_assert_eq!(json!(merged(known.clone(), state).spec()), json!(known.spec()));
            prop_assert_eq!(json!(merged(known.clone(), &known).spec()), json!(known.spec()));
        }
    }

    #[test]
    fn a_merge_only_gains_knowledge(states in endings()) {
        let mut before = states[0].clone();
        for state in &states[1..] {
            let after = merged(before.clone(), state);
            let (old, new) = (before.spec(), after.spec());
            if before.is_over() {
                prop_assert_eq!((&old.phase, &old.ended_at), (&new.phase, &new.ended_at));
                prop_assert!(old.reason.is_none() || old.reason == new.reason);
            }
            prop_assert!(old.deletion_requested_at.is_none() || (new.deletion_requested_at.is_some() && new.deletion_requested_at <= old.deletion_requested_at));
            prop_assert!(old.disruption_target.is_none() || old.disruption_target == new.disruption_target);
            for (old, new) in old.containers.iter().zip(&new.containers) {
                prop_assert!(new.oom_killed >= old.oom_killed);
                prop_assert!(new.runs.len() as u32 + new.runs_omitted >= old.runs.len() as u32 + old.runs_omitted);
                prop_assert!(new.runs.len() <= 6);
                let is_same_run = (&old.container_id, &old.started_at) == (&new.container_id, &new.started_at);
                if old.exit == Certainty::Real && (before.is_over() || is_same_run) {
                    prop_assert_eq!((old.exit, old.exit_code), (new.exit, new.exit_code));
                }
                prop_assert!(!is_same_run || new.exit >= old.exit);
            }
            before = after;
        }
    }

    #[test]
    fn a_record_holds_all_that_its_answer_follows_from(states in endings()) {
        let known = states[1..].iter().fold(states[0].clone(), merged);
        prop_assert_eq!(&stored(&known), &known);
        prop_assert_eq!(json!(merged(stored(&known), &stored(&known)).spec()), json!(known.spec()));
    }
}
