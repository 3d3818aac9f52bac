//! What Node objects say of themselves.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    cause::{MESSAGE_LIMIT, NAME_LIMIT, REASON_LIMIT},
    ending::{FairMap, Key},
    pod::{Condition, List, Metadata},
    text::printable,
};

/// Twice the nodes that Kubernetes supports in one cluster.
const NODE_LIMIT: usize = 10_000;

/// The parts of a Node that matter.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    status: NodeStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus<'a> {
    #[serde(borrow)]
    conditions: List<Condition<'a>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeState {
    Ready,
    NotReady { since: Option<Timestamp>, message: String },
    Gone,
}

pub struct Nodes {
    states: FairMap<NodeState>,
}

impl Nodes {
    pub fn new() -> Self {
        Self { states: FairMap::new(NODE_LIMIT) }
    }

    pub fn observe(&mut self, node: &Node) {
        let ready = node.status.conditions.iter().find(|condition| condition.kind == "Ready");
        let state = match ready.filter(|ready| ready.status != "True") {
            Some(ready) if ready.message.is_empty() => {
                not_ready(ready, printable(&ready.reason, REASON_LIMIT))
            }
            Some(ready) => not_ready(ready, printable(&ready.message, MESSAGE_LIMIT)),
            None => NodeState::Ready,
        };
        self.set(&node.metadata.name, state);
    }

    pub fn set(&mut self, node: &str, state: NodeState) {
        self.states.put(key_of(node), state, (0, 0), 1);
    }

    /// `None` if the Node was not read.
    pub fn state(&self, node: &str) -> Option<&NodeState> {
        self.states.get(&key_of(node))
    }
}

fn not_ready(ready: &Condition, message: String) -> NodeState {
    NodeState::NotReady { since: ready.last_transition_time.time(), message }
}

fn key_of(node: &str) -> Key {
    Key::new("", &printable(node, NAME_LIMIT))
}
