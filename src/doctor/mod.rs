//! Checks an installation from the API server's side. A guard that is never reached looks quiet.

mod backstop;
mod canary;
mod diagnosis;
mod parts;
mod recorder;
mod registrations;
mod witness;
mod writes;

use anyhow::Context;
use canary::Canary;
use diagnosis::Diagnosis;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client, api::ListParams};

use crate::{
    policy::Webhook,
    service::{
        Signals,
        cluster::{self, call},
    },
    webhook::Registration,
};

pub enum Check {
    Passed(String),
    Unsure(String),
    Failed(String, Diagnosis),
}

pub async fn examine(
    client: &Client,
    name: Option<String>,
    canary_namespace: &str,
    report: &mut impl FnMut(Check),
) -> anyhow::Result<()> {
    let listed =
        call(Api::<Deployment>::all(client.clone()).list(&ListParams::default().labels(parts::ALL))).await;
    let deployments = listed.as_ref().map_or(&[][..], |list| &list.items);
    let is_named = name.is_some();
    let name = match name {
        Some(name) => name,
        None => registrations::find_name(client, deployments).await?,
    };
    let mut found = Registration::read_all(client, &name).await.context("cannot read the registrations")?;
    found.retain(|registration| !registration.hooks.is_empty());
    if let Err(error) = &listed {
        report(Check::Unsure(format!("cannot look for the guard's replicas or a recorder: {error}")));
    }

    let has_recorder = recorder::examine(client, deployments, report).await;
    let has_witness = witness::examine(client, report).await;
    let exists = |webhook: Webhook| found.iter().any(|registration| registration.kind == webhook);
    backstop::examine(client, exists(Webhook::Mutate), report).await;
    let expected = registrations::expected(deployments, &name);
    for webhook in expected.iter().filter(|webhook| !exists(**webhook)) {
        let what = format!("the guard {name} is deployed, but its /{} has no registration", webhook.name());
        report(Check::Failed(what, diagnosis::REGISTRATION_DELETED));
    }
    if !found.is_empty() {
        registrations::examine(client, &found, report).await;
        return with_canary(client, &found, canary_namespace, report).await;
    }
    let what = format!("no webhook configuration is named {name}");
    // The recorder and the witness may be installed without the guard.
    if expected.is_empty() && (has_recorder || has_witness) && !is_named {
        report(Check::Unsure(format!("{what}, so no write is guarded")));
    } else if expected.is_empty() {
        report(Check::Failed(what, diagnosis::NO_REGISTRATION));
    }
    Ok(())
}

async fn with_canary(
    client: &Client,
    registrations: &[Registration],
    namespace: &str,
    report: &mut impl FnMut(Check),
) -> anyhow::Result<()> {
    // Caught before the canary exists, so that Ctrl-C cannot leave it behind.
    let mut signals = Signals::catch()?;
    let canary = Canary::new(client, namespace);
    let result = match canary.create().await {
        Ok(()) => tokio::select! {
            result = writes::examine(&canary, registrations, report) => result,
            _ = signals.next() => Err(anyhow::anyhow!("interrupted")),
        },
        Err(error) => {
            let what = format!("cannot create the canary in {namespace}: {error}");
            report(Check::Failed(what, diagnosis::NO_RIGHTS));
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
