//! Which entries the witness's evidence is about.
//!
//! The kubelet loses a container's ID together with its exit. In a rollout it writes `waiting` with
//! no ID over "running, ID ab12", and in an eviction it writes a placeholder with no ID. The
//! witness's evidence names ab12. So an entry with no ID is taken to be about the run that is
//! stored, or else about the run that the witness calls the last.

use super::Write;
use crate::{
    api::evidence::WitnessedExit,
    pod::{ConditionType, ContainerStatus, Rank, Run, RunOrder},
};

/// What the witness says of one container, in the light of its stored entry.
pub struct Evidence<'a> {
    pub exit: &'a WitnessedExit,
    pub run: Run<'a>,
    stored: Option<&'a ContainerStatus<'a>>,
    /// The write brings this evidence, or finishes the pod. A resend does neither.
    is_first_chance: bool,
}

impl<'a> Evidence<'a> {
    /// Evidence changes no live pod, so there it is not even decoded.
    pub fn about(container: &str, pod: &Write<'a>, stored: Option<&'a ContainerStatus<'a>>) -> Option<Self> {
        if !pod.ending() {
            return None;
        }
        let is_sent = pod.incoming.condition(ConditionType::ExitWitnessed).is_some();
        let status = if is_sent { pod.incoming } else { pod.stored };
        let exit = status.witnessed().iter().find(|exit| exit.container == container)?;
        let is_first_chance = pod.finishing || !pod.stored.witnessed().contains(exit);
        Some(Self { exit, run: Run::witnessed(exit), stored, is_first_chance })
    }

    /// Whether the entry lacks a real exit, and is about the witnessed run.
    pub fn is_missing_from(&self, entry: &ContainerStatus) -> bool {
        let run = Run::in_state(entry);
        let is_identified = run.has_id() || self.names_stored_run() || self.is_last_run_for(entry);
        lacks_exit(&run) && is_identified && run.compare(&self.run) == RunOrder::Same
    }

    /// The run in the entry's state, with the witness's start for it if it has none.
    pub fn run_in<'e>(&self, entry: &'e ContainerStatus) -> Run<'e> {
        let run = Run::in_state(entry);
        let witnessed_start = self.run.started_at.filter(|_| self.is_missing_from(entry));
        Run { started_at: run.started_at.or(witnessed_start), ..run }
    }

    /// Which run the incoming entry is about. The witness's runtime gives each run an ID of its own,
    /// which outweighs the restart count and the start that come with a lost exit.
    pub fn order(&self, incoming: &ContainerStatus, stored: &ContainerStatus) -> RunOrder {
        let sent = Run::in_state(incoming);
        let is_witnessed = self.is_missing_from(incoming);
        let is_older = if is_witnessed {
            // With the witness's exit in it, the entry has that ID and that start.
            let started_at = self.run.started_at.or(sent.started_at);
            Run { started_at, ..self.run.clone() }.is_in_last_state_of(stored)
        } else {
            Run::compare_entries(incoming, stored) == RunOrder::Earlier
        };
        if is_older {
            return RunOrder::Earlier;
        }
        let stored = self.run_in(stored);
        if self.names_stored_run() && (is_witnessed || (self.exit.last && lacks_exit(&sent))) {
            RunOrder::Same
        } else if is_witnessed && sent.has_id() {
            self.run_in(incoming).compare(&stored)
        } else if is_witnessed && stored.has_id() {
            self.run.compare(&stored)
        } else {
            sent.compare(&stored)
        }
    }

    fn names_stored_run(&self) -> bool {
        self.stored.is_some_and(|stored| Run::in_state(stored).container_id == self.run.container_id)
    }

    /// A write with no ID erases the stored one, which may have shown that a run followed the one
    /// that the witness took for the last. A resend of that write must not decide otherwise. So with
    /// no stored ID, the witness's word counts only in a write that cannot be a resend.
    fn is_last_run_for(&self, entry: &ContainerStatus) -> bool {
        let can_tell = |stored: &ContainerStatus| {
            Run::in_state(stored).has_id() || (stored.state.exit().is_none() && stored.state != entry.state)
        };
        self.exit.last && (self.is_first_chance || self.stored.is_none_or(can_tell))
    }
}

/// Evidence never hides a running container, and the kubelet's own real exit wins over it.
fn lacks_exit(run: &Run) -> bool {
    run.rank != Rank::Running && !run.rank.is_real()
}
