//! A pod's status.

use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;
use strum::{Display, EnumString, IntoStaticStr};

use super::{
    ContainerKind, List, Text,
    decode::{null_as_default, time},
};
use crate::api::{Certainty, INFERRED_MESSAGE};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status<'a> {
    pub phase: Option<Phase>,
    #[serde(borrow)]
    pub reason: Text<'a>,
    pub message: Text<'a>,
    pub start_time: Text<'a>,
    #[serde(borrow)]
    pub conditions: List<Condition<'a>>,
    #[serde(borrow)]
    init_container_statuses: List<ContainerStatus<'a>>,
    #[serde(borrow)]
    container_statuses: List<ContainerStatus<'a>>,
    #[serde(borrow)]
    ephemeral_container_statuses: List<ContainerStatus<'a>>,
}

impl<'a> Status<'a> {
    pub fn is_finished(&self) -> bool {
        self.phase.is_some_and(Phase::is_finished)
    }

    pub fn containers(&self, kind: ContainerKind) -> &[ContainerStatus<'a>] {
        match kind {
            ContainerKind::Init => &self.init_container_statuses,
            ContainerKind::Regular => &self.container_statuses,
            ContainerKind::Ephemeral => &self.ephemeral_container_statuses,
        }
    }

    pub fn condition(&self, kind: ConditionType) -> Option<&Condition<'a>> {
        self.conditions.iter().find(|condition| condition.kind == kind.name())
    }

    pub fn holds(&self, kind: ConditionType) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }
}

/// `Unknown` also stands for a phase that this release does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Display, EnumString)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

impl Phase {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// Of a pod, or of a Job.
#[derive(Debug, Default, Deserialize)]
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

/// The conditions that have a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum ConditionType {
    Ready,
    ContainersReady,
    DisruptionTarget,
}

impl ConditionType {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// One container's entry in a status list.
#[derive(Debug, Default, Deserialize)]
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
}

/// A container's `state` or `lastState`. It displays as a person would say it.
#[derive(Debug, Default, PartialEq, Deserialize)]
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

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Waiting<'a> {
    #[serde(borrow)]
    pub reason: Text<'a>,
    #[serde(borrow)]
    pub message: Text<'a>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    #[serde(default, deserialize_with = "time")]
    started_at: Option<Timestamp>,
}

/// `state.terminated`.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exit<'a> {
    /// Required, so that a missing code is never read as success.
    #[serde(rename = "exitCode")]
    pub code: i32,
    #[serde(borrow, default)]
    pub reason: Text<'a>,
    #[serde(borrow, default)]
    pub message: Text<'a>,
    #[serde(default, deserialize_with = "time")]
    pub started_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "time")]
    pub finished_at: Option<Timestamp>,
    #[serde(borrow, default, rename = "containerID")]
    pub container_id: Text<'a>,
}

impl Exit<'_> {
    /// Kubelets and providers fill in a code where they have none. Such a placeholder is unknown.
    pub fn certainty(&self) -> Certainty {
        match (&*self.reason, self.code) {
            ("ContainerStatusUnknown" | "RestartingAllContainers", 137)
            | ("Unknown", 255)
            | ("NotFound", -137 | 0)
            | ("Terminated", 0) => Certainty::Unknown,
            ("Completed", 0) if self.message == INFERRED_MESSAGE => Certainty::Inferred,
            _ => Certainty::Real,
        }
    }

    pub fn is_real(&self) -> bool {
        self.certainty() == Certainty::Real
    }

    pub fn has_log_read_error(&self) -> bool {
        is_log_read_error(&self.message)
    }

    pub fn has_own_message(&self) -> bool {
        !self.message.is_empty() && !self.has_log_read_error()
    }
}

impl fmt::Display for Exit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.certainty() {
            Certainty::Unknown => write!(f, "exit unknown: {} ({})", self.reason, self.code),
            Certainty::Inferred => f.write_str("exit 0: Completed (inferred)"),
            Certainty::Real if self.reason.is_empty() => write!(f, "exit {}", self.code),
            Certainty::Real => write!(f, "exit {}: {}", self.code, self.reason),
        }
    }
}

/// Whether an exit's message says only that the kubelet could not read the container's log.
pub fn is_log_read_error(message: &str) -> bool {
    message.starts_with("Error on reading termination message")
}
