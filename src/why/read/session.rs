//! Reads and follows a cluster for one question. Only the right to list pods is needed; all else adds to the answer.

use std::{collections::BTreeMap, time::Duration};

use anyhow::anyhow;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use hyper::Method;
use indicatif::ProgressBar;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Sink,
    outages::{Call, Outages},
    sources::Unread,
};
use crate::{
    ending::WatchEventType,
    pod::Object,
    service::{
        ApiServer, Resource,
        cluster::Error,
        watch::{Query, Seen, Watches},
    },
    why::question::{JobChoice, Plan},
};

/// Records and Jobs explain pods, so the list of pods waits for theirs, unless those are silent for this long.
const HEAD_START: Duration = Duration::from_secs(1);
/// Any list but that of pods is given up when it has been silent for this long.
const LIST_SILENCE_LIMIT: Duration = Duration::from_secs(5);
/// An API server that has just started refuses calls for a moment, and a token may be about to be replaced.
const REFUSAL_LIMIT: Duration = Duration::from_secs(15);
/// How long the first list of pods is tried again, once it has begun or while the API server sheds load.
const FIRST_LIST_LIMIT: Duration = Duration::from_secs(60);
/// A watch on a connection that has gone dead is just quiet, so the API server is also asked for its version.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

/// How far the list of pods is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PodList {
    Requested,
    Begun,
    Ended,
    BegunAgain,
}

pub struct Session<'a, S> {
    pub api: &'a ApiServer,
    pub sink: &'a mut S,
    pub outages: Outages,
    progress: &'a ProgressBar,
    is_following: bool,
    /// The owners whose end a wait cannot see in anything else.
    needed: Vec<Resource>,
    pods: Watches,
    pod_list: PodList,
    /// The watches of everything else, with their queries.
    context: Watches,
    queries: Vec<Query>,
    /// The lists of `context` that are still expected, each with its latest failure.
    awaited: BTreeMap<Resource, Option<Error>>,
    last_listed_at: Instant,
    checks: BoxStream<'static, Result<(), Error>>,
}

impl<'a, S: Sink> Session<'a, S> {
    /// `progress` counts the objects of the first lists.
    pub fn new(api: &'a ApiServer, sink: &'a mut S, is_following: bool, progress: &'a ProgressBar) -> Self {
        Self {
            api,
            sink,
            needed: Vec::new(),
            outages: Outages::default(),
            progress,
            is_following,
            pods: Watches::new(api, is_following),
            pod_list: PodList::Requested,
            context: Watches::new(api, is_following),
            queries: Vec::new(),
            awaited: BTreeMap::new(),
            last_listed_at: Instant::now(),
            checks: if is_following { checks(api.clone()) } else { stream::pending().boxed() },
        }
    }

    /// Reads records and owners, then Events, and last the pods, so that each pod is folded once with all that is
    /// known of it. The pods are asked for before the Events all the same, or one that ended in between would lack its own.
    pub async fn read_first_lists(&mut self, plan: &Plan) -> anyhow::Result<()> {
        self.needed.extend((plan.jobs != JobChoice::None).then_some(Resource::Jobs));
        self.needed.extend(plan.owner.as_ref().and_then(|owner| Resource::of_kind(&owner.kind)));
        self.start(plan.context.clone());
        self.read_context(HEAD_START, Option::is_none).await?;
        self.pods.start(plan.pods_query.clone());
        // Which Events a named pod needs depends on that pod.
        self.read_pods_until(if plan.pod_name().is_some() { PodList::Ended } else { PodList::Begun }).await?;
        self.start(self.sink.queries_after_pods(self.is_following));
        self.finish_lists().await?;
        self.read_pods_until(PodList::Ended).await?;
        self.progress.finish_and_clear();
        Ok(())
    }

    /// Begins to read an owner that is asked about. It is among the first lists.
    pub(super) fn need(&mut self, query: Query) {
        self.needed.push(query.resource);
        self.start(vec![query]);
    }

    /// Lists those of these resources that are not being read yet, and follows them if the pods are followed.
    pub(super) async fn read_also(&mut self, mut queries: Vec<Query>) -> anyhow::Result<()> {
        queries.retain(|query| self.queries.iter().all(|other| other.resource != query.resource));
        self.start(queries);
        self.finish_lists().await
    }

    /// Takes what comes until then.
    pub async fn follow_until(&mut self, deadline: Instant) -> anyhow::Result<()> {
        while Instant::now() < deadline {
            self.take_next(true, deadline).await?;
        }
        Ok(())
    }

    /// Lists once more whatever is not being watched at this moment. Nothing but pods is followed after that.
    pub async fn catch_up(&mut self) -> anyhow::Result<()> {
        let unread = &self.sink.sources().unread;
        let is_behind = |query: &Query| unread.get(&query.resource) == Some(&Unread::Failing);
        let behind: Vec<_> = self.queries.drain(..).filter(is_behind).collect();
        self.context = Watches::new(self.api, false);
        self.start(behind);
        self.finish_lists().await
    }

    /// While pods are being listed again, those that are gone still look as if they were there.
    pub fn is_listing_pods(&self) -> bool {
        self.pod_list != PodList::Ended
    }

    fn start(&mut self, queries: Vec<Query>) {
        for query in queries {
            self.awaited.insert(query.resource, None);
            self.context.start(query.clone());
            self.queries.push(query);
        }
    }

    async fn read_pods_until(&mut self, stage: PodList) -> anyhow::Result<()> {
        while self.pod_list < stage {
            self.take_next(true, Instant::now() + Duration::from_secs(1)).await?;
        }
        Ok(())
    }

    /// Reads on while a list is awaited whose latest failure passes this test, and the lists are not silent.
    async fn read_context(
        &mut self,
        silence: Duration,
        is_awaited: fn(&Option<Error>) -> bool,
    ) -> anyhow::Result<()> {
        self.last_listed_at = Instant::now();
        while self.awaited.values().any(is_awaited) && self.last_listed_at.elapsed() < silence {
            self.take_next(false, self.last_listed_at + silence).await?;
        }
        Ok(())
    }

    async fn finish_lists(&mut self) -> anyhow::Result<()> {
        self.read_context(LIST_SILENCE_LIMIT, |_| true).await?;
        for (resource, error) in std::mem::take(&mut self.awaited) {
            self.go_without(resource, &error.unwrap_or(Error::TimedOut(LIST_SILENCE_LIMIT)));
        }
        Ok(())
    }

    async fn take_next(&mut self, with_pods: bool, deadline: Instant) -> anyhow::Result<()> {
        self.outages.report();
        let (query, seen) = tokio::select! {
            of_pods = self.pods.next(), if with_pods => of_pods,
            of_context = self.context.next() => of_context,
            Some(checked) = self.checks.next() => return self.take_check(checked),
            () = sleep_until(deadline) => return Ok(()),
        };
        let resource = query.resource;
        match seen {
            Seen::Object(event_type, json) => self.take_object(resource, event_type, json.get()),
            Seen::ListBegan => self.begin_list(resource),
            Seen::ListEnded => self.end_list(resource),
            Seen::Watching => self.is_up_to_date(resource),
            Seen::Polling(pause) => {
                let warning =
                    format!("you may not watch {resource}, so they are listed every {} s", pause.as_secs());
                self.sink.sources().warn(&warning);
            }
            Seen::Failed(error) if resource == Resource::Pods => return self.pods_failed(&error),
            Seen::Failed(error) => return self.context_failed(resource, error).await,
        }
        Ok(())
    }

    fn take_object(&mut self, resource: Resource, event_type: WatchEventType, json: &str) {
        if event_type == WatchEventType::Listed {
            self.progress.inc(1);
            self.last_listed_at = Instant::now();
        }
        if let Err(error) = self.sink.take(resource, event_type, json, self.api.now()) {
            let name = serde_json::from_str::<Object>(json).map(|object| object.metadata.name.to_string());
            let sources = self.sink.sources();
            sources.is_incomplete |= matches!(resource, Resource::Pods | Resource::Jobs | Resource::PodExits);
            sources.warn(&format!(
                "{resource}/{} cannot be read, and was skipped: {error}",
                name.unwrap_or_default()
            ));
        }
    }

    fn begin_list(&mut self, resource: Resource) {
        if resource == Resource::Pods {
            self.pod_list =
                if self.pod_list >= PodList::Ended { PodList::BegunAgain } else { PodList::Begun };
        }
        self.sink.begin_list(resource);
    }

    fn end_list(&mut self, resource: Resource) {
        self.sink.end_list(resource, self.api.now());
        self.awaited.remove(&resource);
        self.is_up_to_date(resource);
        if resource == Resource::Pods
            && std::mem::replace(&mut self.pod_list, PodList::Ended) == PodList::BegunAgain
        {
            let sources = self.sink.sources();
            sources.has_gap = true;
            sources.warn("the watch had a gap, and pods that were deleted in it may have been missed");
        }
    }

    fn is_up_to_date(&mut self, resource: Resource) {
        self.outages.succeeded(Call::Resource(resource));
        self.sink.sources().unread.remove(&resource);
    }

    /// Any answer but these shows that the API server is there. A proxy need not let this call through.
    fn take_check(&mut self, checked: Result<(), Error>) -> anyhow::Result<()> {
        match checked {
            Err(error) if matches!(error.code(), None | Some(401 | 502..=504)) => {
                let has_lasted = self.outages.failed(Call::Cluster, &error) >= REFUSAL_LIMIT;
                if has_lasted && error.code() == Some(401) {
                    Err(explain(Resource::Pods, &error))
                } else {
                    Ok(())
                }
            }
            _ => {
                self.outages.succeeded(Call::Cluster);
                Ok(())
            }
        }
    }

    fn pods_failed(&mut self, error: &Error) -> anyhow::Result<()> {
        let limit = match (self.pod_list, error.code()) {
            (PodList::Requested, Some(429)) | (PodList::Begun, _) => FIRST_LIST_LIMIT,
            (PodList::Requested, _) => Duration::ZERO,
            (_, Some(401 | 403)) => REFUSAL_LIMIT,
            // Once it is under way, a wait outlasts any outage.
            _ => Duration::MAX,
        };
        let has_lasted = self.outages.failed(Call::Resource(Resource::Pods), error) >= limit;
        if has_lasted { Err(explain(Resource::Pods, error)) } else { Ok(()) }
    }

    async fn context_failed(&mut self, resource: Resource, error: Error) -> anyhow::Result<()> {
        let may_pass = matches!(error.code(), None | Some(410 | 429 | 500..));
        match self.awaited.get_mut(&resource) {
            // `Watches` tries the list again.
            Some(latest) if may_pass => *latest = Some(error),
            Some(_) => self.list_was_refused(resource, &error).await,
            None => return self.watch_failed(resource, &error),
        }
        Ok(())
    }

    async fn list_was_refused(&mut self, resource: Resource, error: &Error) {
        self.awaited.remove(&resource);
        if resource == Resource::PodExits && is_not_served(self.api, error).await {
            self.sink.sources().has_records = Some(false);
            self.sink.sources().unread.remove(&resource);
        } else if error.code() == Some(401) {
            // The list of pods says better what is wrong with the credentials.
            self.sink.sources().unread.insert(resource, Unread::Failing);
        } else {
            self.go_without(resource, error);
        }
    }

    /// A query that had been read or given up has failed again.
    fn watch_failed(&mut self, resource: Resource, error: &Error) -> anyhow::Result<()> {
        let sources = self.sink.sources();
        let is_absent = resource == Resource::PodExits && sources.has_records == Some(false);
        if is_absent || *sources.unread.entry(resource).or_insert(Unread::Failing) == Unread::Forbidden {
            return Ok(());
        }
        let is_needed = self.needed.contains(&resource);
        let is_refusal = matches!(error.code(), Some(403 | 404));
        if is_refusal && !is_needed {
            return Ok(());
        }
        let has_lasted = self.outages.failed(Call::Resource(resource), error) >= REFUSAL_LIMIT;
        if is_refusal && has_lasted { Err(explain(resource, error)) } else { Ok(()) }
    }

    fn go_without(&mut self, resource: Resource, error: &Error) {
        let sources = self.sink.sources();
        let is_forbidden = error.code() == Some(403);
        sources.unread.insert(resource, if is_forbidden { Unread::Forbidden } else { Unread::Failing });
        // A namespace can have many kinds of owner, which mostly have no bearing on the question.
        if is_forbidden && matches!(resource, Resource::Custom(_)) && !self.needed.contains(&resource) {
            return;
        }
        sources.warn(&if is_forbidden {
            format!("you may not read {resource}, so the answer lacks what they say")
        } else {
            format!("cannot read {resource}, so the answer lacks what they say: {error}")
        });
    }
}

fn checks(api: ApiServer) -> BoxStream<'static, Result<(), Error>> {
    let check = async |api: ApiServer| {
        sleep(CHECK_INTERVAL).await;
        Some((api.read_start("/version", 4096, CHECK_TIMEOUT).await.map(drop), api))
    };
    stream::unfold(api, check).boxed()
}

/// The API server checks rights first, so a resource that does not exist is forbidden to most people.
async fn is_not_served(api: &ApiServer, error: &Error) -> bool {
    let discovery = api.call(Method::GET, "/apis/pod-status-guard.io", Vec::new());
    error.code() == Some(404)
        || (error.code() == Some(403) && discovery.await.is_err_and(|error| error.code() == Some(404)))
}

fn explain(resource: Resource, error: &Error) -> anyhow::Error {
    match error.code() {
        Some(400) => anyhow!("bad selector: {error}"),
        Some(401) => anyhow!("the cluster does not accept your credentials; log in again: {error}"),
        Some(403) => anyhow!("you may not list {resource} there, which takes the view role: {error}"),
        _ => anyhow!("{error}"),
    }
}
