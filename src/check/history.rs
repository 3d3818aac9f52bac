//! The last known state of each pod that still exists.

use std::collections::{HashMap, VecDeque};

use serde::Deserialize;
use serde_json::{Value, json};

use super::document::Sighting;
use crate::api::IGNORE_LABEL;

/// A deleted pod can be seen again: in its last watch event, or in a late line of an audit log.
const DELETED_KEPT: usize = 256;

#[derive(Default)]
pub struct History {
    pods: HashMap<String, Known>,
    deleted: VecDeque<String>,
}

struct Known {
    json: Box<str>,
    version: Option<u64>,
    deleted: bool,
}

pub enum Previous {
    None,
    Pod(Box<str>),
    /// A newer state has already been seen.
    Superseded,
}

#[derive(Deserialize)]
struct Pod {
    #[serde(default)]
    metadata: Metadata,
    spec: Value,
    #[serde(default)]
    status: Option<serde_json::Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<String>,
    deletion_grace_period_seconds: Option<i64>,
    finalizers: Option<Vec<String>>,
    labels: Value,
    annotations: Value,
}

impl History {
    /// Remembers this state, and returns the one before it.
    pub fn replace(&mut self, sighting: &Sighting) -> serde_json::Result<Previous> {
        let pod: Pod = serde_json::from_str(sighting.pod)?;
        let metadata = &pod.metadata;
        let key = format!("{}/{}/{}", metadata.namespace, metadata.name, metadata.uid);
        let version = metadata.resource_version.parse().ok();
        let known = self.pods.get(&key);
        if sighting.maybe_out_of_order
            && version.is_some()
            && known.is_some_and(|known| known.version > version)
        {
            return Ok(Previous::Superseded);
        }
        let was_deleted = known.is_some_and(|known| known.deleted);
        // Plain watch output does not mark deletions, but this state is the last that a pod has.
        let is_gone = metadata.deletion_grace_period_seconds == Some(0)
            && metadata.finalizers.as_ref().is_none_or(Vec::is_empty);
        let deleted = was_deleted || sighting.deleted || is_gone;
        if deleted && !was_deleted {
            self.deleted.push_back(key.clone());
        }
        let previous = self.pods.insert(key, Known { json: slim(&pod).to_string().into(), version, deleted });
        if self.deleted.len() > DELETED_KEPT
            && let Some(oldest) = self.deleted.pop_front()
        {
            self.pods.remove(&oldest);
        }
        Ok(previous.map_or(Previous::None, |known| Previous::Pod(known.json)))
    }
}

/// Only what the rules read: most of a pod is `managedFields` and spec.
fn slim(Pod { metadata, spec, status }: &Pod) -> Value {
    let containers = |list: &str| -> Vec<Value> {
        let containers = spec[list].as_array().into_iter().flatten();
        containers
            .map(|container| pick(container, &["name", "restartPolicy", "restartPolicyRules"]))
            .collect()
    };
    json!({
        "metadata": {
            "name": metadata.name,
            "namespace": metadata.namespace,
            "deletionTimestamp": metadata.deletion_timestamp,
            "labels": pick(&metadata.labels, &[IGNORE_LABEL]),
            "annotations": pick(&metadata.annotations, &["kubernetes.io/config.mirror"]),
        },
        "spec": {
            "restartPolicy": spec["restartPolicy"],
            "initContainers": containers("initContainers"),
            "containers": containers("containers"),
            "ephemeralContainers": containers("ephemeralContainers"),
        },
        "status": status.clone().unwrap_or_default(),
    })
}

fn pick(object: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|&key| Some((key, object.get(key)?.clone()))).collect()
}
