//! The `PodExit` resource. It is stored data, and its comments are the text of `kubectl explain`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Correction;

/// How a pod ended, kept after the pod is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, kube::CustomResource)]
#[kube(
    group = "pod-status-guard.io",
    version = "v1alpha1",
    kind = "PodExit",
    namespaced,
    doc = "How a pod ended, kept after the pod is gone.",
    printcolumn = r#"{"name": "Pod", "type": "string", "jsonPath": ".spec.pod.name"}"#,
    printcolumn = r#"{"name": "Result", "type": "string", "jsonPath": ".spec.result"}"#,
    printcolumn = r#"{"name": "Cause", "type": "string", "jsonPath": ".spec.cause"}"#,
    printcolumn = r#"{"name": "Exit Code", "type": "integer", "jsonPath": ".spec.exitCode"}"#,
    printcolumn = r#"{"name": "Exit", "type": "string", "jsonPath": ".spec.exit"}"#,
    printcolumn = r#"{"name": "Node", "type": "string", "jsonPath": ".spec.node"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".spec.endedAt"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PodExitSpec {
    pub pod: PodIdentity,
    /// The pod's controller, or else its first owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub result: Outcome,
    pub cause: Cause,
    /// The code of the container that decided the result. Absent if it is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    pub exit: Certainty,
    /// The first finished phase that the pod had, or else its last phase.
    pub phase: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The DisruptionTarget condition, unless it came after the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption_target: Option<Disruption>,
    /// The message of the kubelet's Evicted Event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction_event: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When the last container finished, or else the last time that is known of the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// When the pod's deletion was asked for, unless that came after the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_requested_at: Option<Time>,
    /// What the webhook repaired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<Correction>,
    /// At most 100, with those that did not succeed kept first.
    pub containers: Vec<ContainerExit>,
    /// Containers or corrections were left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodIdentity {
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// Failed is the application's own doing. Interrupted is the infrastructure's, or a person's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    Succeeded,
    Failed,
    Interrupted,
    #[default]
    Unknown,
}

/// Why the pod ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cause {
    Completed,
    Error,
    OutOfMemory,
    CouldNotStart,
    Deadline,
    Evicted,
    Preempted,
    NodeLost,
    Rejected,
    Deleted,
    #[default]
    Unknown,
}

/// Whether the code was reported, was inferred from the pod's success, or is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Certainty {
    #[default]
    Unknown,
    Inferred,
    Real,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disruption {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerExit {
    pub name: String,
    pub role: Role,
    pub exit: Certainty,
    /// Absent if it is not known. A placeholder's 137 is never shown here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The reason of the exit, or of the wait that the container ended in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// At most 1,024 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub restart_count: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Beside an exit that is not real: the last one that was, which may be an earlier run's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_real_exit: Option<LastExit>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    Init,
    Sidecar,
    #[default]
    Regular,
    Ephemeral,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastExit {
    pub exit_code: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}
