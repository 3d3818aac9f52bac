//! What kept a container from ever starting.
//!
//! A volume fails to attach for a minute, and then attaches. The kubelet goes on to pull a large
//! image, and someone deletes the pod. The `FailedAttachVolume` Event is still there, but the pod
//! got over that. A kubelet mounts the volumes, makes the sandbox, pulls the image and makes the
//! container, in that order, so word of a later step shows that the earlier ones worked.

use super::{ContainerRuns, Detail, Effect, KnownReason, Timeline};
use crate::api::{Role, StatedReason};

pub struct Blocked<'a> {
    pub container: &'a ContainerRuns,
    pub detail: Option<Detail>,
    pub reason: &'a StatedReason,
}

pub fn start_of(timeline: &Timeline) -> Option<Blocked<'_>> {
    let never_ran = || {
        timeline
            .containers
            .iter()
            .filter(|container| container.role != Role::Ephemeral && !container.has_run())
    };
    let of_containers = timeline.reasons_with(Effect::BlocksContainer).filter_map(|(reason, row)| {
        let is_meant = |name: &String| reason.container.as_ref().is_none_or(|meant| meant == name);
        Some((never_ran().find(|container| is_meant(&container.name))?, reason, row))
    });
    let of_pod = (timeline.reasons_with(Effect::BlocksPod))
        .filter(|(reason, _)| !was_overcome(timeline, reason))
        .filter_map(|(reason, row)| Some((never_ran().next()?, reason, row)));
    // The table lists the later steps first.
    let (container, reason, row) = of_containers.chain(of_pod).min_by_key(|(.., row)| row.precedence())?;
    Some(Blocked { container, detail: row.detail, reason })
}

fn was_overcome(timeline: &Timeline, trouble: &StatedReason) -> bool {
    let mut progress = timeline.reasons_with(Effect::ShowsProgress).map(|(reason, _)| reason.latest_time());
    timeline.containers.iter().any(ContainerRuns::has_run)
        || progress.any(|time| time.is_none() || time >= trouble.latest_time())
}

/// The native sidecar that the work is waiting for, if that has failed a run or its startup probe.
pub fn failing_sidecar(timeline: &Timeline) -> Option<&ContainerRuns> {
    let last_to_run =
        timeline.containers.iter().rfind(|each| each.role != Role::Ephemeral && each.has_run())?;
    let fails_probe = timeline.reasons.iter().any(|stated| {
        stated.container.as_ref().is_none_or(|name| *name == last_to_run.name)
            && KnownReason::of(stated).is_some_and(|row| row.detail == Some(Detail::StartupProbeFailed))
    });
    let latest = &last_to_run.latest;
    let has_failed = latest.restart_count > Some(0) || (latest.has_failed() && !latest.was_signalled());
    (last_to_run.role == Role::Sidecar && (has_failed || fails_probe)).then_some(last_to_run)
}
