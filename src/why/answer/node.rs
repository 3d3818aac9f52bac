//! `why node/NAME`: the node's own state, and what became of its pods.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{PodRow, State};
use crate::{
    api::StatedReason,
    cause::node_events::{self, NodeState},
    why::known::{Known, events},
};

#[derive(Clone)]
pub struct NodeFinding<'a> {
    pub name: &'a str,
    /// `None` if the Node was not read.
    pub state: Option<&'a NodeState>,
    pub is_cordoned: bool,
    /// The conditions that mean trouble.
    pub problems: &'a [String],
    /// How many pods have ended, and how many of those did not succeed.
    pub ended: (usize, usize),
    /// How many are live, and how many of those are failing.
    pub live: (usize, usize),
    /// The Event that would best explain an interruption.
    pub event: Option<&'a StatedReason>,
}

/// Those within `--since`, but not the ones with which a kubelet says at its start that all is well.
pub(super) fn events<'a>(known: &'a Known, node: &str) -> Vec<&'a StatedReason> {
    let is_routine = |reason: &str| {
        ["NodeAllocatable", "NodeHasNo", "NodeHasSufficient"].iter().any(|it| reason.starts_with(it))
    };
    let events = known
        .events
        .about(&events::key_of("", "Node", node))
        .iter()
        .map(|event| &event.said)
        .sorted_by_key(|event| (event.time, &event.reason));
    events
        .filter(|it| !is_routine(&it.reason) && known.question.filter.includes_time(it.latest_time()))
        .collect()
}

impl<'a> NodeFinding<'a> {
    /// `None` if nothing shows that there has been such a node.
    pub(super) fn of(
        known: &'a Known,
        name: &'a str,
        pods: &[&PodRow],
        events: &[&'a StatedReason],
    ) -> Option<Self> {
        let node = known.nodes.get(name);
        let state = node.map(|node| &node.state);
        let count = |has_ended| {
            let pods = pods.iter().filter(|each| each.pod.work_has_ended == has_ended);
            (pods.clone().count(), pods.filter(|pod| pod.state.is_failure()).count())
        };
        let ranked = events.iter().filter_map(|&event| Some((node_events::precedence(event)?, event)));
        let finding = Self {
            name,
            state,
            is_cordoned: node.is_some_and(|node| node.is_cordoned),
            problems: node.map_or(&[], |node| &node.problems),
            ended: count(true),
            live: count(false),
            event: ranked.min_by_key(|(rank, event)| (*rank, Reverse(event.time))).map(|(_, event)| event),
        };
        (!pods.is_empty() || !events.is_empty() || !matches!(state, None | Some(NodeState::Gone)))
            .then_some(finding)
    }

    pub fn state(&self) -> State {
        let is_in_trouble =
            self.ended.1 + self.live.1 > 0 || matches!(self.state, Some(NodeState::NotReady { .. }));
        if is_in_trouble { State::Failing } else { State::Healthy }
    }
}
