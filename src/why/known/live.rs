//! What only a live pod's present state shows. A record keeps none of it, since the pod's next state says it all again.

use crate::{
    api::StatedReason,
    cause::NAME_LIMIT,
    pod::{ContainerKind, RestartPolicy, State, StoredPod, Text},
    text::printable,
};

const FINALIZERS_KEPT: usize = 8;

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
    pub has_pre_stop: bool,
    /// Only of a pod that is being deleted.
    pub finalizers: Vec<String>,
    /// The condition `Ready` is False, and no kubelet made it so.
    pub is_marked_unready: bool,
}

impl LiveState {
    pub fn of(StoredPod { metadata, spec, status }: &StoredPod) -> Self {
        let name = |text: &Text| printable(text, NAME_LIMIT);
        let finalizers = metadata.finalizers.iter().filter(|_| metadata.is_deleting());
        let finalizers = finalizers.take(FINALIZERS_KEPT).map(name).collect();
        if status.is_finished() {
            return Self { finalizers, ..Self::default() };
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
        let unready = entries.iter().find(|entry| entry.state.is_running() && entry.ready == Some(false));
        let hooked = containers.iter().find(|each| each.has_hook("postStart") && is_waiting(&each.name));
        let sidecar = spec.containers(ContainerKind::Init).iter().find(|each| {
            each.restart_policy == Some(RestartPolicy::Always)
                && each.has_startup_probe()
                && is_starting(&each.name)
        });
        // A kubelet always gives a reason. The node controller gives none, and leaves `ContainersReady` as it was.
        let are_containers_ready =
            status.conditions.iter().any(|each| each.kind == "ContainersReady" && each.status == "True");
        let is_marked_unready = is_false("Ready").is_some_and(|ready| {
            ready.reason == "NodeNotReady" || (ready.reason.is_empty() && are_containers_ready)
        });
        Self {
            unscheduled: is_false("PodScheduled")
                .map(|each| (name(&each.reason), printable(&each.message, 1024))),
            unready: unready.filter(|_| is_false("Ready").is_some()).map(|entry| name(&entry.name)),
            starting_sidecar: sidecar.map(|container| name(&container.name)),
            in_post_start: hooked.map(|container| name(&container.name)),
            has_pre_stop: containers.iter().any(|container| container.has_hook("preStop")),
            finalizers,
            is_marked_unready,
        }
    }

    /// Roughly the bytes that it takes in memory.
    pub fn size(&self) -> usize {
        let names = [&self.unready, &self.starting_sidecar, &self.in_post_start].into_iter().flatten();
        let of_scheduler =
            self.unscheduled.as_ref().map_or(0, |(reason, message)| reason.len() + message.len());
        size_of::<Self>() + of_scheduler + names.chain(&self.finalizers).map(String::len).sum::<usize>()
    }
}

/// An Event that explains why a pod is not scheduled, is not ready, or does not stop.
pub fn is_obstacle(event: &StatedReason) -> bool {
    let message = event.message.as_deref().unwrap_or_default();
    matches!(&*event.reason, "FailedScheduling" | "NodeNotReady" | "FailedPreStopHook" | "FailedKillPod")
        || (event.reason == "Unhealthy" && !message.contains("Liveness probe"))
}
