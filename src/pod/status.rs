//! A pod's status.

use std::{fmt, sync::OnceLock};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use strum::{Display, EnumString, IntoStaticStr};

use super::{
    ContainerKind, Exit, List, Located, Text,
    decode::{null_as_default, time},
    real_exits_in,
    spec::decoded,
};
use crate::api::{INTERRUPTED_MESSAGE, evidence::WitnessedExit};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status<'a> {
    pub phase: Option<Phase>,
    #[serde(borrow)]
    pub reason: Text<'a>,
    pub message: Text<'a>,
    pub start_time: Text<'a>,
    /// A kubelet that sets this writes the status again as soon as it sees a deletion.
    pub observed_generation: Option<serde::de::IgnoredAny>,
    /// What is in force for the pod as a whole.
    pub resources: Option<&'a RawValue>,
    #[serde(borrow)]
    pub conditions: List<Located<'a, Condition<'a>>>,
    #[serde(borrow)]
    init_container_statuses: List<Located<'a, ContainerStatus<'a>>>,
    #[serde(borrow)]
    container_statuses: List<Located<'a, ContainerStatus<'a>>>,
    #[serde(borrow)]
    ephemeral_container_statuses: List<Located<'a, ContainerStatus<'a>>>,
    #[serde(skip)]
    witnessed: OnceLock<Vec<WitnessedExit>>,
}

impl<'a> Status<'a> {
    pub fn is_finished(&self) -> bool {
        self.phase.is_some_and(Phase::is_finished)
    }

    /// The kubelet said Succeeded, and the rule `interruption-failed` stored this instead.
    pub fn was_failed_by_guard(&self) -> bool {
        self.phase == Some(Phase::Failed) && self.message.starts_with(INTERRUPTED_MESSAGE)
    }

    pub fn containers(&self, kind: ContainerKind) -> &[Located<'a, ContainerStatus<'a>>] {
        match kind {
            ContainerKind::Init => &self.init_container_statuses,
            ContainerKind::Regular => &self.container_statuses,
            ContainerKind::Ephemeral => &self.ephemeral_container_statuses,
        }
    }

    pub fn containers_mut(&mut self, kind: ContainerKind) -> &mut Vec<Located<'a, ContainerStatus<'a>>> {
        match kind {
            ContainerKind::Init => self.init_container_statuses.items_mut(),
            ContainerKind::Regular => self.container_statuses.items_mut(),
            ContainerKind::Ephemeral => self.ephemeral_container_statuses.items_mut(),
        }
    }

    /// Makes this condition what it is in the other status, absence included.
    pub fn take_condition_from(&mut self, other: &Self, kind: ConditionType) {
        let conditions = self.conditions.items_mut();
        conditions.retain(|condition| condition.kind != kind.name());
        conditions.extend(other.conditions.iter().find(|condition| condition.kind == kind.name()).cloned());
        self.witnessed.take();
    }

    pub fn condition(&self, kind: ConditionType) -> Option<&Condition<'a>> {
        self.conditions
            .iter()
            .map(|condition| &condition.view)
            .find(|condition| condition.kind == kind.name())
    }

    /// The real exits in the witness's condition, decoded when first asked for.
    pub fn witnessed(&self) -> &[WitnessedExit] {
        self.witnessed.get_or_init(|| self.evidence_message().map(real_exits_in).unwrap_or_default())
    }

    pub fn evidence_message(&self) -> Option<&str> {
        let condition = self.condition(ConditionType::ExitWitnessed)?;
        (condition.status == "True").then_some(&*condition.message)
    }

    /// The pod runs, and so does each of its regular containers, and nothing says that it is not ready.
    pub fn is_ready(&self) -> bool {
        let (entries, condition) =
            (self.containers(ContainerKind::Regular), self.condition(ConditionType::Ready));
        let is_ready =
            |entry: &ContainerStatus| entry.state.is_running() && entry.ready.unwrap_or(condition.is_some());
        self.phase == Some(Phase::Running)
            && condition.is_none_or(|ready| ready.status == "True")
            && !entries.is_empty()
            && entries.iter().all(|entry| is_ready(entry))
    }

    /// The condition `Ready` is False, and no kubelet made it so. A kubelet always gives a reason. The node
    /// controller gives none, and leaves `ContainersReady` as it was.
    pub fn is_marked_unready(&self) -> bool {
        self.condition(ConditionType::Ready).filter(|ready| ready.status == "False").is_some_and(|ready| {
            ready.reason == "NodeNotReady"
                || (ready.reason.is_empty() && self.holds(ConditionType::ContainersReady))
        })
    }

    pub fn holds(&self, kind: ConditionType) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }
}

/// `Unknown` also stands for a phase that this release does not know.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Default, Display, EnumString, IntoStaticStr,
)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Phase {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// Of a pod, or of a Job.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Text<'a>,
    #[serde(borrow)]
    pub status: Text<'a>,
    pub reason: Text<'a>,
    pub message: Text<'a>,
    pub last_transition_time: Text<'a>,
}

/// The conditions that a rule or a cause goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum ConditionType {
    Ready,
    ContainersReady,
    DisruptionTarget,
    AllContainersRestarting,
    #[strum(serialize = "pod-status-guard.io/ExitWitnessed")]
    ExitWitnessed,
    #[strum(serialize = "pod-status-guard.io/Interrupted")]
    Interrupted,
    #[strum(serialize = "pod-status-guard.io/OutOfMemory")]
    OutOfMemory,
    #[strum(serialize = "pod-status-guard.io/CouldNotStart")]
    CouldNotStart,
}

impl ConditionType {
    /// Those of the rule `cause-stated`.
    pub const CAUSES: [Self; 3] = [Self::Interrupted, Self::OutOfMemory, Self::CouldNotStart];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// One container's entry in a status list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    pub state: State<'a>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    pub last_state: State<'a>,
    #[serde(borrow, rename = "containerID")]
    pub container_id: Text<'a>,
    #[serde(deserialize_with = "null_as_default")]
    pub restart_count: i32,
    pub ready: Option<bool>,
    /// It has passed its startup probe and its postStart hook.
    pub started: Option<bool>,
    /// What is in force, which the spec does not show while a resize waits.
    pub resources: Option<&'a RawValue>,
    allocated_resources_status: Option<&'a RawValue>,
}

impl ContainerStatus<'_> {
    /// The ID of a device of the container that is not healthy, with its driver's message if there is one.
    pub fn unhealthy_device(&self) -> Option<String> {
        let statuses = decoded(self.allocated_resources_status);
        let mut devices =
            statuses.as_array()?.iter().filter_map(|each| each["resources"].as_array()).flatten();
        let device = devices.find(|device| device["health"] == "Unhealthy")?;
        let message = device["message"].as_str().map(|message| format!(" ({message})"));
        Some(format!("{}{}", device["resourceID"].as_str()?, message.unwrap_or_default()))
    }

    /// Azure's Container Instances provider reports 0 for any container that has ended, so only the
    /// pod's success makes that true.
    pub fn has_made_up_success(&self, phase: Option<Phase>) -> bool {
        self.container_id.starts_with("aci://")
            && phase != Some(Phase::Succeeded)
            && self.state.exit().is_some_and(|exit| exit.code == 0 && exit.reason == "Completed")
    }
}

/// A container's `state` or `lastState`. It displays as a person would say it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "StateFields<'a>", bound(deserialize = "'de: 'a"))]
pub enum State<'a> {
    #[default]
    Empty,
    Waiting(Waiting<'a>),
    Running(Running),
    Terminated(Exit<'a>),
}

impl<'a> State<'a> {
    pub fn exit(&self) -> Option<&Exit<'a>> {
        match self {
            Self::Terminated(exit) => Some(exit),
            _ => None,
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running(_))
    }

    pub fn is_waiting_or_empty(&self) -> bool {
        matches!(self, Self::Waiting(_) | Self::Empty)
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        match self {
            Self::Running(running) => running.started_at,
            Self::Terminated(exit) => exit.started_at,
            Self::Waiting(_) | Self::Empty => None,
        }
    }
}

impl fmt::Display for State<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("no state"),
            Self::Waiting(waiting) if waiting.reason.is_empty() => f.write_str("waiting"),
            Self::Waiting(waiting) => write!(f, "waiting: {}", waiting.reason),
            Self::Running(_) => f.write_str("running"),
            Self::Terminated(exit) => exit.fmt(f),
        }
    }
}

/// The API server does not check that only one of these is set.
#[derive(Deserialize)]
struct StateFields<'a> {
    #[serde(borrow)]
    waiting: Option<Waiting<'a>>,
    running: Option<Running>,
    #[serde(borrow)]
    terminated: Option<Exit<'a>>,
}

impl<'a> From<StateFields<'a>> for State<'a> {
    fn from(fields: StateFields<'a>) -> Self {
        (fields.terminated.map(Self::Terminated))
            .or(fields.running.map(Self::Running))
            .or(fields.waiting.map(Self::Waiting))
            .unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Waiting<'a> {
    #[serde(borrow)]
    pub reason: Text<'a>,
    #[serde(borrow)]
    pub message: Text<'a>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    #[serde(default, deserialize_with = "time")]
    started_at: Option<Timestamp>,
}
