//! What every long-running command needs: a listener, the admin port, shutdown, logs, metrics and
//! calls to the cluster.

pub mod admin;
mod api_server;
mod backoff;
pub mod budget;
pub mod cluster;
mod connection;
mod discovery;
mod list;
mod listener;
mod logging;
pub mod metrics;
mod object_events;
mod rate_limit;
mod resource;
mod shutdown;
pub mod terminal;
pub mod watch;

pub use api_server::ApiServer;
pub use discovery::custom_resources;
pub use list::read_page;
pub use listener::{Handshake, Listener, Server};
pub use logging::{LogFormat, start_logging};
pub use object_events::{events_about, events_about_node};
pub use rate_limit::{RateLimit, Repeats};
pub use resource::{CustomResource, Resource};
pub use shutdown::{Shutdown, Signals};
