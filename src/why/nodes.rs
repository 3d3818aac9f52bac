//! What Node objects say of themselves, and what Events say of the node that is asked about.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    api::StatedReason,
    cause::{MESSAGE_LIMIT, NAME_LIMIT, REASON_LIMIT},
    ending::{FairMap, Key},
    pod::{Condition, List, Metadata},
    text::printable,
};

/// Twice the nodes that Kubernetes supports in one cluster.
const NODE_LIMIT: usize = 10_000;
/// How the types of conditions end that mean trouble when they hold. Those of the kubelet come first, and then the
/// node problem detector's. Some other conditions are True on a healthy node.
const PROBLEMS: [&str; 6] = ["Pressure", "Unavailable", "Deadlock", "Filesystem", "Restart", "Unhealthy"];
const EVENT_LIMIT: usize = 30;
/// A kubelet sends these whenever it starts, to say that all is well.
const ROUTINE_EVENTS: [&str; 4] =
    ["NodeAllocatableEnforced", "NodeHasNoDiskPressure", "NodeHasSufficientMemory", "NodeHasSufficientPID"];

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

#[derive(Clone, Debug, PartialEq)]
pub enum NodeState {
    Ready,
    NotReady { since: Option<Timestamp>, message: String },
    Gone,
}

pub struct KnownNode {
    pub state: NodeState,
    pub is_cordoned: bool,
    /// The conditions that hold and mean trouble, such as `MemoryPressure`.
    pub problems: Vec<String>,
}

pub struct Nodes {
    known: FairMap<KnownNode>,
    /// About the node that is asked about, oldest first.
    pub events: Vec<StatedReason>,
}

impl Nodes {
    pub fn new() -> Self {
        Self { known: FairMap::new(NODE_LIMIT), events: Vec::new() }
    }

    pub fn observe(&mut self, node: &Node) {
        let conditions = || node.status.conditions.iter();
        let state =
            match conditions().find(|condition| condition.kind == "Ready" && condition.status != "True") {
                Some(ready) if ready.message.is_empty() => {
                    not_ready(ready, printable(&ready.reason, REASON_LIMIT))
                }
                Some(ready) => not_ready(ready, printable(&ready.message, MESSAGE_LIMIT)),
                None => NodeState::Ready,
            };
        let problems = conditions()
            .filter(|condition| {
                condition.status == "True" && PROBLEMS.iter().any(|end| condition.kind.ends_with(end))
            })
            .map(|condition| printable(&condition.kind, REASON_LIMIT));
        let known =
            KnownNode { state, is_cordoned: node.spec.unschedulable, problems: problems.take(8).collect() };
        self.known.put(key_of(&node.metadata.name), known, (0, 0), 1);
    }

    /// The API server has no such Node.
    pub fn observe_absence(&mut self, node: &str) {
        let known = KnownNode { state: NodeState::Gone, is_cordoned: false, problems: Vec::new() };
        self.known.put(key_of(node), known, (0, 0), 1);
    }

    /// A record has the same Event as the cluster, or an earlier state of it.
    pub fn observe_event(&mut self, event: &StatedReason) {
        let is_same = |known: &StatedReason| (&known.reason, known.time) == (&event.reason, event.time);
        let is_known =
            self.events.iter().any(|known| is_same(known) && known.latest_time() >= event.latest_time());
        if is_known || ROUTINE_EVENTS.contains(&&*event.reason) {
            return;
        }
        self.events.retain(|known| !is_same(known));
        self.events.push(event.clone());
        self.events.sort_by(|one, other| (one.time, &one.reason).cmp(&(other.time, &other.reason)));
        self.events.drain(..self.events.len().saturating_sub(EVENT_LIMIT));
    }

    /// `None` if the Node was not read.
    pub fn get(&self, node: &str) -> Option<&KnownNode> {
        self.known.get(&key_of(node))
    }
}

fn not_ready(ready: &Condition, message: String) -> NodeState {
    NodeState::NotReady { since: ready.last_transition_time.time(), message }
}

fn key_of(node: &str) -> Key {
    Key::new("", &printable(node, NAME_LIMIT))
}
