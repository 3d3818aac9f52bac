//! The recorder's JSON lines and metrics. Both are public interface.

use std::io::Write;

use kube::ResourceExt;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::api::{Cause, PodExit};
use crate::service::metrics::{Labels, counters, register};

pub struct Output {
    exits: Family<Labels<1>, Counter>,
    pub errors: Family<Labels<1>, Counter>,
    pub kept: Gauge,
    pub backlog: Gauge,
}

impl Output {
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            exits: counters(
                registry,
                "pod_exits",
                "Pods recorded, by their cause at that time",
                "cause",
                Cause::NAMES,
            ),
            errors: counters(
                registry,
                "recorder_errors",
                "Failed calls",
                "operation",
                ["watch", "write", "delete"],
            ),
            kept: register(registry, "recorder_records", "Records within the limits"),
            backlog: register(registry, "recorder_backlog", "Records waiting to be written"),
        }
    }

    pub fn count(&self, record: &PodExit) {
        self.exits.get_or_create(&[("cause", record.spec.cause.name())]).inc();
    }

    /// The same object as the resource, without the API server's bookkeeping.
    pub fn print(&self, record: &PodExit) -> std::io::Result<()> {
        let mut line = PodExit::new(&record.name_any(), record.spec.clone());
        (line.metadata.namespace, line.metadata.labels) =
            (record.namespace(), record.metadata.labels.clone());
        writeln!(std::io::stdout(), "{}", serde_json::to_string(&line)?)
    }
}
