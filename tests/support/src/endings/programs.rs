//! What programs other than a kubelet on containerd write, and the ends that need their own first line.

use super::*;

pub fn all() -> Vec<Scenario> {
    [of_tekton(), of_argo(), of_runtimes_and_providers(), of_kueue(), with_a_cause_to_name()].concat()
}

fn with_containers<const N: usize>(label: &str, phase: &str, containers: [(&str, Entry); N]) -> Step {
    let pod = never().label(label, "task").phase(phase).set("/spec/containers", json!([]));
    Status(containers.into_iter().fold(pod, |pod, (name, entry)| pod.container(name, entry)))
}

fn of_tekton() -> Vec<Scenario> {
    let task = |phase, [one, two, sidecar]: [Entry; 3]| {
        with_containers(
            "tekton.dev/taskRun",
            phase,
            [("step-one", one), ("step-two", two), ("sidecar-db", sidecar)],
        )
    };
    let begun =
        |entry: Entry| entry.message(r#"[{"key":"StartedAt","value":"2026-01-05T10:00:00Z","type":3}]"#);
    let because = |entry: Entry, reason| {
        entry.message(&format!(
            r#"[{{"key":"StartedAt","value":"x","type":3}},{{"key":"Reason","value":"{reason}","type":3}}]"#
        ))
    };
    let starts = || (0, task("Running", [up(0), up(0), up(0)]));
    let by = |want, step| with(want, "container", step);
    vec![
        scenario(
            "tekton-is-deleted-in-its-first-step",
            [
                starts(),
                (1, Delete(30)),
                (2, task("Failed", [begun(ran(0, 2, 0)), ran(0, 1, 2), ran(0, 1, 143)])),
            ],
            by(answer("Interrupted", "Deleted", None, 0), "step-one"),
        ),
        scenario(
            "tekton-step-is-killed-outright",
            [
                starts(),
                (1, task("Running", [begun(ran(0, 1, 0)), up(0), up(0)])),
                (2, Delete(30)),
                (3, task("Failed", [begun(ran(0, 1, 0)), ran(0, 3, 137), ran(0, 2, 143)])),
            ],
            by(answer("Interrupted", "Deleted", None, 137), "step-two"),
        ),
        scenario(
            "tekton-skipped-step-exits-first",
            [
                starts(),
                (2, task("Failed", [begun(ran(0, 2, 3)), because(ran(0, 1, 1), "Skipped"), ran(0, 1, 143)])),
            ],
            by(answer("Failed", "Error", None, 3), "step-one"),
        ),
        scenario(
            "tekton-sidecar-dies-on-its-signal",
            [starts(), (2, task("Failed", [begun(ran(0, 1, 0)), begun(ran(0, 1, 0)), ran(0, 2, 143)]))],
            by(answer("Succeeded", "Completed", None, 0), "step-two"),
        ),
        scenario(
            "tekton-cancels-and-keeps-the-pod",
            [
                starts(),
                (
                    1,
                    task(
                        "Failed",
                        [because(ran(0, 1, 9), "Cancelled"), because(ran(0, 1, 1), "Skipped"), ran(0, 1, 0)],
                    ),
                ),
            ],
            by(answer("Interrupted", "Deleted", "TaskRunCancelled", 9), "step-one"),
        ),
    ]
}

fn of_argo() -> Vec<Scenario> {
    let task = |phase, [wait, main, sidecar]: [Entry; 3]| {
        with_containers(
            "workflows.argoproj.io/workflow",
            phase,
            [("wait", wait), ("main", main), ("db", sidecar)],
        )
    };
    let starts = || (0, task("Running", [up(0), up(0), up(0)]));
    let ends = |name, exits, want, container| {
        scenario(name, [starts(), (2, task("Failed", exits))], with(want, "container", container))
    };
    vec![
        ends(
            "argo-kills-its-sidecar",
            [ran(0, 2, 0), ran(0, 1, 0), ran(0, 2, 143)],
            answer("Succeeded", "Completed", None, 0),
            "main",
        ),
        ends(
            "argo-fails-and-has-no-outputs",
            [ran(0, 1, 64), ran(0, 1, 3), ran(0, 2, 137)],
            answer("Failed", "Error", None, 3),
            "main",
        ),
        ends(
            "argo-cannot-save-outputs",
            [ran(0, 2, 64), ran(0, 1, 0), ran(0, 2, 143)],
            answer("Failed", "Error", None, 64),
            "wait",
        ),
        scenario(
            "argo-is-evicted",
            [starts(), (1, Evict), (2, task("Failed", [ran(0, 1, 2), ran(0, 2, 143), ran(0, 1, 143)]))],
            with(answer("Interrupted", "Evicted", None, 143), "container", "main"),
        ),
    ]
}

fn of_runtimes_and_providers() -> Vec<Scenario> {
    let on = |runtime: &str, entry: Entry| entry.set("/containerID", format!("{runtime}://a"));
    let cannot_create =
        waiting("CreateContainerError").set("/state/waiting/message", "executable file `/nope` not found");
    let pending = |entry| Status(never().phase("Pending").app(entry));
    let never_started = Entry(
        json!({"image": "i", "imageID": "", "ready": false, "restartCount": 0, "state": {"terminated": {"exitCode": 0}}}),
    );
    vec![
        scenario(
            "conmon-dies",
            [
                (0, Status(never().app(on("cri-o", up(0))))),
                (
                    1,
                    Status(
                        never().failed().app(
                            on("cri-o", ran(0, 1, -1)).set("/state/terminated/containerID", "cri-o://a"),
                        ),
                    ),
                ),
            ],
            answer("Interrupted", "NodeLost", "MonitorDied", None),
        ),
        scenario(
            "a-deletion-resets-the-waiting-reason",
            [
                (0, pending(cannot_create)),
                (1, Delete(30)),
                (1, pending(waiting("ContainerCreating"))),
                (2, Status(never().failed().app(placeholder()))),
            ],
            answer("Failed", "CouldNotStart", None, None),
        )
        .opening_with("/nope"),
        scenario(
            "a-container-that-never-started-is-closed-with-0",
            [(0, Status(never().failed().init("setup", ran(0, 0, 5)).app(never_started)))],
            with(answer("Failed", "Error", None, 5), "containers/1/exitCode", Value::Null),
        )
        .saying("not seen to start"),
    ]
}

fn of_kueue() -> Vec<Scenario> {
    let failed = |pod: Pod, kind, step| Status(marked(pod.failed(), kind, "ByKueue", "", step));
    let pending = || never().phase("Pending").app(waiting("ContainerCreating"));
    vec![
        scenario(
            "kueue-gives-up-on-an-unreachable-node",
            [starts(), (1, Evict), (3, failed(never().app(up(0)), "KueueFailureRecovery", 3))],
            answer("Interrupted", "NodeLost", None, None),
        ),
        scenario(
            "kueue-fails-a-pending-pod-on-a-tainted-node",
            [(0, Status(pending())), (1, failed(pending(), "TerminatedByKueue", 1))],
            answer("Interrupted", "Evicted", None, None),
        ),
    ]
}

fn with_a_cause_to_name() -> Vec<Scenario> {
    let looping = || {
        let sidecar = waiting("CrashLoopBackOff").set("/restartCount", 2).after(ran(0, 0, 1));
        never().phase("Pending").sidecar(sidecar).app(waiting("PodInitializing"))
    };
    let second_run = |entry: Entry| entry.set("/restartCount", 1).after(ran(0, 1, 137).reason("OOMKilled"));
    let low_on_memory =
        never().failed().because("Evicted").set("/status/message", "The node was low on resource: memory. ");
    let unscheduled = never().phase("Pending").without("/spec/nodeName");
    vec![
        scenario(
            "sidecar-loops-until-the-deadline",
            [(0, Status(looping())), (2, Status(looping().failed().because("DeadlineExceeded")))],
            with(answer("Failed", "Deadline", "SidecarNotStarted", 1), "container", "sidecar"),
        )
        .opening_with("sidecar sidecar kept failing"),
        scenario(
            "an-operator-recreates-it-after-an-oom-kill",
            [
                (0, Status(on_failure().app(up(0)))),
                (1, Status(on_failure().app(second_run(up(1))))),
                (2, Delete(30)),
                (3, Status(on_failure().failed().app(second_run(ran(1, 3, 143))))),
            ],
            answer("Interrupted", "Deleted", None, 143),
        )
        .opening_with("Just before the deletion, container app ran out of memory"),
        scenario(
            "the-kubelet-names-the-resource",
            [starts(), (1, Status(low_on_memory.app(ran(0, 1, 137))))],
            answer("Interrupted", "Evicted", None, 137),
        )
        .opening_with("low on resource: memory"),
        scenario(
            "deleted-after-a-schedulers-event",
            [
                (0, Status(unscheduled)),
                (1, event("other", "FailedScheduling", "No queue has room")),
                (2, Delete(0)),
            ],
            answer("Interrupted", "Deleted", "NeverScheduled", None),
        )
        .opening_with("No queue has room"),
    ]
}
