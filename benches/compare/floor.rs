//! The guard's own listener, TLS and router, reading each body and parsing nothing.

use std::sync::Arc;

use axum::{Router, body::Bytes, routing::post};
use pod_status_guard::{
    policy::Policy,
    service::{Listener, Server, Shutdown, metrics},
    webhook::{
        Metrics, TlsHandshake,
        tls::{ServerTls, files},
    },
};

const ANSWER: &str =
    r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"","allowed":true}}"#;

#[tokio::main]
pub async fn serve(address: &str, certificate: &str, key: &str) {
    let mut registry = metrics::registry();
    let metrics = Metrics::new(&mut registry, &Policy::default());
    let tls = Arc::new(ServerTls::new(&mut registry));
    files::follow_identity(&tls, certificate.into(), key.into()).unwrap();
    let server = Server {
        routes: Router::new().route("/mutate", post(async |_body: Bytes| ANSWER)),
        handshake: TlsHandshake::new(tls, &metrics),
        max_connections: 1024,
        shed: metrics.connections_shed,
        shutdown: Shutdown::default(),
    };
    Listener::bind(address.parse().unwrap(), "the address").unwrap().serve(server).await;
}
