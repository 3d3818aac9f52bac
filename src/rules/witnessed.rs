//! `exit-witnessed`: the witness has stated the true exit of a run whose exit the kubelet lost.
//!
//! A rollout deletes a pod, and its container exits with 3. The kubelet writes `waiting`, which the
//! other rules can only close as unknown. The witness's account of that run ranks higher, so it is
//! kept instead. When the kubelet resends its `waiting`, the stored 3 is the best account, and the
//! result is the same.

use super::{EntryRepair, Finding, NewExit, Repair, Rule, containers::ContainerWrite, evidence::Evidence};
use crate::{
    api::WITNESSED_SUFFIX,
    pod::{ConditionType, ContainerStatus, Exit, Run, RunOrder, own_part},
};

/// `found` is what the two statuses alone give. The evidence may replace it, or add to it.
pub fn improve<'a>(container: &ContainerWrite<'_, 'a>, found: Option<Finding<'a>>) -> Option<Finding<'a>> {
    let Some(evidence) = &container.evidence else { return found };
    if found.is_some() && !container.pod.enforced.contains(Rule::ExitWitnessed) {
        return found;
    }
    let found = with_lost_exit(container, evidence, found);
    let mut found = with_start_error(container, evidence, found)?;
    // A resend must meet the same evidence.
    if container.pod.incoming.condition(ConditionType::ExitWitnessed).is_none() {
        found.repairs.push(Repair::StoredCondition(ConditionType::ExitWitnessed));
    }
    Some(found)
}

/// Puts the witnessed exit in the incoming entry, or else in the stored one that comes back.
fn with_lost_exit<'a>(
    container: &ContainerWrite<'_, 'a>,
    evidence: &Evidence<'a>,
    found: Option<Finding<'a>>,
) -> Option<Finding<'a>> {
    let repair = found.as_ref().and_then(|found| found.entry.as_ref());
    let is_recovered = repair.is_some_and(|repair| matches!(repair.exit, Some(NewExit::FromLastState(_))));
    let fits = |entry: &ContainerStatus| {
        evidence.is_missing_from(entry)
            && !last_state_is_better(entry, evidence, is_recovered)
            && !could_strand(container, entry, evidence)
    };
    let is_restored = repair.is_some_and(|repair| repair.restored_from.is_some());
    // An entry that names the witnessed run, and is stored anyway, is better with its true exit, unless the
    // kubelet has already given that run's.
    let is_exit_stored =
        container.order() == RunOrder::Same && container.stored_state().exit().is_some_and(Exit::is_real);
    let takes_incoming = |entry: &ContainerStatus| {
        is_better_than_stored(container, evidence)
            || (!is_restored && !is_exit_stored && Run::in_state(entry).has_id())
    };
    let incoming = container.incoming.filter(|entry| fits(entry.status) && takes_incoming(entry.status));
    let restored = container.stored.filter(|entry| is_restored && fits(entry.status));
    let (entry, lacking) = match (incoming, restored) {
        (Some(incoming), _) => (container.incoming_entry(), incoming.status),
        (None, Some(restored)) => (container.restored_entry(), restored.status),
        (None, None) => return found,
    };
    let exit =
        Exit { started_at: evidence.run.started_at.or(lacking.state.started_at()), ..evidence.exit.into() };
    let kept = format!("{exit}{WITNESSED_SUFFIX}");
    let entry = EntryRepair { exit: Some(NewExit::Written(exit)), ..entry };
    let finding = match found {
        Some(dropped) if dropped.rule == Rule::ExitDropped => Finding { entry: Some(entry), ..dropped },
        _ => container.finding(Rule::ExitWitnessed, entry),
    };
    Some(finding.keeping(kept))
}

/// A stored real exit gives way only to a retry's, and only until the pod has finished.
fn is_better_than_stored(container: &ContainerWrite, evidence: &Evidence) -> bool {
    let stored = container.stored_state();
    let started_before = evidence.run.started_at.is_some() && evidence.run.started_at < stored.started_at();
    match (container.order(), stored.exit().filter(|exit| exit.is_real())) {
        (RunOrder::Earlier, _) => false,
        _ if started_before => false,
        (_, None) => true,
        (RunOrder::Same, Some(_)) => false,
        (RunOrder::Later, Some(exit)) => !container.pod.finished && container.may_restart(exit.code),
    }
}

/// The kubelet's own account wins if it is of a later run. If it is of this one, it wins where
/// it disagrees, and where it is becoming the state anyway.
fn last_state_is_better(entry: &ContainerStatus, evidence: &Evidence, is_recovered: bool) -> bool {
    let Some(exit) = entry.last_state.exit().filter(|exit| exit.is_real()) else { return false };
    match Run::of_exit(exit).compare(&evidence.run) {
        // A run that could not start has no start to compare, but another began after its end.
        _ if evidence.run.started_at.is_none() && began_after(exit, &evidence.run) => true,
        RunOrder::Later => true,
        RunOrder::Same => is_recovered || exit.code != evidence.exit.exit_code,
        RunOrder::Earlier => false,
    }
}

fn began_after(exit: &Exit, run: &Run) -> bool {
    exit.started_at.zip(run.finished_at).is_some_and(|(began, ended)| began > ended)
}

/// With the guard down, the API server would refuse the kubelet's next `waiting` over an exit that
/// cannot restart. A placeholder that cannot restart either has closed that way already.
fn could_strand(container: &ContainerWrite, entry: &ContainerStatus, evidence: &Evidence) -> bool {
    container.pod.deleting
        && !container.may_restart(evidence.exit.exit_code)
        && entry.state.exit().is_none_or(|placeholder| container.may_restart(placeholder.code))
}

/// Gives the runtime's error to a start failure that has only the log-read error as its message,
/// wherever that exit comes from.
fn with_start_error<'a>(
    container: &ContainerWrite<'_, 'a>,
    evidence: &Evidence<'a>,
    found: Option<Finding<'a>>,
) -> Option<Finding<'a>> {
    let repair = found.as_ref().and_then(|found| found.entry.as_ref());
    let error = evidence.exit.message.as_str();
    let keeps_another_message = repair.and_then(|repair| repair.message).is_some_and(|kept| kept != error);
    if own_part(error).is_empty() || keeps_another_message || !is_masked(container, repair, evidence) {
        return found;
    }
    let entry = EntryRepair { message: Some(error), ..repair.cloned().unwrap_or(container.incoming_entry()) };
    let finding = found.filter(|found| found.rule != Rule::MessageLost).unwrap_or_else(|| {
        Finding::restoring(Rule::ExitWitnessed, container.stored_state(), "the log-read error", Vec::new())
            .keeping("the runtime's error")
    });
    Some(Finding { entry: Some(entry), ..finding })
}

/// The resulting exit is the witnessed one, with nothing but the log-read error as its message.
fn is_masked<'a>(
    container: &ContainerWrite<'_, 'a>,
    repair: Option<&EntryRepair<'a>>,
    evidence: &Evidence,
) -> bool {
    let is_restored = repair.is_some_and(|repair| repair.restored_from.is_some());
    let entry = if is_restored { container.stored } else { container.incoming };
    let Some((exit, entry)) = container.resulting_exit(repair).zip(entry) else { return false };
    let id = if exit.container_id.is_empty() { &entry.status.container_id } else { &exit.container_id };
    *id == evidence.run.container_id
        && exit.is_real()
        && exit.code == evidence.exit.exit_code
        && exit.has_only_log_read_error()
}
