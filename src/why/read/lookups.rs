//! Single requests that only add to an answer. If one fails, the answer stands as it is.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::{Sink, Sources, Suggestion};
use crate::{
    ending::{Ending, WatchEventType},
    service::{ApiServer, Resource, cluster::Error, events_about, events_about_node},
    why::question::{Question, Target, WORKLOADS, is_uid},
};

const TIMEOUT: Duration = Duration::from_secs(2);
const LOG_TIMEOUT: Duration = Duration::from_secs(3);
/// How many names a completion offers, or are searched for a mistyped one.
const NAME_COUNT: usize = 5000;
const OBJECT_BYTE_LIMIT: usize = 2 << 20;
const LOG_BYTE_LIMIT: usize = 1 << 20;

pub async fn read_node_events(api: &ApiServer, sink: &mut impl Sink, node: &str) {
    for event in events_about_node(api, node).await {
        let _ = sink.take(Resource::Events, WatchEventType::Listed, event.get(), api.now());
    }
}

pub async fn read_claim_events(api: &ApiServer, sink: &mut impl Sink, namespace: &str, claims: &[String]) {
    let lookups = claims.iter().map(|claim| events_about(api, namespace, "PersistentVolumeClaim", claim));
    for event in join_all(lookups).await.into_iter().flatten() {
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

/// Looks for what was meant, when the object that is named is not there: a workload of that name in place of a
/// pod, the name in another namespace, or a name that is nearly the same.
pub async fn look_for_what_was_meant(api: &ApiServer, sources: &mut Sources, question: &Question) {
    let (resource, name) = match &question.target {
        Target::Pod(name) if !is_uid(name) => (Some(Resource::Pods), name),
        target if let Some(owner) = target.owner() => {
            (sources.owner.or(Resource::of_kind(&owner.kind)), &owner.name)
        }
        _ => return,
    };
    let (Some(resource), namespace) = (resource, question.namespace.as_deref()) else { return };
    let of_type = WORKLOADS.map(async |(kind, names)| {
        let collection = Resource::of_kind(kind).filter(|it| *it != resource)?.path(Some(namespace?));
        api.read_start(&format!("{collection}/{name}"), 1, TIMEOUT).await.ok().map(|_| names[0])
    });
    let (types, elsewhere, beside) = tokio::join!(
        join_all(of_type),
        names(api, resource.path(None), Some(name)),
        names(api, resource.path(namespace), None)
    );
    types.into_iter().flatten().for_each(|kind| sources.suggest(Suggestion::Type(kind)));
    for (namespace, other) in elsewhere.iter().chain(&beside) {
        sources.consider(question, name, (namespace, other));
    }
}

/// The names of the objects of a built-in type, for a shell's completion. A pod that is gone is not among them.
pub async fn names_of(api: &ApiServer, typed_kind: &str, namespace: &str) -> Vec<String> {
    let Some(collection) = collection_of(typed_kind, namespace) else { return Vec::new() };
    names(api, collection, None).await.into_iter().map(|(_, name)| name).collect()
}

async fn names(api: &ApiServer, collection: String, name: Option<&str>) -> Vec<(String, String)> {
    tokio::time::timeout(TIMEOUT, api.names(&collection, name, NAME_COUNT)).await.unwrap_or_default()
}

fn collection_of(typed_kind: &str, namespace: &str) -> Option<String> {
    Some(match format!("{typed_kind}/any").parse().ok()? {
        Target::Pod(_) => Resource::Pods.path(Some(namespace)),
        Target::Node(_) => Resource::Nodes.path(None),
        target => Resource::of_kind(&target.owner()?.kind)?.path(Some(namespace)),
    })
}
