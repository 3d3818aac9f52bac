//! What the recorder is asked to do, and which objects that takes.

use std::time::Duration;

use super::{ExitLabel, Lease};
use crate::{
    api::labels,
    service::{Resource, watch::Query},
};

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

    pub(super) fn pods(&self) -> Query {
        Query { labels: self.selector.clone(), ..Query::new(Resource::Pods, self.only_namespace()) }
    }

    /// The Events, Jobs and records in whose light pods are read.
    pub(super) fn context(&self) -> Vec<Query> {
        let namespace = self.only_namespace();
        let mut queries = vec![Query::events(namespace, None, &[]), Query::new(Resource::Jobs, namespace)];
        if !self.lines_only {
            // A record has its pod's labels, so the selector also says which records are this recorder's.
            let labels = self.selector.as_deref().map(labels::on_record);
            queries.push(Query { labels, ..Query::new(Resource::PodExits, namespace) });
        }
        queries
    }

    /// Whether the watch of Events includes the namespace that has those about Nodes.
    pub(super) fn watches_node_events(&self) -> bool {
        self.only_namespace().is_none_or(|only| only == "default")
    }

    fn only_namespace(&self) -> Option<&str> {
        match &self.namespaces[..] {
            [only] => Some(only),
            _ => None,
        }
    }
}
