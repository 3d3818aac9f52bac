//! `--wait`: follows the cluster until the answer is final, and says meanwhile what it is waiting for.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    answer::Answer,
    known::Known,
    print,
    question::Target,
    read::{Owners, Session, Suggestion},
};
use crate::service::terminal;

/// How often a wait looks at what it is waiting for. That can read every pod of a Job.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// Without `--start-timeout`, how long a Job gets to appear if an earlier one has had its name.
const NEXT_RUN_LIMIT: Duration = Duration::from_secs(20);
/// A Job has ended and one of its pods has not been seen to. That pod, its record or the guard's Event gets
/// this long to arrive, or the longer time while calls are failing.
const MISSING_POD_LIMIT: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(45)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waited {
    /// The work has ended, or there is none to wait for.
    Done,
    WorkDidNotStart,
}

/// `start_timeout` is `--start-timeout`, and the time at which it has passed once.
pub async fn wait(
    session: &mut Session<'_, Known>,
    owners: &Owners,
    start_timeout: Option<(Duration, Instant)>,
) -> anyhow::Result<Waited> {
    let (mut told, question) = (String::new(), session.sink.question.clone());
    let mut start_deadline = start_timeout.map(|(_, deadline)| deadline);
    if !wait_for_subject(session, start_deadline, &mut told).await? {
        return Ok(Waited::Done);
    }
    let mut lacks_pods_since = None;
    loop {
        owners.follow_references(session, &question).await?;
        let review_began = Instant::now();
        if !session.is_listing_pods() {
            session.sink.bring_up_to(session.api.now());
            let answer = Answer::of(session.sink);
            if answer.verdict.is_final {
                let limit = MISSING_POD_LIMIT[usize::from(session.outages.is_any())];
                if !answer.lacks_pods || lacks_pods_since.get_or_insert(review_began).elapsed() >= limit {
                    return session.catch_up().await.map(|()| Waited::Done);
                }
            } else {
                lacks_pods_since = None;
                tell(&answer, &mut told);
                // A rollout starts one pod after another, and each gets the whole time.
                let is_late = match (&question.target, start_timeout) {
                    (Target::Workload(_), Some((limit, _))) => {
                        answer.nothing.is_some()
                            || answer.unready_since.is_some_and(|since| {
                                session.sink.now.duration_since(since).unsigned_abs() > limit
                            })
                    }
                    _ => {
                        start_deadline.take_if(|_| answer.work_has_begun);
                        true
                    }
                };
                if is_late && start_deadline.is_some_and(|deadline| deadline <= review_began) {
                    return Ok(Waited::WorkDidNotStart);
                }
            }
        }
        // However large the Job, most of the time goes to following the cluster.
        session.follow_until(Instant::now() + REVIEW_INTERVAL.max(review_began.elapsed() * 10)).await?;
    }
}

/// Returns whether there is something to wait for. A named pod will not appear later, and an owner only for a while.
async fn wait_for_subject(
    session: &mut Session<'_, Known>,
    start_deadline: Option<Instant>,
    told: &mut String,
) -> anyhow::Result<bool> {
    let known = &mut *session.sink;
    match known.question.target {
        Target::Pod(_) => return Ok(!known.asked_pods().is_empty()),
        Target::Owner(_) if known.sources.suggestion == Some(Suggestion::NoSuchType) => {
            return Ok(!known.asked_pods().is_empty());
        }
        Target::Workload(_) => {
            return Ok(start_deadline.is_some()
                || known.asked_owners().next().is_some()
                || !known.asked_pods().is_empty());
        }
        Target::Job(_) => {}
        _ => return Ok(true),
    }
    known.waiting_since = Some(session.api.now());
    let deadline = start_deadline.or(known.earlier_run().map(|_| Instant::now() + NEXT_RUN_LIMIT));
    while session.sink.asked_jobs().is_empty() {
        if deadline.is_none_or(|deadline| deadline <= Instant::now()) {
            return Ok(false);
        }
        tell(&Answer::of(session.sink), told);
        session.follow_until(Instant::now() + REVIEW_INTERVAL).await?;
    }
    // This is the run that is waited for, whatever becomes of it.
    let found: Vec<_> = session.sink.asked_jobs().iter().map(|job| job.key()).collect();
    session.sink.jobs.close(&found);
    session.sink.waiting_since = None;
    Ok(true)
}

fn tell(answer: &Answer, told: &mut String) {
    let awaited = print::awaited(answer);
    if awaited != *told {
        terminal::tell(&format!("waiting: {awaited}"));
        *told = awaited;
    }
}
