//! How components and Jobs say why they remove a pod. A new row of the table gets a line here.

use super::*;

/// The pod runs, is announced and deleted, and exits with 143.
fn removed(name: &'static str, pod: Pod, announcement: Step, want: Value) -> Scenario {
    let steps =
        [(0, Status(pod.app(up(0)))), (1, announcement), (1, Delete(30)), fails(2, 143), (2, Delete(0))];
    scenario(name, steps, want)
}

pub fn by_components() -> Vec<Scenario> {
    let announced = |name, announcement, cause| {
        removed(name, never(), announcement, answer("Interrupted", cause, None, 143))
    };
    let descheduler = |reason, message| event("sigs.k8s.io.descheduler", reason, message);
    let taint =
        |message| event("taint-eviction-controller", "TaintManagerEviction", message).with("about", "name");
    let over_limit = |name, message: &str| {
        let evicted = never().failed().because("Evicted").set("/status/message", message).app(ran(0, 1, 137));
        scenario(
            name,
            [starts(), (1, Status(evicted))],
            answer("Failed", "Evicted", "StorageLimitExceeded", 137),
        )
    };
    vec![
        announced(
            "yunikorn-preempts",
            event("yunikorn", "Informational", "Preempted by a from application b"),
            "Preempted",
        ),
        announced("yunikorn-informs", event("yunikorn", "Informational", "Pod is queued"), "Deleted"),
        announced(
            "descheduler-evicts",
            descheduler("LowNodeUtilization", "pod eviction from n1 node by sigs.k8s.io/descheduler"),
            "Evicted",
        )
        .saying("evicted from its node by sigs.k8s.io.descheduler"),
        announced(
            "descheduler-may-not-evict",
            descheduler("EvictionFailed", "pod eviction from n1 node by sigs.k8s.io/descheduler failed"),
            "Deleted",
        ),
        announced(
            "termination-handler-drains",
            event("aws-node-termination-handler", "PodEviction", "Pod evicted due to node drain")
                .with("about", "name"),
            "Evicted",
        ),
        announced("taint-manager-gives-no-uid", taint("Marking for deletion Pod"), "Evicted"),
        announced("taint-manager-cancels", taint("Cancelling deletion of Pod"), "Deleted"),
        announced(
            "taint-manager-meant-an-earlier-pod",
            taint("Marking for deletion Pod").with("at", at(-9)),
            "Deleted",
        ),
        over_limit(
            "container-passes-its-storage-limit",
            "Container app exceeded its local ephemeral storage limit \"1Mi\". ",
        ),
        over_limit(
            "pod-passes-its-storage-limit",
            "Pod ephemeral local storage usage exceeds the total limit of containers 1Mi. ",
        ),
        scenario(
            "provider-cannot-create-it",
            [(0, Status(never().failed().because("ProviderFailed")))],
            answer("Failed", "CouldNotStart", None, None),
        )
        .saying("could not start: The reason is ProviderFailed"),
    ]
}

pub fn by_its_job() -> Vec<Scenario> {
    let has = |kind, reason, step| {
        let condition =
            json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": at(step)});
        Job(json!({"startTime": at(0), "conditions": [condition]}))
    };
    let deleted = |name, step, detail: Option<&'static str>| {
        removed(name, of_a_job(never()), step, answer("Interrupted", "Deleted", detail, 143))
    };
    let mut by_kueue = deleted("kueue-suspends-its-job", has("Suspended", "JobSuspended", 1), None);
    let stopped = event("batch/job-kueue-controller", "Stopped", "Preempted to accommodate a workload");
    by_kueue.steps.insert(1, (1, stopped.with("about", "Job")));
    by_kueue.want["cause"] = "Preempted".into();
    let has_counted = |name, reason, index: &str, detail: Option<&'static str>| {
        let condition = json!({"type": "SuccessCriteriaMet", "status": "True", "reason": reason, "lastTransitionTime": at(1)});
        let pod = of_a_job(never()).label("batch.kubernetes.io/job-completion-index", index);
        let steps = [
            (0, Status(pod.app(up(0)))),
            (1, Delete(30)),
            (1, Status(never().succeeded().app(ran(0, 1, 0)))),
            (
                1,
                Job(
                    json!({"startTime": at(0), "succeeded": 1, "completedIndexes": "0", "conditions": [condition]}),
                ),
            ),
            (2, Delete(0)),
        ];
        scenario(name, steps, answer("Interrupted", "Deleted", detail, 0))
    };
    let looping = |name, job, want| {
        let steps = [(0, Status(of_a_job(crash_looping(on_failure())))), (2, job), (2, Delete(0))];
        scenario(name, steps, want)
    };
    vec![
        deleted("its-job-fails", has("FailureTarget", "BackoffLimitExceeded", 1), Some("JobFailed")),
        deleted("its-job-succeeds", has("SuccessCriteriaMet", "SuccessPolicy", 1), Some("JobSucceeded")),
        deleted("its-job-is-suspended", has("Suspended", "JobSuspended", 1), Some("JobSuspended")),
        deleted("its-job-fails-afterwards", has("FailureTarget", "BackoffLimitExceeded", 2), None),
        deleted("its-job-began-suspended", has("Suspended", "JobSuspended", -9), None),
        has_counted("its-job-completes-because-it-was-deleted", "CompletionsReached", "0", None),
        has_counted("it-meets-the-success-policy-because-it-was-deleted", "SuccessPolicy", "0", None),
        has_counted("another-index-meets-the-success-policy", "SuccessPolicy", "1", Some("JobSucceeded")),
        by_kueue,
        looping(
            "its-job-gives-up-on-it",
            has("FailureTarget", "BackoffLimitExceeded", 2),
            answer("Failed", "Error", None, 2),
        ),
        looping(
            "suspended-in-a-crash-loop",
            has("Suspended", "JobSuspended", 2),
            answer("Interrupted", "Deleted", "JobSuspended", 2),
        ),
        scenario(
            "its-jobs-deadline-passes-unscheduled",
            [
                (0, Status(of_a_job(never().phase("Pending").without("/spec/nodeName")))),
                (1, has("FailureTarget", "DeadlineExceeded", 1)),
                (1, Delete(30)),
            ],
            answer("Failed", "Deadline", "NeverScheduled", None),
        ),
    ]
}
