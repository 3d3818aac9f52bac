//! The endings that a tracker keeps, as JSON and within a bound.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use super::{Ending, FairMap, Key, shared};
use crate::{api::PodExit, cause::node_events::node_to_ask_about};

/// The bytes that the maps need for an entry, beside its value.
pub const ENTRY_OVERHEAD: usize = 450;

/// The two accounts that there can be of one pod.
///
/// They are kept apart because a record can be ahead of the states that follow it, as in a saved
/// file that holds both, and a pod's states can be folded only in their own order.
#[derive(Clone, Default)]
pub struct Accounts {
    /// From the pod's own states.
    pub observed: Option<Ending>,
    /// From records.
    pub recorded: Option<Ending>,
}

impl Accounts {
    pub fn each(&mut self) -> impl Iterator<Item = &mut Ending> {
        self.observed.iter_mut().chain(&mut self.recorded)
    }

    pub fn combined(&self) -> Option<Ending> {
        self.clone().into_combined()
    }

    pub fn into_combined(self) -> Option<Ending> {
        let Some(mut ending) = self.recorded else { return self.observed };
        match &self.observed {
            Some(observed) if observed.is_over() => ending.merge(observed),
            Some(live) if !ending.is_over() || ending.timeline().was_no_end(live.timeline()) => {
                ending.observe(live)
            }
            // The states have not yet caught up with the record.
            Some(_) | None => {}
        }
        Some(ending)
    }

    /// The combined ending with its JSON, and the accounts as the store keeps them.
    pub fn into_stored(self) -> Option<(Ending, Arc<[u8]>, StoredAccounts)> {
        let both = self.observed.as_ref().zip(self.recorded.as_ref());
        let apart = both.map(|(observed, recorded)| (Some(observed.json()), Some(recorded.json())));
        let is_observed = self.observed.is_some();
        let ending = self.into_combined()?;
        let json = ending.json();
        let (observed, recorded) = apart
            .unwrap_or_else(|| (is_observed.then(|| json.clone()), (!is_observed).then(|| json.clone())));
        Some((ending, json, StoredAccounts { observed, recorded }))
    }
}

/// [`Accounts`] as JSON.
pub struct StoredAccounts {
    observed: Option<Arc<[u8]>>,
    recorded: Option<Arc<[u8]>>,
}

/// Where a pod stands. A full store forgets endings in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PodState {
    Gone,
    Finished,
    Live,
}

struct Kept {
    accounts: StoredAccounts,
    state: PodState,
    /// Its place in `routine`, if it has one.
    sequence: i64,
    /// The pod's entries in `by_shared_key`.
    shared_keys: [Option<u64>; 3],
}

pub struct Store {
    endings: FairMap<Kept>,
    /// The pods of each Job, the deleted pods of each name and the interrupted pods of each node, by the hash of that key.
    by_shared_key: BTreeSet<(u64, Key)>,
    /// The endings that are forgotten before all others, in whatever namespace, oldest first.
    routine: BTreeMap<i64, Key>,
    routine_limit: usize,
    hasher: RandomState,
    sequence: i64,
}

impl Store {
    /// `capacity` is in bytes, and `routine_limit` counts endings.
    pub fn new(capacity: usize, routine_limit: usize) -> Self {
        Self {
            endings: FairMap::new(capacity),
            by_shared_key: BTreeSet::new(),
            routine: BTreeMap::new(),
            routine_limit,
            hasher: RandomState::new(),
            sequence: 0,
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = (&Key, PodState)> {
        self.endings.iter().map(|(key, kept)| (key, kept.state))
    }

    pub fn state(&self, key: &Key) -> Option<PodState> {
        self.endings.get(key).map(|kept| kept.state)
    }

    pub fn get(&self, key: &Key) -> Accounts {
        let read = |json: &Option<Arc<[u8]>>| {
            serde_json::from_str::<PodExit>(str::from_utf8(json.as_ref()?).ok()?).ok().map(Ending::from)
        };
        let accounts = |kept: &Kept| Accounts {
            observed: read(&kept.accounts.observed),
            recorded: read(&kept.accounts.recorded),
        };
        self.endings.get(key).map(accounts).unwrap_or_default()
    }

    /// The pods that the facts under this key can be about.
    pub fn sharing(&self, shared_key: &Key) -> Vec<Key> {
        let hash = self.hasher.hash_one(shared_key);
        let from_first = self.by_shared_key.range((hash, Key::new("", ""))..);
        from_first.take_while(|(other, _)| *other == hash).map(|(_, key)| key.clone()).collect()
    }

    pub fn keep(
        &mut self,
        key: Key,
        accounts: StoredAccounts,
        combined: &Ending,
        state: PodState,
        is_routine: bool,
    ) {
        self.remove(&key);
        self.sequence += 1;
        let size = ENTRY_OVERHEAD
            + accounts.observed.iter().chain(&accounts.recorded).map(|json| json.len()).sum::<usize>();
        let kept = Kept {
            accounts,
            shared_keys: shared_keys(combined).map(|key| key.map(|key| self.hasher.hash_one(key))),
            sequence: self.sequence,
            state,
        };
        self.by_shared_key.extend(kept.shared_keys.iter().flatten().map(|&hash| (hash, key.clone())));
        self.routine.extend(is_routine.then(|| (self.sequence, key.clone())));
        self.endings.insert(key, kept, (state as i64, self.sequence), size);
        while (self.endings.has_surplus() || self.routine.len() > self.routine_limit)
            && let Some((_, oldest)) = self.routine.pop_first()
        {
            self.remove(&oldest);
        }
        while let Some((key, kept)) = self.endings.pop_surplus() {
            self.unlist(&key, &kept);
        }
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(kept) = self.endings.remove(key) {
            self.unlist(key, &kept);
        }
    }

    fn unlist(&mut self, key: &Key, kept: &Kept) {
        self.routine.remove(&kept.sequence);
        for &hash in kept.shared_keys.iter().flatten() {
            self.by_shared_key.remove(&(hash, key.clone()));
        }
    }
}

/// The keys of the facts that a pod shares with others: its Job's, once it is deleted its name's, and
/// once it is interrupted its node's.
pub fn shared_keys(ending: &Ending) -> [Option<Key>; 3] {
    let (spec, namespace) = (ending.spec(), ending.namespace());
    let job = spec.owner.as_ref().filter(|owner| owner.kind == "Job");
    [
        job.map(|job| shared::key_of_job(namespace, &job.uid)),
        ending.timeline().deleted_at().map(|_| shared::key_of_pod_name(namespace, &spec.pod.name)),
        node_to_ask_about(spec).map(shared::key_of_node),
    ]
}
