//! Asks a cluster. Only the right to list pods is needed; all else adds to the answer.

use std::{
    io::{Write, stderr},
    time::Duration,
};

use anyhow::{anyhow, bail};
use hyper::Method;
use indicatif::ProgressBar;
use tokio::time::{Instant, timeout_at};

use super::{Announce, Observations, target::WORKLOADS, waiting_for};
use crate::{
    ending::WatchEventType,
    pod::Object,
    service::{
        ApiServer, Resource,
        cluster::Error,
        watch::{Query, Seen, Watches},
    },
};

/// How often a wait looks at what it is waiting for. That can read every pod of a Job.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);

/// How long the list of pods waits for those of records and Jobs, in whose light pods are read.
const HEAD_START: Duration = Duration::from_secs(1);
/// Once the pods have been read, another list is given up when it has been silent for this long.
const LIST_SILENCE_LIMIT: Duration = Duration::from_secs(5);

/// For how long the cluster is watched.
pub enum Follow {
    No,
    /// With `--start-timeout`, the wait also ends if the work has not started by then.
    UntilWorkEnds(Option<Duration>),
    Forever(Announce),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    Answered,
    WorkDidNotStart,
}

/// Cancel safe: `observations` holds what has been learned so far. `progress` counts the first lists.
pub async fn ask_cluster(
    api: &ApiServer,
    observations: &mut Observations,
    follow: Follow,
    progress: &ProgressBar,
) -> anyhow::Result<Asked> {
    let began = Instant::now();
    let is_following = !matches!(follow, Follow::No);
    let watches = Watches::new(api, is_following);
    let unread =
        [Resource::PodExits, Resource::Jobs, Resource::Events].map(|resource| (resource, None)).into();
    let mut session = Session { api, watches, observations, has_listed: false, is_listing: true, unread };
    session.read_first_lists(is_following, progress).await?;
    progress.finish_and_clear();
    match follow {
        Follow::No => Ok(Asked::Answered),
        Follow::UntilWorkEnds(start_timeout) => {
            session.wait(start_timeout.and_then(|limit| began.checked_add(limit))).await
        }
        Follow::Forever(announce) => {
            session.observations.announce_with(announce);
            loop {
                let (query, seen) = session.watches.next().await;
                session.take(query.resource, seen).await?;
            }
        }
    }
}

struct Session<'a> {
    api: &'a ApiServer,
    watches: Watches,
    observations: &'a mut Observations,
    /// The first list of pods has ended.
    has_listed: bool,
    is_listing: bool,
    /// The other first lists that may yet end, each with its latest failure.
    unread: Vec<(Resource, Option<Error>)>,
}

impl Session<'_> {
    /// Reads records and Jobs, then pods, and last Events, when the pods have shown which are needed.
    async fn read_first_lists(&mut self, is_following: bool, progress: &ProgressBar) -> anyhow::Result<()> {
        let question = &self.observations.scope.question;
        let pods = question.pods_query();
        self.watches.start(question.records_query());
        self.watches.start(Query::new(Resource::Jobs, question.namespace.as_deref()));
        let deadline = Instant::now() + HEAD_START;
        while self.unread.iter().any(|(resource, error)| *resource != Resource::Events && error.is_none())
            && let Ok((query, seen)) = timeout_at(deadline, self.watches.next()).await
        {
            progress.inc(1);
            self.take(query.resource, seen).await?;
        }
        self.watches.start(pods);
        while !self.has_listed {
            let (query, seen) = self.watches.next().await;
            progress.inc(1);
            self.take(query.resource, seen).await?;
        }
        self.watches.start(self.observations.scope.events_query(is_following));
        let mut deadline = Instant::now() + LIST_SILENCE_LIMIT;
        while !self.unread.is_empty()
            && let Ok((query, seen)) = timeout_at(deadline, self.watches.next()).await
        {
            progress.inc(1);
            if matches!(seen, Seen::Object(WatchEventType::Listed, _)) {
                deadline = Instant::now() + LIST_SILENCE_LIMIT;
            }
            self.take(query.resource, seen).await?;
        }
        for (resource, error) in std::mem::take(&mut self.unread) {
            self.go_without(resource, &error.unwrap_or(Error::TimedOut(LIST_SILENCE_LIMIT)));
        }
        Ok(())
    }

    async fn wait(&mut self, mut start_deadline: Option<Instant>) -> anyhow::Result<Asked> {
        let scope = &mut self.observations.scope;
        // A named pod or Job will not appear later, but a workload's or a selector's pods may.
        if !scope.has_subject() && scope.question.is_about_one_thing() {
            return Ok(Asked::Answered);
        }
        if scope.question.job().is_some() {
            scope.jobs.close();
        }
        let mut told = String::new();
        loop {
            let scope = &self.observations.scope;
            let review_began = Instant::now();
            if !self.is_listing {
                if scope.work_has_ended(self.api.now()) {
                    return Ok(Asked::Answered);
                }
                let waiting_for = waiting_for(scope, self.api.now());
                if waiting_for != told {
                    let _ = writeln!(stderr(), "waiting: {waiting_for}");
                    told = waiting_for;
                }
                start_deadline.take_if(|_| scope.work_has_begun());
                if start_deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                    return Ok(Asked::WorkDidNotStart);
                }
            }
            // However large the Job, most of the time goes to following the cluster.
            let next_review = Instant::now() + REVIEW_INTERVAL.max(review_began.elapsed() * 10);
            while Instant::now() < next_review
                && let Ok((query, seen)) = timeout_at(next_review, self.watches.next()).await
            {
                self.take(query.resource, seen).await?;
            }
        }
    }

    async fn take(&mut self, resource: Resource, seen: Seen) -> anyhow::Result<()> {
        let observations = &mut *self.observations;
        match seen {
            Seen::Object(event_type, json) => {
                if let Err(error) = observations.take(resource, event_type, json.get(), self.api.now()) {
                    let name = serde_json::from_str::<Object>(json.get())
                        .map(|object| object.metadata.name.to_string());
                    let name = name.unwrap_or_default();
                    observations.sources.is_incomplete |= resource != Resource::Events;
                    observations
                        .sources
                        .warn(&format!("{resource}/{name} cannot be read, and was skipped: {error}"));
                }
            }
            Seen::ListBegan => {
                self.is_listing |= resource == Resource::Pods;
                observations.begin_list(resource);
            }
            Seen::ListEnded => {
                observations.end_list(resource, self.api.now());
                self.unread.retain(|(other, _)| *other != resource);
                if resource == Resource::Pods {
                    self.is_listing = false;
                    if std::mem::replace(&mut self.has_listed, true) {
                        let gap =
                            "the watch had a gap, and pods that were deleted in it may have been missed";
                        observations.sources.warn(gap);
                    }
                }
            }
            Seen::Failed(error) if resource != Resource::Pods => {
                self.other_list_failed(resource, error).await
            }
            Seen::Failed(error) if !self.has_listed && error.code() != Some(429) => {
                return Err(explain(&error));
            }
            Seen::Failed(error) if error.lacks_right() && error.says("cannot watch") => {
                bail!("you may not watch pods: {error}")
            }
            // Once it is under way, a watch outlasts an API server's restart.
            Seen::Failed(_) | Seen::Watching => {}
        }
        Ok(())
    }

    async fn other_list_failed(&mut self, resource: Resource, error: Error) {
        let Some(place) = self.unread.iter().position(|(other, _)| *other == resource) else { return };
        if matches!(error.code(), None | Some(429 | 500..)) {
            // `Watches` tries the list again.
            self.unread[place].1 = Some(error);
            return;
        }
        self.unread.remove(place);
        if resource == Resource::PodExits && is_not_served(self.api, &error).await {
            self.observations.sources.has_records = Some(false);
        } else if error.code() != Some(401) {
            // The list of pods says better what is wrong with the credentials.
            self.go_without(resource, &error);
        }
    }

    fn go_without(&mut self, resource: Resource, error: &Error) {
        self.observations.sources.lacks_jobs |= resource == Resource::Jobs;
        self.observations.sources.warn(&match error.code() {
            Some(403) => format!("you may not read {resource}, so the answer lacks what they say"),
            _ => format!("cannot read {resource}, so the answer lacks what they say: {error}"),
        });
    }
}

/// The types of workload that have this name, for someone who asked about it as a pod.
pub async fn workloads_named(api: &ApiServer, namespace: &str, name: &str) -> Vec<&'static str> {
    let lookups = WORKLOADS.map(async |(kind, _, names)| {
        let group = if kind.ends_with("Job") { "batch" } else { "apps" };
        let path = format!("/apis/{group}/v1/namespaces/{namespace}/{}/{name}", names[1]);
        api.read_start(&path, 1, Duration::from_secs(2)).await.ok().map(|_| names[0])
    });
    futures::future::join_all(lookups).await.into_iter().flatten().collect()
}

/// The API server checks rights first, so a resource that does not exist is forbidden to most people.
async fn is_not_served(api: &ApiServer, error: &Error) -> bool {
    let discovery = api.call(Method::GET, "/apis/pod-status-guard.io", Vec::new());
    error.code() == Some(404)
        || (error.code() == Some(403) && discovery.await.is_err_and(|error| error.code() == Some(404)))
}

fn explain(error: &Error) -> anyhow::Error {
    match error.code() {
        Some(400) => anyhow!("bad selector: {error}"),
        Some(401) => anyhow!("the cluster does not accept your credentials; log in again: {error}"),
        Some(403) => anyhow!("you may not list pods there, which takes the view role: {error}"),
        _ => anyhow!("{error}"),
    }
}
