//! Which sources of an answer could be read, and the warnings about those that could not.

use std::collections::BTreeMap;

use crate::{
    cause::NAME_LIMIT,
    service::{Resource, terminal},
    text::{one_line, printable},
    why::question::Question,
};

const WARNING_LIMIT: usize = 20;
const MISTYPED_LETTERS: usize = 2;

/// Why a resource's objects are not known, or not up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unread {
    Forbidden,
    Failing,
}

/// The likeliest is first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suggestion {
    /// The type of a workload that has the name.
    Type(&'static str),
    Namespace(String),
    /// A name that differs by so many letters.
    Name(usize, String),
    /// The cluster serves no such type.
    NoSuchType,
}

#[derive(Default)]
pub struct Sources {
    /// A file had an object that could not be read.
    pub has_damaged_input: bool,
    /// Whether the cluster has a recorder's records. `None` for files.
    pub has_records: Option<bool>,
    /// What may have been meant, if what was named is not there.
    pub suggestion: Option<Suggestion>,
    /// The resource of the custom owner that is asked about.
    pub owner: Option<Resource>,
    /// An audit log has status writes without the pod that they left.
    pub lacks_responses: bool,
    pub has_pods_from_log: bool,
    /// A pod, a Job or a record was skipped.
    pub is_incomplete: bool,
    pub unread: BTreeMap<Resource, Unread>,
    /// Events that could have explained an end were left out.
    pub has_dropped_events: bool,
    /// A pod has succeeded that the kubelet could have stopped with nothing but an Event to show for it.
    pub has_success_that_needs_events: bool,
    /// The pods had to be listed again, so some may have come and gone unseen.
    pub has_gap: bool,
    warnings: Vec<String>,
}

impl Sources {
    /// Prints a warning at once, since a watch has no end, and prints each only once.
    pub fn warn(&mut self, warning: &str) {
        if self.warnings.len() < WARNING_LIMIT && !self.warnings.iter().any(|known| known == warning) {
            print_warning(warning);
            self.warnings.push(warning.to_owned());
        }
    }

    pub fn suggest(&mut self, suggestion: Suggestion) {
        self.suggestion = self.suggestion.take().into_iter().chain([suggestion]).min();
    }

    /// Takes an object of the kind that is asked about, in case it is what was meant.
    pub fn consider(&mut self, question: &Question, wanted: &str, (namespace, name): (&str, &str)) {
        let is_near = question.covers_namespace(namespace) && name.len() <= NAME_LIMIT;
        if name == wanted && !is_near {
            self.suggest(Suggestion::Namespace(printable(namespace, NAME_LIMIT)));
        } else if is_near && name.len().abs_diff(wanted.len()) <= MISTYPED_LETTERS {
            let distance = strsim::osa_distance(name, wanted);
            if (1..=MISTYPED_LETTERS.min(wanted.len() / 3)).contains(&distance) {
                self.suggest(Suggestion::Name(distance, printable(name, NAME_LIMIT)));
            }
        }
    }

    pub fn lacks(&self, resource: Resource) -> bool {
        self.unread.contains_key(&resource)
    }
}

pub fn print_warning(warning: &str) {
    terminal::tell(&format!("warning: {}", one_line(warning, 1024)));
}
