//! A pod's life as timed steps. It can be played on an API server, or imagined as a watch's output.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    api::{Api, path_of},
    story::{Entry, Pod, exit, running},
};

/// Times are in whole seconds, so steps must be further apart than that.
const STEP_SECONDS: i64 = 2;

#[derive(Clone)]
pub enum Step {
    /// Writes this pod's status.
    Status(Pod),
    /// From a component, with a reason and a message. A kubelet's is about the container `app`.
    Event(&'static str, &'static str, &'static str),
    /// The Job controller says that the pod's Job is past its deadline.
    JobDeadline,
    Evict,
    /// With this grace period.
    Delete(i64),
}

#[derive(Clone)]
pub struct Life {
    pub name: &'static str,
    /// Each at the step of that number. The first is a status, whose pod is the one to create.
    pub steps: Vec<(i64, Step)>,
    /// Fields of the record's spec, where `null` means absent.
    pub want: Value,
}

/// Stands for the time of a step.
pub fn at(step: i64) -> String {
    format!("@{step}")
}

/// Running since a step. Like some providers' entries, it has no container ID.
pub fn up(since: i64) -> Entry {
    running().set("/containerID", Value::Null).set("/state/running/startedAt", at(since))
}

pub fn ran(from: i64, until: i64, code: i32) -> Entry {
    (exit(code).set("/containerID", Value::Null))
        .set("/state/terminated/startedAt", at(from))
        .set("/state/terminated/finishedAt", at(until))
}

impl Life {
    #[track_caller]
    pub fn assert_told_by(&self, record: &Value, teller: &str) {
        for (field, wanted) in self.want.as_object().unwrap() {
            let told = record["spec"].pointer(&format!("/{field}")).unwrap_or(&Value::Null);
            assert_eq!(told, wanted, "{field} of {} from {teller}: {:#}", self.name, record["spec"]);
        }
    }

    /// Returns the pod as it was created.
    pub fn play(&self, api: &Api) -> Value {
        let start = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
        let pod = api.create(&self.pod().without("/metadata/uid").0);
        let path = path_of(&pod);
        for (number, step) in &self.steps {
            let wait = Timestamp::now().duration_until(time(start, *number));
            std::thread::sleep(wait.try_into().unwrap_or(Duration::ZERO));
            match step {
                Step::Status(next) => {
                    let mut current = api.get(&path).ok();
                    current["metadata"]["annotations"] = next.0["metadata"]["annotations"].clone();
                    api.write_status(&current, &with_times(&next.0["status"], start), "").ok()
                }
                Step::Event(..) | Step::JobDeadline => api.create(&event(&pod, step, time(start, *number))),
                Step::Evict => {
                    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.name}});
                    api.send("POST", &format!("{path}/eviction"), &eviction).ok()
                }
                Step::Delete(grace) => api.delete(&format!("{path}?gracePeriodSeconds={grace}")).ok(),
            };
        }
        pod
    }

    /// What watches of pods and of Events would show, each with its time.
    pub fn imagine(&self) -> Vec<(Timestamp, Value)> {
        let start: Timestamp = "2026-01-05T10:00:00Z".parse().unwrap();
        let mut pod = self.pod().set("/metadata/creationTimestamp", start.to_string()).0;
        let mut seen = Vec::new();
        for (number, step) in &self.steps {
            let (now, mut kind) = (time(start, *number), "MODIFIED");
            match step {
                Step::Status(next) => {
                    pod["status"] = with_times(&next.0["status"], start);
                    pod["metadata"]["annotations"] = next.0["metadata"]["annotations"].clone();
                }
                Step::Event(..) | Step::JobDeadline => {
                    seen.push((now, json!({"type": "ADDED", "object": event(&pod, step, now)})));
                    continue;
                }
                Step::Evict => {
                    pod["status"]["conditions"] = json!([{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI", "lastTransitionTime": now}]);
                    delete(&mut pod, 30, now);
                }
                Step::Delete(grace) => delete(&mut pod, *grace, now),
            }
            if pod["metadata"]["deletionGracePeriodSeconds"] == 0 {
                seen.push((now, json!({"type": kind, "object": pod})));
                kind = "DELETED";
            }
            seen.push((now, json!({"type": kind, "object": pod})));
        }
        seen
    }

    fn pod(&self) -> Pod {
        let Step::Status(first) = &self.steps[0].1 else { panic!("{} must begin with a status", self.name) };
        first.clone().set("/metadata/name", self.name).set("/status", json!({"phase": "Pending"}))
    }
}

fn delete(pod: &mut Value, grace: i64, now: Timestamp) {
    let is_at_once = pod["spec"]["nodeName"].is_null()
        || matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    let grace = if is_at_once { 0 } else { grace };
    pod["metadata"]["deletionTimestamp"] = json!(now + SignedDuration::from_secs(grace));
    pod["metadata"]["deletionGracePeriodSeconds"] = grace.into();
}

/// The Event of a step, about this pod or its Job.
pub fn event(pod: &Value, step: &Step, now: Timestamp) -> Value {
    let metadata = &pod["metadata"];
    let (source, reason, message, about) = match *step {
        Step::Event(source, reason, message) => {
            let field = (source == "kubelet" && reason != "Evicted").then_some("spec.containers{app}");
            (
                source,
                reason,
                message,
                json!({"kind": "Pod", "name": metadata["name"], "uid": metadata["uid"], "fieldPath": field}),
            )
        }
        _ => (
            "job-controller",
            "DeadlineExceeded",
            "Job was active longer than specified deadline",
            metadata["ownerReferences"][0].clone(),
        ),
    };
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "event-", "namespace": metadata["namespace"]},
        "involvedObject": {"kind": about["kind"], "namespace": metadata["namespace"], "name": about["name"], "uid": about["uid"], "fieldPath": about["fieldPath"]},
        "reason": reason, "message": message, "source": {"component": source}, "firstTimestamp": now, "lastTimestamp": now,
    })
}

fn time(start: Timestamp, step: i64) -> Timestamp {
    start + SignedDuration::from_secs(step * STEP_SECONDS)
}

fn with_times(value: &Value, start: Timestamp) -> Value {
    match value {
        Value::Array(list) => list.iter().map(|item| with_times(item, start)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), with_times(value, start))).collect()
        }
        Value::String(text) if text.starts_with('@') => json!(time(start, text[1..].parse().unwrap())),
        other => other.clone(),
    }
}
