//! The guard: `/mutate` and `/validate` over TLS, its certificates and its reports.

pub mod admission;
mod events;
mod handshake;
mod intake;
mod metrics;
mod registration;
mod reporter;
mod routes;
pub mod tls;

pub use events::Events;
pub use handshake::TlsHandshake;
pub use metrics::Metrics;
pub use registration::Registration;
pub use reporter::Reporter;
pub use routes::routes;
