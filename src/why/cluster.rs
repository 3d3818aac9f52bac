//! Asks a cluster: once, until the work has ended, or without end.

use std::time::Duration;

use indicatif::ProgressBar;
use tokio::time::Instant;

use super::{
    Announce, Answer, Attempt, Observations, Target,
    session::Session,
    target::WORKLOADS,
    wait::{Waited, wait},
};
use crate::{
    cause::node_events::node_to_ask_about,
    ending::WatchEventType,
    service::{ApiServer, Resource, events_about_node},
};

/// For a request that only adds to an answer.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// How many names a completion offers.
const NAME_COUNT: usize = 5000;
const NODE_BYTE_LIMIT: usize = 2 << 20;

/// For how long the cluster is watched.
pub enum Follow {
    No,
    /// With `--start-timeout`, the wait also ends if the work has not started by then.
    UntilWorkEnds(Option<Duration>),
    Forever(Announce),
}

/// Cancel safe: `observations` holds what has been learned so far. `progress` counts the first lists.
pub async fn ask_cluster(
    api: &ApiServer,
    observations: &mut Observations,
    follow: Follow,
    progress: &ProgressBar,
) -> anyhow::Result<Waited> {
    let began = Instant::now();
    let mut session = Session::new(api, observations, !matches!(follow, Follow::No), progress);
    session.read_first_lists().await?;
    match follow {
        Follow::No => Ok(Waited::Done),
        Follow::UntilWorkEnds(start_timeout) => {
            wait(&mut session, start_timeout.and_then(|limit| began.checked_add(limit))).await
        }
        Follow::Forever(announce) => {
            session.observations.announce_with(announce);
            loop {
                session.follow_until(Instant::now() + Duration::from_secs(1)).await?;
            }
        }
    }
}

/// Asks what the answer still lacks about a node: its Events, or the Node itself if the pod that is explained is
/// stuck in its deletion. Without the right to those, the answer stands as it is.
pub async fn ask_about_node(api: &ApiServer, observations: &mut Observations) {
    let question = &observations.scope.question;
    if let Target::Node(node) = question.target.clone() {
        // The list of one namespace's Events has none about a Node.
        if question.namespace.is_some() {
            read_node_events(api, observations, &node).await;
        }
    } else if let Some(Attempt { ending, .. }) =
        Answer::new(&observations.scope, api.now()).and_then(|it| it.explained)
    {
        let spec = ending.spec();
        let is_terminating = spec.deletion_requested_at.is_some() && !ending.work_has_ended();
        if let Some(node) = node_to_ask_about(spec) {
            read_node_events(api, observations, node).await;
        } else if let Some(node) = spec.node.as_ref().filter(|_| is_terminating) {
            read_node(api, observations, node).await;
        }
    }
}

async fn read_node_events(api: &ApiServer, observations: &mut Observations, node: &str) {
    for event in events_about_node(api, node).await {
        let _ = observations.take(Resource::Events, WatchEventType::Listed, event.get(), api.now());
    }
}

async fn read_node(api: &ApiServer, observations: &mut Observations, node: &str) {
    let path = format!("{}/{node}", Resource::Nodes.path(None));
    match api.read_start(&path, NODE_BYTE_LIMIT, LOOKUP_TIMEOUT).await {
        Ok(json) => {
            let json = String::from_utf8_lossy(&json);
            let _ = observations.take(Resource::Nodes, WatchEventType::Listed, &json, api.now());
        }
        Err(error) if error.code() == Some(404) => observations.scope.pods.nodes.observe_absence(node),
        Err(_) => {}
    }
}

/// The types of workload that have this name, for someone who asked about it as a pod.
pub async fn workloads_named(api: &ApiServer, namespace: &str, name: &str) -> Vec<&'static str> {
    let lookups = WORKLOADS.map(async |(_, _, names)| {
        let path = format!("{}/{name}", collection_of(names[0], namespace)?);
        api.read_start(&path, 1, LOOKUP_TIMEOUT).await.ok().map(|_| names[0])
    });
    futures::future::join_all(lookups).await.into_iter().flatten().collect()
}

/// The names of the objects of a built-in type, for a shell's completion. A pod that is gone is not among them.
pub async fn names_of(api: &ApiServer, typed_kind: &str, namespace: &str) -> Vec<String> {
    let Some(collection) = collection_of(typed_kind, namespace) else { return Vec::new() };
    tokio::time::timeout(LOOKUP_TIMEOUT, api.names(&collection, NAME_COUNT)).await.unwrap_or_default()
}

fn collection_of(typed_kind: &str, namespace: &str) -> Option<String> {
    let plural = match format!("{typed_kind}/any").parse().ok()? {
        Target::Pod(_) => return Some(Resource::Pods.path(Some(namespace))),
        Target::Node(_) => return Some(Resource::Nodes.path(None)),
        Target::Job(_) => return Some(Resource::Jobs.path(Some(namespace))),
        Target::CronJob(_) => return Some(Resource::CronJobs.path(Some(namespace))),
        Target::Workload { kind, .. } => kind.to_lowercase() + "s",
        Target::All | Target::Jobs | Target::Owner { .. } => return None,
    };
    Some(format!("/apis/apps/v1/namespaces/{namespace}/{plural}"))
}
