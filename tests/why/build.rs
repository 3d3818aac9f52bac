//! The builders of objects and questions. A time is so many seconds before 10:00, and a UID is its object's name.

use jiff::{SignedDuration, Timestamp};
use pod_status_guard::why::{
    known::Known,
    question::{By, Question, parse_cause},
    read::read_files,
};
use serde_json::{Value, json};
use support::{files::lines, story::*};

pub fn now() -> Timestamp {
    "2026-01-05T10:00:00Z".parse().unwrap()
}

pub fn ago(seconds: i64) -> String {
    (now() - SignedDuration::from_secs(seconds)).to_string()
}

pub fn ran(from: i64, until: i64, code: i32) -> Entry {
    let entry = exit(code).set("/containerID", Value::Null);
    entry.set("/state/terminated/startedAt", ago(from)).set("/state/terminated/finishedAt", ago(until))
}

pub fn up(since: i64) -> Entry {
    running().set("/containerID", Value::Null).set("/state/running/startedAt", ago(since))
}

pub fn metadata(name: &str, owner: Option<(&str, &str)>, created: i64) -> Value {
    let owners = owner.map(|(kind, name)| {
        [json!({"apiVersion": api_version(kind), "kind": kind, "name": name, "uid": name})]
    });
    json!({"name": name, "uid": name, "namespace": "default", "creationTimestamp": ago(created), "ownerReferences": owners})
}

fn api_version(kind: &str) -> &'static str {
    match kind {
        "Pod" | "Node" | "PersistentVolumeClaim" => "v1",
        "Job" | "CronJob" => "batch/v1",
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" => "apps/v1",
        _ => "example.com/v1",
    }
}

/// Any object but a pod. It is a `Pod` only so that it can be changed as one is.
pub fn object(kind: &str, name: &str, owner: Option<(&str, &str)>, spec: Value, status: Value) -> Pod {
    Pod(
        json!({"apiVersion": api_version(kind), "kind": kind, "metadata": metadata(name, owner, 900), "spec": spec, "status": status}),
    )
}

pub fn condition(kind: &str, status: &str, reason: &str, since: i64) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": ago(since)})
}

/// `end` is its final condition's type and reason, which it got 5 s ago.
pub fn job(name: &str, end: Option<(&str, &str)>, mut counts: Value) -> Pod {
    counts["conditions"] =
        json!(Vec::from_iter(end.map(|(kind, reason)| condition(kind, "True", reason, 5))));
    object("Job", name, None, json!({"backoffLimit": 0}), counts)
}

pub const COMPLETE: Option<(&str, &str)> = Some(("Complete", "CompletionsReached"));
pub const FAILED: Option<(&str, &str)> = Some(("Failed", "BackoffLimitExceeded"));

/// A pod that ran between two times, and finished with this code.
pub fn finished(name: &str, owner: Option<(&str, &str)>, (from, until): (i64, i64), code: i32) -> Pod {
    let pod = never().phase(if code == 0 { "Succeeded" } else { "Failed" }).app(ran(from, until, code));
    pod.set("/metadata", metadata(name, owner, from + 1))
}

pub fn live(name: &str, owner: Option<(&str, &str)>, pod: Pod) -> Pod {
    pod.set("/metadata", metadata(name, owner, 800))
}

pub fn ready() -> Pod {
    always().app(up(790).set("/ready", true)).condition("Ready", "True")
}

pub fn crash_looping(pod: Pod, code: i32) -> Pod {
    pod.app(waiting("CrashLoopBackOff").set("/restartCount", 4).after(ran(40, 30, code)))
        .condition("Ready", "False")
}

pub fn unschedulable() -> Pod {
    let refusal = Pod(condition("PodScheduled", "False", "Unschedulable", 800)).set("/message", "no room");
    never().phase("Pending").without("/spec/nodeName").set("/status/conditions", json!([refusal.0]))
}

/// It was deleted at this time, with 30 s of grace.
pub fn deleted(pod: Pod, seconds_ago: i64) -> Pod {
    pod.set("/metadata/deletionTimestamp", ago(seconds_ago - 30))
        .set("/metadata/deletionGracePeriodSeconds", 30)
}

pub fn event((kind, name): (&str, &str), source: &str, reason: &str, message: &str, time: i64) -> Value {
    json!({
        "kind": "Event", "metadata": {"namespace": "default"}, "involvedObject": {"kind": kind, "name": name, "uid": name},
        "reason": reason, "message": message, "source": {"component": source}, "firstTimestamp": ago(time), "lastTimestamp": ago(time),
    })
}

/// What is known from a file of these objects, for arguments such as `job/etl -l=app=x --failed`.
pub fn known(objects: &[Value], arguments: &str) -> Known {
    let mut question = Question { is_about_files: true, ..Question::default() };
    for argument in arguments.split_whitespace() {
        match argument.split_once('=').unwrap_or((argument, "")) {
            ("-l", selector) => question.selector = selector.into(),
            ("--cause", cause) => question.filter.causes.push(parse_cause(cause).unwrap()),
            ("--since", seconds) => question.filter.since = ago(seconds.parse().unwrap()).parse().ok(),
            ("--failed", _) => question.filter.is_failed_only = true,
            ("--summary", _) => question.summary = Some(By::Workload),
            (target, _) => question.target = target.parse().unwrap(),
        }
    }
    let mut known = Known::new(question);
    read_files([(String::new(), Ok(lines(objects.to_vec()).as_bytes()))], &mut known, false).unwrap();
    known.finish(now());
    known
}

pub fn named(name: &str, pod: Pod) -> Pod {
    pod.set("/metadata/name", name).set("/metadata/uid", format!("uid-of-{name}"))
}

pub fn of(kind: &str, owner: &str, pod: Pod) -> Pod {
    pod.set(
        "/metadata/ownerReferences",
        json!([{"apiVersion": "v1", "kind": kind, "name": owner, "uid": owner, "controller": true}]),
    )
}

/// By the real clock, for `--since` in the binary.
pub fn ended(name: &str, code: i32, hours_ago: i64) -> Pod {
    let time = (Timestamp::now() - SignedDuration::from_hours(hours_ago)).to_string();
    let pod = never().phase(if code == 0 { "Succeeded" } else { "Failed" });
    named(name, pod.app(exit(code).set("/state/terminated/finishedAt", time)))
}

pub fn event_about(about: &Pod, source: &str, reason: &str, message: &str) -> Value {
    let metadata = &about.0["metadata"];
    json!({
        "kind": "Event", "metadata": {"namespace": "default"}, "reason": reason, "message": message, "source": {"component": source},
        "involvedObject": {"kind": about.0["kind"], "name": metadata["name"], "uid": metadata["uid"]}, "lastTimestamp": Timestamp::now(),
    })
}

pub fn rows(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

pub fn owner(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": name, "controller": true})
}
