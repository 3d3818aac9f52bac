//! Which sources of an answer could be read, and the warnings about those that could not.

use std::{
    collections::BTreeSet,
    io::{Write, stderr},
};

use crate::text::one_line;

const WARNING_LIMIT: usize = 20;

#[derive(Default)]
pub struct Sources {
    /// A file had an object that could not be read.
    pub has_damaged_input: bool,
    /// Something that could have changed the exit code was not read.
    pub is_incomplete: bool,
    /// The list of Jobs has failed.
    pub(super) lacks_jobs: bool,
    /// Whether the cluster has a recorder's records. `None` for files.
    pub has_records: Option<bool>,
    /// The kinds of workload that a file has under the name of the pod that was asked about.
    pub namesakes: BTreeSet<&'static str>,
    warnings: Vec<String>,
}

impl Sources {
    /// Prints a warning at once, since a watch has no end, and prints each only once.
    pub fn warn(&mut self, warning: &str) {
        if self.warnings.len() < WARNING_LIMIT && !self.warnings.iter().any(|known| known == warning) {
            let _ = writeln!(stderr(), "warning: {}", one_line(warning, 1024));
            self.warnings.push(warning.to_owned());
        }
    }
}
