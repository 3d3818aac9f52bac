//! Completions: an ending pod's container has no stored exit, and is written as `waiting` or with
//! no state.

use super::{Finding, NewExit, Rule, containers::ContainerWrite};
use crate::pod::{ContainerKind, Exit, Phase, RestartPolicy, State};

type Completion<'a> = Option<(Rule, NewExit<'a>)>;

pub fn completion<'a>(container: &ContainerWrite<'_, 'a>) -> Option<Finding<'a>> {
    if !container.pod.ending()
        || container.incoming.is_none()
        || container.stored_state().exit().is_some()
        || !container.incoming_state().is_waiting_or_empty()
    {
        return None;
    }
    let (rule, exit) =
        exit_recovered(container).or_else(|| exit_inferred(container)).or_else(|| exit_closed(container))?;
    // With the guard down, the API server would refuse the kubelet's next `waiting` over an exit
    // that cannot restart, and the deletion would never end.
    if container.pod.deleting && !container.may_restart(exit.exit().code) {
        return None;
    }
    Some(container.ending_with(rule, exit))
}

/// `exit-recovered`: it was running, and its exit is in the incoming `lastState`.
fn exit_recovered<'a>(container: &ContainerWrite<'_, 'a>) -> Completion<'a> {
    let exit = container.later_exit().filter(|_| container.stored_state().is_running())?;
    Some((Rule::ExitRecovered, NewExit::FromLastState(exit)))
}

/// `exit-inferred`: the pod succeeded, so a regular container that ran exited with 0.
fn exit_inferred<'a>(container: &ContainerWrite<'_, 'a>) -> Completion<'a> {
    let stored = container.stored_state();
    let sent = container.incoming_state();
    let has_run =
        stored.is_running() || matches!(sent, State::Waiting(waiting) if waiting.reason == "Terminated");
    let applies = has_run
        && container.kind == ContainerKind::Regular
        && container.pod.resulting_phase() == Some(Phase::Succeeded)
        && (container.pod.finishing || sent != stored);
    applies.then(|| (Rule::ExitInferred, NewExit::Written(Exit::inferred(start_of_run(container)))))
}

/// `exit-closed`: it was running in a pod that is being deleted. Job failure policies act on
/// non-zero codes in Never pods, so none is made up there.
fn exit_closed<'a>(container: &ContainerWrite<'_, 'a>) -> Completion<'a> {
    let applies = container.stored_state().is_running()
        && container.pod.deleting
        && container.pod.spec.restart_policy() != RestartPolicy::Never;
    applies.then(|| (Rule::ExitClosed, NewExit::Written(Exit::never_reported(start_of_run(container)))))
}

/// Kept in the new exit, so that an earlier run's exit cannot pass for a later one afterwards.
fn start_of_run(container: &ContainerWrite) -> Option<jiff::Timestamp> {
    container.stored_state().started_at().filter(|_| !container.is_new_run())
}
