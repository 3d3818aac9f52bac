//! What the guard states in the write that finishes a pod, and that the recorder then says the same.

use jiff::{SignedDuration, Timestamp};
use pod_status_guard::policy::Policy;
use serde_json::{Value, json};
use support::{
    cases::{FAIL, of_job},
    items, properties,
    review::review,
    story::*,
};

use crate::{ask, endings::last_record, repair};

/// So many seconds after the pod's deletion was asked for, by whichever clock.
fn at(second: i64) -> String {
    ("2026-01-01T12:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(second)).to_string()
}

fn opted_in() -> Pod {
    never().annotate(FAIL, "true")
}

fn deleted_at(pod: Pod, second: i64, grace: i64) -> Pod {
    pod.set("/metadata/deletionTimestamp", at(second + grace))
        .set("/metadata/deletionGracePeriodSeconds", grace)
}

fn ended(code: i32, second: i64) -> Entry {
    exit(code).set("/state/terminated/finishedAt", at(second))
}

/// The kubelet wrote this status at one time by its own clock, and the API server stored it at another.
fn written(pod: Pod, on_node: i64, on_api_server: i64) -> Pod {
    let manager = json!({"manager": "kubelet", "time": at(on_api_server), "fieldsV1": {"f:status": {}}});
    let condition = json!({"type": "ContainersReady", "status": "False", "lastTransitionTime": at(on_node)});
    pod.set("/metadata/managedFields", json!([manager])).set("/status/conditions", json!([condition]))
}

/// The phase, and each of the guard's conditions with its reason.
fn stated(pod: &Pod) -> String {
    let conditions = items(&pod.0["status"]["conditions"]).iter().filter_map(|condition| {
        let kind = condition["type"].as_str()?.strip_prefix("pod-status-guard.io/")?;
        Some(format!(" {kind}={}/{}", condition["status"].as_str()?, condition["reason"].as_str()?))
    });
    format!("{}{}", pod.0["status"]["phase"].as_str().unwrap(), conditions.collect::<String>())
}

fn result_of(states: &[&Pod], events: &[Value]) -> Value {
    let objects = states.iter().map(|pod| &pod.0).chain(events);
    let seen: Vec<_> = objects
        .map(|object| (at(999).parse().unwrap(), json!({"type": "MODIFIED", "object": object})))
        .collect();
    last_record(&seen)["spec"]["result"].take()
}

const RETRIED: &str = "Failed Interrupted=True/Deleted";
const DONE: &str = "Succeeded Interrupted=False/WorkSucceeded";

#[test]
fn the_measured_clock_decides_whether_the_work_had_ended_and_the_recorder_agrees() {
    let deleted = || deleted_at(opted_in(), 0, 30);
    let runs = |on_node, stored| written(deleted().app(running()), on_node, stored);
    let exited = |exit, on_node, stored| written(deleted().app(ended(0, exit)), on_node, stored);
    let undated = |pod: Pod| pod.without("/metadata/managedFields");
    let acknowledged = |pod: Pod| pod.set("/status/observedGeneration", 2);
    let forced = |pod: Pod| deleted_at(pod, 20, 0);
    let preempted = |mut pod: Pod| {
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "lastTransitionTime": at(0)});
        pod.0["status"]["conditions"].as_array_mut().unwrap().push(condition);
        pod
    };
    for (case, stored, sent, expected) in [
        ("the exit is stored 4 s before", exited(-4, -4, -3), exited(-4, 1, 1), DONE),
        ("a late kubelet reports an exit of 4 s before", runs(-60, -59), exited(-4, 2, 3), DONE),
        ("an exit within the rounding", runs(-60, -60), exited(-1, 1, 1), RETRIED),
        ("it answers SIGTERM", runs(-60, -60), exited(0, 1, 1), RETRIED),
        ("the node is 15 s behind", runs(-75, -60), exited(-14, -14, 1), RETRIED),
        ("the same, with the exit in an earlier write", exited(-14, -14, 1), exited(-14, -12, 3), RETRIED),
        ("the node is 15 s behind, and the work had ended", runs(-75, -60), exited(-20, -14, 1), DONE),
        ("the clock is stepped before the exit's report", runs(-75, -60), exited(-14, 2, 2), RETRIED),
        ("the clock is stepped after that report", exited(-14, -14, 1), exited(-14, 3, 3), RETRIED),
        ("the clock falls behind while the pod runs", runs(-60, -60), exited(-14, -14, 1), RETRIED),
        ("a write with no new time follows an old exit", exited(-3600, -3600, 0), exited(-3600, 2, 2), DONE),
        ("the kubelet acknowledges the deletion", acknowledged(exited(-5, -5, 0)), exited(-5, 1, 1), DONE),
        ("the same, on a node 15 s behind", acknowledged(exited(-15, -15, 0)), exited(-15, -14, 1), RETRIED),
        (
            "it is preempted two minutes later",
            preempted(exited(-120, -120, 0)),
            preempted(exited(-120, 1, 1)),
            DONE,
        ),
        (
            "it is preempted on a node two minutes behind",
            preempted(exited(-120, -120, 0)),
            preempted(exited(-120, -119, 1)),
            "Failed Interrupted=True/Preempted",
        ),
        ("a forced deletion has moved the time", forced(exited(1, 1, 1)), forced(exited(1, 21, 21)), RETRIED),
        (
            "no dates, and within the fixed margin",
            undated(exited(-8, -8, 0)),
            undated(exited(-8, 1, 0)),
            RETRIED,
        ),
        (
            "no dates, and beyond the fixed margin",
            undated(exited(-12, -12, 0)),
            undated(exited(-12, 1, 0)),
            DONE,
        ),
    ] {
        let sent = sent.succeeded();
        let repaired = repair(&stored, &sent);
        assert_eq!(stated(&repaired), expected, "{case}");
        let result = if expected == DONE { "Succeeded" } else { "Interrupted" };
        assert_eq!(result_of(&[&stored, &sent], &[]), result, "{case}: with no guard");
        // The kubelet's final delete moves the time of the deletion.
        assert_eq!(result_of(&[&deleted_at(repaired, 40, 0)], &[]), result, "{case}: from the last state");
    }
}

#[test]
fn the_guards_verdict_outranks_another_order_but_not_a_cause_that_it_could_not_see() {
    let event = |reason: &str, message: &str, second| {
        json!({
            "kind": "Event", "metadata": {"namespace": "default"}, "source": {"component": "kubelet"}, "count": 3,
            "involvedObject": {"kind": "Pod", "name": "story", "uid": never().0["metadata"]["uid"]},
            "reason": reason, "message": message, "lastTimestamp": at(second),
        })
    };
    for code in [0, 1] {
        // The recorder saw the exit before the deletion. The guard could not tell, and its Job runs again.
        let before = written(opted_in().app(ended(code, -1)), -1, -1);
        let stored = deleted_at(before.clone(), 0, 30);
        let repaired =
            repair(&stored, &written(stored.clone(), 1, 1).phase(["Succeeded", "Failed"][code as usize]));
        assert_eq!(stated(&repaired), RETRIED);
        assert_eq!(result_of(&[&before, &stored, &repaired], &[]), "Interrupted");
    }
    let stored = written(deleted_at(opted_in(), 0, 30).app(ended(0, -9)), -9, -9);
    let done = repair(&stored, &written(stored.clone(), 1, 1).succeeded());
    for (event, result) in [
        (event("Killing", "Stopping container app", -9), "Succeeded"),
        (event("Killing", "Container app failed liveness probe", -10), "Failed"),
        (event("Evicted", "Usage of EmptyDir volume exceeds the limit", -10), "Failed"),
    ] {
        assert_eq!(result_of(&[&stored, &done], std::slice::from_ref(&event)), result, "{event}");
    }
}

#[test]
fn only_what_a_retry_can_get_past_is_interrupted_and_only_what_it_would_repeat_could_not_start() {
    let pending = || opted_in().phase("Pending");
    let refused = |reason: &str| {
        (pending(), pending().failed().because(reason).set("/status/message", "Pod was rejected: no"))
    };
    let start_error =
        |message| (pending(), pending().failed().app(ended(128, 0).reason("StartError").message(message)));
    let deleted_waiting = |reason, message: &str| {
        let stored = deleted_at(pending(), 0, 30).app(waiting(reason).set("/state/waiting/message", message));
        (stored.clone(), stored.failed().app(placeholder()))
    };
    let missing =
        r#"unable to start container process: exec: "/absent": stat /absent: no such file or directory"#;
    let stopped = || deleted_at(opted_in(), 0, 30).app(running());
    let gave_up = "Failed CouldNotStart=True/StartError";
    for (case, (stored, sent), expected) in [
        ("no room", refused("OutOfcpu"), "Failed Interrupted=True/Rejected"),
        ("a condition of the node", refused("Evicted"), "Failed Interrupted=True/Rejected"),
        ("a device", refused("UnexpectedAdmissionError"), "Failed Interrupted=True/Rejected"),
        ("a shutdown", refused("NodeShutdown"), "Failed Interrupted=True/NodeLost"),
        ("a forbidden sysctl", refused("SysctlForbidden"), "Failed"),
        ("another operating system", refused("PodOSNotSupported"), "Failed"),
        ("a reason of a later kubelet", refused("Sunspots"), "Failed"),
        ("a missing command", start_error(missing), gave_up),
        ("the same under crun", start_error("executable file `absent` not found in $PATH"), gave_up),
        (
            "a restart of containerd",
            start_error("failed to create shim task: context canceled"),
            "Failed Interrupted=True/NodeLost",
        ),
        (
            "a shim that is gone",
            start_error("dial unix /run/s/ab: connect: no such file or directory"),
            "Failed",
        ),
        ("a registry answers 429", deleted_waiting("ErrImagePull", "429 Too Many Requests"), RETRIED),
        (
            "a Secret is yet to come",
            deleted_waiting("CreateContainerConfigError", r#"secret "a" not found"#),
            RETRIED,
        ),
        (
            "an image's name is invalid",
            deleted_waiting("InvalidImageName", ""),
            "Failed CouldNotStart=True/ImagePullFailed Interrupted=False/PodFailed",
        ),
        (
            "a deadline",
            (stopped(), stopped().failed().because("DeadlineExceeded").app(ended(143, 0))),
            "Failed Interrupted=False/PodFailed",
        ),
        (
            "its own error came first",
            (stopped().app(ended(3, -60)), stopped().failed().app(ended(3, -60))),
            "Failed Interrupted=False/WorkFailed",
        ),
        (
            "its only worker survived an OOM kill, and was then stopped",
            (stopped(), stopped().succeeded().app(ended(0, 1).reason("OOMKilled"))),
            RETRIED,
        ),
    ] {
        assert_eq!(stated(&repair(&stored, &sent)), expected, "{case}");
    }
    assert_eq!(result_of(&[&refused("SysctlForbidden").1], &[]), "Failed");
}

#[test]
fn a_namespace_opts_its_pods_in_and_a_pod_can_opt_out() {
    let policy = Policy { fail_if_interrupted_namespaces: vec!["batch".to_owned()], ..Policy::default() };
    for (namespace, choice, expected) in [
        ("batch", None, vec!["cause-stated", "interruption-failed"]),
        ("batch", Some("yes"), vec!["cause-stated", "interruption-failed", "opt-in-invalid"]),
        ("batch", Some("false"), vec![]),
        ("other", None, vec!["success-interrupted"]),
    ] {
        let pod = of_job(deleted_at(never(), 0, 30)).set("/metadata/namespace", namespace).app(running());
        let pod = choice.into_iter().fold(pod, |pod, choice| pod.annotate(FAIL, choice));
        let answer = ask(&policy, "mutate", &review(&pod, &pod.clone().succeeded().app(ended(0, 1))));
        assert_eq!(answer.all_rules(), expected, "{namespace} {choice:?}");
        assert!(namespace == "batch" || answer.warnings()[0].contains("Job job counts it as done"));
    }
}

#[test]
fn a_second_call_closes_no_exit_in_a_pod_that_the_first_has_failed() {
    let stored = on_failure().annotate(FAIL, "true").app(running()).deleting();
    let repaired = repair(&stored, &stored.clone().succeeded().app(waiting("ContainerCreating")));
    assert_eq!(stated(&repaired), RETRIED);
    assert_eq!(repair(&stored, &repaired).0, repaired.0);
}

#[test]
fn what_kept_a_pod_from_starting_outlives_the_kubelets_reset_of_it() {
    let missing =
        waiting("CreateContainerError").set("/state/waiting/message", "executable file `/nope` not found");
    let lasting = "Failed CouldNotStart=True/StartError Interrupted=False/PodFailed";
    let drained = json!([{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]);
    for (case, entry, conditions, expected) in [
        ("CRI-O finds no command", missing.clone(), json!([]), lasting),
        (
            "an invalid image name",
            waiting("InvalidImageName"),
            json!([]),
            &lasting.replace("StartError", "ImagePullFailed"),
        ),
        ("a registry that may come back", waiting("ImagePullBackOff"), json!([]), RETRIED),
        ("a drain", missing, drained, "Failed Interrupted=True/Evicted"),
    ] {
        let blocked =
            deleted_at(opted_in(), 0, 30).phase("Pending").app(entry).set("/status/conditions", conditions);
        let sent = blocked.clone().app(waiting("ContainerCreating"));
        properties::check(&review(&blocked, &sent), |route, review| ask(&Policy::default(), route, review));
        let reset = repair(&blocked, &sent);
        let finished = repair(&reset, &reset.clone().failed().app(placeholder()));
        assert_eq!(stated(&finished), expected, "{case}");
        let result = if expected.contains("CouldNotStart") { "Failed" } else { "Interrupted" };
        assert_eq!(result_of(&[&finished], &[]), result, "{case}: from the last state");
    }
}

#[test]
fn a_reboot_under_cri_o_is_retried_and_the_death_of_conmon_is_counted() {
    let runs = opted_in().app(running().set("/containerID", "cri-o://a"));
    let lost = placeholder().set("/restartCount", 1).after(placeholder());
    assert_eq!(stated(&repair(&runs, &runs.clone().failed().app(lost))), "Failed Interrupted=True/NodeLost");
    let unread = exit(-1).set("/containerID", "cri-o://a").set("/state/terminated/containerID", "cri-o://a");
    assert_eq!(stated(&repair(&runs, &runs.clone().failed().app(unread))), "Failed");
}
