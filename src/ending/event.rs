//! What an Event says about a pod's end.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Key, NAME_LIMIT, marks, stored_text, whole_seconds};
use crate::{
    api::{
        Mark, MarkKind,
        evidence::{self, WitnessedExit},
        labels::record_name,
    },
    pod::{Metadata, Text, real_exits_in},
};

/// The parts of an Event that matter, from either of its two APIs.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    #[serde(alias = "regarding")]
    involved_object: Reference<'a>,
    reason: Text<'a>,
    #[serde(alias = "note")]
    message: Text<'a>,
    #[serde(alias = "deprecatedSource")]
    source: Option<Source<'a>>,
    #[serde(alias = "reportingController")]
    reporting_component: Text<'a>,
    #[serde(alias = "deprecatedFirstTimestamp")]
    first_timestamp: Option<Timestamp>,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference<'a> {
    #[serde(borrow)]
    kind: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    field_path: Text<'a>,
}

#[derive(Deserialize)]
struct Source<'a> {
    #[serde(borrow, default)]
    component: Text<'a>,
}

/// What an Event about a pod contributes.
#[derive(Clone, Debug, PartialEq)]
pub enum Clue {
    Mark(Mark),
    /// The witness saw an exit after the pod was gone.
    Witnessed(Box<WitnessedExit>),
}

/// What an Event is about, and what it says of that.
pub enum Subject {
    Pod(Key, Clue),
    /// A Job, by its UID, that passed its deadline at about this time.
    JobPastDeadline(Key, Timestamp),
}

impl Event<'_> {
    /// `None` for an Event that explains no end. It can speak only of its own namespace.
    pub fn subject(&self) -> Option<Subject> {
        let (namespace, object) = (&*self.metadata.namespace, &self.involved_object);
        let times = || [self.first_timestamp, self.event_time, self.last_timestamp].into_iter().flatten();
        // Names are reused, so an Event with no UID could be about another pod.
        if object.uid.is_empty() {
            return None;
        }
        if object.kind == "Job" && self.reason == "DeadlineExceeded" {
            let time = times().min().or(self.metadata.creation_timestamp.time())?;
            return Some(Subject::JobPastDeadline(Key::new(namespace, &object.uid), time));
        }
        let source =
            self.source.as_ref().map(|source| &*source.component).filter(|source| !source.is_empty());
        let source = source.unwrap_or(&self.reporting_component);
        // Such as `spec.containers{app}`.
        let container =
            object.field_path.split(['{', '}']).nth(1).and_then(|name| stored_text(name, NAME_LIMIT));
        let clue = if self.reason == evidence::REASON {
            Clue::Witnessed(
                WitnessedExit { unknown: Default::default(), ..real_exits_in(&self.message).pop()? }.into(),
            )
        } else {
            let (time, last_time) = (times().min().map(whole_seconds), times().max().map(whole_seconds));
            let mark = Mark {
                container,
                last_time: last_time.filter(|last| Some(last) != time.as_ref()),
                time,
                ..marks::new(MarkKind::Event, source, &self.reason, &self.message)
            };
            marks::meaning(&mark)?;
            Clue::Mark(mark)
        };
        (object.kind == "Pod")
            .then(|| Subject::Pod(Key::new(namespace, &record_name(&object.name, &object.uid)), clue))
    }
}

impl Clue {
    /// Adds this to the clues that wait for a pod, of which repeats become one.
    pub(super) fn add_to(self, clues: &mut Vec<Self>) {
        const OTHERS_KEPT: usize = 16;
        let (mut marks, mut others) = (Vec::new(), Vec::new());
        for clue in clues.drain(..).chain([self]) {
            match clue {
                Self::Mark(mark) => marks::add_to(&mut marks, &mark),
                other if !others.contains(&other) => others.push(other),
                _ => {}
            }
        }
        clues.extend(marks.into_iter().map(Self::Mark));
        clues.extend(others.drain(others.len().saturating_sub(OTHERS_KEPT)..));
        clues.shrink_to_fit();
    }

    /// Roughly the bytes that it takes in memory.
    pub(super) fn size(&self) -> usize {
        let text = match self {
            Self::Mark(mark) => {
                [&mark.source, &mark.message, &mark.container].into_iter().flatten().map(String::len).sum()
            }
            Self::Witnessed(exit) => {
                size_of::<WitnessedExit>() + 512 + exit.container.len() + exit.message.len()
            }
        };
        size_of::<Self>() + 64 + text
    }
}
