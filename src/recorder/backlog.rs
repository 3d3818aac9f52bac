//! What waits to be written. The watch must not wait for writes: one that falls behind is closed,
//! and the pods that are deleted before it is back are missed.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{improve::News, ledger::Key};

/// In bytes of JSON. The records themselves take about twice that.
const CAPACITY: usize = 6 << 20;

#[derive(Default)]
pub struct Backlog {
    order: VecDeque<Key>,
    waiting: HashMap<Key, (News, usize)>,
    being_written: HashSet<Key>,
    size: usize,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.waiting.len() + self.being_written.len()
    }

    pub fn has_room(&self) -> bool {
        self.size < CAPACITY
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.waiting.contains_key(key) || self.being_written.contains(key)
    }

    pub fn push(&mut self, key: Key, news: News) {
        if let Some((waiting, _)) = self.waiting.get_mut(&key) {
            return waiting.add(news);
        }
        let size = serde_json::to_vec(&(&news.observed, &news.eviction_event)).map_or(0, |json| json.len());
        self.size += size;
        self.order.push_back(key.clone());
        self.waiting.insert(key, (news, size));
    }

    /// One write at a time for each pod, so that its states arrive in order.
    pub fn start_next(&mut self) -> Option<(Key, News)> {
        let key = self.order.remove(self.order.iter().position(|key| !self.being_written.contains(key))?)?;
        let (news, size) = self.waiting.remove(&key)?;
        self.size -= size;
        self.being_written.insert(key.clone());
        Some((key, news))
    }

    pub fn finish(&mut self, key: &Key) {
        self.being_written.remove(key);
    }
}
