//! When a runtime with no events is asked for its exited containers.
//!
//! Ten lists a second take CRI-O from 1% of a core to about 6%. But its monitor, conmon, writes each exit
//! to a file in the directory `exits` beside the socket, and CRI-O removes that file once it has taken note.
//! So while that directory does not change, there is nothing to ask about.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

/// Lists go on at this pace, for an exit that leaves no file and for containers that are removed.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// After a change, each pause is this many times the one before.
const SLOWDOWN: u32 = 4;

pub struct Polls {
    pub interval: Duration,
    exits: Option<PathBuf>,
    changed_at: Option<SystemTime>,
    /// An exit came with no change, so the runtime may use another directory. Its next change ends the doubt.
    is_doubted: bool,
    pause: Duration,
    due_at: Instant,
}

impl Polls {
    /// With no directory of exits, a list is due at every interval.
    pub fn new(interval: Duration, exits: Option<PathBuf>) -> Self {
        let (pause, due_at) = (Duration::ZERO, Instant::now());
        Self { interval, exits, changed_at: None, is_doubted: false, pause, due_at }
    }

    /// Called at every interval.
    pub fn is_due(&mut self, now: Instant) -> bool {
        let changed_at = self.exits.as_deref().and_then(modified_at);
        if std::mem::replace(&mut self.changed_at, changed_at) != changed_at {
            self.is_doubted = false;
            self.pause = Duration::ZERO;
        } else if changed_at.is_some() && !self.is_doubted && now < self.due_at {
            return false;
        }
        self.pause = (self.pause * SLOWDOWN).max(self.interval).min(LONGEST_PAUSE);
        self.due_at = now + self.pause;
        true
    }

    /// The latest list had an exit that no earlier one had.
    pub fn found_exit(&mut self) {
        self.is_doubted |= self.pause == LONGEST_PAUSE;
    }
}

fn modified_at(directory: &Path) -> Option<SystemTime> {
    directory.metadata().and_then(|metadata| metadata.modified()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_millis(100);

    /// At which of these ticks a list is due.
    fn lists(polls: &mut Polls, start: Instant, ticks: std::ops::Range<u32>) -> Vec<u32> {
        ticks.filter(|&tick| polls.is_due(start + INTERVAL * tick)).collect()
    }

    #[test]
    fn lists_slow_down_until_the_directory_changes_and_not_after_an_exit_that_it_missed() {
        let (exits, start) = (tempfile::tempdir().unwrap(), Instant::now());
        let change = |second| {
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            std::fs::File::open(exits.path()).unwrap().set_modified(time).unwrap();
        };
        let mut polls = Polls::new(INTERVAL, Some(exits.path().to_owned()));
        assert_eq!(lists(&mut polls, start, 0..50), [0, 1, 5, 21, 41]);
        change(1);
        assert_eq!(lists(&mut polls, start, 50..52), [50, 51]);
        polls.found_exit();
        assert_eq!(lists(&mut polls, start, 52..80), [55, 71]);
        polls.found_exit();
        assert_eq!(lists(&mut polls, start, 80..83), [80, 81, 82]);
        change(2);
        assert_eq!(lists(&mut polls, start, 83..90), [83, 84, 88]);
    }

    #[test]
    fn with_no_directory_every_tick_has_a_list() {
        for exits in [None, Some(PathBuf::from("/no/such/directory"))] {
            assert_eq!(lists(&mut Polls::new(INTERVAL, exits), Instant::now(), 0..30).len(), 30);
        }
    }
}
