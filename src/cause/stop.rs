//! What stopped a pod from outside, and who gave the reason.
//!
//! The vertical autoscaler evicts a pod. The API server adds a `DisruptionTarget` that says only
//! "Eviction API", and deletes the pod. The autoscaler sends an Event, and the kubelet another that
//! says "Stopping container". That is one stop. The deletion is what stopped the pod, and the
//! autoscaler's Event is the reason that says most about it.

use jiff::{SignedDuration, Timestamp};

use super::{
    ContainerRuns, Detail, Effect, KnownReason, Timeline,
    order::{self, ANNOUNCEMENT_LIFE, EVENT_DELAY, End, JOB_EVENT_DELAY, Stop, StoppedBy, seconds_between},
    providers,
};
use crate::{
    api::{Cause, ReasonOrigin, Role, StatedReason, Verdict},
    pod::Phase,
};

/// How long a node has been silent when the node controller marks it, by default.
const NODE_MONITOR_GRACE_PERIOD: SignedDuration = SignedDuration::from_secs(50);

pub fn first_stop(timeline: &Timeline) -> Option<Stop<'_>> {
    (by_kubelet(timeline).or_else(|| by_controller(timeline)))
        .or_else(|| deletion(timeline))
        .or_else(|| marking(timeline))
}

/// The kubelet's reason for evicting or preempting a pod whose status may not show that yet.
pub fn eviction_under_way(timeline: &Timeline) -> Option<&StatedReason> {
    let stop = by_kubelet(timeline).filter(|stop| matches!(stop.cause, Cause::Evicted | Cause::Preempted))?;
    // A kubelet that is restarted forgets an eviction, and runs the pod on.
    stop.reason.filter(|reason| !reason.latest_time().is_some_and(|time| ran_again_after(timeline, time)))
}

/// About when the pod's node went silent, if no kubelet has spoken of the pod since and its end is not known.
pub fn node_silent_since(timeline: &Timeline) -> Option<Timestamp> {
    // The Event outlasts the trouble, so it counts only for a pod that was then deleted.
    let is_current = |mark: &&StatedReason| {
        let times = mark.latest_time().zip(timeline.deleted_at());
        mark.origin == ReasonOrigin::Condition
            || times.is_some_and(|(marked, deleted)| seconds_between(marked, deleted) <= ANNOUNCEMENT_LIFE)
    };
    let marks = timeline.reasons_with(Effect::MarksNodeNotReady).map(|(mark, _)| mark).filter(is_current);
    let marked = marks.filter_map(StatedReason::latest_time).max()?;
    let of_kubelet = timeline.reasons.iter().filter(|reason| reason.source.as_deref() == Some("kubelet"));
    let starts = timeline.containers.iter().map(|container| container.latest.started_at);
    let last_word = of_kubelet.map(StatedReason::latest_time).chain(starts).max().flatten();
    let is_silent =
        last_word <= Some(marked) && !timeline.work().all(|container| container.latest.rank.is_real());
    marked.checked_sub(NODE_MONITOR_GRACE_PERIOD).ok().max(last_word).filter(|_| is_silent)
}

/// For how many seconds a stopped pod's container ran on until the kubelet killed it.
pub fn grace_period_used(timeline: &Timeline, container: &ContainerRuns) -> Option<i64> {
    let run = Some(&container.latest).filter(|run| run.exit_code == Some(137) && run.was_signalled())?;
    let stopped = order::stopping_began(timeline).or(timeline.deletion_requested_at)?;
    Some(seconds_between(stopped, run.finished_at?)).filter(|seconds| *seconds > EVENT_DELAY)
}

/// Whether something that was said of this pod's Job, or of a pod with its name, can be about its
/// deletion. Names are reused, and a Job can be suspended before the pod exists and after it is gone.
pub fn may_explain_deletion(timeline: &Timeline, reason: &StatedReason) -> bool {
    let Some((time, deleted)) = reason.time.zip(timeline.deleted_at()) else { return false };
    match &*reason.reason {
        // The Job's own word that its deadline came later outweighs its Event, so both are kept.
        "DeadlineExceeded" => true,
        _ if seconds_between(deleted, time) > EVENT_DELAY => false,
        // A Job that starts suspended gets its pods in the second in which it is resumed.
        "Suspended" | "Stopped" => reason.latest_time() > timeline.created_at,
        _ => reason.latest_time() >= timeline.created_at,
    }
}

/// The kubelet's own stop: an eviction, a deadline, a shutdown, a refusal or a dead sandbox.
fn by_kubelet(timeline: &Timeline) -> Option<Stop<'_>> {
    let stopping =
        timeline.reasons_with(Effect::KubeletStops).filter(|(reason, row)| stops(timeline, reason, row));
    let mut stated: Vec<_> = stopping.collect();
    // The pod's own reason is the kubelet's last word.
    stated
        .sort_by_key(|(reason, row)| (reason.origin != ReasonOrigin::Pod, row.detail.is_none(), reason.time));
    let stop = match stated.first() {
        Some(&(reason, row)) => {
            let of_this_cause = stated.iter().filter(|(_, other)| other.cause == row.cause);
            let time = of_this_cause.filter_map(|(reason, _)| time_of_stop(timeline, reason)).min();
            explained(StoppedBy::Kubelet(time), reason, row)
        }
        None => dead_sandbox(timeline)?,
    };
    let follows_deletion = match (stop.by, timeline.deletion_requested_at) {
        (StoppedBy::Kubelet(Some(time)), Some(deleted)) => {
            order::across_clocks(timeline, time, deleted).is_some_and(|order| order.is_gt())
        }
        _ => false,
    };
    (!follows_deletion).then_some(stop)
}

/// Whether a reason of the kubelet's really stopped the pod. Three kinds only look as if they had.
fn stops(timeline: &Timeline, reason: &StatedReason, row: &KnownReason) -> bool {
    // A virtual kubelet says "Terminated" of a pod that it stopped for a deletion or an eviction.
    let was_removed = timeline.deletion_requested_at.is_some()
        || timeline.reasons_with(Effect::Disrupts).next().is_some()
        || timeline.stated_verdict().is_some_and(|verdict| verdict != Verdict::Interrupted(Cause::NodeLost));
    let is_deletion = reason.reason == "Terminated" && !reason.is_about_shutdown() && was_removed;
    // A restarted kubelet refuses pods that had long succeeded, or finds them past their deadline.
    let has_a_deadline =
        timeline.reasons.iter().any(|other| other.reason == reason.reason && other.time.is_some());
    let follows_success = timeline.phase == Phase::Succeeded
        && (row.cause == Cause::Rejected || (row.cause == Cause::Deadline && !has_a_deadline));
    // A pod can run again after a reboot. Its reason has no time, but `Timeline::observe` may have dated it.
    let dated =
        timeline.reasons.iter().find(|other| other.origin == reason.origin && other.reason == reason.reason);
    let since = reason.latest_time().or(dated.and_then(|dated| dated.time));
    let was_survived =
        reason.is_about_shutdown() && since.is_some_and(|time| ran_again_after(timeline, time));
    !is_deletion && !follows_success && !was_survived
}

fn ran_again_after(timeline: &Timeline, time: Timestamp) -> bool {
    timeline.with_role(Role::Regular).any(|container| {
        container.latest.restart_count > Some(0) && container.latest.started_at >= Some(time)
    })
}

/// The kubelet's Event precedes the kill. Its condition may be stamped only when all is over.
fn time_of_stop(timeline: &Timeline, reason: &StatedReason) -> Option<Timestamp> {
    let is_before_the_end = |time: &Timestamp| timeline.last_exit().is_none_or(|last| *time < last);
    reason.time.filter(|time| reason.origin != ReasonOrigin::Condition || is_before_the_end(time))
}

/// A `SandboxChanged` Event that ended a run. The kubelet also sends one where nothing runs.
fn dead_sandbox(timeline: &Timeline) -> Option<Stop<'_>> {
    timeline.reasons_with(Effect::SandboxDied).find_map(|(reason, row)| {
        let killed_a_run = |time: &Timestamp| {
            let mut runs = timeline.containers_that_can_fail_it().map(|container| &container.latest);
            runs.any(|run| order::spans(run, *time) && (run.finished_at != Some(*time) || run.has_failed()))
        };
        let mut times = reason.time.into_iter().chain(reason.last_time);
        let time = times.find(|time| killed_a_run(time) && !ran_again_after(timeline, *time))?;
        Some(explained(StoppedBy::Kubelet(Some(time)), reason, row))
    })
}

/// A controller has failed the pod, and says why. That says more than a deletion that came first.
fn by_controller(timeline: &Timeline) -> Option<Stop<'_>> {
    let (reason, row) = timeline.reasons_with(Effect::MarksFailed).next().filter(|_| timeline.is_ending())?;
    let time = timeline.deletion_requested_at.into_iter().chain(reason.time).min();
    Some(explained(StoppedBy::Write(time), reason, row))
}

/// A deletion, or a `DisruptionTarget`, which is the first half of one.
fn deletion(timeline: &Timeline) -> Option<Stop<'_>> {
    let deleted = timeline.deleted_at();
    let disruption = timeline.reasons_with(Effect::Disrupts).find(|(reason, _)| {
        reason.time.zip(deleted).is_none_or(|(time, deleted)| seconds_between(deleted, time) <= EVENT_DELAY)
    });
    if deleted.is_none() && disruption.is_none() {
        return None;
    }
    let disrupted = disruption.and_then(|(reason, _)| reason.time);
    let by_provider = providers::deletion_of_running_pod(timeline);
    let requested = disrupted.into_iter().chain(deleted).chain(by_provider).min();
    // A finished pod is removed at once, so one that stayed on after its disruption was live.
    let had_grace_period =
        disrupted.zip(deleted).is_some_and(|(time, deleted)| seconds_between(time, deleted) > EVENT_DELAY);
    let was_live = timeline.deletion_requested_at.is_some() || by_provider.is_some();
    let by = if was_live || had_grace_period {
        StoppedBy::Write(requested)
    } else {
        StoppedBy::WriteOfUnknownOrder(requested)
    };
    let announcements = timeline
        .reasons_with(Effect::AnnouncesDeletion)
        .filter(|(reason, _)| deleted.is_some_and(|deleted| announces(reason, deleted)));
    let by_job = timeline
        .reasons_with(Effect::JobDeletes)
        .filter(|(reason, _)| deleted.is_some_and(|deleted| job_deleted(timeline, reason, deleted)));
    let best = announcements.chain(by_job).chain(disruption).min_by_key(|(_, row)| row.precedence());
    let stop = match best {
        Some((reason, row)) => explained(by, reason, row),
        None => Stop { cause: Cause::Deleted, detail: None, reason: None, by },
    };
    let is_certain = disruption.is_some()
        || was_live
        || matches!(timeline.stated_verdict(), Some(Verdict::Interrupted(_)));
    (is_certain || ended_a_run(timeline, &stop)).then_some(stop)
}

fn announces(reason: &StatedReason, deleted: Timestamp) -> bool {
    reason.time.is_none_or(|first| seconds_between(deleted, first) <= EVENT_DELAY)
        && reason.latest_time().is_none_or(|last| seconds_between(last, deleted) <= ANNOUNCEMENT_LIFE)
}

/// Whether the Job had this reason by the time that the pod was deleted.
fn job_deleted(timeline: &Timeline, reason: &StatedReason, deleted: Timestamp) -> bool {
    let Some(time) = reason.time else { return false };
    if reason.source.is_none() {
        // A Job can also fail because its pod was deleted, and then says so a second later.
        let delay = if reason.reason == "Failed" { 0 } else { EVENT_DELAY };
        return seconds_between(deleted, time) <= delay;
    }
    // The Job controller sends its Event only when the pods have stopped, so the Job's own condition outranks it.
    let is_in_job = |other: &StatedReason| {
        other.origin == ReasonOrigin::Job && other.source.is_none() && other.reason == reason.reason
    };
    !timeline.reasons.iter().any(is_in_job)
        && timeline.ended_at.is_some_and(|ended| seconds_between(ended, time) <= JOB_EVENT_DELAY)
}

/// Whether anything shows that a deletion of unknown order found a container running.
fn ended_a_run(timeline: &Timeline, stop: &Stop) -> bool {
    let was_stopped = order::stopping_began(timeline).is_some();
    timeline.containers_that_can_fail_it().any(|container| {
        let run = &container.latest;
        let can_tell = run.finished_at.is_some() || (was_stopped && run.started_at.is_some());
        can_tell && !order::came_first(timeline, container, End::Exit, stop)
    })
}

/// A person or a controller wrote a finished phase, and the kubelet then stopped the containers.
fn marking(timeline: &Timeline) -> Option<Stop<'_>> {
    let by = if timeline.marked_finished {
        StoppedBy::Write(timeline.ended_at)
    } else if timeline.phase_was_held && order::stopping_began(timeline).is_some() {
        StoppedBy::WriteOfUnknownOrder(None)
    } else {
        return None;
    };
    let stop = Stop { cause: Cause::Unknown, detail: Some(Detail::MarkedFinished), reason: None, by };
    (timeline.marked_finished || ended_a_run(timeline, &stop)).then_some(stop)
}

fn explained<'a>(by: StoppedBy, reason: &'a StatedReason, row: &KnownReason) -> Stop<'a> {
    Stop { cause: row.cause, detail: row.detail, reason: Some(reason), by }
}
