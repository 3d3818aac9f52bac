//! Checks an installation from the API server's side. A guard that is never reached looks quiet.

mod canary;
mod diagnosis;
mod parts;
mod recorder;
mod witness;

use std::{collections::BTreeSet, time::Duration};

use anyhow::Context;
use canary::Canary;
use diagnosis::Diagnosis;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{Api, Client, api::ListParams};

use crate::{
    service::{
        Signals,
        cluster::{self, call},
    },
    webhook::{Registration, tls::Certificate},
};

pub enum Check {
    Passed(String),
    Unsure(String),
    Failed(String, Diagnosis),
}

pub async fn examine(
    client: &Client,
    name: &str,
    namespace: &str,
    report: &mut impl FnMut(Check),
) -> anyhow::Result<()> {
    let mut registrations =
        Registration::read_all(client, name).await.context("cannot read the registrations")?;
    registrations.retain(|registration| !registration.hooks.is_empty());
    let has_other_parts = recorder::examine(client, report).await | witness::examine(client, report).await;
    if registrations.is_empty() && has_other_parts {
        report(Check::Unsure(format!("no webhook configuration is named {name}, so no write is guarded")));
        return Ok(());
    } else if registrations.is_empty() {
        report(Check::Failed(
            format!("no webhook configuration is named {name}"),
            diagnosis::NO_REGISTRATION,
        ));
        return Ok(());
    }
    registrations.iter().map(check_ca).for_each(&mut *report);
    let services: BTreeSet<_> = (registrations.iter().flat_map(|registration| &registration.hooks))
        .filter_map(|hook| hook.client_config.service.as_ref())
        .map(|service| (&service.namespace, &service.name))
        .collect();
    for (namespace, name) in services {
        report(check_endpoints(client, namespace, name).await);
    }

    // Caught before the canary exists, so that Ctrl-C cannot leave it behind.
    let mut signals = Signals::catch()?;
    let canary = Canary::new(client, namespace);
    let result = match canary.create().await {
        Ok(()) => tokio::select! {
            result = check_path(&canary, &registrations, report) => result,
            _ = signals.next() => Err(anyhow::anyhow!("interrupted")),
        },
        Err(error) => {
            report(Check::Failed(
                format!("cannot create the canary in {namespace}: {error}"),
                diagnosis::NO_RIGHTS,
            ));
            // A refusal made no pod, but a call that got no answer may have.
            if error.downcast_ref::<cluster::Error>().is_some_and(|error| error.code().is_some()) {
                return Ok(());
            }
            Ok(())
        }
    };
    canary.clean_up().await.into_iter().for_each(|left| report(Check::Failed(left, diagnosis::LEFT_BEHIND)));
    result
}

fn check_ca(registration: &Registration) -> Check {
    let expiry = |pem| Certificate::all_in(pem).ok()?.iter().map(|ca| ca.not_after).max();
    let needs_bundle = registration.hooks.iter().any(|hook| hook.client_config.service.is_some());
    match registration.ca_bundles().map(expiry).min().flatten() {
        Some(expiry) if expiry > jiff::Timestamp::now() => {
            Check::Passed(format!("{registration} has a CA that is valid until {expiry}"))
        }
        Some(expiry) => {
            Check::Failed(format!("the CA in {registration} expired at {expiry}"), diagnosis::NO_CA)
        }
        None if needs_bundle => {
            Check::Failed(format!("{registration} has no CA in caBundle"), diagnosis::NO_CA)
        }
        None => Check::Unsure(format!("{registration} has no CA in caBundle, so its URL needs a public one")),
    }
}

async fn check_endpoints(client: &Client, namespace: &str, name: &str) -> Check {
    let api = Api::<EndpointSlice>::namespaced(client.clone(), namespace);
    let slices =
        match call(api.list(&ListParams::default().labels(&format!("kubernetes.io/service-name={name}"))))
            .await
        {
            Ok(slices) => slices,
            Err(error) => {
                return Check::Unsure(format!(
                    "cannot list the endpoints of Service {namespace}/{name}: {error}"
                ));
            }
        };
    let ready = (slices.iter().flat_map(|slice| &slice.endpoints))
        .filter(|endpoint| {
            endpoint.conditions.as_ref().and_then(|conditions| conditions.ready).unwrap_or(true)
        })
        .count();
    match ready {
        0 => Check::Failed(format!("Service {namespace}/{name} has no ready endpoint"), diagnosis::NO_GUARD),
        _ => Check::Passed(format!("Service {namespace}/{name} has ready endpoints: {ready}")),
    }
}

async fn check_path(
    canary: &Canary,
    registrations: &[Registration],
    report: &mut impl FnMut(Check),
) -> anyhow::Result<()> {
    let mut answer = canary.write_phase("Failed", false).await?;
    if answer.refusal.is_none() {
        // A dry run passes admission like any write, and makes no Event.
        answer = canary.write_phase("Running", true).await?;
    } else if answer.failed_call().is_none() {
        let refusal = answer.refusal.unwrap_or_default();
        report(Check::Failed(format!("cannot write the canary's status: {refusal}"), diagnosis::NO_RIGHTS));
        return Ok(());
    }
    if let Some(error) = answer.failed_call() {
        report(Check::Failed(error.to_owned(), diagnosis::of_failed_call(error)));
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
    let is_audited =
        registrations.iter().any(|registration| answer.mode_of(registration.kind) == Some("audit"));
    report(match answer.phase.as_deref() {
        _ if answer.refusal.is_some() => Check::Passed("Failed -> Running on the canary was denied".to_owned()),
        Some("Failed") => Check::Passed("Failed -> Running on the canary was repaired".to_owned()),
        _ if is_audited => Check::Passed("Failed -> Running on the canary was allowed, as audit mode says".to_owned()),
        _ => Check::Unsure(
            "Failed -> Running on the canary was allowed: your user is exempt, phase-reverted is not enforced, \
             or reject mode lacks the validating webhook"
                .to_owned(),
        ),
    });
    Ok(())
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
