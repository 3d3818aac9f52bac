//! What holds for any states of a pod, however wrong their writer.

use pod_status_guard::{
    api::{Certainty, PodExit},
    ending::{Ending, Snapshot},
    pod::StoredPod,
};
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::json;
use support::story::{self, Entry, Pod, always, never, on_failure, placeholder, running, waiting};

fn time(minute: u8, second: u8) -> String {
    format!("2026-01-01T00:{minute:02}:{second:02}Z")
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

fn state(policy: fn() -> Pod) -> impl Strategy<Value = Ending> {
    let (phases, reasons) = (
        select(&["Pending", "Running", "Succeeded", "Failed"]),
        select(&["", "", "Evicted", "DeadlineExceeded"]),
    );
    (phases, reasons, entry(), entry(), proptest::option::of(0..9u8), proptest::option::of(0..9u8)).prop_map(move |(phase, reason, app, proxy, deleted, drained)| {
        let drain = drained.map(|minute| json!([{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI", "lastTransitionTime": time(minute, 10)}]));
        let pod = (policy().phase(phase).app(app).container("proxy", proxy).set("/status/reason", reason))
            .set("/status/conditions", drain.unwrap_or(json!([])))
            .set("/metadata/labels", json!({}));
        let pod = deleted.map_or(pod.clone(), |minute| pod.set("/metadata/deletionTimestamp", time(minute, 20)));
        let json = pod.0.to_string();
        let pod: StoredPod = serde_json::from_str(&json).unwrap();
        Snapshot { pod: &pod, is_last: false, clues: &[], selector: "", now: time(59, 0).parse().unwrap() }.ending()
    })
}

fn states() -> impl Strategy<Value = Vec<Ending>> {
    select(&[never as fn() -> Pod, on_failure, always]).prop_flat_map(|policy| vec(state(policy), 2..8))
}

fn merged(mut known: Ending, other: &Ending) -> Ending {
    known.merge(other);
    known
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_merge_is_idempotent(states in states()) {
        let mut known = states[0].clone();
        for state in &states[1..] {
            known.merge(state);
            prop_assert_eq!(json!(merged(known.clone(), state).spec()), json!(known.spec()));
            prop_assert_eq!(json!(merged(known.clone(), &known).spec()), json!(known.spec()));
        }
    }

    #[test]
    fn a_merge_only_gains_knowledge(states in states()) {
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
    fn a_record_reads_back_as_it_was(states in states()) {
        let known = states[1..].iter().fold(states[0].clone(), merged);
        prop_assert_eq!(Ending::from(serde_json::from_slice::<PodExit>(&known.json()).unwrap()), known);
    }
}
