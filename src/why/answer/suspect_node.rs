//! Is it one node?
//!
//! Nine of last night's ten failures were on node n7. That alone proves little: n7 may run most of the pods, or
//! the only pods of a broken workload. It is the node if the same workloads did well on other nodes.

use std::collections::BTreeMap;

use foldhash::HashSet;

/// Fewer failures than this can be chance.
const LEAST_FAILURES: usize = 3;
/// The node's share of failures must be this many times that of the others.
const RATE_RATIO: usize = 3;

/// One pod that ran on a node.
pub struct Sample<'a> {
    pub node: &'a str,
    /// Its namespace and its name.
    pub workload: Option<(&'a str, &'a str)>,
    pub has_failed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub failed: usize,
    pub all: usize,
}

#[derive(Debug, PartialEq)]
pub struct SuspectNode<'a> {
    pub node: &'a str,
    pub failures_there: usize,
    pub failures: usize,
    /// These two count the workloads that failed on the node and also ran on another.
    pub there: Tally,
    pub elsewhere: Tally,
}

pub fn suspect_node<'a>(pods: impl Iterator<Item = Sample<'a>>) -> Option<SuspectNode<'a>> {
    let pods: Vec<_> = pods.collect();
    let mut by_node = BTreeMap::<_, usize>::new();
    pods.iter().filter(|pod| pod.has_failed).for_each(|pod| *by_node.entry(pod.node).or_default() += 1);
    let failures = by_node.values().sum();
    let (node, failures_there) = by_node.into_iter().find(|(_, count)| count * 2 > failures)?;

    let workloads_of = |test: &dyn Fn(&Sample) -> bool| -> HashSet<_> {
        pods.iter().filter(|pod| test(pod)).filter_map(|pod| pod.workload).collect()
    };
    let failed_there = workloads_of(&|pod| pod.node == node && pod.has_failed);
    let ran_elsewhere = workloads_of(&|pod| pod.node != node);
    let is_compared = |workload| failed_there.contains(&workload) && ran_elsewhere.contains(&workload);
    let [mut there, mut elsewhere] = [Tally::default(); 2];
    for pod in pods.iter().filter(|pod| pod.workload.is_some_and(is_compared)) {
        let tally = if pod.node == node { &mut there } else { &mut elsewhere };
        tally.failed += usize::from(pod.has_failed);
        tally.all += 1;
    }
    let is_far_worse = there.failed * elsewhere.all >= RATE_RATIO * elsewhere.failed * there.all;
    // At the node's own rate, at least two pods would have failed elsewhere.
    let is_telling = there.failed >= LEAST_FAILURES && there.failed * elsewhere.all >= 2 * there.all;
    (is_far_worse && is_telling && there.failed * 2 > failures_there).then_some(SuspectNode {
        node,
        failures_there,
        failures,
        there,
        elsewhere,
    })
}
