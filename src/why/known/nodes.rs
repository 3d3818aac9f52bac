//! What Node objects say of themselves.

use serde::Deserialize;

use crate::{
    cause::{MESSAGE_LIMIT, NAME_LIMIT, REASON_LIMIT, node_events::NodeState},
    ending::{FairMap, Key},
    pod::{Condition, List, Metadata},
    text::printable,
};

/// Twice the nodes that Kubernetes supports in one cluster.
const NODE_LIMIT: usize = 10_000;
/// How the types of conditions end that mean trouble when they hold. Those of the kubelet come first, and then the
/// node problem detector's. Some other conditions are True on a healthy node.
const PROBLEMS: [&str; 6] = ["Pressure", "Unavailable", "Deadlock", "Filesystem", "Restart", "Unhealthy"];

/// The parts of a Node that matter.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: NodeSpec,
    status: NodeStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus<'a> {
    #[serde(borrow)]
    conditions: List<Condition<'a>>,
}

pub struct KnownNode {
    pub state: NodeState,
    pub is_cordoned: bool,
    /// The conditions that hold and mean trouble, such as `MemoryPressure`.
    pub problems: Vec<String>,
}

pub struct Nodes(FairMap<KnownNode>);

impl Default for Nodes {
    fn default() -> Self {
        Self(FairMap::new(NODE_LIMIT))
    }
}

impl Nodes {
    pub fn observe(&mut self, node: &Node) {
        let conditions = || node.status.conditions.iter();
        let ready = conditions().find(|condition| condition.kind == "Ready" && condition.status != "True");
        let state = ready.map_or(NodeState::Ready, |ready| {
            let message = printable(
                if ready.message.is_empty() { &ready.reason } else { &ready.message },
                MESSAGE_LIMIT,
            );
            NodeState::NotReady { since: ready.last_transition_time.time(), message }
        });
        let problems = conditions()
            .filter(|condition| {
                condition.status == "True" && PROBLEMS.iter().any(|end| condition.kind.ends_with(end))
            })
            .map(|condition| printable(&condition.kind, REASON_LIMIT));
        let known =
            KnownNode { state, is_cordoned: node.spec.unschedulable, problems: problems.take(8).collect() };
        self.0.put(key_of(&node.metadata.name), known, (0, 0), 1);
    }

    /// The API server has no such Node.
    pub fn observe_absence(&mut self, node: &str) {
        let known = KnownNode { state: NodeState::Gone, is_cordoned: false, problems: Vec::new() };
        self.0.put(key_of(node), known, (0, 0), 1);
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.name())
    }

    /// `None` if the Node was not read.
    pub fn get(&self, node: &str) -> Option<&KnownNode> {
        self.0.get(&key_of(node))
    }
}

fn key_of(node: &str) -> Key {
    Key::new("", &printable(node, NAME_LIMIT))
}
