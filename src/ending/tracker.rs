//! Folds the observations of many pods, in bounded memory.
//!
//! Of a healthy live pod it keeps a few bytes, since the pod's next state says it all again. Of any
//! other it keeps the [`Ending`], as JSON, which is also the form that records and lines take.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Clue, Ending, Event, FairMap, Job, Key, Snapshot, Subject, Termination, job::JobFacts, terminations,
};
use crate::{
    api::{Cause, Role, labels::record_name},
    pod::StoredPod,
};

/// Bytes of clues that wait for their pod.
const CLUE_CAPACITY: usize = 4 << 20;
const JOB_CAPACITY: usize = 20_000;
/// The bytes that a map needs for an entry, beside its value.
const ENTRY_OVERHEAD: usize = 250;

/// How a [`Tracker`] is set up.
pub struct TrackerOptions {
    /// Bytes of endings. Beyond that, those of pods that are gone are the first to be forgotten.
    pub capacity: usize,
    /// Keep the endings of healthy live pods too, to show them.
    pub keep_all: bool,
    /// The label selector by which pods are chosen, if any.
    pub selector: String,
}

/// How a state of a pod came to be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchEventType {
    /// In a list, so that earlier states may have been missed.
    Listed,
    /// Or added.
    Modified,
    /// It has left the watch, and this is its last state.
    Deleted,
}

/// What an observation made of one pod.
pub struct Update {
    pub key: Key,
    pub ending: Ending,
    /// The record, as it is printed and stored.
    pub json: Arc<[u8]>,
    /// The pod has ended, and this is the first account of that, or a better one.
    pub is_news: bool,
    /// The cause in the account before, if there was one.
    pub previous_cause: Option<Cause>,
    pub is_gone: bool,
    pub terminations: Vec<Termination>,
}

/// In the order in which endings are forgotten.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Gone,
    Over,
    Live,
}

struct Kept {
    json: Arc<[u8]>,
    life: Life,
    /// The hash of its owner's key.
    owner: u64,
}

/// What is kept of every pod that exists.
#[derive(Clone, Copy, Default)]
struct Existing {
    /// The hash of its last state's account of its end, or 0. It stands in for a forgotten ending.
    digest: u32,
    init_exits: u16,
    had_ending: bool,
    is_in_list: bool,
}

/// The pure middle of the recorder and of `why`.
pub struct Tracker {
    options: TrackerOptions,
    endings: FairMap<Kept>,
    clues: FairMap<Vec<Clue>>,
    jobs: FairMap<JobFacts>,
    existing: HashMap<u64, Existing>,
    hasher: RandomState,
    sequence: i64,
    has_listed: bool,
}

impl Tracker {
    pub fn new(options: TrackerOptions) -> Self {
        Self {
            endings: FairMap::new(options.capacity),
            clues: FairMap::new(CLUE_CAPACITY),
            jobs: FairMap::new(JOB_CAPACITY),
            existing: HashMap::new(),
            hasher: RandomState::new(),
            sequence: 0,
            has_listed: false,
            options,
        }
    }

    /// Starts from a stored record, before its pod is first seen.
    pub fn restore(&mut self, mut ending: Ending) {
        if let Some(known) = self.ending(&ending.key()) {
            ending.merge(&known);
        }
        // As if live, so that it lasts until the list of pods has shown whether it is needed.
        self.keep(ending.key(), &ending, ending.json(), Life::Live);
    }

    /// `None` for a healthy live pod that has nothing new to count.
    pub fn observe_pod(
        &mut self,
        pod: &StoredPod,
        event_type: WatchEventType,
        now: Timestamp,
    ) -> Option<Update> {
        let key = Key::new(&pod.metadata.namespace, &record_name(&pod.metadata.name, &pod.metadata.uid));
        let id = self.hasher.hash_one(&key);
        let existing = self.existing.remove(&id).unwrap_or_default();
        let is_gone = event_type == WatchEventType::Deleted;
        // A pod that stops matching a selector leaves the watch as if it had been deleted.
        let is_last = is_gone && (self.options.selector.is_empty() || pod.metadata.is_deleting());
        let clues = self.clues.get(&key).map_or(&[][..], Vec::as_slice);
        let snapshot = Snapshot { pod, is_last, clues, selector: &self.options.selector, now }.ending();
        let digest = if snapshot.is_over() { self.hasher.hash_one(snapshot.json()) as u32 | 1 } else { 0 };
        let init_exits = terminations::init_exits(snapshot.spec());

        let before = self.ending(&key);
        let mut ending = before.clone().unwrap_or_else(|| snapshot.clone());
        if before.is_some() {
            ending.observe(snapshot);
        }
        ending.observe_evidence(pod.status.witnessed());
        let is_kept = before.is_some() || self.options.keep_all || has_a_past(&ending);
        // Until then a healthy pod's clues wait, which takes less room than its ending would.
        if is_kept {
            clues.iter().for_each(|clue| ending.observe_clue(clue));
        }
        let was_forgotten = before.is_none() && existing.had_ending;
        // What the first list shows may have been counted before this process started.
        let can_count = !was_forgotten && (self.has_listed || event_type != WatchEventType::Listed);
        let terminations = can_count.then(|| {
            let before = before.as_ref().map(Ending::spec);
            terminations::between(
                before,
                ending.spec(),
                existing.init_exits.into(),
                event_type == WatchEventType::Listed,
            )
        });
        if is_gone {
            self.clues.remove(&key);
        } else {
            let init_exits = u16::try_from(init_exits).unwrap_or(u16::MAX).max(existing.init_exits);
            self.existing.insert(id, Existing { digest, init_exits, had_ending: is_kept, is_in_list: true });
        }
        let terminations = terminations.unwrap_or_default();
        if !is_kept && terminations.is_empty() {
            return None;
        }
        let mut update = self.update(key, before.as_ref(), ending, is_gone, is_kept);
        if was_forgotten && existing.digest != 0 {
            (update.is_news, update.previous_cause) =
                (update.is_news && digest != existing.digest, Some(Cause::Unknown));
        }
        Some(Update { terminations, ..update })
    }

    /// An Event may come before its pod is seen, or after the pod is gone.
    pub fn observe_event(&mut self, event: &Event) -> Vec<Update> {
        match event.subject() {
            None => Vec::new(),
            Some(Subject::JobPastDeadline(job, time)) => {
                self.learn_of_job(job, JobFacts::past_deadline(time))
            }
            Some(Subject::Pod(key, clue)) => {
                let update = self.refold(key.clone(), |ending| ending.observe_clue(&clue));
                if update.as_ref().is_none_or(|update| !update.is_gone) {
                    let mut clues = self.clues.remove(&key).unwrap_or_default();
                    clue.add_to(&mut clues);
                    let (size, priority) =
                        (ENTRY_OVERHEAD + clues.iter().map(Clue::size).sum::<usize>(), self.next_priority(0));
                    self.clues.insert(key, clues, priority, size);
                    self.clues.drop_surplus();
                }
                update.into_iter().collect()
            }
        }
    }

    /// A Job's facts outlast it, since its pods are deleted after it is.
    pub fn observe_job(&mut self, job: &Job) -> Vec<Update> {
        job.facts().map(|facts| self.learn_of_job(job.key(), facts)).unwrap_or_default()
    }

    /// A list of all pods begins.
    pub fn begin_list(&mut self) {
        self.existing.values_mut().for_each(|pod| pod.is_in_list = false);
    }

    /// The list is complete. Returns how many pods went unseen since the watch before it, and the
    /// keys of those that [`Self::observe_disappearance`] has something to say about.
    pub fn end_list(&mut self) -> (usize, Vec<Key>) {
        self.has_listed = true;
        let count = self.existing.len();
        self.existing.retain(|_, pod| pod.is_in_list);
        let exists = |key: &Key| self.existing.contains_key(&self.hasher.hash_one(key));
        let absent = self.endings.iter().filter(|(key, kept)| kept.life != Life::Gone && !exists(key));
        (count - self.existing.len(), absent.map(|(key, _)| key.clone()).collect())
    }

    /// A pod was not in the latest list.
    pub fn observe_disappearance(&mut self, key: Key, now: Timestamp) -> Option<Update> {
        let before = self.ending(&key)?;
        let mut ending = before.clone();
        // With a selector, it may only have been given other labels.
        if !ending.is_over()
            && (self.options.selector.is_empty() || ending.spec().deletion_requested_at.is_some())
        {
            ending.observe_disappearance(now);
        }
        self.clues.remove(&key);
        let terminations = terminations::between(Some(before.spec()), ending.spec(), 0, true);
        Some(Update { terminations, ..self.update(key, Some(&before), ending, true, true) })
    }

    /// Every ending that is kept, and whether its pod still exists.
    pub fn endings(&self) -> impl Iterator<Item = (Ending, bool)> {
        let exists = |key: &Key| self.existing.contains_key(&self.hasher.hash_one(key));
        self.endings.iter().filter_map(move |(key, _)| Some((self.ending(key)?, exists(key))))
    }

    /// Whether endings may have been forgotten for lack of room.
    pub fn is_nearly_full(&self) -> bool {
        self.endings.size() > self.options.capacity / 100 * 99
    }

    fn learn_of_job(&mut self, job: Key, facts: JobFacts) -> Vec<Update> {
        let known = self.jobs.remove(&job).unwrap_or_default();
        let facts = facts.or(known.clone());
        let changes_answers = facts.is_past_deadline() && facts != known;
        let priority = self.next_priority(0);
        self.jobs.insert(job.clone(), facts, priority, 1);
        self.jobs.drop_surplus();
        if !changes_answers {
            return Vec::new();
        }
        let owner = self.hasher.hash_one(&job);
        let pods = self.endings.in_namespace(job.namespace()).filter(|(_, kept)| kept.owner == owner);
        let pods: Vec<_> = pods.map(|(key, _)| key.clone()).collect();
        // `update` applies the Job's facts. Only the pods that they change are held at once.
        pods.into_iter().filter_map(|key| self.refold(key, |_| {}).filter(|update| update.is_news)).collect()
    }

    fn refold(&mut self, key: Key, fold: impl FnOnce(&mut Ending)) -> Option<Update> {
        let (before, is_gone) = (self.ending(&key)?, self.endings.get(&key)?.life == Life::Gone);
        let mut ending = before.clone();
        fold(&mut ending);
        let terminations = terminations::between(Some(before.spec()), ending.spec(), 0, false);
        Some(Update { terminations, ..self.update(key, Some(&before), ending, is_gone, true) })
    }

    fn update(
        &mut self,
        key: Key,
        before: Option<&Ending>,
        mut ending: Ending,
        is_gone: bool,
        is_kept: bool,
    ) -> Update {
        if let Some(job) = owner_key(&key, &ending).and_then(|owner| self.jobs.get(&owner))
            && (before != Some(&ending) || job.is_past_deadline())
        {
            ending.observe_job(job);
        }
        let json = ending.json();
        match (is_gone, ending.is_over()) {
            (true, false) => drop(self.endings.remove(&key)),
            (true, true) => self.keep(key.clone(), &ending, json.clone(), Life::Gone),
            (false, true) => self.keep(key.clone(), &ending, json.clone(), Life::Over),
            (false, false) if is_kept => self.keep(key.clone(), &ending, json.clone(), Life::Live),
            (false, false) => {}
        }
        let reported = before.filter(|before| before.is_over() || before.spec().false_endings > 0);
        Update {
            is_news: ending.is_over() && before != Some(&ending),
            previous_cause: reported.map(|before| before.spec().cause),
            terminations: Vec::new(),
            key,
            ending,
            json,
            is_gone,
        }
    }

    fn keep(&mut self, key: Key, ending: &Ending, json: Arc<[u8]>, life: Life) {
        let owner = owner_key(&key, ending).map_or(0, |owner| self.hasher.hash_one(owner));
        let (size, priority) = (json.len() + ENTRY_OVERHEAD, self.next_priority(life as i64));
        self.endings.insert(key, Kept { json, life, owner }, priority, size);
        self.endings.drop_surplus();
    }

    /// What is kept of one pod.
    pub fn ending(&self, key: &Key) -> Option<Ending> {
        serde_json::from_slice(&self.endings.get(key)?.json).ok().map(Ending)
    }

    fn next_priority(&mut self, class: i64) -> (i64, i64) {
        self.sequence += 1;
        (class, self.sequence)
    }
}

/// Whether the pod has shown anything that its later states may not show again.
fn has_a_past(ending: &Ending) -> bool {
    let spec = ending.spec();
    let has_exited = spec.containers.iter().any(|container| {
        let is_routine =
            container.role == Role::Init && container.exit_code == Some(0) && !container.oom_killed;
        container.restart_count > 0
            || (!is_routine && (!container.runs.is_empty() || container.finished_at.is_some()))
    });
    let is_marked =
        spec.deletion_requested_at.is_some() || spec.disruption_target.is_some() || !spec.marks.is_empty();
    ending.is_over() || is_marked || has_exited
}

fn owner_key(key: &Key, ending: &Ending) -> Option<Key> {
    ending.spec().owner.as_ref().map(|owner| Key::new(key.namespace(), &owner.uid))
}
