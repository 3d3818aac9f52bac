//! The accept loop, and the life of a connection.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use axum::{Router, http::HeaderValue};
use futures::TryFutureExt;
use hyper::{Request, body::Incoming, header::CONNECTION, server::conn::http1, service::Service};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
};
use tokio_util::task::TaskTracker;

use super::{
    Shutdown,
    budget::{Budget, CloseSignal, Reservation},
};

/// This timer also runs while a connection is idle. The API server closes its own after 90 s, and it must be
/// the one that does, or it could send a review into a connection that is closing.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const HTTP_BUFFER: usize = 16 * 1024;

/// A bound port. Binding is a step of its own, so that a busy port fails the start.
pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

/// What comes between accepting a connection and speaking HTTP on it. `()` is plain HTTP.
pub trait Handshake: Send + Sync + 'static {
    type Stream: AsyncRead + AsyncWrite + Unpin + Send;

    /// `None` drops the connection.
    fn accept(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
    ) -> impl Future<Output = Option<Self::Stream>> + Send;
}

impl Handshake for () {
    type Stream = TcpStream;

    async fn accept(&self, stream: TcpStream, _: SocketAddr) -> Option<TcpStream> {
        Some(stream)
    }
}

/// What a [`Listener`] serves.
pub struct Server<H> {
    pub routes: Router,
    pub handshake: H,
    pub max_connections: usize,
    pub shed: Counter,
    pub shutdown: Shutdown,
}

impl Listener {
    /// `flag` is what the operator changes if this fails.
    pub fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<Self> {
        let bind = || {
            // `[::]` means every address, also on a kernel without IPv6.
            let ipv4_only = address.ip() == Ipv6Addr::UNSPECIFIED && TcpSocket::new_v6().is_err();
            let address = if ipv4_only { (Ipv4Addr::UNSPECIFIED, address.port()).into() } else { address };
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let socket = socket.listen(2048)?;
            std::io::Result::Ok(Self { address: socket.local_addr()?, socket })
        };
        bind().with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
    }

    /// Returns when the shutdown has drained the connections.
    pub async fn serve(self, server: Server<impl Handshake>) {
        let server = Arc::new(server);
        let slots = Budget::new(server.max_connections, &server.shed);
        let connections = TaskTracker::new();
        while let Some(accepted) = server.shutdown.closing.run_until_cancelled(self.socket.accept()).await {
            let Ok((stream, peer)) = accepted else {
                // The process is most likely out of file descriptors.
                slots.shed_oldest();
                tokio::time::sleep(Duration::from_millis(1)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let server = server.clone();
            let close = CloseSignal::default();
            let slot = slots.reserve(1, &close);
            connections.spawn(async move {
                let connection = async {
                    if let Some(stream) = server.handshake.accept(stream, peer).await {
                        server.serve_connection(stream, slot, &close).await;
                    }
                };
                tokio::select! {
                    biased;
                    () = close.notified() => {}
                    () = connection => {}
                }
            });
        }
        drop(self.socket);
        connections.close();
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, connections.wait()).await;
    }
}

impl<H: Handshake> Server<H> {
    async fn serve_connection(&self, stream: H::Stream, slot: Reservation, close: &CloseSignal) {
        let routes = TowerToHyperService::new(self.routes.clone());
        let slot = Mutex::new(slot);
        let service = hyper::service::service_fn(|mut request: Request<Incoming>| {
            slot.lock().renew();
            request.extensions_mut().insert(close.clone());
            routes.call(request).map_ok(|mut response| {
                if self.shutdown.leaving.is_cancelled() {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIMEOUT)
                .max_buf_size(HTTP_BUFFER)
                .auto_date_header(false)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            _ = connection.as_mut() => {}
            () = self.shutdown.closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
}
