//! All that reads a cluster or a file. It hands each object to a [`Sink`], and keeps none.

mod files;
mod lookups;
mod outages;
mod session;
mod sink;
mod sources;

pub use files::read_files;
pub use lookups::{names_of, read_log, read_node, read_node_events, workload_named};
pub use session::Session;
pub use sink::Sink;
pub use sources::{Sources, Unread, print_warning};
