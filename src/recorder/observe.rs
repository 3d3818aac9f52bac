//! What one state of a pod says about its end.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodStatus},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::ResourceExt;

use crate::api::*;
use crate::{
    api::corrections::{self, Parsed},
    pod::Exit,
    service::cluster::name_prefix,
    text::shorten,
};

const MESSAGE_LIMIT: usize = 1024;
const REASON_LIMIT: usize = 128;
const CONTAINER_LIMIT: usize = 100;
const LABEL_LIMIT: usize = 63;

/// The same in every replica, which is what makes writes idempotent.
pub fn record_name(pod: &str, uid: &str) -> String {
    format!("{}-{}", name_prefix(pod, 240), &uid[uid.ceil_char_boundary(uid.len().saturating_sub(12))..])
}

pub fn is_finished(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

/// For a pod that has finished, or that has disappeared without finishing.
pub fn observe(pod: &Pod, now: Timestamp) -> PodExit {
    let no_status = PodStatus::default();
    let status = pod.status.as_ref().unwrap_or(&no_status);
    let mut containers = containers(pod, status);
    let last_exit = last_exit(&containers).filter(|_| is_finished(pod));
    let deletion = deletion_before_the_end(pod, last_exit, now);
    let ended =
        last_exit.or_else(|| last_sign_of_life(pod, status, &containers)).max(deletion).unwrap_or(now);
    let (corrections, corrections_cut) = corrections(pod);
    let truncated = corrections_cut || containers.len() > CONTAINER_LIMIT;
    if containers.len() > CONTAINER_LIMIT {
        containers.sort_by_key(|container| (!container.has_failed(), container.exit));
        containers.truncate(CONTAINER_LIMIT);
    }
    let owners = pod.owner_references();
    let owner = owners.iter().find(|owner| owner.controller == Some(true)).or(owners.first());
    let spec = PodExitSpec {
        pod: PodIdentity { name: pod.name_any(), uid: pod.uid().unwrap_or_default() },
        owner: owner.cloned().map(|owner| Owner {
            api_version: owner.api_version,
            kind: owner.kind,
            name: owner.name,
            uid: owner.uid,
        }),
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        phase: bounded(&status.phase, REASON_LIMIT).unwrap_or_else(|| "Unknown".to_owned()),
        reason: bounded(&status.reason, REASON_LIMIT),
        message: bounded(&status.message, MESSAGE_LIMIT),
        disruption_target: disruption(pod, status, last_exit),
        created_at: pod.creation_timestamp(),
        started_at: status.start_time.clone(),
        // A node's clock can be ahead, and a record from the future would never expire.
        ended_at: Some(Time(ended.min(now))),
        deletion_requested_at: deletion.map(Time),
        corrections,
        containers,
        truncated,
        ..PodExitSpec::default()
    };
    let mut record = PodExit::new(&record_name(&spec.pod.name, &spec.pod.uid), spec);
    record.metadata.namespace = pod.namespace();
    record.metadata.labels = pod.metadata.labels.clone();
    record.conclude();
    record
}

impl PodExit {
    /// Derives the cause, and the labels by which a record is found.
    pub fn conclude(&mut self) {
        self.spec.conclude();
        let PodExitSpec { pod, owner, cause, .. } = &self.spec;
        let mut labels =
            vec![("pod-name", pod.name.as_str()), ("pod-uid", &pod.uid), ("cause", cause.name())];
        if let Some(owner) = owner {
            labels.extend([
                ("owner-kind", owner.kind.as_str()),
                ("owner-name", &owner.name),
                ("owner-uid", &owner.uid),
            ]);
        }
        for (key, value) in labels {
            // An owner's name can be any text, and one bad label would lose the record.
            let value = name_prefix(value, LABEL_LIMIT);
            if value.starts_with(|first: char| first.is_ascii_alphanumeric())
                && value.chars().all(|each| each.is_ascii_alphanumeric() || "-_.".contains(each))
            {
                self.metadata
                    .labels
                    .get_or_insert_default()
                    .insert(format!("pod-status-guard.io/{key}"), value.to_owned());
            }
        }
    }
}

fn containers(pod: &Pod, status: &PodStatus) -> Vec<ContainerExit> {
    let Some(spec) = &pod.spec else { return Vec::new() };
    let init = spec.init_containers.iter().flatten().map(|container| {
        let role =
            if container.restart_policy.as_deref() == Some("Always") { Role::Sidecar } else { Role::Init };
        (&container.name, role, &status.init_container_statuses)
    });
    let regular =
        spec.containers.iter().map(|container| (&container.name, Role::Regular, &status.container_statuses));
    let ephemeral = (spec.ephemeral_containers.iter().flatten())
        .map(|container| (&container.name, Role::Ephemeral, &status.ephemeral_container_statuses));
    (init.chain(regular).chain(ephemeral))
        .map(|(name, role, entries)| {
            let entry = entries.iter().flatten().find(|entry| entry.name == *name);
            ContainerExit { name: name.clone(), role, ..entry.map(container).unwrap_or_default() }
        })
        .collect()
}

fn container(entry: &ContainerStatus) -> ContainerExit {
    let state = entry.state.clone().unwrap_or_default();
    let mut container = ContainerExit { restart_count: entry.restart_count, ..ContainerExit::default() };
    if let Some(exit) = state.terminated {
        container.exit = certainty(&exit);
        container.exit_code = (container.exit != Certainty::Unknown).then_some(exit.exit_code);
        (container.reason, container.message) =
            (bounded(&exit.reason, REASON_LIMIT), bounded(&exit.message, MESSAGE_LIMIT));
        (container.started_at, container.finished_at) = (known(exit.started_at), known(exit.finished_at));
    } else if let Some(running) = state.running {
        container.started_at = known(running.started_at);
    } else if let Some(waiting) = state.waiting {
        (container.reason, container.message) =
            (bounded(&waiting.reason, REASON_LIMIT), bounded(&waiting.message, MESSAGE_LIMIT));
    }
    let earlier = entry.last_state.as_ref().and_then(|state| state.terminated.as_ref());
    container.last_real_exit = earlier
        .filter(|exit| container.exit != Certainty::Real && certainty(exit) == Certainty::Real)
        .map(|exit| LastExit {
            exit_code: exit.exit_code,
            reason: bounded(&exit.reason, REASON_LIMIT),
            finished_at: known(exit.finished_at.clone()),
        });
    container
}

fn certainty(exit: &ContainerStateTerminated) -> Certainty {
    let json = serde_json::to_string(exit).unwrap_or_default();
    serde_json::from_str(&json).map_or(Certainty::Unknown, |exit: Exit| exit.certainty())
}

/// When the containers were done, if their exits say so.
fn last_exit(containers: &[ContainerExit]) -> Option<Timestamp> {
    let init_failed =
        containers.iter().any(|container| container.role == Role::Init && container.has_failed());
    let all_exited =
        containers.iter().all(|container| container.role != Role::Regular || container.finished_at.is_some());
    let last = containers.iter().filter_map(|container| container.finished_at.as_ref()).max();
    last.filter(|_| all_exited || init_failed).map(|time| time.0)
}

/// A controller can fail a pod without writing a time, but the API server notes when it did.
fn last_sign_of_life(pod: &Pod, status: &PodStatus, containers: &[ContainerExit]) -> Option<Timestamp> {
    let status_writes = (pod.managed_fields().iter())
        .filter(|fields| fields.fields_v1.as_ref().is_some_and(|owned| owned.0.get("f:status").is_some()))
        .map(|fields| &fields.time);
    let conditions = status.conditions.iter().flatten().map(|condition| &condition.last_transition_time);
    let exits = containers.iter().map(|container| &container.finished_at);
    status_writes
        .chain(conditions)
        .chain(exits)
        .chain([&pod.metadata.creation_timestamp])
        .flatten()
        .map(|time| time.0)
        .max()
}

fn deletion_before_the_end(pod: &Pod, last_exit: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0);
    let deadline = pod.metadata.deletion_timestamp.as_ref();
    let requested =
        deadline.and_then(|deadline| deadline.0.checked_sub(SignedDuration::from_secs(grace)).ok());
    if !is_finished(pod) {
        return requested.or(Some(now));
    }
    requested.filter(|&requested| came_first(pod, requested, last_exit))
}

fn disruption(pod: &Pod, status: &PodStatus, last_exit: Option<Timestamp>) -> Option<Disruption> {
    let condition = (status.conditions.iter().flatten())
        .find(|condition| condition.type_ == "DisruptionTarget" && condition.status == "True")?;
    // The Eviction API marks finished pods too. The others mark a pod as they end it, or just after.
    let is_late = condition.reason.as_deref() == Some("EvictionByEvictionAPI")
        && last_exit.is_some()
        && condition.last_transition_time.as_ref().is_some_and(|time| !came_first(pod, time.0, last_exit));
    (!is_late).then(|| Disruption {
        reason: bounded(&condition.reason, REASON_LIMIT),
        message: bounded(&condition.message, MESSAGE_LIMIT),
        time: condition.last_transition_time.clone(),
    })
}

/// Whether a request to stop a pod that has now finished came before it would have ended anyway.
fn came_first(pod: &Pod, requested: Timestamp, last_exit: Option<Timestamp>) -> bool {
    let policy = pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let ends_by_itself =
        policy == Some("Never") || (policy == Some("OnFailure") && phase == Some("Succeeded"));
    // Times are in whole seconds. The API server gives no grace period to a pod that has finished.
    let was_live = pod.metadata.deletion_grace_period_seconds.is_some_and(|grace| grace > 0);
    match last_exit {
        Some(exit) if requested < exit => true,
        Some(exit) if ends_by_itself => was_live && requested == exit,
        Some(_) | None => was_live,
    }
}

fn corrections(pod: &Pod) -> (Vec<Correction>, bool) {
    let Parsed::Current(parsed) =
        Parsed::from(pod.annotations().get(corrections::ANNOTATION).map(String::as_str))
    else {
        return (Vec::new(), false);
    };
    (parsed.corrections, parsed.truncated)
}

fn bounded(text: &Option<String>, limit: usize) -> Option<String> {
    text.as_deref().filter(|text| !text.is_empty()).map(|text| shorten(text, limit))
}

/// Runtimes report 1970 for a time that never was.
fn known(time: Option<Time>) -> Option<Time> {
    time.filter(|time| time.0 > Timestamp::UNIX_EPOCH)
}
