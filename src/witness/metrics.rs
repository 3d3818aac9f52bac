//! The witness's metrics. Their names and labels are public interface.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use strum::{Display, IntoStaticStr, VariantNames};

use crate::service::metrics::{Labels, counters, register};

/// Why an exit was not stated.
#[derive(Clone, Copy, Display, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Loss {
    /// The runtime did not know the code either.
    NotReal,
    /// The API server refused, or was down, for five minutes.
    Refused,
    NamespaceDeleted,
    QueueFull,
    TooLarge,
    /// The pod, or the evidence that it already has.
    Unreadable,
}

pub struct Metrics {
    pub exits: Counter,
    pub written: Family<Labels<1>, Counter>,
    dropped: Family<Labels<1>, Counter>,
    pub api_errors: Counter,
    pub connected: Gauge,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            exits: register(registry, "witness_exits", "Exits seen at the container runtime"),
            written: counters(
                registry,
                "witness_evidence",
                "Evidence written",
                "form",
                ["condition", "event"],
            ),
            dropped: counters(
                registry,
                "witness_dropped",
                "Exits that could not be stated",
                "reason",
                Loss::VARIANTS.iter().copied(),
            ),
            api_errors: register(registry, "witness_api_errors", "Failed calls to the API server"),
            connected: register(registry, "witness_connected", "Whether the container runtime answers"),
        }
    }

    pub fn dropped(&self, reason: Loss) {
        self.dropped.get_or_create(&[("reason", reason.into())]).inc();
    }
}
