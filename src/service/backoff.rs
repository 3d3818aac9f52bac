//! How long a query waits after any failure of its list or its watch.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::{Resource, cluster::Error};

/// The pause while the API server cannot be reached, which costs that server nothing.
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// After this many failures in a row, each new watch follows a new list. Until then a watch resumes,
/// because a list misses the pods that came and went in between.
const FAILURES_BEFORE_LISTING: u32 = 7;

pub struct Backoff {
    resource: Resource,
    pauses: ExponentialBackoff,
    failures: u32,
}

impl Backoff {
    pub fn new(resource: Resource) -> Self {
        // An API server that has just started refuses calls for a moment, while pods come and go.
        let first = Duration::from_millis(if resource == Resource::Pods { 50 } else { 250 });
        // The jitter adds up to as much again, so the longest pause is 30 s on average.
        let pauses = ExponentialBuilder::new().with_min_delay(first).with_max_delay(Duration::from_secs(20));
        Self { resource, pauses: pauses.with_jitter().without_max_times().build(), failures: 0 }
    }

    pub fn pause_after(&mut self, error: &Error) -> Duration {
        let is_unreachable = matches!(error, Error::Unreachable(_));
        if is_unreachable && matches!(self.resource, Resource::Pods | Resource::PodExits) {
            return RECONNECT_PAUSE;
        }
        self.failures = self.failures.saturating_add(u32::from(!is_unreachable));
        self.pauses.next().max(error.retry_after()).unwrap_or_default()
    }

    /// Whether watches have failed so often that lists must stand in for them.
    pub fn needs_list(&self) -> bool {
        self.failures >= FAILURES_BEFORE_LISTING
    }
}
