//! `--watch`: tells of each pod whose work ends, and again if its answer changes.

use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;

use crate::ending::{Ending, FairMap};

const POD_LIMIT: usize = 100_000;

/// Prints one ending.
pub type Announce = Box<dyn FnMut(&Ending) + Send>;

pub struct Announcer {
    /// `None` until the first lists have been read, since what they show is not news.
    pub announce: Option<Announce>,
    /// The hash of each pod's latest answer.
    answers: FairMap<u64>,
    hasher: RandomState,
}

impl Default for Announcer {
    fn default() -> Self {
        Self { announce: None, answers: FairMap::new(POD_LIMIT), hasher: RandomState::new() }
    }
}

impl Announcer {
    /// Remembers a pod's answer, and announces it if it has changed.
    pub fn observe(&mut self, ending: &Ending) {
        let (key, spec) = (ending.key(), ending.spec());
        let answer = self.hasher.hash_one((<&str>::from(spec.cause), &spec.detail, spec.exit_code));
        let before = self.answers.remove(&key);
        let ended = spec.ended_at.map_or(i64::MAX, Timestamp::as_second);
        self.answers.put(key, answer, (ended, 0), 1);
        if let Some(announce) = self.announce.as_mut().filter(|_| before != Some(answer)) {
            announce(ending);
        }
    }
}
