//! Keeps repeats and floods out of the log and the Events.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// Remembers keys for 30 to 60 minutes, about as long as an Event lasts, or for less in a flood.
pub struct Repeats {
    current: HashSet<u64>,
    previous: HashSet<u64>,
    since: Instant,
}

impl Repeats {
    const PERIOD: Duration = Duration::from_secs(30 * 60);
    const CAPACITY: usize = 14_000;

    pub fn new(now: Instant) -> Self {
        Self { current: HashSet::new(), previous: HashSet::new(), since: now }
    }

    pub fn is_first(&mut self, key: u64, now: Instant) -> bool {
        let age = now.duration_since(self.since);
        if age >= Self::PERIOD || self.current.len() >= Self::CAPACITY {
            std::mem::swap(&mut self.current, &mut self.previous);
            self.current.clear();
            self.since = now;
        }
        if age >= 2 * Self::PERIOD {
            self.previous.clear();
        }
        !self.previous.contains(&key) && self.current.insert(key)
    }
}

/// Allows so many uses in each period.
pub struct RateLimit {
    uses: u32,
    period: Duration,
    used_since: Mutex<(u32, Instant)>,
}

impl RateLimit {
    pub fn new(uses: u32, period: Duration) -> Self {
        Self { uses, period, used_since: Mutex::new((0, Instant::now())) }
    }

    pub fn take(&self, now: Instant) -> bool {
        let (used, since) = &mut *self.used_since.lock();
        if now.duration_since(*since) >= self.period {
            *used = 0;
            *since = now;
        }
        *used = used.saturating_add(1);
        *used <= self.uses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_news_again_after_an_hour() {
        let start = Instant::now();
        let mut repeats = Repeats::new(start);
        let firsts = [0, 1, 31, 62].map(|minutes| repeats.is_first(7, start + Duration::from_mins(minutes)));
        assert_eq!(firsts, [true, false, false, true]);
    }

    #[test]
    fn a_flood_of_keys_stays_within_bounds() {
        let now = Instant::now();
        let mut repeats = Repeats::new(now);
        assert!((0..100_000).all(|key| repeats.is_first(key, now)));
        assert!(repeats.current.len() + repeats.previous.len() <= 2 * Repeats::CAPACITY);
    }

    #[test]
    fn a_quota_runs_out_and_comes_back() {
        let quota = RateLimit::new(2, Duration::from_secs(60));
        let start = Instant::now();
        let taken = [0, 1, 2, 61].map(|seconds| quota.take(start + Duration::from_secs(seconds)));
        assert_eq!(taken, [true, true, false, true]);
    }
}
