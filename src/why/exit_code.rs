//! `--exit-code`. These codes are public interface.

use jiff::Timestamp;

use super::{Scope, Target, job_answer, jobs::KnownJob};
use crate::api::{Outcome, PodExitSpec};

/// The work did not succeed, and has no code of its own that says so.
pub const CODE_UNKNOWN: u8 = 121;
const INTERRUPTED: u8 = 122;
const NOT_ENDED: u8 = 123;
/// As with `timeout`.
pub const TIMED_OUT: u8 = 124;
pub const CANNOT_ANSWER: u8 = 125;

/// The code of the work: of a Job as a whole, of a selector's last failure, or of the latest pod.
/// `--failed` and `--cause` do not change it, so they cannot hide a failure.
pub fn exit_code(scope: &Scope, now: Timestamp) -> u8 {
    let of_job = |job: &KnownJob| {
        let answer = job_answer(scope, job, now);
        let code = answer.pod.and_then(|pod| pod.ending.spec().exit_code);
        answer.result.map_or(NOT_ENDED, |result| code_of(result, code))
    };
    let of_pod = |spec: &PodExitSpec| code_of(spec.result, spec.exit_code);
    let mut latest_first = scope.recent_attempts().rev().map(|attempt| attempt.ending);
    match &scope.question.target {
        Target::Workload { kind: "Job", .. } => scope.jobs().map(of_job).find(|&code| code != 0).unwrap_or(0),
        Target::All if !scope.work_has_ended(now) => NOT_ENDED,
        Target::All => latest_first.map(|ending| of_pod(ending.spec())).find(|&code| code != 0).unwrap_or(0),
        Target::Pod(_) | Target::Workload { .. } => match latest_first.next() {
            // A CronJob's latest run is a Job, which has a verdict of its own.
            Some(ending) if let Some(job) = scope.job_of(&ending) => of_job(job),
            Some(ending) if ending.work_has_ended() => of_pod(ending.spec()),
            Some(_) | None => NOT_ENDED,
        },
    }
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
