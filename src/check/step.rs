//! One thing that a file says about one pod, cut down to what the rules read.

use serde::{Deserialize, Serialize};

use super::{output::Place, trim::trimmed};
use crate::{
    pod::JOB_FINALIZER,
    saved::{AuditEvent, SavedPod},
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
    /// Of a whole pod. One that is being created has none yet.
    pub uid: String,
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
    pub fn of_pod(pod: &SavedPod, deleted: bool, place: Place) -> serde_json::Result<Self> {
        let metadata = &pod.view.metadata;
        // Plain watch output does not mark a deletion, and a pod's last state still has its finalizer.
        let may_be_last = deleted || metadata.deletion_grace_period_seconds == Some(0);
        Ok(Self {
            pod: (metadata.namespace.to_string(), metadata.name.to_string()),
            times: None,
            version: metadata.resource_version.parse().ok(),
            place,
            writer: None,
            uid: metadata.uid.to_string(),
            change: Change::Whole(trimmed(pod.json)?, may_be_last),
        })
    }

    /// `None` for a call that neither shows a pod nor changes what the rules read of one.
    pub fn of_call(
        call: &AuditEvent,
        result: Option<&SavedPod>,
        place: Place,
    ) -> serde_json::Result<Option<Self>> {
        let target = &call.object_ref;
        let ended = call.stage_timestamp.unwrap_or_default();
        let times =
            Some((ended.as_microsecond(), call.request_received_timestamp.unwrap_or(ended).as_microsecond()));
        let writer = call.writes_status().then(|| call.user().to_owned());
        if let Some(pod) = result {
            return Ok(Some(Self { times, writer, ..Self::of_pod(pod, false, place)? }));
        }
        let change = match (&*call.verb, &*target.subresource, call.request()) {
            ("patch", "status", Some(patch)) => Change::Patch(patch.to_owned()),
            ("update", "status", Some(pod)) => Change::Update(trimmed(pod)?),
            ("patch" | "update", "status", None) => Change::Unknown,
            ("create", "", Some(pod)) if !target.name.is_empty() => Change::Whole(trimmed(pod)?, false),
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
        Ok(Some(Self { pod, times, version: None, place, writer, uid: String::new(), change }))
    }

    pub fn size(&self) -> usize {
        let body = match &self.change {
            Change::Whole(json, _) | Change::Patch(json) | Change::Update(json) => json.len(),
            Change::Deletion | Change::Eviction | Change::JobFinalizerRemoval | Change::Unknown => 0,
        };
        body + self.pod.0.len()
            + self.pod.1.len()
            + self.uid.len()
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
