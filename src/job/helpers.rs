//! A Job that cannot end, because other containers keep its pods Running after their work has ended.
//!
//! A task exits with 5 beside a proxy that never stops. The Job would retry, but only once the pod has
//! ended, which it never does. Whoever waits for the Job needs the 5.

use jiff::{SignedDuration, Timestamp};

use super::{FailureCount, Helper, JobEnd, JobPod, Progress, conclude};
use crate::api::{JobState, JobVerdict, Outcome};

/// A proxy that was told to quit does so in seconds.
const PROXY_GRACE: SignedDuration = SignedDuration::from_secs(20);
/// Any other container may have work of its own to finish, such as an upload.
const HELPER_GRACE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug)]
pub struct HeldUp<'a> {
    /// `None` if pods have succeeded, but the Job needs more. `Unknown` if it counted one whose end was not seen.
    pub result: Option<Outcome>,
    pub pod: &'a JobPod,
}

/// For a Job that has not ended, and has no pod whose work goes on.
pub fn held_up_by_helper<'a>(progress: &Progress, pods: &[&'a JobPod], now: Timestamp) -> Option<HeldUp<'a>> {
    let mut held: Vec<_> = pods.iter().copied().filter(|pod| pod.helper.is_some()).collect();
    held.sort_by_key(|pod| pod.order());
    let (succeeded, failed): (Vec<&JobPod>, Vec<_>) = held.iter().partition(|pod| pod.has_succeeded());
    let pod = *failed.first().or(succeeded.first())?;
    if succeeded.len() >= progress.completions_left {
        return Some(as_if_complete(progress, pods, succeeded.first()?));
    }
    let has_lasted = |pod: &&&JobPod| {
        let grace = if pod.helper == Some(Helper::Proxy) { PROXY_GRACE } else { HELPER_GRACE };
        pod.ended_at.is_none_or(|exit| now.duration_since(exit) >= grace)
    };
    let has_no_retry = progress.retries_left.is_some_and(|retries| failed.len() > retries);
    let is_blocked =
        held.iter().filter(has_lasted).count() >= progress.parallelism.min(progress.completions_left);
    (has_no_retry || is_blocked).then(|| HeldUp { result: failed.first().map(|pod| pod.result), pod })
}

/// The pods that are held up would complete the Job. That is a success only if those that it has counted are too.
fn as_if_complete<'a>(progress: &Progress, pods: &[&'a JobPod], held: &'a JobPod) -> HeldUp<'a> {
    let end = JobEnd {
        verdict: JobVerdict::new(JobState::Complete, progress.completions),
        failures: Some(FailureCount { counted: progress.failed, ..FailureCount::default() }),
        completed_indexes: None,
    };
    let conclusion = conclude(Some(&end), pods);
    let lost = conclusion.pod.filter(|_| conclusion.result() != Outcome::Succeeded);
    HeldUp { result: Some(conclusion.result()), pod: lost.unwrap_or(held) }
}
