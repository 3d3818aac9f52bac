//! `exit-witnessed`: the witness has stated the true exit of a run whose exit the kubelet lost.

use super::{Finding, NewExit, Repair, Rule, containers::ContainerWrite};
use crate::{
    api::evidence::WitnessedExit,
    pod::{ContainerStatus, Exit, State, own_part},
};

pub fn completion<'a>(
    container: &ContainerWrite<'_, 'a>,
    violation: Option<&Finding<'a>>,
) -> Option<Finding<'a>> {
    // The true exit is better than one that is not real, and no better than one that is.
    let keeps_a_real_exit = container.stored_state().exit().is_some_and(Exit::is_real)
        && violation.is_some_and(|finding| {
            !matches!(
                finding.repairs[..],
                [Repair::StoredMessage(_) | Repair::State(_, _, NewExit::Inferred { .. })]
            )
        });
    if !container.pod.ending() || keeps_a_real_exit {
        return None;
    }
    let exit = container.evidence()?;
    if let Some(sent) = container.incoming_state().exit().filter(|sent| sent.is_real()) {
        return start_error(container, sent, exit);
    }
    lost_exit(container, container.incoming?.status, exit).or_else(|| {
        // The write is about another run, and is being undone. The run that comes back may be this one.
        let restoring = violation?.repairs.iter().find(|repair| matches!(repair, Repair::StoredRun(_)))?;
        let mut finding = lost_exit(container, container.stored?.status, exit)?;
        finding.repairs.insert(0, *restoring);
        Some(finding)
    })
}

fn lost_exit<'a>(
    container: &ContainerWrite<'_, 'a>,
    sent: &ContainerStatus,
    exit: &'a WitnessedExit,
) -> Option<Finding<'a>> {
    let stored = container.stored_state();
    let stored_id = container.stored.map_or("", |entry| entry.status.run_id());
    // By ID, and never by the restart count, which a placeholder raises although nothing ran again.
    let is_this_run = match (sent.run_id(), stored_id) {
        ("", "") => exit.last && starts_like(stored, exit),
        ("", id) | (id, _) => id == exit.container_id,
    };
    let contradicts = |known: &Exit| known.is_real() && known.code != exit.exit_code;
    // The kubelet's own account of this run, or of a later one, wins.
    let kubelet_knows = sent.last_state.exit().is_some_and(|own| {
        own.is_real()
            && (own.started_at > exit.started_at || (own.started_at == exit.started_at && contradicts(own)))
    });
    let applies = is_this_run
        && starts_like(&sent.state, exit)
        && !sent.state.is_running()
        && !stored.exit().is_some_and(|known| contradicts(known) && stored_id == exit.container_id)
        && !kubelet_knows;
    // With the guard down, the API server would refuse the kubelet's next `waiting` over an exit that
    // cannot restart. A placeholder that cannot restart either has closed that way already.
    let could_strand = container.pod.deleting
        && !container.may_restart(exit.exit_code)
        && sent.state.exit().is_none_or(|placeholder| container.may_restart(placeholder.code));
    container.ending_with(Rule::ExitWitnessed, NewExit::Witnessed(exit)).filter(|_| applies && !could_strand)
}

/// The state gives no start, or that of the witnessed run.
fn starts_like(state: &State, exit: &WitnessedExit) -> bool {
    state
        .started_at()
        .zip(exit.started_at)
        .is_none_or(|(start, witnessed)| start.as_second() == witnessed.as_second())
}

/// The kubelet reports a start failure, with only its complaint about the log as the message.
fn start_error<'a>(
    container: &ContainerWrite<'_, 'a>,
    sent: &Exit,
    exit: &'a WitnessedExit,
) -> Option<Finding<'a>> {
    let entry = container.incoming?;
    let of_this_run =
        container.stored_state().exit().filter(|stored| stored.is_real() && !container.is_new_run());
    let stored_message = of_this_run.map_or("", Exit::own_message);
    let applies = entry.status.run_id() == exit.container_id
        && lacks_message_of(sent, exit)
        && (stored_message.is_empty() || stored_message == exit.message);
    applies.then(|| {
        let repairs = vec![Repair::Message(container.kind, entry.index, &exit.message)];
        Finding::restoring(Rule::ExitWitnessed, container.stored_state(), "the log-read error", repairs)
            .keeping("the runtime's error")
    })
}

/// A repair that brings in such an exit brings the runtime's error with it.
pub fn with_start_error<'a>(container: &ContainerWrite<'_, 'a>, mut finding: Finding<'a>) -> Finding<'a> {
    let repair = || {
        let incoming = container.incoming?;
        let (entry, kept) = match finding.repairs[..] {
            [Repair::StoredRun(_)] => (container.stored?.status, container.stored_state().exit()?),
            [Repair::State(_, _, NewExit::Later(later))] => (incoming.status, later),
            _ => return None,
        };
        let run_id = if kept.container_id.is_empty() { &entry.container_id } else { &kept.container_id };
        let exit = container.enforced_evidence_for(run_id).filter(|exit| lacks_message_of(kept, exit))?;
        Some(Repair::Message(container.kind, incoming.index, &exit.message))
    };
    finding.repairs.extend(repair());
    finding
}

fn lacks_message_of(reported: &Exit, witnessed: &WitnessedExit) -> bool {
    reported.is_real()
        && reported.code == witnessed.exit_code
        && reported.has_log_read_error()
        && reported.own_message().is_empty()
        && !own_part(&witnessed.message).is_empty()
}
