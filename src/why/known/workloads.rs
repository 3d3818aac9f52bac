//! Every owner that has been read, but for Jobs, and who owns what.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;

use super::{
    owners::{CronJob, OwnerStatus},
    replicas::Replicas,
};
use crate::{cause::NAME_LIMIT, ending::Key, pod::Metadata, text::printable};

const WORKLOAD_LIMIT: usize = 100_000;
/// Twice the pods that Kubernetes supports in one cluster.
const OWNED_LIMIT: usize = 300_000;
/// How many owners of one object count, and through how many objects they are followed.
const OWNER_LIMIT: usize = 8;
const DEPTH_LIMIT: usize = 8;
/// How many kinds of owner are read for one question.
const KIND_LIMIT: usize = 32;

pub struct Workload {
    pub status: Status,
    pub created_at: Option<Timestamp>,
    pub exists: bool,
    pub is_in_list: bool,
}

pub enum Status {
    Replicas(Replicas),
    CronJob(CronJob),
    Custom(OwnerStatus),
}

#[derive(Default)]
pub struct Workloads {
    by_name: BTreeMap<Key, Workload>,
    owners: HashMap<Key, Vec<Key>>,
    kinds: HashSet<(String, String)>,
    /// The API group and the kind of owners that have been named, and not yet read.
    pub new_kinds: Vec<(String, String)>,
    pub has_overflowed: bool,
}

pub fn key_of(namespace: &str, kind: &str, name: &str) -> Key {
    let [namespace, kind, name] = [namespace, kind, name].map(|text| printable(text, NAME_LIMIT));
    Key::new(&namespace, &format!("{kind}/{name}"))
}

pub fn kind_and_name(key: &Key) -> (&str, &str) {
    key.name().split_once('/').unwrap_or_default()
}

impl Workloads {
    pub fn observe(&mut self, kind: &str, metadata: &Metadata, mut status: Status, exists: bool) {
        let key = key_of(&metadata.namespace, kind, &metadata.name);
        match (self.by_name.get(&key).map(|known| &known.status), &mut status) {
            (None, _) if self.by_name.len() >= WORKLOAD_LIMIT => return self.has_overflowed = true,
            (Some(Status::Replicas(before)), Status::Replicas(now)) => {
                now.was_done |= before.was_done && before.generation == now.generation
            }
            _ => {}
        }
        self.by_name.insert(
            key,
            Workload { status, created_at: metadata.creation_timestamp.time(), exists, is_in_list: true },
        );
    }

    pub fn get(&self, key: &Key) -> Option<&Workload> {
        self.by_name.get(key)
    }

    pub fn entry(&self, key: &Key) -> Option<(&Key, &Workload)> {
        self.by_name.get_key_value(key)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Key, &Workload)> {
        self.by_name.iter()
    }

    pub fn of_kind_mut(&mut self, kind: &str) -> impl Iterator<Item = &mut Workload> {
        self.by_name
            .iter_mut()
            .filter(move |(key, _)| kind_and_name(key).0 == kind)
            .map(|(_, workload)| workload)
    }

    /// Notes the owners of an object.
    pub fn link_all(&mut self, kind: &str, object: &Metadata) {
        for owner in object.owners() {
            self.link(key_of(&object.namespace, kind, &object.name), &owner.kind, &owner.name);
        }
    }

    pub fn link(&mut self, object: Key, kind: &str, name: &str) {
        if self.owners.len() >= OWNED_LIMIT && !self.owners.contains_key(&object) {
            return self.has_overflowed = true;
        }
        let owner = key_of(object.namespace(), kind, name);
        let owners = self.owners.entry(object).or_default();
        if !owners.contains(&owner) && owners.len() < OWNER_LIMIT {
            owners.push(owner);
        }
    }

    /// Notes a kind of owner, so that it is read.
    pub fn want_kind(&mut self, api_version: &str, kind: &str) {
        let group = api_version.rsplit_once('/').unwrap_or_default().0;
        let kind = (printable(group, NAME_LIMIT), printable(kind, NAME_LIMIT));
        if !group.is_empty() && self.kinds.len() < KIND_LIMIT && self.kinds.insert(kind.clone()) {
            self.new_kinds.push(kind);
        }
    }

    /// The owners of an object, their owners, and so on. The nearest are first.
    pub fn above(&self, object: &Key) -> Vec<&Key> {
        let mut found: Vec<_> = self.owners.get(object).into_iter().flatten().collect();
        for place in 0..OWNER_LIMIT * DEPTH_LIMIT {
            let Some(&next) = found.get(place) else { break };
            for owner in self.owners.get(next).into_iter().flatten() {
                if !found.contains(&owner) {
                    found.push(owner);
                }
            }
        }
        found
    }
}
