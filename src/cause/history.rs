//! One container's runs: the best account of the latest, and the real exits before it.
//!
//! A container in a crash loop is shown as running, then as terminated with 2, then as waiting with
//! that exit in `lastState`, and at last as a placeholder when its pod is deleted. Those are four
//! accounts of one run. Each is compared with the latest known run, and the one that ranks highest
//! stays, so the exit with 2 is counted once and is never lost.

use std::cmp::Ordering;

use crate::{
    api::Role,
    pod::{OOM_KILLED, Rank, Run, RunOrder, own_part},
};

/// How many of the latest exits are kept, beside the first failure.
const LATEST_EXITS: usize = 5;
/// The largest step of a node's clock that is allowed for, in seconds.
const LARGEST_STEP: u32 = 300;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerRuns {
    pub name: String,
    pub role: Role,
    pub latest: Run<'static>,
    /// The container is known to have started, although `latest` has no start.
    pub has_started: bool,
    /// Another run could have followed the latest.
    pub may_restart: bool,
    /// Whether the latest run's exit was in the pod's status before the pod was deleted, disrupted or
    /// marked finished. `None` if both were first seen together.
    pub exited_first: Option<bool>,
    /// How many seconds the node's clock was behind at most, at the latest run's end. It is measured only
    /// in a pod that is being stopped.
    pub clock_lag: Option<u32>,
    /// Real exits, oldest first, the latest run's included.
    pub exits: Vec<Run<'static>>,
    /// How many more real exits were seen than are kept.
    pub exits_omitted: u32,
    pub was_oom_killed: bool,
    /// The container's limit when an OOM kill was first seen.
    pub memory_limit: Option<String>,
    pub has_probe_threshold_of_one: bool,
    /// Of Argo Workflows.
    pub is_in_container_set: bool,
    /// It has a termination message, and no policy that could have made that from its log.
    pub wrote_message: bool,
}

/// What a new account of a container says, beside the latest run that is known.
#[derive(Clone, Copy)]
enum Account {
    /// "Running" is known, and the account says "exit 2" of the same container ID.
    SameRun,
    /// "Exit 2" is known, and the account says "running" with a higher restart count.
    LaterRun,
    /// The account is from a replica that has not yet seen the restart.
    EarlierRun,
    /// A kubelet has run the container again in a finished pod, which does not change how the pod ended.
    RunAfterEnd,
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
    /// Whether any run of the container is known to have begun.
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

    /// Adds the container as the pod's next state shows it.
    pub fn observe(&mut self, next: &Self, pod_had_finished: bool) {
        self.add(next, self.classify(next.order_after(self), pod_had_finished), pod_had_finished);
    }

    /// Adds another observer's account, which can be the older one.
    pub fn merge(&mut self, other: &Self, pod_had_finished: bool) {
        let order = match (other.order_after(self), self.order_after(other)) {
            _ if self.has_missed_run_of(other) => RunOrder::Later,
            _ if other.has_missed_run_of(self) => RunOrder::Earlier,
            // Each account could have followed the other, so the one with the higher rank is the newer.
            (RunOrder::Later, RunOrder::Same) | (RunOrder::Later | RunOrder::Same, RunOrder::Later)
                if other.latest.rank <= self.latest.rank =>
            {
                RunOrder::Earlier
            }
            (order, _) => order,
        };
        self.add(other, self.classify(order, pod_had_finished), pod_had_finished);
    }

    /// Takes a real exit of the latest run from a source other than the pod's status.
    pub fn recover(&mut self, exit: &Run<'static>) {
        improve(&mut self.latest, exit);
        self.add_exit(&self.latest.clone());
    }

    /// Adds a run to `exits`, if it has a real exit.
    pub fn add_exit(&mut self, exit: &Run<'static>) {
        if !exit.rank.is_real() {
            return;
        }
        self.was_oom_killed |= exit.was_oom_killed();
        if let Some(known) = self.exits.iter_mut().find(|known| is_same_run(known, exit)) {
            return improve(known, exit);
        }
        let place = self.exits.iter().rposition(|known| !began_after(known, exit)).map_or(0, |last| last + 1);
        let is_among_omitted = self.exits_omitted > 0 && place + LATEST_EXITS <= self.exits.len();
        if !is_among_omitted {
            // Most containers exit once.
            self.exits.reserve_exact(1);
            self.exits.insert(place, exit.clone());
            self.omit_oldest_exit();
        }
    }

    /// Keeps `exits` to the first failure and the latest few.
    fn omit_oldest_exit(&mut self) {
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

    fn order_after(&self, known: &Self) -> RunOrder {
        if self.names_no_run() || known.names_no_run() || is_same_run(&self.latest, &known.latest) {
            RunOrder::Same
        } else if known.latest.started_at.is_some()
            && known.exits.iter().any(|exit| exit.has_id_and_start_of(&self.latest))
        {
            RunOrder::Earlier
        } else {
            self.latest.compare(&known.latest)
        }
    }

    /// A missing entry, or one that waits with no container, says nothing of the run before it.
    fn names_no_run(&self) -> bool {
        let latest = &self.latest;
        latest.rank == Rank::Waiting && !latest.has_id() && latest.reason != "RestartingAllContainers"
    }

    /// The other observer knows a run by its ID or its start, and this one has neither, nor a real exit.
    fn has_missed_run_of(&self, other: &Self) -> bool {
        let is_named = |run: &Run| run.has_id() || run.started_at.is_some();
        is_named(&other.latest) && !is_named(&self.latest) && !self.latest.rank.is_real()
    }

    fn classify(&self, order: RunOrder, pod_had_finished: bool) -> Account {
        match order {
            RunOrder::Same => Account::SameRun,
            RunOrder::Earlier => Account::EarlierRun,
            RunOrder::Later if pod_had_finished && self.latest.rank.is_real() => Account::RunAfterEnd,
            RunOrder::Later => Account::LaterRun,
        }
    }

    fn add(&mut self, other: &Self, account: Account, pod_had_finished: bool) {
        match account {
            Account::SameRun => self.add_same_run(other, pod_had_finished),
            Account::LaterRun => {
                self.latest.clone_from(&other.latest);
                self.has_started = other.has_started;
                self.may_restart = other.may_restart;
                self.exited_first = other.exited_first;
                self.clock_lag = other.clock_lag;
            }
            Account::EarlierRun | Account::RunAfterEnd => {}
        }
        self.add_exits(other);
        self.has_probe_threshold_of_one |= other.has_probe_threshold_of_one;
        self.is_in_container_set |= other.is_in_container_set;
        self.wrote_message |= other.wrote_message;
        self.memory_limit = self.memory_limit.take().or_else(|| other.memory_limit.clone());
        self.complete_latest_from_exits();
    }

    fn add_same_run(&mut self, other: &Self, pod_had_finished: bool) {
        let by_rank = other.latest.rank.cmp(&self.latest.rank);
        // A placeholder has no start, and its count may be one too high.
        if self.names_no_run() || (by_rank.is_ge() && other.latest.started_at.is_some()) {
            self.latest.restart_count = self.latest.restart_count.max(other.latest.restart_count);
        }
        if by_rank.is_ge() || !self.latest.has_exited() {
            self.exited_first = self.exited_first.or(other.exited_first);
        }
        if !pod_had_finished {
            self.clock_lag = lag_at_end(self, other);
        }
        match by_rank {
            Ordering::Greater => self.may_restart = other.may_restart,
            Ordering::Equal if other.latest.exit_code == self.latest.exit_code => {
                self.may_restart &= other.may_restart;
                // Of a container that is still waiting, the newest reason is the one that matters.
                if other.latest.rank == Rank::Waiting && !pod_had_finished && !other.latest.reason.is_empty()
                {
                    self.latest.reason.clone_from(&other.latest.reason);
                    self.latest.message.clone_from(&other.latest.message);
                }
            }
            Ordering::Equal | Ordering::Less => {}
        }
        self.has_started |= other.has_started;
        improve(&mut self.latest, &other.latest);
    }

    /// Old kubelets write a deleted pod's container as `waiting`, with its exit only in `lastState`.
    fn complete_latest_from_exits(&mut self) {
        let latest = &self.latest;
        let can_compare = |exit: &Run| {
            (exit.has_id() && latest.has_id()) || (exit.started_at.is_some() && latest.started_at.is_some())
        };
        let own_exit = self.exits.iter().find(|exit| can_compare(exit) && is_same_run(exit, latest));
        if let Some(exit) = own_exit.filter(|_| !latest.rank.is_real()).cloned() {
            improve(&mut self.latest, &exit);
        }
    }
}

/// How far the node's clock was behind at a run's end, when a newer account of that run is added to the known one.
fn lag_at_end(known: &ContainerRuns, next: &ContainerRuns) -> Option<u32> {
    let Some((before, after)) = known.clock_lag.zip(next.clock_lag) else {
        return known.clock_lag.or(next.clock_lag);
    };
    let limit = after.saturating_add(LARGEST_STEP);
    Some(match (known.latest.has_exited(), next.latest.has_exited()) {
        (false, false) => after,
        // The clock may have been stepped between the exit and its report.
        (false, true) => before.clamp(after, limit),
        (true, true) => before.min(limit),
        (true, false) => before,
    })
}

/// Goes by the runs' starts, and by their restart counts where those do not tell.
fn began_after(one: &Run, other: &Run) -> bool {
    match one.started_at.zip(other.started_at) {
        Some((one, other)) if one != other => one > other,
        _ => one.restart_count > other.restart_count,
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
        if known.reason.is_empty() || lesser.reason == OOM_KILLED {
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
