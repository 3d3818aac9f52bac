//! Which records exist, oldest first. It holds their keys, not their contents.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kube::ResourceExt;

use crate::api::PodExit;

/// A record's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    pub fn of(record: &PodExit) -> Self {
        Self::new(&record.namespace().unwrap_or_default(), &record.name_any())
    }

    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }
}

pub struct Ledger {
    retention: Duration,
    capacity: usize,
    entries: HashMap<Key, Entry>,
    by_age: BTreeSet<(i64, Key)>,
    /// The newest record that has had to go.
    horizon: Option<(i64, Key)>,
}

struct Entry {
    ended: i64,
    digest: u64,
    /// Not yet seen in the list that is under way.
    unconfirmed: bool,
}

impl Ledger {
    pub fn new(retention: Duration, capacity: usize) -> Self {
        Self { retention, capacity, entries: HashMap::new(), by_age: BTreeSet::new(), horizon: None }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn digest(&self, key: &Key) -> Option<u64> {
        self.entries.get(key).map(|entry| entry.digest)
    }

    /// False for a pod whose record would be the next to go, which may already have had one.
    pub fn admits(&self, key: &Key, record: &PodExit, now: Timestamp) -> bool {
        let place = (ended(record), key.clone());
        let oldest_kept = self.by_age.first().filter(|_| self.len() >= self.capacity);
        self.entries.contains_key(key)
            || (!self.is_expired(place.0, now) && Some(&place) > oldest_kept.max(self.horizon.as_ref()))
    }

    pub fn insert(&mut self, record: &PodExit) {
        let (key, ended) = (Key::of(record), ended(record));
        self.remove(&key);
        self.by_age.insert((ended, key.clone()));
        self.entries.insert(key, Entry { ended, digest: record.digest(), unconfirmed: false });
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(entry) = self.entries.remove(key) {
            self.by_age.remove(&(entry.ended, key.clone()));
        }
    }

    /// Takes out the oldest record, if it has expired or there are too many.
    pub fn take_surplus(&mut self, now: Timestamp) -> Option<Key> {
        let oldest = self
            .by_age
            .first()
            .filter(|(ended, _)| self.len() > self.capacity || self.is_expired(*ended, now))?
            .clone();
        self.remove(&oldest.1);
        self.horizon = self.horizon.take().max(Some(oldest.clone()));
        Some(oldest.1)
    }

    pub fn begin_list(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.unconfirmed = true);
    }

    pub fn end_list(&mut self) {
        self.entries.retain(|_, entry| !entry.unconfirmed);
        self.by_age.retain(|(_, key)| self.entries.contains_key(key));
    }

    fn is_expired(&self, ended: i64, now: Timestamp) -> bool {
        u64::try_from(now.as_second() - ended).is_ok_and(|age| age > self.retention.as_secs())
    }
}

fn ended(record: &PodExit) -> i64 {
    record
        .spec
        .ended_at
        .as_ref()
        .or(record.metadata.creation_timestamp.as_ref())
        .map_or(0, |time| time.0.as_second())
}
