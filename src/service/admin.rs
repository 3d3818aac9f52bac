//! `/livez`, `/readyz` and `/metrics`, in plain HTTP.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use prometheus_client::{metrics::counter::Counter, registry::Registry};

use super::{Listener, Server, Shutdown, metrics};

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// What `/readyz` says.
#[derive(Clone)]
pub enum Readiness {
    Ready,
    /// The process is ready, although the named part fails. `doctor` shows that text.
    Degraded(String),
    Unready(String),
}

/// Serves until the process ends.
pub fn start(
    listener: Listener,
    registry: Registry,
    readiness: impl Fn() -> Readiness + Clone + Send + Sync + 'static,
) {
    let registry = Arc::new(registry);
    let readiness = move || {
        std::future::ready(match readiness() {
            Readiness::Ready => (StatusCode::OK, "ok\n".to_owned()),
            Readiness::Degraded(failure) => (StatusCode::OK, format!("ok\n{failure}\n")),
            Readiness::Unready(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
        })
    };
    let metrics = move || {
        let text = metrics::encode(&registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        std::future::ready(text.map(|text| ([(CONTENT_TYPE, PROMETHEUS_TEXT)], text)))
    };
    let routes = Router::new()
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics));
    let server = Server {
        routes,
        handshake: (),
        max_connections: 64,
        shed: Counter::default(),
        shutdown: Shutdown::default(),
    };
    tokio::spawn(listener.serve(server));
}
