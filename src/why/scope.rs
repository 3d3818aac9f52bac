//! The pods and Jobs that a question covers.
//!
//! Endings are decoded one at a time, since there can be very many.

use std::collections::HashSet;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::{
    Attempt, Layout, Question, Target,
    cron_jobs::CronJobs,
    jobs::{Jobs, KnownJob},
    owner_events::OwnerEvents,
    pods::{PodSummary, Pods},
    sources::Sources,
    standing::standing,
};
use crate::{
    ending::{Ending, Update},
    job::JobPod,
    service::{Resource, watch::Query},
};

/// A Job that its TTL removes at once can be gone before a wait for it begins. One that ended longer ago
/// than this is an earlier run.
const SAME_RUN: SignedDuration = SignedDuration::from_mins(1);
/// Enough to find a pod that is stuck, without decoding every pod of a large workload twice a second.
const PODS_SEARCHED: usize = 200;

pub struct Scope {
    pub question: Question,
    pub sources: Sources,
    /// It is a pipe's until the answer is printed, so that what a wait says does not change with every second.
    pub layout: Layout,
    pub(super) pods: Pods,
    pub(super) jobs: Jobs,
    pub(super) cron_jobs: CronJobs,
    pub(super) owner_events: OwnerEvents,
    /// When a wait began, by the API server's clock.
    pub(super) waiting_since: Option<Timestamp>,
}

impl Scope {
    pub(super) fn new(question: Question) -> Self {
        Self {
            sources: Sources::default(),
            layout: Layout::default(),
            pods: Pods::new(&question),
            jobs: Jobs::default(),
            cron_jobs: CronJobs::new(),
            owner_events: OwnerEvents::new(),
            waiting_since: None,
            question,
        }
    }

    pub(super) fn covers(&self, ending: &Ending) -> bool {
        let key = ending.key();
        let is_of_covered_job =
            |(_, uid)| self.jobs.get(key.namespace(), uid).is_some_and(|job| job.progress.is_some());
        let is_target = self.question.names(ending)
            || self.pods.co_owned.contains(&key)
            || self.question.job_of(ending).is_some_and(is_of_covered_job);
        is_target && self.question.selects(ending)
    }

    /// Takes what is now known of a pod, and returns whether the question covers that.
    pub(super) fn include(&mut self, Update { key, ending, is_first, is_gone, .. }: &Update) -> bool {
        let is_covered = self.covers(ending);
        // A pod that stops matching a selector is gone from the watch with its work still going on.
        if !is_covered || (*is_gone && (self.question.is_watch || !ending.work_has_ended())) {
            self.pods.leave_out(key);
            return is_covered;
        }
        if matches!(self.question.target, Target::Node(_)) {
            ending.spec().node_events.iter().for_each(|event| self.pods.nodes.observe_event(event));
        }
        let known = self.pods.summary(key);
        let is_new_to_job = !known.is_some_and(|known| known.has_job) && !self.question.is_watch;
        // An ending that has been forgotten knew more than one state of a finished pod does.
        if !(*is_first && known.is_some_and(|known| known.work_has_ended)) {
            self.pods.summarize(key.clone(), ending, &self.question);
        }
        if let Some(job) = self.question.job_of(ending) {
            let new_key =
                (is_new_to_job && self.pods.summary(key).is_some_and(|pod| pod.has_job)).then(|| key.clone());
            self.jobs.observe_pod(job, ending, new_key, &self.question.selector);
        }
        true
    }

    /// The queries that depend on a named pod. Its own Events are enough, unless its owner may have deleted it.
    pub(super) fn queries_after_pods(&self, is_following: bool) -> Vec<Query> {
        let namespace = self.question.namespace.as_deref();
        let Some(name) = self.question.target.pod_name() else { return vec![Query::events(namespace, None)] };
        let may_be_deleted = |ending: &Ending| {
            ending.timeline().deleted_at().is_some() || (is_following && !ending.work_has_ended())
        };
        let endings = self.pods.summaries().filter_map(|pod| self.pods.tracker.ending(&pod.key));
        let owners: Vec<_> =
            endings.filter(may_be_deleted).filter_map(|ending| ending.spec().owner.clone()).collect();
        let events = Query::events(namespace, Some(name).filter(|_| owners.is_empty()));
        let is_in_rollout = owners.iter().any(|owner| owner.kind == "ReplicaSet") && !self.question.is_watch;
        [events]
            .into_iter()
            .chain(is_in_rollout.then(|| self.question.query(Resource::ReplicaSets)))
            .collect()
    }

    /// The Jobs that are asked about, oldest first. For `job/NAME`, that is one in each namespace.
    pub(super) fn jobs(&self) -> Vec<&KnownJob> {
        let jobs: Vec<_> = match self.question.target {
            Target::Job(_) => self.jobs.latest().filter(|job| !self.is_earlier_run(job)).collect(),
            // An owner that restarts its Jobs creates them anew under the same names.
            Target::Owner { .. } => self.jobs.latest().collect(),
            Target::CronJob(_) => self.jobs.all().collect(),
            Target::Jobs => self.jobs.all().filter(|job| job.is_selected).collect(),
            Target::All | Target::Pod(_) | Target::Node(_) | Target::Workload { .. } => Vec::new(),
        };
        let recent = jobs.into_iter().filter(|job| self.question.filter.includes_time(job.ended_at()));
        recent.sorted_by_key(|job| job.age_order()).collect()
    }

    /// A hook's Job is deleted and created again under one name, and a wait is for the new one.
    fn is_earlier_run(&self, job: &KnownJob) -> bool {
        let is_old = |(began, ended): (Timestamp, Timestamp)| began.duration_since(ended) > SAME_RUN;
        (!job.exists || job.is_deleting)
            && self.question.filter.since.is_none()
            && self.waiting_since.zip(job.ended_at()).is_some_and(is_old)
    }

    /// The newest Job of the name that is asked about, if it ended too long ago to be the answer.
    pub fn earlier_run(&self) -> Option<Timestamp> {
        let is_ruled_out = matches!(self.question.target, Target::Job(_)) && self.jobs().is_empty();
        self.jobs.latest().filter_map(KnownJob::ended_at).max().filter(|_| is_ruled_out)
    }

    pub(super) fn pods_of<'a>(&'a self, job: &'a KnownJob) -> impl Iterator<Item = &'a PodSummary> {
        job.pods.iter().unique().filter_map(|key| self.pods.summary(key))
    }

    /// The pods within `--since`, in no order, whatever `--failed` and `--cause` say. A Job within it has all its pods.
    pub(super) fn recent_pods(&self) -> Vec<&PodSummary> {
        match self.question.target {
            Target::Job(_) | Target::Jobs => {
                self.jobs().into_iter().flat_map(|job| self.pods_of(job)).collect()
            }
            _ => self.pods.summaries().filter(|pod| pod.is_recent).collect(),
        }
    }

    /// Sorts pods from the oldest to the newest. Of pods that have had one name, the one that exists is the newest.
    pub(super) fn age_order<'a>(&self, summary: &'a PodSummary) -> impl Ord + use<'a> {
        let is_named =
            matches!(self.question.target, Target::Pod(_)) && self.pods.tracker.exists(&summary.key);
        let ended_at = summary.pod.ended_at.filter(|_| summary.work_has_ended);
        (is_named, summary.pod.created_at, ended_at, &summary.key)
    }

    /// The pods to show, oldest first.
    pub(super) fn shown_pods(&self) -> Vec<&PodSummary> {
        let mut pods = self.recent_pods();
        pods.retain(|pod| pod.is_shown);
        pods.sort_by_cached_key(|pod| self.age_order(pod));
        pods
    }

    /// Those of them that can be shown in full.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = Attempt> {
        self.shown_pods().into_iter().filter_map(|pod| self.pods.attempt(&pod.key))
    }

    /// The whole of one of these pods.
    pub(super) fn attempt_of<'a>(
        &self,
        pod: &JobPod,
        among: impl IntoIterator<Item = &'a PodSummary>,
    ) -> Option<Attempt> {
        self.pods.attempt(&among.into_iter().find(|summary| std::ptr::eq(&summary.pod, pod))?.key)
    }

    /// Of pods whose work goes on, one that is stuck, or else the first.
    pub(super) fn working_pod<'a>(&self, among: impl IntoIterator<Item = &'a PodSummary>) -> Option<Attempt> {
        let working = among.into_iter().filter(|pod| !pod.work_has_ended).map(|pod| &pod.key);
        let attempts = working.k_smallest(PODS_SEARCHED).filter_map(|key| self.pods.attempt(key));
        attempts.find_or_first(|attempt| standing(attempt.ending.timeline(), &attempt.live).is_stuck)
    }

    /// Notes for each Job how many successes it had counted whose pods were gone before they could be seen.
    pub(super) fn note_successes_gone_before(&mut self) {
        let Self { jobs, pods, .. } = self;
        for job in jobs.all_mut() {
            let counted = job
                .progress
                .as_ref()
                .map_or(usize::MAX, |progress| progress.succeeded.max(job.is_over().into()));
            let known: HashSet<_> = job
                .pods
                .iter()
                .filter(|key| pods.summary(key).is_some_and(|each| each.pod.has_done_its_part()))
                .collect();
            job.successes_gone_before = counted.saturating_sub(known.len());
        }
    }
}
