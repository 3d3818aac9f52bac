//! Violations in the phase, the reason and the conditions.

use super::{Finding, Repair, Rule, Write};
use crate::pod::{ConditionType, Status};

/// `phase-reverted` and `phase-flipped`: a finished pod's phase changes.
pub fn phase_changed<'a>(write: &Write) -> Option<Finding<'a>> {
    let rule = write.phase_violation()?;
    let repairs = vec![Repair::StoredPhase, Repair::StoredReasonAndMessage, Repair::ErasedConditions];
    Some(Finding::restoring(rule, phase(write.stored), phase(write.incoming), repairs))
}

/// `reason-lost`: a finished pod keeps its phase, but its reason is removed or replaced.
pub fn reason_lost<'a>(write: &Write) -> Option<Finding<'a>> {
    let Write { stored, incoming, .. } = write;
    let lost = write.finished
        && incoming.phase == stored.phase
        && !stored.reason.is_empty()
        && incoming.reason != stored.reason
        && !write.undoes_failure_by_guard();
    lost.then(|| {
        let repairs = vec![Repair::StoredReasonAndMessage];
        Finding::restoring(Rule::ReasonLost, phase(stored), phase(incoming), repairs)
    })
}

/// `disruption-dropped`: an ending pod's `DisruptionTarget` is removed or no longer True.
pub fn disruption_dropped<'a>(write: &Write) -> Option<Finding<'a>> {
    let kind = ConditionType::DisruptionTarget;
    let dropped = write.ending() && write.stored.holds(kind) && !write.incoming.holds(kind);
    dropped.then(|| restoring_conditions(Rule::DisruptionDropped, write, &[kind]))
}

/// `ready-after-finish`: a finished pod's `Ready` or `ContainersReady` turns True.
pub fn ready_after_finish<'a>(write: &Write) -> Option<Finding<'a>> {
    let turned_true: Vec<_> = [ConditionType::Ready, ConditionType::ContainersReady]
        .into_iter()
        .filter(|&kind| write.finished && write.incoming.holds(kind) && !write.stored.holds(kind))
        .collect();
    (!turned_true.is_empty()).then(|| restoring_conditions(Rule::ReadyAfterFinish, write, &turned_true))
}

fn restoring_conditions<'a>(rule: Rule, write: &Write, kinds: &[ConditionType]) -> Finding<'a> {
    let describe = |status: &Status| {
        let values = kinds.iter().map(|&kind| match status.condition(kind) {
            Some(condition) => format!("{}={}", kind.name(), condition.status),
            None => format!("no {}", kind.name()),
        });
        values.collect::<Vec<_>>().join(", ")
    };
    let repairs = kinds.iter().copied().map(Repair::StoredCondition).collect();
    Finding::restoring(rule, describe(write.stored), describe(write.incoming), repairs)
}

pub fn phase(status: &Status) -> String {
    match status.phase {
        None => "no phase".to_owned(),
        Some(phase) if status.reason.is_empty() => format!("{phase:?}"),
        Some(phase) => format!("{phase:?}: {}", status.reason),
    }
}
