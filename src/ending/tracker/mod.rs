//! Folds the observations of many pods, in bounded memory.
//!
//! The tracker keeps a few bytes of a healthy live pod, since the pod's next state says it all again. Of any
//! other it keeps the [`Ending`]. Events and Jobs wait in tables of their own, and are applied
//! whenever their pod changes, so it does not matter which is seen first.

mod verdicts;

use std::{
    collections::{BTreeMap, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use foldhash::HashMap;
use jiff::Timestamp;
pub use verdicts::AttachedVerdict;

use super::{
    Ending, Event, FairMap, Key, Subject, Termination,
    event::PodEvents,
    healthy::HealthyStart,
    shared::{SharedFacts, key_of_job},
    store::{Accounts, ENTRY_OVERHEAD, PodState, Store, shared_keys},
    terminations,
};
use crate::{
    api::{Cause, Role, StatedReason, evidence::WitnessedExit},
    cause::{ContainerRuns, Timeline},
    job::Job,
    pod::StoredPod,
};

/// How many pods that succeeded are kept under `forget_successes`.
const SUCCESSES_KEPT: usize = 1000;

/// How a [`Tracker`] is set up.
pub struct TrackerOptions {
    /// Bytes of endings. Beyond that, those of pods that are gone are the first to be forgotten.
    pub capacity: usize,
    /// Bytes of Events that wait for their pod.
    pub event_capacity: usize,
    /// Bytes of what is known of Jobs and nodes, and of Events that give only a pod's name.
    pub shared_capacity: usize,
    /// Keep the endings of healthy live pods too, to show them. Those and the successes are then
    /// forgotten before any other, and a pod's states yield no terminations to count.
    pub keep_all: bool,
    /// Nobody wants the pods that succeeded or are healthy, so only the latest are kept, for an Event that comes late.
    pub forget_successes: bool,
    /// The label selector by which pods are chosen, if any.
    pub selector: String,
}

/// How a state of an object came to be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchEventType {
    /// The object was in a list, so its earlier states may have been missed.
    Listed,
    /// A watch showed the object as added or modified.
    Modified,
    /// The object has left the watch, and this is its last state.
    Deleted,
}

/// What an observation made of one pod.
pub struct Update {
    pub key: Key,
    pub ending: Ending,
    /// The record, as it is printed and stored.
    pub json: Arc<[u8]>,
    /// The tracker had no ending of this pod, or had forgotten it.
    pub is_first: bool,
    pub has_changed: bool,
    /// The pod has ended, and this is the first account of that, or a better one.
    pub is_news: bool,
    /// The cause in the account before, if there was one.
    pub previous_cause: Option<Cause>,
    pub is_gone: bool,
    pub terminations: Vec<Termination>,
}

/// One state of a pod, apart from its JSON, so that it can wait for its turn to be folded.
pub struct Observation {
    state: Ending,
    witnessed: Vec<WitnessedExit>,
    is_ready: bool,
    event_type: WatchEventType,
}

/// What is kept of every pod that exists.
#[derive(Clone, Copy, Default)]
struct Existing {
    /// The hash of a finished pod's exit codes, or else 0. It shows whether a forgotten ending has changed.
    digest: u32,
    start: HealthyStart,
    had_ending: bool,
    is_ready: bool,
    is_in_list: bool,
}

/// Turns pods, Events, Jobs and records into endings, for the recorder and for `why`.
pub struct Tracker {
    options: TrackerOptions,
    store: Store,
    events: FairMap<PodEvents>,
    shared: FairMap<SharedFacts>,
    /// Jobs whose pods' records may lack their verdict, each with the time at which that is due.
    jobs_to_attach: BTreeMap<Key, Option<Timestamp>>,
    dropped_events: u64,
    /// Under `forget_successes`, the pods that succeeded and are still kept, oldest first.
    successes: VecDeque<Key>,
    existing: HashMap<u64, Existing>,
    hasher: RandomState,
    sequence: i64,
    has_listed: bool,
}

impl Tracker {
    pub fn new(options: TrackerOptions) -> Self {
        Self {
            store: Store::new(
                options.capacity,
                if options.forget_successes { SUCCESSES_KEPT } else { usize::MAX },
            ),
            events: FairMap::new(options.event_capacity),
            shared: FairMap::new(options.shared_capacity),
            jobs_to_attach: BTreeMap::new(),
            dropped_events: 0,
            successes: VecDeque::new(),
            existing: HashMap::default(),
            hasher: RandomState::new(),
            sequence: 0,
            has_listed: false,
            options,
        }
    }

    /// Takes a stored record. The update is news only if more is known than the record says.
    pub fn observe_record(&mut self, record: Ending) -> Option<Update> {
        let key = record.key();
        let mut accounts = self.store.get(&key);
        match &mut accounts.recorded {
            Some(known) if *known == record => {}
            Some(known) => known.merge(&record),
            None => accounts.recorded = Some(record.clone()),
        }
        self.apply_what_waits(&key, &mut accounts);
        // The record is kept as if its pod were live, until the list of pods shows whether that is so.
        let state = self.store.state(&key).unwrap_or(PodState::Live);
        self.update(key, accounts, Some(&record), Some(state))
    }

    /// Takes one state of a pod. Returns `None` for a healthy live pod with no new exit to count.
    pub fn observe_pod(
        &mut self,
        pod: &StoredPod,
        event_type: WatchEventType,
        now: Timestamp,
    ) -> Option<Update> {
        self.observe(self.read_pod(pod, event_type, now))
    }

    /// The first half of [`Self::observe_pod`], which changes nothing.
    pub fn read_pod(&self, pod: &StoredPod, event_type: WatchEventType, now: Timestamp) -> Observation {
        // A pod that stops matching a selector leaves the watch as if it had been deleted.
        let is_last = event_type == WatchEventType::Deleted
            && (self.options.selector.is_empty() || pod.metadata.is_deleting());
        Observation {
            state: Ending::read_state(pod, is_last, &self.options.selector, now),
            witnessed: pod.status.witnessed().to_vec(),
            is_ready: pod.status.is_ready(),
            event_type,
        }
    }

    pub fn observe(&mut self, observation: Observation) -> Option<Update> {
        let Observation { state, witnessed, is_ready, event_type } = observation;
        let is_gone = event_type == WatchEventType::Deleted;
        let is_listed = event_type == WatchEventType::Listed;
        let key = state.key();
        let id = self.hasher.hash_one(&key);
        let existing = self.existing.remove(&id).unwrap_or_default();
        let digest = self.digest(state.timeline());
        let start = HealthyStart::of(state.timeline()).with(existing.start);

        let mut accounts = self.store.get(&key);
        let before = accounts.combined();
        // Records are read before pods, so a listed state goes on from its record.
        if is_listed {
            accounts = Accounts { observed: before.clone(), recorded: None };
        }
        let was_kept = accounts.observed.is_some();
        let observed = match &mut accounts.observed {
            Some(observed) => {
                observed.observe(&state);
                observed
            }
            none => none.insert(state.into_first()),
        };
        if !was_kept {
            observed.recall(existing.start);
        }
        observed.observe_evidence(&witnessed);
        let is_kept = was_kept || self.options.keep_all || has_a_past(observed.timeline());
        let was_forgotten = before.is_none() && existing.had_ending;
        if !is_gone {
            self.existing
                .insert(id, Existing { digest, start, had_ending: is_kept, is_ready, is_in_list: true });
        }
        if !is_kept && start.init_exits() == existing.start.init_exits() {
            return None;
        }
        self.apply_what_waits(&key, &mut accounts);
        if is_gone {
            self.events.remove(&key);
        }
        let state = if is_gone { PodState::Gone } else { PodState::Live };
        let mut update = self.update(key, accounts, before.as_ref(), is_kept.then_some(state))?;
        // What the first list shows may have been counted before this process started.
        if !self.options.keep_all && !was_forgotten && (self.has_listed || !is_listed) {
            let before = before.as_ref().map(Ending::timeline);
            update.terminations = terminations::between(
                before,
                update.ending.timeline(),
                existing.start.init_exits(),
                is_listed,
            );
        }
        if was_forgotten && existing.digest != 0 {
            update.is_news &= digest != existing.digest;
            update.previous_cause = Some(Cause::Unknown);
        }
        Some(update)
    }

    /// Takes an Event, which may come before its pod is seen, or after the pod is gone.
    pub fn observe_event(&mut self, event: &Event) -> Vec<Update> {
        match event.subject() {
            None => Vec::new(),
            Some(Subject::Shared(key, reason)) => {
                self.share(key, SharedFacts { reasons: vec![reason], ..SharedFacts::default() })
            }
            Some(Subject::Node(key, event)) => {
                self.share(key, SharedFacts { node_events: vec![event], ..SharedFacts::default() })
            }
            Some(Subject::Pod(key, said)) => {
                let update =
                    self.refold(&key, |ending| said.iter().for_each(|event| ending.observe_event(event)));
                if update.as_ref().is_none_or(|update| !update.is_gone) {
                    let mut waiting = self.events.remove(&key).unwrap_or_default();
                    said.into_iter().for_each(|event| waiting.add(event));
                    let was_forgotten = self.options.keep_all && update.is_none() && self.exists(&key);
                    self.dropped_events += u64::from(was_forgotten && !waiting.are_routine());
                    let priority = self.next_priority(i64::from(!waiting.are_routine()));
                    let size = ENTRY_OVERHEAD + key.name().len() + waiting.size();
                    self.events.insert(key, waiting, priority, size);
                    while let Some((key, dropped)) = self.events.pop_surplus() {
                        // Events outlast their pods, and those can explain nothing any more.
                        let may_matter = !self.has_listed || self.exists(&key);
                        self.dropped_events += u64::from(may_matter && !dropped.are_routine());
                    }
                }
                update.into_iter().collect()
            }
        }
    }

    /// Takes a Job. What it says is kept after it is gone, since its pods are deleted after it.
    pub fn observe_job(&mut self, job: &Job, is_gone: bool) -> Vec<Update> {
        let mut facts = SharedFacts::of_job(job, is_gone);
        // Whoever shows the pods has a store of Jobs, and attaches no verdict through the tracker.
        facts.end.take_if(|_| self.options.keep_all);
        self.share(key_of_job(&job.metadata.namespace, &job.metadata.uid), facts)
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
        let absent = self.store.keys().filter(|(key, state)| *state != PodState::Gone && !self.exists(key));
        (count - self.existing.len(), absent.map(|(key, _)| key.clone()).collect())
    }

    /// Takes note that a pod was not in the latest list.
    pub fn observe_disappearance(&mut self, key: Key, now: Timestamp) -> Option<Update> {
        let before = self.ending(&key)?;
        let mut ending = before.clone();
        // Under a selector, the pod may only have been given other labels.
        if !ending.is_over() && (self.options.selector.is_empty() || ending.timeline().is_ending()) {
            ending.observe_disappearance(now);
        }
        let mut accounts = Accounts { observed: Some(ending), recorded: None };
        self.apply_what_waits(&key, &mut accounts);
        self.events.remove(&key);
        let update = self.update(key, accounts, Some(&before), Some(PodState::Gone))?;
        let terminations = terminations::between(Some(before.timeline()), update.ending.timeline(), 0, true);
        Some(Update { terminations, ..update })
    }

    /// What is kept of one pod.
    pub fn ending(&self, key: &Key) -> Option<Ending> {
        self.store.get(key).into_combined()
    }

    /// Whether the pod's ending is kept, and has not been forgotten for lack of room.
    pub fn has_ending(&self, key: &Key) -> bool {
        self.store.state(key).is_some()
    }

    /// For how many pods, since the last call, Events that could have explained an end were dropped.
    pub fn take_dropped_events(&mut self) -> u64 {
        std::mem::take(&mut self.dropped_events)
    }

    pub fn exists(&self, key: &Key) -> bool {
        self.existing.contains_key(&self.hasher.hash_one(key))
    }

    /// The pod exists, and was ready in its latest state.
    pub fn is_ready(&self, key: &Key) -> bool {
        self.existing.get(&self.hasher.hash_one(key)).is_some_and(|pod| pod.is_ready)
    }

    fn apply_what_waits(&self, key: &Key, accounts: &mut Accounts) {
        if self.events.count() + self.shared.count() == 0 {
            return;
        }
        for ending in accounts.each() {
            for event in self.events.get(key).into_iter().flat_map(PodEvents::iter) {
                ending.observe_event(&event);
            }
            let [job, name, _] = shared_keys(ending);
            for facts in [job, name].iter().flatten().filter_map(|key| self.shared.get(key)) {
                ending.observe_shared(facts);
            }
            self.apply_node_events(ending);
        }
    }

    /// This comes after any other change, which may be what shows that the pod was interrupted.
    fn apply_node_events(&self, ending: &mut Ending) {
        if let [.., Some(node)] = shared_keys(ending)
            && let Some(facts) = self.shared.get(&node)
        {
            ending.observe_shared(facts);
        }
    }

    fn share(&mut self, key: Key, new: SharedFacts) -> Vec<Update> {
        if new == SharedFacts::default() {
            return Vec::new();
        }
        let mut facts = self.shared.remove(&key).unwrap_or_default();
        let has_changed = facts.add(new);
        if has_changed && facts.end.is_some() {
            self.jobs_to_attach.entry(key.clone()).or_default();
        }
        let pods = if has_changed { self.store.sharing(&key) } else { Vec::new() };
        // Only the pods that the facts change are held at once.
        let updates = pods.iter().filter_map(|pod| self.refold(pod, |ending| ending.observe_shared(&facts)));
        let updates = updates.filter(|update| update.has_changed).collect();
        let priority = self.next_priority(0);
        let size = ENTRY_OVERHEAD + key.name().len() + facts.size();
        self.shared.put(key, facts, priority, size);
        updates
    }

    fn refold(&mut self, key: &Key, fold: impl Fn(&mut Ending)) -> Option<Update> {
        let mut accounts = self.store.get(key);
        let before = accounts.combined()?;
        for ending in accounts.each() {
            fold(ending);
            self.apply_node_events(ending);
        }
        let update = self.update(key.clone(), accounts, Some(&before), self.store.state(key))?;
        let terminations = terminations::between(Some(before.timeline()), update.ending.timeline(), 0, false);
        Some(Update { terminations, ..update })
    }

    /// Says what has changed since `before`, and stores the accounts unless `state` is `None`.
    fn update(
        &mut self,
        key: Key,
        accounts: Accounts,
        before: Option<&Ending>,
        state: Option<PodState>,
    ) -> Option<Update> {
        let (ending, json, accounts) = accounts.into_stored()?;
        let state = state.map(|state| match state {
            PodState::Gone => PodState::Gone,
            _ if ending.is_over() && self.exists(&key) => PodState::Finished,
            _ => PodState::Live,
        });
        let is_routine = self.options.keep_all
            && (is_plain_success(&ending) || (!has_a_past(ending.timeline()) && self.is_ready(&key)));
        match state {
            Some(PodState::Gone) if !ending.is_over() => self.store.remove(&key),
            Some(state) => self.store.keep(key.clone(), accounts, &ending, state, is_routine),
            None => {}
        }
        let has_changed = before != Some(&ending);
        let is_news = ending.is_over() && has_changed;
        if self.options.forget_successes && !self.options.keep_all && is_news && is_plain_success(&ending) {
            self.forget_in_time(key.clone());
        }
        if is_news
            && let [Some(job), ..] = shared_keys(&ending)
            && self.shared.get(&job).is_some_and(|facts| facts.end.is_some())
        {
            self.jobs_to_attach.entry(job).or_default();
        }
        let reported = before.filter(|before| before.is_over() || before.timeline().false_endings > 0);
        Some(Update {
            is_first: before.is_none(),
            has_changed,
            is_news,
            previous_cause: reported.map(|before| before.spec().cause),
            is_gone: state == Some(PodState::Gone),
            terminations: Vec::new(),
            key,
            ending,
            json,
        })
    }

    fn forget_in_time(&mut self, success: Key) {
        self.successes.push_back(success);
        if self.successes.len() > SUCCESSES_KEPT
            && let Some(oldest) = self.successes.pop_front()
            && self.ending(&oldest).is_some_and(|ending| is_plain_success(&ending))
        {
            self.store.remove(&oldest);
        }
    }

    fn digest(&self, state: &Timeline) -> u32 {
        let exits: Vec<_> = state.containers.iter().map(|container| container.latest.exit_code).collect();
        if state.ended_at.is_some() { self.hasher.hash_one(exits) as u32 | 1 } else { 0 }
    }

    fn next_priority(&mut self, class: i64) -> (i64, i64) {
        self.sequence += 1;
        (class, self.sequence)
    }
}

fn is_plain_success(ending: &Ending) -> bool {
    ending.spec().cause == Cause::Completed && ending.timeline().false_endings == 0
}

/// Whether the pod has shown anything that its later states may not show again.
fn has_a_past(timeline: &Timeline) -> bool {
    let is_routine = |container: &ContainerRuns| {
        let latest = &container.latest;
        let init_succeeded =
            container.role == Role::Init && latest.exit_code == Some(0) && !latest.has_failed();
        latest.restart_count == Some(0)
            && (init_succeeded || (!latest.has_exited() && container.exits.is_empty()))
    };
    timeline.is_ending()
        || timeline.disruption.is_some()
        || timeline.status_reason.is_some()
        || !timeline.reasons.iter().all(StatedReason::is_other_warning)
        || !timeline.containers.iter().all(is_routine)
}
