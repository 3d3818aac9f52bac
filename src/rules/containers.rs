//! What a write means for one container.

use std::collections::BTreeMap;

use super::{EntryRepair, Finding, NewExit, Rule, Write, evidence::Evidence};
use crate::pod::{Container, ContainerKind, ContainerStatus, Exit, Located, Run, RunOrder, State};

/// A container of the spec, with its entry in the stored status and in the incoming one.
pub struct ContainerWrite<'w, 'a> {
    pub pod: &'w Write<'a>,
    pub kind: ContainerKind,
    spec: &'a Container<'a>,
    pub stored: Option<Entry<'a>>,
    pub incoming: Option<Entry<'a>>,
    pub evidence: Option<Evidence<'a>>,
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
            let stored = stored.remove(&*spec.name);
            let incoming = incoming.remove(&*spec.name);
            let evidence = Evidence::about(&spec.name, pod, stored.map(|entry| entry.status));
            visit(&ContainerWrite { pod, kind, spec, stored, incoming, evidence });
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

    pub fn may_restart(&self, code: i32) -> bool {
        self.pod.restarts.allow(self.kind, self.spec, code)
    }

    /// The stored exit, if the pod is ending or the container may not restart.
    pub fn final_exit(&self) -> Option<&'a Exit<'a>> {
        self.stored_state().exit().filter(|exit| self.pod.ending() || !self.may_restart(exit.code))
    }

    /// CRI-O can forget that an init container has finished, and show that very run as running.
    pub fn is_finished_init_run(&self) -> bool {
        let is_running_again = self.kind == ContainerKind::Init
            && self.spec.restart_policy.is_none()
            && self.incoming_state().is_running()
            && self.stored_state().exit().is_some_and(|exit| exit.is_real() && exit.code == 0);
        let Some((stored, incoming)) = self.both().filter(|_| is_running_again) else { return false };
        let (known, sent) = (Run::in_state(stored), Run::in_state(incoming));
        known.has_id() && known.container_id == sent.container_id && sent.compare(&known) != RunOrder::Later
    }

    /// Which run the incoming entry is about, beside the stored one.
    pub fn order(&self) -> RunOrder {
        let Some((stored, incoming)) = self.both() else { return RunOrder::Same };
        match self.enforced_evidence() {
            Some(evidence) => evidence.order(incoming, stored),
            None => Run::compare_entries(incoming, stored),
        }
    }

    pub fn is_new_run(&self) -> bool {
        self.order() == RunOrder::Later
    }

    /// A real exit in the incoming `lastState` that is more recent than anything stored.
    pub fn later_exit(&self) -> Option<&'a Exit<'a>> {
        let (stored, incoming) = self.both()?;
        let exit = incoming.last_state.exit().filter(|exit| exit.is_real())?;
        let known = self
            .enforced_evidence()
            .map_or_else(|| Run::in_state(stored), |evidence| evidence.run_in(stored));
        let is_later = match Run::of_exit(exit).compare(&known) {
            RunOrder::Later => true,
            RunOrder::Earlier => false,
            RunOrder::Same if known.rank.is_real() => false,
            // With no start, the exit could be an older run's. It may replace a placeholder or an inferred
            // exit, which say even less, but must not end a run that is stored as running.
            RunOrder::Same if known.started_at.is_none() => {
                known.has_exited() && (known.has_id() || !self.precedes_last_witnessed_run(exit))
            }
            RunOrder::Same => exit.started_at.is_some(),
        };
        (is_later && incoming.last_state != stored.last_state).then_some(exit)
    }

    /// An entry with no ID counts as the witness's last run only in the first write, and a resend must not
    /// take an earlier run's exit that this write passed over.
    fn precedes_last_witnessed_run(&self, exit: &Exit) -> bool {
        self.enforced_evidence().is_some_and(|evidence| {
            evidence.exit.last && Run::of_exit(exit).compare(&evidence.run) == RunOrder::Earlier
        })
    }

    /// The exit that is stored once this repair, if any, has been made.
    pub fn resulting_exit<'r>(&'r self, repair: Option<&'r EntryRepair<'a>>) -> Option<&'r Exit<'a>> {
        match repair {
            Some(EntryRepair { exit: Some(new), .. }) => Some(new.exit()),
            Some(EntryRepair { restored_from: Some(_), .. }) => self.stored_state().exit(),
            _ => self.incoming_state().exit(),
        }
    }

    pub fn gains_an_exit(&self, repaired: Option<&Finding<'a>>) -> bool {
        let resulting = self.resulting_exit(repaired.and_then(|finding| finding.entry.as_ref()));
        resulting.map(Exit::rank) > self.stored_state().exit().map(Exit::rank)
    }

    /// A repair that changes nothing yet.
    pub fn incoming_entry(&self) -> EntryRepair<'a> {
        let incoming = self.incoming.map(|entry| entry.index);
        EntryRepair { kind: self.kind, incoming, restored_from: None, exit: None, message: None }
    }

    /// A repair that brings back the stored run.
    pub fn restored_entry(&self) -> EntryRepair<'a> {
        EntryRepair { restored_from: self.stored.map(|entry| entry.index), ..self.incoming_entry() }
    }

    pub fn finding(&self, rule: Rule, repair: EntryRepair<'a>) -> Finding<'a> {
        let finding = Finding::restoring(rule, self.stored_state(), self.incoming_state(), Vec::new());
        Finding { entry: Some(repair), ..finding }
    }

    /// A finding that puts `exit` in place of the incoming state.
    pub fn ending_with(&self, rule: Rule, exit: NewExit<'a>) -> Finding<'a> {
        let kept = exit.exit().clone();
        self.finding(rule, EntryRepair { exit: Some(exit), ..self.incoming_entry() }).keeping(kept)
    }

    fn enforced_evidence(&self) -> Option<&Evidence<'a>> {
        self.evidence.as_ref().filter(|_| self.pod.enforced.contains(Rule::ExitWitnessed))
    }

    fn both(&self) -> Option<(&'a ContainerStatus<'a>, &'a ContainerStatus<'a>)> {
        Some((self.stored?.status, self.incoming?.status))
    }
}
