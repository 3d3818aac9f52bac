//! All that reads a cluster or a file. It hands each object to a [`Sink`], and keeps none.

mod files;
mod lookups;
mod outages;
mod owners;
mod session;
mod sink;
mod sources;

pub use files::read_files;
pub use lookups::{
    look_for_what_was_meant, names_of, read_claim_events, read_log, read_node, read_node_events,
};
pub use owners::Owners;
pub use session::Session;
pub use sink::Sink;
pub use sources::{Sources, Suggestion, Unread, print_warning};
