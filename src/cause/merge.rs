//! How a timeline gains knowledge: from the pod's next state, or from another observer's timeline.
//!
//! A pod fails with exit 3. A restarted kubelet then writes it as Failed with the reason
//! `NodeAffinity` and no containers, and an hour later it is deleted. The timeline still says "exit
//! 3", with no reason and no deletion, because the first finished state says how the pod ended. Later
//! states can only add what was not known of its runs.

use std::{cmp::Ordering, collections::HashMap};

use super::{ContainerRuns, Effect, KnownReason, Timeline, add_reason, conclude, is_same_run};
use crate::{
    api::{Cause, ReasonOrigin, Role, StatedReason},
    pod::{Phase, Rank},
};

const CONTAINER_LIMIT: usize = 100;

/// What a pod's next state is, beside what is known of the pod.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transition {
    /// Neither is ending, as when a container restarts.
    StaysLive,
    /// The pod had not finished, and is being deleted, finishes or goes.
    Ends,
    /// The pod had finished. A restarted kubelet may rewrite it, or the witness's exit may be added.
    AfterEnd,
    /// The pod was marked Failed by hand or in a shutdown, and its kubelet writes it as Running again.
    RunsOn,
}

impl Timeline {
    /// Adds the pod's next state.
    pub fn observe(&mut self, next: &Self) {
        let transition = self.transition_to(next);
        match transition {
            Transition::RunsOn => self.reopen(),
            Transition::StaysLive => self.forget_stop(),
            Transition::Ends | Transition::AfterEnd => {}
        }
        let had_finished = transition == Transition::AfterEnd;
        if !had_finished {
            self.date_old_shutdown(next);
            self.add_end(next);
        }
        // What a finished pod's later states say about stopping it cannot be why it ended.
        let reasons =
            next.reasons.iter().filter(|reason| !had_finished || reason.origin == ReasonOrigin::Waiting);
        reasons.for_each(|reason| add_reason(&mut self.reasons, reason));
        self.main_container.clone_from(&next.main_container);
        self.fill_in(next);
        self.add_containers(next, |known, next| known.observe(next, had_finished));
    }

    fn transition_to(&self, next: &Self) -> Transition {
        match (self.phase.is_finished(), self.is_ending() || next.is_ending()) {
            (true, _) if self.was_no_end(next) => Transition::RunsOn,
            (true, _) => Transition::AfterEnd,
            (false, true) => Transition::Ends,
            (false, false) => Transition::StaysLive,
        }
    }

    /// Adds what another observer knows. Where the two disagree, this one holds.
    pub fn merge(&mut self, other: &Self) {
        // An observer that has counted fewer false endings takes one of them for the real end.
        match other.false_endings.cmp(&self.false_endings) {
            Ordering::Greater => {
                let behind = std::mem::replace(self, other.clone());
                return self.merge(&behind);
            }
            Ordering::Less => self.add_containers(other, ContainerRuns::add_exits),
            Ordering::Equal => self.merge_same_end(other),
        }
        other.reasons.iter().for_each(|reason| add_reason(&mut self.reasons, reason));
    }

    fn merge_same_end(&mut self, other: &Self) {
        let had_finished = self.phase.is_finished();
        if had_finished {
            self.add_stop(other);
            self.marked_finished |= other.marked_finished;
        } else {
            self.add_end(other);
        }
        self.main_container = self.main_container.take().or_else(|| other.main_container.clone());
        self.fill_in(other);
        self.add_containers(other, |known, other| known.merge(other, had_finished));
    }

    /// Keeps the containers within their bound, and returns whether some had to go.
    pub fn limit_containers(&mut self) -> bool {
        let has_too_many = self.containers.len() > CONTAINER_LIMIT;
        if has_too_many {
            let main = &self.main_container;
            self.containers.sort_by_key(|container| {
                let is_main = main.as_ref() == Some(&container.name);
                (!is_main, !container.latest.has_failed(), !container.was_oom_killed, container.latest.rank)
            });
            self.containers.truncate(CONTAINER_LIMIT);
        }
        has_too_many
    }

    /// Until a pod has finished, each state of it may still say how it ends.
    fn add_end(&mut self, other: &Self) {
        let finishes = other.phase.is_finished();
        if finishes || self.ended_at.is_none() {
            self.phase = other.phase;
            self.ended_at = other.ended_at;
            self.marked_finished = other.marked_finished;
        }
        if other.status_reason.is_some() && (self.status_reason.is_none() || finishes) {
            self.status_reason.clone_from(&other.status_reason);
        }
        self.add_stop(other);
    }

    /// The first of each holds: the kubelet's final delete moves the time, and a second disruption
    /// rewrites the condition.
    fn add_stop(&mut self, other: &Self) {
        if let Some(time) = other.deletion_requested_at
            && self.deletion_requested_at.is_none_or(|known| time < known)
        {
            self.deletion_requested_at = Some(time);
            self.deletion_may_be_earlier = other.deletion_may_be_earlier;
        }
        self.disruption = self.disruption.take().or_else(|| other.disruption.clone());
    }

    /// A disruption that is called off, or a node or a device that comes back, ended nothing.
    fn forget_stop(&mut self) {
        self.status_reason = None;
        self.disruption = None;
        self.reasons.retain(|reason| {
            let effect = KnownReason::of(reason).map(KnownReason::effect);
            reason.origin == ReasonOrigin::Event
                || !matches!(effect, Some(Effect::MarksNodeNotReady | Effect::ShowsDeviceFault))
        });
    }

    /// Takes the facts that this timeline lacks, and that never change once they are known.
    fn fill_in(&mut self, other: &Self) {
        // A virtual kubelet can give the reason for an end in a write of its own.
        let lacks_reason =
            self.status_reason.is_none() && other.phase == self.phase && self.phase.is_finished();
        if lacks_reason && other.status_reason.is_some() && self.has_no_known_exit() {
            self.status_reason.clone_from(&other.status_reason);
        }
        self.is_scheduled |= other.is_scheduled;
        self.phase_was_held |= other.phase_was_held;
        self.may_stop_at_any_time |= other.may_stop_at_any_time;
        self.engine = self.engine.or(other.engine);
        self.created_at = self.created_at.or(other.created_at);
        self.started_at = self.started_at.or(other.started_at);
    }

    fn has_no_known_exit(&self) -> bool {
        self.phase == Phase::Failed
            && self.containers_that_can_fail_it().all(|container| container.latest.rank < Rank::Inferred)
    }

    fn add_containers(&mut self, other: &Self, add: impl Fn(&mut ContainerRuns, &ContainerRuns)) {
        let places: HashMap<_, _> = self.containers.iter().map(|known| known.name.clone()).zip(0..).collect();
        for container in &other.containers {
            match places.get(&container.name).and_then(|&place: &usize| self.containers.get_mut(place)) {
                Some(known) => add(known, container),
                None => self.containers.push(container.clone()),
            }
        }
    }

    /// Forgets what can no longer explain anything, so that it never causes a record to be rewritten.
    pub fn drop_needless_facts(&mut self) {
        if self.containers.iter().any(ContainerRuns::has_run) {
            self.reasons.retain(|reason| KnownReason::with_effect(reason, Effect::ShowsProgress).is_none());
        }
        if self.is_scheduled {
            self.reasons.retain(|reason| KnownReason::with_effect(reason, Effect::CannotSchedule).is_none());
        }
        for container in &mut self.containers {
            container.has_started &=
                container.latest.started_at.is_none() && container.latest.rank <= Rank::Placeholder;
            container.clock_lag.take_if(|_| container.exited_first == Some(true));
        }
        let was_stopped =
            self.deletion_requested_at.is_some() || self.disruption.is_some() || self.marked_finished;
        if self.ended_at.is_some() && !was_stopped {
            self.containers.iter_mut().for_each(|container| container.exited_first = None);
        }
        if self.deletion_requested_at.is_some() {
            self.reasons.retain(|reason| KnownReason::with_effect(reason, Effect::FoundDeleted).is_none());
        }
        let explains_only_trouble = |reason: &StatedReason| {
            reason.is_other_warning() || KnownReason::with_effect(reason, Effect::MarksNodeNotReady).is_some()
        };
        if self.ended_at.is_some()
            && self.reasons.iter().any(explains_only_trouble)
            && conclude(self).cause == Cause::Completed
        {
            self.reasons.retain(|reason| !explains_only_trouble(reason));
        }
    }

    /// Whether the pod was called finished for no known reason, or for its node's shutdown, and runs on.
    /// Only the pod's own states decide that, since Events can arrive at any time.
    pub fn was_no_end(&self, next: &Self) -> bool {
        if !self.phase.is_finished() || next.is_ending() {
            return false;
        }
        let mut by_states = self.clone();
        by_states.reasons.retain(|reason| !matches!(reason.origin, ReasonOrigin::Event | ReasonOrigin::Job));
        match conclude(&by_states).cause {
            Cause::Unknown => true,
            Cause::NodeLost => next.has_running_container(),
            _ => false,
        }
    }

    fn reopen(&mut self) {
        self.forget_stop();
        self.phase = Phase::Running;
        self.ended_at = None;
        self.marked_finished = false;
        self.false_endings = self.false_endings.saturating_add(1);
        self.containers.iter_mut().for_each(|container| container.exited_first = None);
    }

    /// After a reboot a pod can run again, and keep the reason of the shutdown for the rest of its
    /// life. That reason has no time, so this notes that it is no newer than the run that followed it.
    fn date_old_shutdown(&mut self, next: &Self) {
        let Some(reason) = next.status_reason.as_ref().filter(|reason| reason.is_about_shutdown()) else {
            return;
        };
        let is_new_run = |container: &&ContainerRuns| {
            let mut known = self.containers.iter().filter(|known| known.name == container.name);
            container.latest.restart_count > Some(0)
                && !known.any(|known| is_same_run(&known.latest, &container.latest))
        };
        let starts =
            next.with_role(Role::Regular).filter(is_new_run).map(|container| container.latest.started_at);
        if let Some(start) = starts.flatten().min().filter(|_| !next.phase.is_finished()) {
            add_reason(&mut self.reasons, &StatedReason { time: Some(start), ..reason.clone() });
        }
    }
}
