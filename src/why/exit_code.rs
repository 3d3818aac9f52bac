//! `--exit-code`. These codes are public interface.

use super::{Observations, Target};
use crate::api::{Outcome, PodExitSpec};

/// The work did not succeed, and has no code of its own that says so.
const CODE_UNKNOWN: u8 = 121;
const INTERRUPTED: u8 = 122;
const NOT_ENDED: u8 = 123;
/// As with `timeout`.
pub const TIMED_OUT: u8 = 124;
pub const CANNOT_ANSWER: u8 = 125;

/// The code of the work: of a Job as a whole, of a selector's last failure, or of the latest pod.
pub fn exit_code(observations: &Observations) -> u8 {
    let mut latest_first = observations.attempts().rev();
    let deciding = match (observations.job.flatten(), &observations.question.target) {
        (Some(Outcome::Succeeded), _) => return 0,
        (None, Target::All | Target::Workload { kind: "Job", .. }) if !observations.work_has_ended() => {
            return NOT_ENDED;
        }
        (Some(_), _) | (None, Target::All) => {
            latest_first.find(|attempt| attempt.ending.spec().result != Outcome::Succeeded)
        }
        (None, Target::Pod(_) | Target::Workload { .. }) => latest_first.next(),
    };
    match deciding {
        Some(attempt) if attempt.ending.work_has_ended() => code_of(attempt.ending.spec()),
        Some(_) => NOT_ENDED,
        None if observations.job.is_some() => CODE_UNKNOWN,
        None => 0,
    }
}

fn code_of(spec: &PodExitSpec) -> u8 {
    let own = spec.exit_code.and_then(|code| u8::try_from(code).ok()).filter(|&code| code != 0);
    match spec.result {
        Outcome::Succeeded => 0,
        Outcome::Interrupted => INTERRUPTED,
        Outcome::Failed => own.unwrap_or(CODE_UNKNOWN),
        Outcome::Unknown => CODE_UNKNOWN,
    }
}
