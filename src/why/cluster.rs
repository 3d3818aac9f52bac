//! Asks a cluster: once, until the work has ended, or without end.

use std::time::Duration;

use indicatif::ProgressBar;
use tokio::time::Instant;

use super::{
    Announce, Attempt, Observations,
    nodes::NodeState,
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

/// Asks about the node of the pod that the answer explains: for its Events if the pod was interrupted, or for
/// the Node if the pod is stuck in its deletion. Without the right to those, the answer stands as it is.
pub async fn ask_about_node(api: &ApiServer, observations: &mut Observations, pod: &Attempt) {
    let spec = pod.ending.spec();
    let Some(node) = &spec.node else { return };
    let mut take =
        |resource, json: &str| observations.take(resource, WatchEventType::Listed, json, api.now());
    if node_to_ask_about(spec).is_some() {
        for event in events_about_node(api, node).await {
            let _ = take(Resource::Events, event.get());
        }
    } else if spec.deletion_requested_at.is_some() && !pod.ending.work_has_ended() {
        let path = format!("{}/{node}", Resource::Nodes.path(None));
        match api.read_start(&path, NODE_BYTE_LIMIT, LOOKUP_TIMEOUT).await {
            Ok(json) => drop(take(Resource::Nodes, &String::from_utf8_lossy(&json))),
            Err(error) if error.code() == Some(404) => {
                observations.scope.pods.nodes.set(node, NodeState::Gone)
            }
            Err(_) => {}
        }
    }
}

/// The types of workload that have this name, for someone who asked about it as a pod.
pub async fn workloads_named(api: &ApiServer, namespace: &str, name: &str) -> Vec<&'static str> {
    let lookups = WORKLOADS.map(async |(kind, _, names)| {
        let group = if kind.ends_with("Job") { "batch" } else { "apps" };
        let path = format!("/apis/{group}/v1/namespaces/{namespace}/{}/{name}", names[1]);
        api.read_start(&path, 1, LOOKUP_TIMEOUT).await.ok().map(|_| names[0])
    });
    futures::future::join_all(lookups).await.into_iter().flatten().collect()
}
