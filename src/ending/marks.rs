//! How components say why they stop a pod. A new component is one row of [`MEANINGS`].

use super::{REASON_LIMIT, earliest, second, stored_text};
use crate::{
    api::{Cause, Mark, MarkKind, PodExitSpec, evidence},
    text::printable,
};

/// The reason of the kubelet's own DisruptionTarget.
pub const BY_KUBELET: &str = "TerminationByKubelet";
const DISRUPTION: &str = "DisruptionTarget";
const MARK_LIMIT: usize = 16;
const MESSAGE_LIMIT: usize = 512;

/// What a mark does to the pod.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// The kubelet stops the pod, or refuses it. The mark's time is by the node's clock.
    KubeletStops,
    /// The pod is being removed.
    Disrupts,
    /// The same, from a mechanism that others use too, so a mark with their own reason says more.
    DisruptsForOthers,
    /// Someone means to delete the pod. It counts only if they then do.
    Announces,
    /// The kubelet kills one container, for a fault of its own.
    Kills,
    /// A probe failed. That ends a run only if the kubelet then stops the container.
    FailsProbe,
    /// The kubelet began to stop a container. It does not say why.
    StopsContainer,
    /// One container, or all, cannot start.
    BlocksStart,
}

/// Where a mark is found.
#[derive(Clone, Copy)]
enum Place {
    PodReason,
    Condition(&'static str),
    KubeletEvent,
    AnyEvent,
    Waiting,
    Job,
}

/// One row of the table.
pub struct Meaning {
    place: Place,
    /// Whole, or with `*` for any ending.
    reason: &'static str,
    /// Words that the message must hold.
    says: &'static str,
    pub effect: Effect,
    pub cause: Cause,
    pub detail: Option<&'static str>,
}

const fn row(
    place: Place,
    reason: &'static str,
    says: &'static str,
    effect: Effect,
    cause: Cause,
) -> Meaning {
    Meaning { place, reason, says, effect, cause, detail: None }
}

const fn kill(reason: &'static str, says: &'static str, detail: &'static str) -> Meaning {
    Meaning { detail: Some(detail), ..row(Place::KubeletEvent, reason, says, Effect::Kills, Cause::Error) }
}

const fn blocked(place: Place, reason: &'static str, says: &'static str, detail: &'static str) -> Meaning {
    Meaning { detail: Some(detail), ..row(place, reason, says, Effect::BlocksStart, Cause::CouldNotStart) }
}

/// The first row that fits a mark gives its meaning. A mark that none fits is not kept.
#[rustfmt::skip]
static MEANINGS: &[Meaning] = {
    use {Cause::*, Effect::*, Place::*};
    const IMAGE: &str = "ImagePullFailed";
    const CONFIG: &str = "ConfigInvalid";
    &[
        // The kubelet, in the pod's status. A node under pressure refuses a new pod as Evicted.
        row(PodReason, "NodeLost", "", KubeletStops, NodeLost),
        row(PodReason, "NodeShutdown", "", KubeletStops, NodeLost),
        row(PodReason, "Shutdown", "", KubeletStops, NodeLost),
        row(PodReason, "Terminated", "shutdown", KubeletStops, NodeLost),
        row(PodReason, "*", "Pod was rejected", KubeletStops, Rejected),
        row(PodReason, "*", "Pod The node had condition", KubeletStops, Rejected),
        row(PodReason, "Evicted", "", KubeletStops, Evicted),
        row(PodReason, "DeadlineExceeded", "", KubeletStops, Deadline),
        row(PodReason, "Preempting", "", KubeletStops, Preempted),
        row(PodReason, "OutOf*", "", KubeletStops, Rejected),
        row(PodReason, "NodeAffinity", "", KubeletStops, Rejected),
        row(PodReason, "NodePorts", "", KubeletStops, Rejected),
        row(PodReason, "UnexpectedAdmissionError", "", KubeletStops, Rejected),
        row(PodReason, "TopologyAffinityError", "", KubeletStops, Rejected),
        row(PodReason, "SysctlForbidden", "", KubeletStops, Rejected),
        row(PodReason, "AppArmor", "", KubeletStops, Rejected),
        // The kubelet, for a pod that exits with 0 and so gets no reason.
        row(Condition(DISRUPTION), BY_KUBELET, "shutdown", KubeletStops, NodeLost),
        row(Condition(DISRUPTION), BY_KUBELET, "reempted", KubeletStops, Preempted),
        row(Condition(DISRUPTION), BY_KUBELET, "", KubeletStops, Evicted),
        row(KubeletEvent, "Evicted", "", KubeletStops, Evicted),
        // Virtual kubelets. They also say Terminated on a plain deletion; see `cause`.
        row(PodReason, "NotFound", "", KubeletStops, NodeLost),
        row(PodReason, "Terminated", "", KubeletStops, NodeLost),
        // The scheduler, the pod garbage collector and GKE; then drains and the taint manager.
        row(Condition(DISRUPTION), "PreemptionBy*", "", Disrupts, Preempted),
        row(AnyEvent, "Preempted", "", Announces, Preempted),
        row(Condition(DISRUPTION), "DeletionByPodGC", "", Disrupts, NodeLost),
        row(Condition(DISRUPTION), "DeletionByGCPControllerManager", "", Disrupts, NodeLost),
        row(Condition(DISRUPTION), "*", "", DisruptsForOthers, Evicted),
        row(AnyEvent, "TaintManagerEviction", "Marking", Announces, Evicted),
        // The Job controller.
        row(Job, "DeadlineExceeded", "", Announces, Deadline),
        // Kueue.
        row(Condition("TerminationTarget"), "WorkloadEvictedDueToPreempted*", "", Announces, Preempted),
        row(Condition("TerminationTarget"), "*", "Preempted", Announces, Preempted),
        row(Condition("TerminationTarget"), "WorkloadEvicted*", "", Announces, Evicted),
        // Volcano.
        row(AnyEvent, "Evict", "preempt", Announces, Preempted),
        row(AnyEvent, "Evict", "reclaim", Announces, Preempted),
        row(AnyEvent, "Evict", "", Announces, Evicted),
        row(Condition("Ready"), "Evict", "preempt", Announces, Preempted),
        row(Condition("Ready"), "Evict", "reclaim", Announces, Preempted),
        // Karpenter, and the cluster autoscaler.
        row(AnyEvent, "Disrupted", "", Announces, Evicted),
        row(AnyEvent, "Evicted", "", Announces, Evicted),
        row(AnyEvent, "ScaleDown", "", Announces, Evicted),
        // Probes and hooks.
        kill("Killing", "failed liveness probe", "LivenessProbeFailed"),
        kill("Killing", "failed startup probe", "StartupProbeFailed"),
        kill("Killing", "FailedPostStartHook", "PostStartHookFailed"),
        kill("FailedPostStartHook", "", "PostStartHookFailed"),
        // Where the kill leaves a pod nothing to run, the kubelet stops the whole pod and names no probe.
        Meaning { effect: FailsProbe, ..kill("Unhealthy", "Liveness probe", "LivenessProbeFailed") },
        Meaning { effect: FailsProbe, ..kill("Unhealthy", "Startup probe", "StartupProbeFailed") },
        // Images and configuration. The last row is the runtime's error, whatever it is.
        blocked(Waiting, "ErrImage*", "", IMAGE),
        blocked(Waiting, "ImagePullBackOff", "", IMAGE),
        blocked(Waiting, "InvalidImageName", "", IMAGE),
        blocked(Waiting, "ImageInspectError", "", IMAGE),
        blocked(Waiting, "RegistryUnavailable", "", IMAGE),
        blocked(Waiting, "SignatureValidationFailed", "", IMAGE),
        blocked(KubeletEvent, "Failed", "Failed to pull image", IMAGE),
        blocked(KubeletEvent, "Failed", "Error: ErrImage", IMAGE),
        blocked(KubeletEvent, "Failed", "Error: ImagePullBackOff", IMAGE),
        blocked(KubeletEvent, "Failed", "Error: InvalidImageName", IMAGE),
        blocked(Waiting, "CreateContainerConfigError", "", CONFIG),
        blocked(KubeletEvent, "Failed", "Error: secret \"", CONFIG),
        blocked(KubeletEvent, "Failed", "Error: configmap \"", CONFIG),
        blocked(KubeletEvent, "Failed", "couldn't find key", CONFIG),
        blocked(KubeletEvent, "Failed", "runAsNonRoot", CONFIG),
        blocked(KubeletEvent, "FailedMount", "\" not found", CONFIG),
        row(Waiting, "CreateContainerError", "", BlocksStart, CouldNotStart),
        row(KubeletEvent, "Failed", "", BlocksStart, CouldNotStart),
        row(KubeletEvent, "Killing", "Stopping container", StopsContainer, Unknown),
    ]
};

impl Meaning {
    fn fits(&self, mark: &Mark) -> bool {
        let source = mark.source.as_deref();
        let is_in_place = match self.place {
            Place::PodReason => mark.kind == MarkKind::Pod,
            Place::Condition(kind) => mark.kind == MarkKind::Condition && source == Some(kind),
            Place::KubeletEvent => mark.kind == MarkKind::Event && source == Some("kubelet"),
            Place::AnyEvent => mark.kind == MarkKind::Event,
            Place::Waiting => mark.kind == MarkKind::Waiting,
            Place::Job => mark.kind == MarkKind::Job,
        };
        let has_reason = match self.reason.strip_suffix('*') {
            Some(start) => mark.reason.starts_with(start),
            None => mark.reason == self.reason,
        };
        is_in_place && has_reason && mark.message.as_deref().unwrap_or_default().contains(self.says)
    }
}

/// The reasons of the pod Events that can mean something, each once.
pub fn event_reasons() -> Vec<&'static str> {
    let events = MEANINGS.iter().filter(|row| matches!(row.place, Place::KubeletEvent | Place::AnyEvent));
    let mut reasons: Vec<_> = events.map(|row| row.reason).chain([evidence::REASON]).collect();
    reasons.sort_unstable();
    reasons.dedup();
    reasons
}

/// A mark with no container and no time.
pub fn new(kind: MarkKind, source: &str, reason: &str, message: &str) -> Mark {
    Mark {
        kind,
        source: stored_text(source, REASON_LIMIT),
        reason: printable(reason, REASON_LIMIT),
        message: stored_text(message, MESSAGE_LIMIT),
        ..Mark::default()
    }
}

fn row_of(mark: &Mark) -> Option<usize> {
    MEANINGS.iter().position(|row| row.fits(mark))
}

pub fn meaning(mark: &Mark) -> Option<&'static Meaning> {
    MEANINGS.get(row_of(mark)?)
}

/// Every mark of a pod that means something, those that have fields of their own in a record too.
pub fn all(spec: &PodExitSpec) -> Vec<(Mark, &'static Meaning)> {
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    let reason = spec.reason.as_ref().map(|reason| new(MarkKind::Pod, "", reason, &text(&spec.message)));
    let disruption = spec.disruption_target.as_ref().map(|condition| Mark {
        time: condition.time.clone(),
        ..new(MarkKind::Condition, DISRUPTION, &text(&condition.reason), &text(&condition.message))
    });
    let eviction = (spec.eviction_event.as_ref().filter(|_| !spec.marks.iter().any(is_kubelet_eviction)))
        .map(|message| new(MarkKind::Event, "kubelet", "Evicted", message));
    let marks = [reason, disruption, eviction].into_iter().flatten().chain(spec.marks.iter().cloned());
    marks.filter_map(|mark| meaning(&mark).map(|meaning| (mark, meaning))).collect()
}

/// The mark that best tells a person why the pod got its cause, if a mark is why.
pub fn deciding_mark(spec: &PodExitSpec) -> Option<Mark> {
    let fitting = all(spec).into_iter().filter(|(mark, meaning)| {
        (meaning.cause, meaning.detail) == (spec.cause, spec.detail.as_deref())
            && (mark.container.is_none() || mark.container == spec.container)
    });
    // "Failed to pull image ...: not found" says more than the "Back-off" that follows it.
    fitting.map(|(mark, _)| mark).max_by_key(|mark| mark.message.as_ref().map(String::len))
}

fn is_kubelet_eviction(mark: &Mark) -> bool {
    mark.kind == MarkKind::Event
        && meaning(mark).is_some_and(|meaning| meaning.effect == Effect::KubeletStops)
}

/// Keeps a mark if it means something. Repeats become one, and the order of arrival never shows.
pub fn add(spec: &mut PodExitSpec, mark: &Mark) {
    add_to(&mut spec.marks, mark);
}

/// The same, for marks that wait for their pod.
pub fn add_to(marks: &mut Vec<Mark>, mark: &Mark) {
    let Some(row) = row_of(mark) else { return };
    match marks.iter_mut().find(|known| known.container == mark.container && row_of(known) == Some(row)) {
        Some(known) => {
            let last =
                [&known.time, &known.last_time, &mark.time, &mark.last_time].into_iter().max().cloned();
            let first = earliest(&known.time, &mark.time);
            let wording = |mark: &Mark| {
                (
                    mark.message.as_ref().map(String::len),
                    mark.message.clone(),
                    mark.reason.clone(),
                    mark.source.clone(),
                )
            };
            if wording(mark) > wording(known) {
                known.clone_from(mark);
            }
            (known.last_time, known.time) =
                (last.flatten().filter(|last| Some(last) != first.as_ref()), first);
        }
        None => marks.push(mark.clone()),
    }
    // The table lists what stops a whole pod first, so that is what stays.
    marks.sort_by_cached_key(|mark| (row_of(mark), mark.container.clone()));
    marks.truncate(MARK_LIMIT);
}

/// Forgets what was said about the whole pod after its end, so that its record is not rewritten.
pub fn drop_late(spec: &mut PodExitSpec) {
    // An Event follows the deed that it reports by up to a second or two.
    let Some(latest) = second(&spec.ended_at).map(|end| end + 2) else { return };
    spec.marks.retain(|mark| {
        let is_about_a_start =
            meaning(mark).is_some_and(|row| matches!(row.effect, Effect::Kills | Effect::BlocksStart));
        is_about_a_start || second(&mark.time).is_none_or(|time| time <= latest)
    });
    if let Some(eviction) = spec.marks.iter().find(|mark| is_kubelet_eviction(mark)) {
        spec.eviction_event = Some(eviction.message.clone().unwrap_or_else(|| eviction.reason.clone()));
    }
}

/// When a mark was last said.
pub fn last_second(mark: &Mark) -> Option<i64> {
    second(&mark.last_time).or(second(&mark.time))
}
