//! Notes: losses that no repair can honestly undo.

use super::{Finding, Rule, containers::ContainerWrite};
use crate::pod::{ContainerKind, Exit, Phase, Rank, State};

/// `repaired` is the violation or completion that the same container has.
pub fn note<'a>(container: &ContainerWrite<'_, 'a>, repaired: Option<&Finding>) -> Option<Finding<'a>> {
    let stored = container.stored_state();
    let sent = container.incoming_state();
    if exit_unknown(container, repaired) {
        let sent = container.incoming.map_or("no entry".to_owned(), |_| sent.to_string());
        Some(Finding::note(Rule::ExitUnknown, stored, sent))
    } else if repaired.is_some() {
        None
    } else if container_reran(container) {
        Some(Finding::note(Rule::ContainerReran, stored, format_args!("a new run, {sent}")))
    } else if message_masked(container) {
        Some(Finding::note(Rule::MessageMasked, stored, "the log-read error"))
    } else {
        None
    }
}

/// `exit-unknown`: on an ending pod a running container stops or vanishes, and its code never arrives.
fn exit_unknown(container: &ContainerWrite, repaired: Option<&Finding>) -> bool {
    let sent = container.incoming_state();
    let pod = container.pod;
    let no_code =
        sent.is_waiting_or_empty() || sent.exit().is_some_and(|exit| exit.rank() == Rank::Placeholder);
    let code_supplied = repaired.is_some_and(|finding| {
        matches!(finding.rule, Rule::ExitWitnessed | Rule::ExitRecovered | Rule::ExitInferred)
            && pod.enforced.contains(finding.rule)
    });
    let is_made_up = pod.resulting_phase() == Some(Phase::Failed)
        && (pod.finishing || sent != container.stored_state())
        && repaired.is_none()
        && container.incoming.is_some_and(|entry| entry.status.has_made_up_success(Some(Phase::Failed)));
    is_made_up || (pod.ending() && container.stored_state().is_running() && no_code && !code_supplied)
}

/// `container-reran`: a final real exit gives way to a new run. A repair never hides a new run.
fn container_reran(container: &ContainerWrite) -> bool {
    container.final_exit().is_some_and(|exit| {
        let should_not_run = container.pod.finished
            || (container.kind == ContainerKind::Regular && !container.may_restart(exit.code));
        exit.is_real()
            && should_not_run
            && container.is_new_run()
            && matches!(container.incoming_state(), State::Running(_) | State::Terminated(_))
    })
}

/// `message-masked`: the pod finishes with the log-read error in place of an exit's message.
fn message_masked(container: &ContainerWrite) -> bool {
    container.pod.finishing && container.incoming_state().exit().is_some_and(Exit::has_only_log_read_error)
}
