//! The pods and Jobs that a question covers, beside all else that has been read.

use std::collections::HashSet;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::{
    announcer::Announcer,
    audit_log::AuditLog,
    events::Events,
    gone_pod::GonePod,
    job_events,
    jobs::{Jobs, KnownJob},
    nodes::Nodes,
    pods::{KnownPod, Pods},
    rollouts::Rollouts,
    workloads::{self, Status, Workload, Workloads, kind_and_name},
};
use crate::{
    cause::KnownReason,
    ending::Key,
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
    pub workloads: Workloads,
    pub rollouts: Rollouts,
    pub events: Events,
    pub audit_log: AuditLog,
    pub nodes: Nodes,
    pub announcer: Announcer,
    /// When a wait began, by the API server's clock, for as long as it has not found its Job.
    pub waiting_since: Option<Timestamp>,
    /// By the API server's clock, or for files by this machine's.
    pub now: Timestamp,
    /// The newest time in the files.
    saved_at: Option<Timestamp>,
    /// The pod that is asked about by name, if it has left only Events.
    pub gone_pod: Option<GonePod>,
    /// The reasons of the Warnings that ready pods keep getting, which therefore explain nothing.
    pub common_warnings: HashSet<String>,
}

impl Known {
    pub fn new(question: Question) -> Self {
        let plan = question.plan();
        Self {
            sources: Sources::default(),
            pods: Pods::new(&question, &plan),
            jobs: Jobs::default(),
            workloads: Workloads::default(),
            rollouts: Rollouts::default(),
            events: Events::default(),
            audit_log: AuditLog::default(),
            nodes: Nodes::default(),
            announcer: Announcer::default(),
            waiting_since: None,
            now: Timestamp::UNIX_EPOCH,
            saved_at: None,
            gone_pod: None,
            common_warnings: HashSet::new(),
            question,
            plan,
        }
    }

    /// Asks about something else. What has been read stays.
    pub fn redirect(&mut self, target: Target) {
        self.question.target = target;
        self.plan = self.question.plan();
    }

    /// The time from which a live pod is seen: now, or when the files were saved.
    pub fn present(&self) -> Timestamp {
        self.saved_at.map_or(self.now, |saved| saved.min(self.now))
    }

    pub(super) fn note_time(&mut self, time: Option<Timestamp>) {
        self.saved_at = self.saved_at.max(time.filter(|_| self.question.is_about_files));
    }

    /// The owner that is asked about, in each namespace in which it was read.
    pub fn asked_owners(&self) -> impl Iterator<Item = (&Key, &Workload)> {
        self.workloads.all().filter(|(key, _)| self.is_asked_owner(key))
    }

    fn is_asked_owner(&self, key: &Key) -> bool {
        let (kind, name) = kind_and_name(key);
        self.plan.is_owner(kind, name)
    }

    /// Whether owner references lead from an object to the owner that is asked about.
    pub(super) fn descends(&self, namespace: &str, kind: &str, name: &str) -> bool {
        self.workloads
            .above(&workloads::key_of(namespace, kind, name))
            .into_iter()
            .any(|key| self.is_asked_owner(key))
    }

    /// The same, but not for what belonged to an earlier owner of that name.
    fn belongs_to_owner(
        &self,
        namespace: &str,
        (kind, name): (&str, &str),
        created_at: Option<Timestamp>,
    ) -> bool {
        let is_its_own = |owner: &Key| {
            self.workloads
                .get(owner)
                .is_none_or(|owner| created_at.is_none() || owner.created_at <= created_at)
        };
        let above = self.workloads.above(&workloads::key_of(namespace, kind, name));
        above.into_iter().any(|key| self.is_asked_owner(key) && is_its_own(key))
    }

    /// The Jobs that are asked about, oldest first.
    pub fn asked_jobs(&self) -> Vec<&KnownJob> {
        let jobs: Vec<_> = match self.plan.jobs {
            JobChoice::None => Vec::new(),
            JobChoice::Named => self.jobs.latest().filter(|job| !self.is_earlier_run(job)).collect(),
            JobChoice::Latest => self
                .jobs
                .latest()
                .filter(|job| self.belongs_to_owner(&job.namespace, ("Job", &job.name), job.created_at))
                .collect(),
            JobChoice::OfPods => self
                .jobs
                .asked()
                .filter(|job| job.is_selected || !job.has_unselected_pods || !job.pods.is_empty())
                .collect(),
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
        if self.plan.pods == PodChoice::Descendants {
            pods.retain(|each| {
                self.belongs_to_owner(each.key.namespace(), ("Pod", &each.pod.name), each.pod.created_at)
            });
        }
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
        let Self { jobs, pods, sources, plan, .. } = self;
        jobs.are_watched = is_following && !sources.lacks(Resource::Jobs);
        for job in jobs.all_mut() {
            let is_over = usize::from(job.is_over());
            let has_all_pods = !(job.has_unselected_pods && plan.jobs == JobChoice::OfPods);
            let counted = job
                .progress
                .as_ref()
                .filter(|_| has_all_pods)
                .map_or(usize::MAX, |progress| progress.succeeded.max(is_over));
            let is_success = |key: &&Key| pods.get(key).is_some_and(|each| each.pod.has_done_its_part());
            job.successes_gone_before =
                counted.saturating_sub(job.pods.iter().filter(is_success).unique().count());
        }
    }

    /// Draws from the Events what rests on all of them together. It is called before each answer.
    pub fn bring_up_to(&mut self, now: Timestamp) {
        self.now = now;
        let Self { jobs, pods, events, plan, .. } = self;
        let may_be_asked = |job: &KnownJob| job.is_asked || (plan.follows_owners && job.is_only_announced());
        let is_held_open =
            |job: &KnownJob| job.pods.iter().any(|key| pods.get(key).is_some_and(|each| each.pod.lingers));
        let mut names = None;
        for job in jobs.all_mut().filter(|job| may_be_asked(job) && (job.is_over() || is_held_open(job))) {
            let alike = names
                .get_or_insert_with(|| job_events::names_by_job(events))
                .get(&Key::new(&job.namespace, &job.name));
            job.gone_pods = job_events::of_job(job, pods, events, alike.map_or(&[], Vec::as_slice));
        }
        let has_events = events.objects().next().is_some();
        let ready = pods
            .all()
            .take_while(|_| has_events)
            .filter(|each| each.pod.restarts == 0 && pods.tracker.is_ready(&each.key));
        let warnings = ready.flat_map(|each| {
            let warnings = events
                .about_pod(each.key.namespace(), &each.pod)
                .into_iter()
                .filter(|event| event.is_warning);
            warnings
                .filter(|event| event.latest_time() > each.pod.started_at && KnownReason::of(event).is_none())
        });
        self.common_warnings = warnings.map(|event| event.reason.clone()).collect();
        self.gone_pod = self.named_gone_pod();
    }

    fn named_gone_pod(&self) -> Option<GonePod> {
        let name = self.plan.pod_name().filter(|_| self.pods.all().next().is_none())?;
        let key = self.events.objects().filter(|key| kind_and_name(key) == ("Pod", name)).min()?;
        let events = self.events.about(key);
        let uid = events.iter().map(|event| &event.uid).rfind(|uid| !uid.is_empty());
        let own: Vec<_> =
            events.iter().filter(|event| event.uid.is_empty() || Some(&event.uid) == uid).collect();
        GonePod::of(key.namespace(), name, &own, true)
            .filter(|gone| self.question.filter.includes_time(gone.pod.ended_at))
    }

    /// Volcano has a kind Job of its own, which `job/NAME` means if Kubernetes has no Job of that name.
    pub fn settle_kind_of_job(&mut self) {
        if let Target::Job(name) = &self.question.target
            && self.jobs.asked().next().is_none()
            && (self.pods.all().next().is_some() || self.asked_owners().next().is_some())
        {
            for each in self.pods.all() {
                self.workloads.link(
                    workloads::key_of(each.key.namespace(), "Pod", &each.pod.name),
                    &name.kind,
                    &name.name,
                );
            }
            self.redirect(Target::Owner(name.clone()));
        }
    }

    /// Called once everything has been read.
    pub fn finish(&mut self, now: Timestamp) {
        let has_no_pod = self.pods.all().next().is_none();
        if self.question.is_about_files {
            self.note_successes_gone_before(false);
            self.settle_kind_of_job();
            let has_workloads =
                self.workloads.all().any(|(_, workload)| !matches!(workload.status, Status::CronJob(_)));
            if self.plan.pods == PodChoice::Every && has_no_pod && !has_workloads {
                self.ask_about_jobs();
            }
        }
        self.bring_up_to(now);
        let has_too_many_owners = self.workloads.has_overflowed;
        let Self { question, plan, pods, jobs, sources, .. } = self;
        // A log with no pod in it, given beside the pod or its record, is only there to name the deleter.
        if sources.lacks_responses && (sources.has_pods_from_log || has_no_pod) {
            sources.warn("the audit log has status writes without their response, which are left out");
        }
        let lacks_jobs = jobs.has_overflowed && plan.jobs != JobChoice::None;
        for (has_overflowed, what) in
            [(pods.has_overflowed, "pods"), (lacks_jobs, "Jobs"), (has_too_many_owners, "owners")]
        {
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
        let target = match self.jobs.asked().at_most_one() {
            Ok(None) => return,
            Ok(Some(job)) if self.question.selector.whole.is_empty() => {
                Target::Job(OwnerName::new("Job", &job.name))
            }
            _ => Target::Jobs,
        };
        self.redirect(target);
    }
}
