//! What the guard's own Events add, where it saw a write destroy a status and was only auditing.
//!
//! A pod succeeds. Its kubelet restarts, refuses the pod, and writes it as Failed with no container
//! statuses. Nothing in the pod shows that it ever ran. But the guard's Event says: `exit-dropped in
//! container app: 'no entry' sent over 'exit 0: Completed'`.
//!
//! Anyone who may create Events could write that, so it fills in only what the status no longer says.

use crate::{
    api::{Cause, FindingInWords, ReasonOrigin, Role, StatedReason, Worded},
    cause::{Effect, KnownReason, Timeline, stated_reason},
    pod::{Phase, Rank, Run},
};

pub fn restore(timeline: &mut Timeline) {
    let found: Vec<_> =
        timeline.reasons_with(Effect::GuardFound).map(|(finding, _)| finding.clone()).collect();
    if found.is_empty() || !timeline.phase.is_finished() {
        return;
    }
    let has_lost_every_exit =
        timeline.containers.iter().all(|container| container.latest.rank != Rank::Reported);
    for finding in &found {
        let Some((sent, stored)) = values_in(finding) else { continue };
        match &finding.container {
            Some(name) => restore_exit(timeline, name, stored),
            None if has_lost_every_exit => restore_phase(timeline, sent, stored),
            None => {}
        }
    }
    // A kubelet's refusal that erased every exit came after those exits, and did not end the pod.
    let is_refusal =
        |stated: &StatedReason| KnownReason::of(stated).is_some_and(|row| row.cause == Cause::Rejected);
    if timeline.with_role(Role::Regular).all(|container| container.latest.rank == Rank::Witnessed) {
        timeline.status_reason.take_if(|stated| is_refusal(stated));
    }
}

/// What was sent, and what was stored.
fn values_in(finding: &StatedReason) -> Option<(Worded<'_>, Worded<'_>)> {
    let finding = FindingInWords::parse(finding.message.as_deref()?)?;
    Some((Worded::parse(finding.sent), Worded::parse(finding.stored)))
}

fn restore_exit(timeline: &mut Timeline, name: &str, stored: Worded) {
    // An entry that names a run can be about a later one than the Event is.
    let is_unnamed = |run: &Run| !run.has_id() && run.started_at.is_none() && run.rank <= Rank::Placeholder;
    let container = timeline.containers.iter_mut().find(|container| container.name == name);
    if let Some(container) = container.filter(|container| is_unnamed(&container.latest))
        && let exit_code @ Some(_) = stored.real_exit_code
    {
        let reason = stored.reason.to_owned().into();
        container.recover(&Run { rank: Rank::Witnessed, exit_code, reason, ..Run::default() });
    }
}

fn restore_phase(timeline: &mut Timeline, sent: Worded, stored: Worded) {
    if let Ok(phase) = stored.head.parse::<Phase>()
        && phase.is_finished()
        && sent.head.parse() == Ok(timeline.phase)
    {
        timeline.phase = phase;
        timeline.status_reason =
            (!stored.reason.is_empty()).then(|| stated_reason(ReasonOrigin::Pod, "", stored.reason, ""));
    }
}
