//! What a Job's failure policy may safely act on.
//!
//! A policy retries an interrupted pod without limit, and gives up at once on a pod that ran out of memory
//! or could not start. So each must be certain. A pod is deleted while its registry answers 429. `why`
//! says that it could not start, which is true. But a retry may well pull the image, so here the pod was
//! only interrupted. Where neither is certain, nothing is stated, and the Job counts the failure.

use super::{
    Conclusion, Detail, Timeline, conclude, conclude_from,
    facts::{Facts, Work},
};
use crate::api::{Cause, Outcome, ReasonOrigin, Verdict};

/// How runc, crun and the kubelet word a fault of the image or of the pod's spec.
const LASTING_START_ERRORS: [&str; 6] = [
    "exec: \"",
    "executable file",
    "exec format error",
    "exec container process",
    "runAsNonRoot",
    "invalid reference format",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryFacts {
    /// `None` if a stop ended the work, and a retry would meet it again, as with a deadline.
    pub verdict: Option<Verdict>,
    pub ran_out_of_memory: bool,
    /// The reason for which a container could not start, if a retry would fail in the same way.
    pub lasting_start_error: Option<&'static str>,
}

impl RetryFacts {
    pub fn of(mut timeline: Timeline) -> Self {
        let ran_out_of_memory = conclude(&timeline).cause == Cause::OutOfMemory;
        // An OOM kill that left exit code 0 fails no pod, and so must not hide that the work was stopped.
        let runs = timeline.containers.iter_mut().map(|container| &mut container.latest);
        runs.filter(|run| run.was_oom_killed() && run.exit_code == Some(0))
            .for_each(|run| run.reason = "".into());

        let facts = Facts::of(&timeline);
        let conclusion = conclude_from(&facts);
        let could_not_start = conclusion.cause == Cause::CouldNotStart;
        let is_lasting = could_not_start && start_would_fail_again(&conclusion);
        let verdict = match (facts.work(), facts.stop) {
            _ if conclusion.result() == Outcome::Interrupted && may_pass_on_retry(&conclusion) => {
                Some(Verdict::Interrupted(conclusion.cause))
            }
            (Work::Succeeded, _) => Some(Verdict::WorkSucceeded),
            (Work::Failed(_), _) => Some(Verdict::WorkFailed),
            (Work::Unfinished, Some(stop)) if could_not_start && !is_lasting => {
                Some(Verdict::Interrupted(stop.cause))
            }
            (Work::Unfinished, _) => None,
        };
        let lasting_start_error = is_lasting.then(|| conclusion.detail.map_or("StartError", Into::into));
        Self { verdict, ran_out_of_memory, lasting_start_error }
    }
}

/// The work itself can get conmon killed, by using up the memory that the two share.
fn may_pass_on_retry(interruption: &Conclusion) -> bool {
    interruption.cause != Cause::Unknown && interruption.detail != Some(Detail::MonitorDied)
}

fn start_would_fail_again(conclusion: &Conclusion) -> bool {
    let is_lasting = |message: &str| LASTING_START_ERRORS.iter().any(|words| message.contains(words));
    match (conclusion.reason, conclusion.container) {
        // The guard states this condition only for such an error.
        (Some(stated), _) if stated.origin == ReasonOrigin::Condition => true,
        (Some(waiting), _) => {
            waiting.reason == "InvalidImageName" || waiting.message.as_deref().is_some_and(is_lasting)
        }
        // A runtime that had trouble of its own says what that was.
        (None, Some(container)) => {
            container.latest.message.is_empty() || is_lasting(&container.latest.message)
        }
        (None, None) => false,
    }
}
