//! One bounded request for the Events about one object.

use std::time::Duration;

use serde_json::value::RawValue;

use super::{ApiServer, Resource, list::read_page};

const TIMEOUT: Duration = Duration::from_secs(3);
/// An object gets some tens of Events in the hour that they last.
const COUNT_LIMIT: usize = 500;
const BYTE_LIMIT: usize = 4 << 20;

/// Components put Events about a Node, which has no namespace, in the namespace `default`.
pub async fn events_about_node(api: &ApiServer, node: &str) -> Vec<Box<RawValue>> {
    events_about(api, "default", "Node", node).await
}

/// Returns none if they cannot be read, since they only add to an answer.
pub async fn events_about(api: &ApiServer, namespace: &str, kind: &str, name: &str) -> Vec<Box<RawValue>> {
    let query = form_urlencoded::Serializer::new(String::new())
        .append_pair("fieldSelector", &format!("involvedObject.kind={kind},involvedObject.name={name}"))
        .append_pair("limit", &COUNT_LIMIT.to_string())
        .finish();
    let path = format!("{}?{query}", Resource::Events.path(Some(namespace)));
    let page = api.read_start(&path, BYTE_LIMIT, TIMEOUT).await.unwrap_or_default();
    let mut events = Vec::new();
    let _ = read_page(&*page, |event| {
        events.push(event);
        true
    });
    events
}
