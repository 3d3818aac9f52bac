//! The answer, and the parts of it, in plain words.

use strum::EnumMessage;

use super::{
    exit::{code, out_of_memory},
    live::{self, LiveState},
};
use crate::{
    api::{Cause, Certainty, Corrected, Outcome, PodExitSpec, ReasonOrigin, StatedReason},
    cause::{self, ContainerRuns, Detail, Timeline},
    ending::Ending,
    pod::Phase,
};

/// The first line of an answer. It holds text from the pod, which the caller makes safe to show.
pub fn answer(ending: &Ending, live: &LiveState) -> String {
    let spec = ending.spec();
    let timeline = ending.timeline();
    let pod = format!("Pod {}/{}", ending.key().namespace(), spec.pod.name);
    let deleted_by = live.deleted_by.as_ref().map_or(String::new(), |sentence| format!(" {sentence}"));
    if !ending.work_has_ended() {
        return format!("{pod} has not ended: {}.{deleted_by}", live::in_words(timeline, live));
    }
    // Other tools go by the phase, so a person should know where it says otherwise.
    let phase = match (timeline.phase, spec.result) {
        _ if ending.lingers() => " Another container keeps the pod Running.",
        _ if spec
            .corrections
            .iter()
            .any(|correction| correction.meaning() == Corrected::InterruptionFailed) =>
        {
            " The guard failed it, as its annotation asks, because it was being stopped when it exited."
        }
        (Phase::Succeeded, Outcome::Failed | Outcome::Interrupted) => " Its phase is Succeeded all the same.",
        (Phase::Failed, Outcome::Succeeded) => " Its phase is Failed all the same.",
        _ => "",
    };
    format!("{pod} {}: {}.{deleted_by}{phase}", verb(spec.result), cause(spec, timeline))
}

pub fn verb(result: Outcome) -> &'static str {
    match result {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed => "failed",
        Outcome::Interrupted => "was interrupted",
        Outcome::Unknown => "ended",
    }
}

fn cause(spec: &PodExitSpec, timeline: &Timeline) -> String {
    // A stored answer stands, also where this release would choose another.
    let conclusion = Some(cause::conclude(timeline)).filter(|conclusion| conclusion.cause == spec.cause);
    let reason = conclusion.and_then(|conclusion| conclusion.reason);
    let detail = spec.detail.as_deref().and_then(|detail| detail.parse::<Detail>().ok());
    let detail_in_words = detail.and_then(|detail| detail.get_message());
    let container =
        spec.container.as_ref().map_or("a container".to_owned(), |name| format!("container {name}"));
    let exited = match (spec.exit_code, spec.exit) {
        (Some(_), Certainty::Inferred) => "its exit code was lost, and is inferred to be 0".to_owned(),
        (Some(exit_code), _) => format!("{container} exited with {}", code(exit_code)),
        (None, _) => "its exit code is not known".to_owned(),
    };
    let with_exit = spec.exit_code.map_or(String::new(), |exit| format!(", with exit {}", code(exit)));
    let stop = match (spec.cause, detail_in_words) {
        (Cause::Error, Some(killed)) => return format!("{container} {killed}{with_exit}"),
        (Cause::OutOfMemory, _) => {
            let killed = timeline.containers.iter().find(|each| Some(&each.name) == spec.container.as_ref());
            return format!(
                "{container} {}{with_exit}",
                killed.map_or("ran out of memory".to_owned(), out_of_memory)
            );
        }
        (Cause::Completed | Cause::Error, _) => return exited,
        (Cause::CouldNotStart, Some(why)) => return format!("{container} could not start, because {why}"),
        (Cause::CouldNotStart, None) => {
            return format!("{container} could not start{}", start_error(spec, reason));
        }
        (Cause::Deadline, _) => {
            let whose = if spec.reason.is_none() { "its Job" } else { "it" };
            let before = match (detail, detail_in_words) {
                (Some(Detail::NeverScheduled), _) => " before the pod was scheduled".to_owned(),
                (_, Some(why)) => format!(" before {container} could start, because {why}"),
                (_, None) => String::new(),
            };
            format!("{whose} ran past its activeDeadlineSeconds{before}")
        }
        _ if detail == Some(Detail::MarkedFinished) => {
            format!("someone marked it {} while it was running", spec.phase)
        }
        (_, Some(words)) => words.to_owned(),
        (Cause::Evicted, _) => format!("it was evicted from its node{}", by_whom(reason)),
        (Cause::Preempted, _) => format!("it was preempted{} to make room for another pod", by_whom(reason)),
        (Cause::NodeLost, _) => "its node shut down or was lost".to_owned(),
        (Cause::Rejected, _) => "its node refused to run it".to_owned(),
        (Cause::Deleted, _) => "it was deleted".to_owned(),
        (Cause::Unknown, _) => format!("its phase is {}, and nothing says why", spec.phase),
    };
    let has_started = timeline.containers.iter().any(ContainerRuns::latest_has_begun);
    if has_started || spec.exit_code.is_some() { format!("{stop}, and {exited}") } else { stop }
}

/// The component whose Event explains a deletion.
fn by_whom(reason: Option<&StatedReason>) -> String {
    let event = reason.filter(|reason| matches!(reason.origin, ReasonOrigin::Event | ReasonOrigin::Job));
    let source = event.and_then(|event| event.source.as_deref()).filter(|&source| source != "kubelet");
    source.map_or(String::new(), |source| format!(" by {source}"))
}

/// The runtime's own error. It wraps the cause in several layers, and the innermost comes last.
fn start_error(spec: &PodExitSpec, reason: Option<&StatedReason>) -> String {
    let container = spec.containers.iter().find(|container| Some(&container.name) == spec.container.as_ref());
    let own = container.filter(|container| container.exit == Certainty::Real);
    let message = own.and_then(|container| container.message.as_ref()).or_else(|| reason?.message.as_ref());
    message.map_or(String::new(), |message| {
        format!(": {}", message.rsplit("container process: ").next().unwrap_or_default())
    })
}
