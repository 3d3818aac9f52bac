//! The guard: `/mutate` and `/validate` over TLS, its certificates and its reports.

pub mod admission;
mod callers;
mod events;
mod handshake;
mod intake;
mod metrics;
mod registered;
mod registration;
mod reporter;
mod routes;
pub mod tls;

pub use callers::Callers;
pub use events::Events;
pub use handshake::TlsHandshake;
pub use metrics::Metrics;
pub use registered::Registered;
pub use registration::{CalledPath, Registration};
pub use reporter::Reporter;
pub use routes::routes;
