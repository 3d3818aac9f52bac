//! `--since`, `--failed`, `--cause` and `--by`.

use jiff::{SignedDuration, Timestamp};
use strum::{VariantArray, VariantNames};

use crate::{api::Cause, cause::Detail};

/// What a table shows in place of a cause, for a live pod and for a Job.
const OTHER_CAUSES: &str = "CrashLoopBackOff NodeNotReady NotReady Terminating Unschedulable \
                            BackoffLimitExceeded DeadlineExceeded FailedCreate ProgressDeadlineExceeded Replaced Suspended";

/// Narrows the rows that an answer shows. Only `since` has a bearing on the answer itself.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Timestamp>,
    pub is_failed_only: bool,
    /// The names of causes and details.
    pub causes: Vec<&'static str>,
}

/// What a summary counts pods by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    #[default]
    Workload,
    Node,
    Namespace,
}

impl Filter {
    /// Whether a time is within `--since`. One that is not known counts as within it.
    pub fn includes_time(&self, time: Option<Timestamp>) -> bool {
        time.zip(self.since).is_none_or(|(time, since)| time >= since)
    }

    pub fn includes_cause<'a>(&self, names: impl IntoIterator<Item = Option<&'a str>>) -> bool {
        self.causes.is_empty() || names.into_iter().flatten().any(|name| self.causes.contains(&name))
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
    let details = Detail::VARIANTS.iter().map(<&str>::from).chain(OTHER_CAUSES.split(' '));
    let mut names = Cause::VARIANTS.iter().copied().chain(details);
    names.find(|name| name.eq_ignore_ascii_case(text)).ok_or_else(|| {
        format!("it is one of {}, or a detail such as ImagePullFailed", Cause::VARIANTS.join(", "))
    })
}
