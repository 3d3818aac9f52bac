//! The state of whatever is asked about, and its exit status. Both are public interface.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{api::Outcome, job::JobPod, service::Resource};

/// The work did not succeed, and has no code of its own that says so.
pub const CODE_UNKNOWN: u8 = 121;
const INTERRUPTED: u8 = 122;
const NOT_ENDED: u8 = 123;
/// As with `timeout`.
pub const TIMED_OUT: u8 = 124;
pub const CANNOT_ANSWER: u8 = 125;

/// Where a pod, a Job or a workload stands.
// The worst is first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, strum::Display,
)]
pub enum State {
    /// It ended, and failed by itself.
    Failed,
    /// It has not ended, and something keeps it from working.
    Failing,
    /// What was read does not tell.
    #[default]
    Unknown,
    /// It was stopped before it was done.
    Interrupted,
    /// The work is done.
    Succeeded,
    /// It is on its way, and nothing stands in the way.
    Progressing,
    /// It runs, is ready, and is not looping.
    Healthy,
    /// Someone suspended or paused it.
    Suspended,
}

impl State {
    /// Whether `--failed` keeps it.
    pub fn is_failure(self) -> bool {
        self < Self::Succeeded
    }
}

impl From<Outcome> for State {
    fn from(result: Outcome) -> Self {
        match result {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Failed => Self::Failed,
            Outcome::Interrupted => Self::Interrupted,
            Outcome::Unknown => Self::Unknown,
        }
    }
}

/// Why the state is `Unknown`, and there is no exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    NothingFound,
    DamagedInput,
    Incomplete,
    EndNotSeen,
    Unread(Resource),
    /// Only the owner can say that the work is done. Its resource is given if that is known.
    OwnerNotRead(Option<Resource>),
    /// A CronJob's latest run is gone, and its status does not tell how that ended.
    RunIsGone,
    Gap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub state: State,
    /// What `--exit-code` gives.
    pub status: Result<u8, Doubt>,
    /// There is nothing left to wait for.
    pub is_final: bool,
}

impl Default for Verdict {
    fn default() -> Self {
        Self::not_ended(State::Progressing)
    }
}

impl Verdict {
    pub fn ended(result: Outcome, exit_code: Option<i32>) -> Self {
        let own = exit_code.and_then(|code| u8::try_from(code).ok()).filter(|&code| code != 0);
        let status = match result {
            Outcome::Succeeded => 0,
            Outcome::Interrupted => INTERRUPTED,
            Outcome::Failed => own.unwrap_or(CODE_UNKNOWN),
            Outcome::Unknown => CODE_UNKNOWN,
        };
        Self { state: result.into(), status: Ok(status), is_final: true }
    }

    /// A workload that is failing has the code with which its pod does, or 121.
    pub fn failing(exit_code: Option<i32>) -> Self {
        Self { state: State::Failing, is_final: false, ..Self::ended(Outcome::Failed, exit_code) }
    }

    pub fn of_ended_pod(pod: &JobPod) -> Self {
        let verdict = Self::ended(pod.result, pod.exit_code);
        if pod.end_was_not_seen() { verdict.doubted(Doubt::EndNotSeen) } else { verdict }
    }

    pub fn not_ended(state: State) -> Self {
        Self { state, status: Ok(NOT_ENDED), is_final: false }
    }

    /// Of several that were asked about together: the worst, which is final once all are.
    pub fn of_several(verdicts: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        let worst = verdicts.clone().min_by_key(|verdict| (verdict.status == Ok(0), verdict.state))?;
        Some(Self { is_final: { verdicts }.all(|verdict| verdict.is_final), ..worst })
    }

    pub fn doubted(self, doubt: Doubt) -> Self {
        Self { state: State::Unknown, status: Err(doubt), ..self }
    }
}
