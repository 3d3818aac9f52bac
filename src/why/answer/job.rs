//! Where one Job stands, going by all that has been read of it and of its pods.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Doubt, Pod, PodRow, State, Verdict, job_conclusion::conclude};
use crate::{
    api::{JobOutcome, JobState, JobVerdict, Outcome, StatedReason},
    ending::Key,
    job::{self, Conclusion, HeldUp, JobPod, OptIn},
    service::Resource,
    why::{
        known::{Known, events, gone_pod::GonePod, jobs::KnownJob},
        question::Filter,
    },
};

/// The guard's Event is sent when a pod finishes, which is before its Job does. Their clocks can differ.
const NOTE_MARGIN_SECONDS: i64 = 10;
/// A CronJob deletes the run that it replaces and creates the next in one step.
pub(super) const REPLACEMENT_SECONDS: i64 = 2;

#[derive(Clone)]
pub struct JobRow<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub verdict: Verdict,
    pub standing: JobStanding<'a>,
    /// How it ended in its own terms.
    pub end: Option<JobVerdict>,
    /// The pod that explains how it ended, or that holds it up.
    pub pod: Option<&'a JobPod>,
    /// That pod in full, in a Job that an answer opens with.
    pub explained: Option<Box<Pod<'a>>>,
    /// That pod, if it has left only Events.
    pub gone_pod: Option<&'a GonePod>,
    /// How many pods it has had, also of those that are gone.
    pub attempts: usize,
    pub created_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Up to now, for a Job that has not ended.
    pub duration_seconds: Option<i64>,
    pub exists: bool,
    /// The Job itself was read, and not only its pods or records.
    pub was_read: bool,
    pub managed_by: Option<&'a str>,
    /// Why it cannot create its pods, if an Event says so.
    pub refusal: Option<&'a str>,
    /// Its CronJob deleted it before it had finished, which only `concurrencyPolicy: Replace` does.
    pub was_replaced: bool,
    /// It has ended, and counted pods that have not been seen to end.
    pub lacks_pods: bool,
    /// The annotation would have had the guard fail the pod whose work was lost.
    pub could_have_retried: bool,
    pub opt_in: OptIn,
    /// The pods whose work has ended.
    pub ended: Vec<&'a JobPod>,
}

#[derive(Clone)]
pub enum JobStanding<'a> {
    Ended(Conclusion<'a>),
    /// Nothing more will happen unless someone steps in.
    HeldUp(HeldUp<'a>),
    /// Its end is decided, and its last pods have yet to stop.
    Stopping,
    /// With the Event of the queue that holds it.
    Suspended(Option<&'a StatedReason>),
    Elsewhere,
    Refused,
    /// With the worst of so many pods.
    AtWork(Box<PodRow<'a>>, usize),
    /// It can go on when this pod's other containers have stopped.
    BehindHelper(&'a JobPod),
    NoPodYet,
    PodsNotFound,
    BetweenPods,
}

impl<'a> JobRow<'a> {
    pub(super) fn of(known: &'a Known, job: &'a KnownJob) -> Self {
        let (now, progress) = (known.now, job.progress.as_ref());
        let (mut end, mut ended) = (job.end(), ended_pods(known, job));
        let mut working: Vec<_> = known.pods_of(job).filter(|each| !each.pod.work_has_ended).collect();
        // A Job that has failed would wait for ever for a pod whose node is silent.
        let failure =
            end.clone().or_else(|| job.decided_failure()).filter(|end| end.verdict.state == JobState::Failed);
        let is_stranded =
            failure.is_some() && !working.is_empty() && working.iter().all(|each| each.pod.is_stranded());
        if is_stranded {
            ended.extend(working.drain(..).map(|each| &each.pod));
            end = failure;
        }
        let about = events::key_of(&job.namespace, "Job", &job.uid);
        let newest_pod = known.pods_of(job).filter_map(|each| each.pod.created_at).max();
        let refusal = known.events.refusal(&about, newest_pod).map(events::refusal_in);
        let managed_by = progress.and_then(|progress| progress.managed_by.as_deref());
        let counted = progress.map(|job| job.active + job.succeeded + job.failed);
        let recorded = end.as_ref().and_then(|end| usize::try_from(end.verdict.attempts?).ok());
        let attempts = (ended.len() + working.len()).max(counted.max(recorded).unwrap_or(0));
        let has_failed = end.as_ref().is_some_and(|end| end.verdict.state == JobState::Failed);
        let held_up = || job::held_up_by_helper(progress.filter(|_| working.is_empty())?, &ended, now);
        let worst =
            || working.iter().map(|pod| PodRow::of(known, pod)).min_by_key(|row| (row.state, row.name));

        let standing = match () {
            _ if is_stranded || (job.is_over() && (working.is_empty() || has_failed)) => {
                JobStanding::Ended(conclude(known, job, end.as_ref(), &ended))
            }
            _ if let Some(held_up) = held_up() => JobStanding::HeldUp(held_up),
            _ if end.is_some() => JobStanding::Stopping,
            _ if progress.is_some_and(|progress| progress.is_suspended) => {
                JobStanding::Suspended(suspension(known, &about))
            }
            _ if managed_by.is_some() && working.is_empty() => JobStanding::Elsewhere,
            _ if refusal.is_some() => JobStanding::Refused,
            _ if let Some(worst) = worst() => JobStanding::AtWork(worst.into(), working.len()),
            _ if let Some(pod) = ended.iter().find(|pod| pod.helper.is_some()) => {
                JobStanding::BehindHelper(pod)
            }
            _ if attempts == 0 => JobStanding::NoPodYet,
            _ if ended.is_empty() => JobStanding::PodsNotFound,
            _ => JobStanding::BetweenPods,
        };
        let (pod, outcome) = match &standing {
            JobStanding::Ended(conclusion) => (conclusion.pod, Some(conclusion.outcome)),
            JobStanding::HeldUp(held_up) => (Some(held_up.pod), None),
            _ => (None, None),
        };
        let key = pod.map(|pod| Key::of(&job.namespace, pod));
        let started_at = progress.and_then(|progress| progress.started_at).or(job.created_at);
        let until = if job.is_over() { job.ended_at() } else { Some(now) };
        let has_failed_pods = progress.is_some_and(|progress| progress.failed > 0) && managed_by.is_none();
        let end = end.map(|end| end.verdict);
        Self {
            namespace: &job.namespace,
            name: &job.name,
            uid: &job.uid,
            verdict: verdict(&standing, &ended, !working.is_empty(), end.is_some()),
            pod,
            explained: None,
            gone_pod: job.gone_pods.iter().find(|gone| pod.is_some_and(|pod| pod.is(&gone.pod))),
            attempts,
            created_at: job.created_at,
            started_at,
            ended_at: job.ended_at(),
            duration_seconds: started_at
                .zip(until)
                .map(|(from, to)| (to.as_second() - from.as_second()).max(0)),
            exists: job.exists,
            was_read: progress.is_some(),
            managed_by,
            refusal,
            was_replaced: outcome == Some(Some(JobOutcome::Interrupted))
                && was_replaced(known, job, end.as_ref(), pod),
            lacks_pods: outcome == Some(None)
                || (outcome == Some(Some(JobOutcome::Failed)) && pod.is_none() && has_failed_pods),
            could_have_retried: outcome == Some(Some(JobOutcome::WorkLost))
                && key.is_some_and(|key| is_stop_in_pod(known, &key)),
            opt_in: job.opt_in,
            standing,
            end,
            ended,
        }
    }

    /// The same, with its main pod in full.
    pub(super) fn in_full(&self, known: &'a Known) -> Self {
        Self {
            explained: self.main_pod().and_then(|pod| Pod::of(known, self.namespace, pod)).map(Box::new),
            ..self.clone()
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.standing, JobStanding::Ended(_) | JobStanding::HeldUp(HeldUp { result: Some(_), .. }))
    }

    pub fn conclusion(&self) -> Option<&Conclusion<'a>> {
        if let JobStanding::Ended(conclusion) = &self.standing { Some(conclusion) } else { None }
    }

    pub fn outcome(&self) -> Option<JobOutcome> {
        self.conclusion()?.outcome
    }

    /// The pod to explain: the one that the Job rests on, or else the worst of those at work.
    pub fn main_pod(&self) -> Option<&'a JobPod> {
        if let JobStanding::AtWork(row, _) = &self.standing { Some(row.pod) } else { self.pod }
    }

    /// One word for a Job that no ended pod explains: its own reason, or what holds it up.
    pub fn reason(&self) -> Option<&str> {
        let refusal = self.refusal.map(|_| "FailedCreate");
        match (&self.standing, &self.end) {
            _ if self.was_replaced => Some("Replaced"),
            _ if self.pod.is_some() => None,
            (JobStanding::Ended(_), Some(end)) if end.state == JobState::Deleted => Some("Deleted"),
            (JobStanding::Ended(_), Some(end)) if end.state == JobState::Failed => {
                refusal.or(end.reason.as_deref())
            }
            (JobStanding::Suspended(_), _) => Some("Suspended"),
            (JobStanding::Refused, _) => refusal,
            (JobStanding::AtWork(row, _), _) => Some(row.live.as_ref()?.name()),
            _ => None,
        }
    }

    pub(super) fn is_shown(&self, filter: &Filter) -> bool {
        let of_pod =
            self.pod.into_iter().flat_map(|pod| [Some(pod.cause.into()), pod.detail.map(Into::into)]);
        let at_work =
            if let JobStanding::AtWork(row, _) = &self.standing { row.names(filter) } else { [None; 3] };
        (self.verdict.state.is_failure() || !filter.is_failed_only)
            && filter.includes_cause(of_pod.chain(at_work).chain([self.reason()]))
    }
}

fn verdict(standing: &JobStanding, ended: &[&JobPod], has_pods_at_work: bool, has_verdict: bool) -> Verdict {
    let verdict = match standing {
        // The pod that explains the end may be one that is still being stopped.
        JobStanding::Ended(Conclusion { pod: None, .. }) if has_pods_at_work => {
            Verdict::not_ended(State::Failing)
        }
        JobStanding::Ended(conclusion) => {
            let verdict = Verdict::ended(conclusion.result(), conclusion.pod.and_then(|pod| pod.exit_code));
            let doubt =
                if has_verdict { Doubt::EndNotSeen } else { Doubt::OwnerNotRead(Some(Resource::Jobs)) };
            if conclusion.outcome.is_none() { verdict.doubted(doubt) } else { verdict }
        }
        JobStanding::HeldUp(HeldUp { result: Some(Outcome::Unknown), .. }) => {
            Verdict::ended(Outcome::Unknown, None).doubted(Doubt::EndNotSeen)
        }
        JobStanding::HeldUp(HeldUp { result: Some(result), pod }) => Verdict::ended(*result, pod.exit_code),
        JobStanding::HeldUp(_) => Verdict { is_final: true, ..Verdict::not_ended(State::Failing) },
        JobStanding::Suspended(_) => Verdict::not_ended(State::Suspended),
        JobStanding::Refused => Verdict::not_ended(State::Failing),
        _ if has_open_failure(ended) => Verdict::not_ended(State::Failing),
        JobStanding::AtWork(row, _) => row.verdict(),
        _ => Verdict::not_ended(State::Progressing),
    };
    Verdict { is_final: verdict.is_final && !has_pods_at_work, ..verdict }
}

/// The Event of the queue that holds a Job. One from before it last resumed says nothing of who holds it now.
fn suspension<'a>(known: &'a Known, job: &Key) -> Option<&'a StatedReason> {
    let resumed_at = known.events.latest(job, &["Resumed"]).and_then(StatedReason::latest_time);
    known.events.about(job).iter().map(|event| &event.said).rfind(|event| {
        ["Stopped", "Suspended", "CreatedWorkload"].contains(&&*event.reason)
            && event.source.as_ref().is_some_and(|source| source != "job-controller")
            && event.latest_time() >= resumed_at
    })
}

/// A CronJob also deletes a finished Job for its history limit. The pods of that one had stopped before.
fn was_replaced(known: &Known, job: &KnownJob, end: Option<&JobVerdict>, pod: Option<&JobPod>) -> bool {
    let Some(deleted_at) = known.events.deletion_by_cron_job(&job.namespace, &job.name) else { return false };
    let went_with_the_job =
        |stop: Timestamp| deleted_at.as_second() - stop.as_second() <= REPLACEMENT_SECONDS;
    match end {
        Some(end) => end.state == JobState::Deleted,
        None => pod.and_then(|pod| pod.stopped_at).is_some_and(went_with_the_job),
    }
}

/// The last attempt that has ended was a failure, in the Job or in one of its indexes.
fn has_open_failure(ended: &[&JobPod]) -> bool {
    let in_order = ended.iter().sorted_by_key(|pod| pod.order());
    in_order.map(|pod| (pod.index, pod)).collect::<HashMap<_, _>>().values().any(|pod| pod.is_failure())
}

/// The guard sees only a pod's status, so it knows nothing of a probe's kill, or of any other stop that only an Event shows.
fn is_stop_in_pod(known: &Known, pod: &Key) -> bool {
    known.pods.tracker.ending(pod).is_some_and(|ending| {
        let (spec, timeline) = (ending.spec(), ending.timeline());
        (spec.result == Outcome::Interrupted && spec.detail.is_none())
            && (timeline.deleted_at().is_some()
                || timeline.disruption.is_some()
                || timeline.status_reason.is_some())
    })
}

/// The guard's note stands in for a pod that is gone, or whose end was not seen, and else the pod's other Events do.
fn ended_pods<'a>(known: &'a Known, job: &'a KnownJob) -> Vec<&'a JobPod> {
    let is_of_this_job = |noted: &JobPod| {
        let is_late = |(ended, time): (Timestamp, Timestamp)| {
            time.as_second() - ended.as_second() > NOTE_MARGIN_SECONDS
        };
        noted.stopped_at >= job.created_at && !job.ended_at().zip(noted.stopped_at).is_some_and(is_late)
    };
    let noted = known.events.noted_pods.get(&Key::new(&job.namespace, &job.name)).into_iter().flatten();
    let noted = Vec::from_iter(noted.filter(|noted| match known.pods.get(&Key::of(&job.namespace, noted)) {
        Some(kept) => {
            kept.pod.work_has_ended && !kept.pod.phase.is_finished() && job.pods.contains(&kept.key)
        }
        None => is_of_this_job(noted),
    }));
    let own =
        known.pods_of(job).filter(|kept| kept.pod.work_has_ended && !noted.iter().any(|it| it.is(&kept.pod)));
    let gone = job
        .gone_pods
        .iter()
        .map(|gone| &gone.pod)
        .filter(|gone| !noted.iter().any(|it| it.name == gone.name));
    own.map(|kept| &kept.pod).chain(noted.clone()).chain(gone).collect()
}
