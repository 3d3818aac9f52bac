//! The served certificate, and the sources that keep it fresh.

mod authority;
mod certificate;
pub mod development;
pub mod files;
pub mod managed;

use std::sync::Arc;

use anyhow::Context;
use authority::{Authority, PemPair};
pub use certificate::Certificate;
use certificate::Identity;
use parking_lot::RwLock;
use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};
use rustls::{
    RootCertStore, ServerConfig,
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::{service::metrics::register, text::one_line};

/// The settings for the next handshake. Connections that are already open keep theirs.
pub struct ServerTls {
    state: RwLock<State>,
    expiry: Gauge,
    errors: Counter,
}

struct State {
    key: Option<Arc<CertifiedKey>>,
    clients: Arc<dyn ClientCertVerifier>,
    config: Option<Arc<ServerConfig>>,
}

impl ServerTls {
    /// With no certificate yet: one of the sources below supplies it.
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            state: RwLock::new(State {
                key: None,
                clients: WebPkiClientVerifier::no_client_auth(),
                config: None,
            }),
            expiry: register(
                registry,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate expires; 0 before there is one",
            ),
            errors: register(registry, "certificate_errors", "Failed attempts to reload or renew"),
        }
    }

    /// `None` until there is a certificate.
    pub fn config(&self) -> Option<Arc<ServerConfig>> {
        self.state.read().config.clone()
    }

    fn serve(&self, identity: &Identity) {
        self.update(|state| state.key = Some(identity.key.clone()));
        self.expiry.set(identity.leaf.not_after.as_second());
        tracing::info!(expires = %identity.leaf.not_after, "loaded a certificate");
    }

    fn admit_only(&self, client_ca: &[u8]) -> anyhow::Result<()> {
        let mut roots = RootCertStore::empty();
        for certificate in Certificate::all_in(client_ca)? {
            roots.add(certificate.der)?;
        }
        let clients = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider())
            .build()
            .context("it holds no usable CA")?;
        self.update(|state| state.clients = clients);
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.write();
        change(&mut state);
        state.config = state.key.clone().and_then(|key| {
            let mut config = ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .ok()?
                .with_client_cert_verifier(state.clients.clone())
                .with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
            // With one request at a time on a connection, the bound on connections bounds requests.
            config.alpn_protocols = vec![b"http/1.1".to_vec()];
            Some(Arc::new(config))
        });
    }

    /// Counts every failure of a source, and logs one when it differs from the `last`.
    fn report(&self, result: anyhow::Result<()>, last: &mut Option<String>) {
        let failure = result.err().map(|error| one_line(format_args!("{error:#}"), 1024));
        if let Some(error) = &failure {
            self.errors.inc();
            if failure != *last {
                tracing::error!(%error, "cannot refresh the certificate; the last good one stays in use");
            }
        }
        *last = failure;
    }
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
