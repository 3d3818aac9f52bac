//! Asks about the nodes of interrupted pods, for a recorder whose watch of Events covers one namespace.
//!
//! A spot instance goes, and a hundred pods with it. The first of them causes one request. The tracker
//! keeps the answer, and applies it to the others.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use serde_json::value::RawValue;
use tokio::task::JoinSet;

use crate::{
    api::{Cause, PodExitSpec},
    cause::node_events::node_to_ask_about,
    service::{ApiServer, events_about_node},
};

/// For how long one answer serves all pods of a node.
const ANSWER_LIFE: Duration = Duration::from_secs(300);
/// As many nodes as Kubernetes supports, twice over.
const NODE_LIMIT: usize = 10_000;

pub struct NodeLookups {
    api: ApiServer,
    /// By the node, and by whether its pod was only deleted. A rollout must not use up the request that a
    /// spot interruption needs a minute later.
    asked_at: HashMap<(String, bool), Instant>,
    waiting: VecDeque<String>,
    call: JoinSet<Vec<Box<RawValue>>>,
}

impl NodeLookups {
    pub fn new(api: ApiServer) -> Self {
        Self { api, asked_at: HashMap::new(), waiting: VecDeque::new(), call: JoinSet::new() }
    }

    pub fn ask_for(&mut self, pod: &PodExitSpec) {
        let Some(node) = node_to_ask_about(pod) else { return };
        self.asked_at.retain(|_, time| time.elapsed() < ANSWER_LIFE);
        let question = (node.to_owned(), pod.cause == Cause::Deleted);
        if self.asked_at.len().max(self.waiting.len()) < NODE_LIMIT && !self.asked_at.contains_key(&question)
        {
            self.asked_at.insert(question, Instant::now());
            self.waiting.push_back(node.to_owned());
        }
    }

    /// The Events about the next node. One request is open at a time. Cancel safe.
    pub async fn next(&mut self) -> Vec<Box<RawValue>> {
        if self.call.is_empty() {
            let Some(node) = self.waiting.pop_front() else { return std::future::pending().await };
            let api = self.api.clone();
            self.call.spawn(async move { events_about_node(&api, &node).await });
        }
        self.call.join_next().await.and_then(Result::ok).unwrap_or_default()
    }
}
