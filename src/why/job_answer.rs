//! Where one Job stands, going by all that has been read of it and of its pods.

use jiff::Timestamp;

use super::{Attempt, Scope, jobs::KnownJob, pods::PodSummary};
use crate::{
    api::{JobOutcome, JobState, Outcome},
    job::{self, Conclusion, HeldUp, JobEnd, JobPod},
    service::Resource,
};

/// The guard's Event is sent when a pod finishes, which is before its Job does. Their clocks can differ.
const NOTE_MARGIN_SECONDS: i64 = 10;

pub enum Stage<'a> {
    Ended(Conclusion<'a>),
    /// Nothing more will happen unless someone steps in.
    HeldUp(HeldUp<'a>),
    NotEnded,
}

pub struct JobAnswer<'a> {
    pub job: &'a KnownJob,
    pub end: Option<JobEnd>,
    pub stage: Stage<'a>,
    /// The pods whose work has ended.
    pub ended: Vec<&'a JobPod>,
    /// The pods whose work goes on.
    pub working: Vec<&'a PodSummary>,
    scope: &'a Scope,
}

impl<'a> JobAnswer<'a> {
    pub fn new(scope: &'a Scope, job: &'a KnownJob, now: Timestamp) -> Self {
        let end = job.end();
        let ended = ended_pods(scope, job);
        let working: Vec<_> = scope.pods_of(job).filter(|pod| !pod.work_has_ended).collect();
        let has_failed = end.as_ref().is_some_and(|end| end.verdict.state == JobState::Failed);
        let stage = if job.is_over() && (working.is_empty() || has_failed) {
            let conclusion = job::conclude(end.as_ref(), &ended);
            let is_doubtful = conclusion.result() == Outcome::Succeeded
                && may_hide_lost_work(scope, job, &end, &conclusion);
            Stage::Ended(if is_doubtful {
                Conclusion { outcome: None, pod: None, ..conclusion }
            } else {
                conclusion
            })
        } else {
            let progress = job.progress.as_ref().filter(|_| working.is_empty());
            let held_up = progress.and_then(|progress| job::held_up_by_helper(progress, &ended, now));
            held_up.map_or(Stage::NotEnded, Stage::HeldUp)
        };
        Self { job, end, stage, ended, working, scope }
    }

    /// One for each Job that is asked about, oldest first.
    pub fn all(scope: &'a Scope, now: Timestamp) -> Vec<Self> {
        scope.jobs().into_iter().map(|job| Self::new(scope, job, now)).collect()
    }

    pub fn conclusion(&self) -> Option<&Conclusion<'a>> {
        if let Stage::Ended(conclusion) = &self.stage { Some(conclusion) } else { None }
    }

    pub fn outcome(&self) -> Option<JobOutcome> {
        self.conclusion()?.outcome
    }

    /// `None` while the work goes on.
    pub fn result(&self) -> Option<Outcome> {
        match &self.stage {
            // The pod that explains the end may be one that is still being stopped.
            Stage::Ended(conclusion) if conclusion.pod.is_none() && !self.working.is_empty() => None,
            Stage::Ended(conclusion) => Some(conclusion.result()),
            Stage::HeldUp(held_up) => held_up.result,
            Stage::NotEnded => None,
        }
    }

    /// Whether there is nothing left to wait for.
    pub fn is_settled(&self) -> bool {
        !matches!(self.stage, Stage::NotEnded) && self.working.is_empty()
    }

    /// The Job has ended, and counted pods that have not been seen to end.
    pub fn lacks_pods(&self) -> bool {
        let has_failed_pods = self.job.progress.as_ref().is_some_and(|progress| progress.failed > 0);
        self.conclusion().is_some_and(|conclusion| match conclusion.outcome {
            Some(JobOutcome::Failed) => {
                conclusion.pod.is_none() && has_failed_pods && !runs_elsewhere(self.job)
            }
            outcome => outcome.is_none(),
        })
    }

    /// The pod that explains how the Job ended, or that holds it up.
    pub fn pod(&self) -> Option<&'a JobPod> {
        match &self.stage {
            Stage::Ended(conclusion) => conclusion.pod,
            Stage::HeldUp(held_up) => Some(held_up.pod),
            Stage::NotEnded => None,
        }
    }

    /// The whole of that pod, or of one that the Job is waiting for.
    pub fn attempt(&self) -> Option<Attempt> {
        match self.stage {
            Stage::NotEnded => self.scope.working_pod(self.working.iter().copied()),
            _ => self.scope.attempt_of(self.pod()?, self.scope.pods_of(self.job)),
        }
    }

    /// How many pods the Job has had, also of those that are gone.
    pub fn attempts(&self) -> usize {
        let counted = self.job.progress.as_ref().map(|job| job.active + job.succeeded + job.failed);
        let recorded = self.end.as_ref().and_then(|end| usize::try_from(end.verdict.attempts?).ok());
        (self.ended.len() + self.working.len()).max(counted.max(recorded).unwrap_or(0))
    }

    /// Why the Job cannot create its pods, if an Event says so.
    pub fn refusal(&self) -> Option<&'a str> {
        let newest_pod = self.scope.pods_of(self.job).filter_map(|each| each.pod.created_at).max();
        self.scope.owner_events.about(&self.job.key())?.refusal(newest_pod)
    }

    /// Its CronJob deleted it before it had finished, which only `concurrencyPolicy: Replace` does.
    pub fn was_replaced(&self) -> bool {
        let was_deleted = self.end.as_ref().is_none_or(|end| end.verdict.state == JobState::Deleted);
        was_deleted
            && self.outcome() == Some(JobOutcome::Interrupted)
            && self.scope.pods.deleters.deletion_of_job(&self.job.namespace, &self.job.name).is_some()
    }
}

/// The guard's note stands in for a pod that is gone, or whose end was not seen.
fn ended_pods<'a>(scope: &'a Scope, job: &'a KnownJob) -> Vec<&'a JobPod> {
    let is_of_this_job = |noted: &JobPod| {
        let is_late = |(ended, time): (Timestamp, Timestamp)| {
            time.as_second() - ended.as_second() > NOTE_MARGIN_SECONDS
        };
        noted.stopped_at >= job.created_at && !job.ended_at().zip(noted.stopped_at).is_some_and(is_late)
    };
    let noted = scope.owner_events.noted_pods(&job.namespace, &job.name).iter().filter(|(key, noted)| {
        match scope.pods.summary(key) {
            Some(known) => known.work_has_ended && !known.pod.phase.is_finished() && job.pods.contains(key),
            None => is_of_this_job(noted),
        }
    });
    let noted: Vec<_> = noted.collect();
    let own =
        scope.pods_of(job).filter(|pod| pod.work_has_ended && noted.iter().all(|(key, _)| *key != pod.key));
    own.map(|summary| &summary.pod).chain(noted.iter().map(|(_, pod)| pod)).collect()
}

/// Whether a success that the Job counted was not seen, although it should have been, or although a source
/// that could not be read may know of it. A pod that was simply gone beforehand is taken on the Job's word.
fn may_hide_lost_work(scope: &Scope, job: &KnownJob, end: &Option<JobEnd>, conclusion: &Conclusion) -> bool {
    let is_recorded = end.as_ref().is_some_and(|end| end.verdict.outcome.is_some());
    let lacks_a_source = scope.sources.lacks(Resource::PodExits) || scope.sources.lacks(Resource::Events);
    let excused = if lacks_a_source { 0 } else { job.successes_gone_before };
    conclusion.unseen_successes > excused && !is_recorded && !runs_elsewhere(job)
}

fn runs_elsewhere(job: &KnownJob) -> bool {
    job.progress.as_ref().is_some_and(|progress| progress.managed_by.is_some())
}
