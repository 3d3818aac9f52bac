//! How one pod ended, in plain words.

use itertools::Itertools;
use strum::EnumMessage;

use super::{
    exit::{self, code, how_run_ended, out_of_memory},
    standing::{self, said},
};
use crate::{
    api::{Cause, Certainty, Corrected, Outcome, PodExitSpec, ReasonOrigin, StatedReason},
    cause::{self, ContainerRuns, Detail, Effect, Timeline, is_same_run},
    ending::Ending,
    pod::{Phase, Run},
    saved::Removal,
    why::answer::{Deleter, Evidence, Pod, Purpose, RunEnd},
};

/// Seconds before a deletion in which a failure may be what led to it.
const SHORTLY_BEFORE: i64 = 120;

/// The first line of an answer. It holds text from the pod, which the caller makes safe to show.
pub fn sentence(pod: &Pod) -> String {
    let Pod { row, ending, deleters, finalizers, remarks, .. } = pod;
    match &row.live {
        Some(live) => {
            let opening =
                format!("Pod {}/{} has not ended: {}.", row.namespace, row.name, standing::in_words(live));
            [opening].into_iter().chain(deleters.iter().map(deleter)).join(" ")
        }
        None => ended(ending, deleters, finalizers, remarks),
    }
}

/// What a pod's cause and exit code alone do not say, as clauses with no full stop at the end.
pub fn particulars(Pod { ending, remarks, row, .. }: &Pod) -> Option<String> {
    let (spec, timeline) = (ending.spec(), ending.timeline());
    let is_plain = matches!(
        spec.cause,
        Cause::Error
            | Cause::OutOfMemory
            | Cause::Deleted
            | Cause::Completed
            | Cause::Preempted
            | Cause::NodeLost
    );
    let is_shells = spec.exit_code.and_then(exit::in_a_shell).is_some();
    let words = [format!("{}.", cause(spec, timeline))].into_iter().chain(in_their_own_words(spec, timeline));
    let words = words.chain(remarks.iter().map(|remark| format!("{}.", standing::quoted(remark)))).join(" ");
    (row.live.is_none() && (!is_plain || is_shells || !remarks.is_empty()))
        .then(|| words.trim_end_matches('.').to_owned())
}

pub fn ended(ending: &Ending, deleters: &[Deleter], finalizers: &[String], remarks: &[Evidence]) -> String {
    let (spec, timeline) = (ending.spec(), ending.timeline());
    let (pod, verb) = (format!("Pod {}/{}", ending.namespace(), spec.pod.name), verb(spec.result));
    let sentences = [
        Some(format!("{pod} {verb}: {}.", cause(spec, timeline))),
        killed_after_grace_period(spec, timeline),
        (!remarks.is_empty()).then(|| format!("{}.", remarks.iter().map(standing::quoted).join(". "))),
        in_their_own_words(spec, timeline),
        spec.node_events.first().map(about_node),
        failure_before_deletion(spec, timeline),
        (!deleters.is_empty()).then(|| deleters.iter().map(deleter).join(" ")),
        misleading_phase(ending).map(str::to_owned),
        standing::finalizers(finalizers).map(|held| format!("It stays Terminating, because it has {held}.")),
    ];
    sentences.into_iter().flatten().join(" ")
}

pub fn deleter(deleter: &Deleter) -> String {
    match deleter {
        Deleter::CronJob(name) => format!("CronJob {name} replaced its Job with the next run."),
        Deleter::Owner { kind, name } => format!("{kind} {name} deleted it."),
        Deleter::Deployment(name, purpose) => match purpose {
            Purpose::ScaleDown => format!("Deployment {name} deleted it to scale down."),
            Purpose::Rollout => format!("Deployment {name} deleted it in a rollout."),
            Purpose::Undo(set) => {
                format!("Deployment {name} deleted it in a rollout undo, back to ReplicaSet {set}.")
            }
            Purpose::Unknown => format!("Deployment {name} deleted it to scale down, or in a rollout."),
        },
        Deleter::User(user, verb) => match verb {
            Removal::Delete => format!("The audit log says that {user} deleted it (delete)."),
            Removal::Evict => format!("The audit log says that {user} evicted it (create pods/eviction)."),
            Removal::DeleteCollection => {
                format!("The audit log says that {user} deleted it with others (deletecollection).")
            }
        },
    }
}

fn killed_after_grace_period(spec: &PodExitSpec, timeline: &Timeline) -> Option<String> {
    let mut containers = timeline.containers.iter().filter(|_| {
        matches!(spec.cause, Cause::Deleted | Cause::Evicted | Cause::Preempted | Cause::Deadline)
    });
    let (container, seconds) =
        containers.find_map(|each| Some((each, cause::grace_period_used(timeline, each)?)))?;
    Some(format!(
        "Container {} had not stopped after {seconds} s, and was killed at the end of its grace period.",
        container.name
    ))
}

/// The kubelet's words for an eviction or a refusal name the resource, and the scheduler's what was missing.
fn in_their_own_words(spec: &PodExitSpec, timeline: &Timeline) -> Option<String> {
    let (who, effect) = match spec.cause {
        _ if spec.detail.as_deref() == Some(Detail::NeverScheduled.into()) => {
            ("scheduler", Effect::CannotSchedule)
        }
        Cause::Evicted | Cause::Rejected => ("kubelet", Effect::KubeletStops),
        _ => return None,
    };
    let mut stated =
        timeline.reasons_with(effect).filter(|(_, row)| [spec.cause, Cause::Unknown].contains(&row.cause));
    let (reason, _) = stated.find(|(reason, _)| reason.message.is_some())?;
    Some(format!("The {who} said{}.", said(reason)))
}

fn about_node(event: &StatedReason) -> String {
    let source = event.source.as_deref().unwrap_or("an Event");
    let message = event.message.as_ref().map(|_| said(event)).unwrap_or_default();
    format!("At that time, {source} reported {} for its node{message}.", event.reason)
}

/// An operator deletes a group's pods when one container fails, although that may have been restarted.
fn failure_before_deletion(spec: &PodExitSpec, timeline: &Timeline) -> Option<String> {
    let deleted = timeline.deleted_at().filter(|_| spec.result == Outcome::Interrupted)?.as_second();
    let earlier_runs = timeline.containers.iter().flat_map(|container| {
        // The latest run may have been ended by the deletion itself.
        let is_earlier =
            |run: &&Run| container.exited_first == Some(true) || !is_same_run(run, &container.latest);
        container.exits.iter().filter(is_earlier).map(move |run| (container, run))
    });
    let failures = earlier_runs.filter(|(_, run)| run.has_failed());
    let (container, run) = failures.max_by_key(|(_, run)| run.finished_at)?;
    let how = how_run_ended(&RunEnd::of(timeline, container, run));
    (deleted - run.finished_at?.as_second() <= SHORTLY_BEFORE)
        .then(|| format!("Just before the deletion, container {} {how}.", container.name))
}

/// Other tools go by the phase, so a person should know where it says otherwise.
fn misleading_phase(ending: &Ending) -> Option<&'static str> {
    let spec = ending.spec();
    let was_failed_by_guard =
        spec.corrections.iter().any(|correction| correction.meaning() == Corrected::InterruptionFailed);
    match (ending.timeline().phase, spec.result) {
        _ if ending.lingers() => Some("Another container keeps the pod Running."),
        _ if was_failed_by_guard => {
            Some("The guard failed it, as its annotation asks, because it was being stopped when it exited.")
        }
        (Phase::Succeeded, Outcome::Failed | Outcome::Interrupted) => {
            Some("Its phase is Succeeded all the same.")
        }
        (Phase::Failed, Outcome::Succeeded) => Some("Its phase is Failed all the same."),
        _ => None,
    }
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
        (Cause::Deadline, Some(words)) if detail == Some(Detail::StepTimedOut) => {
            return format!("{container} {words}{with_exit}");
        }
        (Cause::Error, None) if spec.exit_code.is_none() => {
            return format!("{container} failed, and {exited}");
        }
        (Cause::Error, Some(killed)) => return format!("{container} {killed}{with_exit}"),
        (Cause::OutOfMemory, _) => {
            let killed = timeline.containers.iter().find(|each| Some(&each.name) == spec.container.as_ref());
            let limit = killed.and_then(|killed| killed.memory_limit.as_deref());
            return format!("{container} {}{with_exit}", out_of_memory(limit));
        }
        (Cause::Completed | Cause::Error, _) => return exited,
        (Cause::CouldNotStart, Some(why)) => {
            return format!(
                "{container} could not start, because {why}{}",
                reason.map(said).unwrap_or_default()
            );
        }
        (Cause::CouldNotStart, None) => {
            return format!("{container} could not start{}", start_error(spec, reason));
        }
        (Cause::Deadline, _) => {
            let blocked = cause::blocked_start(timeline).map(|blocked| said(blocked.reason));
            deadline(spec, detail) + &blocked.unwrap_or_default()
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

fn deadline(spec: &PodExitSpec, detail: Option<Detail>) -> String {
    let whose = if spec.reason.is_none() { "its Job" } else { "it" };
    let container = spec.container.as_deref().unwrap_or_default();
    let before = match (detail, detail.and_then(|detail| detail.get_message())) {
        (Some(Detail::NeverScheduled), _) => " before the pod was scheduled".to_owned(),
        (Some(Detail::SidecarNotStarted), _) => {
            format!(" before the work could begin, because sidecar {container} kept failing to start")
        }
        (_, Some(why)) => format!(" before container {container} could start, because {why}"),
        (_, None) => String::new(),
    };
    format!("{whose} ran past its activeDeadlineSeconds{before}")
}

/// The component whose Event explains a deletion.
fn by_whom(reason: Option<&StatedReason>) -> String {
    let event = reason.filter(|reason| matches!(reason.origin, ReasonOrigin::Event | ReasonOrigin::Job));
    let source = event.and_then(|event| event.source.as_deref()).filter(|&source| source != "kubelet");
    source.map_or(String::new(), |source| format!(" by {source}"))
}

/// The runtime's own error.
fn start_error(spec: &PodExitSpec, reason: Option<&StatedReason>) -> String {
    let container = spec.containers.iter().find(|container| Some(&container.name) == spec.container.as_ref());
    let own = container.filter(|container| container.exit == Certainty::Real);
    let message = own.and_then(|container| container.message.as_ref()).or_else(|| reason?.message.as_ref());
    message.map_or(String::new(), |message| exit::start_error(message))
}
