//! A client whose credentials are renewed when the API server no longer accepts them.
//!
//! kube renews a token only by its stated expiry. A credential plugin need not state one, a token can be
//! revoked early, and a person can log in again while a wait goes on. kubectl renews after a 401 too.

use std::time::Duration;

use futures::future::BoxFuture;
use hyper::{Request, Response, StatusCode};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use tokio::time::Instant;

/// A credential plugin can be slow or open a browser, so it is not run more often than this.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);

/// Makes a client anew from the kubeconfig, or gives `None` if that fails.
pub type Renew = Box<dyn Fn() -> BoxFuture<'static, Option<Client>> + Send + Sync>;

pub struct Connection {
    client: Mutex<Client>,
    renew: Option<Renew>,
    /// Held during a renewal, so that calls which fail together share one.
    renewed_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Connection {
    pub fn new(client: Client, renew: Option<Renew>) -> Self {
        Self { client: client.into(), renew, renewed_at: None.into() }
    }

    pub async fn send(&self, request: Request<Vec<u8>>) -> kube::Result<Response<Body>> {
        let Some(renew) = &self.renew else { return self.send_once(request).await };
        let response = self.send_once(request.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let mut renewed_at = self.renewed_at.lock().await;
        if renewed_at.is_none_or(|time| time.elapsed() >= RENEWAL_INTERVAL) {
            if let Some(client) = renew().await {
                *self.client.lock() = client;
            }
            *renewed_at = Some(Instant::now());
        }
        drop(renewed_at);
        self.send_once(request).await
    }

    pub fn client(&self) -> Client {
        self.client.lock().clone()
    }

    async fn send_once(&self, request: Request<Vec<u8>>) -> kube::Result<Response<Body>> {
        self.client().send(request.map(Body::from)).await
    }
}
