//! Where a pod stands whose work has not ended, and what holds it up.

use jiff::Timestamp;

use super::{
    State,
    evidence::{self, Evidence, PodEvents},
    looping::{is_looping, must_run_again},
};
use crate::{
    api::{Cause, Role, StatedReason},
    cause::{
        self, ContainerRuns, Detail, Effect, KnownReason, Timeline, node_events::NodeState, seconds_between,
    },
    ending::Ending,
    pod::{JOB_FINALIZER, Phase, Rank, Run},
    why::known::{Known, live::LiveState, pods::KnownPod},
};

/// For so many seconds, a pod that is not ready and has no sign of trouble is on its way.
pub(super) const PATIENCE: i64 = 120;
/// The same for an image that is being pulled.
const PATIENCE_WITH_PULL: i64 = 600;
/// A kubelet waits five minutes at most before a restart.
const LONGEST_BACK_OFF: i64 = 360;

#[derive(Clone)]
pub struct Live {
    pub state: State,
    pub standing: Standing,
    /// For how many seconds it has stood so, if that is too long and nothing else says why.
    pub overdue: Option<i64>,
    pub phase: Phase,
    /// No regular container has started.
    pub work_waits: bool,
    pub last_run: Option<LastRun>,
    pub evidence: Vec<Evidence>,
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
    Looping {
        container: String,
        role: Role,
        is_running: bool,
    },
    RestartingAll {
        is_looping: bool,
    },
    /// It has exited, and is to run again.
    Down(String),
    /// A container waits with this reason, after a run or for a reason that no table has.
    Waiting(StatedReason),
    SidecarNotStarted(String),
    /// One container has succeeded, and another runs on.
    HeldOpen {
        done: String,
        running: String,
    },
    NotReady(String),
    ClosedGate,
    Initializing(String),
    InPostStart(String),
    Pulling(StatedReason),
    Creating(String),
    /// Nothing more is known of why it is not ready.
    InPhase,
    Ready,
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
        // Only the latest run keeps its message.
        let own = Some(&container.latest).filter(|latest| cause::is_same_run(latest, run));
        Self { run: own.unwrap_or(run).clone(), killed_for, memory_limit: container.memory_limit.clone() }
    }
}

impl Live {
    /// One word for a table.
    pub fn name(&self) -> &str {
        use Standing::*;
        match &self.standing {
            Terminating { .. } => "Terminating",
            Evicting(_) => "Evicting",
            Unschedulable { reason, .. } => reason,
            NodeNotReady(_) => "NodeNotReady",
            CannotStart { detail, .. } => detail.map_or(Cause::CouldNotStart.into(), Into::into),
            Looping { .. } | RestartingAll { is_looping: true } => "CrashLoopBackOff",
            Waiting(said) if !said.reason.is_empty() => &said.reason,
            SidecarNotStarted(_) => "SidecarNotStarted",
            Initializing(_) => "Initializing",
            Ready => "Running",
            _ if self.phase != Phase::Running => self.phase.into(),
            _ => "NotReady",
        }
    }

    pub fn is_looping(&self) -> bool {
        matches!(self.standing, Standing::Looping { .. } | Standing::RestartingAll { is_looping: true })
    }
}

/// What bears on one live pod.
struct Signs<'a> {
    timeline: &'a Timeline,
    live: &'a LiveState,
    events: PodEvents<'a>,
    node: Option<&'a NodeState>,
    is_ready: bool,
    present: Timestamp,
}

/// How a standing bears on the pod's state.
enum Outlook {
    Healthy,
    Failing,
    /// It is on its way, unless a Warning says otherwise or it has stood so for too long since this time.
    Since(Option<Timestamp>),
}

pub(super) fn of(known: &Known, pod: &KnownPod, ending: &Ending) -> Live {
    let (key, timeline, healthy) = (&pod.key, ending.timeline(), LiveState::default());
    let signs = Signs {
        timeline,
        live: known.pods.live.get(key).unwrap_or(&healthy),
        events: PodEvents::of(known, key.namespace(), &pod.pod),
        node: ending.spec().node.as_ref().and_then(|node| Some(&known.nodes.get(node)?.state)),
        is_ready: known.pods.tracker.is_ready(key),
        present: known.present(),
    };
    let (outlook, standing) = (signs.stopping().or_else(|| signs.unscheduled()))
        .or_else(|| signs.in_trouble().map(|standing| (Outlook::Failing, standing)))
        .unwrap_or_else(|| signs.under_way());
    let last_run = last_run(timeline).filter(|_| !matches!(standing, Standing::HeldOpen { .. })).map(
        |(container, run)| LastRun {
            container: container.name.clone(),
            restarts: container.latest.restart_count.unwrap_or(0),
            pod_is_ending: timeline.is_ending(),
            latest_has_failed: container.latest.has_failed(),
            end: signs.end_of(container, run),
        },
    );
    let quoted = signs.to_quote(&standing, last_run.as_ref());
    let is_warned = quoted.is_some_and(|said| signs.events.is_warning(said));
    let patience = if matches!(standing, Standing::Pulling(_)) { PATIENCE_WITH_PULL } else { PATIENCE };
    let overdue = match outlook {
        Outlook::Since(Some(since)) => {
            Some(seconds_between(since, signs.present)).filter(|lasted| *lasted >= patience && !is_warned)
        }
        _ => None,
    };
    let state = match outlook {
        Outlook::Healthy => State::Healthy,
        Outlook::Since(_) if overdue.is_none() && !is_warned => State::Progressing,
        Outlook::Since(_) | Outlook::Failing => State::Failing,
    };
    let of_claim = evidence::of_claim(known, key.namespace(), signs.live)
        .filter(|_| state == State::Failing && may_wait_for_claim(&standing));
    let condition = signs
        .live
        .false_condition
        .as_deref()
        .filter(|_| quoted.is_none() || matches!(standing, Standing::ClosedGate));
    let condition = condition
        .filter(|_| matches!(standing, Standing::ClosedGate | Standing::InPhase | Standing::Creating(_)));
    let evidence = [
        evidence::of_device(timeline),
        evidence::of_node(known, ending),
        of_claim,
        condition.or(quoted).map(Evidence::of_pod),
    ];
    let evidence = evidence.into_iter().flatten().collect();
    Live {
        state,
        standing,
        overdue,
        phase: timeline.phase,
        work_waits: !timeline.work_has_begun(),
        last_run,
        evidence,
    }
}

pub fn may_wait_for_claim(standing: &Standing) -> bool {
    match standing {
        Standing::Unschedulable { message, .. } => {
            ["Claim", "olume"].iter().any(|word| message.contains(word))
        }
        Standing::CannotStart { detail, .. } => *detail == Some(Detail::VolumeFailed),
        Standing::AwaitsScheduling | Standing::Creating(_) => true,
        _ => false,
    }
}

pub(super) fn last_run(timeline: &Timeline) -> Option<(&ContainerRuns, &Run<'static>)> {
    (timeline.containers.iter())
        .filter(|container| container.latest.restart_count > Some(0) || container.may_restart)
        .filter_map(|container| Some((container, container.exits.last()?)))
        .filter(|(container, run)| container.role != Role::Init || run.has_failed())
        .max_by_key(|(_, run)| run.finished_at)
}

impl Signs<'_> {
    fn container(&self, test: impl Fn(&ContainerRuns) -> bool) -> Option<&ContainerRuns> {
        self.timeline.containers.iter().find(|container| container.role != Role::Ephemeral && test(container))
    }

    fn end_of(&self, container: &ContainerRuns, run: &Run<'static>) -> RunEnd {
        let end = RunEnd::of(self.timeline, container, run);
        let probes = self.live.probes.iter().find(|(name, _)| *name == container.name);
        let by_schedule = || cause::killed_by_schedule(self.timeline, container, run, probes?.1);
        RunEnd { killed_for: end.killed_for.or_else(by_schedule), ..end }
    }

    /// The Event that adds most to what the standing says.
    fn to_quote(&self, standing: &Standing, last_run: Option<&LastRun>) -> Option<&StatedReason> {
        use Standing::*;
        let Self { timeline, events, .. } = self;
        let is_unknown = |event: &StatedReason| KnownReason::of(event).is_none();
        let started =
            |name: &str| self.container(|each| each.name == name).and_then(|each| each.latest.started_at);
        let pulls = timeline.reasons_with(Effect::ShowsProgress).map(|(said, _)| said.latest_time());
        let starts = timeline.containers.iter().map(|container| container.latest.started_at);
        let last_step = pulls.chain(starts).chain([self.live.last_step_at]).max().flatten();
        let is_no_probe = |event: &StatedReason| event.reason != "Unhealthy";
        match (standing, last_run) {
            (Terminating { .. }, _) => events
                .telling(timeline.deletion_requested_at, |event| is_unknown(event) && is_no_probe(event)),
            // A pull fails for the lack of a Secret that the kubelet has warned of just before.
            (Evicting(_) | Unschedulable { .. } | NodeNotReady(_) | CannotStart { .. }, _) => {
                events.telling(self.live.last_step_at, is_unknown)
            }
            (NotReady(name) | SidecarNotStarted(name), _) => {
                events.telling(started(name), |event| event.container.as_ref().is_none_or(|own| own == name))
            }
            (Looping { .. } | Ready, Some(LastRun { end: RunEnd { killed_for: Some(detail), .. }, .. })) => {
                events.telling(None, |event| {
                    KnownReason::of(event).is_some_and(|row| row.detail == Some(*detail))
                })
            }
            (Looping { .. } | RestartingAll { .. } | Ready, Some(LastRun { end, .. })) => {
                events.telling(end.run.started_at, |event| {
                    let is_of_restart = is_unknown(event)
                        && is_no_probe(event)
                        && (!matches!(standing, Ready) || event.reason == "Killing");
                    is_of_restart || KnownReason::with_effect(event, Effect::SandboxDied).is_some()
                })
            }
            (Ready | HeldOpen { .. }, _) => None,
            _ => events.telling(last_step, |event| {
                is_no_probe(event) && KnownReason::with_effect(event, Effect::CannotSchedule).is_none()
            }),
        }
    }

    fn stopping(&self) -> Option<(Outlook, Standing)> {
        let Self { timeline, live, .. } = self;
        if timeline.deletion_requested_at.is_none() {
            let eviction = cause::eviction_under_way(timeline)?;
            return Some((Outlook::Since(eviction.time), Standing::Evicting(eviction.clone())));
        }
        let running = self.container(|container| container.latest.rank == Rank::Running);
        // The Job controller removes its own finalizer as soon as the pod has stopped.
        let is_held = live.finalizers.iter().any(|finalizer| finalizer != JOB_FINALIZER);
        let node = self.node_trouble();
        let is_stuck = node.is_some() || (is_held && running.is_none());
        let standing = Standing::Terminating {
            node,
            finalizers: if is_held || running.is_none() { live.finalizers.clone() } else { Vec::new() },
            running: running.map(|container| container.name.clone()),
            has_pre_stop: live.has_pre_stop,
        };
        Some((if is_stuck { Outlook::Failing } else { Outlook::Since(live.grace_period_end) }, standing))
    }

    /// The Node itself outranks the marks that the node controller leaves on a pod.
    fn node_trouble(&self) -> Option<NodeTrouble> {
        let is_marked = self.live.is_marked_unready
            || self.timeline.status_reason.as_ref().is_some_and(|stated| stated.reason == "NodeLost")
            || cause::node_silent_since(self.timeline).is_some();
        match self.node {
            Some(NodeState::NotReady { message, .. }) => Some(NodeTrouble::NotReady(Some(message.clone()))),
            Some(NodeState::Gone) if is_marked => Some(NodeTrouble::Gone),
            Some(NodeState::Ready | NodeState::Gone) => None,
            None => is_marked.then_some(NodeTrouble::NotReady(None)),
        }
    }

    fn unscheduled(&self) -> Option<(Outlook, Standing)> {
        let event = self.events.latest(None, |event| event.reason == "FailedScheduling");
        let (reason, message) = match (self.live.unscheduled.clone(), event.cloned()) {
            _ if self.timeline.is_scheduled || self.timeline.work_has_begun() => return None,
            (Some((reason, message)), event) if event.is_none() || !message.is_empty() => (reason, message),
            (_, Some(event)) => ("Unschedulable".to_owned(), event.message.unwrap_or(event.reason)),
            (_, None) => return Some((Outlook::Since(self.timeline.created_at), Standing::AwaitsScheduling)),
        };
        Some((Outlook::Failing, Standing::Unschedulable { reason, message }))
    }

    fn in_trouble(&self) -> Option<Standing> {
        let Self { timeline, live, present, .. } = *self;
        let waiting = live.waiting.as_deref().filter(|said| said.reason != "RestartingAllContainers");
        let is_backing_off = |container: &ContainerRuns| {
            waiting.is_some_and(|said| {
                said.reason == "CrashLoopBackOff" && said.container.as_ref() == Some(&container.name)
            })
        };
        let is_down = |container: &ContainerRuns| {
            container.latest.has_exited() && must_run_again(container) && !is_backing_off(container)
        };
        let is_long_down = |container: &ContainerRuns| {
            let is_late = container
                .latest
                .finished_at
                .is_some_and(|end| seconds_between(end, present) > LONGEST_BACK_OFF);
            is_down(container) && (is_late || container.latest.reason == "Unknown") && waiting.is_none()
        };
        let looping =
            self.container(|container| is_backing_off(container) || is_looping(timeline, container, present));
        Some(match () {
            () if let Some(trouble) = self.node_trouble() => Standing::NodeNotReady(trouble),
            () if let Some(blocked) = cause::blocked_start(timeline) => Standing::CannotStart {
                container: blocked.container.name.clone(),
                detail: blocked.detail,
                said: blocked.reason.clone(),
            },
            () if live.has_restarted_all && looping.is_some() => Standing::RestartingAll { is_looping: true },
            () if let Some(container) = self.container(is_long_down) => {
                Standing::Down(container.name.clone())
            }
            () if let Some(container) = looping => {
                let is_running = container.latest.rank == Rank::Running;
                Standing::Looping { container: container.name.clone(), role: container.role, is_running }
            }
            () if let Some(said) =
                waiting.filter(|said| !matches!(&*said.reason, "ContainerCreating" | "PodInitializing")) =>
            {
                Standing::Waiting(said.clone())
            }
            () => Standing::Down(
                self.container(|container| is_down(container) && container.latest.has_failed())?.name.clone(),
            ),
        })
    }

    fn under_way(&self) -> (Outlook, Standing) {
        let Self { timeline, live, .. } = *self;
        let with_rank = |role, rank| self.container(|each| each.role == role && each.latest.rank == rank);
        let since_start = |name: &str| {
            Outlook::Since(self.container(|each| each.name == name).and_then(|each| each.latest.started_at))
        };
        let since_last_step =
            Outlook::Since(live.last_step_at.or(timeline.started_at).or(timeline.created_at));
        let since_exit = |container: &ContainerRuns| Outlook::Since(container.latest.finished_at);
        let waiting = self.container(|container| container.latest.rank == Rank::Waiting);
        let pulls = timeline
            .reasons_with(Effect::ShowsProgress)
            .map(|(said, _)| said)
            .filter(|said| said.reason == "Pulling");
        let done = self
            .container(|each| each.role == Role::Regular && each.latest.has_exited() && !each.may_restart);
        match () {
            () if self.is_ready => (Outlook::Healthy, Standing::Ready),
            () if self.container(|each| each.latest.reason == "RestartingAllContainers").is_some() => {
                (Outlook::Since(None), Standing::RestartingAll { is_looping: false })
            }
            () if let Some(name) = &live.starting_sidecar => {
                (since_start(name), Standing::SidecarNotStarted(name.clone()))
            }
            () if let Some(down) =
                self.container(|each| each.latest.has_exited() && must_run_again(each)) =>
            {
                (since_exit(down), Standing::Down(down.name.clone()))
            }
            () if let Some((done, running)) = done.zip(with_rank(Role::Regular, Rank::Running)) => {
                // The steps of an engine's task end one after another.
                let outlook = if timeline.engine.is_some() { Outlook::Since(None) } else { since_exit(done) };
                (outlook, Standing::HeldOpen { done: done.name.clone(), running: running.name.clone() })
            }
            () if let Some(init) = with_rank(Role::Init, Rank::Running) => {
                (since_start(&init.name), Standing::Initializing(init.name.clone()))
            }
            () if let Some(name) = &live.unready => (since_start(name), Standing::NotReady(name.clone())),
            () if let Some(name) = &live.in_post_start => {
                (since_last_step, Standing::InPostStart(name.clone()))
            }
            () if let Some(pull) = waiting.and(pulls.max_by_key(|said| said.latest_time())) => {
                (Outlook::Since(pull.latest_time()), Standing::Pulling(pull.clone()))
            }
            () if let Some(said) = &live.waiting => (since_last_step, Standing::Waiting((**said).clone())),
            () if let Some(container) = waiting => {
                (since_last_step, Standing::Creating(container.name.clone()))
            }
            () if live.has_closed_gate => {
                let has_refused =
                    live.false_condition.as_ref().is_some_and(|said| said.source.as_deref() != Some("Ready"));
                (if has_refused { Outlook::Failing } else { since_last_step }, Standing::ClosedGate)
            }
            () => (since_last_step, Standing::InPhase),
        }
    }
}
