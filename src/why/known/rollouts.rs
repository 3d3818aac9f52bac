//! How a Deployment has scaled its ReplicaSets.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use crate::{
    api::StatedReason,
    cause::NAME_LIMIT,
    ending::{FairMap, InvolvedObject, Key},
    text::printable,
};

/// ReplicaSets and scalings, of all Deployments together.
const CAPACITY: usize = 100_000;
/// One Deployment keeps this many of its latest ReplicaSets, and as many scalings.
const HISTORY_LIMIT: usize = 64;

#[derive(Deserialize)]
pub struct ReplicaSet {
    metadata: ObjectMeta,
}

#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub scalings: Vec<Scaling>,
    pub sets: Vec<Revisions>,
}

/// What an Event such as "Scaled down replica set web-5d4f from 2 to 1" says.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Scaling {
    pub time: Timestamp,
    pub set: String,
    pub is_up: bool,
    pub replicas: u32,
}

/// A ReplicaSet gets a new revision whenever its Deployment returns to it.
pub struct Revisions {
    pub set: String,
    pub first: u64,
    pub latest: u64,
}

pub struct Rollouts(FairMap<History>);

impl Default for Rollouts {
    fn default() -> Self {
        Self(FairMap::new(CAPACITY))
    }
}

impl Rollouts {
    pub fn observe_event(&mut self, deployment: &InvolvedObject, event: &StatedReason) {
        let words: Vec<_> = event.message.iter().flat_map(|message| message.split(' ')).collect();
        let ["Scaled", direction, "replica", "set", set, rest @ ..] = &words[..] else { return };
        // Releases differ in whether "from 2" comes before "to 1", after it, or not at all.
        let Some(replicas) =
            rest.chunks(2).find_map(|pair| pair.strip_prefix(&["to"])?.first()?.parse().ok())
        else {
            return;
        };
        self.change(Key::new(deployment.namespace, deployment.name), |history| {
            let scaling =
                |time| Scaling { time, set: (*set).to_owned(), is_up: *direction == "up", replicas };
            history.scalings.extend(event.time.into_iter().chain(event.last_time).map(scaling));
            history.scalings.sort();
            history.scalings.dedup();
            history.scalings.drain(..history.scalings.len().saturating_sub(HISTORY_LIMIT));
        });
    }

    pub fn observe_replica_set(&mut self, ReplicaSet { metadata }: &ReplicaSet) {
        let annotation =
            |key: &str| metadata.annotations.as_ref()?.get(&format!("deployment.kubernetes.io/{key}"));
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.kind == "Deployment");
        let latest = annotation("revision").and_then(|revision| revision.parse().ok());
        let (Some(owner), Some(latest), Some(set)) = (owner, latest, &metadata.name) else { return };
        let first =
            annotation("revision-history").and_then(|earlier| earlier.split(',').next()?.parse().ok());
        let deployment =
            Key::new(metadata.namespace.as_deref().unwrap_or_default(), &printable(&owner.name, NAME_LIMIT));
        self.change(deployment, |history| {
            history.sets.retain(|known| known.set != *set);
            history.sets.push(Revisions {
                set: printable(set, NAME_LIMIT),
                first: first.unwrap_or(latest),
                latest,
            });
            history.sets.sort_by_key(|known| known.latest);
            history.sets.drain(..history.sets.len().saturating_sub(HISTORY_LIMIT));
        });
    }

    pub fn get(&self, deployment: &Key) -> Option<&History> {
        self.0.get(deployment)
    }

    fn change(&mut self, deployment: Key, change: impl FnOnce(&mut History)) {
        let mut history = self.0.remove(&deployment).unwrap_or_default();
        change(&mut history);
        let priority = (history.scalings.last().map_or(0, |scaling| scaling.time.as_second()), 0);
        let size = 1 + history.scalings.len() + history.sets.len();
        self.0.put(deployment, history, priority, size);
    }
}
