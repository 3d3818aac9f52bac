//! How pods end, with the answer that each should get. The answers are model-labelled.

use serde_json::{Value, json};

use crate::{
    ANNOTATION,
    life::{Life, Step, Step::*, at, ran, up},
    story::*,
};

pub fn all() -> Vec<Life> {
    [of_its_own_doing(), beside_a_helper(), never_started(), interrupted(), said_too_late(), witnessed()]
        .concat()
}

fn life(name: &'static str, steps: impl Into<Vec<(i64, Step)>>, want: Value) -> Life {
    Life { name, steps: steps.into(), want }
}

fn answer(
    result: &str,
    cause: &str,
    detail: impl Into<Option<&'static str>>,
    code: impl Into<Option<i32>>,
) -> Value {
    json!({"result": result, "cause": cause, "detail": detail.into(), "exitCode": code.into()})
}

fn with(mut want: Value, field: &str, value: impl Into<Value>) -> Value {
    want[field] = value.into();
    want
}

fn marked(pod: Pod, kind: &str, reason: &str, message: &str, step: i64) -> Pod {
    let status = if kind == "Ready" { "False" } else { "True" };
    let condition = json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": at(step)});
    pod.set("/status/conditions", json!([condition]))
}

fn starts() -> (i64, Step) {
    (0, Status(never().app(up(0))))
}

fn fails(step: i64, code: i32) -> (i64, Step) {
    (step, Status(never().failed().app(ran(0, step, code))))
}

fn crash_looping(pod: Pod) -> Pod {
    pod.app(waiting("CrashLoopBackOff").set("/restartCount", 1).after(ran(0, 1, 2)))
}

fn of_its_own_doing() -> Vec<Life> {
    let killed = |name, reason, message, detail| {
        life(
            name,
            [starts(), (1, Event("kubelet", reason, message)), fails(2, 137)],
            answer("Failed", "Error", detail, 137),
        )
    };
    let probed = |name, stopped, detail: Option<&'static str>| {
        let failed = (1, Event("kubelet", "Unhealthy", "Liveness probe failed: "));
        let steps = [
            starts(),
            failed,
            (stopped, Event("kubelet", "Killing", "Stopping container app")),
            fails(stopped + 1, 9),
        ];
        life(name, steps, answer("Failed", "Error", detail, 9))
    };
    let setup = |pod: Pod, entry| Status(pod.init("setup", entry).app(waiting("PodInitializing")));
    let of_a_job = |pod: Pod| {
        pod.set(
            "/metadata/ownerReferences",
            json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "slow", "uid": "slow-uid"}]),
        )
    };
    let rerun = |name, first: Entry, want| {
        let again = never().failed().app(ran(2, 3, 0).set("/restartCount", 1));
        life(name, [starts(), (1, Status(never().failed().app(first))), (3, Status(again))], want)
    };
    vec![
        killed(
            "liveness-probe-kills",
            "Killing",
            "Container app failed liveness probe",
            "LivenessProbeFailed",
        ),
        killed("startup-probe-kills", "Killing", "Container app failed startup probe", "StartupProbeFailed"),
        killed("post-start-hook-fails", "FailedPostStartHook", "PostStartHook failed", "PostStartHookFailed"),
        probed("probe-kills-the-only-container", 1, Some("LivenessProbeFailed")),
        probed("probe-failed-long-before", 4, None),
        life(
            "init-out-of-memory-exit-0",
            [
                (0, setup(never().phase("Pending"), up(0))),
                (1, setup(never().failed(), ran(0, 1, 0).reason("OOMKilled"))),
            ],
            with(answer("Failed", "OutOfMemory", None, 0), "container", "setup"),
        ),
        life(
            "job-gives-up-on-crash-loop",
            [
                (0, Status(on_failure().app(up(0)))),
                (1, Status(crash_looping(on_failure()))),
                (2, Delete(30)),
                (3, Status(on_failure().failed().app(ran(0, 1, 2).set("/restartCount", 1)))),
                (3, Delete(0)),
            ],
            answer("Failed", "Error", None, 2),
        ),
        life(
            "job-passes-its-deadline",
            [
                (0, Status(of_a_job(never().app(up(0))))),
                (1, Delete(30)),
                fails(2, 143),
                (2, Delete(0)),
                (3, JobDeadline),
            ],
            answer("Failed", "Deadline", None, 143),
        ),
        life(
            "revived-and-held",
            [(
                0,
                Status(on_failure().failed().app(ran(0, 0, 3)).annotate(
                    ANNOTATION,
                    r#"{"v":1,"corrections":[{"rule":"exit-overwritten"},{"rule":"phase-reverted"}]}"#,
                )),
            )],
            answer("Failed", "Error", None, 3),
        ),
        rerun("rerun-after-failure", ran(0, 1, 3), answer("Failed", "Error", None, 3)),
        rerun(
            "rerun-after-oom-kill",
            ran(0, 1, 137).reason("OOMKilled"),
            answer("Failed", "OutOfMemory", None, 137),
        ),
        life(
            "slow-node-clock",
            [(0, Status(never().failed().app(ran(-129_601, -129_600, 4)))), (1, Delete(0))],
            answer("Failed", "Error", None, 4),
        ),
    ]
}

fn beside_a_helper() -> Vec<Life> {
    let named = || never().annotate("kubectl.kubernetes.io/default-container", "app");
    let both = |pod: Pod, app, proxy| Status(pod.app(app).container("proxy", proxy));
    let then_deleted = |name, pod: Pod, code, proxy_code, want| {
        let steps = [
            (0, both(pod.clone(), up(0), up(0))),
            (1, both(pod.clone(), ran(0, 1, code), up(0))),
            (2, Delete(30)),
            (3, both(pod.failed(), ran(0, 1, code), ran(0, 3, proxy_code))),
            (3, Delete(0)),
        ];
        life(name, steps, want)
    };
    vec![
        then_deleted(
            "task-fails-then-proxy-deleted",
            never(),
            1,
            0,
            with(answer("Failed", "Error", None, 1), "container", "app"),
        ),
        then_deleted(
            "task-succeeds-then-proxy-deleted",
            named(),
            0,
            137,
            with(answer("Succeeded", "Completed", None, 0), "container", "app"),
        ),
        then_deleted(
            "one-of-two-workers-deleted",
            never(),
            0,
            143,
            answer("Interrupted", "Deleted", None, 143),
        ),
        life(
            "helper-fails-by-itself",
            [
                (0, both(named(), up(0), up(0))),
                (1, both(named(), ran(0, 1, 0), up(0))),
                (2, both(named().failed(), ran(0, 1, 0), ran(0, 2, 2))),
            ],
            with(answer("Failed", "Error", None, 2), "container", "proxy"),
        ),
    ]
}

fn never_started() -> Vec<Life> {
    let pending = |reason| Status(never().phase("Pending").app(waiting(reason)));
    let given_up = |name, first, second, want| {
        let steps = [
            (0, first),
            (1, second),
            (2, Delete(30)),
            (3, Status(never().failed().app(placeholder()))),
            (3, Delete(0)),
        ];
        life(name, steps, want)
    };
    let could_not_start = |detail| answer("Failed", "CouldNotStart", detail, None);
    let creating = || pending("ContainerCreating");
    let no_log = ran(1, 1, 128).reason("StartError").message(LOG_READ_ERROR);
    vec![
        given_up(
            "image-never-pulled",
            pending("ErrImagePull"),
            pending("ImagePullBackOff"),
            could_not_start("ImagePullFailed"),
        ),
        given_up(
            "secret-is-missing",
            creating(),
            Event("kubelet", "Failed", "Error: secret \"db\" not found"),
            could_not_start("ConfigInvalid"),
        ),
        given_up(
            "deleted-in-its-first-pull",
            creating(),
            Event("kubelet", "Pulling", "Pulling image"),
            answer("Interrupted", "Deleted", None, None),
        ),
        life(
            "command-is-missing",
            [
                (0, creating()),
                (1, Event("kubelet", "Failed", "Error: exec: \"/ap\": no such file")),
                (1, Status(never().failed().app(no_log))),
            ],
            with(
                answer("Failed", "CouldNotStart", None, 128),
                "containers/0/message",
                "exec: \"/ap\": no such file",
            ),
        ),
        life(
            "never-scheduled",
            [(0, Status(never().phase("Pending").without("/spec/nodeName"))), (2, Delete(30))],
            answer("Interrupted", "Deleted", "NeverScheduled", None),
        ),
    ]
}

fn interrupted() -> Vec<Life> {
    let announced = |name, announcement, cause| {
        let steps = [starts(), (1, announcement), (1, Delete(30)), fails(2, 143), (2, Delete(0))];
        life(name, steps, answer("Interrupted", cause, None, 143))
    };
    let ends_as = |name, pod, want| life(name, [starts(), (1, Status(pod)), (1, Delete(0))], want);
    let node_lost = |detail, code: Option<i32>| answer("Interrupted", "NodeLost", detail, code);
    let by_kubelet = |message| {
        marked(never().succeeded().app(ran(0, 1, 0)), "DisruptionTarget", "TerminationByKubelet", message, 1)
    };
    let restarted = |entry: Entry| entry.set("/restartCount", 1).after(ran(0, 1, 1));
    let held = r#"{"v":1,"corrections":[{"rule":"phase-reverted"}]}"#;
    vec![
        announced(
            "karpenter-expires-node",
            Event("karpenter", "Disrupted", "The node has expired"),
            "Evicted",
        ),
        announced(
            "volcano-preempts",
            Event("volcano", "Evict", "Pod is evicted, because of preempt"),
            "Preempted",
        ),
        announced(
            "volcano-reclaims",
            Status(marked(never().app(up(0)), "Ready", "Evict", "Pod is evicted, because of reclaim", 1)),
            "Preempted",
        ),
        announced(
            "kueue-preempts",
            Status(marked(never().app(up(0)), "TerminationTarget", "WorkloadEvictedDueToPreempted", "", 1)),
            "Preempted",
        ),
        announced(
            "autoscaler-scales-down",
            Event("cluster-autoscaler", "ScaleDown", "deleting pod for node scale down"),
            "Evicted",
        ),
        ends_as(
            "gke-replaces-node",
            marked(never().failed().app(up(0)), "DisruptionTarget", "DeletionByGCPControllerManager", "", 1),
            node_lost(None, None),
        ),
        ends_as(
            "node-reboots",
            never().failed().app(ran(0, 1, 255).reason("Unknown")),
            node_lost(Some("RuntimeRestarted"), None),
        ),
        ends_as(
            "node-shuts-down",
            by_kubelet("Pod was terminated in response to imminent node shutdown."),
            node_lost(None, Some(0)),
        ),
        ends_as(
            "kubelet-evicts-gracefully",
            by_kubelet("The node was low on resource: memory."),
            answer("Interrupted", "Evicted", None, 0),
        ),
        ends_as(
            "provider-loses-pod",
            never().failed().because("NotFound").app(ran(0, 1, -137).reason("NotFound")),
            node_lost(None, None),
        ),
        ends_as(
            "container-instances-fails-with-0",
            never().failed().app(ran(0, 1, 0).set("/containerID", "aci://1")),
            answer("Unknown", "Unknown", None, None),
        ),
        life(
            "virtual-kubelet-deletes-pod",
            [
                starts(),
                (1, Delete(30)),
                (
                    2,
                    Status(
                        never()
                            .succeeded()
                            .set("/status/reason", "Terminated")
                            .app(ran(0, 2, 0).reason("Terminated")),
                    ),
                ),
                (2, Delete(0)),
            ],
            answer("Interrupted", "Deleted", None, None),
        ),
        life(
            "recovered-then-rolled-out",
            [
                (0, Status(always().app(up(0)))),
                (1, Status(always().app(restarted(up(1))))),
                (3, Delete(30)),
                (4, Status(always().succeeded().app(restarted(ran(1, 4, 0))))),
                (4, Delete(0)),
            ],
            answer("Interrupted", "Deleted", None, 0),
        ),
        life(
            "drained-in-a-crash-loop",
            [
                (0, Status(always().app(up(0)))),
                (1, Status(crash_looping(always()))),
                (2, Evict),
                (3, Delete(0)),
            ],
            answer("Interrupted", "Evicted", None, 2),
        ),
        life(
            "marked-finished-and-stopped",
            [
                starts(),
                (1, Status(never().failed().app(up(0)))),
                (2, Status(never().failed().app(ran(0, 2, 42)).annotate(ANNOTATION, held))),
            ],
            answer("Interrupted", "Unknown", "MarkedFinished", 42),
        ),
        life(
            "marked-finished-and-runs-on",
            [
                starts(),
                (1, Status(never().failed().app(up(0)))),
                (2, starts().1),
                (3, Status(never().succeeded().app(ran(0, 3, 0)))),
            ],
            answer("Succeeded", "Completed", None, 0),
        ),
    ]
}

fn said_too_late() -> Vec<Life> {
    let done = || never().succeeded().app(ran(0, 1, 0));
    let after_success = |name, late| {
        life(
            name,
            [starts(), (1, Status(done())), (3, late), (3, Delete(0))],
            answer("Succeeded", "Completed", None, 0),
        )
    };
    vec![
        after_success(
            "taint-marks-finished-pod",
            Status(marked(done(), "DisruptionTarget", "DeletionByTaintManager", "", 3)),
        ),
        after_success("restarted-kubelet-adds-deadline", Status(done().because("DeadlineExceeded"))),
        after_success("drain-meets-finished-pod", Event("karpenter", "Evicted", "Evicted pod")),
    ]
}

/// With no guard, so that the pod's own status never shows the exit.
fn witnessed() -> Vec<Life> {
    const EXIT: &str = r#"{"v":1,"exits":[{"container":"app","containerID":"containerd://1","exitCode":9,"reason":"Error"}]}"#;
    let runs = |id| never().app(up(0).set("/containerID", id));
    let by_witness = |cause| with(answer("Interrupted", cause, None, 9), "containers/0/source", "Witness");
    let force_deleted = |name, id, want| {
        life(
            name,
            [(0, Status(runs(id))), (1, Delete(0)), (2, Event("witness", "ExitWitnessed", EXIT))],
            want,
        )
    };
    let stated = || Status(runs("containerd://1").with_evidence(EXIT));
    let evicted = |entry| Status(never().failed().because("Evicted").app(entry).with_evidence(EXIT));
    vec![
        force_deleted("force-deleted-and-witnessed", "containerd://1", by_witness("Deleted")),
        force_deleted(
            "event-about-another-container",
            "containerd://2",
            answer("Interrupted", "Deleted", None, None),
        ),
        life(
            "evicted-and-witnessed",
            [
                (0, Status(runs("containerd://1"))),
                (1, stated()),
                (2, evicted(placeholder().set("/restartCount", 1))),
            ],
            by_witness("Evicted"),
        ),
        life(
            "kubelet-reports-after-the-witness",
            [
                (0, Status(runs("containerd://1"))),
                (1, stated()),
                (2, evicted(ran(0, 1, 9).set("/containerID", "containerd://1"))),
            ],
            with(answer("Interrupted", "Evicted", None, 9), "containers/0/source", Value::Null),
        ),
    ]
}
