use serde_json::json;
use support::{api::path_of, story::*, traces};

use crate::recorder::{Rig, ended, finish};

/// Writes a recorded pod's states to the API server, and deletes it where the trace shows that.
fn replay(rig: &Rig, scenario: &str) -> serde_json::Value {
    let admin = &rig.cluster.admin;
    let writes: Vec<_> =
        traces::of(&format!("1.34.3/{scenario}.jsonl")).iter().map(|trace| trace.request()).collect();
    let first = Pod(writes[0]["oldObject"].clone());
    let pod = admin.stage(&first);
    let mut is_deleting = false;
    for write in &writes {
        // The stored pod shows what passed no webhook, such as the Eviction API's condition.
        admin.write_status(&pod, &write["oldObject"]["status"], "").ok();
        if write["oldObject"]["metadata"]["deletionTimestamp"].is_string() && !is_deleting {
            admin.begin_deletion(&path_of(&pod));
            is_deleting = true;
        }
        let current = admin.get(&path_of(&pod)).ok();
        admin.write_status(&current, &write["object"]["status"], "").ok();
        if is_deleting
            && ["Succeeded", "Failed"].iter().any(|phase| write["object"]["status"]["phase"] == *phase)
        {
            break;
        }
    }
    admin.delete(&(path_of(&pod) + "?gracePeriodSeconds=0")).ok();
    pod
}

#[test]
fn recorded_pods_get_their_causes() {
    let rig = Rig::start();
    let recorder = rig.recorder(&["--retention=100y"]);
    let expected = [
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
        ("wipe-running-never", "Unknown"),
    ];
    let pods = expected.map(|(scenario, _)| replay(&rig, scenario));
    rig.flush(&recorder);
    for (pod, (scenario, cause)) in pods.iter().zip(expected) {
        assert_eq!(rig.record_of(pod, |_| true)["spec"]["cause"], cause, "{scenario}");
    }
}

#[test]
fn causes_that_no_trace_has() {
    let rig = Rig::start();
    let _recorder = rig.recorder(&[]);
    let disrupted = |reason| {
        ended(143, 0).condition("DisruptionTarget", "True").set("/status/conditions/0/reason", reason)
    };
    let long_name = format!("{}.{}", "a".repeat(62), "b".repeat(190));
    for (name, pod, expected) in [
        ("scheduler", disrupted("PreemptionByScheduler"), json!(["Preempted", 143, "Real"])),
        ("critical", ended(143, 0).because("Preempting"), json!(["Preempted", 143, "Real"])),
        (
            "shutdown",
            disrupted("TerminationByKubelet").because("Terminated"),
            json!(["NodeLost", 143, "Real"]),
        ),
        ("inferred", never().succeeded().app(inferred()), json!(["Completed", 0, "Inferred"])),
        (
            "crowd",
            never().failed().crowded(300, &exit(0)).container("c0299", exit(4)),
            json!(["Error", 4, "Real"]),
        ),
        (&long_name, never().failed().app(closed()), json!(["Unknown", null, "Unknown"])),
    ] {
        let spec = rig.record_of(&finish(&rig.cluster.admin, name, &pod), |_| true)["spec"].take();
        assert_eq!(json!([spec["cause"], spec["exitCode"], spec["exit"]]), expected, "{name}");
    }
}
