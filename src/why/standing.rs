//! Where a pod stands whose work has not ended, and what holds it up.

use itertools::Itertools;
use strum::EnumMessage;

use super::{exit, last_failure::last_run, live::LiveState, nodes::NodeState};
use crate::{
    api::{Cause, Role, StatedReason},
    cause::{self, ContainerRuns, Effect, Timeline},
    pod::{JOB_FINALIZER, Rank},
};

pub struct Standing {
    /// One word for a table, such as `Unschedulable`.
    pub state: String,
    /// The same as a clause of a sentence.
    pub words: String,
    /// The pod will get no further unless something changes.
    pub is_stuck: bool,
}

fn stuck(state: &str, words: String) -> Standing {
    Standing { state: state.to_owned(), words, is_stuck: true }
}

fn going(state: impl ToString, words: String) -> Standing {
    Standing { state: state.to_string(), words, is_stuck: false }
}

pub fn standing(timeline: &Timeline, live: &LiveState) -> Standing {
    (stopping(timeline, live).or_else(|| unscheduled(timeline, live)))
        .or_else(|| in_trouble(timeline, live))
        .unwrap_or_else(|| under_way(timeline, live))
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
    let how = exit::how_run_ended(timeline, container, run);
    format!("{words}. Container {} {restarts}, and its last run {how}", container.name)
}

fn stopping(timeline: &Timeline, live: &LiveState) -> Option<Standing> {
    if timeline.deletion_requested_at.is_some() {
        return Some(terminating(timeline, live));
    }
    let eviction = cause::eviction_under_way(timeline)?;
    Some(going("Evicting", format!("the kubelet is evicting it{}", said(eviction))))
}

fn terminating(timeline: &Timeline, live: &LiveState) -> Standing {
    let failure = live.obstacle_among(&["FailedPreStopHook", "FailedKillPod"]).map(said).unwrap_or_default();
    let running = timeline.containers.iter().find(|container| container.latest.rank == Rank::Running);
    // The Job controller removes its own finalizer as soon as the pod has stopped.
    let is_held = live.finalizers.iter().any(|finalizer| finalizer != JOB_FINALIZER);
    let held =
        finalizers(live).filter(|_| is_held || running.is_none()).map(|held| format!(", and has {held}"));
    let delay = match (node_trouble(timeline, live), running) {
        (Some(trouble), _) => {
            let held = held.unwrap_or_default();
            let words = format!("it is being deleted{held}, and no kubelet can stop it, because {trouble}");
            return stuck("Terminating", words);
        }
        (None, Some(container)) => {
            let hook = if live.has_pre_stop { ", and the pod has a preStop hook" } else { "" };
            format!(
                "{}, and container {} has not stopped yet{hook}",
                held.unwrap_or_default(),
                container.name
            )
        }
        (None, None) => held.unwrap_or_default(),
    };
    let is_stuck = (is_held && running.is_none()) || live.obstacle_among(&["FailedKillPod"]).is_some();
    Standing { is_stuck, ..going("Terminating", format!("it is being deleted{delay}{failure}")) }
}

/// Such as "the finalizer example.com/backup".
pub fn finalizers(live: &LiveState) -> Option<String> {
    match &live.finalizers[..] {
        [] => None,
        [only] => Some(format!("the finalizer {only}")),
        several => Some(format!("the finalizers {}", several.iter().format(" and "))),
    }
}

/// The Node itself outranks the marks that the node controller leaves on a pod.
fn node_trouble(timeline: &Timeline, live: &LiveState) -> Option<String> {
    let is_marked = live.is_marked_unready
        || timeline.status_reason.as_ref().is_some_and(|stated| stated.reason == "NodeLost")
        // The Event outlasts the trouble, so it only explains a deletion that does not end.
        || (timeline.is_ending() && live.obstacle_among(&["NodeNotReady"]).is_some());
    match &live.node {
        Some(NodeState::NotReady { message, .. }) => {
            Some(format!("its node is not ready: {}", message.trim_end_matches('.')))
        }
        Some(NodeState::Gone) if is_marked => Some("its node was not ready, and is gone".to_owned()),
        Some(NodeState::Ready | NodeState::Gone) => None,
        None => is_marked.then(|| "its node is not ready".to_owned()),
    }
}

fn unscheduled(timeline: &Timeline, live: &LiveState) -> Option<Standing> {
    let standing = match (&live.unscheduled, live.obstacle_among(&["FailedScheduling"])) {
        _ if timeline.is_scheduled => return None,
        (Some((reason, message)), event) if event.is_none() || !message.is_empty() => {
            stuck(reason, format!("it cannot be scheduled: {}", message.trim_end_matches('.')))
        }
        (_, Some(event)) => stuck("Unschedulable", format!("it cannot be scheduled{}", said(event))),
        (_, None) => going(timeline.phase, "it is waiting to be scheduled".to_owned()),
    };
    Some(standing)
}

fn in_trouble(timeline: &Timeline, live: &LiveState) -> Option<Standing> {
    let probe = live.obstacle_among(&["Unhealthy"]).map(said);
    let holds_up_work = if timeline.work_has_begun() { "" } else { ", so the work cannot begin" };
    Some(if let Some(trouble) = node_trouble(timeline, live) {
        stuck("NodeNotReady", format!("it was last seen {}, and {trouble}", timeline.phase))
    } else if let Some(blocked) = cause::blocked_start(timeline) {
        let why =
            blocked.detail.and_then(|detail| detail.get_message()).map(|why| format!(", because {why}"));
        let state = blocked.detail.map_or(Cause::CouldNotStart.into(), <&str>::from);
        let name = &blocked.container.name;
        stuck(
            state,
            format!("container {name} cannot start{}{}", why.unwrap_or_default(), said(blocked.reason)),
        )
    } else if is_restarting_all(timeline) {
        return None;
    } else if let Some(container) = timeline.containers.iter().find(|container| is_in_crash_loop(container)) {
        let words = match container.role {
            Role::Sidecar => format!("sidecar {} is in a crash loop{holds_up_work}", container.name),
            _ => format!("container {} is in a crash loop", container.name),
        };
        stuck("CrashLoopBackOff", words)
    } else if let Some(name) = &live.starting_sidecar {
        let is_stuck = probe.is_some() || last_run(timeline).is_some();
        let words = format!("sidecar {name} has not passed its startup probe{holds_up_work}");
        Standing { is_stuck, ..going("SidecarNotStarted", words + &probe.unwrap_or_default()) }
    } else {
        let name = live.unready.as_ref()?;
        stuck(
            "NotReady",
            format!("container {name} is running, but is not ready{}", probe.unwrap_or_default()),
        )
    })
}

fn under_way(timeline: &Timeline, live: &LiveState) -> Standing {
    let phase = timeline.phase;
    let is_waiting = timeline.containers.iter().any(|container| container.latest.rank == Rank::Waiting);
    if is_restarting_all(timeline) {
        going(phase, format!("it is {phase}, and a restart rule is restarting all of its containers"))
    } else if let Some(init) = timeline.with_role(Role::Init).find(|init| init.latest.rank == Rank::Running) {
        going("Initializing", format!("init container {} is running", init.name))
    } else if let Some(name) = &live.in_post_start {
        going(
            phase,
            format!("container {name} is being created, which lasts until its postStart hook returns"),
        )
    } else if let Some(pull) = last_pull(timeline).filter(|_| is_waiting) {
        going(phase, format!("it is {phase}, and the kubelet last said{}", said(pull)))
    } else {
        going(phase, format!("it is {phase}"))
    }
}

fn is_restarting_all(timeline: &Timeline) -> bool {
    timeline.containers.iter().any(|container| container.latest.reason == "RestartingAllContainers")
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

/// A reason's message with a colon before it, to end a sentence.
pub fn said(reason: &StatedReason) -> String {
    let message = reason.message.as_deref().unwrap_or(&reason.reason);
    format!(": {}", message.trim_end_matches(['.', ':', ' ', '\n']))
}
