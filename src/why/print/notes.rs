//! The notes under an answer's tables, and what is not known of a pod.

use itertools::Itertools;

use super::{job, layout::Layout, pod};
use crate::{
    api::{Cause, Certainty, ContainerExit, FAIL_IF_INTERRUPTED_ANNOTATION, PodExitSpec, ReasonOrigin},
    cause::{self, Detail, Timeline},
    ending::Ending,
    why::answer::{Note, Pod, Standing},
};

pub fn of_answer(note: &Note, layout: Layout) -> String {
    match note {
        Note::EarlierFailure { earlier, first } => format!(
            "Earlier, pod {} {}{} ({}) while pod {} was running. If they work together, the trouble may have begun there.",
            earlier.name,
            pod::verb(earlier.result),
            earlier.stopped_at.map_or(String::new(), |time| format!(" {}", layout.at(time))),
            job::how(earlier),
            first.name
        ),
        Note::StoppedByFailedJob(1) => "1 pod was stopped because the Job failed.".to_owned(),
        Note::StoppedByFailedJob(count) => format!("{count} pods were stopped because the Job failed."),
        Note::LastDeletion { pod, deleters } => {
            format!(
                "Of the pods that have ended, {pod} was deleted last. {}",
                deleters.iter().map(pod::deleter).join(" ")
            )
        }
        Note::AnnotationIsOnJob => format!(
            "The annotation {FAIL_IF_INTERRUPTED_ANNOTATION} is on the Job, where it does nothing. \
             Put it on the pod template, in spec.template.metadata.annotations."
        ),
        Note::NoRecorder => {
            "Pods that are gone are not shown, because the recorder is not installed.".to_owned()
        }
        Note::LeftOut { routine, failures } => format!(
            "There are too many pods to list them all. Counted, but not listed: {routine} that succeeded or have not ended{}.",
            if *failures == 0 { String::new() } else { format!(", and {failures} that did not succeed") }
        ),
    }
}

pub fn of_pod(pod: &Pod) -> Vec<String> {
    let mut notes = about_the_end(pod.ending.spec(), pod.ending.timeline());
    if matches!(pod.row.live.as_ref().map(|live| &live.standing), Some(Standing::HeldOpen { .. }))
        && pod.ending.timeline().engine.is_none()
    {
        notes.push("If the other container never stops by itself, make it a sidecar: an init container with restartPolicy Always.".to_owned());
    }
    if let Some(command) = search_for(&pod.ending).filter(|_| lacks_deleter(pod)) {
        notes.push(
            "Nothing here names who deleted it. The API server's audit log does, and this finds the call:"
                .to_owned(),
        );
        notes.push(command);
    }
    notes
}

/// A deletion or an eviction stopped the pod, and no component has said that it was behind that.
fn lacks_deleter(Pod { ending, deleters, .. }: &Pod) -> bool {
    let conclusion = cause::conclude(ending.timeline());
    let is_anonymous = match conclusion.reason {
        Some(stated) => stated.origin == ReasonOrigin::Condition && stated.reason == "EvictionByEvictionAPI",
        None => {
            conclusion.cause == Cause::Deleted
                && matches!(conclusion.detail, None | Some(Detail::NeverScheduled))
        }
    };
    is_anonymous && deleters.is_empty()
}

pub fn has_started(container: &ContainerExit) -> bool {
    container.started || container.started_at.is_some()
}

fn about_the_end(spec: &PodExitSpec, timeline: &Timeline) -> Vec<String> {
    let has_ended = spec.ended_at.is_some();
    let any = |test: fn(&ContainerExit) -> bool| spec.containers.iter().any(test);
    let lost_exit = has_ended && any(|container| container.exit != Certainty::Real && has_started(container));
    let is_node_lost = spec.cause == Cause::NodeLost;
    let needs_witness = lost_exit && !is_node_lost && !spec.marked_finished;
    // Fargate runs a real kubelet, but no DaemonSet.
    let is_virtual = timeline.is_virtual()
        || spec
            .node
            .as_ref()
            .is_some_and(|node| node.starts_with("fargate-") || node.starts_with("virtual-"));
    let some_work_is_done = spec.cause != Cause::Completed
        && timeline.engine.is_none()
        && timeline.work().any(|container| {
            container.latest.exit_code == Some(0)
                && container.exited_first == Some(true)
                && !container.may_restart
        });
    let code_is_doubted = spec.exit_code.is_none()
        && spec.detail.as_deref() == Some(Detail::SandboxChanged.into())
        && any(|container| container.exit_code == Some(255));
    [
        (any(|container| container.oom_killed && container.memory_limit.is_none()), "No memory limit is known for the container that was killed. With none, it was the pod's limit or the node's memory that ran out."),
        (spec.marked_finished && spec.cause == Cause::Unknown, "A controller or a person wrote the finished phase, and a kubelet stops the containers of a finished pod. The exit is the answer to that, and not the application's own failure. The audit log names the writer."),
        (lost_exit && is_node_lost, "The exit was lost with the node, and nothing can recover it."),
        (needs_witness && is_virtual, "The real exit code is not in the API server. No kubelet of your own ran this pod, so only its provider may know the code."),
        (needs_witness && !is_virtual, "The real exit code is not in the API server. The guard keeps one that a later write would erase, and the witness recovers one that the kubelet never sends."),
        (has_ended && spec.cause == Cause::Unknown && !spec.marked_finished, "No Event or condition gives a reason. Events expire after an hour; the recorder keeps what they say."),
        (any(|container| container.runs_not_seen > 0), "A pod's status holds only a container's last two runs. The recorder keeps more, for when the pod has ended."),
        (some_work_is_done, "One container succeeded while another ran on. If that was the work, name it in the annotation pod-status-guard.io/main-container."),
        (code_is_doubted, "The runtime reported 255 as the sandbox died. CRI-O and Kata report that for an exit that they did not see."),
        (spec.truncated, "Some containers, corrections or labels were left out."),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, note)| note.to_owned())
    .collect()
}

/// A command that finds the pod's deletion in an audit log. `None` for a name that is not safe to paste into a shell.
fn search_for(ending: &Ending) -> Option<String> {
    let (namespace, name) = (ending.namespace(), &ending.spec().pod.name);
    let is_plain =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    // All that follows the quote may be wrapped, and still runs.
    (is_plain(namespace) && is_plain(name)).then(|| {
        format!(
            "jq <audit.log 'select(.objectRef | .resource == \"pods\" and .namespace == \"{namespace}\" \
             and (.name // \"{name}\") == \"{name}\") | select((.responseStatus.code // 999) < 300) \
             | select(.verb + .objectRef.subresource | test(\"delete|eviction\")) \
             | [.stageTimestamp, .verb, (.impersonatedUser // .user).username]'"
        )
    })
}
