//! How pods end, with the answer that each should get. The answers are model-labelled.

mod order;
mod probes;
mod programs;
mod removals;
mod runs;

use serde_json::{Value, json};

use crate::{
    ANNOTATION,
    scenario::{Scenario, Step, Step::*, at, event, ran, up},
    story::*,
};

/// Those of `tests/data/endings`, which follow public reports.
pub fn reported() -> Vec<Scenario> {
    in_files().into_iter().filter(Scenario::ends).collect()
}

/// The others in that folder, whose pods have not ended.
pub fn stuck() -> Vec<Scenario> {
    in_files().into_iter().filter(|scenario| !scenario.ends()).collect()
}

fn in_files() -> Vec<Scenario> {
    let files = std::fs::read_dir(crate::repository().join("tests/data/endings")).unwrap();
    let mut scenarios: Vec<_> = files.map(|file| Scenario::read(&file.unwrap().path())).collect();
    scenarios.sort_by_key(|scenario| scenario.name);
    scenarios
}

/// Those that a real API server adds something to: the reports, and what takes a Job or the witness's Event.
pub fn for_a_cluster() -> Vec<Scenario> {
    [in_files(), witnessed(), removals::by_its_job()].concat()
}

pub fn all() -> Vec<Scenario> {
    [
        reported(),
        of_its_own_doing(),
        never_started(),
        interrupted(),
        said_too_late(),
        witnessed(),
        order::beside_a_helper(),
        order::with_two_clocks(),
        order::after_trouble_is_over(),
        probes::all(),
        programs::all(),
        removals::by_components(),
        removals::by_its_job(),
        runs::all(),
    ]
    .concat()
}

fn scenario(name: &'static str, steps: impl Into<Vec<(i64, Step)>>, want: Value) -> Scenario {
    Scenario::new(name, steps, want)
}

fn of_a_job(pod: Pod) -> Pod {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "slow", "uid": "slow-uid"});
    pod.set("/metadata/ownerReferences", json!([owner]))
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

fn of_its_own_doing() -> Vec<Scenario> {
    let killed = |name, reason, message, detail| {
        scenario(
            name,
            [starts(), (1, event("kubelet", reason, message)), fails(2, 137)],
            answer("Failed", "Error", detail, 137),
        )
    };
    let probed = |name, stopped, detail: Option<&'static str>| {
        let failed = (1, event("kubelet", "Unhealthy", "Liveness probe failed: "));
        let steps = [
            starts(),
            failed,
            (stopped, event("kubelet", "Killing", "Stopping container app")),
            fails(stopped + 1, 9),
        ];
        scenario(name, steps, answer("Failed", "Error", detail, 9))
    };
    let rerun = |name, first: Entry, want| {
        let again = never().failed().app(ran(2, 3, 0).set("/restartCount", 1));
        scenario(name, [starts(), (1, Status(never().failed().app(first))), (3, Status(again))], want)
    };
    vec![
        killed("startup-probe-kills", "Killing", "Container app failed startup probe", "StartupProbeFailed"),
        killed("post-start-hook-fails", "FailedPostStartHook", "PostStartHook failed", "PostStartHookFailed"),
        probed("probe-kills-the-only-container", 1, Some("LivenessProbeFailed")),
        probed("probe-failed-long-before", 4, None),
        scenario(
            "job-passes-its-deadline",
            [
                (0, Status(of_a_job(never().app(up(0))))),
                (1, Delete(30)),
                fails(2, 143),
                (2, Delete(0)),
                (
                    3,
                    event("job-controller", "DeadlineExceeded", "Job was active too long")
                        .with("about", "Job"),
                ),
            ],
            answer("Failed", "Deadline", None, 143),
        ),
        scenario(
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
        rerun(
            "rerun-after-oom-kill",
            ran(0, 1, 137).reason("OOMKilled"),
            answer("Failed", "OutOfMemory", None, 137),
        ),
    ]
}

fn never_started() -> Vec<Scenario> {
    let pending = |reason| Status(never().phase("Pending").app(waiting(reason)));
    let given_up = |name, first, second, want| {
        let steps = [
            (0, first),
            (1, second),
            (2, Delete(30)),
            (3, Status(never().failed().app(placeholder()))),
            (3, Delete(0)),
        ];
        scenario(name, steps, want)
    };
    let could_not_start = |detail| answer("Failed", "CouldNotStart", detail, None);
    let creating = || pending("ContainerCreating");
    let no_log = ran(1, 1, 128).reason("StartError").message(LOG_READ_ERROR);
    vec![
        given_up(
            "secret-is-missing",
            creating(),
            event("kubelet", "Failed", "Error: secret \"db\" not found"),
            could_not_start("ConfigInvalid"),
        ),
        given_up(
            "deleted-in-its-first-pull",
            creating(),
            event("kubelet", "Pulling", "Pulling image"),
            answer("Interrupted", "Deleted", None, None),
        ),
        scenario(
            "command-is-missing",
            [
                (0, creating()),
                (1, event("kubelet", "Failed", "Error: exec: \"/ap\": no such file")),
                (1, Status(never().failed().app(no_log))),
            ],
            with(
                answer("Failed", "CouldNotStart", None, 128),
                "containers/0/message",
                "exec: \"/ap\": no such file",
            ),
        ),
    ]
}

fn interrupted() -> Vec<Scenario> {
    let announced = |name, announcement, cause| {
        let steps = [starts(), (1, announcement), (1, Delete(30)), fails(2, 143), (2, Delete(0))];
        scenario(name, steps, answer("Interrupted", cause, None, 143))
    };
    let ends_as = |name, pod, want| scenario(name, [starts(), (1, Status(pod)), (1, Delete(0))], want);
    let node_lost = |detail, code: Option<i32>| answer("Interrupted", "NodeLost", detail, code);
    let by_kubelet = |message| {
        marked(never().succeeded().app(ran(0, 1, 0)), "DisruptionTarget", "TerminationByKubelet", message, 1)
    };
    let held = r#"{"v":1,"corrections":[{"rule":"phase-reverted"}]}"#;
    vec![
        announced(
            "volcano-reclaims",
            Status(marked(never().app(up(0)), "Ready", "Evict", "Pod is evicted, because of reclaim", 1)),
            "Preempted",
        ),
        announced(
            "autoscaler-scales-down",
            event("cluster-autoscaler", "ScaleDown", "deleting pod for node scale down"),
            "Evicted",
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
            answer("Failed", "Error", None, None),
        )
        .saying("only its provider may know"),
        scenario(
            "drained-in-a-crash-loop",
            [
                (0, Status(always().app(up(0)))),
                (1, Status(crash_looping(always()))),
                (2, Evict),
                (3, Delete(0)),
            ],
            answer("Interrupted", "Evicted", None, 2),
        ),
        scenario(
            "marked-finished-and-stopped",
            [
                starts(),
                (1, Status(never().failed().app(up(0)))),
                (2, Status(never().failed().app(ran(0, 2, 42)).annotate(ANNOTATION, held))),
            ],
            answer("Interrupted", "Unknown", "MarkedFinished", 42),
        ),
        scenario(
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

fn said_too_late() -> Vec<Scenario> {
    let done = || never().succeeded().app(ran(0, 1, 0));
    let after_success = |name, late| {
        scenario(
            name,
            [starts(), (1, Status(done())), (3, late), (3, Delete(0))],
            answer("Succeeded", "Completed", None, 0),
        )
    };
    vec![
        after_success("restarted-kubelet-adds-deadline", Status(done().because("DeadlineExceeded"))),
        after_success("drain-meets-finished-pod", event("karpenter", "Evicted", "Evicted pod")),
    ]
}

/// With no guard, so that the pod's own status never shows the exit.
fn witnessed() -> Vec<Scenario> {
    const EXIT: &str = r#"{"v":1,"exits":[{"container":"app","containerID":"containerd://1","exitCode":9,"reason":"Error"}]}"#;
    let runs = |id| never().app(up(0).set("/containerID", id));
    let by_witness = |cause| with(answer("Interrupted", cause, None, 9), "containers/0/source", "Witness");
    let force_deleted = |name, id, want| {
        scenario(
            name,
            [(0, Status(runs(id))), (1, Delete(0)), (2, event("witness", "ExitWitnessed", EXIT))],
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
        scenario(
            "evicted-and-witnessed",
            [
                (0, Status(runs("containerd://1"))),
                (1, stated()),
                (2, evicted(placeholder().set("/restartCount", 1))),
            ],
            by_witness("Evicted"),
        ),
        scenario(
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
