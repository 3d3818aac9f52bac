//! What the recorder is asked to do, and which objects that takes.

use std::time::Duration;

use super::{ExitLabel, Lease};
use crate::api::labels;
use crate::service::{
    Resource,
    watch::{Query, Stage},
};

/// Pods matter most. A record that was made without its Events is completed when they come.
const EVIDENCE_PATIENCE: Duration = Duration::from_secs(10);

/// The flags of `record`, which describe them.
pub struct Settings {
    pub retention: Duration,
    pub max_records: usize,
    pub namespaces: Vec<String>,
    pub excluded_namespaces: Vec<String>,
    pub selector: Option<String>,
    pub failures_only: bool,
    pub lines_only: bool,
    pub every_exit: bool,
    pub exit_labels: Vec<ExitLabel>,
    pub max_exit_series: usize,
    pub lease: Option<Lease>,
}

impl Settings {
    /// Whether this namespace's pods are recorded, and its records are this recorder's to delete.
    pub(super) fn covers(&self, namespace: &str) -> bool {
        let is_in = |names: &[String]| names.iter().any(|name| name == namespace);
        (self.namespaces.is_empty() || is_in(&self.namespaces)) && !is_in(&self.excluded_namespaces)
    }

    /// Records, then Events and Jobs, then pods: each is read in the light of those before.
    pub(super) fn stages(&self) -> Vec<Stage> {
        let namespace = match &self.namespaces[..] {
            [only] => Some(&**only),
            _ => None,
        };
        // A record has its pod's labels, so the selector also says which records are this recorder's.
        let of_records = self.selector.as_deref().map(labels::on_record);
        let records = Query { labels: of_records, ..Query::new(Resource::PodExits, namespace) };
        let pods = Query { labels: self.selector.clone(), ..Query::new(Resource::Pods, namespace) };
        let records = if self.lines_only { Vec::new() } else { vec![records] };
        let evidence = vec![Query::events(namespace, None), Query::new(Resource::Jobs, namespace)];
        vec![
            Stage { queries: records, patience: None },
            Stage { queries: evidence, patience: Some(EVIDENCE_PATIENCE) },
            Stage { queries: vec![pods], patience: None },
        ]
    }
}
