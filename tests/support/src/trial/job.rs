//! The life of one drawn Job: its start, its disturbance, and the truth about its end.

use std::{collections::BTreeSet, fs, thread, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Trial,
    draw::{Disturbance, Draw, LABEL, Owner, Shape},
    tally::Truth,
};
use crate::{items, watch::Watch, within};

pub struct Job<'a> {
    trial: &'a Trial<'a>,
    watch: &'a Watch,
    pub draw: &'a Draw,
    pub name: String,
}

fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let is_met = within(Duration::from_secs(400), || {
        thread::sleep(Duration::from_millis(200));
        condition()
    });
    assert!(is_met, "{what}");
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn has_condition(job: &Value, kind: &str) -> bool {
    items(&job["status"]["conditions"])
        .iter()
        .any(|condition| condition["type"] == kind && condition["status"] == "True")
}

fn is_live(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && matches!(pod["status"]["phase"].as_str(), Some("Pending" | "Running"))
}

impl<'a> Job<'a> {
    pub fn create(trial: &'a Trial, watch: &'a Watch, draw: &'a Draw) -> Self {
        let (admin, mut job) = (trial.admin, draw.job(trial.image, trial.notes));
        let metadata = json!({"name": draw.name, "namespace": "default"});
        if let Owner::CronJob(limit) = draw.owner {
            let spec = json!({"schedule": "@yearly", "suspend": true, "jobTemplate": job, "successfulJobsHistoryLimit": limit, "failedJobsHistoryLimit": limit});
            admin.create(
                &json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec}),
            );
            // It starts the run that it has missed at once.
            let path = format!("/apis/batch/v1/namespaces/default/cronjobs/{}", draw.name);
            let last_year = Timestamp::now() - Duration::from_secs(367 * 86_400);
            admin
                .send("PATCH", &format!("{path}/status"), &json!({"status": {"lastScheduleTime": last_year}}))
                .ok();
            admin.send("PATCH", &path, &json!({"spec": {"suspend": false}})).ok();
        } else {
            if draw.owner == Owner::Custom {
                let flow = admin.create(&json!({"apiVersion": "example.com/v1", "kind": "Flow", "metadata": metadata, "status": {"phase": "Running"}}));
                job["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.com/v1", "kind": "Flow", "name": draw.name, "uid": flow["metadata"]["uid"], "controller": true}]);
            }
            (job["apiVersion"], job["kind"]) = ("batch/v1".into(), "Job".into());
            (job["metadata"]["name"], job["metadata"]["namespace"]) = (json!(draw.name), "default".into());
            admin.create(&job);
        }
        let mut job = Self { trial, watch, draw, name: String::new() };
        until("there is a Job", || !job.states().is_empty());
        job.name = name_of(&job.states()[0]).to_owned();
        job
    }

    fn states(&self) -> Vec<Value> {
        self.watch.labelled(&self.trial.admin.namespace, LABEL, &self.draw.name)
    }

    fn pods(&self) -> Vec<Value> {
        self.trial.admin.list(&format!(
            "/api/v1/namespaces/default/pods?resourceVersion=0&labelSelector={LABEL}={}",
            self.draw.name
        ))
    }

    fn note_of(&self, pod: &str) -> String {
        fs::read_to_string(self.trial.notes.join(pod)).unwrap_or_default().trim().to_owned()
    }

    /// Lets the work go ahead, and disturbs one pod that is still at it.
    pub fn run(&self) {
        let (admin, notes) = (self.trial.admin, self.trial.notes);
        let mut victim = None;
        until("a pod has begun", || {
            let has_begun = |pod: &Value| {
                pod["status"]["phase"] == "Running" && notes.join(format!("{}.began", name_of(pod))).exists()
            };
            victim = self.pods().into_iter().find(has_begun);
            victim.is_some()
        });
        let victim = victim.unwrap();
        let (name, job) = (name_of(&victim), format!("/apis/batch/v1/namespaces/default/jobs/{}", self.name));
        if self.draw.disturbance.is_some() {
            fs::create_dir(notes.join(format!("{name}.end"))).unwrap();
        }
        fs::write(notes.join(format!("{}.go", self.draw.name)), "").unwrap();
        let Some(disturbance) = self.draw.disturbance else { return };
        thread::sleep(Duration::from_millis(fastrand::u64(..4000)));
        // The Job may have ended meanwhile, so any of these calls may find nothing.
        let pod = format!("/api/v1/namespaces/default/pods/{name}");
        let change_job = |spec: Value| drop(admin.send("PATCH", &job, &json!({"spec": spec})));
        match disturbance {
            Disturbance::Eviction => {
                admin.send(
                    "POST",
                    &format!("{pod}/eviction"),
                    &json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}),
                );
            }
            Disturbance::Deletion => drop(admin.delete(&pod)),
            Disturbance::ForceDeletion => drop(admin.delete(&format!("{pod}?gracePeriodSeconds=0"))),
            Disturbance::Deadline => change_job(json!({"activeDeadlineSeconds": 1})),
            Disturbance::Suspension => {
                change_job(json!({"suspend": true}));
                until("the pod is stopped", || !is_live(&admin.get(&pod).body));
                change_job(json!({"suspend": false}));
            }
            // These are the writes of the pod garbage collector.
            Disturbance::LostNode => {
                let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC", "lastTransitionTime": Timestamp::now()});
                admin.send(
                    "PATCH",
                    &format!("{pod}/status"),
                    &json!({"status": {"phase": "Failed", "conditions": [condition]}}),
                );
                admin.delete(&format!("{pod}?gracePeriodSeconds=0"));
            }
        }
    }

    /// Waits until nothing more will happen, and has its custom owner say how it ended.
    pub fn truth(&self) -> Truth {
        let (mut job, mut held) = (Value::Null, Vec::new());
        until(&format!("{:?} ends", self.draw), || {
            job = self.states().pop().unwrap();
            if has_condition(&job, "Complete")
                || has_condition(&job, "Failed")
                || self.draw.shape != Shape::Proxy
            {
                held.clear();
                return has_condition(&job, "Complete") || has_condition(&job, "Failed");
            }
            let pods = self.pods();
            let has_ended_its_work = |pod: &&Value| {
                is_live(pod)
                    && items(&pod["status"]["containerStatuses"])
                        .iter()
                        .any(|entry| entry["state"]["terminated"].is_object())
            };
            held = pods.iter().filter(has_ended_its_work).map(|pod| self.note_of(name_of(pod))).collect();
            let counted = job["status"]["succeeded"].as_u64().unwrap_or(0) as usize;
            held.len() == pods.len()
                && held.len() + counted == self.draw.completions()
                && !has_condition(&job, "FailureTarget")
        });
        let truth = match () {
            () if has_condition(&job, "Failed") || held.iter().any(|note| note != "done") => Truth::Failed,
            () if self.counted_pods_did_their_work(&job) => Truth::Done,
            () => Truth::Lost,
        };
        if self.draw.owner == Owner::Custom && held.is_empty() {
            let phase = if truth == Truth::Failed { "Failed" } else { "Succeeded" };
            let flow = format!("/apis/example.com/v1/namespaces/default/flows/{}", self.draw.name);
            self.trial.admin.send("PATCH", &flow, &json!({"status": {"phase": phase}})).ok();
        }
        truth
    }

    /// The controller lists each pod that it is about to count, or else the indexes.
    fn counted_pods_did_their_work(&self, job: &Value) -> bool {
        let pods = self.trial.pods.labelled(&self.trial.admin.namespace, LABEL, &self.draw.name);
        let done: Vec<_> = pods
            .iter()
            .filter(|pod| self.note_of(name_of(pod)) == "done")
            .map(|pod| &pod["metadata"])
            .collect();
        if let Some(indexes) = job["status"]["completedIndexes"].as_str() {
            let has_index = |index| {
                done.iter().any(|pod| pod["annotations"]["batch.kubernetes.io/job-completion-index"] == index)
            };
            return indexes.split([',', '-']).all(has_index);
        }
        let states = self.states();
        let counted: BTreeSet<_> = states
            .iter()
            .flat_map(|job| items(&job["status"]["uncountedTerminatedPods"]["succeeded"]))
            .map(Value::as_str)
            .collect();
        assert_eq!(counted.len() as u64, job["status"]["succeeded"].as_u64().unwrap_or(0), "{job}");
        counted.iter().all(|uid| done.iter().any(|pod| pod["uid"].as_str() == *uid))
    }

    /// Whether the cluster still has a stopped pod of the Job, or an Event that says that one was stopped.
    pub fn has_trace_of_stop(&self) -> bool {
        let events = self.trial.admin.list("/api/v1/namespaces/default/events?fieldSelector=reason=Killing");
        let (of_events, pods) =
            (events.iter().map(|event| event["involvedObject"]["name"].as_str().unwrap()), self.pods());
        of_events
            .chain(pods.iter().map(name_of))
            .any(|pod| pod.starts_with(&format!("{}-", self.name)) && self.note_of(pod) == "stopped")
    }

    pub fn clean_up(&self) {
        let finished =
            format!("labelSelector={LABEL}={}&fieldSelector=status.phase!=Running", self.draw.name);
        self.trial.admin.delete(&format!("/api/v1/namespaces/default/pods?{finished}")).ok();
    }

    /// The arguments with which to ask by name, by selector and by owner. An owner has not ended while its Job is held open.
    pub fn questions(&self) -> Vec<String> {
        let owner = match self.draw.owner {
            Owner::CronJob(_) => Some(format!("cronjob/{}", self.draw.name)),
            Owner::Custom if self.draw.shape != Shape::Proxy => Some(format!("fl/{}", self.draw.name)),
            Owner::Custom => return vec![format!("job/{}", self.name)],
            Owner::None => None,
        };
        [format!("job/{}", self.name), format!("-l={LABEL}={}", self.draw.name)]
            .into_iter()
            .chain(owner)
            .collect()
    }
}
