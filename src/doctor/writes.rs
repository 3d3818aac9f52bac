//! Writes the canary's status, to prove that the API server calls the guard and obeys it.

use std::time::Duration;

use anyhow::Context;

use super::{
    Check, backstop,
    canary::{Answer, Canary},
    diagnosis::{self, Diagnosis},
};
use crate::webhook::Registration;

pub async fn examine(
    canary: &Canary,
    registrations: &[Registration],
    report: &mut impl FnMut(Check),
) -> anyhow::Result<()> {
    let mut answer = canary.write_phase("Failed", false).await?;
    if answer.refusal.is_none() {
        // A write that breaks no rule reaches both webhooks, since the backstop has nothing to deny.
        // A dry run passes admission like any write, and makes no Event.
        answer = canary.write_phase("Failed", true).await?;
    }
    if let Some(error) = answer.failed_call() {
        report(Check::Failed(error.to_owned(), diagnosis::of_failed_call(error)));
        return Ok(());
    } else if let Some(refusal) = &answer.refusal {
        report(Check::Failed(format!("cannot write the canary's status: {refusal}"), diagnosis::NO_RIGHTS));
        return Ok(());
    }
    for registration in registrations {
        let route = registration.kind.name();
        let Some(mode) = answer.mode_of(registration.kind) else {
            let (evidence, diagnosis) = probe(canary, registration).await?;
            report(Check::Failed(
                format!("the canary's write did not reach /{route}: {evidence}"),
                diagnosis,
            ));
            return Ok(());
        };
        report(Check::Passed(format!(
            "the API server reaches /{route}; the mode in {} is {mode}",
            canary.namespace
        )));
    }
    if let Some(limits) = answer.limits() {
        report(Check::Unsure(format!("the guard {limits}")));
    }
    if let Some(namespaces) = answer.opted_in_namespaces() {
        report(Check::Passed(format!("these namespaces have opted in to fail-if-interrupted: {namespaces}")));
    }
    let is_audited =
        registrations.iter().any(|registration| answer.mode_of(registration.kind) == Some("audit"));
    report(check_revival(&canary.write_phase("Running", true).await?, is_audited));
    Ok(())
}

fn check_revival(answer: &Answer, is_audited: bool) -> Check {
    let was = |outcome: &str| format!("Failed -> Running on the canary was {outcome}");
    if let Some(error) = answer.failed_call() {
        return Check::Failed(error.to_owned(), diagnosis::of_failed_call(error));
    }
    let is_only_audited = is_audited || answer.was_audited();
    match (&answer.refusal, answer.phase.as_deref()) {
        (Some(refusal), _) if !refusal.contains(backstop::DENIAL) => Check::Passed(was("denied")),
        (Some(_), _) if is_only_audited => Check::Failed(
            was("denied by the backstop, though the guard only audits it"),
            diagnosis::BACKSTOP_DIFFERS,
        ),
        (Some(_), _) => Check::Passed(was("denied by the backstop, which runs before /validate")),
        (None, Some("Failed")) => Check::Passed(was("repaired")),
        (None, _) if is_audited => Check::Passed(was("allowed, as audit mode says")),
        (None, _) => Check::Unsure(was(
            "allowed: your user is exempt, phase-reverted is not enforced, or reject mode lacks the validating webhook",
        )),
    }
}

/// Has the API server say why it does not reach a webhook.
async fn probe(canary: &Canary, registration: &Registration) -> anyhow::Result<(String, Diagnosis)> {
    let hook = registration.hooks.first().context("the registration has no webhook")?;
    if let Err(error) = canary.start_probe(hook).await {
        return Ok((format!("cannot register a probe to learn why: {error}"), diagnosis::UNKNOWN));
    }
    let mut verdict = ("the probe was not called".to_owned(), diagnosis::UNKNOWN);
    for _ in 0..20 {
        tokio::time::sleep(Duration::from_millis(250)).await;
        let answer = canary.write_phase("Failed", true).await?;
        if let Some(error) = answer.failed_call() {
            verdict = (error.to_owned(), diagnosis::of_failed_call(error));
            // A reset can overtake the TLS alert that names the cause, so try again for a better one.
            if verdict.1.cause != diagnosis::UNKNOWN.cause {
                break;
            }
        } else if answer.mode_of(registration.kind).is_some() {
            return Ok(("the API server skipped it".to_owned(), diagnosis::NOT_SELECTED));
        }
    }
    Ok(verdict)
}
