//! An API server that makes up its objects as it streams them, for sizes that etcd cannot hold here.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes},
    extract::{Request, State},
    http::{Method, StatusCode, header::DATE},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::json;
use support::pki::write;
use tokio::sync::{broadcast, watch};

/// So many objects, each made from its number.
#[derive(Clone)]
pub struct Objects(pub usize, pub Arc<dyn Fn(usize) -> String + Send + Sync>);

impl Default for Objects {
    fn default() -> Self {
        Self(0, Arc::new(|_| String::new()))
    }
}

#[derive(Default)]
pub struct Mock {
    pub pods: Objects,
    pub records: Objects,
    pub events: Objects,
    pub jobs: Objects,
    /// Any other resource, by its plural.
    pub others: Vec<(&'static str, Objects)>,
    /// Of every container.
    pub log: String,
    /// The time that it gives in every answer, if not the present one.
    pub date: Option<&'static str>,
    /// The resource of each list that has been begun.
    pub lists: Mutex<Vec<String>>,
    /// Lines for whoever watches pods, and `Killing` Events.
    pub pod_changes: watch::Sender<Objects>,
    pub event_changes: watch::Sender<Objects>,
    /// After each so many writes, all are refused for a second.
    pub throttle_every: Option<usize>,
    pub written: AtomicUsize,
    pub throttled: AtomicUsize,
    pub throttled_until: Mutex<Option<Instant>>,
    /// If this is set, the watch of records shows each one that is written.
    pub stored: Option<broadcast::Sender<Bytes>>,
}

impl Mock {
    /// Returns the path of a kubeconfig for it.
    pub fn serve(self: &Arc<Self>, runtime: &tokio::runtime::Runtime, folder: &std::path::Path) -> String {
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let config = json!({
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
            "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        });
        runtime.spawn(
            axum::serve(listener, axum::Router::new().fallback(answer).with_state(self.clone()))
                .into_future(),
        );
        write(folder, "kubeconfig", config.to_string())
    }

    async fn write(&self, record: Bytes) -> Response {
        tokio::time::sleep(Duration::from_millis(10)).await;
        let mut until = self.throttled_until.lock();
        if until.is_some_and(|until| Instant::now() < until) {
            self.throttled.fetch_add(1, Relaxed);
            return (StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "1")], "Too many requests")
                .into_response();
        }
        let written = self.written.fetch_add(1, Relaxed) + 1;
        *until = self
            .throttle_every
            .filter(|&every| written.is_multiple_of(every))
            .map(|_| Instant::now() + Duration::from_secs(1));
        self.stored.iter().for_each(|stored| drop(stored.send(record.clone())));
        (StatusCode::CREATED, "{}").into_response()
    }
}

async fn answer(State(mock): State<Arc<Mock>>, request: Request) -> Response {
    let mut response = route(&mock, request).await;
    response.headers_mut().extend(mock.date.map(|date| (DATE, date.parse().unwrap())));
    response
}

async fn route(mock: &Mock, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let (resource, query) =
        (head.uri.path().rsplit('/').next().unwrap(), head.uri.query().unwrap_or_default());
    if head.method == Method::GET && !query.contains("watch=true") && !query.contains("continue=") {
        mock.lists.lock().push(resource.to_owned());
    }
    match (head.method, query.contains("watch=true"), resource) {
        (Method::GET, true, "pods") => changes(mock.pod_changes.subscribe()),
        (Method::GET, true, "events") => changes(mock.event_changes.subscribe()),
        (Method::GET, true, "podexits") if let Some(stored) = &mock.stored => additions(stored.subscribe()),
        (Method::GET, true, _) => {
            Body::from_stream(stream::pending::<Result<String, Infallible>>()).into_response()
        }
        (Method::GET, _, "pods") => page(&mock.pods, query),
        (Method::GET, _, "podexits") => page(&mock.records, query),
        (Method::GET, _, "jobs") => page(&mock.jobs, query),
        (Method::GET, _, "events") => page(&mock.events, query),
        (Method::GET, _, "log") => mock.log.clone().into_response(),
        (Method::GET, ..) => {
            let found = mock.others.iter().find(|(plural, _)| *plural == resource);
            page(&found.cloned().unwrap_or_default().1, query)
        }
        _ => mock.write(body).await,
    }
}

fn page(Objects(count, make): &Objects, query: &str) -> Response {
    let from = query.split('&').find_map(|pair| pair.strip_prefix("continue=")?.parse().ok()).unwrap_or(0);
    let until = (from + 500).min(*count);
    let metadata = json!({"resourceVersion": "1", "continue": (until < *count).then(|| until.to_string())});
    format!(
        r#"{{"metadata":{metadata},"items":[{}]}}"#,
        (from..until).map(&**make).collect::<Vec<_>>().join(",")
    )
    .into_response()
}

fn changes(receiver: watch::Receiver<Objects>) -> Response {
    let batches = stream::unfold(receiver, async |mut receiver| {
        receiver.changed().await.ok()?;
        let Objects(count, make) = receiver.borrow_and_update().clone();
        Some((stream::iter((0..count).map(move |number| Ok::<_, Infallible>(make(number) + "\n"))), receiver))
    });
    Body::from_stream(batches.flatten()).into_response()
}

fn additions(receiver: broadcast::Receiver<Bytes>) -> Response {
    let lines = stream::unfold(receiver, async |mut receiver| {
        let mut record: serde_json::Value = serde_json::from_slice(&receiver.recv().await.unwrap()).unwrap();
        record["metadata"]["creationTimestamp"] = json!(jiff::Timestamp::now());
        Some((Ok::<_, Infallible>(format!("{}\n", json!({"type": "ADDED", "object": record}))), receiver))
    });
    Body::from_stream(lines).into_response()
}
