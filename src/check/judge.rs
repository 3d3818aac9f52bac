//! Applies the policy to a write, or to a pod that is seen once, and reports the result.

use std::io;

use super::{
    output::{Found, Gap, Output, Place},
    replay::mark_deleting,
};
use crate::{
    api::{Correction, corrections::Parsed},
    pod::{ContainerKind, Rank, Sent, State, StoredPod},
    policy::{Action, Policy, Webhook},
    rules::Rule,
    text::one_line,
};

pub struct Judge {
    pub policy: Policy,
    pub output: Output,
}

impl Judge {
    pub fn write(&mut self, place: &Place, stored: &StoredPod, sent: Sent, writer: &str) -> io::Result<()> {
        if self.policy.exempts(stored, writer) {
            self.output.summary.skipped += 1;
            return Ok(());
        }
        self.output.summary.writes += 1;
        for verdict in self.policy.verdicts(Webhook::Mutate, stored, sent) {
            let finding = &verdict.finding;
            self.output.finding(&Found {
                container: finding.container,
                writer: Some(writer).filter(|writer| !writer.is_empty()),
                rule: finding.rule.name(),
                action: match verdict.action {
                    Action::Repaired => "repair",
                    Action::Deferred | Action::Denied => "deny",
                    Action::Audited | Action::Warned => "audit",
                    Action::Noted => "note",
                },
                stored: Some(&finding.stored),
                sent: Some(&finding.sent),
                kept: (verdict.action != Action::Noted).then_some(&finding.kept),
                ..Found::about(place, &stored.metadata)
            })?;
        }
        Ok(())
    }

    /// Two states of a pod. `writer` is known only where an audit log says that one write is between.
    pub fn change(
        &mut self,
        place: &Place,
        before: &str,
        after: &str,
        writer: Option<&str>,
    ) -> io::Result<()> {
        let (stored, later): (StoredPod, StoredPod) =
            (serde_json::from_str(before)?, serde_json::from_str(after)?);
        self.corrections(place, &later, &carried(&stored))?;
        let sent = Sent { status: &later.status, metadata: &later.metadata };
        // No status write deletes a pod, so there were two changes, and their order is not known.
        if later.metadata.is_deleting()
            && !stored.metadata.is_deleting()
            && !self.policy.exempts(&stored, writer.unwrap_or_default())
        {
            let mut deleting = serde_json::from_str(before)?;
            mark_deleting(&mut deleting);
            let deleting = deleting.to_string();
            let deleting: StoredPod = serde_json::from_str(&deleting)?;
            let rules = |pod| {
                self.policy
                    .verdicts(Webhook::Mutate, pod, sent)
                    .iter()
                    .map(|verdict| verdict.finding.rule)
                    // It is no fault of the write, so a doubt about it leaves the write judged.
                    .filter(|&rule| rule != Rule::SuccessInterrupted)
                    .collect::<Vec<_>>()
            };
            if let Some(writer) = writer {
                return self.write(place, &deleting, sent, writer);
            } else if rules(&stored) != rules(&deleting) {
                self.output.unjudged(place, Gap::DeletionBetween);
                if rules(&stored).is_empty() {
                    return Ok(());
                }
            }
        }
        self.write(place, &stored, sent, writer.unwrap_or_default())
    }

    /// With no earlier state to compare, all that shows is what a pod lacks and what it carries.
    pub fn first_sight(&mut self, place: &Place, json: &str) -> io::Result<()> {
        let pod: StoredPod = serde_json::from_str(json)?;
        self.corrections(place, &pod, &[])?;
        if self.policy.exempts(&pod, "") {
            self.output.summary.skipped += 1;
            return Ok(());
        }
        self.missing_exits(place, &pod)
    }

    fn corrections(&mut self, place: &Place, pod: &StoredPod, reported: &[Correction]) -> io::Result<()> {
        carried(pod).iter().filter(|entry| !reported.contains(entry)).try_for_each(|entry| {
            self.output.correction(&Found {
                container: entry.container.as_deref(),
                writer: entry.writer.as_deref(),
                rule: &entry.rule,
                action: "already repaired",
                sent: entry.sent.as_deref(),
                kept: entry.kept.as_deref(),
                ..Found::about(place, &pod.metadata)
            })
        })
    }

    fn missing_exits(&mut self, place: &Place, pod: &StoredPod) -> io::Result<()> {
        if !pod.status.is_finished() || !self.policy.reported.contains(Rule::ExitUnknown) {
            return Ok(());
        }
        let has_code = |state: &State| state.exit().is_some_and(|exit| exit.rank() > Rank::Placeholder);
        // After an init container fails the others never start, so they have no code to miss.
        let mut init_states = pod.status.containers(ContainerKind::Init).iter().map(|entry| &entry.state);
        let init_failed =
            init_states.any(|state| state.exit().is_some_and(|exit| exit.is_real() && exit.code != 0));
        for kind in ContainerKind::ALL {
            for container in pod.spec.containers(kind) {
                let entry = pod.status.containers(kind).iter().find(|entry| entry.name == container.name);
                let is_made_up = entry.is_some_and(|entry| entry.has_made_up_success(pod.status.phase));
                let stored = match entry.map(|entry| &entry.state) {
                    Some(state) if has_code(state) && !is_made_up => continue,
                    Some(State::Waiting(waiting)) if init_failed && waiting.reason == "PodInitializing" => {
                        continue;
                    }
                    Some(state) => one_line(state, 80),
                    None => "no entry".to_owned(),
                };
                self.output.finding(&Found {
                    container: Some(&container.name),
                    rule: Rule::ExitUnknown.name(),
                    stored: Some(&stored),
                    ..Found::about(place, &pod.metadata)
                })?;
            }
        }
        Ok(())
    }
}

fn carried(pod: &StoredPod) -> Vec<Correction> {
    Parsed::from(pod.metadata.annotations.corrections.as_deref())
        .current()
        .map(|value| value.corrections)
        .unwrap_or_default()
}
