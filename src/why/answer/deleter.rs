//! Who deleted a pod, as its owners' Events and the audit log tell.
//!
//! A ReplicaSet says "Deleted pod: web-5d4f-x7k2p" in a rollout and in a scale-down alike. In a rollout,
//! another ReplicaSet takes its place, and in a `rollout undo` that one is the older of the two. The undo
//! of a rollout that never got anywhere scales nothing up, since the older ReplicaSet still has its pods.

use jiff::{SignedDuration, Timestamp};

use crate::{
    api::Cause,
    ending::{Ending, Key},
    saved::Removal,
    why::known::{
        Known,
        rollouts::{History, Scaling},
    },
};

/// A StatefulSet's pod gets its name again, so an Event must be of about the time of the deletion.
const EVENT_DELAY: SignedDuration = SignedDuration::from_secs(60);
/// A rollout scales the old ReplicaSet down when a new pod is ready, which can take this long.
const ROLLOUT_STEP: SignedDuration = SignedDuration::from_mins(10);
/// With the strategy Recreate, the new ReplicaSet follows when the old pods have stopped.
const RECREATION: SignedDuration = SignedDuration::from_mins(1);
/// Pods are deleted this soon after their ReplicaSet was scaled down, or their Job was deleted.
const DELETION_DELAY: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deleter<'a> {
    /// It replaced the pod's Job with the next run.
    CronJob(&'a str),
    Deployment(String, Purpose<'a>),
    Owner {
        kind: String,
        name: String,
    },
    User(&'a str, Removal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose<'a> {
    ScaleDown,
    Rollout,
    /// Back to this ReplicaSet.
    Undo(&'a str),
    /// The Deployment's Events have expired.
    Unknown,
}

pub(super) fn of<'a>(known: &'a Known, ending: &Ending, exists: bool) -> Vec<Deleter<'a>> {
    let user = known.audit_log.deleter_of(ending, exists).map(|call| Deleter::User(&call.user, call.verb));
    controller(known, ending).into_iter().chain(user).collect()
}

fn controller<'a>(known: &'a Known, ending: &Ending) -> Option<Deleter<'a>> {
    let (spec, key) = (ending.spec(), |name: &str| Key::new(ending.namespace(), name));
    let (owner, deleted) = (spec.owner.as_ref()?, ending.timeline().deleted_at()?);
    let deleter_of = |name: &str| {
        let (deleter, time) = known.events.deletions.get(&key(name))?;
        (time.duration_since(deleted).abs() <= EVENT_DELAY).then_some((&**deleter, *time))
    };
    // A Job's own reasons are part of the cause.
    if owner.kind == "Job" {
        let was_at_work = !ending.work_has_ended() || (spec.cause == Cause::Deleted && spec.detail.is_none());
        // A Job's pods are deleted after it. One that was deleted before did not go with it.
        let went_with_job = |(_, time): &(_, Timestamp)| time.duration_since(deleted) <= DELETION_DELAY;
        return deleter_of(&owner.name)
            .filter(|it| was_at_work && went_with_job(it))
            .map(|(name, _)| Deleter::CronJob(name));
    }
    deleter_of(&format!("{}/{}", owner.uid, spec.pod.name))?;
    let Some(deployment) = ending.workload().filter(|workload| workload.kind == "Deployment") else {
        return Some(Deleter::Owner { kind: owner.kind.clone(), name: owner.name.clone() });
    };
    let history = known.rollouts.get(&key(&deployment.name));
    let purpose = history.map_or(Purpose::Unknown, |history| history.purpose(&owner.name, deleted));
    Some(Deleter::Deployment(deployment.name, purpose))
}

impl History {
    /// Why a pod of this ReplicaSet was deleted at this time.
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
