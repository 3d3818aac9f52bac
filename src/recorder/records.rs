//! The sink that keeps `PodExit`s in the cluster, within their limits.
//!
//! What exists is learned only from the watch of records, never from a write, so a refused write
//! takes no room. Ages are by the API server's clock, from a record's creation.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tokio::task::JoinSet;

use super::{
    Settings,
    health::Health,
    metrics::{Loss, Operation},
    queue::{Call, Queue},
    store,
};
use crate::{
    api::Outcome,
    ending::{Ending, FairMap, Key, Update, WatchEventType},
    pod::Metadata,
    service::{ApiServer, cluster::Error},
};

/// Bytes of records that wait to be written: about 20,000 of the usual size.
const BACKLOG_CAPACITY: usize = 40 << 20;
/// How many records beyond the limit may wait to be deleted, before no more are written.
const MARGIN: usize = 100;
/// More seconds than any record's time has, so that every success ranks below every other record.
const SUCCESSES_FIRST: i64 = 1 << 40;

#[derive(Clone)]
struct Write {
    json: Arc<[u8]>,
    pod_is_gone: bool,
}

impl Call for Write {
    fn size(&self) -> usize {
        self.json.len() + 200
    }
}

#[derive(Clone)]
struct Delete;

impl Call for Delete {
    fn size(&self) -> usize {
        1
    }
}

struct Stored {
    /// Of its JSON, unless that cannot be read.
    digest: Option<u64>,
    /// Which list of records it was last seen in or after.
    list: u32,
    created: i64,
    result: Outcome,
}

/// When the oldest record of each kind in a namespace was created, for successes and for the rest.
#[derive(Default)]
struct Oldest {
    success: Option<i64>,
    other: Option<i64>,
}

pub struct Records {
    api: ApiServer,
    retention: i64,
    max_records: usize,
    /// Successes have the lowest priority, and among equals the oldest.
    stored: FairMap<Stored>,
    list: u32,
    /// By namespace, if the store was full at start-up. Anything older has been evicted.
    oldest: HashMap<String, Oldest>,
    writes: Queue<Write>,
    deletes: Queue<Delete>,
    calls: JoinSet<(Operation, Key, Result<(), Error>)>,
    throttled_until: Instant,
    hasher: RandomState,
}

impl Records {
    pub fn new(api: ApiServer, settings: &Settings) -> Self {
        Self {
            api,
            retention: settings.retention.as_secs().try_into().unwrap_or(i64::MAX),
            max_records: settings.max_records,
            stored: FairMap::new(settings.max_records),
            list: 0,
            oldest: HashMap::new(),
            writes: Queue::new(BACKLOG_CAPACITY),
            // Each is a record that exists, and `MARGIN` bounds those.
            deletes: Queue::new(usize::MAX),
            calls: JoinSet::new(),
            throttled_until: Instant::now(),
            hasher: RandomState::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.stored.count()
    }

    pub fn backlog(&self) -> usize {
        self.writes.count()
    }

    pub fn exists(&self, key: &Key) -> bool {
        self.stored.get(key).is_some()
    }

    /// Takes a change from the watch of records. `ending` is `None` if the record cannot be read.
    pub fn observe(
        &mut self,
        metadata: &Metadata,
        ending: Option<&Ending>,
        event_type: WatchEventType,
        health: &Health,
    ) {
        let key = Key::new(&metadata.namespace, &metadata.name);
        // One that waits for a finalizer has been deleted already.
        if event_type == WatchEventType::Deleted || metadata.is_deleting() {
            self.stored.remove(&key);
        } else if self.deletes.get_mut(&key).is_none() {
            let created = metadata.creation_timestamp.time().map_or(0, Timestamp::as_second);
            let result = ending.map_or(Outcome::Unknown, |ending| ending.spec().result);
            let rank = if result == Outcome::Succeeded { created - SUCCESSES_FIRST } else { created };
            let priority = (rank, metadata.resource_version.parse().unwrap_or(0));
            let digest = ending.map(|ending| self.hasher.hash_one(ending.json()));
            self.stored.insert(key, Stored { digest, list: self.list, created, result }, priority, 1);
            if let Some((surplus, stored)) = self.stored.pop_surplus() {
                if stored.created >= self.expired_before() {
                    health.evicted(&surplus, stored.result);
                }
                self.deletes.push(surplus, Delete);
            }
        }
    }

    pub fn begin_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    pub fn end_list(&mut self) {
        let absent = self.stored.iter().filter(|(_, stored)| stored.list != self.list);
        for key in absent.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.stored.remove(&key);
        }
    }

    /// Called before the first list of pods, whose own records will fill the store.
    pub fn note_what_was_evicted(&mut self) {
        if self.stored.count() < self.max_records {
            return;
        }
        self.oldest.clear();
        for (key, stored) in self.stored.iter() {
            let oldest = self.oldest.entry(key.namespace().to_owned()).or_default();
            let time =
                if stored.result == Outcome::Succeeded { &mut oldest.success } else { &mut oldest.other };
            *time = Some(time.map_or(stored.created, |time| time.min(stored.created)));
        }
    }

    /// Up to when records of this result were evicted from a namespace, if the store was full at start-up.
    fn evicted_until(&self, namespace: &str, result: Outcome) -> Option<i64> {
        let Some(oldest) = self.oldest.get(namespace) else {
            return self.oldest.values().filter_map(|oldest| oldest.success.or(oldest.other)).max();
        };
        match result {
            // With none left, a new one would be evicted at once.
            Outcome::Succeeded => oldest.success.or(Some(i64::MAX)),
            _ => oldest.other,
        }
    }

    /// Whether a finished pod has had its record before. One that has expired or was evicted must
    /// not come back at every restart.
    pub fn has_had(&self, update: &Update, ended: Option<Timestamp>, is_starting: bool) -> bool {
        let key = update.ending.record_key();
        if self.exists(&key) {
            return is_starting && self.is_up_to_date(&key, &update.json);
        }
        let evicted_until = self.evicted_until(key.namespace(), update.ending.spec().result);
        ended.map(Timestamp::as_second).is_some_and(|ended| {
            ended < self.expired_before()
                || (is_starting && evicted_until.is_some_and(|until| ended <= until))
        })
    }

    pub fn write(&mut self, update: &Update, health: &mut Health) {
        self.writes.push(
            update.ending.record_key(),
            Write { json: update.json.clone(), pod_is_gone: update.is_gone },
        );
        while let Some(key) = self.writes.pop_surplus() {
            health.dropped(&key, Loss::BacklogFull);
        }
    }

    pub fn pod_is_gone(&mut self, key: &Key) {
        if let Some(write) = self.writes.get_mut(key) {
            write.pod_is_gone = true;
        }
    }

    pub fn expire(&mut self) {
        let limit = self.expired_before();
        let expired = self.stored.iter().filter(|(_, stored)| stored.created < limit);
        for key in expired.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.stored.remove(&key);
            self.deletes.push(key, Delete);
        }
    }

    pub fn start_calls(&mut self) {
        let now = Instant::now();
        if now < self.throttled_until {
            return;
        }
        while let Some((key, Delete)) = self.deletes.start(now) {
            let api = self.api.clone();
            self.calls
                .spawn(async move { (Operation::Delete, key.clone(), store::delete(&api, &key).await) });
        }
        while self.stored.count() + self.deletes.count() < self.max_records.saturating_add(MARGIN)
            && let Some((key, Write { json, .. })) = self.writes.start(now)
        {
            let api = self.api.clone();
            let exists = self.exists(&key);
            let is_needed = !self.is_up_to_date(&key, &json);
            self.calls.spawn(async move {
                let result = if is_needed { store::write(&api, &key, &json, exists).await } else { Ok(()) };
                (Operation::Write, key, result)
            });
        }
    }

    /// Waits for a call to end, and deals with its result. Cancel safe.
    pub async fn finish_call(&mut self, health: &mut Health) {
        let Some(Ok((operation, key, result))) = self.calls.join_next().await else {
            return std::future::pending().await;
        };
        if let Err(error) = &result {
            let now = Instant::now();
            self.throttled_until = self.throttled_until.max(now + error.retry_after().unwrap_or_default());
            health.failed(operation, key.namespace(), &error.to_string(), !is_about_the_record(error));
            match operation {
                Operation::Delete => return self.deletes.retry(&key, now),
                _ => match self.reason_to_give_up(&key, error) {
                    Some(reason) => health.dropped(&key, reason),
                    None => return self.writes.retry(&key, now),
                },
            }
        }
        if operation == Operation::Delete {
            self.deletes.finish(&key)
        } else {
            self.writes.finish(&key)
        }
        health.succeeded(operation, key.namespace());
    }

    /// Writes what it can in this time, and returns how many records are left.
    pub async fn drain(&mut self, limit: Duration, health: &mut Health) -> usize {
        let end = Instant::now() + limit;
        while self.backlog() > 0 && Instant::now() < end {
            self.start_calls();
            let _ = tokio::time::timeout(Duration::from_millis(100), self.finish_call(health)).await;
        }
        self.backlog()
    }

    fn reason_to_give_up(&mut self, key: &Key, error: &Error) -> Option<Loss> {
        if error.says("because it is being terminated")
            || (error.code() == Some(404) && error.says("namespaces \""))
        {
            return Some(Loss::NamespaceDeleted);
        }
        let pod_is_gone = self.writes.get_mut(key).is_some_and(|write| write.pod_is_gone);
        (pod_is_gone && is_about_the_record(error)).then_some(Loss::Refused)
    }

    /// Another replica has written the same, or a newer release something that must be left alone.
    fn is_up_to_date(&self, key: &Key, json: &Arc<[u8]>) -> bool {
        self.stored
            .get(key)
            .is_some_and(|stored| stored.digest.is_none_or(|digest| digest == self.hasher.hash_one(json)))
    }

    fn expired_before(&self) -> i64 {
        self.api.now().as_second().saturating_sub(self.retention)
    }
}

/// A quota, a policy or validation refused it. Anything else is the recorder's or the cluster's
/// trouble, and the record is worth keeping until that is over.
fn is_about_the_record(error: &Error) -> bool {
    matches!(error.code(), Some(400 | 403 | 413 | 422)) && !error.lacks_right()
}
