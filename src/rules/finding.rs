//! What a rule found, and how to put it right.

use std::fmt::Display;

use jiff::Timestamp;

use super::Rule;
use crate::{
    api::{Certainty, evidence::WitnessedExit},
    pod::{ConditionType, ContainerKind, Exit},
    text::one_line,
};

/// Lets a warning or an annotation entry hold several values.
const VALUE_LIMIT: usize = 80;

#[derive(Debug)]
pub struct Finding<'a> {
    pub rule: Rule,
    pub container: Option<&'a str>,
    /// The stored value, the value that was sent and the value after the repair, as a person would
    /// say them. They never quote a termination message, which can hold secrets.
    pub stored: String,
    pub sent: String,
    pub kept: String,
    /// Empty for a note.
    pub repairs: Vec<Repair<'a>>,
}

impl<'a> Finding<'a> {
    /// A finding whose repairs bring back what is stored.
    pub(super) fn restoring(
        rule: Rule,
        stored: impl Display,
        sent: impl Display,
        repairs: Vec<Repair<'a>>,
    ) -> Self {
        let stored = one_line(stored, VALUE_LIMIT);
        let sent = one_line(sent, VALUE_LIMIT);
        Self { rule, container: None, kept: stored.clone(), stored, sent, repairs }
    }

    pub(super) fn note(rule: Rule, stored: impl Display, sent: impl Display) -> Self {
        Self::restoring(rule, stored, &sent, Vec::new()).keeping(&sent)
    }

    pub(super) fn keeping(self, kept: impl Display) -> Self {
        Self { kept: one_line(kept, VALUE_LIMIT), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Repair<'a> {
    StoredPhase,
    StoredReasonAndMessage,
    /// The stored condition, or its absence.
    StoredCondition(ConditionType),
    /// Every stored condition whose type the write lacks.
    ErasedConditions,
    /// The whole stored entry at this index, which the write lacks.
    StoredEntry(ContainerKind, usize),
    /// `state`, `lastState`, `containerID`, `restartCount`, `ready`, `started`, `image`, `imageID`.
    StoredRun(Position),
    StoredMessage(Position),
    /// Sets the message of the incoming exit at this index.
    Message(ContainerKind, usize, &'a str),
    /// Replaces the state of the incoming entry at this index, and nothing else.
    State(ContainerKind, usize, NewExit<'a>),
}

/// Where one container's entry is in the stored list and in the incoming list.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub kind: ContainerKind,
    pub stored: usize,
    pub incoming: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum NewExit<'a> {
    /// The exit in the incoming `lastState`.
    Later(&'a Exit<'a>),
    Witnessed(&'a WitnessedExit),
    Inferred {
        started_at: Option<Timestamp>,
    },
    Unknown {
        started_at: Option<Timestamp>,
    },
}

impl NewExit<'_> {
    pub fn code(self) -> i32 {
        match self {
            Self::Later(exit) => exit.code,
            Self::Witnessed(exit) => exit.exit_code,
            Self::Inferred { .. } => 0,
            Self::Unknown { .. } => 137,
        }
    }

    pub fn certainty(self) -> Certainty {
        match self {
            Self::Later(_) | Self::Witnessed(_) => Certainty::Real,
            Self::Inferred { .. } => Certainty::Inferred,
            Self::Unknown { .. } => Certainty::Unknown,
        }
    }
}

impl Display for NewExit<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Later(exit) => exit.fmt(f),
            Self::Witnessed(exit) => write!(f, "exit {}: {} (witnessed)", exit.exit_code, exit.reason),
            Self::Inferred { .. } => f.write_str("exit 0: Completed (inferred)"),
            Self::Unknown { .. } => f.write_str("exit unknown: ContainerStatusUnknown (137)"),
        }
    }
}
