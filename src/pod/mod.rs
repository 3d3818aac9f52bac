//! Read-only views of the parts of a pod that matter, borrowed from its JSON.

mod decode;
mod exit;
mod located;
mod metadata;
mod run;
mod spec;
mod status;

pub use decode::{List, Text, whole_seconds};
pub use exit::{Exit, Rank, own_part, real_exits_in};
pub use located::Located;
pub use metadata::{Annotations, JOB_FINALIZER, Metadata};
pub use run::{OOM_KILLED, Run, RunOrder};
pub use spec::{Container, ContainerKind, Probe, RestartPolicy, Restarts, Spec, memory_limit};
pub use status::{Condition, ConditionType, ContainerStatus, Phase, State, Status};

use serde::Deserialize;

/// An object of any kind, as far as it can be named.
#[derive(Debug, Deserialize)]
pub struct Object<'a> {
    #[serde(borrow, default)]
    pub metadata: Metadata<'a>,
    #[serde(borrow, default, rename = "apiVersion")]
    pub api_version: Text<'a>,
}

impl Object<'_> {
    pub fn is_custom(&self) -> bool {
        is_custom(&self.api_version)
    }
}

/// The group of a custom resource has a dot, and those of Kubernetes' own workloads have none.
pub fn is_custom(api_version: &str) -> bool {
    api_version.contains('.')
}

/// The pod as the API server holds it.
#[derive(Debug, Deserialize)]
pub struct StoredPod<'a> {
    #[serde(borrow, default)]
    pub metadata: Metadata<'a>,
    #[serde(borrow)]
    pub spec: Spec<'a>,
    #[serde(borrow, default)]
    pub status: Status<'a>,
}

impl StoredPod<'_> {
    /// `doctor`'s pod is never scheduled. Anyone can put its label on a pod that does real work.
    pub fn is_doctors_canary(&self) -> bool {
        self.spec.node_name.is_empty() && self.metadata.is_canary()
    }
}

/// A status that is being written, with the metadata whose `managedFields` date that write.
#[derive(Clone, Copy)]
pub struct Sent<'a> {
    pub status: &'a Status<'a>,
    pub metadata: &'a Metadata<'a>,
}

/// The pod as a writer sends it. The API server discards the spec of a status write.
#[derive(Debug, Deserialize)]
pub struct IncomingPod<'a> {
    #[serde(borrow, default)]
    pub metadata: Located<'a, Metadata<'a>>,
    #[serde(borrow, default)]
    pub status: Located<'a, Status<'a>>,
}

impl IncomingPod<'_> {
    pub fn sent(&self) -> Sent<'_> {
        Sent { status: &self.status, metadata: &self.metadata }
    }
}
