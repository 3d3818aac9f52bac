//! What every long-running command needs: a listener, the admin port, shutdown, logs, metrics and
//! calls to the cluster.

pub mod admin;
pub mod budget;
pub mod cluster;
mod listener;
mod logging;
pub mod metrics;
mod rate_limit;
mod shutdown;

pub use listener::{Handshake, Listener, Server};
pub use logging::{LogFormat, start_logging};
pub use rate_limit::{RateLimit, Repeats};
pub use shutdown::{Shutdown, Signals};
