//! A pod's status.

use std::{fmt, sync::OnceLock};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::{
    ContainerKind, List, Located, Text,
    decode::{null_as_default, time},
};
use crate::api::{
    Certainty, INFERRED_MESSAGE,
    evidence::{self, Evidence, WitnessedExit},
};

/// How the message starts when kubelet 1.36 has lost an init container's exit, and takes it for 0.
const INFERRED_BY_KUBELET: &str = "Unable to get init container status from container runtime";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status<'a> {
    pub phase: Option<Phase>,
    #[serde(borrow)]
    pub reason: Text<'a>,
    pub message: Text<'a>,
    pub start_time: Text<'a>,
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

    pub fn containers(&self, kind: ContainerKind) -> &[Located<'a, ContainerStatus<'a>>] {
        match kind {
            ContainerKind::Init => &self.init_container_statuses,
            ContainerKind::Regular => &self.container_statuses,
            ContainerKind::Ephemeral => &self.ephemeral_container_statuses,
        }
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
        let mut conditions = self.conditions.iter();
        conditions
            .find(|condition| condition.kind == evidence::CONDITION && condition.status == "True")
            .map(|condition| &*condition.message)
    }

    pub fn holds(&self, kind: ConditionType) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }
}

/// `Unknown` also stands for a phase that this release does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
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

impl ContainerStatus<'_> {
    /// The ID of the run that `state` is about, or nothing. A kubelet's placeholder has none.
    pub fn run_id(&self) -> &str {
        let of_exit = self.state.exit().map(|exit| &*exit.container_id).filter(|id| !id.is_empty());
        of_exit.unwrap_or(&self.container_id)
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
    pub fn certainty(&self) -> Certainty {
        certainty(&self.reason, self.code, &self.message, &self.container_id)
    }

    pub fn is_real(&self) -> bool {
        self.certainty() == Certainty::Real
    }

    pub fn has_log_read_error(&self) -> bool {
        own_part(&self.message).len() < self.message.len()
    }

    pub fn own_message(&self) -> &str {
        own_part(&self.message)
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

/// Kubelets, runtimes and providers fill in a code where they have none. Such a placeholder is unknown.
fn certainty(reason: &str, code: i32, message: &str, container_id: &str) -> Certainty {
    match (reason, code) {
        ("ContainerStatusUnknown" | "RestartingAllContainers", 137)
        | ("Unknown", 255)
        | ("NotFound", -137 | 0)
        | ("Terminated", 0) => Certainty::Unknown,
        // CRI-O's. Under the runtimes that run on Windows, a process can really exit with -1.
        ("Error", -1)
            if !container_id.starts_with("containerd://") && !container_id.starts_with("docker://") =>
        {
            Certainty::Unknown
        }
        ("Completed", 0) if message == INFERRED_MESSAGE || message.starts_with(INFERRED_BY_KUBELET) => {
            Certainty::Inferred
        }
        _ => Certainty::Real,
    }
}

/// Whether the runtime knew this exit. Where it does not, it has placeholders too.
pub fn is_real(exit: &WitnessedExit) -> bool {
    certainty(&exit.reason, exit.exit_code, &exit.message, &exit.container_id) == Certainty::Real
}

/// The real exits in a message of the witness, or none if it cannot be used.
pub fn real_exits_in(message: &str) -> Vec<WitnessedExit> {
    Evidence::parse(message).into_iter().flat_map(|evidence| evidence.exits).filter(is_real).collect()
}

/// An exit's message without the kubelet's complaint that it could not read the log. Since 1.17
/// that follows the runtime's own message, and before that it replaced it.
pub fn own_part(message: &str) -> &str {
    // Most exits have no message, and a search is costly to set up.
    if message.is_empty() {
        return message;
    }
    let is_complaint = |rest: &str| rest.starts_with("message") || rest.starts_with("log");
    let mut complaints = message.match_indices("Error on reading termination ");
    let own = complaints.find_map(|(start, words)| {
        let before = &message[..start];
        before
            .strip_suffix(": ")
            .or(before.is_empty().then_some(""))
            .filter(|_| is_complaint(&message[start + words.len()..]))
    });
    own.unwrap_or(message)
}
