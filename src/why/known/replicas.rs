//! How far a Deployment, a StatefulSet, a DaemonSet or a ReplicaSet has rolled out, by the tests of
//! `kubectl rollout status`.

use serde::Deserialize;

use crate::{
    cause::{MESSAGE_LIMIT, NAME_LIMIT},
    pod::{Condition, List, Text},
    service::Resource,
    text::printable,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object<'a> {
    metadata: Generation,
    #[serde(borrow)]
    spec: Spec<'a>,
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Generation {
    generation: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    replicas: Option<u32>,
    paused: bool,
    #[serde(borrow)]
    update_strategy: UpdateStrategy<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy<'a> {
    #[serde(borrow, rename = "type")]
    kind: Text<'a>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Deserialize)]
struct RollingUpdate {
    partition: Option<u32>,
}

/// A DaemonSet has its own names for the counts.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    observed_generation: i64,
    desired_number_scheduled: Option<u32>,
    #[serde(alias = "currentNumberScheduled")]
    replicas: u32,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: u32,
    #[serde(alias = "numberReady")]
    ready_replicas: u32,
    #[serde(alias = "numberAvailable")]
    available_replicas: u32,
    #[serde(borrow)]
    current_revision: Text<'a>,
    update_revision: Text<'a>,
    conditions: List<Condition<'a>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rollout {
    Done,
    /// Its controller has yet to see the latest change.
    NotObserved,
    /// It is past its `progressDeadlineSeconds`, and this is its controller's message.
    Stalled(String),
    Paused,
    /// The strategy is `OnDelete`, and old pods stay until someone deletes them.
    AwaitsDeletion,
    Updating,
    /// So many pods of an old revision have yet to go.
    OldPods(u32),
    Unavailable,
}

pub struct Replicas {
    pub rollout: Rollout,
    pub generation: i64,
    pub wanted: u32,
    pub created: u32,
    pub ready: u32,
    pub updated: u32,
    pub is_paused: bool,
    /// The revision that a StatefulSet is updating to.
    pub update_revision: String,
    /// The message of the condition `ReplicaFailure`.
    pub refusal: Option<String>,
    /// This generation has been seen rolled out, whatever has become of its pods since.
    pub was_done: bool,
}

impl Replicas {
    pub fn of(resource: Resource, json: &str) -> serde_json::Result<Self> {
        let object: Object = serde_json::from_str(json)?;
        let Object { metadata, spec, status } = &object;
        let wanted = match resource {
            Resource::DaemonSets => status.desired_number_scheduled.unwrap_or(0),
            _ => spec.replicas.unwrap_or(1),
        };
        let refusal =
            status.conditions.iter().find(|each| each.kind == "ReplicaFailure" && each.status == "True");
        let rollout = object.rollout(resource, wanted);
        Ok(Self {
            was_done: rollout == Rollout::Done,
            rollout,
            generation: metadata.generation,
            wanted,
            created: status.replicas,
            ready: status.ready_replicas,
            updated: if resource == Resource::ReplicaSets {
                status.replicas
            } else {
                status.updated_replicas
            },
            is_paused: spec.paused,
            update_revision: printable(&status.update_revision, NAME_LIMIT),
            refusal: refusal.map(|condition| printable(&condition.message, MESSAGE_LIMIT)),
        })
    }
}

impl Object<'_> {
    fn rollout(&self, resource: Resource, wanted: u32) -> Rollout {
        let Self { metadata, spec, status } = self;
        let stall = status.conditions.iter().find(|condition| condition.reason == "ProgressDeadlineExceeded");
        let (updated, is_on_delete) = (status.updated_replicas, spec.update_strategy.kind == "OnDelete");
        let partition = spec.update_strategy.rolling_update.as_ref().and_then(|update| update.partition);
        let is_updating = match resource {
            Resource::ReplicaSets => false,
            Resource::StatefulSets if let Some(partition) = partition => {
                updated < wanted.saturating_sub(partition)
            }
            Resource::StatefulSets if !is_on_delete => status.update_revision != status.current_revision,
            _ => updated < wanted,
        };
        let available = if resource == Resource::StatefulSets {
            status.ready_replicas
        } else {
            status.available_replicas
        };
        match resource {
            _ if metadata.generation > status.observed_generation => Rollout::NotObserved,
            _ if let Some(stall) = stall => Rollout::Stalled(printable(&stall.message, MESSAGE_LIMIT)),
            _ if spec.paused && (is_updating || status.replicas > updated) => Rollout::Paused,
            _ if is_on_delete && updated < status.replicas => Rollout::AwaitsDeletion,
            _ if is_updating && updated < wanted => Rollout::Updating,
            Resource::Deployments if status.replicas > updated => Rollout::OldPods(status.replicas - updated),
            Resource::Deployments if available < updated => Rollout::Unavailable,
            _ if available < wanted || is_updating => Rollout::Unavailable,
            _ => Rollout::Done,
        }
    }
}
