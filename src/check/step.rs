//! One thing that a file says about one pod, cut down to what the rules read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::output::Place;
use crate::{
    pod::{JOB_FINALIZER, StoredPod},
    saved::AuditEvent,
};

/// Its order is that of a pod's history, as far as [`in_order`] does not correct it.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    /// The namespace and the name.
    pub pod: (String, String),
    /// When the call ended and began, in microseconds, if the step is from an audit log.
    pub times: Option<(i64, i64)>,
    pub version: Option<u64>,
    pub place: Place,
    /// `Some` for a write to the status, in an audit log.
    pub writer: Option<String>,
    pub change: Change,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Change {
    /// The whole pod, and whether it may be the last that is seen of it.
    Whole(String, bool),
    /// The rest are what an audit log has at the level `Request`. This is a patch of the status.
    Patch(String),
    /// The pod that a writer sent, of which the status counts.
    Update(String),
    Deletion,
    Eviction,
    /// The Job controller has counted the pod, and removes its finalizer.
    JobFinalizerRemoval,
    /// A write whose body is not in the log.
    Unknown,
}

impl Step {
    pub fn of_pod(json: &str, deleted: bool, place: Place) -> serde_json::Result<Self> {
        let StoredPod { metadata, .. } = serde_json::from_str(json)?;
        // Plain watch output does not mark a deletion, and a pod's last state still has its finalizer.
        let may_be_last = deleted || metadata.deletion_grace_period_seconds == Some(0);
        Ok(Self {
            pod: (metadata.namespace.to_string(), metadata.name.to_string()),
            times: None,
            version: metadata.resource_version.parse().ok(),
            place,
            writer: None,
            change: Change::Whole(without_bulk(json)?, may_be_last),
        })
    }

    /// `None` for a call that neither shows a pod nor changes what the rules read of one.
    pub fn of_call(call: &AuditEvent, place: Place) -> serde_json::Result<Option<Self>> {
        let target = &call.object_ref;
        let ended = call.stage_timestamp.unwrap_or_default();
        let times =
            Some((ended.as_microsecond(), call.request_received_timestamp.unwrap_or(ended).as_microsecond()));
        let writer = call.writes_status().then(|| call.user().to_owned());
        if let Some(json) = call.resulting_pod() {
            return Ok(Some(Self { times, writer, ..Self::of_pod(json, false, place)? }));
        }
        let change = match (&*call.verb, &*target.subresource, call.request()) {
            ("patch", "status", Some(patch)) => Change::Patch(patch.to_owned()),
            ("update", "status", Some(pod)) => Change::Update(without_bulk(pod)?),
            ("patch" | "update", "status", None) => Change::Unknown,
            ("create", "", Some(pod)) if !target.name.is_empty() => Change::Whole(without_bulk(pod)?, false),
            ("create", "eviction", _) => Change::Eviction,
            ("patch", "", Some(patch))
                if patch.contains("$deleteFromPrimitiveList/finalizers") && patch.contains(JOB_FINALIZER) =>
            {
                Change::JobFinalizerRemoval
            }
            ("delete", "", _) => Change::Deletion,
            _ => return Ok(None),
        };
        let pod = (target.namespace.to_string(), target.name.to_string());
        Ok(Some(Self { pod, times, version: None, place, writer, change }))
    }

    pub fn size(&self) -> usize {
        let body = match &self.change {
            Change::Whole(json, _) | Change::Patch(json) | Change::Update(json) => json.len(),
            Change::Deletion | Change::Eviction | Change::JobFinalizerRemoval | Change::Unknown => 0,
        };
        body + self.pod.0.len()
            + self.pod.1.len()
            + self.place.file.len()
            + self.writer.as_ref().map_or(0, String::len)
    }
}

/// Takes one pod's steps in the order of their times. Calls do not end in the order in which they
/// were stored, so the steps that have a version change places by that.
pub fn in_order(steps: Vec<Step>) -> impl Iterator<Item = Step> {
    let has_version: Vec<_> = steps.iter().map(|step| step.version.is_some()).collect();
    let (mut versions, others): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| step.version.is_some());
    // Of those that show one version, the write that made it comes first.
    versions.sort_by_key(|step| (step.version, step.writer.is_none()));
    let mut versions = versions.into_iter();
    let mut others = others.into_iter();
    has_version
        .into_iter()
        .filter_map(move |has_version| if has_version { versions.next() } else { others.next() })
}

/// Most of a pod is `managedFields`, annotations, volumes and what its containers run.
fn without_bulk(json: &str) -> serde_json::Result<String> {
    fn keep(object: Option<&mut Value>, is_kept: impl Fn(&str) -> bool) {
        if let Some(Value::Object(fields)) = object {
            fields.retain(|key, _| is_kept(key));
        }
    }
    let is_own = |key: &str| key.starts_with("pod-status-guard.io/");
    let mut pod: Value = serde_json::from_str(json)?;
    // Of `managedFields`, the rules read only when the status was written.
    for manager in
        pod.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut).into_iter().flatten()
    {
        keep(manager.get_mut("fieldsV1"), |key| key == "f:status");
        keep(manager.pointer_mut("/fieldsV1/f:status"), |_| false);
        keep(Some(manager), |key| key == "time" || key == "fieldsV1");
    }
    keep(pod.pointer_mut("/metadata/labels"), is_own);
    keep(pod.pointer_mut("/metadata/annotations"), |key| is_own(key) || key.ends_with("config.mirror"));
    keep(pod.get_mut("spec"), |key| {
        ["restartPolicy", "nodeName"].contains(&key) || key.ends_with("ontainers")
    });
    let lists =
        pod.get_mut("spec").and_then(Value::as_object_mut).into_iter().flat_map(|spec| spec.values_mut());
    for container in lists.filter_map(Value::as_array_mut).flatten() {
        keep(Some(container), |key| key == "name" || key.starts_with("restartPolicy"));
    }
    Ok(pod.to_string())
}
