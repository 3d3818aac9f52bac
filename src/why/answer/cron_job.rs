//! What is out of the ordinary about a CronJob. No schedule is parsed: the controller says when it skips a run.

use jiff::Timestamp;

use super::{Doubt, JobRow, State, Verdict, job::REPLACEMENT_SECONDS};
use crate::{
    api::{JobOutcome, JobState, Outcome, StatedReason},
    ending::schedule_in,
    service::Resource,
    why::known::{
        Known, events,
        job_events::had_stopped_pod,
        owners::CronJob,
        workloads::{Status, key_of},
    },
};

/// A Job is Complete this soon after it has met its criteria, when its last pods have stopped.
const COMPLETION_SECONDS: i64 = 5;
/// The reasons of Events that say why no run could be started.
const OBSTACLES: &[&str] =
    &["FailedCreate", "MissSchedule", "UnparseableSchedule", "InvalidSchedule", "UnknownTimeZone"];
/// Warnings that do not keep a run from starting.
const NO_OBSTACLES: &[&str] = &[
    "JobAlreadyActive",
    "MissingJob",
    "SawCompletedJob",
    "SuccessfulCreate",
    "SuccessfulDelete",
    "TooManyMissedTimes",
    "UnexpectedJob",
    "UnsupportedSchedule",
];

#[derive(Clone)]
pub struct CronJobFinding<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub oddities: Vec<Oddity<'a>>,
    pub verdict: Verdict,
    /// `None` if it has had no run, or its latest is gone.
    pub latest: Option<JobRow<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Oddity<'a> {
    Suspended,
    NoRun,
    /// Its latest run was due then, and is gone. Its status tells how that ended, or does not.
    RunIsGone(Timestamp, Outcome),
    /// Its latest run was due then, and has not been seen yet.
    RunIsNew(Timestamp),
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
    let workload = known.workloads.get(&key_of(namespace, "CronJob", name));
    let cron_job = workload
        .and_then(|it| if let Status::CronJob(cron_job) = &it.status { Some(cron_job) } else { None });
    let unseen = cron_job.and_then(|cron_job| unseen_run(cron_job, runs)).map(|unseen| match unseen {
        // The Job may have counted that pod as a success.
        Oddity::RunIsGone(due, Outcome::Succeeded)
            if had_stopped_pod(&known.events, namespace, &format!("{name}-{}", due.as_second() / 60)) =>
        {
            Oddity::RunIsGone(due, Outcome::Unknown)
        }
        unseen => unseen,
    });
    let latest = runs.last().copied().filter(|_| unseen.is_none());
    let is_since = |event: &StatedReason, run: Option<&JobRow>| {
        event.latest_time() >= run.and_then(|run| run.created_at)
    };
    let own = events::key_of(namespace, "CronJob", name);
    let skip = known.events.latest(&own, &["JobAlreadyActive"]);
    let obstacles = known.events.about(&own).iter().filter(|it| {
        OBSTACLES.contains(&&*it.reason) || (it.is_warning && !NO_OBSTACLES.contains(&&*it.reason))
    });
    let last_start =
        cron_job.and_then(|it| it.status.last_schedule_time).max(runs.last().and_then(|run| run.created_at));
    let obstacle = obstacles.map(|event| &event.said).rfind(|event| event.latest_time() >= last_start);
    let oldest_active = runs.iter().find(|run| run.exists && run.end.is_none());
    let oddities = [
        cron_job.filter(|it| it.spec.suspend == Some(true)).map(|_| Oddity::Suspended),
        unseen.or(latest.is_none().then_some(Oddity::NoRun)),
        oldest_active
            .filter(|run| skip.is_some_and(|skip| is_since(skip, Some(run))))
            .map(|run| Oddity::Skipping(run.name, run.created_at)),
        deleted_for_newest(known, name, runs)
            .filter(|_| cron_job.is_none_or(|it| it.spec.concurrency_policy.as_deref() == Some("Replace")))
            .map(Oddity::Replaced),
        obstacle.map(Oddity::CannotStart),
    ];
    let verdict = match (unseen, latest) {
        (Some(Oddity::RunIsGone(_, Outcome::Unknown)), _) => {
            Verdict::ended(Outcome::Unknown, None).doubted(Doubt::RunIsGone)
        }
        (Some(Oddity::RunIsGone(_, result)), _) => Verdict::ended(result, None),
        // Only the CronJob says which run is its latest, unless a recorder has seen them all.
        (_, Some(run))
            if run.verdict.status == Ok(0)
                && cron_job.is_none()
                && run.was_read
                && known.sources.has_records != Some(true) =>
        {
            run.verdict.doubted(Doubt::OwnerNotRead(Some(Resource::CronJobs)))
        }
        (_, Some(run)) => run.verdict,
        _ if obstacle.is_some() => Verdict::not_ended(State::Failing),
        _ if oddities.contains(&Some(Oddity::Suspended)) => Verdict::not_ended(State::Suspended),
        _ => Verdict::default(),
    };
    let latest = latest.map(|run| run.in_full(known));
    CronJobFinding { namespace, name, oddities: oddities.into_iter().flatten().collect(), verdict, latest }
}

/// The run that `lastScheduleTime` names, if it is not among the known ones and none of those is newer.
fn unseen_run<'a>(cron_job: &CronJob, runs: &[&JobRow]) -> Option<Oddity<'a>> {
    let (due, succeeded) = (cron_job.status.last_schedule_time?, cron_job.status.last_successful_time);
    // A Job is named after the minute at which it was due, and can be created much later.
    let is_as_new = |run: &&JobRow| {
        schedule_in(run.name)
            .map_or(run.created_at >= Some(due), |(_, minute)| minute >= due.as_second() / 60)
    };
    if runs.iter().any(is_as_new) {
        return None;
    } else if cron_job.status.active.len() > runs.iter().filter(|run| run.exists && !run.has_ended()).count()
    {
        return Some(Oddity::RunIsNew(due));
    }
    let is_of_that_run = |run: &&JobRow| {
        run.ended_at
            .zip(succeeded)
            .is_some_and(|(one, other)| one.duration_since(other).as_secs().abs() <= COMPLETION_SECONDS)
    };
    let result = match succeeded {
        Some(time) if time >= due && runs.iter().any(is_of_that_run) => Outcome::Unknown,
        Some(time) if time >= due => Outcome::Succeeded,
        _ if cron_job.may_miss_a_success() => Outcome::Unknown,
        _ => Outcome::Failed,
    };
    Some(Oddity::RunIsGone(due, result))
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
