//! Reads request bodies, and bounds the memory that they take.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    http::StatusCode,
};
use http_body_util::BodyExt;
use prometheus_client::metrics::counter::Counter;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use crate::service::budget::{Budget, CloseSignal, Reservation};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
/// A review holds two objects of up to 3 MiB each.
const BODY_LIMIT: usize = 8 * MIB;
/// A body up to this size never waits for another, and is judged on the thread that read it.
const USUAL_LIMIT: usize = 256 * KIB;
/// What a large body that waits its turn keeps in its connection's buffers.
const WAITING_COST: usize = 128 * KIB;
/// An answer this small fits into the connection's own buffers.
const SMALL_ANSWER: usize = 8 * KIB;
/// glibc maps a block of this size apart and unmaps it when freed, where it would keep a smaller one
/// for each thread. Pages that are never written cost nothing.
const RETURNED_WHEN_FREED: usize = 33 * MIB;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest that an API server can be told to wait for a webhook.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a body was not judged.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the body is larger than 8 MiB")]
    TooLarge,
    #[error("the body did not arrive within 10 s")]
    TooSlow,
    #[error("the body could not be read: {0}")]
    Broken(axum::Error),
    #[error("too many large reviews are waiting")]
    Busy,
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken(_) => StatusCode::BAD_REQUEST,
            Self::Busy => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// The bounds that all connections share.
pub struct Intake {
    /// Bytes whose release is up to a client: uploads under way, and answers not yet read. A
    /// semaphore would let clients that stall make an honest one wait, so the oldest is closed.
    held_for_clients: Arc<Budget>,
    /// Bytes of the large bodies that are being read or judged.
    large_bodies: Arc<Semaphore>,
}

impl Intake {
    pub fn new(shed: &Counter) -> Self {
        Self {
            held_for_clients: Budget::new(20 * MIB, shed),
            large_bodies: Arc::new(Semaphore::new(BODY_LIMIT)),
        }
    }

    /// Reads the body and hands it to `judge`, off the async threads if that may take long.
    pub async fn process<T: Send + 'static>(
        &self,
        body: Body,
        close: &CloseSignal,
        judge: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let declared = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let size = declared.unwrap_or(BODY_LIMIT);
        if size <= USUAL_LIMIT {
            let _reserved = self.held_for_clients.reserve(size, close);
            return Ok(judge(&read(body, size).await?));
        }
        let weight = u32::try_from(size).ok().filter(|_| size <= BODY_LIMIT).ok_or(Refusal::TooLarge)?;
        let waiting = self.held_for_clients.reserve(WAITING_COST, close);
        let turn = timeout(QUEUE_TIMEOUT, self.large_bodies.clone().acquire_many_owned(weight)).await;
        let permit = turn.ok().and_then(Result::ok).ok_or(Refusal::Busy)?;
        drop(waiting);
        let body = read(body, size).await?;
        // The permit moves along, because the work goes on if the client hangs up.
        spawn_blocking(move || (judge(&body), permit))
            .await
            .map(|(judged, _)| judged)
            .map_err(|_| Refusal::Busy)
    }

    /// Counts an answer against the bound until the client has taken it.
    pub fn outgoing(&self, answer: Vec<u8>, close: &CloseSignal) -> Bytes {
        struct Unread {
            answer: Vec<u8>,
            _reserved: Reservation,
        }
        impl AsRef<[u8]> for Unread {
            fn as_ref(&self) -> &[u8] {
                &self.answer
            }
        }
        if answer.len() <= SMALL_ANSWER {
            return answer.into();
        }
        Bytes::from_owner(Unread { _reserved: self.held_for_clients.reserve(answer.len(), close), answer })
    }
}

async fn read(mut body: Body, limit: usize) -> Result<Bytes, Refusal> {
    let capacity = if limit > USUAL_LIMIT { RETURNED_WHEN_FREED } else { limit };
    let collect = async {
        let mut buffer = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(Refusal::Broken)?.into_data() else { continue };
            if buffer.is_empty() && data.len() == limit {
                return Ok(data);
            } else if buffer.len() + data.len() > limit {
                return Err(Refusal::TooLarge);
            }
            buffer.reserve_exact(capacity - buffer.len());
            buffer.extend_from_slice(&data);
        }
        Ok(buffer.into())
    };
    timeout(UPLOAD_TIMEOUT, collect).await.unwrap_or(Err(Refusal::TooSlow))
}
