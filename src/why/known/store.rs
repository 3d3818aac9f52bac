//! The pods and Jobs that a question covers, beside all else that has been read.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::{
    announcer::Announcer,
    audit_log::AuditLog,
    events::Events,
    jobs::{Jobs, KnownJob},
    nodes::Nodes,
    owners::CronJob,
    pods::{KnownPod, Pods},
    rollouts::Rollouts,
};
use crate::{
    ending::{FairMap, Key},
    service::Resource,
    why::{
        question::{JobChoice, OwnerName, Plan, PodChoice, Question, Target},
        read::Sources,
    },
};

/// A Job that its TTL removes at once can be gone before a wait for it begins. One that ended longer ago
/// than this is an earlier run.
const SAME_RUN: SignedDuration = SignedDuration::from_mins(1);

pub struct Known {
    pub question: Question,
    pub plan: Plan,
    pub sources: Sources,
    pub pods: Pods,
    pub jobs: Jobs,
    /// One for each namespace that has a CronJob of the name that is asked about.
    pub cron_jobs: FairMap<CronJob>,
    pub rollouts: Rollouts,
    pub events: Events,
    pub audit_log: AuditLog,
    pub nodes: Nodes,
    pub announcer: Announcer,
    /// When a wait began, by the API server's clock, for as long as it has not found its Job.
    pub waiting_since: Option<Timestamp>,
}

impl Known {
    pub fn new(question: Question) -> Self {
        let plan = question.plan();
        Self {
            sources: Sources::default(),
            pods: Pods::new(&plan),
            jobs: Jobs::default(),
            cron_jobs: FairMap::new(10_000),
            rollouts: Rollouts::default(),
            events: Events::default(),
            audit_log: AuditLog::default(),
            nodes: Nodes::default(),
            announcer: Announcer::default(),
            waiting_since: None,
            question,
            plan,
        }
    }

    /// The Jobs that are asked about, oldest first.
    pub fn asked_jobs(&self) -> Vec<&KnownJob> {
        let jobs: Vec<_> = match self.plan.jobs {
            JobChoice::None => Vec::new(),
            JobChoice::Named => self.jobs.latest().filter(|job| !self.is_earlier_run(job)).collect(),
            JobChoice::Latest => self.jobs.latest().collect(),
            JobChoice::Runs => self.jobs.asked().collect(),
            JobChoice::Selected => self.jobs.asked().filter(|job| job.is_selected).collect(),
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

    /// When the newest Job of the name that is asked about ended, if that was too long ago for it to be the answer.
    pub fn earlier_run(&self) -> Option<Timestamp> {
        let is_ruled_out = self.plan.jobs == JobChoice::Named && self.asked_jobs().is_empty();
        self.jobs.latest().filter_map(KnownJob::ended_at).max().filter(|_| is_ruled_out)
    }

    pub fn pods_of<'a>(&'a self, job: &'a KnownJob) -> impl Iterator<Item = &'a KnownPod> {
        job.pods.iter().unique().filter_map(|key| self.pods.get(key))
    }

    /// The pods that are asked about, oldest first. Where the question is about Jobs, `--since` chooses
    /// those, and each Job comes with all of its pods.
    pub fn asked_pods(&self) -> Vec<&KnownPod> {
        let is_recent = |pod: &&KnownPod| {
            self.question.filter.includes_time(pod.pod.ended_at.filter(|_| pod.pod.is_over))
        };
        let mut pods: Vec<_> = match self.plan.jobs {
            JobChoice::Named | JobChoice::Selected => {
                self.asked_jobs().into_iter().flat_map(|job| self.pods_of(job)).collect()
            }
            _ => self.pods.all().filter(is_recent).collect(),
        };
        // Of pods that have had one name, the one that exists is the newest.
        let is_by_name = matches!(self.plan.pods, PodChoice::Named(_));
        pods.sort_by_cached_key(|each| {
            let ended_at = each.pod.ended_at.filter(|_| each.pod.work_has_ended);
            (is_by_name && self.pods.tracker.exists(&each.key), each.pod.created_at, ended_at, &each.key)
        });
        pods
    }

    /// Notes for each Job how many of the successes that it has counted were gone before they could be seen.
    /// It is called when the first lists, or all files, have been read.
    pub fn note_successes_gone_before(&mut self, is_following: bool) {
        let Self { jobs, pods, sources, .. } = self;
        jobs.are_watched = is_following && !sources.lacks(Resource::Jobs);
        for job in jobs.all_mut() {
            let is_over = usize::from(job.is_over());
            let counted =
                job.progress.as_ref().map_or(usize::MAX, |progress| progress.succeeded.max(is_over));
            let is_success = |key: &&Key| pods.get(key).is_some_and(|each| each.pod.has_done_its_part());
            job.successes_gone_before =
                counted.saturating_sub(job.pods.iter().filter(is_success).unique().count());
        }
    }

    /// Called once everything has been read.
    pub fn finish(&mut self) {
        let has_no_pod = self.pods.all().next().is_none();
        if self.question.is_about_files {
            self.note_successes_gone_before(false);
            if self.plan.pods == PodChoice::Every && has_no_pod {
                self.ask_about_jobs();
            }
        }
        let Self { question, plan, pods, jobs, sources, .. } = self;
        // A log with no pod in it, given beside the pod or its record, is only there to name the deleter.
        if sources.lacks_responses && (sources.has_pods_from_log || has_no_pod) {
            sources.warn("the audit log has status writes without their response, which are left out");
        }
        let lacks_jobs = jobs.has_overflowed && plan.jobs != JobChoice::None;
        for (has_overflowed, what) in [(pods.has_overflowed, "pods"), (lacks_jobs, "Jobs")] {
            if has_overflowed && !question.is_watch {
                sources.is_incomplete = true;
                sources.warn(&format!(
                    "there are too many {what}, and some were left out; ask about one namespace"
                ));
            }
        }
        if pods.tracker.take_dropped_events() > 0 {
            sources.has_dropped_events = true;
            sources.warn("there are too many Events, and some were left out");
        }
    }

    /// Files that hold Jobs and no pod are a question about those Jobs.
    fn ask_about_jobs(&mut self) {
        self.question.target = match self.jobs.asked().at_most_one() {
            Ok(None) => return,
            Ok(Some(job)) if self.question.selector.whole.is_empty() => {
                Target::Job(OwnerName { kind: "Job".to_owned(), name: job.name.clone() })
            }
            _ => Target::Jobs,
        };
        self.plan = self.question.plan();
    }
}
