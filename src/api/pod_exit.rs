//! The `PodExit` resource. It is stored data, and its comments are the text of `kubectl explain`.
//!
//! No enum here may gain a value, since a released recorder could not read it. `detail` is open.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantNames};

use super::{Correction, JobVerdict};

/// How a pod ended, kept after the pod is gone.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, kube::CustomResource)]
#[kube(
    group = "pod-status-guard.io",
    version = "v1alpha1",
    kind = "PodExit",
    namespaced,
    derive = "PartialEq",
    doc = "How a pod ended, kept after the pod is gone.",
    printcolumn = r#"{"name": "Pod", "type": "string", "jsonPath": ".spec.pod.name"}"#,
    printcolumn = r#"{"name": "Result", "type": "string", "jsonPath": ".spec.result"}"#,
    printcolumn = r#"{"name": "Cause", "type": "string", "jsonPath": ".spec.cause"}"#,
    printcolumn = r#"{"name": "Exit Code", "type": "integer", "jsonPath": ".spec.exitCode"}"#,
    printcolumn = r#"{"name": "Exit", "type": "string", "jsonPath": ".spec.exit"}"#,
    printcolumn = r#"{"name": "Node", "type": "string", "jsonPath": ".spec.node"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".spec.endedAt"}"#,
    printcolumn = r#"{"name": "Container", "type": "string", "jsonPath": ".spec.container", "priority": 1}"#,
    printcolumn = r#"{"name": "Detail", "type": "string", "jsonPath": ".spec.detail", "priority": 1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PodExitSpec {
    /// The pod that this record is about.
    pub pod: PodIdentity,
    /// The pod's controller, or else its first owner.
    pub owner: Option<Owner>,
    /// What people know the pod by: the CronJob above its Job, the Deployment above its ReplicaSet, or else its owner.
    pub workload: Option<Workload>,
    /// The node that the pod ran on. Absent if it was never scheduled.
    pub node: Option<String>,
    /// Failed is the application's own doing. Interrupted is the infrastructure's, or a person's.
    pub result: Outcome,
    /// Why the pod ended: the first thing that doomed its work.
    pub cause: Cause,
    /// More about the cause, such as ImagePullFailed or LivenessProbeFailed. Later releases may add values.
    pub detail: Option<String>,
    /// The container whose exit, or failure to start, the result and exitCode are about.
    pub container: Option<String>,
    /// The code of the container that decided the result. Absent if it is not known.
    pub exit_code: Option<i32>,
    /// Whether exitCode was reported (Real), was inferred from what followed, or is not known.
    pub exit: Certainty,
    /// The first finished phase that the pod had, or else its last phase.
    pub phase: String,
    /// The reason in the pod's own status, such as Evicted.
    pub reason: Option<String>,
    /// The message that came with that reason.
    pub message: Option<String>,
    /// The DisruptionTarget condition, unless it came after the end.
    pub disruption_target: Option<Disruption>,
    /// The message of the kubelet's Evicted Event, in records of earlier releases. It is now among the marks.
    pub eviction_event: Option<String>,
    /// What else was said about why the pod stopped or could not start: Events, conditions and waiting reasons. At most 16.
    #[serde(default, rename = "marks", skip_serializing_if = "Vec::is_empty")]
    pub stated_reasons: Vec<StatedReason>,
    /// What Events about the pod's node said at the time that the pod was interrupted, such as a spot interruption or a reboot. At most 3.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_events: Vec<StatedReason>,
    /// The container that an annotation named as the one that does the work.
    pub main_container: Option<String>,
    /// The pod's annotation fail-if-interrupted was "false", so its Job loses no work if it is stopped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_stop_at_any_time: bool,
    /// Someone wrote a finished phase while a container was still running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub marked_finished: bool,
    /// How often the pod ran on after it had been called finished, for no known reason or for its node's shutdown.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub false_endings: u32,
    /// When the pod was created.
    pub created_at: Option<Timestamp>,
    /// When a kubelet took the pod on.
    pub started_at: Option<Timestamp>,
    /// When the last container finished, or else the last time that is known of the pod. Absent while the pod is live.
    pub ended_at: Option<Timestamp>,
    /// When the pod's deletion was first asked for, unless the pod had already finished.
    pub deletion_requested_at: Option<Timestamp>,
    /// The pod may have been deleted before deletionRequestedAt, since a forced deletion moves that time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deletion_may_be_earlier: bool,
    /// How the pod's Job ended. It is on the record of the pod that explains that, and may be on others.
    pub job: Option<JobVerdict>,
    /// What the webhook repaired in the pod's status.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<Correction>,
    /// How each container ended. At most 100, with those that did not succeed kept first.
    pub containers: Vec<ContainerExit>,
    /// Some of the pod's containers, corrections or labels were left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

/// A pod, told apart from others of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodIdentity {
    /// The pod's name.
    pub name: String,
    /// The pod's UID.
    pub uid: String,
}

/// One of a pod's owner references.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    /// The owner's API group and version.
    pub api_version: String,
    /// Such as Job or ReplicaSet.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    /// The owner's UID.
    pub uid: String,
}

/// The object at the top of a pod's owners.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    /// Such as CronJob or Deployment.
    pub kind: String,
    /// The workload's name.
    pub name: String,
}

/// Whose doing the end was.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantNames,
)]
pub enum Outcome {
    Succeeded,
    Failed,
    Interrupted,
    #[default]
    Unknown,
}

/// Why the pod ended.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantNames,
)]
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

/// How much an exit says about how the container really ended, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Certainty {
    #[default]
    Unknown,
    Inferred,
    Real,
}

/// A pod's DisruptionTarget condition.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// Who disrupted the pod, such as EvictionByEvictionAPI.
    pub reason: Option<String>,
    /// Their own explanation.
    pub message: Option<String>,
    /// When the condition was set.
    pub time: Option<Timestamp>,
}

/// Something that a component said about a pod, and that can explain its end.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatedReason {
    /// Where it was said: in an Event, a condition, a container's waiting state, the pod's status or its Job.
    #[serde(rename = "kind")]
    pub origin: ReasonOrigin,
    /// The component that sent the Event, or the type of the condition.
    pub source: Option<String>,
    /// The reason that was given.
    pub reason: String,
    /// The message that came with that reason. At most 512 bytes.
    pub message: Option<String>,
    /// The container that it is about, unless it is about the whole pod.
    pub container: Option<String>,
    /// When it was first said.
    pub time: Option<Timestamp>,
    /// When it was last said, if it was repeated.
    pub last_time: Option<Timestamp>,
    /// The Event's count, if that is more than one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub count: u32,
}

/// Where a reason was stated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ReasonOrigin {
    #[default]
    Event,
    Condition,
    Waiting,
    Pod,
    Job,
}

/// How a container's latest run ended, with the history of its runs.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerExit {
    /// The container's name.
    pub name: String,
    /// What the container is for. The exits of sidecars and ephemeral containers do not decide a pod's phase.
    pub role: Role,
    /// Whether exitCode was reported (Real), was inferred from what followed, or is not known.
    pub exit: Certainty,
    /// Absent if it is not known. A placeholder's 137 is never shown here.
    pub exit_code: Option<i32>,
    /// Where an exit came from that the pod's status lacked: Witness for the container runtime, or Guard for the guard's Event.
    pub source: Option<String>,
    /// The reason of the exit, or of the wait that the container ended in.
    pub reason: Option<String>,
    /// The message that came with that reason, or the runtime's error if the container could not start. At most 1,024 bytes.
    pub message: Option<String>,
    /// How many runs came before this one.
    pub restart_count: i32,
    /// The runtime's ID for this run.
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    /// When this run started.
    pub started_at: Option<Timestamp>,
    /// This run is known to have started, although not when.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub started: bool,
    /// When this run ended.
    pub finished_at: Option<Timestamp>,
    /// The restart policy allowed another run after this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_restart: bool,
    /// Whether this exit was already in the pod's status when the pod was deleted or marked finished. Absent if that was not seen.
    pub exited_first: Option<bool>,
    /// How many seconds the node's clock was behind the API server's at most, when this run ended. Only for a pod that was stopped.
    pub clock_lag_seconds: Option<u32>,
    /// Its liveness or startup probe has a failureThreshold of 1, so one Unhealthy Event can explain a kill.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub probe_threshold_of_one: bool,
    /// It belongs to an Argo containerSet, so it does work and is no sidecar.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_container_set: bool,
    /// The container wrote the message itself. Any other termination message can be the end of its log.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wrote_message: bool,
    /// Beside an exit that is not real: the last one that was, which may be an earlier run's.
    pub last_real_exit: Option<LastExit>,
    /// Some run of this container had a process killed for lack of memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub oom_killed: bool,
    /// The memory limit that was in force, such as 64Mi: the container's own, or else its pod's. Only with oomKilled, and absent if it had none.
    pub memory_limit: Option<String>,
    /// The first run that failed and the latest five, oldest first, of those whose real exit was seen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<ContainerRun>,
    /// How many more runs were seen than are listed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub runs_omitted: u32,
    /// How many runs ended without their exit being seen, going by the restart count.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub runs_not_seen: u32,
}

/// The `source` of an exit that only the witness saw.
pub const WITNESS: &str = "Witness";
/// The `source` of an exit that a write destroyed while the guard was only auditing.
pub const GUARD: &str = "Guard";

/// The part that a container plays in its pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    Init,
    Sidecar,
    #[default]
    Regular,
    Ephemeral,
}

/// One run of a container that has ended.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerRun {
    /// How many runs came before this one.
    pub restart_count: i32,
    /// The code that it exited with.
    pub exit_code: i32,
    /// The reason of the exit, such as Error or OOMKilled.
    pub reason: Option<String>,
    /// The runtime's ID for this run.
    #[serde(rename = "containerID")]
    pub container_id: Option<String>,
    /// When it started.
    pub started_at: Option<Timestamp>,
    /// When it ended.
    pub finished_at: Option<Timestamp>,
}

/// The last real exit of a container.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastExit {
    /// The code that it exited with.
    pub exit_code: i32,
    /// The reason of the exit.
    pub reason: Option<String>,
    /// When it exited.
    pub finished_at: Option<Timestamp>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
