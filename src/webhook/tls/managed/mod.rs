//! Certificates with no other component: one CA in a Secret, and a leaf in each replica's memory.
//!
//! Whatever brings a new CA (age, deletion, damage), the steps are the same and need no leader:
//! 1. It joins the old ones in `caBundle`.
//! 2. When the API servers have had time to see that, each replica signs a new leaf. The
//!    secret in the registrations' paths, which follows from the CA, changes at the same time.
//! 3. When the replicas have had time to do so, the old ones leave `caBundle`.

mod secret;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use kube::{Api, Client};

use super::{Authority, Certificate, Identity, ServerTls};
use crate::webhook::{CalledPath, Callers, Registered, Registration};

const BUNDLE_LIMIT: usize = 8;

pub struct Settings {
    pub secret: String,
    pub namespace: String,
    pub registration: String,
    /// Beside those that the registrations call.
    pub names: Vec<String>,
    pub ca_lifetime: Duration,
    pub leaf_lifetime: Duration,
}

/// All of these fit into the last third of a lifetime, however short.
impl Settings {
    fn poll(&self) -> Duration {
        Duration::from_secs(5).min(self.ca_lifetime / 40).min(self.leaf_lifetime / 20)
    }

    /// From step 1 to step 2.
    fn settling(&self) -> Duration {
        Duration::from_secs(30).min(self.ca_lifetime / 16)
    }

    /// From step 1 to step 3.
    fn overlap(&self) -> Duration {
        Duration::from_hours(1).min(self.ca_lifetime / 3)
    }
}

struct Manager {
    client: Client,
    settings: Settings,
    tls: Arc<ServerTls>,
    registered: Registered,
    callers: Arc<Callers>,
    names: Vec<String>,
    /// Signs this replica's leaf. It trails the Secret's CA during a rotation.
    signer: Option<Authority>,
    /// The served leaf, with the names in it.
    leaf: Option<(Certificate, Vec<String>)>,
    /// The Secret's CA, and since when every registration has trusted it.
    trusted: Option<(Certificate, Instant)>,
}

pub async fn run(
    client: Client,
    settings: Settings,
    tls: Arc<ServerTls>,
    callers: Arc<Callers>,
    registered: Registered,
) {
    let mut manager = Manager {
        client,
        settings,
        tls,
        registered,
        callers,
        names: Vec::new(),
        signer: None,
        leaf: None,
        trusted: None,
    };
    let mut last_failure = None;
    loop {
        let synced = manager.sync().await;
        // The leaf needs no API server, so it stays fresh through an outage.
        let renewed = manager.renew_leaf();
        manager.tls.report(synced.and(renewed), &mut last_failure);
        let pause = manager.settings.poll();
        tokio::time::sleep(if manager.leaf.is_some() { pause } else { pause.min(Duration::from_secs(1)) })
            .await;
    }
}

impl Manager {
    async fn sync(&mut self) -> anyhow::Result<()> {
        let Settings { secret, namespace, registration, ca_lifetime, .. } = &self.settings;
        // In this order, a patch made from an outdated Secret fails its precondition, and so cannot
        // remove a CA that another replica has just added.
        let registrations = Registration::read_all(&self.client, registration)
            .await
            .with_context(|| format!("cannot read the registrations named {registration}"))?;
        self.registered.observe(&registrations);
        let current =
            secret::authority(&Api::namespaced(self.client.clone(), namespace), secret, *ca_lifetime)
                .await
                .with_context(|| format!("cannot keep the CA in Secret {namespace}/{secret}"))?;
        self.names = self.names_for(&registrations);
        let secret = current.path_secret();
        self.callers.require_secret(secrets_in_use(&registrations, &secret));

        let in_overlap = current.certificate.age() < self.settings.overlap();
        for registration in &registrations {
            let bundles: Vec<_> =
                registration.ca_bundles().map(|pem| Certificate::all_in(pem).unwrap_or_default()).collect();
            let wanted = self.authorities_to_trust(&current.certificate, &bundles, in_overlap);
            let is_right = |bundle: &Vec<_>| {
                bundle.len() == wanted.len() && wanted.iter().all(|ca| bundle.contains(*ca))
            };
            let path_is_due = match registration.called_path() {
                CalledPath::Missing => !registration.hooks.is_empty(),
                CalledPath::Secret(called) => called != secret && self.has_settled(&current),
                CalledPath::Other => false,
            };
            if bundles.iter().all(is_right) && !path_is_due {
                continue;
            }
            let pem: String = wanted.iter().map(|ca| ca.to_pem()).collect();
            match registration.set_client_config(&self.client, &pem, path_is_due.then_some(&secret)).await {
                Ok(()) => {
                    tracing::info!(%registration, authorities = wanted.len(), new_path = path_is_due, "set caBundle")
                }
                Err(error) if error.is_conflict() => return Ok(()),
                Err(error) => {
                    return Err(error).with_context(|| format!("cannot set caBundle in {registration}"));
                }
            }
        }
        self.adopt(current, in_overlap);
        Ok(())
    }

    /// The Secret's CA, and from step 1 to step 3 those that a replica may still serve.
    fn authorities_to_trust<'a>(
        &'a self,
        current: &'a Certificate,
        bundles: &'a [Vec<Certificate>],
        in_overlap: bool,
    ) -> Vec<&'a Certificate> {
        let signer = self.signer.iter().map(|signer| &signer.certificate);
        let mut wanted = vec![current];
        for older in signer.chain(bundles.iter().flatten()).filter(|_| in_overlap) {
            if !wanted.contains(&older) && wanted.len() < BUNDLE_LIMIT {
                wanted.push(older);
            }
        }
        wanted
    }

    /// Whether every API server and every replica has had time to learn of this CA.
    fn has_settled(&self, current: &Authority) -> bool {
        self.trusted.as_ref().is_some_and(|(certificate, since)| {
            *certificate == current.certificate && since.elapsed() >= self.settings.settling()
        })
    }

    fn names_for(&self, registrations: &[Registration]) -> Vec<String> {
        let mut names = self.settings.names.clone();
        names.extend(registrations.iter().flat_map(Registration::hosts));
        if names.is_empty() {
            names.extend(super::development::LOCAL_NAMES.map(str::to_owned));
        }
        names.sort();
        names.dedup();
        names
    }

    /// Step 2, given a CA that every registration trusts.
    fn adopt(&mut self, current: Authority, in_overlap: bool) {
        self.trusted.take_if(|(certificate, _)| *certificate != current.certificate);
        self.trusted.get_or_insert_with(|| (current.certificate.clone(), Instant::now()));
        let settled = self.has_settled(&current);
        let switch = self.signer.as_ref().is_none_or(|signer| {
            let still_good = in_overlap && signer.certificate.not_after > jiff::Timestamp::now();
            signer.certificate != current.certificate && (settled || !still_good)
        });
        if switch {
            self.signer = Some(current);
            self.leaf = None;
        }
    }

    fn renew_leaf(&mut self) -> anyhow::Result<()> {
        let Some(signer) = &self.signer else { return Ok(()) };
        let is_good = self.leaf.as_ref().is_some_and(|(leaf, names)| {
            *names == self.names && (!leaf.is_due() || leaf.not_after == signer.certificate.not_after)
        });
        if !is_good {
            let pair = signer.issue(&self.names, self.settings.leaf_lifetime)?;
            let identity = Identity::from_pem(pair.certificate.as_bytes(), pair.key.as_bytes())?;
            self.tls.serve(&identity);
            self.leaf = Some((identity.leaf, self.names.clone()));
        }
        Ok(())
    }
}

/// The CA's own secret and those that the registrations still call. `None` if one calls without any.
fn secrets_in_use(registrations: &[Registration], current: &str) -> Option<Vec<String>> {
    let called = registrations.iter().map(|registration| match registration.called_path() {
        CalledPath::Missing => Some(current.to_owned()),
        CalledPath::Secret(secret) => Some(secret),
        CalledPath::Other => None,
    });
    called.chain([Some(current.to_owned())]).collect()
}
