//! A pod whose work has not ended: what holds it up, and how it last failed.
//!
//! A record keeps none of this, since a live pod's next state says it all again.

use jiff::Timestamp;
use strum::EnumMessage;

use super::exit;
use crate::{
    api::{Cause, Role, StatedReason},
    cause::{self, ContainerRuns, Detail, Effect, NAME_LIMIT, Timeline},
    pod::{ContainerKind, Rank, Run, State, StoredPod, Text},
    text::printable,
};

/// What only a live pod's present state, and its Events, show.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveState {
    /// The reason and the message of `PodScheduled=False`.
    unscheduled: Option<(String, String)>,
    /// A container that runs and is not ready.
    unready: Option<String>,
    /// A container that is being created and has a postStart hook. The kubelet shows no more until that returns.
    in_post_start: Option<String>,
    has_pre_stop: bool,
    finalizer: Option<String>,
    /// The latest Event that is [`is_obstacle`].
    pub obstacle: Option<StatedReason>,
    /// A sentence that names the controller which deleted the pod.
    pub deleted_by: Option<String>,
}

impl LiveState {
    pub fn of(StoredPod { metadata, spec, status }: &StoredPod) -> Self {
        let name = |text: &Text| printable(text, NAME_LIMIT);
        let is_false =
            |kind: &str| status.conditions.iter().find(|each| each.kind == kind && each.status == "False");
        let (containers, entries) =
            (spec.containers(ContainerKind::Regular), status.containers(ContainerKind::Regular));
        let is_waiting = |name: &Text| {
            entries.iter().any(|entry| entry.name == *name && matches!(entry.state, State::Waiting(_)))
        };
        let unready = entries.iter().find(|entry| entry.state.is_running() && entry.ready == Some(false));
        let hooked = containers.iter().find(|each| each.has_hook("postStart") && is_waiting(&each.name));
        Self {
            unscheduled: is_false("PodScheduled")
                .map(|each| (name(&each.reason), printable(&each.message, 1024))),
            unready: unready.filter(|_| is_false("Ready").is_some()).map(|entry| name(&entry.name)),
            in_post_start: hooked.map(|container| name(&container.name)),
            has_pre_stop: containers.iter().any(|container| container.has_hook("preStop")),
            finalizer: metadata.finalizers.first().map(name),
            ..Self::default()
        }
    }

    /// Roughly the bytes that it takes in memory.
    pub fn size(&self) -> usize {
        let texts = [&self.unready, &self.in_post_start, &self.finalizer].into_iter().flatten();
        let of_scheduler =
            self.unscheduled.as_ref().map_or(0, |(reason, message)| reason.len() + message.len());
        size_of::<Self>() + of_scheduler + texts.map(String::len).sum::<usize>()
    }

    fn obstacle_saying(&self, reasons: &[&str]) -> String {
        let message = self.obstacle.as_ref().filter(|event| reasons.contains(&&*event.reason)).map(said);
        message.unwrap_or_default()
    }
}

/// An Event that explains why a pod is not ready, or does not stop.
pub fn is_obstacle(event: &StatedReason) -> bool {
    let message = event.message.as_deref().unwrap_or_default();
    matches!(&*event.reason, "FailedPreStopHook" | "FailedKillPod")
        || (event.reason == "Unhealthy" && !message.contains("Liveness probe"))
}

/// Where a live pod stands.
pub struct Standing {
    /// One word for a table, such as `Unschedulable`.
    pub state: String,
    /// The same as a clause of a sentence.
    pub words: String,
    /// The pod will get no further unless something changes.
    pub is_stuck: bool,
}

pub fn standing(timeline: &Timeline, live: &LiveState) -> Standing {
    let stuck = |state: &str, words| Standing { state: state.to_owned(), words, is_stuck: true };
    let going = |state: &str, words| Standing { state: state.to_owned(), words, is_stuck: false };
    let phase = timeline.phase.to_string();
    let waiting = || timeline.containers.iter().filter(|container| container.latest.rank == Rank::Waiting);
    if timeline.deletion_requested_at.is_some() {
        going("Terminating", format!("it is being deleted{}", what_delays_deletion(timeline, live)))
    } else if let Some((reason, message)) = live.unscheduled.as_ref().filter(|_| !timeline.is_scheduled) {
        stuck(reason, format!("it cannot be scheduled: {}", message.trim_end_matches('.')))
    } else if !timeline.is_scheduled {
        going(&phase, "it is waiting to be scheduled".to_owned())
    } else if let Some(blocked) = cause::blocked_start(timeline) {
        let why =
            blocked.detail.and_then(|detail| detail.get_message()).map(|why| format!(", because {why}"));
        let state = blocked.detail.map_or(Cause::CouldNotStart.into(), <&str>::from);
        let name = &blocked.container.name;
        stuck(
            state,
            format!("container {name} cannot start{}{}", why.unwrap_or_default(), said(blocked.reason)),
        )
    } else if timeline.containers.iter().any(|container| container.latest.reason == "RestartingAllContainers")
    {
        going(&phase, format!("it is {phase}, and a restart rule is restarting all of its containers"))
    } else if let Some(container) = timeline.containers.iter().find(|container| is_in_crash_loop(container)) {
        stuck("CrashLoopBackOff", format!("container {} is in a crash loop", container.name))
    } else if let Some(name) = &live.unready {
        stuck(
            "NotReady",
            format!("container {name} is running, but is not ready{}", live.obstacle_saying(&["Unhealthy"])),
        )
    } else if let Some(init) = timeline.with_role(Role::Init).find(|init| init.latest.rank == Rank::Running) {
        going("Initializing", format!("init container {} is running", init.name))
    } else if let Some(name) = &live.in_post_start {
        going(
            &phase,
            format!("container {name} is being created, which lasts until its postStart hook returns"),
        )
    } else if let Some(pull) = last_pull(timeline).filter(|_| waiting().next().is_some()) {
        going(&phase, format!("it is {phase}, and the kubelet last said{}", said(pull)))
    } else {
        going(&phase, format!("it is {phase}"))
    }
}

/// Between two runs, the kubelet shows first the exit and then the back-off.
fn is_in_crash_loop(container: &ContainerRuns) -> bool {
    let latest = &container.latest;
    latest.reason == "CrashLoopBackOff"
        || (container.may_restart && latest.has_failed() && latest.restart_count > Some(0))
}

fn last_pull(timeline: &Timeline) -> Option<&StatedReason> {
    let pulls = timeline.reasons_with(Effect::ShowsProgress).map(|(reason, _)| reason);
    pulls.filter(|reason| reason.reason == "Pulling").max_by_key(|reason| reason.latest_time())
}

fn what_delays_deletion(timeline: &Timeline, live: &LiveState) -> String {
    let failure = live.obstacle_saying(&["FailedPreStopHook", "FailedKillPod"]);
    match (
        timeline.containers.iter().find(|container| container.latest.rank == Rank::Running),
        &live.finalizer,
    ) {
        (Some(container), _) => {
            let hook = if live.has_pre_stop { ", and the pod has a preStop hook" } else { "" };
            format!(", and container {} has not stopped yet{hook}{failure}", container.name)
        }
        (None, Some(finalizer)) => format!(", and has the finalizer {finalizer}{failure}"),
        (None, None) => failure,
    }
}

/// A reason's message with a colon before it, to end a sentence.
fn said(reason: &StatedReason) -> String {
    let message = reason.message.as_deref().unwrap_or(&reason.reason);
    format!(": {}", message.trim_end_matches(['.', ':', ' ', '\n']))
}

/// What follows "has not ended:".
pub fn in_words(timeline: &Timeline, live: &LiveState) -> String {
    let words = standing(timeline, live).words;
    let Some((container, run)) = last_run(timeline) else { return words };
    let restarts = match container.latest.restart_count.unwrap_or(0) {
        0 if timeline.is_ending() => "has stopped".to_owned(),
        0 if container.latest.has_failed() => "is about to restart".to_owned(),
        0 => "may restart".to_owned(),
        1 => "has restarted once".to_owned(),
        count => format!("has restarted {count} times"),
    };
    let exit = exit::code(run.exit_code.unwrap_or(0));
    let how = match cause::killed_for(timeline, container, run).and_then(|detail| detail.get_message()) {
        _ if run.was_oom_killed() => format!("{}, with exit {exit}", exit::out_of_memory(container)),
        _ if run.is_start_error() => format!("could not start, with exit {exit}"),
        Some(killed) => format!("{killed}, with exit {exit}"),
        None => format!("exited with {exit}"),
    };
    format!("{words}. Container {} {restarts}, and its last run {how}", container.name)
}

/// The latest exit after which a container has run again, or may.
pub fn last_run(timeline: &Timeline) -> Option<(&ContainerRuns, &Run<'static>)> {
    (timeline.containers.iter())
        .filter(|container| container.latest.restart_count > Some(0) || container.may_restart)
        .filter_map(|container| Some((container, container.exits.last()?)))
        .filter(|(container, run)| container.role != Role::Init || run.has_failed())
        .max_by_key(|(_, run)| run.finished_at)
}

/// What last went wrong in a live pod.
pub struct Failure<'a> {
    pub container: &'a ContainerRuns,
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub exit_code: Option<i32>,
    /// `None` for a start that is still blocked.
    pub time: Option<Timestamp>,
}

pub fn last_failure(timeline: &Timeline) -> Option<Failure<'_>> {
    if let Some(blocked) = cause::blocked_start(timeline) {
        let container = blocked.container;
        return Some(Failure {
            container,
            cause: Cause::CouldNotStart,
            detail: blocked.detail,
            exit_code: None,
            time: None,
        });
    }
    let runs = timeline
        .containers
        .iter()
        .flat_map(|container| container.exits.iter().map(move |run| (container, run)));
    let failures = runs.filter_map(|(container, run)| {
        let (cause, detail) = cause::of_run(timeline, container, run)?;
        Some(Failure { container, cause, detail, exit_code: run.exit_code, time: run.finished_at })
    });
    failures.max_by_key(|failure| failure.time)
}
