//! `--since`, `--failed` and `--cause`.

use jiff::{SignedDuration, Timestamp};
use strum::{VariantArray, VariantNames};

use super::last_failure::last_failure;
use crate::{
    api::{Cause, Outcome},
    cause::Detail,
    ending::Ending,
};

/// Narrows the pods that an answer shows.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Timestamp>,
    pub is_failed_only: bool,
    /// The names of causes and details.
    pub causes: Vec<&'static str>,
}

impl Filter {
    /// Whether a pod ended within `--since`. A live pod always counts as recent.
    pub fn is_recent(&self, ending: &Ending) -> bool {
        ending.spec().ended_at.is_none_or(|ended| self.includes_time(Some(ended)))
    }

    /// Whether a time is within `--since`. One that is not known counts as within it.
    pub fn includes_time(&self, time: Option<Timestamp>) -> bool {
        time.zip(self.since).is_none_or(|(time, since)| time >= since)
    }

    /// A live pod counts by its last failure, and any pod by an OOM kill in any of its runs.
    pub fn shows(&self, ending: &Ending) -> bool {
        if !self.is_failed_only && self.causes.is_empty() {
            return true;
        }
        let spec = ending.spec();
        let mut names = Vec::new();
        let has_failed = if ending.work_has_ended() {
            names.extend([spec.cause.into()].into_iter().chain(spec.detail.as_deref()));
            spec.result != Outcome::Succeeded
        } else {
            let failure = last_failure(ending.timeline()).filter(|failure| self.includes_time(failure.time));
            if let Some(failure) = &failure {
                names.push(failure.cause.into());
                names.extend(failure.detail.map(<&str>::from));
            }
            failure.is_some()
        };
        let had_oom_kill = ending.timeline().containers.iter().any(|container| {
            let last_kill = container.exits.iter().rfind(|run| run.was_oom_killed());
            container.was_oom_killed && self.includes_time(last_kill.and_then(|run| run.finished_at))
        });
        names.extend(had_oom_kill.then_some(<&str>::from(Cause::OutOfMemory)));
        (has_failed || !self.is_failed_only)
            && (self.causes.is_empty() || self.causes.iter().any(|cause| names.contains(cause)))
    }
}

/// A duration before now, such as `12h`, or a time.
pub fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = |duration| Timestamp::now().checked_sub(SignedDuration::try_from(duration).ok()?).ok();
    let time = text.parse().ok().or_else(|| ago(humantime::parse_duration(text).ok()?));
    // Kubernetes has whole seconds, so what ended within this one must not seem earlier.
    time.and_then(crate::pod::whole_seconds)
        .ok_or("write a duration such as 12h, or a time such as 2026-01-05T02:00:00Z")
}

pub fn parse_cause(text: &str) -> Result<&'static str, String> {
    let mut names = Cause::VARIANTS.iter().copied().chain(Detail::VARIANTS.iter().map(<&str>::from));
    names.find(|name| name.eq_ignore_ascii_case(text)).ok_or_else(|| {
        format!("it is one of {}, or a detail such as ImagePullFailed", Cause::VARIANTS.join(", "))
    })
}
