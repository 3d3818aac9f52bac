//! What only a live pod's present state shows. A record keeps none of it, since the pod's next state says it all again.

use jiff::Timestamp;

use crate::{
    api::{ReasonOrigin, StatedReason},
    cause::{NAME_LIMIT, stated_reason},
    ending::size_of_reason,
    pod::{Condition, ContainerKind, ContainerStatus, Probe, RestartPolicy, State, StoredPod, Text},
    text::printable,
};

/// How many finalizers, claims and containers with probes are kept.
const KEPT: usize = 8;
/// The conditions with which a pod takes the steps of its start.
const STEPS: [&str; 3] = ["PodScheduled", "PodReadyToStartContainers", "Initialized"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveState {
    /// The reason and the message of `PodScheduled=False`.
    pub unscheduled: Option<(String, String)>,
    /// A container that runs and is not ready.
    pub unready: Option<String>,
    /// A native sidecar that runs and has not passed its startup probe.
    pub starting_sidecar: Option<String>,
    /// A container that is being created and has a postStart hook. The kubelet shows no more until that returns.
    pub in_post_start: Option<String>,
    /// Why a container waits, unless it is simply being created.
    pub waiting: Option<Box<StatedReason>>,
    /// The condition that says best why the pod is not ready, with its type as the source.
    pub false_condition: Option<Box<StatedReason>>,
    pub has_closed_gate: bool,
    /// When it last took a step of its start. Trouble from before that is over.
    pub last_step_at: Option<Timestamp>,
    /// Only of a pod in which no container has run.
    pub claims: Vec<String>,
    /// Only of containers that have restarted.
    pub probes: Vec<(String, [Option<Probe>; 2])>,
    /// A restart rule has ended the last run of a container, along with all others.
    pub has_restarted_all: bool,
    pub has_pre_stop: bool,
    pub grace_period_end: Option<Timestamp>,
    /// Only of a pod that is being deleted.
    pub finalizers: Vec<String>,
    pub is_marked_unready: bool,
}

impl LiveState {
    pub fn of(StoredPod { metadata, spec, status }: &StoredPod) -> Self {
        let name = |text: &Text| printable(text, NAME_LIMIT);
        let finalizers = metadata.finalizers.iter().filter(|_| metadata.is_deleting());
        let finalizers = finalizers.take(KEPT).map(name).collect();
        if status.is_finished() {
            return Self { finalizers, ..Self::default() };
        }
        let all_entries = || {
            [ContainerKind::Init, ContainerKind::Regular].into_iter().flat_map(|kind| status.containers(kind))
        };
        let has_restarted = |entry: &ContainerStatus| entry.last_state.exit().is_some();
        let restarted = all_entries().filter(|entry| has_restarted(entry)).take(KEPT).filter_map(|entry| {
            let mut containers =
                spec.containers(ContainerKind::Init).iter().chain(spec.containers(ContainerKind::Regular));
            Some((name(&entry.name), containers.find(|each| each.name == entry.name)?.probes()))
        });
        let probes = restarted.filter(|(_, probes)| probes.iter().any(Option::is_some)).collect();
        let has_restarted_all = all_entries().any(|entry| {
            entry.last_state.exit().is_some_and(|exit| exit.reason == "RestartingAllContainers")
        });
        if status.is_ready() && !metadata.is_deleting() {
            return Self { probes, has_restarted_all, ..Self::default() };
        }
        let is_false =
            |kind: &str| status.conditions.iter().find(|each| each.kind == kind && each.status == "False");
        let (containers, entries) =
            (spec.containers(ContainerKind::Regular), status.containers(ContainerKind::Regular));
        let is_waiting = |name: &Text| {
            entries.iter().any(|entry| entry.name == *name && matches!(entry.state, State::Waiting(_)))
        };
        let is_starting = |name: &Text| {
            let mut entries = status.containers(ContainerKind::Init).iter();
            entries
                .any(|entry| entry.name == *name && entry.state.is_running() && entry.started != Some(true))
        };
        let unready = all_entries().rfind(|entry| entry.state.is_running() && entry.ready == Some(false));
        let hooked = containers.iter().find(|each| each.has_hook("postStart") && is_waiting(&each.name));
        let sidecar = spec.containers(ContainerKind::Init).iter().find(|each| {
            each.restart_policy == Some(RestartPolicy::Always)
                && each.has_startup_probe()
                && is_starting(&each.name)
        });
        let waiting = all_entries().find_map(|entry| match &entry.state {
            State::Waiting(waiting)
                if !matches!(&*waiting.reason, "" | "ContainerCreating" | "PodInitializing")
                    || !waiting.message.is_empty() =>
            {
                let said = stated_reason(ReasonOrigin::Waiting, "", &waiting.reason, &waiting.message);
                Some(StatedReason { container: Some(name(&entry.name)), ..said }.into())
            }
            _ => None,
        });
        let steps =
            status.conditions.iter().filter(|each| STEPS.contains(&&*each.kind) && each.status == "True");
        let has_run = all_entries().any(|entry| !entry.state.is_waiting_or_empty() || has_restarted(entry));
        let claims = if has_run { Vec::new() } else { spec.claims(&metadata.name) };
        Self {
            unscheduled: is_false("PodScheduled")
                .map(|each| (name(&each.reason), printable(&each.message, 1024))),
            unready: unready.map(|entry| name(&entry.name)),
            starting_sidecar: sidecar.map(|container| name(&container.name)),
            in_post_start: hooked.map(|container| name(&container.name)),
            has_pre_stop: containers.iter().any(|container| container.has_hook("preStop")),
            waiting,
            false_condition: false_condition(status.conditions.iter().map(|each| &each.view)).map(Box::new),
            has_closed_gate: is_false("Ready").is_some_and(|ready| ready.reason == "ReadinessGatesNotReady"),
            last_step_at: steps.filter_map(|each| each.last_transition_time.time()).max(),
            claims: claims.iter().take(KEPT).map(|claim| printable(claim, NAME_LIMIT)).collect(),
            probes,
            has_restarted_all,
            grace_period_end: metadata.grace_period_end(),
            finalizers,
            is_marked_unready: status.is_marked_unready(),
        }
    }

    /// Roughly the bytes that it takes in memory.
    pub fn size(&self) -> usize {
        let names = [&self.unready, &self.starting_sidecar, &self.in_post_start].into_iter().flatten();
        let names =
            names.chain(&self.finalizers).chain(&self.claims).chain(self.probes.iter().map(|(name, _)| name));
        let of_scheduler =
            self.unscheduled.as_ref().map_or(0, |(reason, message)| reason.len() + message.len());
        let of_reasons: usize =
            self.waiting.iter().chain(&self.false_condition).map(|it| size_of_reason(it)).sum();
        size_of::<Self>() + of_scheduler + of_reasons + names.map(|name| 64 + name.len()).sum::<usize>()
    }
}

/// One of another controller says more than the kubelet's, which mostly repeat what the containers show.
fn false_condition<'a>(conditions: impl Iterator<Item = &'a Condition<'a>>) -> Option<StatedReason> {
    let says_something = |each: &&Condition| {
        let has_words = !each.reason.is_empty() || !each.message.is_empty();
        each.status == "False"
            && has_words
            && !each.reason.starts_with("ContainersNot")
            && !matches!(&*each.kind, "PodScheduled" | "DisruptionTarget")
    };
    let condition = conditions.filter(says_something).min_by_key(|each| !each.kind.contains('/'))?;
    let said = stated_reason(ReasonOrigin::Condition, &condition.kind, &condition.reason, &condition.message);
    Some(StatedReason { time: condition.last_transition_time.time(), ..said })
}
