//! Lists and watches, as one stream of objects that are still JSON.
//!
//! kube's watcher is not used: it holds a page whole, gives a list no deadline, and fails a whole
//! page for one object that it cannot decode.

use std::{io, pin::pin, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::{
    api::{ListParams, WatchParams},
    client::Body,
    core::Request,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{io::AsyncRead, sync::mpsc, task::JoinSet};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::{StreamReader, SyncIoBridge},
};

use super::{
    ApiServer, Resource,
    cluster::{Error, TIMEOUT},
    list::read_page,
};
use crate::{
    ending::WatchEventType,
    pod::{Object, Text},
};

const PAGE_SIZE: u32 = 500;
/// etcd holds 1.5 MiB of an object, which escapes can make six times as long.
const OBJECT_LIMIT: usize = 16 << 20;
/// Objects that have been read and wait for the consumer.
const QUEUE_LENGTH: usize = 8;
/// The API server gives up on a list after a minute.
const SLOW_LIST_TIMEOUT: Duration = Duration::from_secs(70);

/// Which objects are wanted.
#[derive(Clone, Debug)]
pub struct Query {
    pub resource: Resource,
    /// `None` for all.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl Query {
    pub fn new(resource: Resource, namespace: Option<&str>) -> Self {
        Self { resource, namespace: namespace.map(str::to_owned), labels: None, fields: None }
    }

    /// What helps to explain the ends of pods: their Events, their Jobs, and those Jobs' Events.
    ///
    /// The API server reads every Event for each list, whatever its selector. So there is one query
    /// for each kind, which leaves out only what is most common and explains nothing.
    pub fn evidence(namespace: Option<&str>, pod: Option<&str>, owner_kind: &str) -> Vec<Self> {
        let mut of_pods =
            "involvedObject.kind=Pod,reason!=Scheduled,reason!=Pulled,reason!=Created,reason!=Started,reason!=BackOff"
                .to_owned();
        if let Some(name) = pod {
            of_pods += &format!(",involvedObject.name={name}");
        }
        let of_owners = format!(
            "involvedObject.kind={owner_kind},reason!=SuccessfulCreate,reason!=SuccessfulDelete,reason!=Completed"
        );
        let events = [of_pods, of_owners]
            .map(|fields| Self { fields: Some(fields), ..Self::new(Resource::Events, namespace) });
        events.into_iter().chain([Self::new(Resource::Jobs, namespace)]).collect()
    }
}

/// What a query has brought.
pub enum Seen {
    /// All that exists follows. After the first time, changes since the last watch were missed.
    ListBegan,
    ListEnded,
    Object(WatchEventType, Box<RawValue>),
    /// The query is tried again by itself.
    Failed(Error),
    /// A watch has begun, so any failure before it is over.
    Watching,
}

/// Several queries at work. Each gets its turn, so a flood in one does not hold up another.
pub struct Watches {
    receiver: mpsc::Receiver<(Arc<Query>, Seen)>,
    sender: mpsc::Sender<(Arc<Query>, Seen)>,
    tasks: JoinSet<()>,
    api: ApiServer,
    follow: bool,
    /// Those whose first list has neither ended nor failed.
    listing: Vec<Arc<Query>>,
    later: std::vec::IntoIter<Vec<Query>>,
}

impl Watches {
    /// Each stage starts when the one before has been listed, so that a pod can be read in the light
    /// of its record and its Events. Without `follow` there are only lists.
    pub fn start(api: &ApiServer, stages: Vec<Vec<Query>>, follow: bool) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        let later = stages.into_iter();
        Self { receiver, sender, tasks: JoinSet::new(), api: api.clone(), follow, listing: Vec::new(), later }
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> (Arc<Query>, Seen) {
        while self.listing.is_empty()
            && let Some(stage) = self.later.next()
        {
            self.listing = stage.into_iter().map(Arc::new).collect();
            for query in &self.listing {
                let watch =
                    Watch { api: self.api.clone(), query: query.clone(), sender: self.sender.clone() };
                self.tasks.spawn(watch.run(self.follow));
            }
        }
        // `self.sender` keeps the channel open.
        let Some((query, seen)) = self.receiver.recv().await else { return std::future::pending().await };
        // An outage passes for all queries at once. A refusal may last, and must not stop the others.
        if matches!(&seen, Seen::ListEnded) || matches!(&seen, Seen::Failed(error) if !is_outage(error)) {
            self.listing.retain(|other| !Arc::ptr_eq(other, &query));
        }
        (query, seen)
    }
}

fn is_outage(error: &Error) -> bool {
    matches!(error, Error::Unreachable(_)) || matches!(error.code(), Some(429 | 502 | 503))
}

#[derive(Clone)]
struct Watch {
    api: ApiServer,
    query: Arc<Query>,
    sender: mpsc::Sender<(Arc<Query>, Seen)>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    object: &'a RawValue,
}

impl Watch {
    async fn run(self, follow: bool) {
        // While a longer pause ran, pods could come and go unseen.
        let quick = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(Duration::from_millis(250))
            .with_jitter()
            .without_max_times();
        let mut pauses = quick.build();
        let mut refusals = 0;
        let mut version = None;
        let mut list_timeout = TIMEOUT;
        loop {
            let began = tokio::time::Instant::now();
            let result = match &mut version {
                None => self.list(list_timeout).await.map(|listed| version = Some(listed)),
                Some(_) if !follow => return,
                Some(version) => self.watch(version).await,
            };
            let mut pause = pauses.next().unwrap_or_default();
            match result {
                Ok(()) if refusals == 0 && began.elapsed() > pause => {
                    pauses = quick.build();
                    pause = Duration::ZERO;
                }
                Ok(()) => refusals = 0,
                // The version is too old, as is routine on a quiet watch, or is from before a restore of etcd.
                Err(error) if error.code() == Some(410) || error.says("Too large resource version") => {
                    version = None
                }
                Err(error) => {
                    if matches!(error, Error::TimedOut(_)) {
                        list_timeout = SLOW_LIST_TIMEOUT;
                    }
                    // An API server that has just started refuses everything for a moment.
                    refusals += u32::from(!is_outage(&error));
                    pause = error.retry_after().unwrap_or(if refusals > 20 {
                        Duration::from_secs(5)
                    } else {
                        pause
                    });
                    self.send(Seen::Failed(error)).await;
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Returns the version from which to watch.
    async fn list(&self, timeout: Duration) -> Result<String, Error> {
        let label_selector = self.query.labels.clone();
        let field_selector = self.query.fields.clone();
        let mut params =
            ListParams { label_selector, field_selector, ..ListParams::default() }.limit(PAGE_SIZE);
        loop {
            let body = self.api.send(self.request().list(&params).map_err(Error::broken)?, timeout).await?;
            if params.continue_token.is_none() {
                self.send(Seen::ListBegan).await;
            }
            let body = SyncIoBridge::new(reader(body, timeout));
            let this = self.clone();
            let take = move |item| {
                this.sender
                    .blocking_send((this.query.clone(), Seen::Object(WatchEventType::Listed, item)))
                    .is_ok()
            };
            let page = tokio::task::spawn_blocking(move || read_page(io::BufReader::new(body), take)).await;
            let page = page.map_err(Error::broken)?.map_err(Error::broken)?;
            params.continue_token = page.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                self.send(Seen::ListEnded).await;
                return Ok(page.resource_version.unwrap_or_default());
            }
        }
    }

    async fn watch(&self, version: &mut String) -> Result<(), Error> {
        // Only its failure to end shows that a watch is half open. But Events get no bookmarks, so
        // each new watch of them risks a list.
        let seconds = if self.query.resource == Resource::Events { 290 } else { 60 };
        let label_selector = self.query.labels.clone();
        let field_selector = self.query.fields.clone();
        let params =
            WatchParams { label_selector, field_selector, ..WatchParams::default() }.timeout(seconds);
        let body =
            self.api.send(self.request().watch(&params, version).map_err(Error::broken)?, TIMEOUT).await?;
        self.send(Seen::Watching).await;
        let body = reader(body, Duration::from_secs(seconds.into()) + TIMEOUT);
        let mut lines = pin!(FramedRead::new(body, LinesCodec::new_with_max_length(OBJECT_LIMIT)));
        while let Some(line) = lines.try_next().await.map_err(Error::broken)? {
            let WatchEvent { kind, object } = serde_json::from_str(&line).map_err(Error::broken)?;
            match &*kind {
                "ERROR" => {
                    return Err(Error::Refused(serde_json::from_str(object.get()).map_err(Error::broken)?));
                }
                "BOOKMARK" => {}
                "DELETED" => self.send(Seen::Object(WatchEventType::Deleted, object.to_owned())).await,
                _ => self.send(Seen::Object(WatchEventType::Modified, object.to_owned())).await,
            }
            if let Ok(Object { metadata }) = serde_json::from_str(object.get()) {
                *version = metadata.resource_version.to_string();
            }
        }
        Ok(())
    }

    fn request(&self) -> Request {
        Request::new(self.query.resource.path(self.query.namespace.as_deref()))
    }

    async fn send(&self, seen: Seen) {
        // The task ends with the `Watches` that holds the receiver.
        let _ = self.sender.send((self.query.clone(), seen)).await;
    }
}

/// A body that fails once it has been silent for this long.
fn reader(body: Body, silence: Duration) -> impl AsyncRead + Unpin + Send {
    let chunks = stream::unfold(body.into_data_stream(), move |mut chunks| async move {
        let chunk = match tokio::time::timeout(silence, chunks.next()).await {
            Ok(chunk) => chunk?.map_err(io::Error::other),
            Err(_) => Err(io::Error::other(format!("its answer stopped for {silence:?}"))),
        };
        Some((chunk, chunks))
    });
    StreamReader::new(chunks.boxed())
}
