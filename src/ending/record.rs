//! Converts between a timeline and the stored `PodExit`. A record holds every fact of its timeline,
//! so that a restarted recorder, or another replica, can go on from it.

use crate::{
    api::{
        Certainty, ContainerExit, ContainerRun, Corrected, Disruption, GUARD, LastExit, PodExit, PodExitSpec,
        ReasonOrigin, StatedReason, WITNESS,
    },
    cause::{self, ContainerRuns, Effect, Engine, Timeline, is_same_run, node_events, stated_reason},
    pod::{ConditionType, Rank, Run, Text, own_part},
};

/// Sets the answer, and the facts that it follows from.
pub fn write(timeline: &Timeline, spec: &mut PodExitSpec) {
    let conclusion = cause::conclude(timeline);
    spec.result = conclusion.result();
    spec.cause = conclusion.cause;
    spec.detail = conclusion.detail.map(|detail| detail.to_string());
    spec.container = conclusion.container.map(|container| container.name.clone());
    spec.exit_code = conclusion.exit_code;
    let with_code = conclusion.container.filter(|_| conclusion.exit_code.is_some());
    spec.exit = with_code.map_or(Certainty::Unknown, |container| certainty(container.latest.rank));

    spec.phase = timeline.phase.to_string();
    spec.reason = timeline.status_reason.as_ref().map(|stated| stated.reason.clone());
    spec.message = timeline.status_reason.as_ref().and_then(|stated| stated.message.clone());
    spec.disruption_target = timeline.disruption.as_ref().map(|condition| Disruption {
        reason: present(&condition.reason),
        message: condition.message.clone(),
        time: condition.time,
    });
    spec.stated_reasons.clone_from(&timeline.reasons);
    spec.main_container.clone_from(&timeline.main_container);
    spec.may_stop_at_any_time = timeline.may_stop_at_any_time;
    spec.marked_finished = timeline.marked_finished;
    spec.false_endings = timeline.false_endings;
    spec.created_at = timeline.created_at;
    spec.started_at = timeline.started_at;
    spec.ended_at = timeline.ended_at;
    spec.deletion_requested_at = timeline.deletion_requested_at;
    spec.deletion_may_be_earlier = timeline.deletion_may_be_earlier;
    spec.containers =
        timeline.containers.iter().map(|container| write_container(timeline, container)).collect();
    node_events::keep_relevant(spec, &[]);
}

fn write_container(timeline: &Timeline, container: &ContainerRuns) -> ContainerExit {
    let latest = &container.latest;
    // The witness always knows a run's ID, and the guard's Event never does.
    let source = if latest.has_id() { WITNESS } else { GUARD };
    let last_real_exit = container.exits.last().filter(|_| !latest.rank.is_real()).map(write_run);
    ContainerExit {
        name: container.name.clone(),
        role: container.role,
        exit: certainty(latest.rank),
        exit_code: latest.exit_code,
        source: (latest.rank == Rank::Witnessed).then(|| source.to_owned()),
        reason: present(&latest.reason),
        message: present(start_error_in_event(timeline, container).unwrap_or(&latest.message)),
        restart_count: latest.restart_count.unwrap_or(0),
        container_id: present(&latest.container_id),
        started_at: latest.started_at,
        finished_at: latest.finished_at,
        started: container.has_started,
        may_restart: container.may_restart,
        exited_first: container.exited_first,
        clock_lag_seconds: container.clock_lag,
        probe_threshold_of_one: container.has_probe_threshold_of_one,
        in_container_set: container.is_in_container_set,
        wrote_message: container.wrote_message,
        last_real_exit: last_real_exit.map(|run| LastExit {
            exit_code: run.exit_code,
            reason: run.reason,
            finished_at: run.finished_at,
        }),
        oom_killed: container.was_oom_killed,
        memory_limit: container.memory_limit.clone(),
        runs: container.exits.iter().map(write_run).collect(),
        runs_omitted: container.exits_omitted,
        runs_not_seen: container.exits_not_seen(),
    }
}

/// The stored form of a run that has a real exit.
pub fn write_run(run: &Run) -> ContainerRun {
    ContainerRun {
        restart_count: run.restart_count.unwrap_or(0),
        exit_code: run.exit_code.unwrap_or(0),
        reason: present(&run.reason),
        container_id: present(&run.container_id),
        started_at: run.started_at,
        finished_at: run.finished_at,
    }
}

/// Where the status says only that the log could not be read, the runtime's error is in an Event.
fn start_error_in_event<'a>(timeline: &'a Timeline, container: &ContainerRuns) -> Option<&'a str> {
    if !container.latest.is_start_error() || !own_part(&container.latest.message).is_empty() {
        return None;
    }
    let (error, _) = timeline.reasons_with(Effect::BlocksContainer).find(|(stated, row)| {
        stated.origin != ReasonOrigin::Condition
            && row.detail.is_none()
            && stated.container.as_ref().is_none_or(|name| *name == container.name)
    })?;
    Some(error.message.as_deref()?.trim_start_matches("Error: "))
}

/// The facts in a record of any release.
pub fn read(PodExit { metadata, spec, .. }: &PodExit) -> Timeline {
    let owner = spec.owner.as_ref().map(|owner| (&*owner.api_version, &*owner.kind));
    let has_label = |key: &str| metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(key));
    let mut reasons = spec.stated_reasons.clone();
    let has_eviction =
        reasons.iter().any(|stated| stated.origin == ReasonOrigin::Event && stated.reason == "Evicted");
    if let Some(message) = spec.eviction_event.as_ref().filter(|_| !has_eviction) {
        cause::add_reason(&mut reasons, &stated_reason(ReasonOrigin::Event, "kubelet", "Evicted", message));
    }
    Timeline {
        phase: spec.phase.parse().unwrap_or_default(),
        is_scheduled: spec.node.is_some(),
        created_at: spec.created_at,
        started_at: spec.started_at,
        ended_at: spec.ended_at,
        deletion_requested_at: spec.deletion_requested_at,
        deletion_may_be_earlier: spec.deletion_may_be_earlier,
        status_reason: spec.reason.clone().map(|reason| StatedReason {
            origin: ReasonOrigin::Pod,
            reason,
            message: spec.message.clone(),
            ..StatedReason::default()
        }),
        disruption: spec.disruption_target.clone().map(|condition| StatedReason {
            origin: ReasonOrigin::Condition,
            source: Some(ConditionType::DisruptionTarget.name().to_owned()),
            reason: condition.reason.unwrap_or_default(),
            message: condition.message,
            time: condition.time,
            ..StatedReason::default()
        }),
        reasons,
        marked_finished: spec.marked_finished,
        phase_was_held: spec
            .corrections
            .iter()
            .any(|correction| correction.meaning() == Corrected::PhaseReverted),
        false_endings: spec.false_endings,
        main_container: spec.main_container.clone(),
        may_stop_at_any_time: spec.may_stop_at_any_time,
        engine: Engine::of(owner, has_label),
        containers: spec.containers.iter().map(read_container).collect(),
    }
}

fn read_container(stored: &ContainerExit) -> ContainerRuns {
    let latest = Run {
        container_id: text(&stored.container_id),
        restart_count: Some(stored.restart_count),
        started_at: stored.started_at,
        finished_at: stored.finished_at,
        rank: rank_of(stored),
        exit_code: stored.exit_code,
        reason: text(&stored.reason),
        message: text(&stored.message),
    };
    let mut exits: Vec<_> = stored.runs.iter().map(read_run).collect();
    for exit in exits.iter_mut().filter(|exit| latest.rank == Rank::Witnessed && is_same_run(exit, &latest)) {
        exit.rank = Rank::Witnessed;
    }
    // The first release kept no runs, and at most this one earlier exit.
    if let Some(last) = stored.last_real_exit.clone().filter(|_| exits.is_empty()) {
        exits.push(read_run(&ContainerRun {
            restart_count: stored.restart_count.saturating_sub(1).max(0),
            exit_code: last.exit_code,
            reason: last.reason,
            finished_at: last.finished_at,
            ..ContainerRun::default()
        }));
    }
    let mut container = ContainerRuns {
        name: stored.name.clone(),
        role: stored.role,
        has_started: stored.started,
        may_restart: stored.may_restart,
        exited_first: stored.exited_first,
        clock_lag: stored.clock_lag_seconds,
        exits_omitted: stored.runs_omitted,
        was_oom_killed: stored.oom_killed,
        memory_limit: stored.memory_limit.clone(),
        has_probe_threshold_of_one: stored.probe_threshold_of_one,
        is_in_container_set: stored.in_container_set,
        wrote_message: stored.wrote_message,
        latest,
        exits,
    };
    if stored.runs.is_empty() {
        container.add_exit(&container.latest.clone());
    }
    container
}

fn read_run(stored: &ContainerRun) -> Run<'static> {
    Run {
        container_id: text(&stored.container_id),
        restart_count: Some(stored.restart_count),
        started_at: stored.started_at,
        finished_at: stored.finished_at,
        rank: Rank::Reported,
        exit_code: Some(stored.exit_code),
        reason: text(&stored.reason),
        message: Text::default(),
    }
}

/// A record calls every run with no code `Unknown`. Its times and its reason tell those apart.
fn rank_of(stored: &ContainerExit) -> Rank {
    let has_started = stored.started_at.is_some();
    match (stored.exit, stored.reason.as_deref()) {
        (Certainty::Real, _) if stored.source.is_some() => Rank::Witnessed,
        (Certainty::Real, _) => Rank::Reported,
        (Certainty::Inferred, _) => Rank::Inferred,
        (_, Some("ContainerStatusUnknown" | "NotFound" | "Unknown" | "Error")) => Rank::Placeholder,
        (_, Some("Terminated")) => Rank::Placeholder,
        (_, Some("RestartingAllContainers")) if has_started => Rank::Placeholder,
        _ if stored.finished_at.is_some() => Rank::Placeholder,
        _ if has_started => Rank::Running,
        _ => Rank::Waiting,
    }
}

fn certainty(rank: Rank) -> Certainty {
    match rank {
        Rank::Waiting | Rank::Running | Rank::Placeholder => Certainty::Unknown,
        Rank::Inferred => Certainty::Inferred,
        Rank::Witnessed | Rank::Reported => Certainty::Real,
    }
}

fn present(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

fn text(stored: &Option<String>) -> Text<'static> {
    stored.clone().unwrap_or_default().into()
}
