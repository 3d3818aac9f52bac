//! The pods and Jobs that a question covers, and what an answer asks about them.
//!
//! Pods are decoded one at a time, since there can be very many.

use jiff::Timestamp;

use super::{
    Attempt, Question, Target, job_answer,
    jobs::{Jobs, KnownJob, OwnerEvents},
    pods::Pods,
};
use crate::{
    ending::{Ending, FairMap, Key},
    service::watch::Query,
};

const OWNER_LIMIT: usize = 10_000;

pub struct Scope {
    pub question: Question,
    pub(super) pods: Pods,
    pub(super) jobs: Jobs,
    /// By the owner's UID.
    pub(super) owner_events: FairMap<OwnerEvents>,
    /// The question covers at least one pod within `--since`.
    has_pods: bool,
    /// When the newest pod of the question was created.
    newest_pod: Option<Timestamp>,
}

impl Scope {
    pub(super) fn new(question: Question) -> Self {
        Self {
            pods: Pods::new(question.selector.of_pods.clone()),
            jobs: Jobs::default(),
            owner_events: FairMap::new(OWNER_LIMIT),
            has_pods: false,
            newest_pod: None,
            question,
        }
    }

    /// Notes a pod that the question covers, and its Job.
    pub(super) fn include(&mut self, ending: &Ending) {
        self.has_pods |= self.question.filter.is_recent(ending);
        self.newest_pod = self.newest_pod.max(ending.spec().created_at);
        if self.question.is_about_jobs() {
            self.jobs.observe_pod(ending);
        }
    }

    /// The one query for Events. A pod's own are enough, unless its owner's may say why it is deleted.
    pub(super) fn events_query(&self, is_following: bool) -> Query {
        let needs_its_owner = |attempt: Attempt| {
            let may_be_deleted = is_following && !attempt.ending.work_has_ended();
            attempt.ending.spec().owner.is_some()
                && (may_be_deleted || attempt.ending.timeline().deleted_at().is_some())
        };
        let pod = match &self.question.target {
            Target::Pod(name) if !self.recent_attempts().any(needs_its_owner) => Some(&**name),
            _ => None,
        };
        Query::events(self.question.namespace.as_deref(), pod)
    }

    /// Whether there is anything to wait for, or to tell.
    pub(super) fn has_subject(&self) -> bool {
        if self.question.job().is_some() { self.jobs().next().is_some() } else { self.has_pods }
    }

    pub fn work_has_ended(&self, now: Timestamp) -> bool {
        if self.question.job().is_none() {
            return self.has_pods && self.pods.working.is_empty();
        }
        let is_at_work = |job: &KnownJob| self.pods.working.values().flatten().any(|owner| *owner == job.uid);
        self.jobs().all(|job| !is_at_work(job) && job_answer(self, job, now).is_settled)
    }

    /// Whether a regular container has run, in any pod of a Job or else in a pod that is still live.
    pub(super) fn work_has_begun(&self) -> bool {
        let has_begun =
            |attempt: Attempt| attempt.ending.timeline().work().any(|container| container.has_run());
        match self.question.job() {
            Some(_) => self.jobs().any(|job| self.pods_of(job).any(has_begun)),
            None => self.working_pods().any(has_begun),
        }
    }

    /// The Job that is asked about, in each namespace that has one.
    pub(super) fn jobs(&self) -> impl Iterator<Item = &KnownJob> {
        let is_asked = |job: &&KnownJob| {
            self.question.job().is_some() && self.question.filter.includes_time(job.ended_at())
        };
        self.jobs.latest().filter(is_asked)
    }

    /// A pod's Job. Jobs are kept only for a question about a Job or a CronJob.
    pub(super) fn job_of(&self, ending: &Ending) -> Option<&KnownJob> {
        self.jobs.of_pod(ending)
    }

    pub(super) fn events_about(&self, job: &KnownJob) -> OwnerEvents {
        self.owner_events.get(&Key::new(&job.namespace, &job.uid)).cloned().unwrap_or_default()
    }

    /// A sentence, if the workload's controller has been refused a pod since it last created one.
    pub(super) fn forbidden_pods(&self) -> Option<String> {
        let Target::Workload { kind, name, .. } = &self.question.target else { return None };
        let refusals =
            self.owner_events.iter().filter_map(|(key, events)| Some((key, events.failed_create.as_ref()?)));
        let (key, refusal) = refusals.max_by_key(|(_, event)| event.latest_time())?;
        let is_current = refusal.latest_time() >= self.newest_pod
            && self.question.filter.includes_time(refusal.latest_time());
        let message = refusal.message.as_deref().filter(|_| is_current && *kind != "Job")?;
        let message = message.trim_start_matches("Error creating: ").trim_end_matches('.');
        Some(format!("{kind} {}/{name} cannot create its pods: {message}.", key.namespace()))
    }

    pub(super) fn pods_of(&self, job: &KnownJob) -> impl Iterator<Item = Attempt> {
        let mut keys = self.pods.tracker.pods_of_job(&job.namespace, &job.uid);
        keys.sort();
        keys.into_iter().filter_map(|key| self.pods.attempt(&key)).filter(|attempt| job.owns(&attempt.ending))
    }

    pub(super) fn pod_of(&self, job: &KnownJob, name: &str) -> Option<Attempt> {
        self.pods_of(job).find(|attempt| attempt.ending.spec().pod.name == name)
    }

    pub(super) fn working_pods(&self) -> impl Iterator<Item = Attempt> {
        self.pods.working.keys().filter_map(|key| self.pods.attempt(key))
    }

    /// The pods to show, oldest first.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = Attempt> {
        self.recent_attempts().filter(|attempt| self.question.filter.shows(&attempt.ending))
    }

    /// The pods within `--since`, whatever `--failed` and `--cause` say. A Job within it has all its pods.
    pub(super) fn recent_attempts(&self) -> impl DoubleEndedIterator<Item = Attempt> {
        let jobs: Vec<_> = self.jobs().collect();
        let is_asked = |ending: &Ending| match self.question.job() {
            Some(_) => jobs.iter().any(|job| job.owns(ending)),
            None => self.question.filter.is_recent(ending),
        };
        let covered = self
            .pods
            .tracker
            .endings()
            .filter(|(ending, _)| self.question.covers(ending) && is_asked(ending));
        let mut order: Vec<_> = covered
            .map(|(ending, exists)| {
                // Of pods that have had one name, the one that exists is the latest.
                let is_latest = exists && matches!(self.question.target, Target::Pod(_));
                (is_latest, ending.spec().created_at, ending.spec().ended_at, ending.key())
            })
            .collect();
        order.sort();
        order.into_iter().filter_map(|(.., key)| self.pods.attempt(&key))
    }
}
