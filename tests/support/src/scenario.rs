//! What happens to one pod, as timed steps. It can be played on an API server, or imagined as a watch's output.

use std::{path::Path, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    api::{Api, path_of},
    items,
    story::{Entry, Pod, exit, never, running},
};

/// Times are in whole seconds, so steps must be further apart than that.
const STEP_SECONDS: i64 = 2;

#[derive(Clone)]
pub enum Step {
    /// Writes this pod's status.
    Status(Pod),
    /// Creates an Event. [`event`] makes one, and `tests/data/README.md` lists its keys.
    Event(Value),
    /// Gives the pod's Job this status.
    Job(Value),
    Evict,
    /// With this grace period.
    Delete(i64),
}

#[derive(Clone)]
pub struct Scenario {
    pub name: &'static str,
    /// Each at the step of that number. The first is a status, whose pod is the one to create.
    pub steps: Vec<(i64, Step)>,
    /// Fields of the record's spec, where `null` means absent.
    pub want: Value,
    /// Words that `why` must show.
    pub says: Vec<String>,
    /// Words that its first line must have, in any letter case.
    pub first: Vec<String>,
}

/// An Event about the pod. A kubelet's is about the container `app`, unless it is about them all.
pub fn event(source: &str, reason: &str, message: &str) -> Step {
    let is_about_pod =
        ["Evicted", "FailedMount", "FailedCreatePodSandBox", "SandboxChanged"].contains(&reason);
    let container = (source == "kubelet" && !is_about_pod).then_some("app");
    Step::Event(json!({"source": source, "reason": reason, "message": message, "container": container}))
}

impl Step {
    /// Sets a key of an Event.
    pub fn with(self, key: &str, value: impl Into<Value>) -> Self {
        let Self::Event(mut event) = self else { panic!("only an Event has keys") };
        event[key] = value.into();
        Self::Event(event)
    }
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

impl Scenario {
    pub fn new(name: &'static str, steps: impl Into<Vec<(i64, Step)>>, want: Value) -> Self {
        Self { name, steps: steps.into(), want, says: Vec::new(), first: Vec::new() }
    }

    pub fn saying(mut self, words: &str) -> Self {
        self.says.push(words.to_owned());
        self
    }

    pub fn opening_with(mut self, words: &str) -> Self {
        self.first.push(words.to_owned());
        self
    }

    /// A scenario that wants nothing of a record is that of a pod which has not ended.
    pub fn ends(&self) -> bool {
        self.want != json!({})
    }

    /// Reads a file of `tests/data/endings`.
    pub fn read(path: &Path) -> Self {
        let file: Value = std::fs::read_to_string(path).unwrap().parse().unwrap();
        let pod = never()
            .set("/spec", file["spec"].clone())
            .set("/metadata/annotations", file["metadata"]["annotations"].clone());
        let steps = items(&file["steps"]).iter().zip(0..).flat_map(|(step, number)| {
            let actions = [
                step.get("event").cloned().map(Step::Event),
                step.get("status").map(|status| Step::Status(pod.clone().set("/status", status.clone()))),
                step.get("evict").map(|_| Step::Evict),
                step["delete"].as_i64().map(Step::Delete),
            ];
            actions.into_iter().flatten().map(move |action| (number, action))
        });
        let mut steps: Vec<_> = steps.collect();
        if !matches!(steps[0].1, Step::Status(_)) {
            steps.insert(0, (0, Step::Status(pod.phase("Pending"))));
        }
        let words =
            |key: &str| items(&file[key]).iter().map(|words| words.as_str().unwrap().to_owned()).collect();
        Self {
            name: path.file_stem().unwrap().to_str().unwrap().to_owned().leak(),
            steps,
            want: file["want"].clone(),
            says: words("says"),
            first: words("first"),
        }
    }

    #[track_caller]
    pub fn assert_said_in(&self, text: &str) {
        let first = text.lines().next().unwrap_or_default().to_lowercase();
        assert!(
            self.first.iter().all(|words| first.contains(&words.to_lowercase())),
            "{:?}: {first}",
            self.first
        );
        assert!(
            self.says.iter().all(|words| text.contains(words)),
            "{} lacks {:?}:\n{text}",
            self.name,
            self.says
        );
    }

    pub fn is_told_by(&self, spec: &Value) -> bool {
        let told = |field: &str| spec.pointer(&format!("/{field}")).unwrap_or(&Value::Null);
        self.want.as_object().unwrap().iter().all(|(field, wanted)| told(field) == wanted)
    }

    #[track_caller]
    pub fn assert_told_by(&self, record: &Value, teller: &str) {
        for (field, wanted) in self.want.as_object().unwrap() {
            let told = record["spec"].pointer(&format!("/{field}")).unwrap_or(&Value::Null);
            assert_eq!(told, wanted, "{field} of {} from {teller}: {:#}", self.name, record["spec"]);
        }
    }

    /// Returns the scenario under the name that it was played with, and the pod as it was created.
    ///
    /// The API server dates a deletion itself. If a busy machine makes that late, the pod has lived through another
    /// story, so this one is played again.
    pub fn play(&self, api: &Api) -> (Self, Value) {
        let names =
            [self.name].into_iter().chain((2..10).map(|take| &*format!("{}-take-{take}", self.name).leak()));
        let mut takes = names.map(|name| Self { name, ..self.clone() });
        let played = takes.find_map(|take| take.play_on_time(api).map(|pod| (take, pod)));
        played.unwrap_or_else(|| panic!("the machine is too busy to play {} on time", self.name))
    }

    fn play_on_time(&self, api: &Api) -> Option<Value> {
        let mut pod = self.pod().without("/metadata/uid");
        let job = self.job().map(|job| api.create(&Pod(job).without("/metadata/uid").0));
        if let Some(job) = &job {
            pod = pod.set("/metadata/ownerReferences/0/uid", job["metadata"]["uid"].clone());
        }
        let pod = api.create(&pod.0);
        let start = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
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
                Step::Event(event) => api.create(&whole_event(&pod, event, start, *number)),
                Step::Job(status) => {
                    let path = path_of(job.as_ref().unwrap()) + "/status";
                    api.send("PATCH", &path, &json!({"status": with_times(status, start)})).ok()
                }
                Step::Evict => {
                    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.name}});
                    api.send("POST", &format!("{path}/eviction"), &eviction).ok()
                }
                Step::Delete(grace) => api.delete(&format!("{path}?gracePeriodSeconds={grace}")).ok(),
            };
            let is_late = Timestamp::now().as_second() > time(start, *number).as_second();
            if is_late && matches!(step, Step::Delete(_) | Step::Evict) {
                return None;
            }
        }
        Some(pod)
    }

    /// What watches of pods, Events and Jobs would show, each with its time.
    pub fn imagine(&self) -> Vec<(Timestamp, Value)> {
        self.imagine_with_node_ahead_by(0)
    }

    /// The same where the node's clock is so many seconds ahead, or behind.
    pub fn imagine_with_node_ahead_by(&self, seconds: i64) -> Vec<(Timestamp, Value)> {
        let start: Timestamp = "2026-01-05T10:00:00Z".parse().unwrap();
        let start_on_node = start + SignedDuration::from_secs(seconds);
        let mut pod = self.pod().set("/metadata/creationTimestamp", start.to_string()).0;
        let mut seen = Vec::new();
        for (number, step) in &self.steps {
            let (now, mut kind) = (time(start, *number), "MODIFIED");
            match step {
                Step::Status(next) => {
                    pod["status"] = with_times(&next.0["status"], start_on_node);
                    for (place, condition) in items(&next.0["status"]["conditions"]).iter().enumerate() {
                        if condition["reason"] != "TerminationByKubelet" {
                            pod["status"]["conditions"][place] = with_times(condition, start);
                        }
                    }
                    pod["metadata"]["annotations"] = next.0["metadata"]["annotations"].clone();
                }
                Step::Event(event) => {
                    let start = if event["source"] == "kubelet" { start_on_node } else { start };
                    seen.push((
                        now,
                        json!({"type": "ADDED", "object": whole_event(&pod, event, start, *number)}),
                    ));
                    continue;
                }
                Step::Job(status) => {
                    let job = Pod(self.job().unwrap()).set("/status", with_times(status, start));
                    seen.push((now, json!({"type": kind, "object": job.0})));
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

    /// The Job that owns the pod, if a step needs it. It runs two pods at a time.
    fn job(&self) -> Option<Value> {
        let owner = self.steps.iter().any(|(_, step)| matches!(step, Step::Job(_))).then(|| self.pod().0)?;
        let owner = &owner["metadata"]["ownerReferences"][0];
        let mut job = json!({
            "apiVersion": "batch/v1", "kind": "Job",
            "metadata": {"name": self.name, "namespace": "default", "uid": owner["uid"]},
            "spec": {"parallelism": 2, "template": {"spec": never().0["spec"]}},
        });
        if self
            .steps
            .iter()
            .any(|(_, step)| matches!(step, Step::Job(status) if status["completedIndexes"].is_string()))
        {
            let spec = &mut job["spec"];
            (spec["completionMode"], spec["completions"]) = ("Indexed".into(), 2.into());
            spec["successPolicy"] = json!({"rules": [{"succeededCount": 1}]});
        }
        Some(job)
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
pub fn whole_event(pod: &Value, event: &Value, start: Timestamp, step: i64) -> Value {
    let event = with_times(event, start);
    let metadata = &pod["metadata"];
    let owner = &metadata["ownerReferences"][0];
    let mut about = match event["about"].as_str() {
        Some("Job") => json!({"kind": "Job", "name": owner["name"], "uid": owner["uid"]}),
        Some("name") => json!({"kind": "Pod", "name": metadata["name"]}),
        _ => json!({"kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}),
    };
    about["namespace"] = metadata["namespace"].clone();
    about["fieldPath"] = event["container"].as_str().map(|name| format!("spec.containers{{{name}}}")).into();
    let last = event.get("at").cloned().unwrap_or(json!(time(start, step)));
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "event-", "namespace": metadata["namespace"]},
        "involvedObject": about, "reason": event["reason"], "message": event["message"], "source": {"component": event["source"]},
        "firstTimestamp": event.get("since").unwrap_or(&last), "lastTimestamp": last,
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
