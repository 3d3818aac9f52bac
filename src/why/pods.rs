//! What `why` keeps of each pod: its ending, and what only a live pod or its owner's Events show.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{deleters::Deleters, live::LiveState};
use crate::{
    api::StatedReason,
    ending::{Ending, FairMap, Key, Tracker, TrackerOptions},
};

/// Bytes of endings: about 40,000 pods.
const CAPACITY: usize = 64 << 20;
/// Bytes of Events that come before their pods, as they can in a file.
const EVENT_CAPACITY: usize = 64 << 20;
/// Bytes of what holds up live pods.
const LIVE_CAPACITY: usize = 16 << 20;
const OBSTACLE_LIMIT: usize = 10_000;

/// One pod, as an answer shows it.
#[derive(Clone)]
pub struct Attempt {
    pub ending: Ending,
    /// The pod is still in the cluster, or in the last state that a file has.
    pub exists: bool,
    pub live: LiveState,
}

pub struct Pods {
    pub tracker: Tracker,
    pub deleters: Deleters,
    /// The pods of the question whose work goes on, each with the UID of its owner.
    pub working: BTreeMap<Key, Option<String>>,
    live: FairMap<LiveState>,
    obstacles: FairMap<StatedReason>,
}

impl Pods {
    pub fn new(selector: String) -> Self {
        let options = TrackerOptions {
            capacity: CAPACITY,
            event_capacity: EVENT_CAPACITY,
            keep_all: true,
            forget_successes: false,
            selector,
        };
        Self {
            tracker: Tracker::new(options),
            deleters: Deleters::new(),
            working: BTreeMap::new(),
            live: FairMap::new(LIVE_CAPACITY),
            obstacles: FairMap::new(OBSTACLE_LIMIT),
        }
    }

    pub fn set_live_state(&mut self, key: Key, live: LiveState) {
        self.live.remove(&key);
        if live != LiveState::default() {
            let size = key.name().len() + live.size() + 300;
            self.live.put(key, live, (0, 0), size);
        }
    }

    /// Keeps a pod's latest Event about why it is not ready, or does not stop.
    pub fn add_obstacle(&mut self, key: Key, event: StatedReason) {
        let time = event.latest_time();
        if self.obstacles.get(&key).is_none_or(|known| known.latest_time() <= time) {
            self.obstacles.put(key, event, (time.map_or(0, Timestamp::as_second), 0), 1);
        }
    }

    pub fn attempt(&self, key: &Key) -> Option<Attempt> {
        let ending = self.tracker.ending(key)?;
        let mut live = self.live.get(key).cloned().unwrap_or_default();
        live.obstacle = self.obstacles.get(key).cloned();
        live.deleted_by = self.deleters.of(&ending);
        Some(Attempt { ending, exists: self.tracker.exists(key), live })
    }
}
