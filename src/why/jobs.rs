//! The Jobs that a question is about. Those that have had one name are told apart by UID.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    api::{JobVerdict, StatedReason},
    ending::{Ending, Job, JobLimits, Key, OptIn},
};

/// A CronJob that runs every minute has this many in three days. Beyond it, the oldest go.
const JOB_LIMIT: usize = 5000;

/// What is known of one Job: from the Job itself, or only from its pods and their records.
#[derive(Clone, Debug, Default)]
pub struct KnownJob {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// When the Job was created, or else its first known pod.
    pub created_at: Option<Timestamp>,
    /// When its last known pod ended.
    pub last_pod_end: Option<Timestamp>,
    pub verdict: Option<JobVerdict>,
    /// `Some` if the Job itself has been seen.
    pub limits: Option<JobLimits>,
    pub opt_in: OptIn,
    pub exists: bool,
    /// The verdict that the Job gets if it turns out to be gone.
    if_deleted: Option<JobVerdict>,
    is_in_list: bool,
}

impl KnownJob {
    /// When the Job ended. `None` for a Job that may still be at work.
    pub fn ended_at(&self) -> Option<Timestamp> {
        let is_over = self.verdict.is_some() || !self.exists;
        self.verdict.as_ref().and_then(|verdict| verdict.time).or(self.last_pod_end).filter(|_| is_over)
    }

    pub fn owns(&self, ending: &Ending) -> bool {
        ending.spec().owner.as_ref().is_some_and(|owner| owner.uid == self.uid)
    }
}

#[derive(Default)]
pub struct Jobs {
    by_uid: BTreeMap<Key, KnownJob>,
    /// Once a wait has begun, a new Job of the same name is not the one that was asked about.
    is_closed: bool,
}

impl Jobs {
    pub fn observe(&mut self, job: &Job, is_gone: bool) {
        let metadata = &job.metadata;
        let Some(known) = self.entry(&metadata.namespace, &metadata.name, &metadata.uid) else { return };
        known.created_at = metadata.creation_timestamp.time().or(known.created_at);
        known.verdict = job.verdict(is_gone).or(known.verdict.take());
        known.if_deleted = job.verdict(true);
        known.limits = Some(job.limits());
        known.opt_in = job.opt_in();
        known.exists = !is_gone;
        known.is_in_list = true;
    }

    pub fn observe_pod(&mut self, ending: &Ending) {
        let spec = ending.spec();
        let Some(owner) = spec.owner.as_ref().filter(|owner| owner.kind == "Job") else { return };
        let Some(known) = self.entry(ending.key().namespace(), &owner.name, &owner.uid) else { return };
        known.created_at = known.created_at.into_iter().chain(spec.created_at).min();
        known.last_pod_end = known.last_pod_end.max(spec.ended_at);
        // A recorder may have seen the end that a gap hid from this watch.
        if spec.job.is_some() && !known.exists {
            known.verdict.clone_from(&spec.job);
        }
    }

    pub fn begin_list(&mut self) {
        self.by_uid.values_mut().for_each(|job| job.is_in_list = false);
    }

    pub fn end_list(&mut self) {
        for job in self.by_uid.values_mut().filter(|job| job.exists && !job.is_in_list) {
            job.exists = false;
            job.verdict = job.verdict.take().or(job.if_deleted.take());
        }
    }

    /// Keeps the latest Job of each namespace, and takes no new Job from now on.
    pub fn close(&mut self) {
        let latest: Vec<_> = self.latest().map(|job| Key::new(&job.namespace, &job.uid)).collect();
        self.by_uid.retain(|key, _| latest.contains(key));
        self.is_closed = true;
    }

    /// For each namespace, the Job that exists, or else the newest.
    pub fn latest(&self) -> impl Iterator<Item = &KnownJob> {
        let mut latest = BTreeMap::<&str, &KnownJob>::new();
        for job in self.by_uid.values() {
            let known = latest.entry(&job.namespace).or_insert(job);
            if (job.exists, job.created_at, job.last_pod_end)
                > (known.exists, known.created_at, known.last_pod_end)
            {
                *known = job;
            }
        }
        latest.into_values()
    }

    pub fn of_pod(&self, ending: &Ending) -> Option<&KnownJob> {
        self.by_uid.get(&Key::new(ending.key().namespace(), &ending.spec().owner.as_ref()?.uid))
    }

    fn entry(&mut self, namespace: &str, name: &str, uid: &str) -> Option<&mut KnownJob> {
        let key = Key::new(namespace, uid);
        if !self.is_closed && !self.by_uid.contains_key(&key) {
            if self.by_uid.len() >= JOB_LIMIT {
                let oldest =
                    self.by_uid.iter().min_by_key(|(_, job)| (job.exists, job.created_at))?.0.clone();
                self.by_uid.remove(&oldest);
            }
            let job = KnownJob {
                namespace: namespace.into(),
                name: name.into(),
                uid: uid.into(),
                ..KnownJob::default()
            };
            self.by_uid.insert(key.clone(), job);
        }
        self.by_uid.get_mut(&key)
    }
}

/// What Events say of a workload itself, each at its latest.
#[derive(Clone, Debug, Default)]
pub struct OwnerEvents {
    /// A quota or a policy forbids its pods.
    pub failed_create: Option<StatedReason>,
    /// A queue, such as Kueue, has suspended it.
    suspension: Option<StatedReason>,
    resumption: Option<StatedReason>,
}

impl OwnerEvents {
    /// The Event of the queue that holds the Job. One from before it last resumed
    /// says nothing of who has suspended it now.
    pub fn suspension(&self) -> Option<&StatedReason> {
        let resumed_at = self.resumption.as_ref().and_then(StatedReason::latest_time);
        self.suspension.as_ref().filter(|event| event.latest_time() >= resumed_at)
    }

    pub fn add(&mut self, event: StatedReason) {
        let is_from_a_queue = event.source.as_ref().is_some_and(|source| source != "job-controller");
        let latest = match &*event.reason {
            "FailedCreate" => &mut self.failed_create,
            "Stopped" | "Suspended" | "CreatedWorkload" if is_from_a_queue => &mut self.suspension,
            "Resumed" => &mut self.resumption,
            _ => return,
        };
        if latest.as_ref().is_none_or(|known| known.latest_time() <= event.latest_time()) {
            *latest = Some(event);
        }
    }
}
