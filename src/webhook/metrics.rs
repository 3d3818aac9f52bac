//! The webhook's metrics. No label holds a pod, namespace or user name.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};
use strum::{EnumCount, VariantNames};

use crate::{
    policy::{Mode, Webhook},
    service::metrics::{Labels, constant, counters, register},
};

/// How a review was answered.
#[derive(Clone, Copy, EnumCount, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Allowed,
    Patched,
    Denied,
    Skipped,
    Unreadable,
    BadRequest,
}

/// Handles to the metrics of `serve`, apart from those of its certificates.
pub struct Metrics {
    webhooks: [WebhookMetrics; 2],
    pub findings: Family<Labels<4>, Counter>,
    pub handshake_failures: Family<Labels<1>, Counter>,
    pub connections_shed: Counter,
    pub events_dropped: Family<Labels<1>, Counter>,
    pub logs_dropped: Counter,
}

/// Resolved at start-up, so that a healthy review hashes no labels.
struct WebhookMetrics {
    reviews: [Counter; Outcome::COUNT],
    duration: Histogram,
}

impl Metrics {
    pub fn new(registry: &mut Registry, mode: Mode) -> Self {
        registry.register("mode", "The configured mode", constant("mode", mode));
        let reviews: Family<Labels<2>, Counter> =
            register(registry, "reviews", "Reviews answered; one write can take several");
        let durations = Family::<Labels<1>, Histogram, fn() -> Histogram>::new_with_constructor(|| {
            Histogram::new([0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0, 2.0])
        });
        registry.register(
            "review_duration_seconds",
            "From a review's headers to its answer",
            durations.clone(),
        );
        let webhooks = [Webhook::Mutate, Webhook::Validate].map(|webhook| {
            let webhook = ("webhook", webhook.name());
            WebhookMetrics {
                reviews: std::array::from_fn(|index| {
                    reviews.get_or_create_owned(&[webhook, ("outcome", Outcome::VARIANTS[index])])
                }),
                duration: durations.get_or_create_owned(&[webhook]),
            }
        });
        Self {
            webhooks,
            findings: register(registry, "findings", "Findings, repeats included"),
            handshake_failures: counters(
                registry,
                "tls_handshake_failures",
                "TLS handshakes that failed",
                "reason",
                ["closed", "timeout", "client_certificate", "refused_by_client", "other"],
            ),
            connections_shed: register(
                registry,
                "connections_shed",
                "Connections closed to stay within bounds",
            ),
            events_dropped: counters(
                registry,
                "events_dropped",
                "Events that were not created",
                "reason",
                ["queue_full", "api_error"],
            ),
            logs_dropped: register(
                registry,
                "logs_dropped",
                "Findings left out of the log by its rate limit",
            ),
        }
    }

    pub fn count_review(&self, webhook: Webhook, outcome: Outcome) {
        self.webhooks[webhook as usize].reviews[outcome as usize].inc();
    }

    pub fn time_review(&self, webhook: Webhook, duration: std::time::Duration) {
        self.webhooks[webhook as usize].duration.observe(duration.as_secs_f64());
    }
}
