//! What a rule found, and how to put it right.

use std::fmt::Display;

use jiff::Timestamp;

use super::Rule;
use crate::{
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
    /// say them. For `success-interrupted`, `kept` names the Job. They never quote a termination message, which can hold secrets.
    pub stored: String,
    pub sent: String,
    pub kept: String,
    /// What changes in the pod's own fields and conditions.
    pub repairs: Vec<Repair>,
    /// What changes in the container's entry.
    pub entry: Option<EntryRepair<'a>>,
    /// The stored pod shows that this was reported when the pod finished.
    pub is_resend: bool,
}

impl<'a> Finding<'a> {
    /// A finding whose repairs bring back what is stored.
    pub(super) fn restoring(
        rule: Rule,
        stored: impl Display,
        sent: impl Display,
        repairs: Vec<Repair>,
    ) -> Self {
        let stored = one_line(stored, VALUE_LIMIT);
        let sent = one_line(sent, VALUE_LIMIT);
        Self {
            rule,
            container: None,
            kept: stored.clone(),
            stored,
            sent,
            repairs,
            entry: None,
            is_resend: false,
        }
    }

    pub(super) fn note(rule: Rule, stored: impl Display, sent: impl Display) -> Self {
        Self::restoring(rule, stored, &sent, Vec::new()).keeping(&sent)
    }

    pub(super) fn keeping(self, kept: impl Display) -> Self {
        Self { kept: one_line(kept, VALUE_LIMIT), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Repair {
    StoredPhase,
    StoredReasonAndMessage,
    /// The stored condition, or its absence.
    StoredCondition(ConditionType),
    /// Every stored condition whose type the write lacks.
    ErasedConditions,
    NewCondition(CauseCondition),
    /// The phase Failed, with a reason and a message that say why.
    FailAsInterrupted,
}

/// Changes to one container's entry, which are made in the order of these fields.
#[derive(Clone, Debug)]
pub struct EntryRepair<'a> {
    pub kind: ContainerKind,
    /// Its place in the incoming list. `None` if the write lacks it, and it comes back whole.
    pub incoming: Option<usize>,
    /// Its place in the stored list, if the stored run comes back: `state`, `lastState`,
    /// `containerID`, `restartCount`, `ready`, `started`, `image` and `imageID`.
    pub restored_from: Option<usize>,
    /// The new `state`.
    pub exit: Option<NewExit<'a>>,
    /// The new message of the exit.
    pub message: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub enum NewExit<'a> {
    /// The exit in the incoming `lastState`, which is copied with any fields that are unknown here.
    FromLastState(&'a Exit<'a>),
    /// One that the guard writes: the witness's, an inferred one or a placeholder.
    Written(Exit<'a>),
}

impl<'a> NewExit<'a> {
    pub fn exit(&self) -> &Exit<'a> {
        match self {
            Self::FromLastState(exit) => exit,
            Self::Written(exit) => exit,
        }
    }
}

/// The condition that `cause-stated` adds.
#[derive(Clone, Copy, Debug)]
pub struct CauseCondition {
    pub kind: ConditionType,
    /// Whether its status is True.
    pub holds: bool,
    pub reason: &'static str,
    pub message: &'static str,
    /// From the pod, so that every call for one write gives the same.
    pub time: Option<Timestamp>,
}
