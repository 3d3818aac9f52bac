//! Which controller deleted a pod, as its owner's Events tell.
//!
//! A ReplicaSet says "Deleted pod: web-5d4f-x7k2p" in a rollout and in a scale-down alike. Only its
//! Deployment tells them apart, by scaling another ReplicaSet up at about the same time.

use jiff::{SignedDuration, Timestamp};

use crate::{
    api::StatedReason,
    ending::{Ending, FairMap, InvolvedObject, Key},
};

const CAPACITY: usize = 20_000;
/// A rollout scales the old ReplicaSet down when a new pod is ready, which can take this long.
const ROLLOUT_STEP: SignedDuration = SignedDuration::from_mins(10);
/// With the strategy Recreate, the new ReplicaSet follows when the old pods have stopped.
const RECREATION: SignedDuration = SignedDuration::from_mins(1);
/// A StatefulSet's pod gets its name again, so an Event must be of about the time of the deletion.
const EVENT_DELAY: SignedDuration = SignedDuration::from_secs(60);

pub struct Deleters {
    /// By the owner's UID and the pod's name.
    deletions: FairMap<Timestamp>,
    /// By Deployment: the ReplicaSet that it last scaled up, and when.
    scale_ups: FairMap<(String, Timestamp)>,
}

impl Deleters {
    pub fn new() -> Self {
        Self { deletions: FairMap::new(CAPACITY), scale_ups: FairMap::new(CAPACITY) }
    }

    pub fn observe(&mut self, object: &InvolvedObject, event: &StatedReason) {
        let Some((message, time)) = event.message.as_deref().zip(event.latest_time()) else { return };
        let word_after = |start: &str| message.strip_prefix(start)?.split(' ').next();
        let priority = (time.as_second(), 0);
        if event.reason == "SuccessfulDelete"
            && let Some(pod) =
                ["Deleted pod: ", "delete Pod ", "Delete Pod "].into_iter().find_map(word_after)
        {
            let key = Key::new(object.namespace, &format!("{}/{pod}", object.uid));
            self.deletions.put(key, time, priority, 1);
        } else if let Some(set) = word_after("Scaled up replica set ").filter(|_| object.kind == "Deployment")
        {
            let key = Key::new(object.namespace, object.name);
            if self.scale_ups.get(&key).is_none_or(|(_, known)| *known <= time) {
                self.scale_ups.put(key, (set.to_owned(), time), priority, 1);
            }
        }
    }

    /// A sentence, if the pod's owner says that it deleted the pod.
    pub fn of(&self, ending: &Ending) -> Option<String> {
        let spec = ending.spec();
        let deleted = ending.timeline().deleted_at()?;
        // A Job's reasons are part of the cause.
        let owner = spec.owner.as_ref().filter(|owner| owner.kind != "Job")?;
        let key = ending.key();
        let said =
            self.deletions.get(&Key::new(key.namespace(), &format!("{}/{}", owner.uid, spec.pod.name)))?;
        if said.duration_since(deleted).abs() > EVENT_DELAY {
            return None;
        }
        let Some(deployment) = ending.workload().filter(|workload| workload.kind == "Deployment") else {
            return Some(format!("{} {} deleted it.", owner.kind, owner.name));
        };
        let scale_up = self.scale_ups.get(&Key::new(key.namespace(), &deployment.name));
        let purpose = match scale_up {
            Some((set, _)) if *set == owner.name => " to scale down",
            Some((_, time)) if (-RECREATION..=ROLLOUT_STEP).contains(&deleted.duration_since(*time)) => {
                " in a rollout"
            }
            // Its Events have expired, or a later rollout hides what came before.
            _ => " to scale down, or in a rollout",
        };
        Some(format!("Deployment {} deleted it{purpose}.", deployment.name))
    }
}
