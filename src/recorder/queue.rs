//! Calls that wait their turn. Namespaces take turns, so one that is slow, noisy or refusing holds
//! up no other. A first try goes at once, and a namespace's retries go one by one, with a back-off.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::ending::{FairMap, Key};

const CALLS_AT_ONCE: usize = 16;
const CALLS_FOR_ONE_NAMESPACE: usize = 12;
const FIRST_TRY: i64 = 0;
const RETRY: i64 = 1;

/// What a queue holds.
pub trait Call: Clone {
    /// Its share of the queue's capacity.
    fn size(&self) -> usize;
}

/// At most one call for each key: a later one replaces it.
pub struct Queue<T> {
    waiting: FairMap<T>,
    /// Each with its latest call, and whether that is newer than the one under way.
    running: HashMap<Key, (T, bool)>,
    failing: HashMap<String, (Instant, ExponentialBackoff)>,
    sequence: i64,
}

impl<T: Call> Queue<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            waiting: FairMap::new(capacity),
            running: HashMap::new(),
            failing: HashMap::new(),
            sequence: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.waiting.count() + self.running.len()
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut T> {
        self.waiting.get_mut(key).or(self.running.get_mut(key).map(|(call, _)| call))
    }

    pub fn push(&mut self, key: Key, call: T) {
        match self.running.get_mut(&key) {
            Some(running) => *running = (call, true),
            None => self.enqueue(key, call, FIRST_TRY),
        }
    }

    /// While it is over its capacity, gives up a call of the namespace that has the most.
    pub fn pop_surplus(&mut self) -> Option<Key> {
        self.waiting.pop_surplus().map(|(key, _)| key)
    }

    /// The next call that may begin.
    pub fn start(&mut self, now: Instant) -> Option<(Key, T)> {
        if self.running.len() >= CALLS_AT_ONCE {
            return None;
        }
        let ready = self.waiting.lowest().filter_map(|(priority, key)| {
            let running = self.running_in(key.namespace());
            let may_start = match self.failing.get(key.namespace()).filter(|_| priority.0 == RETRY) {
                Some((due, _)) => running == 0 && now >= *due,
                None => running < CALLS_FOR_ONE_NAMESPACE,
            };
            may_start.then_some((running, priority, key))
        });
        let key = ready.min()?.2.clone();
        let call = self.waiting.remove(&key)?;
        self.running.insert(key.clone(), (call.clone(), false));
        Some((key, call))
    }

    /// The call is done with, because it succeeded or is given up.
    pub fn finish(&mut self, key: &Key) {
        self.failing.remove(key.namespace());
        if let Some((call, true)) = self.running.remove(key) {
            self.enqueue(key.clone(), call, FIRST_TRY);
        }
    }

    /// The call failed, and goes to the back of its namespace's queue.
    pub fn retry(&mut self, key: &Key, now: Instant) {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(Duration::from_secs(5))
            .without_max_times();
        let (due, pauses) =
            self.failing.entry(key.namespace().to_owned()).or_insert_with(|| (now, pauses.build()));
        if now >= *due {
            *due = now + pauses.next().unwrap_or_default();
        }
        if let Some((call, _)) = self.running.remove(key) {
            self.enqueue(key.clone(), call, RETRY);
        }
    }

    fn enqueue(&mut self, key: Key, call: T, class: i64) {
        self.sequence += 1;
        let size = call.size();
        self.waiting.insert(key, call, (class, self.sequence), size);
    }

    fn running_in(&self, namespace: &str) -> usize {
        self.running.keys().filter(|key| key.namespace() == namespace).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Call for u8 {
        fn size(&self) -> usize {
            1
        }
    }

    #[test]
    fn a_namespace_with_a_long_queue_leaves_room_for_another() {
        let mut queue = Queue::new(1000);
        let now = Instant::now();
        (0..100).for_each(|number| queue.push(Key::new("slow", &number.to_string()), 0));
        assert_eq!(std::iter::from_fn(|| queue.start(now)).count(), CALLS_FOR_ONE_NAMESPACE);
        queue.push(Key::new("other", "a"), 1);
        assert_eq!(queue.start(now), Some((Key::new("other", "a"), 1)));
    }

    #[test]
    fn a_retry_waits_and_a_first_try_does_not() {
        let mut queue = Queue::new(10);
        let now = Instant::now();
        let refused = Key::new("a", "refused");
        let new = Key::new("a", "new");
        queue.push(refused.clone(), 1);
        queue.start(now);
        queue.retry(&refused, now);
        assert_eq!(queue.start(now), None);
        queue.push(new.clone(), 2);
        assert_eq!(queue.start(now), Some((new.clone(), 2)));
        queue.finish(&new);
        assert_eq!(queue.start(now), Some((refused, 1)));
    }

    #[test]
    fn news_during_a_call_is_sent_after_it() {
        let mut queue = Queue::new(10);
        let now = Instant::now();
        let key = Key::new("a", "b");
        queue.push(key.clone(), 1);
        queue.start(now);
        queue.push(key.clone(), 2);
        assert_eq!(queue.start(now), None);
        queue.finish(&key);
        assert_eq!(queue.start(now), Some((key, 2)));
    }
}
