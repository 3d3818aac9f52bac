//! One container's runs: the best account of the latest, and the real exits before it.
//!
//! A container in a crash loop is shown as running, then as terminated with 2, then as waiting with
//! that exit in `lastState`, and at last as a placeholder when its pod is deleted. Those are four
//! accounts of one run. Each is compared with the latest known run, and the one that ranks highest
//! stays, so the exit with 2 is counted once and is never lost.

use super::order::seconds_between;
use crate::{
    api::Role,
    pod::{Rank, Run, RunOrder, own_part},
};

/// How many of the latest exits are kept, beside the first failure.
const LATEST_EXITS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerRuns {
    pub name: String,
    pub role: Role,
    pub latest: Run<'static>,
    /// It is known to have started, although the account of its latest run does not show that.
    pub has_started: bool,
    /// Another run could have followed the latest.
    pub may_restart: bool,
    /// Whether the latest run's exit was in the pod's status before the pod was deleted, disrupted or
    /// marked finished. `None` if both were first seen together.
    pub exited_first: Option<bool>,
    /// Real exits, oldest first, the latest run's included.
    pub exits: Vec<Run<'static>>,
    /// How many more real exits were seen than are kept.
    pub exits_omitted: u32,
    pub was_oom_killed: bool,
    /// As it was when an OOM kill was first seen.
    pub memory_limit: Option<String>,
    pub has_probe_threshold_of_one: bool,
}

/// Whether two accounts are about one run, where neither is known to be the newer. The restart count
/// of an exit in `lastState` is only a guess, so an ID or a start outweighs it.
pub fn is_same_run(one: &Run, other: &Run) -> bool {
    let has_ids = one.has_id() && other.has_id();
    let has_starts = one.started_at.is_some() && other.started_at.is_some();
    if has_ids || has_starts {
        let identity =
            Run { container_id: one.container_id.borrowed(), started_at: one.started_at, ..Run::default() };
        identity.compare(other) == RunOrder::Same
    } else {
        one.compare(other) == RunOrder::Same && other.compare(one) == RunOrder::Same
    }
}

impl ContainerRuns {
    /// Whether any run of it is known to have begun.
    pub fn has_run(&self) -> bool {
        self.latest_has_begun() || self.latest.restart_count > Some(0)
    }

    pub fn latest_has_begun(&self) -> bool {
        self.has_started || self.latest.started_at.is_some() || self.latest.rank > Rank::Placeholder
    }

    /// The real exits of the runs before this one, oldest first.
    pub fn exits_before(&self, run: &Run) -> impl DoubleEndedIterator<Item = &Run<'static>> {
        let place = self.exits.iter().position(|exit| is_same_run(exit, run));
        self.exits.iter().take(place.unwrap_or(self.exits.len()))
    }

    /// How many runs ended without a real exit being seen, going by the restart count.
    pub fn exits_not_seen(&self) -> u32 {
        let earlier_runs = self.latest.restart_count.unwrap_or(0).max(0).cast_unsigned();
        let seen = (self.exits.len() as u32).saturating_add(self.exits_omitted);
        (earlier_runs + u32::from(self.latest.rank.is_real())).saturating_sub(seen)
    }

    /// Adds the container as the pod's next state shows it. `is_final` says that the pod had finished.
    pub fn observe(&mut self, next: &Self, is_final: bool) {
        self.add(next, next.order_after(self), is_final);
    }

    /// Adds another observer's account, which can be the older one.
    pub fn merge(&mut self, other: &Self, is_final: bool) {
        let is_named = |run: &Run| run.has_id() || run.started_at.is_some();
        let order = match (other.order_after(self), self.order_after(other)) {
            // An observer whose account names no run has not seen the one that the other names.
            _ if is_named(&other.latest) && !is_named(&self.latest) && !self.latest.rank.is_real() => {
                RunOrder::Later
            }
            _ if is_named(&self.latest) && !is_named(&other.latest) && !other.latest.rank.is_real() => {
                RunOrder::Earlier
            }
            // Each could have followed the other, so the one that says more did.
            (RunOrder::Later, RunOrder::Same) | (RunOrder::Later | RunOrder::Same, RunOrder::Later)
                if other.latest.rank <= self.latest.rank =>
            {
                RunOrder::Earlier
            }
            (order, _) => order,
        };
        self.add(other, order, is_final);
    }

    /// Takes a real exit of the latest run from a source other than the pod's status.
    pub fn recover(&mut self, exit: &Run<'static>) {
        improve(&mut self.latest, exit);
        self.list_latest_exit();
    }

    /// Adds a real exit to those that are kept.
    pub fn add_exit(&mut self, exit: &Run<'static>) {
        self.was_oom_killed |= exit.was_oom_killed();
        if let Some(known) = self.exits.iter_mut().find(|known| is_same_run(known, exit)) {
            return improve(known, exit);
        }
        let is_after = |known: &Run| match known.started_at.zip(exit.started_at) {
            Some((known, new)) if known != new => seconds_between(new, known) > 0,
            _ => known.restart_count > exit.restart_count,
        };
        let place = self.exits.iter().rposition(|known| !is_after(known)).map_or(0, |last| last + 1);
        // It is one of those that have been left out, and counted.
        if self.exits_omitted > 0 && place + LATEST_EXITS <= self.exits.len() {
            return;
        }
        self.exits.insert(place, exit.clone());
        let first_failure = self.exits.iter().position(Run::has_failed);
        let mut older = 0..self.exits.len().saturating_sub(LATEST_EXITS);
        if let Some(oldest) = older.find(|&place| Some(place) != first_failure) {
            self.exits.remove(oldest);
            self.exits_omitted = self.exits_omitted.saturating_add(1);
        }
    }

    /// Adds the real exits that another account lists or counts.
    pub fn add_exits(&mut self, other: &Self) {
        other.exits.iter().for_each(|exit| self.add_exit(exit));
        let seen_by_other = other.exits_omitted.saturating_add(other.exits.len() as u32);
        self.exits_omitted = self.exits_omitted.max(seen_by_other.saturating_sub(self.exits.len() as u32));
        self.was_oom_killed |= other.was_oom_killed;
    }

    /// Makes sure that a real exit of the latest run is among the exits.
    pub fn list_latest_exit(&mut self) {
        if self.latest.rank.is_real() {
            self.add_exit(&self.latest.clone());
        }
    }

    fn order_after(&self, known: &Self) -> RunOrder {
        if self.names_no_run() || known.names_no_run() || is_same_run(&self.latest, &known.latest) {
            RunOrder::Same
        } else {
            self.latest.compare(&known.latest)
        }
    }

    /// A missing entry, or one that waits with no container, says nothing of the run before it.
    fn names_no_run(&self) -> bool {
        let latest = &self.latest;
        latest.rank == Rank::Waiting && !latest.has_id() && latest.reason != "RestartingAllContainers"
    }

    fn add(&mut self, other: &Self, order: RunOrder, is_final: bool) {
        match order {
            RunOrder::Same => self.add_same_run(other, is_final),
            // A container that runs again after the end does not change how the pod ended.
            RunOrder::Later if !(is_final && self.latest.rank.is_real()) => {
                self.latest.clone_from(&other.latest);
                self.has_started = other.has_started;
                self.may_restart = other.may_restart;
                self.exited_first = other.exited_first;
            }
            RunOrder::Later | RunOrder::Earlier => {}
        }
        self.add_exits(other);
        self.has_probe_threshold_of_one |= other.has_probe_threshold_of_one;
        self.memory_limit = self.memory_limit.take().or_else(|| other.memory_limit.clone());

        // Old kubelets write a deleted pod's container as `waiting`, with its exit only in `lastState`.
        let latest = &self.latest;
        let is_named = |exit: &Run| {
            (exit.has_id() && latest.has_id()) || (exit.started_at.is_some() && latest.started_at.is_some())
        };
        let in_last_state = self.exits.iter().find(|exit| is_named(exit) && is_same_run(exit, latest));
        if let Some(exit) = in_last_state.filter(|_| !latest.rank.is_real()).cloned() {
            improve(&mut self.latest, &exit);
        }
    }

    fn add_same_run(&mut self, other: &Self, is_final: bool) {
        if self.names_no_run() || (other.latest.started_at.is_some() && other.latest.rank >= self.latest.rank)
        {
            self.latest.restart_count = self.latest.restart_count.max(other.latest.restart_count);
        }
        if other.latest.rank > self.latest.rank {
            self.may_restart = other.may_restart;
        } else if other.latest.rank == self.latest.rank && other.latest.exit_code == self.latest.exit_code {
            self.may_restart &= other.may_restart;
        }
        let is_still_waiting = self.latest.rank == Rank::Waiting && other.latest.rank == Rank::Waiting;
        if is_still_waiting && !is_final && !other.latest.reason.is_empty() {
            self.latest.reason.clone_from(&other.latest.reason);
            self.latest.message.clone_from(&other.latest.message);
        }
        if other.latest.rank >= self.latest.rank || !self.latest.has_exited() {
            self.exited_first = self.exited_first.or(other.exited_first);
        }
        self.has_started |= other.has_started;
        improve(&mut self.latest, &other.latest);
    }
}

/// Keeps the better of two accounts of one run, filled in from the other. Of equals, the first holds.
fn improve(known: &mut Run<'static>, other: &Run<'static>) {
    let mut lesser = other.clone();
    if other.rank > known.rank {
        std::mem::swap(known, &mut lesser);
        known.restart_count = lesser.restart_count.or(known.restart_count);
    }
    if !known.has_id() {
        known.container_id = lesser.container_id;
    }
    known.started_at = known.started_at.or(lesser.started_at);
    if known.rank.is_real() && lesser.rank.is_real() && known.exit_code == lesser.exit_code {
        // The runtime can learn of an OOM kill after it has reported the exit.
        if known.reason.is_empty() || lesser.reason == crate::pod::OOM_KILLED {
            known.reason = lesser.reason;
        }
        if known.message.is_empty()
            || (own_part(&known.message).is_empty() && !own_part(&lesser.message).is_empty())
        {
            known.message = lesser.message;
        }
        known.finished_at = known.finished_at.or(lesser.finished_at);
    }
}
