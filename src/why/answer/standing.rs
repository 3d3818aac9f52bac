//! Where a pod stands whose work has not ended, and what holds it up.

use super::State;
use crate::{
    api::{Cause, Role, StatedReason},
    cause::{self, ContainerRuns, Detail, Effect, Timeline, node_events::NodeState},
    ending::Ending,
    pod::{JOB_FINALIZER, Phase, Rank, Run},
    why::known::{Known, events, live::LiveState},
};

#[derive(Clone)]
pub struct Live {
    pub state: State,
    pub standing: Standing,
    pub phase: Phase,
    /// No regular container has started.
    pub work_waits: bool,
    pub last_run: Option<LastRun>,
}

#[derive(Clone)]
pub enum Standing {
    Terminating {
        node: Option<NodeTrouble>,
        /// Those that can be why it stays.
        finalizers: Vec<String>,
        /// A container that has not stopped.
        running: Option<String>,
        has_pre_stop: bool,
        failure: Option<StatedReason>,
    },
    Evicting(StatedReason),
    Unschedulable {
        reason: String,
        message: String,
    },
    AwaitsScheduling,
    NodeNotReady(NodeTrouble),
    CannotStart {
        container: String,
        detail: Option<Detail>,
        said: StatedReason,
    },
    CrashLoop {
        container: String,
        role: Role,
    },
    SidecarNotStarted {
        container: String,
        probe: Option<StatedReason>,
    },
    NotReady {
        container: String,
        probe: Option<StatedReason>,
    },
    RestartingAll,
    Initializing(String),
    InPostStart(String),
    Pulling(StatedReason),
    InPhase(Phase),
}

#[derive(Clone)]
pub enum NodeTrouble {
    /// With the Node's own message, if that was read.
    NotReady(Option<String>),
    Gone,
}

/// The latest exit after which a container has run again, or may.
#[derive(Clone)]
pub struct LastRun {
    pub container: String,
    pub restarts: i32,
    pub pod_is_ending: bool,
    pub latest_has_failed: bool,
    pub end: RunEnd,
}

#[derive(Clone)]
pub struct RunEnd {
    pub run: Run<'static>,
    pub killed_for: Option<Detail>,
    pub memory_limit: Option<String>,
}

impl RunEnd {
    pub fn of(timeline: &Timeline, container: &ContainerRuns, run: &Run<'static>) -> Self {
        let killed_for = cause::killed_for(timeline, container, run);
        Self { run: run.clone(), killed_for, memory_limit: container.memory_limit.clone() }
    }
}

impl Standing {
    /// One word for a table.
    pub fn name(&self) -> &str {
        match self {
            Self::Terminating { .. } => "Terminating",
            Self::Evicting(_) => "Evicting",
            Self::Unschedulable { reason, .. } => reason,
            Self::NodeNotReady(_) => "NodeNotReady",
            Self::CannotStart { detail, .. } => detail.map_or(Cause::CouldNotStart.into(), Into::into),
            Self::CrashLoop { .. } => "CrashLoopBackOff",
            Self::SidecarNotStarted { .. } => "SidecarNotStarted",
            Self::NotReady { .. } => "NotReady",
            Self::Initializing(_) => "Initializing",
            Self::AwaitsScheduling | Self::InPostStart(_) | Self::Pulling(_) => "Pending",
            Self::RestartingAll => "Running",
            Self::InPhase(phase) => phase.into(),
        }
    }
}

/// What bears on one live pod.
struct Signs<'a> {
    timeline: &'a Timeline,
    live: &'a LiveState,
    obstacle: Option<&'a StatedReason>,
    node: Option<&'a NodeState>,
}

pub(super) fn of(known: &Known, ending: &Ending) -> Live {
    let (key, timeline, healthy) = (ending.key(), ending.timeline(), LiveState::default());
    let signs = Signs {
        timeline,
        live: known.pods.live.get(&key).unwrap_or(&healthy),
        obstacle: known
            .events
            .about(&events::key_of(key.namespace(), "Pod", &ending.spec().pod.uid))
            .iter()
            .max_by_key(|event| event.latest_time()),
        node: ending.spec().node.as_ref().and_then(|node| Some(&known.nodes.get(node)?.state)),
    };
    let (state, standing) = (signs.stopping().or_else(|| signs.unscheduled()))
        .or_else(|| signs.in_trouble())
        .unwrap_or_else(|| signs.under_way());
    let last_run = last_run(timeline).map(|(container, run)| LastRun {
        container: container.name.clone(),
        restarts: container.latest.restart_count.unwrap_or(0),
        pod_is_ending: timeline.is_ending(),
        latest_has_failed: container.latest.has_failed(),
        end: RunEnd::of(timeline, container, run),
    });
    Live { state, standing, phase: timeline.phase, work_waits: !timeline.work_has_begun(), last_run }
}

pub(super) fn last_run(timeline: &Timeline) -> Option<(&ContainerRuns, &Run<'static>)> {
    (timeline.containers.iter())
        .filter(|container| container.latest.restart_count > Some(0) || container.may_restart)
        .filter_map(|container| Some((container, container.exits.last()?)))
        .filter(|(container, run)| container.role != Role::Init || run.has_failed())
        .max_by_key(|(_, run)| run.finished_at)
}

fn failing_if(is_stuck: bool) -> State {
    if is_stuck { State::Failing } else { State::Progressing }
}

impl Signs<'_> {
    /// The pod's latest obstacle, if it has one of these reasons.
    fn event(&self, reasons: &[&str]) -> Option<StatedReason> {
        self.obstacle.filter(|event| reasons.contains(&&*event.reason)).cloned()
    }

    fn stopping(&self) -> Option<(State, Standing)> {
        let Self { timeline, live, .. } = self;
        if timeline.deletion_requested_at.is_none() {
            return Some((
                State::Progressing,
                Standing::Evicting(cause::eviction_under_way(timeline)?.clone()),
            ));
        }
        let running = timeline.containers.iter().find(|container| container.latest.rank == Rank::Running);
        // The Job controller removes its own finalizer as soon as the pod has stopped.
        let is_held = live.finalizers.iter().any(|finalizer| finalizer != JOB_FINALIZER);
        let node = self.node_trouble();
        let is_stuck =
            node.is_some() || (is_held && running.is_none()) || self.event(&["FailedKillPod"]).is_some();
        let standing = Standing::Terminating {
            node,
            finalizers: if is_held || running.is_none() { live.finalizers.clone() } else { Vec::new() },
            running: running.map(|container| container.name.clone()),
            has_pre_stop: live.has_pre_stop,
            failure: self.event(&["FailedPreStopHook", "FailedKillPod"]),
        };
        Some((failing_if(is_stuck), standing))
    }

    /// The Node itself outranks the marks that the node controller leaves on a pod.
    fn node_trouble(&self) -> Option<NodeTrouble> {
        let is_marked = self.live.is_marked_unready
            || self.timeline.status_reason.as_ref().is_some_and(|stated| stated.reason == "NodeLost")
            // The Event outlasts the trouble, so it only explains a deletion that does not end.
            || (self.timeline.is_ending() && self.event(&["NodeNotReady"]).is_some());
        match self.node {
            Some(NodeState::NotReady { message, .. }) => Some(NodeTrouble::NotReady(Some(message.clone()))),
            Some(NodeState::Gone) if is_marked => Some(NodeTrouble::Gone),
            Some(NodeState::Ready | NodeState::Gone) => None,
            None => is_marked.then_some(NodeTrouble::NotReady(None)),
        }
    }

    fn unscheduled(&self) -> Option<(State, Standing)> {
        let (reason, message) = match (self.live.unscheduled.clone(), self.event(&["FailedScheduling"])) {
            _ if self.timeline.is_scheduled => return None,
            (Some((reason, message)), event) if event.is_none() || !message.is_empty() => (reason, message),
            (_, Some(event)) => ("Unschedulable".to_owned(), event.message.unwrap_or(event.reason)),
            (_, None) => return Some((State::Progressing, Standing::AwaitsScheduling)),
        };
        Some((State::Failing, Standing::Unschedulable { reason, message }))
    }

    fn in_trouble(&self) -> Option<(State, Standing)> {
        let (Self { timeline, live, .. }, probe) = (self, self.event(&["Unhealthy"]));
        let standing = if let Some(trouble) = self.node_trouble() {
            Standing::NodeNotReady(trouble)
        } else if let Some(blocked) = cause::blocked_start(timeline) {
            let (container, said) = (blocked.container.name.clone(), blocked.reason.clone());
            Standing::CannotStart { container, detail: blocked.detail, said }
        } else if timeline.containers.iter().any(|each| each.latest.reason == "RestartingAllContainers") {
            return Some((State::Progressing, Standing::RestartingAll));
        } else if let Some(container) = timeline.containers.iter().find(|each| is_in_crash_loop(each)) {
            Standing::CrashLoop { container: container.name.clone(), role: container.role }
        } else if let Some(container) = live.starting_sidecar.clone() {
            let state = failing_if(probe.is_some() || last_run(timeline).is_some());
            return Some((state, Standing::SidecarNotStarted { container, probe }));
        } else {
            Standing::NotReady { container: live.unready.clone()?, probe }
        };
        Some((State::Failing, standing))
    }

    fn under_way(&self) -> (State, Standing) {
        let timeline = self.timeline;
        let is_waiting = timeline.containers.iter().any(|container| container.latest.rank == Rank::Waiting);
        let progress = timeline.reasons_with(Effect::ShowsProgress).map(|(reason, _)| reason);
        let pull = progress.filter(|said| said.reason == "Pulling").max_by_key(|said| said.latest_time());
        let standing =
            if let Some(init) = timeline.with_role(Role::Init).find(|it| it.latest.rank == Rank::Running) {
                Standing::Initializing(init.name.clone())
            } else if let Some(name) = &self.live.in_post_start {
                Standing::InPostStart(name.clone())
            } else if let Some(pull) = pull.filter(|_| is_waiting) {
                Standing::Pulling(pull.clone())
            } else if timeline.phase == Phase::Running {
                return (State::Healthy, Standing::InPhase(Phase::Running));
            } else {
                Standing::InPhase(timeline.phase)
            };
        (State::Progressing, standing)
    }
}

/// Between two runs, the kubelet shows first the exit and then the back-off.
fn is_in_crash_loop(container: &ContainerRuns) -> bool {
    let latest = &container.latest;
    latest.reason == "CrashLoopBackOff"
        || (container.may_restart && latest.has_failed() && latest.restart_count > Some(0))
}
