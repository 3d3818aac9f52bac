//! What every long-running command needs: a listener, the admin port, shutdown, logs, metrics and
//! calls to the cluster.

pub mod admin;
mod api_server;
mod backoff;
pub mod budget;
pub mod cluster;
mod connection;
mod list;
mod listener;
mod logging;
pub mod metrics;
mod node_events;
mod rate_limit;
mod shutdown;
pub mod terminal;
pub mod watch;

pub use api_server::{ApiServer, Resource};
pub use list::read_page;
pub use listener::{Handshake, Listener, Server};
pub use logging::{LogFormat, start_logging};
pub use node_events::events_about_node;
pub use rate_limit::{RateLimit, Repeats};
pub use shutdown::{Shutdown, Signals};
