//! The cause of pods that real kubelets wrote, and of each shape that a container's entry can have.

use jiff::Timestamp;
use pod_status_guard::api::{Corrected, Correction};
use serde_json::{Value, json};
use support::{story::*, traces};

use crate::endings::last_record;

fn seen(kind: &str, pod: &Value) -> (Timestamp, Value) {
    ("2030-01-01T00:00:00Z".parse().unwrap(), json!({"type": kind, "object": pod}))
}

/// The spec of the record that a pod leaves if this is the only state that is seen of it.
fn record_of(pod: Pod) -> Value {
    last_record(&[seen("DELETED", &pod.0)])["spec"].take()
}

#[test]
fn recorded_pods_get_their_causes() {
    for (scenario, cause) in [
        ("never-exit0", "Completed"),
        ("never-exit1", "Error"),
        ("oomkilled", "OutOfMemory"),
        ("starterror", "CouldNotStart"),
        ("active-deadline", "Deadline"),
        ("evict-pressure-never", "Evicted"),
        ("eviction-api", "Evicted"),
        ("reject-outofcpu", "Rejected"),
        ("podgc-running", "NodeLost"),
        ("delete-term-handled-always", "Deleted"),
        ("delete-completed", "Completed"),
        ("delete-crashloop-backoff", "Error"),
        ("eviction-api-completed", "Error"),
        ("init-fail-never", "Error"),
        ("podgc-succeeded", "Completed"),
        ("reject-diskpressure", "Rejected"),
        ("sidecar-job", "Completed"),
        ("wipe-running-never", "NodeLost"),
    ] {
        let writes = traces::of(&format!("1.34.3/{scenario}.jsonl")).into_iter().map(|trace| trace.request());
        // The stored pod shows what passed no webhook, such as the Eviction API's condition.
        let pods: Vec<_> =
            writes.flat_map(|mut write| ["oldObject", "object"].map(|pod| write[pod].take())).collect();
        let mut states: Vec<_> = pods.iter().map(|pod| seen("MODIFIED", pod)).collect();
        states.push(seen("DELETED", pods.last().unwrap()));
        assert_eq!(last_record(&states)["spec"]["cause"], cause, "{scenario}");
    }
}

#[test]
fn causes_that_no_trace_has() {
    let stopped = || never().failed().app(exit(143));
    let disrupted =
        |reason| stopped().condition("DisruptionTarget", "True").set("/status/conditions/0/reason", reason);
    for (pod, expected) in [
        (disrupted("PreemptionByScheduler"), json!(["Preempted", 143, "Real"])),
        (stopped().because("Preempting"), json!(["Preempted", 143, "Real"])),
        (disrupted("TerminationByKubelet").because("Terminated"), json!(["NodeLost", 143, "Real"])),
        (never().succeeded().app(inferred()), json!(["Completed", 0, "Inferred"])),
        (never().failed().crowded(300, &exit(0)).container("c0299", exit(4)), json!(["Error", 4, "Real"])),
        (never().failed().app(closed()), json!(["Unknown", null, "Unknown"])),
    ] {
        let spec = record_of(pod);
        assert_eq!(json!([spec["cause"], spec["exitCode"], spec["exit"]]), expected);
    }
}

#[test]
fn each_shape_of_an_entry_names_its_latest_run() {
    let creating = || waiting("ContainerCreating");
    // The latest run's code and restart count, and the codes of all runs.
    for (shape, pod, expected) in [
        ("restarted", always().app(exit(2).run(2).after(exit(1))), json!([2, 1, [1, 2]])),
        ("backing off", always().app(waiting("CrashLoopBackOff").run(3).after(exit(2))), json!([2, 2, [2]])),
        ("about to restart", always().app(creating().after(exit(2))), json!([null, 0, [2]])),
        ("lost", always().app(creating().set("/restartCount", 1).after(placeholder())), json!([null, 0, []])),
        ("only in lastState", always().app(creating().run(1).after(recovered(1, 3))), json!([3, 0, [3]])),
        ("run after its end", never().failed().app(exit(0).run(2).after(exit(1))), json!([1, 0, [1, 0]])),
    ] {
        let container = record_of(pod)["containers"][0].take();
        let codes: Vec<_> = support::items(&container["runs"]).iter().map(|run| &run["exitCode"]).collect();
        assert_eq!(json!([container["exitCode"], container["restartCount"], codes]), expected, "{shape}");
    }
}

#[test]
fn the_guards_words_in_the_annotation_are_read_into_types() {
    let exit = |is_witnessed, replaced_kubelet_placeholder| Corrected::Exit {
        is_witnessed,
        replaced_kubelet_placeholder,
    };
    for (rule, sent, kept, meaning) in [
        ("phase-reverted", "Running", "Failed", Corrected::PhaseReverted),
        ("interruption-failed", "Succeeded", "Failed", Corrected::InterruptionFailed),
        ("exit-overwritten", "waiting: ContainerCreating", "exit 3: Error", exit(false, false)),
        ("exit-dropped", "no entry", "exit 3: Error (witnessed)", exit(true, false)),
        (
            "exit-witnessed",
            "exit unknown: ContainerStatusUnknown (137)",
            "exit 3 (witnessed)",
            exit(true, true),
        ),
        ("exit-witnessed", "the log-read error", "the runtime's error", exit(true, false)),
        ("a-rule-of-a-later-release", "", "", Corrected::Other),
    ] {
        let correction: Correction =
            serde_json::from_value(json!({"rule": rule, "sent": sent, "kept": kept})).unwrap();
        assert_eq!(correction.meaning(), meaning, "{rule}: {sent}");
    }
}

#[test]
fn a_virtual_kubelets_terminated_does_not_outrank_the_eviction() {
    let stopped = || {
        let exit = exit(0).reason("Terminated").set("/state/terminated/finishedAt", "2026-01-01T00:59:50Z");
        let pod = never().succeeded().app(exit).deleting().set("/metadata/deletionGracePeriodSeconds", 0);
        pod.set("/status/reason", "Terminated").set("/status/message", "Pod was terminated")
    };
    let with = |kind: &str, reason: &str| {
        let condition = json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": "2026-01-01T00:59:45Z"});
        stopped().set("/status/conditions", json!([condition]))
    };
    let evicted = || with("DisruptionTarget", "EvictionByEvictionAPI");
    for (case, pod, cause) in [
        ("its deletion is known", evicted(), "Evicted"),
        ("its deletion is not", evicted().without("/metadata/deletionTimestamp"), "Evicted"),
        ("the guard has said so", with("pod-status-guard.io/Interrupted", "Deleted"), "Deleted"),
        (
            "a kubelet means a shutdown",
            evicted().set("/status/message", "imminent node shutdown"),
            "NodeLost",
        ),
    ] {
        assert_eq!(record_of(pod)["cause"], cause, "{case}");
    }
}
