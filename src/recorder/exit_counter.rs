//! `container_exits_total`, whose labels can come from pods, and whose series are therefore capped.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use crate::{
    api::labels,
    ending::{Termination, Update},
    service::metrics::register,
};

/// A provider can make up any other.
const REASONS: [&str; 5] = ["Completed", "Error", "OOMKilled", "StartError", "ContainerCannotRun"];
const OTHER_REASON: &str = "Other";
const NOT_SEEN: (&str, &str) = ("Unknown", "unknown");

/// A label that the user can ask for.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ExitLabel {
    Namespace,
    Owner,
    Container,
}

type Series = Vec<(&'static str, String)>;

pub struct ExitCounter {
    family: Family<Series, Counter>,
    labels: Vec<ExitLabel>,
    /// How many more series may have `labels`. What does not fit is counted without them.
    room: AtomicUsize,
}

impl ExitCounter {
    pub fn new(registry: &mut Registry, labels: Vec<ExitLabel>, max_series: usize) -> Self {
        let help = "Runs of containers that have ended, by reason and class of exit code";
        let family: Family<Series, Counter> = register(registry, "container_exits", help);
        let reasons = REASONS.into_iter().chain([OTHER_REASON]);
        let all = reasons.flat_map(|reason| ["success", "error", "signal"].map(|class| (reason, class)));
        // From zero, so that `increase` sees the first.
        all.chain([NOT_SEEN]).for_each(|kind| drop(family.get_or_create(&plain(kind))));
        Self { room: max_series.into(), family, labels }
    }

    pub fn count(&self, update: &Update, termination: &Termination) {
        let kind = termination.run.as_ref().map_or(NOT_SEEN, |run| {
            let reason = REASONS.into_iter().find(|reason| run.reason.as_deref() == Some(reason));
            let class = match run.exit_code {
                0 => "success",
                129..=192 => "signal",
                _ => "error",
            };
            (reason.unwrap_or(OTHER_REASON), class)
        });
        let mut series = plain(kind);
        for label in <ExitLabel as clap::ValueEnum>::value_variants()
            .iter()
            .filter(|label| self.labels.contains(label))
        {
            let value = match label {
                ExitLabel::Namespace => update.key.namespace(),
                // A Job's or a ReplicaSet's own name would make a new series for each run or rollout.
                ExitLabel::Owner => {
                    update.ending.spec().workload.as_ref().map_or("", |workload| &workload.name)
                }
                ExitLabel::Container => &termination.container,
            };
            series.push((label.into(), labels::value(value).unwrap_or_default().to_owned()));
        }
        let fits = self.family.get(&series).is_some()
            || self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(1)).is_ok();
        self.family.get_or_create(&if fits { series } else { plain(kind) }).inc_by(termination.count.into());
    }
}

fn plain((reason, class): (&str, &str)) -> Series {
    vec![("reason", reason.to_owned()), ("class", class.to_owned())]
}
