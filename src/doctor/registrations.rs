//! Checks that the registrations which the guard's replicas wait for exist, and can be called.

use std::collections::BTreeSet;

use anyhow::bail;
use k8s_openapi::api::{apps::v1::Deployment, discovery::v1::EndpointSlice};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{Check, diagnosis, parts};
use crate::{
    api,
    policy::Webhook,
    service::cluster::call,
    webhook::{Registration, tls::Certificate},
};

/// The usual name, unless the only release in the cluster has another.
pub async fn find_name(client: &Client, deployments: &[Deployment]) -> anyhow::Result<String> {
    let mut names = Registration::names(client, parts::ALL).await.unwrap_or_default();
    names.extend(deployments.iter().filter(|each| is_guard(each)).map(ResourceExt::name_any));
    if names.len() > 1 && !names.contains(api::NAME) {
        bail!(
            "there are several guards; choose one with --registration: {}",
            Vec::from_iter(names).join(", ")
        );
    }
    Ok(names.pop_first().filter(|_| names.is_empty()).unwrap_or_else(|| api::NAME.to_owned()))
}

/// The webhooks that the guard of this name is deployed to serve.
pub fn expected(deployments: &[Deployment], name: &str) -> Vec<Webhook> {
    let Some(guard) = deployments.iter().find(|each| is_guard(each) && each.name_any() == name) else {
        return Vec::new();
    };
    let pod = guard.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
    let args =
        pod.iter().flat_map(|pod| &pod.containers).flat_map(|container| container.args.iter().flatten());
    let named = args.filter_map(|arg| arg.strip_prefix("--webhook=")).next_back();
    Webhook::BOTH
        .into_iter()
        .filter(|webhook| named.is_none_or(|names| names.contains(webhook.name())))
        .collect()
}

fn is_guard(deployment: &Deployment) -> bool {
    deployment.spec.as_ref().is_some_and(|spec| parts::is(&spec.template, "webhook"))
}

pub async fn examine(client: &Client, registrations: &[Registration], report: &mut impl FnMut(Check)) {
    registrations.iter().map(check_ca).for_each(&mut *report);
    let services: BTreeSet<_> = (registrations.iter().flat_map(|registration| &registration.hooks))
        .filter_map(|hook| hook.client_config.service.as_ref())
        .map(|service| (&service.namespace, &service.name))
        .collect();
    for (namespace, name) in services {
        report(check_endpoints(client, namespace, name).await);
    }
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
