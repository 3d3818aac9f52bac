//! What the cluster says about a pod, beyond the reasons that a table knows.
//!
//! A pod is Pending, and nothing in it says why. Its newest Warning does. Or that says only that a claim is
//! unbound, and the claim's own Event has the cause. No reason is dropped for being unknown.

use itertools::Itertools;
use jiff::Timestamp;

use crate::{
    api::{Cause, Outcome, StatedReason},
    cause::{self, Detail, Effect, KnownReason, Timeline, seconds_between},
    ending::Ending,
    job::JobPod,
    pod::{Rank, Run},
    why::known::{
        Known,
        events::{self, KeptEvent},
        live::LiveState,
    },
};

/// Seconds between a kill and the node's Event about it.
const SAME_MOMENT: i64 = 2;
/// Seconds after a reboot in which the kubelet reports it.
const REBOOT_DELAY: i64 = 300;
/// A kubelet sends this whenever it starts.
const ROUTINE_OF_NODE: &str = "InvalidDiskCapacity";

#[derive(Clone, Debug)]
pub struct Evidence {
    pub about: Subject,
    pub said: StatedReason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Pod,
    Claim(String),
    Node(String),
}

impl Evidence {
    pub(super) fn of_pod(said: &StatedReason) -> Self {
        Self { about: Subject::Pod, said: said.clone() }
    }
}

/// The Events about one pod, the newest last.
pub(super) struct PodEvents<'a> {
    known: &'a Known,
    all: Vec<&'a KeptEvent>,
}

impl<'a> PodEvents<'a> {
    pub fn of(known: &'a Known, namespace: &str, pod: &JobPod) -> Self {
        Self { known, all: known.events.about_pod(namespace, pod) }
    }

    pub fn latest(
        &self,
        since: Option<Timestamp>,
        test: impl Fn(&StatedReason) -> bool,
    ) -> Option<&'a StatedReason> {
        self.all.iter().rfind(|event| event.latest_time() >= since && test(event)).map(|event| &event.said)
    }

    pub fn is_warning(&self, said: &StatedReason) -> bool {
        self.all.iter().any(|event| event.is_warning && std::ptr::eq(&event.said, said))
    }

    /// The newest Warning since then that can explain anything, or else the newest other such Event.
    pub fn telling(
        &self,
        since: Option<Timestamp>,
        test: impl Fn(&StatedReason) -> bool,
    ) -> Option<&'a StatedReason> {
        let is_telling = |event: &&&KeptEvent| {
            let is_common = event.reason != "Unhealthy" && self.known.common_warnings.contains(&event.reason);
            event.latest_time() >= since && !only_repeats_status(event) && !is_common && test(event)
        };
        self.all.iter().filter(is_telling).max_by_key(|event| event.is_warning).map(|event| &event.said)
    }

    /// Those that the pod's timeline does not have.
    pub fn beside(&self, timeline: &Timeline) -> impl Iterator<Item = &'a StatedReason> {
        let is_in_timeline = |event: &StatedReason| {
            timeline
                .reasons
                .iter()
                .any(|other| (&other.reason, &other.container) == (&event.reason, &event.container))
        };
        let others = self
            .all
            .iter()
            .rev()
            .map(|event| &event.said)
            .filter(move |event| KnownReason::of(event).is_none() && event.reason != "BackOff");
        others
            .filter(move |event| !is_in_timeline(event))
            .unique_by(|event| (&event.reason, &event.container))
    }
}

fn only_repeats_status(event: &StatedReason) -> bool {
    let effect = KnownReason::of(event).map(KnownReason::effect);
    event.reason == "BackOff"
        || matches!(
            effect,
            Some(
                Effect::StopsContainer
                    | Effect::ShowsProgress
                    | Effect::MarksNodeNotReady
                    | Effect::GuardFound
            )
        )
        || (effect == Some(Effect::KillsContainer) && event.reason == "Killing")
}

/// What is said about a claim that is not bound. A Warning says more than the controller's word that it waits.
pub(super) fn of_claim(known: &Known, namespace: &str, live: &LiveState) -> Option<Evidence> {
    let of_each = live.claims.iter().filter_map(|claim| {
        let events = known.events.about(&events::key_of(namespace, "PersistentVolumeClaim", claim));
        let since_bound = events.iter().rev().take_while(|event| !event.reason.contains("Succe"));
        Some((
            claim,
            since_bound
                .filter(|event| event.reason != "WaitForFirstConsumer")
                .min_by_key(|event| !event.is_warning)?,
        ))
    });
    let (claim, event) = of_each.min_by_key(|(_, event)| !event.is_warning)?;
    Some(Evidence { about: Subject::Claim(claim.clone()), said: event.said.clone() })
}

/// The latest run that may have been ended by its node: one that was killed for no known reason, or was lost.
pub fn run_that_node_may_explain(timeline: &Timeline) -> Option<&Run<'static>> {
    let runs = timeline.containers.iter().filter_map(|container| {
        let run = Some(&container.latest).filter(|run| run.has_exited()).or(container.exits.last())?;
        let is_bare_kill = run.exit_code == Some(137)
            && cause::killed_for(timeline, container, run).is_none()
            && (container.memory_limit.is_none() || !run.was_oom_killed());
        (is_bare_kill || run.rank == Rank::Placeholder).then_some(run)
    });
    runs.filter(|run| run.finished_at.is_some() && timeline.deletion_requested_at.is_none())
        .max_by_key(|run| run.finished_at)
}

/// A Warning about the pod's node from the time at which such a run ended, as of a reboot or a lack of memory.
pub(super) fn of_node(known: &Known, ending: &Ending) -> Option<Evidence> {
    let (node, run) = ending.spec().node.as_ref().zip(run_that_node_may_explain(ending.timeline()))?;
    let (ended, delay) =
        (run.finished_at?, if run.rank == Rank::Placeholder { REBOOT_DELAY } else { SAME_MOMENT });
    let warnings = known
        .events
        .about(&events::key_of("", "Node", node))
        .iter()
        .filter(|it| it.is_warning && it.reason != ROUTINE_OF_NODE);
    let of_that_time = warnings.filter_map(|event| {
        let delays = event.time.into_iter().chain(event.last_time).map(|time| seconds_between(ended, time));
        Some((delays.filter(|after| (-SAME_MOMENT..=delay).contains(after)).min()?, event))
    });
    let (_, event) = of_that_time
        .min_by_key(|(after, event)| (cause::node_events::precedence(event).is_none(), *after))?;
    Some(Evidence { about: Subject::Node(node.clone()), said: event.said.clone() })
}

pub(super) fn of_device(timeline: &Timeline) -> Option<Evidence> {
    timeline.reasons_with(Effect::ShowsDeviceFault).next().map(|(said, _)| Evidence::of_pod(said))
}

/// What belongs beside the cause of a pod that has ended and did not succeed.
pub(super) fn of_ended(known: &Known, ending: &Ending, events: &PodEvents) -> Vec<Evidence> {
    let (spec, timeline) = (ending.spec(), ending.timeline());
    if spec.result == Outcome::Succeeded {
        return Vec::new();
    }
    let never_ran = !timeline.work_has_begun() && spec.exit_code.is_none();
    let is_unexplained = matches!(spec.cause, Cause::Unknown | Cause::Deleted)
        && spec.detail.as_deref() != Some(Detail::JobSucceeded.into());
    // What came before the stop is trouble that the pod got over, or lived with.
    let since = if never_ran {
        None
    } else {
        timeline.deleted_at().or(timeline.containers.iter().filter_map(|it| it.latest.started_at).max())
    };
    let is_unknown = |event: &StatedReason| KnownReason::of(event).is_none() && event.reason != "Unhealthy";
    let recorded = timeline
        .reasons
        .iter()
        .filter(|it| it.is_other_warning() && is_unknown(it) && it.latest_time() >= since);
    let warning = events
        .telling(since, is_unknown)
        .filter(|said| events.is_warning(said))
        .or(recorded.max_by_key(|it| it.latest_time()));
    let own_reason = timeline
        .status_reason
        .as_ref()
        .filter(|said| KnownReason::of(said).is_none() && said.message.is_some());
    let quoted = own_reason
        .or(warning.filter(|_| (never_ran || is_unexplained) && timeline.status_reason.is_none()))
        .map(Evidence::of_pod);
    let of_node = of_node(known, ending).filter(|_| spec.node_events.is_empty());
    [of_device(timeline), of_node, quoted].into_iter().flatten().collect()
}
