//! Single requests that only add to an answer. If one fails, the answer stands as it is.

use std::time::Duration;

use serde_json::json;

use super::Sink;
use crate::{
    ending::{Ending, WatchEventType},
    service::{ApiServer, Resource, cluster::Error, events_about_node},
    why::question::{Target, WORKLOADS},
};

const TIMEOUT: Duration = Duration::from_secs(2);
const LOG_TIMEOUT: Duration = Duration::from_secs(3);
/// How many names a completion offers.
const NAME_COUNT: usize = 5000;
const OBJECT_BYTE_LIMIT: usize = 2 << 20;
const LOG_BYTE_LIMIT: usize = 1 << 20;

pub async fn read_node_events(api: &ApiServer, sink: &mut impl Sink, node: &str) {
    for event in events_about_node(api, node).await {
        let _ = sink.take(Resource::Events, WatchEventType::Listed, event.get(), api.now());
    }
}

pub async fn read_node(api: &ApiServer, sink: &mut impl Sink, node: &str) {
    let path = format!("{}/{node}", Resource::Nodes.path(None));
    let (how, json) = match api.read_start(&path, OBJECT_BYTE_LIMIT, TIMEOUT).await {
        Ok(json) => (WatchEventType::Listed, String::from_utf8_lossy(&json).into_owned()),
        Err(error) if error.code() == Some(404) => {
            (WatchEventType::Deleted, json!({"metadata": {"name": node}}).to_string())
        }
        Err(_) => return,
    };
    let _ = sink.take(Resource::Nodes, how, &json, api.now());
}

/// The last lines of a container's log, and whether they were so long that the end is missing.
pub async fn read_log(
    api: &ApiServer,
    pod: &Ending,
    (container, is_previous): (&str, bool),
    line_count: usize,
) -> Result<(Vec<String>, bool), Error> {
    let path = format!(
        "{}/{}/log?container={container}&previous={is_previous}&tailLines={line_count}&limitBytes={LOG_BYTE_LIMIT}",
        Resource::Pods.path(Some(pod.namespace())),
        pod.spec().pod.name,
    );
    let bytes = api.read_start(&path, LOG_BYTE_LIMIT, LOG_TIMEOUT).await?;
    // A virtual kubelet may send more than was asked for.
    let mut lines: Vec<_> =
        String::from_utf8_lossy(&bytes).lines().rev().take(line_count).map(str::to_owned).collect();
    lines.reverse();
    Ok((lines, bytes.len() >= LOG_BYTE_LIMIT))
}

/// The type of a workload that has this name, for someone who asked about it as a pod.
pub async fn workload_named(api: &ApiServer, namespace: &str, name: &str) -> Option<&'static str> {
    let lookups = WORKLOADS.map(async |(_, names)| {
        let path = format!("{}/{name}", collection_of(names[0], namespace)?);
        api.read_start(&path, 1, TIMEOUT).await.ok().map(|_| names[0])
    });
    futures::future::join_all(lookups).await.into_iter().flatten().next()
}

/// The names of the objects of a built-in type, for a shell's completion. A pod that is gone is not among them.
pub async fn names_of(api: &ApiServer, typed_kind: &str, namespace: &str) -> Vec<String> {
    let Some(collection) = collection_of(typed_kind, namespace) else { return Vec::new() };
    tokio::time::timeout(TIMEOUT, api.names(&collection, NAME_COUNT)).await.unwrap_or_default()
}

fn collection_of(typed_kind: &str, namespace: &str) -> Option<String> {
    Some(match format!("{typed_kind}/any").parse().ok()? {
        Target::Pod(_) => Resource::Pods.path(Some(namespace)),
        Target::Node(_) => Resource::Nodes.path(None),
        target => Resource::of_kind(&target.owner()?.kind)?.path(Some(namespace)),
    })
}
