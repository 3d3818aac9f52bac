//! Which controller deleted a pod or its Job, as the Events of their owners tell.

use jiff::{SignedDuration, Timestamp};

use super::{
    owner_events::priority,
    rollouts::{Purpose, Rollouts},
};
use crate::{
    api::{Cause, StatedReason},
    ending::{Ending, FairMap, InvolvedObject, Key},
};

const CAPACITY: usize = 20_000;
/// A StatefulSet's pod gets its name again, so an Event must be of about the time of the deletion.
const EVENT_DELAY: SignedDuration = SignedDuration::from_secs(60);

/// A CronJob deletes a Job to replace it, and also to keep its history short.
pub struct JobDeletion {
    pub cron_job: String,
    pub time: Timestamp,
}

pub struct Deleters {
    pub rollouts: Rollouts,
    /// By the owner's UID and the pod's name.
    pods: FairMap<Timestamp>,
    /// By the Job's name.
    jobs: FairMap<JobDeletion>,
}

impl Deleters {
    pub fn new() -> Self {
        Self { rollouts: Rollouts::new(), pods: FairMap::new(CAPACITY), jobs: FairMap::new(CAPACITY) }
    }

    pub fn observe(&mut self, object: &InvolvedObject, event: &StatedReason) {
        let Some((message, time)) = event.message.as_deref().zip(event.latest_time()) else { return };
        let word_after = |start: &str| message.strip_prefix(start)?.split(' ').next();
        match (object.kind, &*event.reason) {
            ("Deployment", _) => self.rollouts.observe_event(object, event),
            ("CronJob", "SuccessfulDelete") if let Some(job) = word_after("Deleted job ") => {
                let deletion = JobDeletion { cron_job: object.name.to_owned(), time };
                self.jobs.put(Key::new(object.namespace, job), deletion, priority(event), 1);
            }
            (_, "SuccessfulDelete")
                if let Some(pod) =
                    ["Deleted pod: ", "delete Pod ", "Delete Pod "].into_iter().find_map(word_after) =>
            {
                let key = Key::new(object.namespace, &format!("{}/{pod}", object.uid));
                self.pods.put(key, time, priority(event), 1);
            }
            _ => {}
        }
    }

    pub fn deletion_of_job(&self, namespace: &str, job: &str) -> Option<&JobDeletion> {
        self.jobs.get(&Key::new(namespace, job))
    }

    /// Each with the Job's namespace and name.
    pub fn deletions_of_jobs(&self) -> impl Iterator<Item = (&Key, &JobDeletion)> {
        self.jobs.iter()
    }

    /// A sentence, if the pod's owner says that it deleted the pod.
    pub fn of(&self, ending: &Ending) -> Option<String> {
        let (spec, key) = (ending.spec(), ending.key());
        let (owner, deleted) = (spec.owner.as_ref()?, ending.timeline().deleted_at()?);
        let is_at_that_time = |said: Timestamp| said.duration_since(deleted).abs() <= EVENT_DELAY;
        // A Job's own reasons are part of the cause.
        if owner.kind == "Job" {
            let was_at_work =
                !ending.work_has_ended() || (spec.cause == Cause::Deleted && spec.detail.is_none());
            let deletion = self.deletion_of_job(key.namespace(), &owner.name)?;
            return (was_at_work && is_at_that_time(deletion.time))
                .then(|| format!("CronJob {} replaced its Job with the next run.", deletion.cron_job));
        }
        let said = self.pods.get(&Key::new(key.namespace(), &format!("{}/{}", owner.uid, spec.pod.name)))?;
        if !is_at_that_time(*said) {
            return None;
        }
        let Some(deployment) = ending.workload().filter(|workload| workload.kind == "Deployment") else {
            return Some(format!("{} {} deleted it.", owner.kind, owner.name));
        };
        let purpose =
            match self.rollouts.purpose(&Key::new(key.namespace(), &deployment.name), &owner.name, deleted) {
                Purpose::ScaleDown => "to scale down".to_owned(),
                Purpose::Rollout => "in a rollout".to_owned(),
                Purpose::Undo(set) => format!("in a rollout undo, back to ReplicaSet {set}"),
                Purpose::Unknown => "to scale down, or in a rollout".to_owned(),
            };
        Some(format!("Deployment {} deleted it {purpose}.", deployment.name))
    }
}
