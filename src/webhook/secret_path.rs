//! Keeps a secret at the end of the path in each registration, which few may read.
//!
//! The hard case is an upgrade from a release that answers only `/mutate` and `/validate`. While
//! one of its replicas serves, a secret path would fail every call to it. So a plain path that is
//! in use stays until the rollout is over. A rollback takes the annotation away, and the replicas
//! that are about to leave then let the plain path be.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client};

use super::{
    Callers,
    registration::{CalledPath, Registration},
};
use crate::service::cluster::call;

pub struct SecretPath {
    client: Client,
    callers: Arc<Callers>,
    /// The guard's own Deployment, as a namespace and a name.
    deployment: (String, String),
    /// How long replicas take to learn a new secret, or to leave.
    settling: Duration,
    /// The secret that follows from the CA, and since when.
    current: Option<(String, Instant)>,
    no_rollout_since: Option<Instant>,
}

impl SecretPath {
    pub fn new(
        client: Client,
        callers: Arc<Callers>,
        deployment: (String, String),
        settling: Duration,
    ) -> Self {
        Self { client, callers, deployment, settling, current: None, no_rollout_since: None }
    }

    /// Puts `secret` in the registrations where the time has come, and believes what they then call.
    pub async fn sync(&mut self, registrations: &mut [Registration], secret: &str) -> anyhow::Result<()> {
        self.current.take_if(|(current, _)| current != secret);
        let (_, since) = self.current.get_or_insert_with(|| (secret.to_owned(), Instant::now()));
        let is_known_to_all = since.elapsed() >= self.settling;
        let has_no_older_replica = self.has_no_older_replica(registrations).await;

        // The API server may go on calling a path for a moment after it has been replaced.
        let mut secrets = vec![secret.to_owned()];
        let mut has_plain_path = false;
        let mut result = Ok(());
        for registration in registrations {
            let path = registration.called_path();
            let is_due = match &path {
                CalledPath::Missing => true,
                CalledPath::Plain => has_no_older_replica || !registration.has_ca_bundle(),
                CalledPath::Secret(called) => called != secret && is_known_to_all,
                CalledPath::Other => false,
            };
            if is_due && registration.asks_for_secret_path() {
                result = result.and(self.set(registration, secret).await);
            }
            if let CalledPath::Secret(called) = path {
                secrets.push(called);
            }
            has_plain_path |= matches!(registration.called_path(), CalledPath::Plain | CalledPath::Other);
            result = result.and(self.release(registration).await);
        }
        if has_plain_path {
            self.callers.believe_anyone();
        } else {
            self.callers.believe_only(secrets);
        }
        result
    }

    async fn set(&self, registration: &mut Registration, secret: &str) -> anyhow::Result<()> {
        match registration.set_secret_path(&self.client, secret).await {
            Ok(()) => tracing::info!(%registration, "set the secret path"),
            // Another replica was first, and it has the same secret.
            Err(error) if error.is_conflict() => {}
            Err(error) => {
                return Err(error).with_context(|| format!("cannot set the path in {registration}"));
            }
        }
        Ok(())
    }

    async fn release(&self, registration: &mut Registration) -> anyhow::Result<()> {
        match registration.release_path(&self.client).await {
            Err(error) if !error.is_conflict() => {
                Err(error).with_context(|| format!("cannot update the managedFields of {registration}"))
            }
            _ => Ok(()),
        }
    }

    async fn has_no_older_replica(&mut self, registrations: &[Registration]) -> bool {
        let is_waiting = (registrations.iter())
            .any(|each| each.asks_for_secret_path() && each.called_path() == CalledPath::Plain);
        if !is_waiting || self.is_rolling_out().await {
            self.no_rollout_since = None;
            return false;
        }
        self.no_rollout_since.get_or_insert_with(Instant::now).elapsed() >= self.settling
    }

    async fn is_rolling_out(&self) -> bool {
        let (namespace, name) = &self.deployment;
        match call(Api::<Deployment>::namespaced(self.client.clone(), namespace).get(name)).await {
            Ok(deployment) => {
                let status = deployment.status.unwrap_or_default();
                status.replicas > status.updated_replicas
                    || status
                        .observed_generation
                        .is_some_and(|seen| Some(seen) < deployment.metadata.generation)
            }
            // A guard outside the cluster has no Deployment, and may have no right to look for one.
            Err(error) => !matches!(error.code(), Some(403 | 404)),
        }
    }
}
