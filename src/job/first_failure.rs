//! Which of a group's pods failed first.
//!
//! Four ranks train a model. Rank 2 is OOM-killed, and the others exit with 1 when their connection to it
//! breaks. The Job fails for one of those, but it is rank 2 that a person needs to see. So the search goes
//! back from the last failure, through each one that came shortly before while the later pod was running.
//!
//! This finds an order and no cause: the indexes of a Job can be independent of each other.

use std::ptr;

use itertools::Itertools;
use jiff::Timestamp;

use super::{JobPod, pod::seconds_between};
use crate::api::{Cause, Outcome};

/// How many seconds a pod may take to fail after it has lost another.
const FOLLOWS_WITHIN: i64 = 60;
/// How many seconds of an interrupted pod's grace period are allowed for. This bounds each step of the search.
const LONGEST_STOP: i64 = 3600;
/// Times are whole seconds from different nodes, and a broken connection is noticed at once. So ends that
/// are no further apart than this have no order.
pub const SAME_MOMENT: i64 = 2;

/// How a pod is known to have come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// No other pod failed at the same moment.
    ByTime,
    /// Others ended at the same moment, in ways that are more likely to follow from this one's.
    ByKindOfEnd,
    /// Others ended at the same moment, and nothing tells them apart.
    Together,
}

#[derive(Clone, Copy, Debug)]
pub struct FirstFailure<'a> {
    pub pod: &'a JobPod,
    pub order: Order,
    /// How many other pods failed or were interrupted with it or after it.
    pub followers: usize,
    /// How many seconds lie between its end and that of the furthest of those.
    pub within: i64,
    /// The last failure before all of these that the pod ran through. A collective operation can take
    /// half an hour to time out, so it may be the real start.
    pub earlier: Option<&'a JobPod>,
}

/// The kinds of end, by how likely each is to have started a group's failure. The likeliest is first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum KindOfEnd {
    Interruption,
    OutOfMemory,
    Signal,
    Exit,
    /// An owner deletes its other pods after a failure. An operator does not say so. A Job does, but if its status
    /// write has to be retried, the time in its condition is after those deletions.
    CleanUp,
}

impl<'a> FirstFailure<'a> {
    /// For a pod that cannot have followed another.
    pub fn alone(pod: &'a JobPod, group: &[&'a JobPod]) -> Self {
        let earlier = group.iter().copied().filter(|other| other.is_failure() && ran_through(pod, other));
        let earlier = earlier.max_by_key(|other| other.order());
        Self { pod, order: Order::ByTime, followers: 0, within: 0, earlier }
    }
}

/// Goes back from `last`, which is one of `group`, to the failure that it followed.
pub fn first_failure<'a>(last: &'a JobPod, group: &[&'a JobPod]) -> FirstFailure<'a> {
    let is_made_up_for = test_for_made_up_for(last, group);
    let counts = |pod: &&JobPod| ptr::eq(*pod, last) || (pod.is_failure() && !is_made_up_for(pod));
    let mut failures: Vec<_> = group.iter().copied().filter(counts).collect();
    failures.sort_by_key(|pod| pod.order());

    let longest_stop = failures.iter().filter_map(|pod| seconds_between(pod.stopped_at, lost_at(pod))).max();
    let reach = FOLLOWS_WITHIN + longest_stop.unwrap_or(0).min(LONGEST_STOP);
    let within_reach_of = |pod: &JobPod| {
        let is_too_early = |other: &&JobPod| {
            other.stopped_at < pod.started_at
                || seconds_between(other.stopped_at, pod.stopped_at).is_none_or(|gap| gap > reach)
        };
        let before = &failures[..failures.partition_point(|other| other.stopped_at < pod.stopped_at)];
        &before[before.partition_point(is_too_early)..]
    };
    let mut earliest = last;
    while let Some(before) = within_reach_of(earliest).iter().find(|other| follows(earliest, other)) {
        earliest = before;
    }
    let delay_of = |pod: &JobPod| {
        let was_there = pod.started_at.or(pod.created_at) <= earliest.stopped_at;
        seconds_between(earliest.stopped_at, pod.stopped_at).filter(|delay| *delay >= 0 && was_there)
    };
    let is_tied =
        |pod: &&JobPod| ptr::eq(*pod, earliest) || delay_of(pod).is_some_and(|delay| delay <= SAME_MOMENT);
    let tied: Vec<_> = failures.iter().copied().filter(is_tied).collect();
    let likeliest = likeliest_first(&tied, earliest);
    let pod = likeliest.iter().copied().find(|pod| ptr::eq(*pod, last)).or(likeliest.first().copied());
    let pod = pod.unwrap_or(last);
    let order = match (tied.len(), likeliest.len()) {
        (1, _) => Order::ByTime,
        (_, 1) => Order::ByKindOfEnd,
        _ => Order::Together,
    };

    let longest_delay =
        seconds_between(earliest.stopped_at, last.stopped_at).unwrap_or(0).max(FOLLOWS_WITHIN);
    let has_followed = |other: &JobPod| {
        ptr::eq(other, earliest)
            || ptr::eq(other, last)
            || delay_of(other).is_some_and(|delay| delay <= longest_delay)
    };
    let followers: Vec<_> =
        failures.iter().filter(|other| !ptr::eq(**other, pod) && has_followed(other)).collect();
    let distances = followers.iter().filter_map(|other| seconds_between(pod.stopped_at, other.stopped_at));
    FirstFailure {
        pod,
        order,
        followers: followers.len(),
        within: distances.map(i64::abs).max().unwrap_or(0),
        earlier: FirstFailure::alone(earliest, &failures).earlier,
    }
}

/// Returns a test for the pods whose work another pod had done by the time that `last` stopped. Nothing that
/// ended after that can have ended for the lack of them.
fn test_for_made_up_for(last: &JobPod, group: &[&JobPod]) -> impl Fn(&JobPod) -> bool + use<> {
    let successes = group.iter().filter(|pod| pod.has_succeeded() && pod.stopped_at <= last.stopped_at);
    let newest = successes.map(|pod| (pod.index, pod.created_at)).into_grouping_map().max();
    move |pod| {
        // An index has one pod at a time, so there the clocks need not agree.
        let since = if pod.index.is_some() { pod.created_at } else { pod.stopped_at };
        since.is_some() && newest.get(&pod.index).is_some_and(|created| *created > since)
    }
}

/// An interrupted pod can run on through its grace period, and the others lose it only when it exits.
fn lost_at(pod: &JobPod) -> Option<Timestamp> {
    pod.stopped_at.max(pod.ended_at.filter(|_| pod.result == Outcome::Interrupted))
}

fn follows(pod: &JobPod, other: &JobPod) -> bool {
    ran_through(pod, other)
        && seconds_between(lost_at(other), pod.stopped_at).is_some_and(|delay| delay <= FOLLOWS_WITHIN)
}

/// Whether `pod` was running when `other` stopped, and stopped later.
fn ran_through(pod: &JobPod, other: &JobPod) -> bool {
    pod.started_at.is_some() && pod.started_at <= other.stopped_at && other.stopped_at < pod.stopped_at
}

/// Of pods that ended at the same moment, those that nothing else is more likely to have preceded.
fn likeliest_first<'a>(tied: &[&'a JobPod], earliest: &JobPod) -> Vec<&'a JobPod> {
    let kind_of_end = |pod: &&JobPod| match (pod.result, pod.cause, pod.exit_code) {
        _ if pod.was_plainly_deleted() && pod.stopped_at > earliest.stopped_at => KindOfEnd::CleanUp,
        (Outcome::Interrupted, ..) => KindOfEnd::Interruption,
        (_, Cause::OutOfMemory, _) => KindOfEnd::OutOfMemory,
        (.., Some(129..=192)) => KindOfEnd::Signal,
        _ => KindOfEnd::Exit,
    };
    let likeliest = tied.iter().copied().min_set_by_key(kind_of_end);
    let codes = likeliest.iter().map(|pod| pod.exit_code).counts();
    let unshared = likeliest.iter().copied().filter(|pod| codes.get(&pod.exit_code) == Some(&1));
    unshared
        .exactly_one()
        .ok()
        .filter(|pod| pod.exit_code.is_some())
        .map_or(likeliest.clone(), |pod| vec![pod])
}
