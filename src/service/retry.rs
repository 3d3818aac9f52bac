//! How long a list or a watch waits before it tries again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::{Resource, cluster::Error};

/// An API server that has just started refuses everything for a moment. While a longer pause ran,
/// pods could come and go unseen, so theirs stays short for so many refusals.
const QUICK_TRIES_FOR_PODS: u32 = 20;

pub struct Retry {
    quick: ExponentialBackoff,
    slow: ExponentialBackoff,
    quick_tries_left: u32,
    /// Then it is tried often while the API server is away, which costs that nothing.
    is_needed_to_record: bool,
}

impl Retry {
    pub fn new(resource: Resource) -> Self {
        // The jitter adds up to as much again, so the longest pause is 30 s on average.
        let up_to = |first, longest| {
            let builder = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
            builder.with_jitter().without_max_times().build()
        };
        Self {
            quick: up_to(Duration::from_millis(50), Duration::from_millis(250)),
            slow: up_to(Duration::from_millis(250), Duration::from_secs(20)),
            is_needed_to_record: matches!(resource, Resource::Pods | Resource::PodExits),
            quick_tries_left: if resource == Resource::Pods { QUICK_TRIES_FOR_PODS } else { 0 },
        }
    }

    pub fn has_quick_tries(&self) -> bool {
        self.quick_tries_left > 0
    }

    /// After a call that cost the API server little or nothing.
    pub fn short_pause(&mut self) -> Duration {
        self.quick.next().unwrap_or_default()
    }

    /// After a call that the API server may have worked hard on.
    pub fn long_pause(&mut self) -> Duration {
        self.slow.next().unwrap_or_default()
    }

    pub fn pause_after(&mut self, error: &Error) -> Duration {
        let pause = if self.is_needed_to_record && matches!(error, Error::Unreachable(_)) {
            self.short_pause()
        } else if self.has_quick_tries() {
            self.quick_tries_left -= 1;
            self.short_pause()
        } else {
            self.long_pause()
        };
        pause.max(error.retry_after().unwrap_or_default())
    }
}
