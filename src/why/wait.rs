//! `--wait`: when the work has ended, and what is being waited for until then.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::{
    JobAnswer, Scope, Target,
    first_lines::{first_lines, obstacle},
    job_sentence,
    layout::LINE_LIMIT,
    sentence,
    session::Session,
};
use crate::{service::terminal, text::one_line};

/// How often a wait looks at what it is waiting for. That can read every pod of a Job.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// Without `--start-timeout`, how long a Job gets to appear if an earlier one has had its name.
const NEXT_RUN_LIMIT: Duration = Duration::from_secs(20);
/// A Job has ended and one of its pods has not been seen to. That pod, its record or the guard's Event gets
/// this long to arrive, or the longer time while calls are failing.
const MISSING_POD_LIMIT: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(45)];
/// An operator creates the pod of its next step some seconds after the last has ended. Argo takes up to ten.
const NEXT_STEP: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waited {
    /// The work has ended, or there is none to wait for.
    Done,
    WorkDidNotStart,
}

/// `start_deadline` is from `--start-timeout`.
pub async fn wait(session: &mut Session<'_>, mut start_deadline: Option<Instant>) -> anyhow::Result<Waited> {
    let mut told = String::new();
    session.observations.scope.waiting_since = Some(session.api.now());
    if !wait_for_subject(session, start_deadline, &mut told).await? {
        return Ok(Waited::Done);
    }
    let mut lacks_pods_since = None;
    loop {
        let (scope, now) = (&session.observations.scope, session.api.now());
        let review_began = Instant::now();
        if !session.is_listing_pods() {
            let jobs = JobAnswer::all(scope, now);
            if work_has_ended(scope, &jobs, now) {
                let limit = MISSING_POD_LIMIT[usize::from(session.outages.is_any())];
                if !lacks_pods(scope, &jobs)
                    || lacks_pods_since.get_or_insert(review_began).elapsed() >= limit
                {
                    return session.catch_up().await.map(|()| Waited::Done);
                }
            } else {
                tell(scope, now, &mut told);
                start_deadline.take_if(|_| work_has_begun(scope, &jobs));
                if start_deadline.is_some_and(|deadline| deadline <= review_began) {
                    return Ok(Waited::WorkDidNotStart);
                }
            }
        }
        // However large the Job, most of the time goes to following the cluster.
        session.follow_until(Instant::now() + REVIEW_INTERVAL.max(review_began.elapsed() * 10)).await?;
    }
}

/// Returns whether there is something to wait for. A named pod will not appear later, and a Job only for a while.
async fn wait_for_subject(
    session: &mut Session<'_>,
    start_deadline: Option<Instant>,
    told: &mut String,
) -> anyhow::Result<bool> {
    let scope = &session.observations.scope;
    match scope.question.target {
        Target::Pod(_) => return Ok(!scope.recent_pods().is_empty()),
        Target::Job(_) => {}
        _ => return Ok(true),
    }
    let deadline = start_deadline.or(scope.earlier_run().map(|_| Instant::now() + NEXT_RUN_LIMIT));
    while session.observations.scope.jobs().is_empty() {
        if deadline.is_none_or(|deadline| deadline <= Instant::now()) {
            return Ok(false);
        }
        tell(&session.observations.scope, session.api.now(), told);
        session.follow_until(Instant::now() + REVIEW_INTERVAL).await?;
    }
    let scope = &mut session.observations.scope;
    let found: Vec<_> = scope.jobs().iter().map(|job| job.key()).collect();
    scope.jobs.close(&found);
    // This is the run that is waited for, whatever becomes of it.
    scope.waiting_since = None;
    Ok(true)
}

fn tell(scope: &Scope, now: Timestamp, told: &mut String) {
    let waiting_for = waiting_for(scope, now);
    if waiting_for != *told {
        terminal::tell(&format!("waiting: {waiting_for}"));
        *told = waiting_for;
    }
}

fn work_has_ended(scope: &Scope, jobs: &[JobAnswer], now: Timestamp) -> bool {
    let pods = scope.recent_pods();
    let last_end = pods.iter().filter_map(|summary| summary.pod.ended_at).max();
    let may_have_next_step = matches!(scope.question.target, Target::Owner { .. })
        && last_end.is_some_and(|end| now.duration_since(end).abs() < NEXT_STEP);
    !(pods.is_empty() && jobs.is_empty())
        && pods.iter().all(|pod| pod.work_has_ended)
        && jobs.iter().all(JobAnswer::is_settled)
        && !may_have_next_step
}

fn lacks_pods(scope: &Scope, jobs: &[JobAnswer]) -> bool {
    match jobs.last() {
        Some(newest) => newest.lacks_pods(),
        None => scope.recent_pods().iter().any(|summary| summary.pod.end_was_not_seen()),
    }
}

/// Whether a regular container has run, in any pod of a Job or else in a pod that is still live.
fn work_has_begun(scope: &Scope, jobs: &[JobAnswer]) -> bool {
    let is_job = matches!(scope.question.target, Target::Job(_));
    // Only its counts show that of a Job that runs elsewhere.
    let has_begun_elsewhere = |answer: &JobAnswer| {
        answer.job.progress.as_ref().is_some_and(|progress| progress.managed_by.is_some())
            && answer.attempts() > 0
    };
    scope.recent_pods().iter().any(|each| each.pod.started_at.is_some() && (is_job || !each.work_has_ended))
        || jobs.iter().any(has_begun_elsewhere)
}

/// What `--wait` is waiting for.
pub fn waiting_for(scope: &Scope, now: Timestamp) -> String {
    let jobs = JobAnswer::all(scope, now);
    let of_cron_job = || {
        let is_idle = matches!(scope.question.target, Target::CronJob(_)) && jobs.is_empty();
        is_idle.then(|| first_lines(scope, &jobs, None).pop()).flatten().map(|(_, sentence)| sentence)
    };
    let of_working_pod =
        || scope.working_pod(scope.recent_pods()).map(|pod| sentence::answer(&pod.ending, &pod.live));
    let sentence = (jobs.iter().find(|job| !job.is_settled()).map(|job| job_sentence::sentence(scope, job)))
        .or_else(of_cron_job)
        .or_else(|| obstacle(scope))
        .or_else(of_working_pod)
        .unwrap_or_else(|| match scope.earlier_run() {
            Some(ended) => {
                format!("There is no {} yet. An earlier Job of that name ended at {ended}.", scope.question)
            }
            None if scope.recent_pods().is_empty() => format!("There is no {} yet.", scope.question),
            None => "Every pod so far has ended, and another may follow.".to_owned(),
        });
    one_line(sentence, LINE_LIMIT)
}
