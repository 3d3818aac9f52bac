//! The rules that let a controller act on how a pod ended. A pod opts in to each repair.
//!
//! A worker's node is drained. It handles SIGTERM, exits with 0, and the kubelet writes Succeeded. Its
//! Job is then Complete with the work undone. A Job judges a pod once, at the write that finishes it,
//! so that write is where the cause is stated and the phase put right. The kubelet goes on sending
//! Succeeded for as long as the pod stays, and each resend must leave the stored pod as it is.

use jiff::Timestamp;

use super::{CauseCondition, Finding, Repair, Rule, Write, pod_status::phase};
use crate::{
    api::{CAUSE_CONDITIONS_ANNOTATION, Cause, FAIL_IF_INTERRUPTED_ANNOTATION, Outcome},
    cause::{self, Snapshot, Timeline, stored_run},
    pod::{ConditionType, Phase, RestartPolicy, Run, StoredPod, Text},
};

/// `others` are the findings of the other rules, whose repairs may add an exit.
pub fn findings<'a>(pod: &StoredPod, write: &Write<'a>, others: &[Finding]) -> Vec<Finding<'a>> {
    if write.finished {
        return resend(write).into_iter().chain(cause_dropped(write)).collect();
    } else if !write.finishing || pod.spec.restart_policy() == RestartPolicy::Always {
        return Vec::new();
    }
    let annotations = &pod.metadata.annotations;
    let is_true = |value: &Option<Text>| value.as_deref() == Some("true");
    let fails_if_interrupted = is_true(&annotations.fail_if_interrupted);
    let states_cause = fails_if_interrupted || is_true(&annotations.cause_conditions);
    let claims_success = write.incoming.phase == Some(Phase::Succeeded);
    let is_worth_a_note = claims_success
        && annotations.fail_if_interrupted.as_deref() != Some("false")
        && shows_a_stop(write)
        && pod.metadata.owner().is_some_and(|owner| owner.kind == "Job");

    let mut findings = Vec::from_iter(opt_in_invalid(pod));
    if !states_cause && !is_worth_a_note {
        return findings;
    }
    let Some(condition) = condition_for(&timeline(pod, write, others)) else { return findings };
    if states_cause && !ConditionType::CAUSES.iter().any(|&kind| write.incoming.condition(kind).is_some()) {
        let stated = format_args!("{}: {}", condition.kind.name(), condition.reason);
        let repairs = vec![Repair::NewCondition(condition)];
        findings.push(
            Finding::restoring(Rule::CauseStated, phase(write.stored), phase(write.incoming), repairs)
                .keeping(stated),
        );
    }
    if claims_success && condition.kind == ConditionType::Interrupted {
        let sent = format!("Succeeded, though interrupted ({})", condition.reason);
        if fails_if_interrupted {
            let repairs = vec![Repair::FailAsInterrupted];
            findings.push(
                Finding::restoring(Rule::InterruptionFailed, phase(write.stored), sent, repairs)
                    .keeping("Failed"),
            );
        } else if is_worth_a_note {
            findings.push(Finding::note(Rule::SuccessInterrupted, phase(write.stored), sent));
        }
    }
    findings
}

/// Without one of these nothing can have interrupted the pod, which saves most pods the timeline.
fn shows_a_stop(write: &Write) -> bool {
    write.deleting
        || [write.stored, write.incoming]
            .iter()
            .any(|status| !status.reason.is_empty() || status.holds(ConditionType::DisruptionTarget))
}

/// What `why` would know from these two states alone.
fn timeline(pod: &StoredPod, write: &Write, others: &[Finding]) -> Timeline {
    // The rules have no clock. This one is only ever a limit on times from the pod.
    let now = Timestamp::constant(100_000_000_000, 0);
    let mut timeline = Timeline::default();
    for status in [write.stored, write.incoming] {
        timeline.observe(&Snapshot { pod, status, corrections: &[], is_last: false, now }.timeline());
    }
    for finding in others.iter().filter(|finding| write.enforced.contains(finding.rule)) {
        let exit = finding.entry.as_ref().and_then(|entry| entry.exit.as_ref());
        let container =
            timeline.containers.iter_mut().find(|container| Some(&*container.name) == finding.container);
        if let Some((exit, container)) = exit.zip(container) {
            let run = Run { restart_count: container.latest.restart_count, ..Run::of_exit(exit.exit()) };
            container.latest = stored_run(run);
        }
    }
    timeline
}

/// A pod's own error or success gets none, and nor does a pod that someone marked as finished.
fn condition_for(timeline: &Timeline) -> Option<CauseCondition> {
    let conclusion = cause::conclude(timeline);
    let (kind, reason, message) = match conclusion.cause {
        Cause::OutOfMemory => {
            (ConditionType::OutOfMemory, "OOMKilled", "A container was killed for lack of memory")
        }
        Cause::CouldNotStart => (
            ConditionType::CouldNotStart,
            conclusion.detail.map_or("StartError", Into::into),
            "A container could not start",
        ),
        cause if cause != Cause::Unknown && conclusion.result() == Outcome::Interrupted => {
            (ConditionType::Interrupted, cause.into(), "The pod was stopped before its work had ended")
        }
        _ => return None,
    };
    let time = timeline.last_exit().max(timeline.deletion_requested_at).or(timeline.created_at);
    Some(CauseCondition { kind, reason, message, time })
}

/// `interruption-failed` again: the writer still sends its own phase, reason or message.
fn resend<'a>(write: &Write) -> Option<Finding<'a>> {
    write.undoes_failure_by_guard().then(|| {
        let repairs = vec![Repair::StoredPhase, Repair::StoredReasonAndMessage];
        let finding =
            Finding::restoring(Rule::InterruptionFailed, phase(write.stored), phase(write.incoming), repairs);
        Finding { is_resend: true, ..finding }
    })
}

/// `cause-stated` again: a writer that replaces the whole status has left the condition out.
fn cause_dropped<'a>(write: &Write) -> Option<Finding<'a>> {
    let mut kinds = ConditionType::CAUSES.into_iter();
    let kind = kinds.find(|&kind| write.stored.holds(kind) && !write.incoming.holds(kind))?;
    let repairs = vec![Repair::StoredCondition(kind)];
    Some(Finding {
        is_resend: true,
        ..Finding::restoring(Rule::CauseStated, kind.name(), "no such condition", repairs)
    })
}

/// `opt-in-invalid`: a value such as `"yes"` opts in to nothing, which its author would not expect.
fn opt_in_invalid<'a>(pod: &StoredPod) -> Option<Finding<'a>> {
    let annotations = &pod.metadata.annotations;
    let values = [
        (FAIL_IF_INTERRUPTED_ANNOTATION, &annotations.fail_if_interrupted),
        (CAUSE_CONDITIONS_ANNOTATION, &annotations.cause_conditions),
    ];
    values.into_iter().find_map(|(key, value)| {
        let value = value.as_deref().filter(|value| !["true", "false"].contains(value))?;
        Some(Finding::note(Rule::OptInInvalid, key, value))
    })
}
