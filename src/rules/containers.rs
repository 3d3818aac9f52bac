//! What a write means for one container.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Finding, NewExit, Position, Repair, Rule, Write};
use crate::{
    api::evidence::WitnessedExit,
    pod::{Container, ContainerKind, ContainerStatus, Exit, Located, State},
};

/// A container of the spec, with its entry in the stored status and in the incoming one.
pub struct ContainerWrite<'w, 'a> {
    pub pod: &'w Write<'a>,
    pub kind: ContainerKind,
    spec: &'a Container<'a>,
    pub stored: Option<Entry<'a>>,
    pub incoming: Option<Entry<'a>>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub index: usize,
    pub status: &'a ContainerStatus<'a>,
}

/// Matches entries by name. Names that the spec lacks are ignored, and so are repeats of a name.
pub fn for_each<'a>(pod: &Write<'a>, mut visit: impl FnMut(&ContainerWrite<'_, 'a>)) {
    for kind in ContainerKind::ALL {
        let mut stored = by_name(pod.stored.containers(kind));
        let mut incoming = by_name(pod.incoming.containers(kind));
        for spec in pod.spec.containers(kind) {
            let (stored, incoming) = (stored.remove(&*spec.name), incoming.remove(&*spec.name));
            visit(&ContainerWrite { pod, kind, spec, stored, incoming });
        }
    }
}

fn by_name<'a>(statuses: &'a [Located<ContainerStatus<'a>>]) -> BTreeMap<&'a str, Entry<'a>> {
    let mut entries = BTreeMap::new();
    for (index, status) in statuses.iter().enumerate() {
        entries.entry(&*status.name).or_insert(Entry { index, status });
    }
    entries
}

impl<'a> ContainerWrite<'_, 'a> {
    pub fn name(&self) -> &'a str {
        &self.spec.name
    }

    pub fn stored_state(&self) -> &'a State<'a> {
        self.stored.map_or(&State::Empty, |entry| &entry.status.state)
    }

    pub fn incoming_state(&self) -> &'a State<'a> {
        self.incoming.map_or(&State::Empty, |entry| &entry.status.state)
    }

    pub fn position(&self) -> Option<Position> {
        Some(Position { kind: self.kind, stored: self.stored?.index, incoming: self.incoming?.index })
    }

    pub fn may_restart(&self, code: i32) -> bool {
        self.pod.restarts.allow(self.kind, self.spec, code)
    }

    /// The stored exit, if the pod is ending or the container may not restart.
    pub fn final_exit(&self) -> Option<&'a Exit<'a>> {
        self.stored_state().exit().filter(|exit| self.pod.ending() || !self.may_restart(exit.code))
    }

    /// CRI-O can forget that an init container has finished, and show that very run as running.
    pub fn is_finished_init_run(&self) -> bool {
        self.kind == ContainerKind::Init
            && self.spec.restart_policy.is_none()
            && self.both().is_some_and(|(stored, incoming)| {
                stored.state.exit().is_some_and(|exit| exit.is_real() && exit.code == 0)
                    && incoming.state.is_running()
                    && !stored.container_id.is_empty()
                    && stored.container_id == incoming.container_id
                    && !self.is_new_run()
            })
    }

    pub fn is_older_run(&self) -> bool {
        self.both().is_some_and(|(stored, incoming)| {
            incoming.restart_count < stored.restart_count
                && is_before(self.start_of(incoming), stored.state.started_at())
        })
    }

    /// A run that has ended without saying when it started gets its start from the witness.
    fn start_of(&self, run: &ContainerStatus) -> Option<Timestamp> {
        run.state.started_at().or_else(|| {
            self.enforced_evidence_for(run.run_id()).filter(|_| !run.state.is_running())?.started_at
        })
    }

    /// The write has no real code for the stored run, which the witness has seen. Its runtime gives
    /// each run an ID, so that outweighs the count and the start that come with a placeholder.
    fn stands_in_for_witnessed_run(&self) -> bool {
        self.both().is_some_and(|(stored, incoming)| {
            let is_same_run =
                |exit: &WitnessedExit| exit.last || ["", stored.run_id()].contains(&incoming.run_id());
            !incoming.state.is_running()
                && !incoming.state.exit().is_some_and(Exit::is_real)
                && self.enforced_evidence_for(stored.run_id()).is_some_and(is_same_run)
        })
    }

    pub fn enforced_evidence_for(&self, run_id: &str) -> Option<&'a WitnessedExit> {
        let applies = self.pod.ending() && self.pod.enforced.contains(Rule::ExitWitnessed);
        self.evidence().filter(|exit| applies && !run_id.is_empty() && exit.container_id == run_id)
    }

    /// The witness's own write brings its evidence, and can be completed at once.
    pub fn evidence(&self) -> Option<&'a WitnessedExit> {
        let mut exits = self.pod.incoming.witnessed().iter().chain(self.pod.stored.witnessed());
        exits.find(|exit| exit.container == self.name())
    }

    /// Some providers keep one ID across restarts and some send none, so any one sign is enough.
    pub fn is_new_run(&self) -> bool {
        let is_newer = |(stored, incoming): (&ContainerStatus, &ContainerStatus)| {
            let both_have_ids = !stored.container_id.is_empty() && !incoming.container_id.is_empty();
            (both_have_ids && stored.container_id != incoming.container_id)
                || is_before(stored.state.started_at(), incoming.state.started_at())
                || incoming.restart_count > stored.restart_count
        };
        self.both().is_some_and(is_newer) && !self.is_older_run() && !self.stands_in_for_witnessed_run()
    }

    /// A real exit in the incoming `lastState` that is more recent than anything stored.
    pub fn later_exit(&self) -> Option<&'a Exit<'a>> {
        let (stored, incoming) = self.both()?;
        let exit = incoming.last_state.exit()?;
        let is_later = match (stored.state.exit(), stored.state.started_at()) {
            (Some(known), None) => !known.is_real(),
            (Some(known), started) if known.is_real() => exit.started_at > started,
            (_, started) => started.is_some() && exit.started_at >= started,
        };
        (is_later && exit.is_real() && incoming.last_state != stored.last_state).then_some(exit)
    }

    pub fn gains_an_exit(&self, repaired: Option<&Finding>) -> bool {
        let resulting = match repaired.map(|finding| finding.repairs.as_slice()) {
            None => self.incoming_state().exit().map(Exit::certainty),
            Some([.., Repair::State(_, _, exit)] | [Repair::State(_, _, exit), Repair::Message(..)]) => {
                Some(exit.certainty())
            }
            Some(_) => return false,
        };
        resulting > self.stored_state().exit().map(Exit::certainty)
    }

    /// A finding that puts `exit` in place of the incoming state.
    pub fn ending_with(&self, rule: Rule, exit: NewExit<'a>) -> Option<Finding<'a>> {
        let repairs = vec![Repair::State(self.kind, self.incoming?.index, exit)];
        Some(Finding::restoring(rule, self.stored_state(), self.incoming_state(), repairs).keeping(exit))
    }

    fn both(&self) -> Option<(&'a ContainerStatus<'a>, &'a ContainerStatus<'a>)> {
        Some((self.stored?.status, self.incoming?.status))
    }
}

fn is_before(first: Option<Timestamp>, second: Option<Timestamp>) -> bool {
    first.zip(second).is_some_and(|(first, second)| first < second)
}
