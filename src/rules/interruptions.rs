//! The rules that let a controller act on how a pod ended. A pod or its namespace opts in to each repair.
//!
//! A worker's node is drained. It handles SIGTERM, exits with 0, and the kubelet writes Succeeded. Its
//! Job is then Complete with the work undone. A Job judges a pod once, at the write that finishes it,
//! so that write is where the cause is stated and the phase put right. The kubelet goes on sending
//! Succeeded for as long as the pod stays, and each resend must leave the stored pod as it is.
//!
//! The chart's backstop holds the success of a stopped pod that lacks the condition `Interrupted`. So every
//! write for which [`finishes_stopped_pod`] holds must get that condition, as True or as False.

use itertools::Itertools;
use jiff::Timestamp;

use super::{CauseCondition, Finding, Repair, Rule, Write, pod_status::phase, repaired};
use crate::{
    api::{
        CAUSE_CONDITIONS_ANNOTATION, FAIL_IF_INTERRUPTED_ANNOTATION, Verdict, interrupted_success,
        labels::PREFIX,
    },
    cause::{RetryFacts, Snapshot, Timeline},
    pod::{ConditionType, Metadata, Phase, RestartPolicy, Status, StoredPod},
};

/// Whether a rule will ask if the work had ended before the pod was stopped. Only that takes the times in
/// `managedFields`.
pub fn reads_dates(pod: &StoredPod, incoming: &Status, namespace_opts_in: bool) -> bool {
    finishes_stopped_pod(pod, incoming) && {
        let opt_in = OptIn::of(pod, namespace_opts_in);
        opt_in.states_cause || may_count_as_success(pod, incoming, &opt_in)
    }
}

/// Whether a write finishes a pod that is being deleted or disrupted.
fn finishes_stopped_pod(pod: &StoredPod, incoming: &Status) -> bool {
    let is_disrupted = |status: &Status| status.holds(ConditionType::DisruptionTarget);
    finishes_work(pod, incoming)
        && (pod.metadata.is_deleting() || is_disrupted(&pod.status) || is_disrupted(incoming))
}

/// A Job will count this write as a success, and the pod has not said what an interruption means for it.
fn may_count_as_success(pod: &StoredPod, incoming: &Status, opt_in: &OptIn) -> bool {
    incoming.phase == Some(Phase::Succeeded) && opt_in.choice.is_none() && pod.metadata.is_tracked_by_job()
}

fn finishes_work(pod: &StoredPod, incoming: &Status) -> bool {
    incoming.is_finished() && !pod.status.is_finished() && pod.spec.restart_policy() != RestartPolicy::Always
}

/// `others` are the findings of the other rules, whose repairs change what is stored.
pub fn findings<'a>(pod: &StoredPod, write: &Write<'a>, others: &[Finding<'a>]) -> Vec<Finding<'a>> {
    if write.finished {
        return resend(write).into_iter().chain(cause_dropped(write)).collect();
    } else if !finishes_work(pod, write.incoming) {
        return Vec::from_iter(start_error_reset(pod, write));
    }
    let opt_in @ OptIn { fails_if_interrupted, states_cause, .. } = OptIn::of(pod, write.namespace_opts_in);
    let claims_success = write.incoming.phase == Some(Phase::Succeeded);
    let is_stopped = finishes_stopped_pod(pod, write.incoming);
    let may_lose_work = may_count_as_success(pod, write.incoming, &opt_in)
        && (is_stopped || !write.stored.reason.is_empty() || !write.incoming.reason.is_empty());

    let mut findings = Vec::from_iter(opt_in_invalid(pod));
    if !states_cause && !may_lose_work {
        return findings;
    }
    let repaired = repaired::status(write, others);
    let timeline = timeline(pod, &[(write.stored, &pod.metadata), (&repaired, write.incoming_metadata)]);
    let times = (timeline.last_exit().or(timeline.created_at), timeline.deletion_requested_at);
    let facts = RetryFacts::of(timeline);
    if states_cause {
        findings.extend(cause_stated(write, conditions(facts, is_stopped, times)));
    }
    if let Some(Verdict::Interrupted(cause)) = facts.verdict.filter(|_| claims_success) {
        let (stored, sent) = (phase(write.stored), interrupted_success(cause));
        if fails_if_interrupted {
            let repairs = vec![Repair::FailAsInterrupted];
            findings
                .push(Finding::restoring(Rule::InterruptionFailed, stored, sent, repairs).keeping("Failed"));
        } else if may_lose_work {
            let job = pod.metadata.owner().map_or("its Job".to_owned(), |job| format!("Job {}", job.name));
            findings.push(Finding::note(Rule::SuccessInterrupted, stored, sent).keeping(job));
        }
    }
    findings
}

/// What a pod and its namespace have asked for.
#[derive(Clone, Copy)]
struct OptIn {
    /// The pod's own value of `fail-if-interrupted`.
    choice: Option<bool>,
    fails_if_interrupted: bool,
    states_cause: bool,
}

impl OptIn {
    fn of(pod: &StoredPod, namespace_opts_in: bool) -> Self {
        let annotations = &pod.metadata.annotations;
        let choice = annotations.fail_if_interrupted.as_deref().and_then(|value| value.parse().ok());
        let fails_if_interrupted = choice.unwrap_or(namespace_opts_in);
        let states_cause = fails_if_interrupted || annotations.cause_conditions.as_deref() == Some("true");
        Self { choice, fails_if_interrupted, states_cause }
    }
}

/// What `why` would know from these states alone. Each comes with the metadata that dates it.
fn timeline(pod: &StoredPod, states: &[(&Status, &Metadata)]) -> Timeline {
    // The rules have no clock. This one is only ever a limit on times from the pod.
    let now = Timestamp::constant(100_000_000_000, 0);
    let mut timeline = Timeline::default();
    for &(status, dated_by) in states {
        timeline
            .observe(&Snapshot { pod, status, dated_by, corrections: &[], is_last: false, now }.timeline());
    }
    timeline
}

/// `cause-stated`, before the pod's end. Once a deletion begins, a kubelet resets a waiting reason such as
/// `InvalidImageName` to `ContainerCreating`. The finishing write then no longer shows why the pod could not start.
fn start_error_reset<'a>(pod: &StoredPod, write: &Write) -> Option<Finding<'a>> {
    let deleted = pod.metadata.deletion_requested_at()?;
    if !OptIn::of(pod, write.namespace_opts_in).states_cause
        || pod.spec.restart_policy() == RestartPolicy::Always
        || write.incoming.condition(ConditionType::CouldNotStart).is_some()
    {
        return None;
    }
    let error_if_it_ended = |states: &[_]| {
        RetryFacts::of(Timeline { ended_at: Some(deleted), ..timeline(pod, states) }).lasting_start_error
    };
    let states = [(write.stored, &pod.metadata), (write.incoming, write.incoming_metadata)];
    let reason = error_if_it_ended(&states).filter(|_| error_if_it_ended(&states[1..]).is_none())?;
    Some(stating(write, vec![could_not_start(reason, Some(deleted))]))
}

fn could_not_start(reason: &'static str, time: Option<Timestamp>) -> CauseCondition {
    let message = "A container could not start";
    CauseCondition { kind: ConditionType::CouldNotStart, holds: true, reason, message, time }
}

/// A pod that ends by its own error or success gets none. `times` are those of its end and its deletion.
fn conditions(
    facts: RetryFacts,
    is_stopped: bool,
    times: (Option<Timestamp>, Option<Timestamp>),
) -> Vec<CauseCondition> {
    let (ended, deleted) = times;
    let holding = |kind, reason, message| CauseCondition {
        kind,
        holds: true,
        reason,
        message,
        time: ended.max(deleted),
    };
    let not_interrupted = |reason, message| CauseCondition {
        kind: ConditionType::Interrupted,
        holds: false,
        reason,
        message,
        time: ended,
    };
    let verdict = match facts.verdict {
        Some(verdict @ Verdict::Interrupted(_)) => Some(holding(
            ConditionType::Interrupted,
            verdict.reason(),
            "The pod was stopped before its work had ended",
        )),
        _ if !is_stopped => None,
        Some(verdict) => {
            Some(not_interrupted(verdict.reason(), "The pod was stopped after its work had ended"))
        }
        None => {
            Some(not_interrupted("PodFailed", "The pod was stopped, but a retry may fail in the same way"))
        }
    };
    let out_of_memory = (facts.ran_out_of_memory).then(|| {
        holding(ConditionType::OutOfMemory, "OOMKilled", "A container was killed for lack of memory")
    });
    let could_not_start = facts.lasting_start_error.map(|reason| could_not_start(reason, ended.max(deleted)));
    [out_of_memory, could_not_start, verdict].into_iter().flatten().collect()
}

/// `cause-stated`. A write that has a cause already has been through the guard once, and keeps that cause.
/// It can still lack the verdict, if the pod was stopped in between.
fn cause_stated<'a>(write: &Write, mut conditions: Vec<CauseCondition>) -> Option<Finding<'a>> {
    let is_sent = |kind| write.incoming.condition(kind).is_some();
    if ConditionType::CAUSES.into_iter().any(is_sent) {
        conditions
            .retain(|condition| condition.kind == ConditionType::Interrupted && !is_sent(condition.kind));
    }
    (!conditions.is_empty()).then(|| stating(write, conditions))
}

fn stating<'a>(write: &Write, conditions: Vec<CauseCondition>) -> Finding<'a> {
    // The prefix is given once, so that three conditions fit in a warning.
    let words = conditions.iter().map(|condition| {
        let name = condition.kind.name().trim_start_matches(PREFIX);
        format!("{name}{}: {}", if condition.holds { "" } else { "=False" }, condition.reason)
    });
    let stated = format!("{PREFIX}{}", words.format(", "));
    let repairs = conditions.into_iter().map(Repair::NewCondition).collect();
    Finding::restoring(Rule::CauseStated, phase(write.stored), phase(write.incoming), repairs).keeping(stated)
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

/// `cause-stated` again: a writer that replaces the whole status has left a condition out, or changed it.
fn cause_dropped<'a>(write: &Write) -> Option<Finding<'a>> {
    let is_dropped = |&kind: &ConditionType| {
        let stored = write.stored.condition(kind);
        stored.is_some_and(|stored| {
            write.incoming.condition(kind).is_none_or(|sent| sent.status != stored.status)
        })
    };
    let dropped = Vec::from_iter(ConditionType::CAUSES.into_iter().filter(is_dropped));
    let first = dropped.first()?.name();
    let repairs = dropped.into_iter().map(Repair::StoredCondition).collect();
    Some(Finding {
        is_resend: true,
        ..Finding::restoring(Rule::CauseStated, first, "no such condition", repairs)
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
