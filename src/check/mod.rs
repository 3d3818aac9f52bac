//! What would the guard have done? The rules, applied to what users already have.
//!
//! Logs come newest first, or split over API servers, so each pod's steps are sorted before any is
//! judged. Only a live watch, which is in order and has no end, is judged as it arrives.

mod history;
mod judge;
mod output;
mod replay;
mod sorter;
mod step;
mod trim;

use std::io::{self, ErrorKind};

use history::{History, ToJudge};
use judge::Judge;
pub use output::{Format, Output, Place};
use sorter::Sorter;
use step::Step;

use crate::{
    policy::Policy,
    saved::{self, Document, Entry},
    webhook::admission::{Review, Subject},
};

/// Bytes of one pod's steps that are put in the order of their versions together.
const GROUP_LIMIT: usize = 16 << 20;

/// The state of one run of `check`.
pub struct Checker {
    judge: Judge,
    history: History,
    waiting: Sorter<Step>,
    is_live: bool,
    taken: u64,
    /// Where an audit event was first seen, and whether any was a write to a pod's status.
    audit: Option<(Place, bool)>,
    /// Where a list first had something that is not a pod.
    other_list: Option<Place>,
}

enum Failure {
    Input(String),
    Output(io::Error),
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Input(format!("the pod cannot be read: {}", saved::describe(&error)))
    }
}

impl Checker {
    /// `is_live` says that the only input is a pipe.
    pub fn new(policy: Policy, format: Format, is_live: bool) -> Self {
        let judge = Judge { policy, output: Output::new(format) };
        Self {
            judge,
            history: History::default(),
            waiting: Sorter::default(),
            is_live,
            taken: 0,
            audit: None,
            other_list: None,
        }
    }

    pub fn output(&mut self) -> &mut Output {
        &mut self.judge.output
    }

    pub fn take(&mut self, file: &str, entry: Entry, is_in_folder: bool) -> io::Result<()> {
        self.taken += 1;
        let place = Place { order: self.taken, file: file.to_owned(), line: Some(entry.line) };
        let listed = entry.is_listed || is_in_folder;
        let document = entry.document.map_err(Failure::Input);
        match document.and_then(|document| self.take_document(&place, document, listed)) {
            Ok(()) => Ok(()),
            Err(Failure::Input(cause)) => self.output().error(&place, &cause),
            Err(Failure::Output(error)) => Err(error),
        }
    }

    /// Judges what has waited, and prints the summary.
    pub fn finish(&mut self) -> io::Result<()> {
        self.output().hold();
        let mut group = Vec::<Step>::new();
        let mut size = 0;
        let mut steps = std::mem::take(&mut self.waiting).sorted().peekable();
        while let Some(step) = steps.next().transpose()? {
            let is_last_of_pod = !matches!(steps.peek(), Some(Ok(next)) if next.pod == step.pod);
            size += step.size();
            group.push(step);
            if is_last_of_pod || size > GROUP_LIMIT {
                step::in_order(std::mem::take(&mut group)).try_for_each(|step| self.judge(step))?;
                size = 0;
            }
            if is_last_of_pod {
                self.history.clear();
            }
        }
        if let Some((place, false)) = self.audit.take() {
            let cause = "the audit log has no write to pods/status, so none could be judged; its policy or the export's filter leaves them out";
            self.output().error(&Place { line: None, ..place }, cause)?;
        }
        if let Some(place) = self.other_list.take().filter(|_| self.judge.output.summary.records == 0) {
            self.output().error(&place, "the list has no pod, and nor has any other input")?;
        }
        self.output().finish()
    }

    fn take_document(&mut self, place: &Place, document: Document, listed: bool) -> Result<(), Failure> {
        let step = match document {
            Document::Review(json) => return self.take_review(place, json),
            Document::Pod { pod, deleted } => Step::of_pod(&pod?, deleted, place.clone())?,
            Document::Audit(call, pod) => {
                self.audit.get_or_insert((place.clone(), false)).1 |= call.writes_status();
                let Some(step) = Step::of_call(&call, pod.transpose()?.as_ref(), place.clone())? else {
                    return Ok(());
                };
                step
            }
            Document::OtherAudit => {
                self.audit.get_or_insert((place.clone(), false));
                return Ok(());
            }
            // `kubectl get all` and `kubectl cluster-info dump` list much else beside pods.
            Document::Other { .. } if listed => {
                self.other_list.get_or_insert(place.clone());
                return Ok(());
            }
            Document::Other { kind, .. } => {
                return Err(Failure::Input(format!(
                    "it is a {kind}, not a review, a pod, a watch event or an audit event"
                )));
            }
            Document::Irrelevant => return Ok(()),
        };
        self.output().summary.records += 1;
        let size = step.size();
        let is_watched = self.is_live && !listed && step.times.is_none();
        if is_watched { self.judge(step) } else { self.waiting.push(step, size) }.map_err(Failure::Output)
    }

    fn take_review(&mut self, place: &Place, json: &str) -> Result<(), Failure> {
        let within_record =
            |cause| Failure::Input(format!("{cause} (any position counts from the start of this record)"));
        match Review::decode(json.as_bytes()).map_err(|error| within_record(error.to_string()))?.subject {
            Subject::StatusWrite(write) => {
                self.judge
                    .write(place, &write.stored, write.incoming.sent(), &write.writer)
                    .map_err(Failure::Output)?;
            }
            Subject::Other => {}
            Subject::Unreadable(cause) => {
                return Err(within_record(format!("the pod cannot be read: {cause}")));
            }
        }
        self.output().summary.records += 1;
        Ok(())
    }

    fn judge(&mut self, step: Step) -> io::Result<()> {
        let place = step.place.clone();
        let writer = step.writer.clone();
        let is_other_call = step.times.is_some() && writer.is_none();
        let judged = match self.history.take(step) {
            ToJudge::Nothing => Ok(()),
            ToJudge::First(pod) => self.judge.first_sight(&place, &pod),
            // A read, or a change of labels, shows a write only if the log lacks one.
            ToJudge::Change(before, after) if is_other_call && has_same_status(&before, &after) => Ok(()),
            ToJudge::Change(before, after) => self.judge.change(&place, &before, &after, writer.as_deref()),
            ToJudge::Unjudged(gap) => {
                self.output().unjudged(&place, gap);
                Ok(())
            }
        };
        match judged {
            // A replayed write can leave something that is no pod.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
                self.output().error(&place, &format!("the pod cannot be read: {error}"))
            }
            judged => judged,
        }
    }
}

fn has_same_status(before: &str, after: &str) -> bool {
    let status =
        |json| serde_json::from_str::<serde_json::Value>(json).ok().map(|mut pod| pod["status"].take());
    status(before) == status(after)
}
