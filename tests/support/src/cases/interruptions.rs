use serde_json::json;

use super::{Case, case};
use crate::story::*;

pub const FAIL: &str = "pod-status-guard.io/fail-if-interrupted";
pub const STATE: &str = "pod-status-guard.io/cause-conditions";
const MESSAGE: &str = "pod-status-guard failed this pod because it was interrupted. It exited with 0, but its work may not be done.";
const STOPPED: &str = "The pod was stopped before its work had ended";
/// Long after the story's deletion, so that it is the time of the condition.
const END: &str = "2099-01-01T00:00:00Z";

fn ended(code: i32) -> Entry {
    exit(code).set("/state/terminated/finishedAt", END)
}

fn with_cause(mut pod: Pod, kind: &str, reason: &str, message: &str) -> Pod {
    let kind = format!("pod-status-guard.io/{kind}");
    let mut conditions = crate::items(&pod.0["status"]["conditions"]).to_vec();
    conditions.push(json!({"type": kind, "status": "True", "reason": reason, "message": message, "lastTransitionTime": END}));
    pod.0["status"]["conditions"] = conditions.into();
    pod
}

fn failed_by_guard(pod: Pod, cause: &str) -> Pod {
    with_cause(pod, "Interrupted", cause, STOPPED)
        .failed()
        .set("/status/reason", "WorkInterrupted")
        .set("/status/message", MESSAGE)
}

/// A pod that its Job has yet to count.
pub fn of_job(pod: Pod) -> Pod {
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": true});
    pod.set("/metadata/ownerReferences", json!([owner]))
        .set("/metadata/finalizers", json!(["batch.kubernetes.io/job-tracking"]))
}

pub fn interruptions() -> Vec<Case> {
    let opted = |annotation| never().annotate(annotation, "true").app(running());
    let succeeds = |pod: Pod| pod.succeeded().app(ended(0));
    let evicted = |pod: Pod| {
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "lastTransitionTime": "2099-01-01T00:01:00Z"});
        succeeds(pod).set("/status/conditions", json!([condition]))
    };
    let stays_failed = || failed_by_guard(opted(FAIL).app(ended(0)), "Evicted");
    let cannot_start = |reason| opted(STATE).phase("Pending").app(waiting(reason)).deleting();
    let as_the_kubelet_has_it = |pod: Pod| pod.without("/status/reason").without("/status/message");
    vec![
        case("a deleted pod exits with 0", opted(FAIL).deleting())
            .written(succeeds)
            .finds(["cause-stated", "interruption-failed"])
            .repaired(|pod| failed_by_guard(pod, "Deleted")),
        case("an eviction is stamped a minute after the exit with 0", opted(FAIL))
            .written(evicted)
            .finds(["cause-stated", "interruption-failed"])
            .repaired(|pod| failed_by_guard(pod, "Evicted")),
        case("a pod that only wants its cause stated stays Succeeded", opted(STATE).deleting())
            .written(succeeds)
            .finds(["cause-stated"])
            .repaired(|pod| with_cause(pod, "Interrupted", "Deleted", STOPPED)),
        case("a shell exits with 1 after an OOM kill", opted(STATE))
            .written(|pod| pod.failed().app(ended(1).reason("OOMKilled")))
            .finds(["cause-stated"])
            .repaired(|pod| {
                with_cause(pod, "OutOfMemory", "OOMKilled", "A container was killed for lack of memory")
            }),
        case(
            "the phase follows an OOM kill that is stored",
            opted(STATE).app(ended(137).reason("OOMKilled")),
        )
        .written(Pod::failed)
        .finds(["cause-stated"])
        .repaired(|pod| {
            with_cause(pod, "OutOfMemory", "OOMKilled", "A container was killed for lack of memory")
        }),
        case("a command is missing", opted(STATE))
            .written(|pod| pod.failed().app(ended(128).reason("StartError")))
            .finds(["cause-stated"])
            .repaired(|pod| with_cause(pod, "CouldNotStart", "StartError", "A container could not start")),
        case("a deletion resets a reason that may pass", cannot_start("ImagePullBackOff"))
            .written(|pod| pod.app(waiting("ContainerCreating"))),
        case("the kubelet resends Succeeded", stays_failed())
            .written(|pod| as_the_kubelet_has_it(pod).succeeded())
            .finds(["interruption-failed"])
            .undone(),
        case("the kubelet takes Failed, and drops the guard's reason", stays_failed())
            .written(as_the_kubelet_has_it)
            .finds(["interruption-failed"])
            .undone(),
        case("a writer drops the cause", stays_failed())
            .written(|pod| pod.without("/status/conditions"))
            .finds(["cause-stated"])
            .undone(),
        case("a Job's pod that has not opted in is only noted", of_job(never().deleting().app(ended(0))))
            .written(Pod::succeeded)
            .finds(["success-interrupted"]),
        case("a value that is neither true nor false", never().annotate(FAIL, "yes").app(ended(0)))
            .written(Pod::succeeded)
            .finds(["opt-in-invalid"]),
        case("a pod that opted in succeeds", of_job(opted(FAIL))).written(succeeds),
        case("a pod that opted in fails by itself", of_job(opted(FAIL)))
            .written(|pod| pod.failed().app(ended(3))),
        case(
            "work that ended long before its deletion stays done",
            opted(FAIL).deleting().app(exit(0).set("/state/terminated/finishedAt", "2020-01-01T00:00:00Z")),
        )
        .written(Pod::succeeded)
        .finds(["cause-stated"])
        .repaired(|pod| {
            with_cause(pod, "Interrupted", "WorkSucceeded", "The pod was stopped after its work had ended")
                .set("/status/conditions/0/status", "False")
                .set("/status/conditions/0/lastTransitionTime", "2020-01-01T00:00:00Z")
        }),
        case(
            "an OOM kill that left exit 0 does not hide that another worker was stopped",
            opted(FAIL).deleting().container(
                "other",
                exit(0).reason("OOMKilled").set("/state/terminated/finishedAt", "2020-01-01T00:00:00Z"),
            ),
        )
        .written(succeeds)
        .finds(["cause-stated", "interruption-failed"])
        .repaired(|pod| {
            let pod =
                with_cause(pod, "OutOfMemory", "OOMKilled", "A container was killed for lack of memory");
            failed_by_guard(pod, "Deleted")
        }),
        case(
            "its Job has already counted the pod as failed",
            of_job(never().deleting().app(running())).without("/metadata/finalizers"),
        )
        .written(succeeds),
        case("a Job's pod has said no", of_job(never().annotate(FAIL, "false").deleting().app(running())))
            .written(succeeds),
        case(
            "a pod that always restarts has no work to finish",
            always().annotate(FAIL, "true").deleting().app(running()),
        )
        .written(succeeds),
    ]
}
