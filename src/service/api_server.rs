//! Calls whose objects stay JSON, so that a caller decodes only what it needs and strips nothing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Method, Request,
    body::Bytes,
    header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER},
};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use kube::{Client, client::Body, core::Status};
use serde_json::json;

use super::{
    cluster::{Error, TIMEOUT, call, call_within},
    connection::{Connection, Renew},
    list::read_page,
};
use crate::{pod::Object, text::one_line};

/// A client that also tells the API server's time.
#[derive(Clone)]
pub struct ApiServer {
    connection: Arc<Connection>,
    /// By how many seconds the API server's clock is ahead of this machine's.
    clock_offset: Arc<AtomicI64>,
}

impl ApiServer {
    pub fn new(client: Client) -> Self {
        Self { connection: Connection::new(client, None).into(), clock_offset: Arc::default() }
    }

    /// When the API server no longer accepts the credentials, `renew` makes a client with fresh ones.
    pub fn renewing(client: Client, renew: Renew) -> Self {
        Self { connection: Connection::new(client, Some(renew)).into(), clock_offset: Arc::default() }
    }

    /// For the calls that kube makes itself.
    pub(super) fn client(&self) -> Client {
        self.connection.client()
    }

    /// The time by the API server's clock, as of its latest answer.
    pub fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        let offset = self.clock_offset.load(Ordering::Relaxed);
        now.checked_add(SignedDuration::from_secs(offset)).unwrap_or(now)
    }

    /// Sends JSON, or nothing if `body` is empty, and returns the whole answer.
    pub async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Bytes, Error> {
        let content_type = match method {
            Method::PATCH => "application/strategic-merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        call(self.send(request.body(body).map_err(Error::broken)?, TIMEOUT).await?.collect_bytes()).await
    }

    /// The namespace and the name of a collection's first objects, or none if they cannot be read. Only their
    /// metadata is sent. `name` chooses those that have it.
    pub async fn names(&self, collection: &str, name: Option<&str>, limit: usize) -> Vec<(String, String)> {
        const METADATA: &str =
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
        let selector = name.map(|name| format!("&fieldSelector=metadata.name%3D{name}")).unwrap_or_default();
        let request = Request::get(format!("{collection}?limit={limit}{selector}"))
            .header(ACCEPT, METADATA)
            .body(Vec::new());
        let page =
            async { call(self.send(request.map_err(Error::broken)?, TIMEOUT).await?.collect_bytes()).await };
        let mut names = Vec::new();
        let _ = read_page(&*page.await.unwrap_or_default(), |item| {
            let metadata = serde_json::from_str(item.get()).map(|Object { metadata, .. }| metadata);
            names.extend(metadata.map(|it| (it.namespace.to_string(), it.name.to_string())));
            true
        });
        names
    }

    /// The first bytes of an answer that may be very long, or slow.
    pub async fn read_start(&self, path: &str, byte_limit: usize, limit: Duration) -> Result<Vec<u8>, Error> {
        let read = async {
            let mut body =
                self.send(Request::get(path).body(Vec::new()).map_err(Error::broken)?, limit).await?;
            let mut bytes = Vec::new();
            while bytes.len() < byte_limit
                && let Some(frame) = body.frame().await
            {
                bytes.extend(frame.map_err(Error::broken)?.into_data().unwrap_or_default());
            }
            Ok(bytes)
        };
        tokio::time::timeout(limit, read).await.map_err(|_| Error::TimedOut(limit))?
    }

    /// Returns the body of an answer that is a success, as soon as it begins.
    pub(super) async fn send(&self, request: Request<Vec<u8>>, limit: Duration) -> Result<Body, Error> {
        let (head, body) = call_within(limit, self.connection.send(request)).await?.into_parts();
        self.read_clock(&head.headers);
        if head.status.is_success() {
            return Ok(body);
        }
        let text = call(body.collect_bytes()).await?;
        // A proxy, and the API server's own load shedding, answer in plain text.
        let mut status = serde_json::from_slice(&text).unwrap_or_else(|_| {
            Status::failure(&one_line(String::from_utf8_lossy(text.trim_ascii()), 768), "")
        });
        if let Some(seconds) =
            head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok())
        {
            status.details = serde_json::from_value(json!({"retryAfterSeconds": seconds})).ok();
        }
        Err(Error::Refused(status.with_code(head.status.as_u16()).boxed()))
    }

    fn read_clock(&self, headers: &HeaderMap) {
        if let Some(date) =
            headers.get(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok())
        {
            // The header has whole seconds, and took a while to come.
            let offset = date.as_second() - Timestamp::now().as_second();
            self.clock_offset.store(if offset.abs() > 2 { offset } else { 0 }, Ordering::Relaxed);
        }
    }
}
