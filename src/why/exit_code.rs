//! `--exit-code`. These codes are public interface.
//!
//! A pipeline goes on when it gets 0, so that is given only when all that could have changed it was read.

use jiff::Timestamp;

use super::{JobAnswer, Scope, Target, group, sources::Unread};
use crate::{api::Outcome, job::JobPod, service::Resource};

/// The work did not succeed, and has no code of its own that says so.
pub const CODE_UNKNOWN: u8 = 121;
const INTERRUPTED: u8 = 122;
const NOT_ENDED: u8 = 123;
/// As with `timeout`.
pub const TIMED_OUT: u8 = 124;
pub const CANNOT_ANSWER: u8 = 125;

/// Why there is no exit code.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum NoExitCode {
    #[error("the answer is incomplete, so it has no exit code")]
    Incomplete,
    #[error("a pod went without its end being seen, so there is no exit code")]
    EndNotSeen,
    #[error("{0} could not be read, and may show that the work was not done, so there is no exit code")]
    Unread(Resource),
    #[error("pods may have come and gone while the watch had a gap, so there is no exit code")]
    Gap,
}

/// The code of the work: of a Job as a whole, of a group's first failure, or of the latest pod.
/// `--failed` and `--cause` do not change it, so they cannot hide a failure.
pub fn exit_code(scope: &Scope, now: Timestamp) -> Result<u8, NoExitCode> {
    let (sources, target) = (&scope.sources, &scope.question.target);
    let jobs = JobAnswer::all(scope, now);
    if sources.is_incomplete || (sources.lacks(Resource::Jobs) && !jobs.is_empty()) {
        return Err(NoExitCode::Incomplete);
    }
    let pods = scope.recent_pods();
    let newest_pod = pods.iter().max_by_key(|pod| scope.age_order(pod));
    let is_at_work = pods.iter().any(|pod| !pod.work_has_ended) || jobs.iter().any(|job| !job.is_settled());
    let first_failure = || group::first_failure(scope, &jobs).map(|failure| of_pod(failure.first.pod));
    let newest_unsuccessful_job = || jobs.iter().rev().map(of_job).find(|code| !matches!(code, Ok(0)));
    let code = match target {
        Target::Job(_) => newest_unsuccessful_job().unwrap_or(Ok(0)),
        Target::CronJob(_) => jobs.last().map_or(Ok(NOT_ENDED), of_job),
        Target::Pod(_) | Target::Workload { .. } => match newest_pod.filter(|pod| pod.work_has_ended) {
            Some(newest) => first_failure().unwrap_or(of_pod(&newest.pod)),
            None => Ok(NOT_ENDED),
        },
        Target::All | Target::Node(_) | Target::Jobs | Target::Owner { .. } if is_at_work => Ok(NOT_ENDED),
        Target::All | Target::Node(_) | Target::Jobs | Target::Owner { .. } => {
            first_failure().or_else(newest_unsuccessful_job).unwrap_or(Ok(0))
        }
    }?;
    doubt_about_success(scope).filter(|_| code == 0).map_or(Ok(code), Err)
}

fn of_job(job: &JobAnswer) -> Result<u8, NoExitCode> {
    match job.result() {
        Some(_) if job.conclusion().is_some() && job.outcome().is_none() => Err(NoExitCode::EndNotSeen),
        Some(result) => Ok(code_of(result, job.pod().and_then(|pod| pod.exit_code))),
        None => Ok(NOT_ENDED),
    }
}

fn of_pod(pod: &JobPod) -> Result<u8, NoExitCode> {
    if pod.end_was_not_seen() { Err(NoExitCode::EndNotSeen) } else { Ok(code_of(pod.result, pod.exit_code)) }
}

fn code_of(result: Outcome, exit_code: Option<i32>) -> u8 {
    let own = exit_code.and_then(|code| u8::try_from(code).ok()).filter(|&code| code != 0);
    match result {
        Outcome::Succeeded => 0,
        Outcome::Interrupted => INTERRUPTED,
        Outcome::Failed => own.unwrap_or(CODE_UNKNOWN),
        Outcome::Unknown => CODE_UNKNOWN,
    }
}

/// What was not read, if that could turn a success into something else.
fn doubt_about_success(scope: &Scope) -> Option<NoExitCode> {
    let sources = &scope.sources;
    let lacks_events = match sources.unread.get(&Resource::Events) {
        Some(Unread::Failing) => true,
        // An account that never had this right still gets an answer for most pods.
        Some(Unread::Forbidden) => sources.has_success_that_needs_events,
        None => sources.has_dropped_events,
    };
    // A named pod is there or not, and a Job counts its pods. Nothing says how many any other group had.
    let may_have_more_pods = !matches!(scope.question.target, Target::Pod(_) | Target::Job(_));
    if lacks_events {
        Some(NoExitCode::Unread(Resource::Events))
    } else if may_have_more_pods && sources.lacks(Resource::PodExits) {
        Some(NoExitCode::Unread(Resource::PodExits))
    } else {
        let counts_its_pods = scope.pods.summaries().all(|pod| pod.has_job);
        (may_have_more_pods && !counts_its_pods && sources.has_gap && sources.has_records != Some(true))
            .then_some(NoExitCode::Gap)
    }
}
