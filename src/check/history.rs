//! The last known state of each pod that still exists.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use crate::{pod::Metadata, saved::Sighting};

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

impl History {
    /// Remembers this state, and returns the one before it.
    pub fn replace(&mut self, sighting: &Sighting, metadata: &Metadata) -> serde_json::Result<Previous> {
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
        let deleted = was_deleted || sighting.deleted || metadata.is_gone();
        if deleted && !was_deleted {
            self.deleted.push_back(key.clone());
        }
        let previous = self.pods.insert(key, Known { json: without_bulk(sighting.pod)?, version, deleted });
        if self.deleted.len() > DELETED_KEPT
            && let Some(oldest) = self.deleted.pop_front()
        {
            self.pods.remove(&oldest);
        }
        Ok(previous.map_or(Previous::None, |known| Previous::Pod(known.json)))
    }
}

/// Most of a pod is `managedFields`, annotations, volumes and what its containers run.
fn without_bulk(json: &str) -> serde_json::Result<Box<str>> {
    fn keep(object: Option<&mut Value>, is_kept: impl Fn(&str) -> bool) {
        if let Some(Value::Object(fields)) = object {
            fields.retain(|key, _| is_kept(key));
        }
    }
    let is_list_of_containers = |key: &str| key.ends_with("ontainers");
    let mut pod: Value = serde_json::from_str(json)?;
    keep(pod.get_mut("metadata"), |key| !["managedFields", "ownerReferences"].contains(&key));
    keep(pod.pointer_mut("/metadata/labels"), |key| key.starts_with("pod-status-guard.io/"));
    keep(pod.pointer_mut("/metadata/annotations"), |key| key.ends_with("config.mirror"));
    keep(pod.get_mut("spec"), |key| key == "restartPolicy" || is_list_of_containers(key));
    let lists =
        pod.get_mut("spec").and_then(Value::as_object_mut).into_iter().flat_map(|spec| spec.values_mut());
    for container in lists.filter_map(Value::as_array_mut).flatten() {
        keep(Some(container), |key| key == "name" || key.starts_with("restartPolicy"));
    }
    Ok(pod.to_string().into())
}
