//! A container's `state.terminated`, and how far it can be believed.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Text,
    decode::{time, whole_seconds},
};
use crate::api::{
    INFERRED_MESSAGE, NEVER_REPORTED_MESSAGE,
    evidence::{Evidence, WitnessedExit},
};

/// How the message starts when kubelet 1.36 has lost an init container's exit, and takes it for 0.
const INFERRED_BY_KUBELET: &str = "Unable to get init container status from container runtime";

/// `state.terminated`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exit<'a> {
    /// Required, so that a missing code is never read as success.
    #[serde(rename = "exitCode")]
    pub code: i32,
    #[serde(borrow, default, skip_serializing_if = "str::is_empty")]
    pub reason: Text<'a>,
    #[serde(borrow, default, skip_serializing_if = "str::is_empty")]
    pub message: Text<'a>,
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    #[serde(borrow, default, rename = "containerID", skip_serializing_if = "str::is_empty")]
    pub container_id: Text<'a>,
}

/// How much an account of a run says about its end, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    #[default]
    Waiting,
    Running,
    /// It has ended, and a writer that had no code filled one in.
    Placeholder,
    /// The code follows from something else, such as the pod's success.
    Inferred,
    /// A real exit, from a source other than the pod's status.
    Witnessed,
    /// A real exit in the pod's status.
    Reported,
}

impl Rank {
    pub fn is_real(self) -> bool {
        self >= Self::Witnessed
    }
}

impl Exit<'_> {
    /// The guard's exit 0 for a container of a pod that succeeded.
    pub fn inferred(started_at: Option<Timestamp>) -> Self {
        Self { reason: "Completed".into(), message: INFERRED_MESSAGE.into(), started_at, ..Self::default() }
    }

    /// The placeholder with which the guard closes a run whose exit was lost.
    pub fn never_reported(started_at: Option<Timestamp>) -> Self {
        Self {
            code: 137,
            reason: "ContainerStatusUnknown".into(),
            message: NEVER_REPORTED_MESSAGE.into(),
            started_at,
            ..Self::default()
        }
    }

    /// The chart's `guard.exitRank` says the same in CEL.
    pub fn rank(&self) -> Rank {
        match (&*self.reason, self.code) {
            ("ContainerStatusUnknown" | "RestartingAllContainers", 137)
            | ("Unknown", 255)
            | ("NotFound", -137 | 0)
            | ("Terminated", 0) => Rank::Placeholder,
            // CRI-O's. Under the runtimes that run on Windows, a process can really exit with -1.
            ("Error", -1)
                if !self.container_id.starts_with("containerd://")
                    && !self.container_id.starts_with("docker://") =>
            {
                Rank::Placeholder
            }
            ("Completed", 0)
                if self.message == INFERRED_MESSAGE || self.message.starts_with(INFERRED_BY_KUBELET) =>
            {
                Rank::Inferred
            }
            _ => Rank::Reported,
        }
    }

    pub fn is_real(&self) -> bool {
        self.rank().is_real()
    }

    pub fn has_log_read_error(&self) -> bool {
        self.own_message().len() < self.message.len()
    }

    /// The log-read error is all that the message says.
    pub fn has_only_log_read_error(&self) -> bool {
        !self.message.is_empty() && self.own_message().is_empty()
    }

    pub fn own_message(&self) -> &str {
        own_part(&self.message)
    }
}

impl<'a> From<&'a WitnessedExit> for Exit<'a> {
    fn from(witnessed: &'a WitnessedExit) -> Self {
        Self {
            code: witnessed.exit_code,
            reason: witnessed.reason.as_str().into(),
            message: witnessed.message.as_str().into(),
            started_at: witnessed.started_at.and_then(whole_seconds),
            finished_at: witnessed.finished_at.and_then(whole_seconds),
            container_id: witnessed.container_id.as_str().into(),
        }
    }
}

impl fmt::Display for Exit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.rank() {
            Rank::Placeholder => write!(f, "exit unknown: {} ({})", self.reason, self.code),
            Rank::Inferred => f.write_str("exit 0: Completed (inferred)"),
            _ if self.reason.is_empty() => write!(f, "exit {}", self.code),
            _ => write!(f, "exit {}: {}", self.code, self.reason),
        }
    }
}

/// The real exits in a message of the witness, or none if it cannot be used.
pub fn real_exits_in(message: &str) -> Vec<WitnessedExit> {
    let exits = Evidence::parse(message).into_iter().flat_map(|evidence| evidence.exits);
    exits.filter(|exit| Exit::from(exit).is_real()).collect()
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
