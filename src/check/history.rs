//! The last known state of each pod, and what each step makes of it.

use std::collections::{HashMap, VecDeque};

use super::{
    output::Gap,
    replay::replay,
    step::{Change, Step},
};
use crate::pod::Object;

/// A pod that seems to be gone can be seen again: in its last watch event, or because a finalizer
/// holds it. These are the bytes that are kept of such pods.
const GONE_CAPACITY: usize = 1 << 20;

#[derive(Default)]
pub struct History {
    pods: HashMap<(String, String), Known>,
    gone: VecDeque<((String, String), usize)>,
    gone_bytes: usize,
}

struct Known {
    json: String,
    uid: String,
    version: Option<u64>,
    /// When the call ended that this state is from, if it is from an audit log.
    logged_at: Option<i64>,
    /// It was worked out from requests.
    is_replayed: bool,
    is_first: bool,
    may_be_gone: bool,
}

/// What there is to judge after a step.
pub enum ToJudge {
    Nothing,
    First(String),
    /// The pod before and after.
    Change(String, String),
    Unjudged(Gap),
}

impl History {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn take(&mut self, step: Step) -> ToJudge {
        let known = self.pods.remove(&step.pod);
        let logged_at = step.times.map(|(ended, _)| ended);
        let Change::Whole(json, may_be_gone) = step.change else { return self.take_request(known, step) };
        let mut known = known.filter(|known| known.uid == step.uid || known.uid.is_empty());
        let began = step.times.map(|(_, began)| began);
        let is_older = |known: &mut Known| match known.is_replayed {
            // A call that overlapped the last write may not show it.
            true => step.writer.is_none() && began <= known.logged_at,
            false => step.version.is_some() && step.version < known.version,
        };
        if let Some(mut newer) = known.take_if(is_older) {
            let to_judge = if newer.is_replayed {
                if is_deleting(&json) {
                    newer.json = replay(&newer.json, &Change::Deletion).unwrap_or(newer.json);
                }
                ToJudge::Nothing
            } else if std::mem::take(&mut newer.is_first) {
                ToJudge::Change(json, newer.json.clone())
            } else {
                ToJudge::Unjudged(Gap::OutOfOrder)
            };
            self.pods.insert(step.pod, newer);
            return to_judge;
        }
        if may_be_gone && !known.as_ref().is_some_and(|known| known.may_be_gone) {
            self.forget_later(step.pod.clone(), json.len());
        }
        let is_first = known.is_none();
        self.pods.insert(
            step.pod,
            Known {
                json: json.clone(),
                uid: step.uid,
                version: step.version,
                logged_at,
                is_replayed: false,
                is_first,
                may_be_gone,
            },
        );
        known.map_or_else(|| ToJudge::First(json.clone()), |known| ToJudge::Change(known.json, json.clone()))
    }

    /// After a write that cannot be replayed, nothing is known of the pod until it is seen whole.
    fn take_request(&mut self, known: Option<Known>, step: Step) -> ToJudge {
        // A pod from another kind of file may be later than the log.
        let known = known.filter(|known| known.logged_at.is_some());
        let replayed = known.and_then(|known| Some((replay(&known.json, &step.change)?, known)));
        let Some((json, before)) = replayed else {
            return match step.change {
                Change::Unknown => ToJudge::Unjudged(Gap::NoBody),
                Change::Patch(_) | Change::Update(_) => ToJudge::Unjudged(Gap::NoEarlierPod),
                Change::Whole(..) | Change::Deletion | Change::Eviction | Change::JobFinalizerRemoval => {
                    ToJudge::Nothing
                }
            };
        };
        let logged_at = step.times.map(|(ended, _)| ended);
        self.pods.insert(
            step.pod,
            Known { json: json.clone(), logged_at, is_replayed: true, is_first: false, ..before },
        );
        if step.writer.is_some() { ToJudge::Change(before.json, json) } else { ToJudge::Nothing }
    }

    fn forget_later(&mut self, pod: (String, String), size: usize) {
        self.gone_bytes += size;
        self.gone.push_back((pod, size));
        while self.gone_bytes > GONE_CAPACITY
            && let Some((oldest, size)) = self.gone.pop_front()
        {
            self.gone_bytes -= size;
            // Its name may be another pod's by now.
            if self.pods.get(&oldest).is_some_and(|known| known.may_be_gone) {
                self.pods.remove(&oldest);
            }
        }
    }
}

fn is_deleting(json: &str) -> bool {
    serde_json::from_str::<Object>(json).is_ok_and(|pod| pod.metadata.is_deleting())
}
