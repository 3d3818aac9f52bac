//! Notices a registration that is gone. The API server then never calls, and the guard looks quiet.

use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::Registration;
use crate::{
    policy::Webhook,
    service::metrics::{Labels, register},
};

pub struct Registered {
    /// The webhooks that should have a registration, and whether each had one when last read.
    expected: Vec<(Webhook, bool)>,
    gauge: Family<Labels<1>, Gauge>,
}

impl Registered {
    pub fn new(registry: &mut Registry, expected: &[Webhook]) -> Self {
        Self {
            expected: expected.iter().map(|&webhook| (webhook, true)).collect(),
            gauge: register(registry, "registered", "Whether a webhook's registration exists"),
        }
    }

    pub fn observe(&mut self, registrations: &[Registration]) {
        for (webhook, existed) in &mut self.expected {
            let exists = registrations.iter().any(|each| each.kind == *webhook && !each.hooks.is_empty());
            let webhook = webhook.name();
            self.gauge.get_or_create(&[("webhook", webhook)]).set(exists.into());
            match (*existed, exists) {
                (true, false) => {
                    tracing::warn!(webhook, "the registration is missing, so no write comes here")
                }
                (false, true) => tracing::info!(webhook, "the registration is back"),
                _ => {}
            }
            *existed = exists;
        }
    }
}
