//! The TLS handshake. Its failures are counted, and seldom logged.

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{Metrics, tls::ServerTls};
use crate::service::{Handshake, RateLimit, metrics::Labels};

const TIMEOUT: Duration = Duration::from_secs(10);
/// rustls reads 4 KiB at a time, which would take three system calls for a usual review.
const READ_BUFFER: usize = 16 * 1024;

/// Uses whichever certificate is current when a connection arrives.
pub struct TlsHandshake {
    tls: Arc<ServerTls>,
    failures: Family<Labels<1>, Counter>,
    complaints: RateLimit,
}

impl TlsHandshake {
    pub fn new(tls: Arc<ServerTls>, metrics: &Metrics) -> Self {
        Self {
            tls,
            failures: metrics.handshake_failures.clone(),
            complaints: RateLimit::new(1, Duration::from_secs(60)),
        }
    }

    fn failed(&self, error: &io::Error, peer: SocketAddr) {
        use rustls::Error::{AlertReceived, InvalidCertificate, NoCertificatesPresented};
        let (reason, hint) = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            None => return self.count("closed"),
            Some(NoCertificatesPresented | InvalidCertificate(_)) => {
                ("client_certificate", "the client has no certificate from --client-ca")
            }
            Some(AlertReceived(_)) => {
                ("refused_by_client", "the client may not trust the certificate; check caBundle")
            }
            Some(_) => ("other", "the client may not speak TLS"),
        };
        self.count(reason);
        if self.complaints.take(Instant::now()) {
            tracing::warn!(%peer, %error, hint, "a TLS handshake failed; repeats within a minute are only counted");
        }
    }

    fn count(&self, reason: &'static str) {
        self.failures.get_or_create(&[("reason", reason)]).inc();
    }
}

impl Handshake for TlsHandshake {
    type Stream = TlsStream<BufReader<TcpStream>>;

    async fn accept(&self, stream: TcpStream, peer: SocketAddr) -> Option<Self::Stream> {
        let acceptor = TlsAcceptor::from(self.tls.config()?);
        let handshake = acceptor.accept(BufReader::with_capacity(READ_BUFFER, stream)).into_fallible();
        match timeout(TIMEOUT, handshake).await {
            Ok(Ok(stream)) => return Some(stream),
            Ok(Err((error, mut stream))) => {
                self.failed(&error, peer);
                // Closing over unread data sends a reset, which can overtake the alert that tells
                // the API server what was wrong.
                let _ = stream.shutdown().await;
                let _ =
                    timeout(Duration::from_secs(1), tokio::io::copy_buf(&mut stream, &mut tokio::io::sink()))
                        .await;
            }
            Err(_) => self.count("timeout"),
        }
        None
    }
}
