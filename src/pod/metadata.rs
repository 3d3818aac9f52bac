//! An object's metadata. What only `ending` reads is kept as JSON, and costs a review no decoding.

use std::{collections::BTreeMap, fmt};

use jiff::{SignedDuration, Timestamp};
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{List, Text, decode::null_as_default};
use crate::api::{
    CAUSE_CONDITIONS_ANNOTATION, FAIL_IF_INTERRUPTED_ANNOTATION, MAIN_CONTAINER_ANNOTATION, corrections,
};

pub const JOB_FINALIZER: &str = "batch.kubernetes.io/job-tracking";
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// Of a pod, or of any other object.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
    pub namespace: Text<'a>,
    pub uid: Text<'a>,
    pub resource_version: Text<'a>,
    pub creation_timestamp: Text<'a>,
    deletion_timestamp: Option<Text<'a>>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub finalizers: List<Text<'a>>,
    labels: Option<&'a RawValue>,
    #[serde(deserialize_with = "null_as_default")]
    pub annotations: Annotations<'a>,
    owner_references: Option<&'a RawValue>,
    pub managed_fields: Option<&'a RawValue>,
}

impl<'a> Metadata<'a> {
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Plain watch output does not mark deletions, but this state is the last that a pod has.
    pub fn is_gone(&self) -> bool {
        self.deletion_grace_period_seconds == Some(0) && self.finalizers.is_empty()
    }

    pub fn grace_period_end(&self) -> Option<Timestamp> {
        self.deletion_timestamp.as_ref()?.time()
    }

    /// `deletionTimestamp` is the end of the grace period. This is its start.
    pub fn deletion_requested_at(&self) -> Option<Timestamp> {
        let grace = SignedDuration::from_secs(self.deletion_grace_period_seconds.unwrap_or(0));
        self.grace_period_end()?.checked_sub(grace).ok()
    }

    /// A second deletion with a shorter grace period can move the deletion's time up to the present.
    /// It then leaves a period of 0 or 1.
    pub fn deletion_may_have_moved(&self) -> bool {
        self.deletion_grace_period_seconds.is_some_and(|grace| grace <= 1)
    }

    /// The Job controller has yet to count this pod. It removes its finalizer once it has.
    pub fn is_tracked_by_job(&self) -> bool {
        self.finalizers.iter().any(|finalizer| *finalizer == JOB_FINALIZER)
    }

    pub fn opts_out(&self) -> bool {
        decode::<OwnLabels>(self.labels).ignore == "true"
    }

    pub fn is_canary(&self) -> bool {
        !decode::<OwnLabels>(self.labels).canary.is_empty()
    }

    pub fn labels(&self) -> BTreeMap<Text<'a>, Text<'a>> {
        decode(self.labels)
    }

    /// The object's controller, or else its first owner.
    pub fn owner(&self) -> Option<OwnerReference<'a>> {
        self.owners().into_iter().min_by_key(|owner| owner.controller != Some(true))
    }

    pub fn owners(&self) -> Vec<OwnerReference<'a>> {
        decode(self.owner_references)
    }

    /// When the status last changed, by the API server's own clock.
    pub fn status_written_at(&self) -> Option<Timestamp> {
        let managers = decode::<Vec<Manager>>(self.managed_fields);
        let of_status = managers.iter().filter(|manager| manager.fields_v1.status.is_some());
        of_status.filter_map(|manager| manager.time.time()).max()
    }
}

/// The API server has validated these fields, so one that cannot be read counts as absent.
fn decode<'a, T: Deserialize<'a> + Default>(json: Option<&'a RawValue>) -> T {
    json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnLabels<'a> {
    #[serde(borrow, rename = "pod-status-guard.io/ignore")]
    ignore: Text<'a>,
    #[serde(borrow, rename = "pod-status-guard.io/canary")]
    canary: Text<'a>,
}

/// An entry of `ownerReferences`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference<'a> {
    #[serde(borrow)]
    pub api_version: Text<'a>,
    pub kind: Text<'a>,
    pub name: Text<'a>,
    pub uid: Text<'a>,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manager<'a> {
    #[serde(borrow)]
    time: Text<'a>,
    fields_v1: ManagedFields,
}

#[derive(Default, Deserialize)]
struct ManagedFields {
    #[serde(rename = "f:status")]
    status: Option<IgnoredAny>,
}

/// The few annotations that matter, found in one pass over all of them.
#[derive(Debug, Default)]
pub struct Annotations<'a> {
    pub corrections: Option<Text<'a>>,
    pub is_mirror: bool,
    /// The container whose work the pod is for, if the pod says.
    pub main_container: Option<Text<'a>>,
    pub cause_conditions: Option<Text<'a>>,
    pub fail_if_interrupted: Option<Text<'a>>,
    /// The size of all other annotations, as the API server counts it against its limit.
    pub other_bytes: usize,
    /// Whether the JSON has the map at all, which a patch needs to know.
    pub exist: bool,
}

impl<'de: 'a, 'a> Deserialize<'de> for Annotations<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnnotationsVisitor;
        impl<'de> Visitor<'de> for AnnotationsVisitor {
            type Value = Annotations<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of annotations")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut annotations = Annotations { exist: true, ..Annotations::default() };
                while let Some((key, value)) = map.next_entry::<Text, Text>()? {
                    if key == corrections::ANNOTATION {
                        annotations.corrections = Some(value);
                    } else {
                        annotations.is_mirror |= key == MIRROR_ANNOTATION;
                        annotations.other_bytes += key.len() + value.len();
                        match &*key {
                            MAIN_CONTAINER_ANNOTATION => annotations.main_container = Some(value),
                            CAUSE_CONDITIONS_ANNOTATION => annotations.cause_conditions = Some(value),
                            FAIL_IF_INTERRUPTED_ANNOTATION => annotations.fail_if_interrupted = Some(value),
                            _ => {}
                        }
                    }
                }
                Ok(annotations)
            }
        }
        deserializer.deserialize_map(AnnotationsVisitor)
    }
}
