//! Violations that take something from a container's final exit.

use super::{EntryRepair, Finding, NewExit, Repair, Rule, containers::ContainerWrite};
use crate::pod::{ContainerKind, Exit, OOM_KILLED, Phase, Rank, RunOrder, State};

pub fn violation<'a>(container: &ContainerWrite<'_, 'a>) -> Option<Finding<'a>> {
    if container.is_finished_init_run() {
        return stored_run(Rule::ExitOverwritten, container);
    }
    let stored = container.final_exit()?;
    exit_dropped(container, stored)
        .or_else(|| exit_overwritten(container, stored))
        .or_else(|| exit_replaced(container, stored))
        .or_else(|| message_lost(container, stored))
}

/// `exit-dropped`: the entry is gone, alone or with its list.
fn exit_dropped<'a>(container: &ContainerWrite<'_, 'a>, stored: &Exit) -> Option<Finding<'a>> {
    if container.incoming.is_some() {
        return None;
    }
    let mut repairs = Vec::new();
    if container.pod.finished {
        repairs.extend([Repair::StoredReasonAndMessage, Repair::ErasedConditions]);
    }
    let entry = Some(container.restored_entry());
    Some(Finding { entry, ..Finding::restoring(Rule::ExitDropped, stored, "no entry", repairs) })
}

/// `exit-overwritten`: the exit becomes `waiting` or no state, or a real exit becomes `running` of
/// the same run.
fn exit_overwritten<'a>(container: &ContainerWrite<'_, 'a>, stored: &Exit) -> Option<Finding<'a>> {
    let rule = Rule::ExitOverwritten;
    match container.incoming_state() {
        State::Waiting(_) | State::Empty => match better_exit(container, stored) {
            Some(exit) => Some(container.ending_with(rule, exit)),
            None => stored_run(rule, container),
        },
        State::Running(_) if stored.is_real() && !container.is_new_run() => stored_run(rule, container),
        State::Running(_) | State::Terminated(_) => None,
    }
}

fn better_exit<'a>(container: &ContainerWrite<'_, 'a>, stored: &Exit) -> Option<NewExit<'a>> {
    let pod = container.pod;
    let may_restart = container.may_restart(stored.code);
    if let Some(later) = container.later_exit()
        && (may_restart || (pod.ending() && !stored.is_real()))
    {
        return Some(NewExit::FromLastState(later));
    }
    let succeeded_on_retry = pod.finishing
        && !pod.deleting
        && pod.incoming.phase == Some(Phase::Succeeded)
        && container.kind == ContainerKind::Regular
        && container.is_new_run()
        && stored.code != 0
        && may_restart;
    (succeeded_on_retry && pod.enforced.contains(Rule::ExitInferred))
        .then(|| NewExit::Written(Exit::inferred(None)))
}

/// `exit-replaced`: another exit takes its place and says less, or says otherwise.
fn exit_replaced<'a>(container: &ContainerWrite<'_, 'a>, stored: &Exit) -> Option<Finding<'a>> {
    let sent = container.incoming_state().exit()?;
    if sent.is_real() && container.stored?.status.has_made_up_success(container.pod.stored.phase) {
        return None;
    }
    let order = container.order();
    let contradicts = sent.code != stored.code
        || (stored.reason == OOM_KILLED && sent.reason != stored.reason)
        || order == RunOrder::Earlier;
    let worse_for_the_same_run =
        order != RunOrder::Later && (sent.rank() < stored.rank() || (stored.is_real() && contradicts));
    let placeholder_over_real = stored.is_real()
        && sent.rank() == Rank::Placeholder
        && (container.pod.finished || !container.may_restart(stored.code));
    if worse_for_the_same_run || placeholder_over_real {
        return stored_run(Rule::ExitReplaced, container);
    }
    None
}

/// `message-lost`: a real exit's message becomes empty, or gives way to the log-read error.
fn message_lost<'a>(container: &ContainerWrite<'_, 'a>, stored: &'a Exit) -> Option<Finding<'a>> {
    let sent = container.incoming_state().exit()?;
    let is_lost = (sent.message.is_empty() || sent.has_log_read_error())
        && !sent.own_message().contains(stored.own_message());
    let is_same_exit = || stored.is_real() && sent.code == stored.code && !container.is_new_run();
    (is_lost && is_same_exit()).then(|| {
        let sent = if sent.has_log_read_error() { "the log-read error" } else { "no message" };
        let entry = Some(EntryRepair { message: Some(&stored.message), ..container.incoming_entry() });
        Finding { entry, ..Finding::restoring(Rule::MessageLost, "the exit's message", sent, Vec::new()) }
    })
}

fn stored_run<'a>(rule: Rule, container: &ContainerWrite<'_, 'a>) -> Option<Finding<'a>> {
    Some(container.finding(rule, container.restored_entry()))
}
