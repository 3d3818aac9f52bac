//! What would the guard have done? The rules, applied to what users already have.

mod history;
mod output;

use std::{
    io::{self, Read},
    sync::Arc,
};

use history::{History, Previous};
use output::Found;
pub use output::{Format, Output, Place};
use parking_lot::Mutex;

use crate::{
    api::Certainty,
    pod::{ContainerKind, State, Status, StoredPod},
    policy::{Action, Policy, Webhook},
    rules::Rule,
    saved::{self, Document, Record, Sighting},
    text::one_line,
    webhook::admission::{Review, Subject},
};

pub struct Checker {
    policy: Policy,
    history: History,
    /// Shared, so that Ctrl-C on a live watch can still print the summary.
    output: Arc<Mutex<Output>>,
    complained_of_audit_level: bool,
}

enum Failure {
    Input(String),
    Output(io::Error),
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Input(format!("the pod cannot be read: {error}"))
    }
}

impl Checker {
    pub fn new(policy: Policy, output: Arc<Mutex<Output>>) -> Self {
        Self { policy, history: History::default(), output, complained_of_audit_level: false }
    }

    /// Pods carry over from one input to the next, so a before and an after can be two files.
    pub fn check(&mut self, file: &str, input: impl Read) -> io::Result<()> {
        let mut is_empty = true;
        saved::read(input, |Record { line, listed, json }| {
            is_empty = false;
            let place = Place { file, line: Some(line) };
            match json.map_err(Failure::Input).and_then(|json| self.record(place, &json, listed)) {
                Ok(()) => Ok(()),
                // A parser counts lines from the start of what it was given.
                Err(Failure::Input(cause)) if cause.contains(" at line ") => {
                    self.output.lock().error(place, &format!("{cause} of this record"))
                }
                Err(Failure::Input(cause)) => self.output.lock().error(place, &cause),
                Err(Failure::Output(error)) => Err(error),
            }
        })?;
        if is_empty { Err(io::Error::other("there is nothing in it to check")) } else { Ok(()) }
    }

    fn record(&mut self, place: Place, json: &[u8], listed: bool) -> Result<(), Failure> {
        let json =
            str::from_utf8(json).map_err(|_| Failure::Input("it is not UTF-8 or UTF-16".to_owned()))?;
        match Document::detect(json).map_err(Failure::Input)? {
            Document::Review => self.review(place, json)?,
            Document::Pod(sighting) if listed && !sighting.maybe_out_of_order => {
                self.missing_exits(place, &serde_json::from_str(sighting.pod)?)?;
            }
            Document::Pod(sighting) => self.sighting(place, sighting)?,
            Document::AuditWithoutBody if !self.complained_of_audit_level => {
                self.complained_of_audit_level = true;
                let cause = "status writes are logged without their response; set the audit level for pods and pods/status to RequestResponse";
                return Err(Failure::Input(cause.to_owned()));
            }
            Document::Other { kind, .. } => {
                return Err(Failure::Input(format!(
                    "it is a {kind}, not a review, a pod, a watch event or an audit event"
                )));
            }
            Document::AuditWithoutBody | Document::Irrelevant => return Ok(()),
        }
        self.output.lock().summary.records += 1;
        Ok(())
    }

    fn review(&self, place: Place, json: &str) -> Result<(), Failure> {
        let review = Review::decode(json.as_bytes()).map_err(|error| Failure::Input(error.to_string()))?;
        match review.subject {
            Subject::StatusWrite(write) => {
                self.judge(place, &write.stored, &write.incoming.status, &write.writer)
            }
            Subject::Other => Ok(()),
            Subject::Unreadable(cause) => Err(Failure::Input(format!("the pod cannot be read: {cause}"))),
        }
    }

    fn sighting(&mut self, place: Place, sighting: Sighting) -> Result<(), Failure> {
        let pod: StoredPod = serde_json::from_str(sighting.pod)?;
        match self.history.replace(&sighting, &pod.metadata)? {
            Previous::Superseded => Ok(()),
            Previous::None => self.missing_exits(place, &pod),
            Previous::Pod(stored) => {
                let writer = sighting.writer.unwrap_or_default();
                self.judge(place, &serde_json::from_str(&stored)?, &pod.status, &writer)
            }
        }
    }

    fn judge(
        &self,
        place: Place,
        stored: &StoredPod,
        incoming: &Status,
        writer: &str,
    ) -> Result<(), Failure> {
        let mut output = self.output.lock();
        output.summary.writes += 1;
        if self.policy.exempts(stored, writer) {
            return Ok(());
        }
        for verdict in self.policy.verdicts(Webhook::Mutate, stored, incoming) {
            let finding = &verdict.finding;
            let found = Found {
                place,
                namespace: &stored.metadata.namespace,
                pod: &stored.metadata.name,
                container: finding.container,
                writer: Some(writer).filter(|writer| !writer.is_empty()),
                rule: finding.rule.name(),
                action: match verdict.action {
                    Action::Repaired => "repair",
                    Action::Deferred | Action::Denied => "deny",
                    Action::Audited | Action::Warned => "audit",
                    Action::Noted => "note",
                },
                stored: &finding.stored,
                sent: Some(&finding.sent),
                kept: (verdict.action != Action::Noted).then_some(&finding.kept),
            };
            output.finding(&found).map_err(Failure::Output)?;
        }
        Ok(())
    }

    /// With no earlier state to compare, all that shows is a finished pod's missing exit codes.
    fn missing_exits(&self, place: Place, pod: &StoredPod) -> Result<(), Failure> {
        if !pod.status.is_finished() || !self.policy.reported.contains(Rule::ExitUnknown) {
            return Ok(());
        }
        let has_code = |state: &State| state.exit().is_some_and(|exit| exit.certainty() > Certainty::Unknown);
        // After an init container fails the others never start, so they have no code to miss.
        let mut init_states = pod.status.containers(ContainerKind::Init).iter().map(|entry| &entry.state);
        let init_failed =
            init_states.any(|state| state.exit().is_some_and(|exit| exit.is_real() && exit.code != 0));
        for kind in ContainerKind::ALL {
            for container in pod.spec.containers(kind) {
                let entry = pod.status.containers(kind).iter().find(|entry| entry.name == container.name);
                let stored = match entry.map(|entry| &entry.state) {
                    Some(state) if has_code(state) => continue,
                    Some(State::Waiting(waiting)) if init_failed && waiting.reason == "PodInitializing" => {
                        continue;
                    }
                    Some(state) => one_line(state, 80),
                    None => "no entry".to_owned(),
                };
                let found = Found {
                    place,
                    namespace: &pod.metadata.namespace,
                    pod: &pod.metadata.name,
                    container: Some(&container.name),
                    writer: None,
                    rule: Rule::ExitUnknown.name(),
                    action: "note",
                    stored: &stored,
                    sent: None,
                    kept: None,
                };
                self.output.lock().finding(&found).map_err(Failure::Output)?;
            }
        }
        Ok(())
    }
}
