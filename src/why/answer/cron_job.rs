//! What is out of the ordinary about a CronJob. No schedule is parsed: the controller says when it skips a run.

use jiff::Timestamp;

use super::JobRow;
use crate::{
    api::{JobOutcome, JobState, StatedReason},
    ending::Key,
    why::known::{Known, events},
};

/// A CronJob deletes the run that it replaces and creates the next in one step.
const REPLACEMENT_SECONDS: i64 = 2;
/// The reasons of Events that say why no run could be started.
const OBSTACLES: &[&str] =
    &["FailedCreate", "MissSchedule", "UnparseableSchedule", "InvalidSchedule", "UnknownTimeZone"];

#[derive(Clone)]
pub struct CronJobFinding<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub oddities: Vec<Oddity<'a>>,
    pub latest: Option<JobRow<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Oddity<'a> {
    Suspended,
    /// With the time at which it last started one.
    NoRun(Option<Timestamp>),
    /// Behind this Job, which began then.
    Skipping(&'a str, Option<Timestamp>),
    Replaced(&'a str),
    CannotStart(&'a StatedReason),
}

/// `runs` are those of this namespace, oldest first.
pub(super) fn finding<'a>(
    known: &'a Known,
    namespace: &'a str,
    name: &'a str,
    runs: &[&JobRow<'a>],
) -> CronJobFinding<'a> {
    let (cron_job, latest) = (known.cron_jobs.get(&Key::new(namespace, name)), runs.last().copied());
    let is_since = |event: &StatedReason, run: Option<&JobRow>| {
        event.latest_time() >= run.and_then(|run| run.created_at)
    };
    let event = |reasons| known.events.latest(&events::key_of(namespace, "CronJob", name), reasons);
    let skip = event(&["JobAlreadyActive"]);
    let oldest_active = runs.iter().find(|run| run.exists && run.end.is_none());
    let oddities = [
        cron_job.filter(|it| it.spec.suspend == Some(true)).map(|_| Oddity::Suspended),
        latest.is_none().then(|| Oddity::NoRun(cron_job.and_then(|it| it.status.last_schedule_time))),
        oldest_active
            .filter(|run| skip.is_some_and(|skip| is_since(skip, Some(run))))
            .map(|run| Oddity::Skipping(run.name, run.created_at)),
        deleted_for_newest(known, name, runs)
            .filter(|_| cron_job.is_none_or(|it| it.spec.concurrency_policy.as_deref() == Some("Replace")))
            .map(Oddity::Replaced),
        event(OBSTACLES).filter(|event| is_since(event, latest)).map(Oddity::CannotStart),
    ];
    CronJobFinding {
        namespace,
        name,
        oddities: oddities.into_iter().flatten().collect(),
        latest: latest.cloned(),
    }
}

/// The run that was deleted, unfinished, as the newest began. Without the recorder only an Event is left of it.
fn deleted_for_newest<'a>(known: &'a Known, cron_job: &str, runs: &[&JobRow<'a>]) -> Option<&'a str> {
    let (newest, earlier) = runs.split_last()?;
    let began = newest.created_at?.as_second();
    let is_at_that_time = |time: Timestamp| (time.as_second() - began).abs() <= REPLACEMENT_SECONDS;
    let had_finished = |run: &JobRow| run.end.as_ref().is_some_and(|end| end.state != JobState::Deleted);
    // The history is cut short when a run ends, which a very brief one does at that time too.
    let is_brief = newest.ended_at.is_some_and(is_at_that_time);
    let deletions = known.events.deletions.iter().filter(|(job, (deleter, time))| {
        (job.namespace(), &**deleter) == (newest.namespace, cron_job)
            && is_at_that_time(*time)
            && !is_brief
            && !runs.iter().any(|run| run.name == job.name() && had_finished(run))
    });
    let by_its_pod = earlier.last().filter(|run| {
        run.outcome() == Some(JobOutcome::Interrupted)
            && !had_finished(run)
            && run
                .pod
                .is_some_and(|pod| pod.was_plainly_deleted() && pod.stopped_at.is_some_and(is_at_that_time))
    });
    deletions.map(|(job, _)| job.name()).max().or(by_its_pod.map(|run| run.name))
}
