//! The webhook's metrics. No label holds a pod, namespace or user name.

use itertools::iproduct;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use strum::{EnumCount, IntoStaticStr, VariantArray, VariantNames};

use crate::{
    policy::{Action, Policy, Webhook},
    rules::Rule,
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
    /// It did not come by the secret path, so it was answered and not reported.
    UnknownCaller,
}

/// The `writer` label of a finding.
#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum WriterKind {
    Node,
    ControlPlane,
    ServiceAccount,
    User,
}

/// Handles to the metrics of `serve`, apart from those of its certificates.
pub struct Metrics {
    webhooks: [WebhookMetrics; 2],
    findings: Family<Labels<4>, Counter>,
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
    pub fn new(registry: &mut Registry, policy: &Policy) -> Self {
        register_policy(registry, policy);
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
        let webhooks = Webhook::BOTH.map(|webhook| {
            let webhook = ("webhook", webhook.name());
            WebhookMetrics {
                reviews: std::array::from_fn(|index| {
                    reviews.get_or_create_owned(&[webhook, ("outcome", Outcome::VARIANTS[index])])
                }),
                duration: durations.get_or_create_owned(&[webhook]),
            }
        });
        let metrics = Self {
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
        };
        // Each series starts at zero, so that `increase` sees the first finding of its kind.
        for (webhook, &rule) in iproduct!(Webhook::BOTH, Rule::ALL) {
            for (action, &writer) in iproduct!(policy.possible_actions(webhook, rule), WriterKind::VARIANTS) {
                metrics.findings(webhook, rule, action, writer);
            }
        }
        metrics
    }

    pub fn findings(&self, webhook: Webhook, rule: Rule, action: Action, writer: WriterKind) -> Counter {
        self.findings.get_or_create_owned(&[
            ("webhook", webhook.name()),
            ("rule", rule.name()),
            ("action", action.name()),
            ("writer", writer.into()),
        ])
    }

    pub fn count_review(&self, webhook: Webhook, outcome: Outcome) {
        self.webhooks[webhook as usize].reviews[outcome as usize].inc();
    }

    pub fn time_review(&self, webhook: Webhook, duration: std::time::Duration) {
        self.webhooks[webhook as usize].duration.observe(duration.as_secs_f64());
    }
}

fn register_policy(registry: &mut Registry, policy: &Policy) {
    let mode = constant("mode", policy.effective_mode(policy.mode));
    registry.register("mode", "The mode, which is audit if no rule is enforced", mode);
    let rules: Family<Labels<2>, Gauge> = register(registry, "rule", "What is done about each rule");
    for &rule in Rule::ALL {
        rules.get_or_create(&[("rule", rule.name()), ("setting", policy.setting_of(rule).into())]).set(1);
    }
    let namespaces: Gauge =
        register(registry, "enforced_namespaces", "How many namespaces are enforced, or 0 for all");
    namespaces.set(policy.enforced_namespaces.len() as i64);
}
