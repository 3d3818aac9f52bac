//! Why a Deployment scaled one of its ReplicaSets down, and whether its rollout has stalled.
//!
//! A ReplicaSet says "Deleted pod: web-5d4f-x7k2p" in a rollout and in a scale-down alike. In a rollout,
//! another ReplicaSet takes its place, and in a `rollout undo` that one is the older of the two. The undo
//! of a rollout that never got anywhere scales nothing up, since the older ReplicaSet still has its pods.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use crate::{
    api::StatedReason,
    cause::{MESSAGE_LIMIT, NAME_LIMIT},
    ending::{FairMap, InvolvedObject, Key},
    pod::{Condition, List, Metadata},
    text::printable,
};

/// ReplicaSets and scalings, of all Deployments together.
const CAPACITY: usize = 100_000;
/// The same, of each kind, for one Deployment. The latest are kept.
const HISTORY_LIMIT: usize = 64;
/// A rollout scales the old ReplicaSet down when a new pod is ready, which can take this long.
const ROLLOUT_STEP: SignedDuration = SignedDuration::from_mins(10);
/// With the strategy Recreate, the new ReplicaSet follows when the old pods have stopped.
const RECREATION: SignedDuration = SignedDuration::from_mins(1);
/// A ReplicaSet deletes its pods as soon as it has been scaled down.
const DELETION_DELAY: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Deployment<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    status: DeploymentStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeploymentStatus<'a> {
    #[serde(borrow)]
    conditions: List<Condition<'a>>,
}

#[derive(Deserialize)]
pub struct ReplicaSet {
    metadata: ObjectMeta,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Purpose<'a> {
    ScaleDown,
    Rollout,
    /// Back to this ReplicaSet.
    Undo(&'a str),
    /// The Deployment's Events have expired.
    Unknown,
}

#[derive(Default)]
struct History {
    /// Oldest first.
    scalings: Vec<Scaling>,
    sets: Vec<Revisions>,
    /// The message of the condition with the reason `ProgressDeadlineExceeded`.
    stall: Option<String>,
}

/// What an Event such as "Scaled down replica set web-5d4f from 2 to 1" says.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Scaling {
    time: Timestamp,
    set: String,
    is_up: bool,
    replicas: u32,
}

/// A ReplicaSet gets a new revision whenever its Deployment returns to it.
struct Revisions {
    set: String,
    first: u64,
    latest: u64,
}

pub struct Rollouts(FairMap<History>);

impl Rollouts {
    pub fn new() -> Self {
        Self(FairMap::new(CAPACITY))
    }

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

    pub fn observe_deployment(&mut self, Deployment { metadata, status }: &Deployment) {
        let stall = status.conditions.iter().find(|condition| condition.reason == "ProgressDeadlineExceeded");
        self.change(Key::new(&metadata.namespace, &metadata.name), |history| {
            history.stall = stall.map(|condition| printable(&condition.message, MESSAGE_LIMIT));
        });
    }

    /// The Deployments that are past their `progressDeadlineSeconds`, each with its controller's message.
    pub fn stalled(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.0.iter().filter_map(|(deployment, history)| Some((deployment, history.stall.as_deref()?)))
    }

    /// Why a pod of this ReplicaSet was deleted at this time.
    pub fn purpose(&self, deployment: &Key, set: &str, deleted: Timestamp) -> Purpose<'_> {
        self.0.get(deployment).map_or(Purpose::Unknown, |history| history.purpose(set, deleted))
    }

    fn change(&mut self, deployment: Key, change: impl FnOnce(&mut History)) {
        let mut history = self.0.remove(&deployment).unwrap_or_default();
        change(&mut history);
        let priority = (history.scalings.last().map_or(0, |scaling| scaling.time.as_second()), 0);
        let size = 1 + history.scalings.len() + history.sets.len();
        self.0.put(deployment, history, priority, size);
    }
}

impl History {
    fn purpose(&self, set: &str, deleted: Timestamp) -> Purpose<'_> {
        let age = |scaling: &Scaling| deleted.duration_since(scaling.time);
        let ups = || self.scalings.iter().filter(|scaling| scaling.is_up);
        let last_up = ups().rfind(|scaling| age(scaling) >= SignedDuration::ZERO);
        let was_emptied = (self.scalings.iter()).any(|scaling| {
            scaling.set == set && scaling.replicas == 0 && age(scaling).abs() <= DELETION_DELAY
        });
        // Of two scalings in one second, the order is not known.
        let is_rollout_step = |scaling: &&Scaling| {
            scaling.set != set
                && last_up.is_some_and(|last| last.time == scaling.time)
                && age(scaling) <= ROLLOUT_STEP
        };
        let is_recreation = |scaling: &&Scaling| {
            scaling.set != set && (-RECREATION..SignedDuration::ZERO).contains(&age(scaling))
        };
        let successor = match ups().rfind(is_rollout_step) {
            Some(scaling) => Some(&*scaling.set),
            None if was_emptied || last_up.is_none() => {
                let scaled_up = ups().find(is_recreation).map(|scaling| &*scaling.set);
                scaled_up.or_else(|| self.remaining(set, deleted).filter(|_| was_emptied))
            }
            None => None,
        };
        match successor {
            Some(other) if self.is_older(other, set) => Purpose::Undo(other),
            Some(_) => Purpose::Rollout,
            None if last_up.is_some_and(|scaling| scaling.set == set) => Purpose::ScaleDown,
            None => Purpose::Unknown,
        }
    }

    /// The ReplicaSet that went on when this one had been scaled down to nothing.
    fn remaining(&self, set: &str, time: Timestamp) -> Option<&str> {
        let last_scaled = self.scalings.iter().rfind(|scaling| scaling.set != set && scaling.time <= time);
        match last_scaled {
            Some(scaling) => (scaling.replicas > 0).then_some(&scaling.set),
            None => self.sets.last().map(|current| &*current.set).filter(|current| *current != set),
        }
    }

    fn is_older(&self, one: &str, other: &str) -> bool {
        let first_revision =
            |set: &str| self.sets.iter().find(|known| known.set == set).map(|known| known.first);
        if let Some((one, other)) = first_revision(one).zip(first_revision(other)) {
            return one < other;
        }
        // A ReplicaSet whose first known scaling is down had its pods before any of these Events.
        let first_scaling = |set: &str| {
            self.scalings.iter().find(|scaling| scaling.set == set).map(|first| (first.is_up, first.time))
        };
        first_scaling(one).zip(first_scaling(other)).is_some_and(|(one, other)| other.0 && one < other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deletion_is_put_down_to_the_scaling_around_it() {
        use Purpose::*;
        let rolled_out = [(0, "up old 1"), (100, "up new 1"), (110, "down old 0")];
        let undone = [&rolled_out[..], &[(200, "up old 1"), (210, "down new 0")]].concat();
        let stalled_and_undone = [(0, "up old 1"), (100, "up new 1"), (200, "down new 0")];
        let undone_next_day = [(200, "up old 1"), (210, "down new 0")];
        let no_sets: &[(&str, u64, u64)] = &[];
        let after_undo: &[_] = &[("new", 2, 2), ("old", 1, 3)];
        for (events, sets, pod, expected) in [
            (&rolled_out[..], no_sets, ("old", 110), Rollout),
            (&undone, no_sets, ("old", 110), Rollout),
            (&undone, after_undo, ("old", 110), Rollout),
            (&undone, no_sets, ("new", 210), Undo("old")),
            (&stalled_and_undone, no_sets, ("new", 200), Undo("old")),
            (&stalled_and_undone[1..], after_undo, ("new", 200), Undo("old")),
            (&undone_next_day, after_undo, ("new", 210), Undo("old")),
            (&[(0, "up old 3"), (100, "down old 1"), (130, "up new 1")], no_sets, ("old", 100), ScaleDown),
            (&[(0, "up old 1"), (100, "down old 0")], &[("old", 1, 1)], ("old", 100), ScaleDown),
            (&[(0, "up old 1"), (100, "down old 0"), (130, "up new 1")], no_sets, ("old", 100), Rollout),
            (&[(100, "down old 1")], no_sets, ("old", 100), Unknown),
        ] {
            let at = |second: i64| Timestamp::from_second(1_000_000 + second).unwrap();
            let scaling = |&(second, words): &(i64, &str)| {
                let [direction, set, replicas] = words.split(' ').collect::<Vec<_>>()[..] else {
                    unreachable!()
                };
                Scaling {
                    time: at(second),
                    set: set.into(),
                    is_up: direction == "up",
                    replicas: replicas.parse().unwrap(),
                }
            };
            let history = History {
                scalings: events.iter().map(scaling).collect(),
                sets: sets
                    .iter()
                    .map(|&(set, first, latest)| Revisions { set: set.into(), first, latest })
                    .collect(),
                stall: None,
            };
            assert_eq!(history.purpose(pod.0, at(pod.1)), expected, "{events:?} {pod:?}");
        }
    }
}
