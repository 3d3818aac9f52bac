//! Decides, from what the runtime says, which container to ask about and how each one ended. It does
//! no I/O and reads no clock.
//!
//! A container is killed for its memory. containerd sends an event for the kill and one for the exit,
//! in either order. The exit's has the code, but neither the pod nor the reason. CRI has those, but
//! goes on saying "running" for up to a second, and the kubelet may remove the container before that
//! is over. So each account is kept as it comes, and `Tracked::conclusion` says when they are enough.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use super::container::{Answer, Change, Container, Event, Listed, ProcessExit, State};
use crate::pod::OOM_KILLED;

/// How long CRI gets to show an exit. The kubelet's write that loses it can come after 1.8 s.
const CRI_LAG: Duration = Duration::from_millis(1500);
/// How long the event of an exit gets, once CRI has shown a code that only an event can confirm.
const EVENT_LAG: Duration = Duration::from_millis(1500);
/// How long the event of an OOM kill gets, after an exit that such a kill would explain.
const OOM_LAG: Duration = Duration::from_millis(200);
/// CRI learns of a container a moment after containerd. What it lacks after this is a sandbox.
const LISTING_LAG: Duration = Duration::from_secs(1);
/// A container that takes longer than this to start is left to the lists.
const LONGEST_START: Duration = Duration::from_secs(120);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const STARTING_PAUSE: Duration = Duration::from_millis(250);
/// Runtimes log each call that fails.
const FAILING_PAUSE: Duration = Duration::from_secs(30);

const SIGKILL_CODE: i32 = 137;
/// What containerd, CRI-O and Docker all say for a container whose exit they missed.
const MADE_UP_CODE: i32 = 255;

/// What has been decided about a container. Each comes at most once.
#[derive(Debug)]
pub enum Outcome {
    Exited(Box<Container>),
    /// It has exited, and the runtime's code may be made up.
    NotReal,
    /// After its exit, the runtime has removed it.
    Removed(String),
}

/// It outlasts a connection, so that a restart of the runtime repeats nothing.
#[derive(Default)]
pub struct Tracker {
    containers: HashMap<String, Tracked>,
    has_events: bool,
    outcomes: Vec<Outcome>,
}

/// All that is known of one container, or of a sandbox.
struct Tracked {
    /// When it was first heard of.
    since: Instant,
    question: Question,
    /// The latest that CRI said.
    status: Option<Box<Container>>,
    /// The first one. A shim that dies later can add a made-up one.
    event: Option<ProcessExit>,
    /// When an event or CRI first showed its exit.
    exited_since: Option<Instant>,
    was_oom_killed: bool,
    is_removed: bool,
    /// Its exit has been dealt with, and whatever else is said of that is a repeat.
    is_settled: bool,
    /// The last list lacked it. It is forgotten if the next does too.
    was_absent: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Question {
    None,
    DueAt(Instant),
    Open,
    /// An event came while it was open, so the answer may be from before that.
    Outdated,
}

impl Question {
    fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Outdated)
    }
}

/// What an answer says of whether the container is still there.
#[derive(Clone, Copy, PartialEq)]
enum Reply {
    Found,
    Missing,
    Failed,
    /// It was not found, perhaps because the question came before the latest event.
    Outdated,
}

enum Conclusion {
    NotYet,
    Exited(Box<Container>),
    NotReal,
    /// CRI never knew it, as with a sandbox.
    NoContainer,
}

impl Tracker {
    /// The questions that were open on an earlier connection get no answer.
    pub fn connected(&mut self, has_events: bool, now: Instant) {
        self.has_events = has_events;
        for tracked in self.containers.values_mut() {
            if tracked.question.is_open() {
                tracked.question = Question::DueAt(now);
            }
        }
    }

    pub fn take_event(&mut self, Event { id, change }: Event, now: Instant) {
        let tracked = self.containers.entry(id.clone()).or_insert_with(|| Tracked::new(now));
        match change {
            // A container that cannot start sends no exit, so CRI is asked until it has started.
            Change::Created => tracked.ask(now),
            Change::OutOfMemory => tracked.was_oom_killed = true,
            Change::Exited(exit) => {
                tracked.event.get_or_insert(exit);
                tracked.exited_since.get_or_insert(now);
                tracked.ask(now);
            }
            Change::Deleted if tracked.is_removed => {}
            Change::Deleted => {
                tracked.is_removed = true;
                self.outcomes.extend(tracked.is_settled.then_some(Outcome::Removed(id)));
            }
        }
    }

    /// A list must have every exited container. One that is polled has no others.
    pub fn take_list(&mut self, list: Vec<Listed>, now: Instant) {
        let listed: HashSet<_> = list.iter().map(|container| &container.id).collect();
        self.containers.retain(|id, tracked| {
            let is_absent = !listed.contains(id) && !tracked.question.is_open();
            let is_gone = std::mem::replace(&mut tracked.was_absent, is_absent) && is_absent;
            if is_gone && tracked.is_settled && !tracked.is_removed {
                self.outcomes.push(Outcome::Removed(id.clone()));
            }
            !is_gone
        });
        for Listed { id, state, .. } in list {
            let tracked = self.containers.entry(id).or_insert_with(|| Tracked::new(now));
            // A running one is asked about for its pod, in case it is gone at once when it exits.
            let is_news = tracked.status.as_ref().is_none_or(|status| status.state != state);
            if is_news && state != State::NotStarted && tracked.question == Question::None {
                tracked.ask(now);
            }
        }
    }

    pub fn take_answer(&mut self, id: String, answer: Answer, now: Instant) {
        let Some(tracked) = self.containers.get_mut(&id) else { return };
        let reply = match answer {
            Answer::Found(status) => {
                tracked.take_status(status, now);
                Reply::Found
            }
            _ if tracked.question == Question::Outdated => Reply::Outdated,
            Answer::NotFound => Reply::Missing,
            Answer::Failed => Reply::Failed,
        };
        let is_missing = reply == Reply::Missing;
        let outcome = match tracked.conclusion(is_missing, self.has_events, now) {
            Conclusion::NotYet => {
                let pause = tracked.pause(reply, self.has_events, now);
                tracked.question = pause.map_or(Question::None, |pause| Question::DueAt(now + pause));
                return;
            }
            Conclusion::Exited(container) => Some(Outcome::Exited(container)),
            Conclusion::NotReal => Some(Outcome::NotReal),
            Conclusion::NoContainer => None,
        };
        tracked.is_settled = true;
        tracked.is_removed |= is_missing;
        tracked.question = Question::None;
        tracked.status = None;
        self.outcomes.extend(outcome);
        self.outcomes.extend(tracked.is_removed.then_some(Outcome::Removed(id)));
    }

    /// Up to `limit` containers to ask about now. Each must get an answer.
    pub fn questions(&mut self, limit: usize, now: Instant) -> Vec<String> {
        let due = self.containers.iter_mut().filter(|(_, tracked)| tracked.due().is_some_and(|at| at <= now));
        due.take(limit)
            .map(|(id, tracked)| {
                tracked.question = Question::Open;
                id.clone()
            })
            .collect()
    }

    pub fn knows(&self, id: &str) -> bool {
        self.containers.contains_key(id)
    }

    pub fn next_question_at(&self) -> Option<Instant> {
        self.containers.values().filter_map(Tracked::due).min()
    }

    pub fn outcomes(&mut self) -> Vec<Outcome> {
        std::mem::take(&mut self.outcomes)
    }
}

impl Tracked {
    fn new(since: Instant) -> Self {
        Self {
            since,
            question: Question::None,
            status: None,
            event: None,
            exited_since: None,
            was_oom_killed: false,
            is_removed: false,
            is_settled: false,
            was_absent: false,
        }
    }

    fn due(&self) -> Option<Instant> {
        match self.question {
            Question::DueAt(at) => Some(at),
            Question::None | Question::Open | Question::Outdated => None,
        }
    }

    fn ask(&mut self, now: Instant) {
        self.question = match self.question {
            _ if self.is_settled => Question::None,
            Question::None | Question::DueAt(_) => Question::DueAt(now),
            Question::Open | Question::Outdated => Question::Outdated,
        };
    }

    fn take_status(&mut self, status: Box<Container>, now: Instant) {
        // containerd gives this reason as soon as it knows of the kill, also to a running container.
        self.was_oom_killed |= status.reason == OOM_KILLED;
        if status.state == State::Exited {
            self.exited_since.get_or_insert(now);
        }
        self.status = Some(status);
    }

    /// `is_missing` says that CRI has just not found it.
    fn conclusion(&self, is_missing: bool, has_events: bool, now: Instant) -> Conclusion {
        let Some(exited_for) = self.exited_since.map(|since| now - since) else { return Conclusion::NotYet };
        let Some(status) = &self.status else {
            return if is_missing { Conclusion::NoContainer } else { Conclusion::NotYet };
        };
        let has_exit = status.state == State::Exited;
        let mut exited = match self.event {
            // When a shim dies, containerd makes up an exit of no process, or CRI has another code.
            Some(event) if event.pid == 0 && matches!(event.code, SIGKILL_CODE | MADE_UP_CODE) => {
                return Conclusion::NotReal;
            }
            Some(event) if has_exit && event.code != status.exit_code => return Conclusion::NotReal,
            Some(_) if has_exit => status.clone(),
            Some(event) if is_missing || exited_for >= CRI_LAG => ended_by(event, status),
            Some(_) => return Conclusion::NotYet,
            None if status.exit_code != MADE_UP_CODE => status.clone(),
            None if has_events && exited_for < EVENT_LAG => return Conclusion::NotYet,
            None => return Conclusion::NotReal,
        };
        if self.was_oom_killed {
            OOM_KILLED.clone_into(&mut exited.reason);
        } else if has_events && exited.exit_code == SIGKILL_CODE && exited_for < OOM_LAG {
            return Conclusion::NotYet;
        }
        Conclusion::Exited(exited)
    }

    /// How long until CRI is asked again, or `None` if only an event or a list can bring news.
    fn pause(&self, reply: Reply, has_events: bool, now: Instant) -> Option<Duration> {
        let age = now - self.exited_since.unwrap_or(self.since);
        let growing = |longest| Some((age / 2).clamp(SHORTEST_PAUSE, longest));
        let is_running = self.status.as_ref().is_some_and(|status| status.state == State::Running);
        if reply == Reply::Failed {
            growing(FAILING_PAUSE)
        } else if reply == Reply::Outdated || self.exited_since.is_some() {
            Some(SHORTEST_PAUSE)
        } else if reply == Reply::Missing {
            let may_appear = has_events && self.status.is_none() && !self.is_removed && age < LISTING_LAG;
            growing(STARTING_PAUSE).filter(|_| may_appear)
        } else {
            growing(STARTING_PAUSE).filter(|_| !is_running && age < LONGEST_START)
        }
    }
}

/// A container whose exit CRI never showed, so that the event must be enough.
fn ended_by(event: ProcessExit, status: &Container) -> Box<Container> {
    Box::new(Container {
        state: State::Exited,
        exit_code: event.code,
        reason: if event.code == 0 { "Completed" } else { "Error" }.to_owned(),
        finished_at: event.at,
        ..status.clone()
    })
}

#[cfg(test)]
mod tests;
