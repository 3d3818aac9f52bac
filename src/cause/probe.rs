//! Whether the kubelet killed a run for a failed probe or hook. Only Events say so.
//!
//! A liveness probe fails every 30 s, and each run ends with 137. The kubelet sends "Container app
//! failed liveness probe" for the first six runs. By then it has used up its 25 Events for this pod,
//! and sends one in five minutes. The twentieth run has no Event of its own, but it ends just as
//! those that had one, so it was killed for the same reason.

use jiff::Timestamp;

use super::{
    ContainerRuns, Detail, Effect, Timeline,
    order::{EVENT_DELAY, End, KUBELET_DELAY, ends_alike, length, seconds_between},
};
use crate::{
    api::{Role, StatedReason},
    pod::{Probe, Run},
};

/// Seconds.
const USUAL_GRACE_PERIOD: i64 = 30;

#[derive(Clone, Copy)]
pub struct Kill {
    pub detail: Detail,
    pub end: End,
}

pub fn kill_of(timeline: &Timeline, container: &ContainerRuns, run: &Run) -> Option<Kill> {
    stated_kill(timeline, container, run)
        .or_else(|| apparent_kill(timeline, container, run))
        .or_else(|| next_in_loop(timeline, container, run))
}

fn stated_kill(timeline: &Timeline, container: &ContainerRuns, run: &Run) -> Option<Kill> {
    let (reason, detail) = latest_in_run(timeline, container, run, Effect::KillsContainer)?;
    Some(Kill { detail: detail?, end: reason.latest_time().map_or(End::Exit, End::StatedKill) })
}

/// Where the kill leaves a pod nothing to run, the kubelet stops the whole pod and names no probe.
fn apparent_kill(timeline: &Timeline, container: &ContainerRuns, run: &Run) -> Option<Kill> {
    let (failure, detail) = latest_in_run(timeline, container, run, Effect::FailsProbe)?;
    let (stopping, _) = latest_in_run(timeline, container, run, Effect::StopsContainer)?;
    let at = stopping.latest_time()?;
    let follows = (-EVENT_DELAY..=KUBELET_DELAY).contains(&seconds_between(failure.latest_time()?, at));
    // A program that is finishing can fail a probe once, and the kubelet "stops" it as it exits.
    let reached_threshold = failure.was_repeated() || container.has_probe_threshold_of_one;
    let end = End::ApparentKill { at, reached_threshold };
    (follows && (run.has_failed() || reached_threshold)).then_some(Kill { detail: detail?, end })
}

/// The run has no Event, but continues a series of kills that had one.
fn next_in_loop(timeline: &Timeline, container: &ContainerRuns, run: &Run) -> Option<Kill> {
    let kills = about(timeline, container, Effect::KillsContainer);
    let earlier_kills = kills.filter(|(reason, _)| reason.time.is_some() && reason.time <= run.started_at);
    let (last_kill, detail) = earlier_kills.max_by_key(|(reason, _)| reason.latest_time())?;
    let kill = Kill { detail: detail?, end: End::Exit };
    for earlier in container.exits_before(run).rev() {
        if !ends_alike(run, earlier) || !is_about_as_long(run, earlier) {
            return None;
        } else if let Some(stated) = stated_kill(timeline, container, earlier) {
            return Some(Kill { detail: stated.detail, ..kill });
        }
    }
    // The runs that had an Event are no longer known, so a signal is the only sign of a kill.
    (last_kill.was_repeated() && run.was_signalled()).then_some(kill)
}

/// The probe that has kept failing, if a run with no `Killing` Event lasted just as long as that
/// probe allows. `probes` are the liveness and the startup probe, which only a live pod shows.
pub fn killed_by_schedule(
    timeline: &Timeline,
    container: &ContainerRuns,
    run: &Run,
    probes: [Option<Probe>; 2],
) -> Option<Detail> {
    // A kubelet soon stops sending a pod's Events, so the latest need not be of this run.
    let failures =
        about(timeline, container, Effect::FailsProbe).filter(|(failure, _)| failure.time <= run.finished_at);
    let (failure, detail) = failures.max_by_key(|(failure, _)| failure.latest_time())?;
    let probe = probes[usize::from(detail == Some(Detail::StartupProbeFailed))]?;
    let [delay, period, timeout, threshold] =
        [probe.initial_delay_seconds, probe.period_seconds, probe.timeout_seconds, probe.failure_threshold]
            .map(i64::from);
    let shortest = period.saturating_mul(threshold - 1).saturating_add(delay - KUBELET_DELAY);
    let longest =
        period.max(timeout).saturating_mul(threshold + 1).saturating_add(delay + USUAL_GRACE_PERIOD);
    let was_stopped = run.was_signalled() || run.exit_code == Some(0);
    detail.filter(|_| {
        was_stopped
            && failure.count.max(1) >= probe.failure_threshold
            && length(run).is_some_and(|it| (shortest..=longest).contains(&it))
    })
}

/// Whether two runs' lengths are within a factor of two, since a kill waits for the probe's next period.
fn is_about_as_long(one: &Run, other: &Run) -> bool {
    length(one)
        .zip(length(other))
        .is_none_or(|(one, other)| one.max(other) <= 2 * one.min(other) + KUBELET_DELAY)
}

fn latest_in_run<'a>(
    timeline: &'a Timeline,
    container: &'a ContainerRuns,
    run: &Run,
    effect: Effect,
) -> Option<(&'a StatedReason, Option<Detail>)> {
    let in_run = about(timeline, container, effect).filter(|(reason, detail)| {
        // The run that replaces a killed one can start in the second of that kill.
        let may_be_at_once = run.restart_count == Some(0) || *detail == Some(Detail::PostStartHookFailed);
        let last = reason.latest_time();
        let is_since_start =
            last > run.started_at || (may_be_at_once && (last == run.started_at || last.is_none()));
        let is_after = |(end, first): (Timestamp, Timestamp)| seconds_between(end, first) > EVENT_DELAY;
        is_since_start && !run.finished_at.zip(reason.time).is_some_and(is_after)
    });
    in_run.max_by_key(|(reason, _)| reason.latest_time())
}

/// The Events about a container. One that names none counts only in a pod that has no other.
fn about<'a>(
    timeline: &'a Timeline,
    container: &'a ContainerRuns,
    effect: Effect,
) -> impl Iterator<Item = (&'a StatedReason, Option<Detail>)> {
    let is_alone = move || {
        container.role == Role::Regular
            && timeline.with_role(Role::Regular).chain(timeline.with_role(Role::Sidecar)).count() == 1
    };
    (timeline.reasons_with(effect))
        .filter(move |(reason, _)| {
            reason.container.as_ref().map_or_else(is_alone, |name| *name == container.name)
        })
        .map(|(reason, row)| (reason, row.detail))
}
