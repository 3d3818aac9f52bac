//! Lists and watches, as one stream of objects that are still JSON.
//!
//! kube's watcher is not used: it holds a page whole, gives a list no deadline, and fails a whole
//! page for one object that it cannot decode.

use std::{io, pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::{
    api::{ListParams, WatchParams},
    client::Body,
    core::Request,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    io::AsyncRead,
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::{StreamReader, SyncIoBridge},
};

use super::{
    ApiServer, Resource,
    backoff::Backoff,
    cluster::{Error, TIMEOUT},
    list::read_page,
};
use crate::{
    ending::WatchEventType,
    pod::{Object, Text},
};

const PAGE_SIZE: u32 = 500;
/// etcd counts the Events that are left for every page, and Events are small.
const EVENT_PAGE_SIZE: u32 = 10_000;
/// A watch that is doomed opens too, and gets its error at once. One that stays open this long works.
const WORKING_AFTER: Duration = Duration::from_secs(2);
/// A watch that has run its course, or expires, after this long has worked even if it brought nothing.
const SHORTEST_WATCH: Duration = Duration::from_secs(15);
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
    /// Where the watch is forbidden, list this often. With `None`, lists stand in for it only after a backoff.
    pub poll_interval: Option<Duration>,
}

impl Query {
    pub fn new(resource: Resource, namespace: Option<&str>) -> Self {
        Self {
            resource,
            namespace: namespace.map(str::to_owned),
            labels: None,
            fields: None,
            poll_interval: None,
        }
    }

    /// The Events of one pod, or of everything.
    ///
    /// The API server reads every Event from etcd for each list, whatever its selector. So there is one
    /// query, and its selector only saves sending what is most common and explains nothing.
    /// `wanted` are routine reasons that are to be sent all the same.
    pub fn events(namespace: Option<&str>, pod: Option<&str>, wanted: &[&str]) -> Self {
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
        let unwanted = ROUTINE.iter().filter(|reason| !wanted.contains(reason));
        let mut fields: Vec<_> = unwanted.map(|reason| format!("reason!={reason}")).collect();
        fields.extend(pod.map(|name| format!("involvedObject.name={name}")));
        Self { fields: Some(fields.join(",")), ..Self::new(Resource::Events, namespace) }
    }
}

/// What a query has brought.
pub enum Seen {
    /// Every object that exists follows. After the first list, changes since the last watch were missed.
    ListBegan,
    ListEnded,
    Object(WatchEventType, Box<RawValue>),
    /// A list or a watch has failed, and is tried again after a pause.
    Failed(Error),
    /// A watch is working, so any failure before it is over.
    Watching,
    /// The watch is forbidden, so another list follows after this long.
    Polling(Duration),
}

/// Several queries at work. Each gets its turn, so a flood in one does not hold up another.
///
/// A query whose objects are not taken waits, and loses nothing: its list has fixed the version from
/// which the API server will replay every change.
pub struct Watches {
    receiver: mpsc::Receiver<(Arc<Query>, Seen)>,
    sender: mpsc::Sender<(Arc<Query>, Seen)>,
    tasks: JoinSet<()>,
    api: ApiServer,
    follow: bool,
}

impl Watches {
    /// Without `follow`, each query ends with its first list.
    pub fn new(api: &ApiServer, follow: bool) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        Self { receiver, sender, tasks: JoinSet::new(), api: api.clone(), follow }
    }

    pub fn start(&mut self, query: Query) {
        let watch = Watch { api: self.api.clone(), query: query.into(), sender: self.sender.clone() };
        self.tasks.spawn(watch.run(self.follow));
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> (Arc<Query>, Seen) {
        // `self.sender` keeps the channel open.
        let Some(received) = self.receiver.recv().await else { return std::future::pending().await };
        received
    }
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
        let mut backoff = Backoff::new(self.query.resource);
        let mut list_timeout = TIMEOUT;
        loop {
            match self.list(list_timeout).await {
                Ok(_) if !follow => return,
                Ok(version) => self.watch_from(version, &mut backoff).await,
                Err(error) => {
                    if matches!(error, Error::TimedOut(_)) {
                        list_timeout = SLOW_LIST_TIMEOUT;
                    }
                    self.fail(error, &mut backoff).await;
                }
            }
        }
    }

    /// Starts one watch after another, and returns when a new list is needed.
    async fn watch_from(&self, mut version: String, backoff: &mut Backoff) {
        let mut follows_list = true;
        loop {
            let (began, began_at_version) = (Instant::now(), version.clone());
            let result = self.watch(&mut version).await;
            let is_expired = result.as_ref().is_err_and(Error::is_expired);
            let has_lasted = began.elapsed() >= SHORTEST_WATCH && (result.is_ok() || is_expired);
            let has_worked = has_lasted || (version != began_at_version && !is_expired);
            if has_worked {
                *backoff = Backoff::new(self.query.resource);
            }
            match result {
                Ok(()) if has_worked => {}
                Ok(()) => self.fail(Error::Broken("its watch ended at once".to_owned()), backoff).await,
                // A version expires on a quiet watch and in a restart, but not straight after its list.
                Err(_) if is_expired && (has_worked || !follows_list) => {}
                Err(error)
                    if let (Some(403 | 405), Some(pause)) = (error.code(), self.query.poll_interval) =>
                {
                    self.send(Seen::Polling(pause)).await;
                    return sleep(pause).await;
                }
                Err(error) => self.fail(error, backoff).await,
            }
            if is_expired || backoff.needs_list() {
                return;
            }
            follows_list = false;
        }
    }

    async fn fail(&self, error: Error, backoff: &mut Backoff) {
        let pause = backoff.pause_after(&error);
        self.send(Seen::Failed(error)).await;
        sleep(pause).await;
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

    /// One watch, which advances `version` with each change and bookmark.
    async fn watch(&self, version: &mut String) -> Result<(), Error> {
        // A half-open connection shows only by a watch that outlasts its timeout, so that is short. But
        // Events get no bookmarks, and a version that no Event has advanced is soon compacted away, which
        // costs a list. So the watch of Events is longer, and has no field selector.
        let is_of_events = self.query.resource == Resource::Events;
        let seconds = if is_of_events { 290 } else { 60 };
        let label_selector = self.query.labels.clone();
        let field_selector = self.query.fields.clone().filter(|_| !is_of_events);
        let params =
            WatchParams { label_selector, field_selector, ..WatchParams::default() }.timeout(seconds);
        let request = self.request().watch(&params, version).map_err(Error::broken)?;
        let body =
            reader(self.api.send(request, TIMEOUT).await?, Duration::from_secs(seconds.into()) + TIMEOUT);
        let mut forwarding = pin!(self.forward_changes(body, version));
        if let Ok(ended_early) = tokio::time::timeout(WORKING_AFTER, &mut forwarding).await {
            return ended_early;
        }
        tokio::join!(self.send(Seen::Watching), forwarding).1
    }

    async fn forward_changes(&self, body: impl AsyncRead + Unpin, version: &mut String) -> Result<(), Error> {
        let mut lines = FramedRead::new(body, LinesCodec::new_with_max_length(OBJECT_LIMIT));
        while let Some(line) = lines.try_next().await.map_err(Error::broken)? {
            let WatchEvent { kind, object } = serde_json::from_str(&line).map_err(Error::broken)?;
            let event_type = match &*kind {
                "ERROR" => {
                    return Err(Error::Refused(serde_json::from_str(object.get()).map_err(Error::broken)?));
                }
                "BOOKMARK" => None,
                "DELETED" => Some(WatchEventType::Deleted),
                _ => Some(WatchEventType::Modified),
            };
            if let Ok(Object { metadata, .. }) = serde_json::from_str(object.get()) {
                *version = metadata.resource_version.to_string();
            }
            if let Some(event_type) = event_type {
                self.send(Seen::Object(event_type, object.to_owned())).await;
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
