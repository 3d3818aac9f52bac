//! What proves that a pod or a workload is healthy.

use itertools::Itertools;
use pod_status_guard::why::answer::Answer;
use serde_json::{Value, json};
use support::story::*;

use crate::{build::*, tables::assert_verdicts};

/// It makes now the newest time in the file.
fn present() -> Pod {
    Pod(event(("Lease", "any"), "any", "Any", "", 0))
}

fn warning(pod: &str, reason: &str, time: i64) -> Pod {
    Pod(event(("Pod", pod), "kubelet", reason, "odd", time))
}

fn restarted(count: i32, last_run: (i64, i64), code: i32) -> Pod {
    ready().app(
        up(last_run.1)
            .set("/ready", true)
            .set("/restartCount", count)
            .after(ran(last_run.0, last_run.1, code)),
    )
}

#[test]
fn a_pod_is_healthy_only_if_it_is_ready_and_not_looping() {
    let of = |pod| vec![live("p", None, pod), present()];
    let creating = |age| {
        live("p", None, never().phase("Pending").app(waiting("ContainerCreating")))
            .set("/metadata/creationTimestamp", ago(age))
    };
    let unready = |since| always().app(up(since).set("/ready", false)).condition("Ready", "False");
    let (healthy, progressing, failing) = ("Healthy 123 p +", "Progressing 123 p +", "Failing 123 p +");
    assert_verdicts([
        ("p", of(restarted(1, (30, 20), 1)), healthy),
        ("p", of(restarted(2, (30, 20), 0)), failing),
        ("p", of(restarted(2, (100, 90), 1)), healthy),
        ("p", of(restarted(2, (790, 20), 1)), healthy),
        ("p", of(restarted(5, (790, 20), 137)), failing),
        ("p", of(crash_looping(always(), 0)), failing),
        ("p", of(always().app(ran(790, 700, 0))), failing),
        ("p", of(always().app(ran(790, 1, 0))), progressing),
        ("p", of(unready(10)), progressing),
        ("p", of(unready(300)), failing),
        ("p", [of(unready(10)), vec![warning("p", "Unhealthy", 5)]].concat(), failing),
        ("p", [of(unready(10)), vec![warning("p", "Unhealthy", 50)]].concat(), progressing),
        ("p", of(ready().condition("Ready", "False")), failing),
        (
            "p",
            of(always().app(waiting("ImagePullBackOff").set("/restartCount", 0).after(ran(790, 30, 0)))),
            failing,
        ),
        ("p", vec![creating(10), present()], progressing),
        ("p", vec![creating(300), present()], failing),
        ("p", vec![creating(10), warning("p", "Zyzzyva", 0)], failing),
        ("p", vec![creating(10), warning("p", "MissingClusterDNS", 0)], progressing),
        (
            "--failed",
            vec![
                creating(10),
                warning("p", "Zyzzyva", 0),
                live("q", None, ready()),
                warning("q", "Zyzzyva", 0),
            ],
            "Progressing 123 - +",
        ),
    ]);
}

fn workload(kind: &str, spec: Value, mut status: Value) -> Pod {
    status["observedGeneration"] = 2.into();
    object(kind, "web", None, spec, status).set("/metadata/generation", 2)
}

fn counts(all: u8, updated: u8, available: u8) -> Value {
    json!({"replicas": all, "updatedReplicas": updated, "availableReplicas": available, "readyReplicas": available})
}

#[test]
fn a_workload_goes_by_its_rollout_and_its_worst_pod() {
    let deployment = |status| workload("Deployment", json!({"replicas": 2}), status);
    let pod = |pod| live("web-1-a", Some(("ReplicaSet", "web-1")), pod).label("pod-template-hash", "1");
    let stalled = || {
        deployment(counts(3, 1, 2)).set(
            "/status/conditions",
            json!([condition("Progressing", "False", "ProgressDeadlineExceeded", 5)]),
        )
    };
    let set = |strategy, status| {
        workload("StatefulSet", json!({"replicas": 2, "updateStrategy": strategy}), status)
    };
    let daemons = |wanted, available| {
        workload(
            "DaemonSet",
            json!({}),
            json!({"desiredNumberScheduled": wanted, "updatedNumberScheduled": wanted, "numberAvailable": available}),
        )
    };
    let (done, going) = ("Healthy 0 -", "Progressing 123 - +");
    assert_verdicts([
        ("deploy/web", vec![deployment(counts(2, 2, 2)), pod(ready())], done),
        (
            "deploy/web",
            vec![deployment(counts(2, 2, 2)), deleted(pod(always().failed().app(ran(60, 30, 143))), 31)],
            done,
        ),
        ("deploy/web", vec![deployment(counts(2, 2, 2)).set("/metadata/generation", 3)], going),
        ("deploy/web", vec![deployment(counts(3, 2, 3))], going),
        ("deploy/web", vec![deployment(counts(2, 2, 1))], going),
        ("deploy/web", vec![deployment(counts(2, 2, 2)).set("/spec/paused", true)], done),
        ("deploy/web", vec![deployment(counts(2, 0, 2)).set("/spec/paused", true)], "Suspended 123 - +"),
        (
            "deploy/web",
            vec![deployment(counts(3, 1, 2)), pod(crash_looping(always(), 7))],
            "Failing 7 web-1-a +",
        ),
        ("deploy/web", vec![stalled(), pod(crash_looping(always(), 7))], "Failing 7 web-1-a"),
        ("deploy/web", vec![stalled(), pod(unschedulable())], "Failing 121 web-1-a"),
        (
            "deploy/web",
            vec![deployment(counts(2, 2, 2)), pod(restarted(3, (30, 20), 7))],
            "Failing 7 web-1-a +",
        ),
        (
            "deploy/web",
            vec![deployment(counts(2, 2, 2)), pod(crash_looping(always(), 7))],
            "Failing 7 web-1-a",
        ),
        ("deploy/web", vec![pod(ready())], "Unknown 125 -"),
        ("sts/web", vec![set(json!({"rollingUpdate": {"partition": 1}}), counts(2, 1, 2))], done),
        ("sts/web", vec![set(json!({"rollingUpdate": {"partition": 0}}), counts(2, 1, 2))], going),
        ("sts/web", vec![set(json!({"type": "OnDelete"}), counts(2, 1, 2))], "Suspended 123 -"),
        ("ds/web", vec![daemons(2, 1)], going),
        ("ds/web", vec![daemons(0, 0)], done),
    ]);
}

#[test]
fn the_morning_has_what_is_failing_with_no_pod_and_nothing_that_was_made_up_for() {
    let refused = workload("StatefulSet", json!({"replicas": 1}), json!({}));
    let attempt = |name, job, times, code| finished(name, Some(("Job", job)), times, code);
    let objects = [
        object(
            "Node",
            "n7",
            None,
            json!({}),
            json!({"conditions": [condition("Ready", "Unknown", "NodeStatusUnknown", 60)]}),
        ),
        refused,
        Pod(event(("StatefulSet", "web"), "statefulset-controller", "FailedCreate", "exceeded quota", 5)),
        deleted(finished("old", Some(("ReplicaSet", "api-1")), (600, 300), 143), 301),
        job("retried", COMPLETE, json!({"succeeded": 1, "failed": 1})),
        attempt("a", "retried", (90, 80), 3),
        attempt("b", "retried", (60, 30), 0),
        job("gone", FAILED, json!({"failed": 1})),
        job("two", FAILED, json!({"failed": 2})).set("/spec/parallelism", 2),
        attempt("c", "two", (60, 6), 3),
        deleted(attempt("d", "two", (60, 4), 143), 5),
    ];
    let known = known(&objects.map(|object| object.0), "--failed --summary");
    let groups = Answer::of(&known).summary.unwrap().groups;
    let rows = groups
        .iter()
        .map(|(group, (pods, _))| format!("{} {} {pods}", group.workload.as_ref().unwrap(), group.state));
    assert_eq!(
        rows.collect_vec(),
        ["Node/n7 Failing 0", "StatefulSet/web Failing 0", "Job/two Failed 2", "Job/gone Failed 0"]
    );
}
