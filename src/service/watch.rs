//! Lists and watches, as one stream of objects that are still JSON.
//!
//! kube's watcher is not used: it holds a page whole, gives a list no deadline, and fails a whole
//! page for one object that it cannot decode.

use std::{io, pin::pin, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::{
    api::{ListParams, WatchParams},
    client::Body,
    core::Request,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{io::AsyncRead, sync::mpsc, task::JoinSet, time::Instant};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::{StreamReader, SyncIoBridge},
};

use super::{
    ApiServer, Resource,
    cluster::{Error, TIMEOUT},
    list::read_page,
    retry::Retry,
};
use crate::{
    ending::WatchEventType,
    pod::{Object, Text},
};

const PAGE_SIZE: u32 = 500;
/// etcd counts the Events that are left for every page, and Events are small.
const EVENT_PAGE_SIZE: u32 = 10_000;
/// A watch that brings nothing and ends sooner than this has not run its course.
const SHORTEST_WATCH: Duration = Duration::from_secs(15);
/// After so many watches in a row have failed with nothing to show, only a list can be relied on.
const FRUITLESS_LIMIT: u32 = 2;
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

    /// The Events of one pod, or of everything.
    ///
    /// The API server reads every Event from etcd for each list, whatever its selector. So there is one
    /// query, and its selector only saves sending what is most common and explains nothing.
    pub fn events(namespace: Option<&str>, pod: Option<&str>) -> Self {
        const ROUTINE: [&str; 8] = [
            "BackOff",
            "Completed",
            "Created",
            "Pulled",
            "SawCompletedJob",
            "Scheduled",
            "Started",
            "SuccessfulCreate",
        ];
        let mut fields = Vec::from(ROUTINE.map(|reason| format!("reason!={reason}")));
        fields.extend(pod.map(|name| format!("involvedObject.name={name}")));
        Self { fields: Some(fields.join(",")), ..Self::new(Resource::Events, namespace) }
    }
}

/// Queries that begin together.
pub struct Stage {
    pub queries: Vec<Query>,
    /// For how long the next stage waits for their lists. With `None` it also waits out an outage.
    pub patience: Option<Duration>,
}

/// What a query has brought.
pub enum Seen {
    /// All that exists follows. After the first time, changes since the last watch were missed.
    ListBegan,
    ListEnded,
    Object(WatchEventType, Box<RawValue>),
    /// The query is tried again by itself.
    Failed(Error),
    /// A watch is working, so any failure before it is over.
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
    /// When the next stage stops waiting for those.
    deadline: Option<Instant>,
    later: std::vec::IntoIter<Stage>,
}

impl Watches {
    /// Each stage starts when the one before has been listed, so that a pod can be read in the light
    /// of its record and its Job. Without `follow` there are only lists.
    pub fn start(api: &ApiServer, stages: Vec<Stage>, follow: bool) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        Self {
            receiver,
            sender,
            tasks: JoinSet::new(),
            api: api.clone(),
            follow,
            listing: Vec::new(),
            deadline: None,
            later: stages.into_iter(),
        }
    }

    /// Starts one more query at once.
    pub fn add(&mut self, query: Query) -> Arc<Query> {
        let query = Arc::new(query);
        let watch = Watch { api: self.api.clone(), query: query.clone(), sender: self.sender.clone() };
        self.tasks.spawn(watch.run(self.follow));
        query
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> (Arc<Query>, Seen) {
        loop {
            while self.listing.is_empty()
                && let Some(stage) = self.later.next()
            {
                self.listing = stage.queries.into_iter().map(|query| self.add(query)).collect();
                self.deadline = stage.patience.map(|patience| Instant::now() + patience);
            }
            let deadline = self.deadline.filter(|_| !self.listing.is_empty());
            // `self.sender` keeps the channel open.
            let (query, seen) = tokio::select! {
                Some(received) = self.receiver.recv() => received,
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    self.listing.clear();
                    continue;
                }
            };
            // An outage passes for all queries at once. A refusal may last, and must not stop the others.
            let has_failed = matches!(&seen, Seen::Failed(error) if deadline.is_some() || !is_outage(error));
            if has_failed || matches!(&seen, Seen::ListEnded) {
                self.listing.retain(|other| !Arc::ptr_eq(other, &query));
            }
            return (query, seen);
        }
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

/// Where one watch has got to.
#[derive(Default)]
struct Progress {
    has_opened: bool,
    /// It has brought an object or a bookmark.
    has_advanced: bool,
}

/// How the attempts at one query have gone of late.
struct Attempts {
    retry: Retry,
    /// Watches in a row that opened, and then failed with nothing to show.
    fruitless: u32,
}

impl Watch {
    async fn run(self, follow: bool) {
        let mut attempts = Attempts { retry: Retry::new(self.query.resource), fruitless: 0 };
        let mut list_timeout = TIMEOUT;
        loop {
            match self.list(list_timeout).await {
                Ok(_) if !follow => return,
                Ok(mut version) => while self.watch_once(&mut version, &mut attempts).await {},
                Err(error) => {
                    if matches!(error, Error::TimedOut(_)) {
                        list_timeout = SLOW_LIST_TIMEOUT;
                    }
                    let pause = attempts.retry.pause_after(&error);
                    self.send(Seen::Failed(error)).await;
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }

    /// One watch, and the pause after it. Returns whether another can go on from `version`.
    async fn watch_once(&self, version: &mut String, attempts: &mut Attempts) -> bool {
        let resource = self.query.resource;
        let began = Instant::now();
        let mut progress = Progress::default();
        let result = self.watch(version, &mut progress, attempts.fruitless < FRUITLESS_LIMIT).await;
        let has_lasted = began.elapsed() >= SHORTEST_WATCH;
        let has_worked = progress.has_advanced || (result.is_ok() && has_lasted);
        if has_worked {
            *attempts = Attempts { retry: Retry::new(resource), fruitless: 0 };
        }
        let Attempts { retry, fruitless } = attempts;
        let error = match result {
            Ok(()) if has_worked => return true,
            Ok(()) => Error::Unreachable("its watch ended at once".to_owned()),
            // The version is too old, as is routine on a quiet watch, or is from before a restore of etcd.
            Err(error) if error.code() == Some(410) || error.says("Too large resource version") => {
                tokio::time::sleep(if resource == Resource::Pods {
                    retry.short_pause()
                } else {
                    retry.long_pause()
                })
                .await;
                return false;
            }
            Err(error) => error,
        };
        let is_fruitless = progress.has_opened && !has_worked;
        *fruitless += u32::from(is_fruitless);
        // Pods are worth a list even while every watch of them is refused.
        let is_refused = resource == Resource::Pods && error.code().is_some() && !retry.has_quick_tries();
        let must_list = is_refused || (is_fruitless && *fruitless >= FRUITLESS_LIMIT);
        let pause = if must_list && is_fruitless { retry.long_pause() } else { retry.pause_after(&error) };
        self.send(Seen::Failed(error)).await;
        tokio::time::sleep(pause).await;
        !must_list
    }

    /// Returns the version from which to watch.
    async fn list(&self, timeout: Duration) -> Result<String, Error> {
        let label_selector = self.query.labels.clone();
        let field_selector = self.query.fields.clone();
        let page_size = if self.query.resource == Resource::Events { EVENT_PAGE_SIZE } else { PAGE_SIZE };
        let mut params =
            ListParams { label_selector, field_selector, ..ListParams::default() }.limit(page_size);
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

    /// Unless `is_trusted`, an open connection is no sign of health, and only progress is.
    async fn watch(
        &self,
        version: &mut String,
        progress: &mut Progress,
        is_trusted: bool,
    ) -> Result<(), Error> {
        // Only its failure to end shows that a watch is half open. But Events get no bookmarks, so a
        // version that no Event has advanced is soon compacted away, and that costs a list. So their
        // watch is longer, and has no selector.
        let is_of_events = self.query.resource == Resource::Events;
        let seconds = if is_of_events { 290 } else { 60 };
        let label_selector = self.query.labels.clone();
        let field_selector = self.query.fields.clone().filter(|_| !is_of_events);
        let params =
            WatchParams { label_selector, field_selector, ..WatchParams::default() }.timeout(seconds);
        let request = self.request().watch(&params, version).map_err(Error::broken)?;
        let body =
            reader(self.api.send(request, TIMEOUT).await?, Duration::from_secs(seconds.into()) + TIMEOUT);
        progress.has_opened = true;
        if is_trusted {
            self.send(Seen::Watching).await;
        }
        let mut changes = pin!(changes(body));
        while let Some(Change { object, is_deletion, is_bookmark }) = changes.try_next().await? {
            if let Ok(Object { metadata }) = serde_json::from_str(object.get()) {
                *version = metadata.resource_version.to_string();
            }
            if !is_bookmark {
                let kind = if is_deletion { WatchEventType::Deleted } else { WatchEventType::Modified };
                self.send(Seen::Object(kind, object)).await;
            }
            if !std::mem::replace(&mut progress.has_advanced, true) && !is_trusted {
                self.send(Seen::Watching).await;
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

/// One line of a watch.
pub struct Change {
    pub object: Box<RawValue>,
    /// The object is gone, and this was its last state.
    pub is_deletion: bool,
    is_bookmark: bool,
}

/// One pod as it is now, if it exists, and then each change of it. Nothing is tried again.
pub async fn one_pod(
    api: &ApiServer,
    namespace: &str,
    name: &str,
    duration: Duration,
) -> Result<impl Stream<Item = Result<Change, Error>> + use<>, Error> {
    let (pods, seconds) = (Resource::Pods.path(Some(namespace)), duration.as_secs());
    let path = format!("{pods}?watch=true&fieldSelector=metadata.name%3D{name}&timeoutSeconds={seconds}");
    let request = hyper::Request::get(path).body(Vec::new()).map_err(Error::broken)?;
    Ok(changes(reader(api.send(request, TIMEOUT).await?, duration + TIMEOUT)))
}

fn changes(body: impl AsyncRead) -> impl Stream<Item = Result<Change, Error>> {
    FramedRead::new(body, LinesCodec::new_with_max_length(OBJECT_LIMIT)).map(|line| {
        let line = line.map_err(Error::broken)?;
        let WatchEvent { kind, object } = serde_json::from_str(&line).map_err(Error::broken)?;
        if kind == "ERROR" {
            return Err(Error::Refused(serde_json::from_str(object.get()).map_err(Error::broken)?));
        }
        Ok(Change {
            object: object.to_owned(),
            is_deletion: kind == "DELETED",
            is_bookmark: kind == "BOOKMARK",
        })
    })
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
