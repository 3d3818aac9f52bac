//! The recorder's metrics. Their names and labels are public interface.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use strum::{Display, IntoStaticStr, VariantNames};

use super::{Settings, exit_counter::ExitCounter};
use crate::{
    api::{Cause, JobOutcome, Outcome},
    service::{
        Resource,
        metrics::{Labels, counters, register},
    },
};

/// A kind of call to the API server.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr, strum::VariantArray, VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Watch,
    Write,
    Delete,
}

/// Why a record or a line was given up.
#[derive(Clone, Copy, Display, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Loss {
    /// The API server refused the record until its pod was gone.
    Refused,
    NamespaceDeleted,
    BacklogFull,
    /// Nobody read standard output, and this was a line.
    OutputFull,
    /// Too many Events waited for their pods, and these could have explained the end of one.
    EventsFull,
}

pub struct Metrics {
    pub pod_exits: Family<Labels<1>, Counter>,
    pub job_outcomes: Family<Labels<1>, Counter>,
    pub container_exits: ExitCounter,
    pub errors: Family<Labels<1>, Counter>,
    pub failing: Family<Labels<1>, Gauge>,
    pub dropped: Family<Labels<1>, Counter>,
    pub evicted: Family<Labels<1>, Counter>,
    pub unreadable: Family<Labels<1>, Counter>,
    pub gaps: Counter,
    pub records: Gauge,
    pub backlog: Gauge,
}

impl Metrics {
    pub fn new(registry: &mut Registry, settings: &Settings) -> Self {
        let mut counters = |name, help, label, values: &[&'static str]| {
            counters(registry, name, help, label, values.iter().copied())
        };
        Self {
            pod_exits: counters(
                "pod_exits",
                "Pods recorded, by their cause at that time",
                "cause",
                Cause::VARIANTS,
            ),
            job_outcomes: counters(
                "job_outcomes",
                "Jobs that have ended, by what became of their work",
                "outcome",
                JobOutcome::VARIANTS,
            ),
            errors: counters("recorder_errors", "Failed calls", "operation", Operation::VARIANTS),
            dropped: counters(
                "recorder_dropped",
                "Records, lines and Events that were given up",
                "reason",
                Loss::VARIANTS,
            ),
            evicted: counters(
                "recorder_evicted",
                "Records that went before their retention, to stay within --max-records",
                "result",
                Outcome::VARIANTS,
            ),
            unreadable: counters(
                "recorder_unreadable",
                "Objects that were skipped",
                "resource",
                &[Resource::Pods, Resource::Events, Resource::Jobs, Resource::PodExits].map(Resource::plural),
            ),
            container_exits: ExitCounter::new(
                registry,
                settings.exit_labels.clone(),
                settings.max_exit_series,
            ),
            failing: register(
                registry,
                "recorder_failing",
                "Watches and namespaces whose calls have failed for 10 s",
            ),
            gaps: register(registry, "recorder_gaps", "Times at which pods may have been missed"),
            records: register(registry, "recorder_records", "Records within the limits"),
            backlog: register(registry, "recorder_backlog", "Records waiting to be written"),
        }
    }
}
