//! How components say why a pod stops or cannot start. A new one is one row of [`KNOWN_REASONS`].

use strum::{Display, EnumMessage, EnumString, IntoStaticStr, VariantArray};

use crate::{
    api::{Cause, ReasonOrigin, StatedReason},
    text::printable,
};

/// Bytes of a reason, or of a source.
pub const REASON_LIMIT: usize = 128;
const MESSAGE_LIMIT: usize = 512;
/// How many stated reasons are kept for one pod.
const COUNT_LIMIT: usize = 16;
/// How many of those may be Warnings that the table does not have.
const OTHER_WARNING_LIMIT: usize = 3;

/// More about a cause. Its name is a record's `detail`, and its message is how `why` says it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumMessage, EnumString, IntoStaticStr, VariantArray,
)]
pub enum Detail {
    #[strum(message = "was killed because its liveness probe failed")]
    LivenessProbeFailed,
    #[strum(message = "was killed because its startup probe failed")]
    StartupProbeFailed,
    #[strum(message = "was stopped because its postStart hook failed")]
    PostStartHookFailed,
    #[strum(message = "its image could not be pulled")]
    ImagePullFailed,
    #[strum(message = "its configuration is invalid")]
    ConfigInvalid,
    #[strum(message = "a volume could not be mounted")]
    VolumeFailed,
    #[strum(message = "its sandbox could not be created")]
    SandboxFailed,
    #[strum(message = "a sidecar kept failing to start")]
    SidecarNotStarted,
    #[strum(message = "ran past its timeout")]
    StepTimedOut,
    #[strum(message = "its TaskRun was cancelled, or ran past its timeout")]
    TaskRunCancelled,
    #[strum(message = "it was deleted before it was scheduled")]
    NeverScheduled,
    #[strum(message = "it was evicted for passing its own storage limit")]
    StorageLimitExceeded,
    #[strum(message = "its sandbox died under it")]
    SandboxChanged,
    #[strum(message = "its node or the container runtime restarted under it")]
    RuntimeRestarted,
    #[strum(message = "the container runtime lost its container, as CRI-O does when the node reboots")]
    ContainerLost,
    #[strum(message = "the runtime's monitor of its container, conmon, died")]
    MonitorDied,
    #[strum(message = "it was deleted because its Job had failed")]
    JobFailed,
    #[strum(message = "it was deleted because its Job had succeeded")]
    JobSucceeded,
    #[strum(message = "it was deleted because its Job was suspended")]
    JobSuspended,
    #[strum(message = "someone marked it finished while it was running")]
    MarkedFinished,
    #[strum(message = "it was deleted while nothing was watching")]
    EndNotSeen,
}

/// What a stated reason means for the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The kubelet stops the pod, or refuses it.
    KubeletStops,
    /// The kubelet has found the sandbox dead, and kills whatever still runs in it.
    SandboxDied,
    /// The pod is being removed.
    Disrupts,
    /// A controller has marked the pod Failed in the kubelet's place.
    MarksFailed,
    /// A virtual kubelet's provider has deleted the pod.
    ProviderDeletes,
    /// Someone means to delete the pod. It counts only if they then do.
    AnnouncesDeletion,
    /// The pod's Job has reached a state in which its controller deletes the pods.
    JobDeletes,
    /// The pod was first seen finished and deleted, in an order that is not known.
    FoundDeleted,
    /// The kubelet kills one container, for a fault of its own.
    KillsContainer,
    /// A probe failed. That ends a run only if the kubelet then stops the container.
    FailsProbe,
    /// The kubelet began to stop a container. It does not say why.
    StopsContainer,
    /// One container cannot start.
    BlocksContainer,
    /// No container can start.
    BlocksPod,
    /// The scheduler has found no node.
    CannotSchedule,
    /// The volumes are mounted and the sandbox is there.
    ShowsProgress,
    /// The node controller has not heard from the pod's node.
    MarksNodeNotReady,
    /// A device of one container is not healthy.
    ShowsDeviceFault,
    /// The guard saw a write destroy part of the status, and was only auditing.
    GuardFound,
    /// The guard has stated whether the work had ended when the pod was stopped.
    StatesVerdict,
    /// The reason is shown to a person, and decides nothing.
    Informs,
}

/// Where a reason is stated.
#[derive(Clone, Copy)]
enum Place {
    PodStatus,
    Condition(&'static str),
    Waiting,
    KubeletEvent,
    AnyEvent,
    /// In the Job's own status. The reason is the condition's type, or `DeadlineExceeded`.
    Job,
    JobEvent,
}

/// One row of the table.
pub struct KnownReason {
    place: Place,
    /// The whole reason, or its start followed by `*`.
    reason: &'static str,
    /// The message must hold one of these texts, unless the list is empty.
    says: &'static [&'static str],
    effect: Effect,
    pub cause: Cause,
    pub detail: Option<Detail>,
    /// A retry would meet the same, so the pod has failed and was not interrupted.
    pub would_recur: bool,
}

const fn row(place: Place, reason: &'static str, effect: Effect, cause: Cause) -> KnownReason {
    KnownReason { place, reason, says: &[], effect, cause, detail: None, would_recur: false }
}

/// The first row that fits a stated reason gives its meaning, and one that none fits decides nothing.
/// Where several reasons could explain one deletion or one blocked start, the higher row does.
#[rustfmt::skip]
static KNOWN_REASONS: &[KnownReason] = {
    use {Cause::*, Detail::*, Effect::*, Place::*};
    const DISRUPTION: Place = Condition("DisruptionTarget");
    const COULD_NOT_START: Place = Condition("pod-status-guard.io/CouldNotStart");
    const KUEUE: Place = Condition("TerminationTarget");
    const STORAGE: &[&str] = &["exceeds the limit", "local ephemeral storage limit", "exceeds the total limit"];
    const CONFIG: &[&str] = &[": secret \"", ": configmap \"", "couldn't find key", "non-existent", "runAsNonRoot"];
    &[
        row(Condition("pod-status-guard.io/Interrupted"), "*", StatesVerdict, Unknown),

        // The kubelet, in the pod's status. A node under pressure refuses a new pod as Evicted.
        row(PodStatus, "NodeLost", KubeletStops, NodeLost),
        row(PodStatus, "NodeShutdown", KubeletStops, NodeLost),
        row(PodStatus, "Shutdown", KubeletStops, NodeLost),
        row(PodStatus, "Terminated", KubeletStops, NodeLost),
        row(PodStatus, "Evicted", KubeletStops, Rejected).saying(&["Pod was rejected", "Pod The node had condition"]),
        row(PodStatus, "Evicted", KubeletStops, Evicted).saying(STORAGE).detail(StorageLimitExceeded).recurring(),
        row(PodStatus, "Evicted", KubeletStops, Evicted),
        row(PodStatus, "DeadlineExceeded", KubeletStops, Deadline),
        row(PodStatus, "Preempting", KubeletStops, Preempted),
        // The kubelet refuses a pod for its node's state, or else for the pod's own spec.
        row(PodStatus, "OutOf*", KubeletStops, Rejected),
        row(PodStatus, "NodeAffinity", KubeletStops, Rejected),
        row(PodStatus, "NodePorts", KubeletStops, Rejected),
        row(PodStatus, "UnexpectedAdmissionError", KubeletStops, Rejected),
        row(PodStatus, "TopologyAffinityError", KubeletStops, Rejected),
        row(PodStatus, "TaintToleration", KubeletStops, Rejected),
        row(PodStatus, "VolumeAttachmentLimitExceeded", KubeletStops, Rejected),
        row(PodStatus, "InvalidNodeInfo", KubeletStops, Rejected),
        row(PodStatus, "SysctlForbidden", KubeletStops, Rejected).recurring(),
        row(PodStatus, "AppArmor", KubeletStops, Rejected).recurring(),
        row(PodStatus, "*", KubeletStops, Rejected).saying(&["Pod was rejected"]).recurring(),
        // The kubelet, for a pod that exits with 0 and so gets no reason.
        row(DISRUPTION, "TerminationByKubelet", KubeletStops, NodeLost).saying(&["shutdown"]),
        row(DISRUPTION, "TerminationByKubelet", KubeletStops, Preempted).saying(&["reempted"]),
        row(DISRUPTION, "TerminationByKubelet", KubeletStops, Evicted),
        row(KubeletEvent, "Evicted", KubeletStops, Evicted).saying(STORAGE).detail(StorageLimitExceeded).recurring(),
        row(KubeletEvent, "Evicted", KubeletStops, Evicted),
        row(KubeletEvent, "SandboxChanged", SandboxDied, NodeLost).detail(SandboxChanged),
        // A virtual kubelet's provider has lost the pod.
        row(PodStatus, "NotFound", KubeletStops, NodeLost),
        row(PodStatus, "deletionTimestamp", FoundDeleted, Deleted),

        // The scheduler, the pod garbage collector and GKE.
        row(DISRUPTION, "PreemptionBy*", Disrupts, Preempted),
        row(AnyEvent, "Preempted", AnnouncesDeletion, Preempted),
        row(DISRUPTION, "DeletionByPodGC", Disrupts, NodeLost),
        row(DISRUPTION, "DeletionByGCPControllerManager", Disrupts, NodeLost),
        // Kueue.
        row(Condition("KueueFailureRecovery"), "*", MarksFailed, NodeLost),
        row(Condition("TerminatedByKueue"), "*", MarksFailed, Evicted),
        row(KUEUE, "WorkloadEvictedDueToPreempted*", AnnouncesDeletion, Preempted),
        row(KUEUE, "*", AnnouncesDeletion, Preempted).saying(&["Preempted"]),
        row(KUEUE, "WorkloadEvicted*", AnnouncesDeletion, Evicted),
        // Volcano.
        row(AnyEvent, "Evict", AnnouncesDeletion, Preempted).saying(&["preempt", "reclaim"]),
        row(Condition("Ready"), "Evict", AnnouncesDeletion, Preempted).saying(&["preempt", "reclaim"]),
        row(AnyEvent, "Evict", AnnouncesDeletion, Evicted),
        // YuniKorn.
        row(AnyEvent, "Informational", AnnouncesDeletion, Preempted).saying(&["Preempted by"]),
        // Karpenter, the cluster autoscaler and the vertical autoscaler.
        row(AnyEvent, "Disrupted", AnnouncesDeletion, Evicted),
        row(AnyEvent, "Evicted", AnnouncesDeletion, Evicted),
        row(AnyEvent, "ScaleDown", AnnouncesDeletion, Evicted),
        row(AnyEvent, "EvictedByVPA", AnnouncesDeletion, Evicted),
        // The descheduler, whose reason is the name of a strategy.
        row(AnyEvent, "EvictionFailed", Informs, Unknown),
        row(AnyEvent, "*", AnnouncesDeletion, Evicted).saying(&["by sigs.k8s.io/descheduler"]),
        // AWS's node termination handler, the taint manager, and any drain.
        row(AnyEvent, "PodEviction", AnnouncesDeletion, Evicted),
        row(AnyEvent, "TaintManagerEviction", AnnouncesDeletion, Evicted).saying(&["Marking"]),
        row(DISRUPTION, "*", Disrupts, Evicted),
        // Kueue suspends a Job, and the Job controller deletes its pods.
        row(JobEvent, "Stopped", AnnouncesDeletion, Preempted).saying(&["Preempted"]),
        row(JobEvent, "Stopped", AnnouncesDeletion, Evicted),
        // The Job controller.
        row(Job, "DeadlineExceeded", JobDeletes, Deadline),
        row(JobEvent, "DeadlineExceeded", JobDeletes, Deadline),
        row(Job, "Failed", JobDeletes, Deleted).detail(JobFailed),
        row(Job, "Complete", JobDeletes, Deleted).detail(JobSucceeded),
        row(Job, "Suspended", JobDeletes, Deleted).detail(JobSuspended),
        row(JobEvent, "Suspended", AnnouncesDeletion, Deleted).detail(JobSuspended),

        row(AnyEvent, "StatusNotRepaired", GuardFound, Unknown).saying(&["phase-reverted", "phase-flipped"]),
        row(AnyEvent, "StatusNotRepaired", GuardFound, Unknown).saying(&["exit-overwritten", "exit-dropped", "exit-replaced"]),

        // Probes and hooks.
        row(KubeletEvent, "Killing", KillsContainer, Error).saying(&["failed liveness probe"]).detail(LivenessProbeFailed),
        row(KubeletEvent, "Killing", KillsContainer, Error).saying(&["failed startup probe"]).detail(StartupProbeFailed),
        row(KubeletEvent, "Killing", KillsContainer, Error).saying(&["FailedPostStartHook"]).detail(PostStartHookFailed),
        row(KubeletEvent, "FailedPostStartHook", KillsContainer, Error).detail(PostStartHookFailed),
        row(KubeletEvent, "Unhealthy", FailsProbe, Error).saying(&["Liveness probe"]).detail(LivenessProbeFailed),
        row(KubeletEvent, "Unhealthy", FailsProbe, Error).saying(&["Startup probe"]).detail(StartupProbeFailed),

        // The steps of a start, the last one first: configuration, image, sandbox, volumes, scheduling.
        row(KubeletEvent, "Failed", BlocksContainer, CouldNotStart).saying(CONFIG).detail(ConfigInvalid),
        row(Waiting, "CreateContainerConfigError", BlocksContainer, CouldNotStart).detail(ConfigInvalid),
        row(Waiting, "CreateContainerError", BlocksContainer, CouldNotStart),
        row(KubeletEvent, "Failed", BlocksContainer, CouldNotStart).saying(&["Failed to pull image"]).detail(ImagePullFailed),
        row(Waiting, "ErrImage*", BlocksContainer, CouldNotStart).detail(ImagePullFailed),
        row(Waiting, "ImagePullBackOff", BlocksContainer, CouldNotStart).detail(ImagePullFailed),
        row(Waiting, "InvalidImageName", BlocksContainer, CouldNotStart).detail(ImagePullFailed),
        row(Waiting, "ImageInspectError", BlocksContainer, CouldNotStart).detail(ImagePullFailed),
        row(Waiting, "RegistryUnavailable", BlocksContainer, CouldNotStart).detail(ImagePullFailed),
        row(Waiting, "SignatureValidationFailed", BlocksContainer, CouldNotStart).detail(ImagePullFailed),
        row(KubeletEvent, "Failed", BlocksContainer, CouldNotStart)
            .saying(&["Error: ErrImage", "Error: ImagePullBackOff", "Error: InvalidImageName"]).detail(ImagePullFailed),
        // The runtime's error, whatever it is.
        row(KubeletEvent, "Failed", BlocksContainer, CouldNotStart),
        // The guard has kept what a deletion made the kubelet forget.
        row(COULD_NOT_START, "ImagePullFailed", BlocksContainer, CouldNotStart).detail(ImagePullFailed),
        row(COULD_NOT_START, "ConfigInvalid", BlocksContainer, CouldNotStart).detail(ConfigInvalid),
        row(COULD_NOT_START, "*", BlocksContainer, CouldNotStart),
        row(PodStatus, "ProviderFailed", BlocksPod, CouldNotStart),
        row(KubeletEvent, "FailedCreatePodSandBox", BlocksPod, CouldNotStart).detail(SandboxFailed),
        row(KubeletEvent, "FailedMount", BlocksPod, CouldNotStart).saying(CONFIG).detail(ConfigInvalid),
        row(AnyEvent, "FailedAttachVolume", BlocksPod, CouldNotStart).detail(VolumeFailed),
        row(KubeletEvent, "FailedMount", BlocksPod, CouldNotStart).saying(&["failed for volume"]).detail(VolumeFailed),
        row(KubeletEvent, "FailedMount", BlocksPod, CouldNotStart).detail(VolumeFailed),
        row(KubeletEvent, "FailedMapVolume", BlocksPod, CouldNotStart).detail(VolumeFailed),
        row(KubeletEvent, "NetworkNotReady", BlocksPod, CouldNotStart).detail(SandboxFailed),
        row(Condition("PodScheduled"), "*", CannotSchedule, Unknown),
        row(AnyEvent, "FailedScheduling", CannotSchedule, Unknown),
        row(Condition("PodReadyToStartContainers"), "*", ShowsProgress, Unknown),
        row(KubeletEvent, "Pulling", ShowsProgress, Unknown),
        row(KubeletEvent, "Killing", StopsContainer, Unknown).saying(&["Stopping container"]),
        row(AnyEvent, "ProviderDeleteSuccess", ProviderDeletes, Deleted),
        row(Condition("Ready"), "NodeNotReady", MarksNodeNotReady, Unknown),
        row(AnyEvent, "NodeNotReady", MarksNodeNotReady, Unknown),
        row(PodStatus, "DeviceUnhealthy", ShowsDeviceFault, Unknown),
    ]
};

impl KnownReason {
    const fn saying(self, says: &'static [&'static str]) -> Self {
        Self { says, ..self }
    }

    const fn detail(self, detail: Detail) -> Self {
        Self { detail: Some(detail), ..self }
    }

    const fn recurring(self) -> Self {
        Self { would_recur: true, ..self }
    }

    pub fn of(stated: &StatedReason) -> Option<&'static Self> {
        KNOWN_REASONS.iter().find(|row| row.fits(stated))
    }

    pub fn with_effect(stated: &StatedReason, effect: Effect) -> Option<&'static Self> {
        Self::of(stated).filter(|row| row.effect == effect)
    }

    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// The row's place in the table. A lower number explains more.
    pub fn precedence(&self) -> usize {
        KNOWN_REASONS.iter().position(|row| std::ptr::eq(row, self)).unwrap_or(usize::MAX)
    }

    fn fits(&self, stated: &StatedReason) -> bool {
        let source = stated.source.as_deref();
        let is_in_place = match self.place {
            Place::PodStatus => stated.origin == ReasonOrigin::Pod,
            Place::Condition(kind) => stated.origin == ReasonOrigin::Condition && source == Some(kind),
            Place::Waiting => stated.origin == ReasonOrigin::Waiting,
            Place::KubeletEvent => stated.origin == ReasonOrigin::Event && source == Some("kubelet"),
            Place::AnyEvent => stated.origin == ReasonOrigin::Event,
            Place::Job => stated.origin == ReasonOrigin::Job && source.is_none(),
            Place::JobEvent => stated.origin == ReasonOrigin::Job && source.is_some(),
        };
        let has_reason = || match self.reason.strip_suffix('*') {
            Some(start) => stated.reason.starts_with(start),
            None => stated.reason == self.reason,
        };
        let message = stated.message.as_deref().unwrap_or_default();
        is_in_place
            && has_reason()
            && (self.says.is_empty() || self.says.iter().any(|words| message.contains(words)))
    }
}

impl StatedReason {
    /// When the reason was last stated.
    pub fn latest_time(&self) -> Option<jiff::Timestamp> {
        self.last_time.or(self.time)
    }

    pub fn was_repeated(&self) -> bool {
        self.last_time.is_some() || self.count > 1
    }

    /// An Event that the table does not have. It decides nothing, and is quoted.
    pub fn is_other_warning(&self) -> bool {
        self.origin == ReasonOrigin::Event && KnownReason::of(self).is_none()
    }

    /// Each release of the kubelet has its own words for a node's shutdown.
    pub fn is_about_shutdown(&self) -> bool {
        self.reason.ends_with("Shutdown")
            || self.message.as_deref().is_some_and(|message| message.contains("shutdown"))
    }
}

/// A stated reason with no container and no time, whose text is bounded and printable.
pub fn stated_reason(origin: ReasonOrigin, source: &str, reason: &str, message: &str) -> StatedReason {
    let text = |text: &str, limit| (!text.is_empty()).then(|| printable(text, limit));
    StatedReason {
        origin,
        source: text(source, REASON_LIMIT),
        reason: printable(reason, REASON_LIMIT),
        message: text(message, MESSAGE_LIMIT),
        ..StatedReason::default()
    }
}

/// Adds a reason to a pod's list. Repeats become one, and the order of arrival never shows.
pub fn add_reason(reasons: &mut Vec<StatedReason>, new: &StatedReason) {
    // A reason with no row is a Warning, or is from a newer release's record, and is kept last.
    let key = |reason: &StatedReason| match KnownReason::of(reason) {
        Some(row) => (row.precedence(), reason.container.clone(), String::new()),
        None => (usize::MAX, reason.container.clone(), reason.reason.clone()),
    };
    let new_key = key(new);
    match reasons.iter_mut().find(|known| key(known) == new_key) {
        Some(known) => *known = as_one(known, new),
        None => reasons.push(new.clone()),
    }
    if new.is_other_warning() {
        let others = reasons.iter().enumerate().filter(|(_, reason)| reason.is_other_warning());
        let oldest = others.clone().min_by_key(|(_, it)| (it.latest_time(), &it.reason, &it.container));
        if let Some((place, _)) = oldest.filter(|_| others.count() > OTHER_WARNING_LIMIT) {
            reasons.remove(place);
        }
    }
    reasons.sort_by_cached_key(key);
    reasons.truncate(COUNT_LIMIT);
}

/// Joins two statements of one reason. The longer message stays, since
/// "Failed to pull image x: not found" says more than a back-off.
fn as_one<'a>(one: &'a StatedReason, other: &'a StatedReason) -> StatedReason {
    let wording = |reason: &'a StatedReason| {
        (reason.message.as_ref().map(String::len), &reason.message, &reason.reason, &reason.source)
    };
    let first = one.time.into_iter().chain(other.time).min();
    let last = one.latest_time().max(other.latest_time());
    StatedReason {
        time: first,
        last_time: last.filter(|_| last != first),
        count: one.count.max(other.count),
        ..if wording(other) > wording(one) { other.clone() } else { one.clone() }
    }
}
