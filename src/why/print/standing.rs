//! Where a live pod stands, in words.

use itertools::Itertools;
use strum::EnumMessage;

use super::exit;
use crate::{
    api::{Role, StatedReason},
    why::answer::{LastRun, Live, NodeTrouble, Standing},
};

/// What follows "has not ended:".
pub fn in_words(live: &Live) -> String {
    let Some(LastRun { container, restarts, pod_is_ending, latest_has_failed, end }) = &live.last_run else {
        return clause(live);
    };
    let restarts = match restarts {
        0 if *pod_is_ending => "has stopped".to_owned(),
        0 if *latest_has_failed => "is about to restart".to_owned(),
        0 => "may restart".to_owned(),
        1 => "has restarted once".to_owned(),
        count => format!("has restarted {count} times"),
    };
    format!(
        "{}. Container {container} {restarts}, and its last run {}",
        clause(live),
        exit::how_run_ended(end)
    )
}

fn clause(Live { standing, phase, work_waits, .. }: &Live) -> String {
    let holds_up_work = if *work_waits { ", so the work cannot begin" } else { "" };
    let quoted = |event: &Option<StatedReason>| event.as_ref().map(said).unwrap_or_default();
    match standing {
        Standing::Terminating { node, finalizers: names, running, has_pre_stop, failure } => {
            let held = finalizers(names).map(|held| format!(", and has {held}")).unwrap_or_default();
            let hook = if *has_pre_stop { ", and the pod has a preStop hook" } else { "" };
            let delay = match (node, running) {
                (Some(node), _) => format!(", and no kubelet can stop it, because {}", node_trouble(node)),
                (_, Some(name)) => {
                    format!(", and container {name} has not stopped yet{hook}{}", quoted(failure))
                }
                _ => quoted(failure),
            };
            format!("it is being deleted{held}{delay}")
        }
        Standing::Evicting(event) => format!("the kubelet is evicting it{}", said(event)),
        Standing::Unschedulable { message, .. } => {
            format!("it cannot be scheduled: {}", message.trim_end_matches('.'))
        }
        Standing::AwaitsScheduling => "it is waiting to be scheduled".to_owned(),
        Standing::NodeNotReady(node) => format!("it was last seen {phase}, and {}", node_trouble(node)),
        Standing::CannotStart { container, detail, said: reason } => {
            let why = detail.and_then(|detail| detail.get_message()).map(|why| format!(", because {why}"));
            format!("container {container} cannot start{}{}", why.unwrap_or_default(), said(reason))
        }
        Standing::CrashLoop { container, role: Role::Sidecar } => {
            format!("sidecar {container} is in a crash loop{holds_up_work}")
        }
        Standing::CrashLoop { container, .. } => format!("container {container} is in a crash loop"),
        Standing::SidecarNotStarted { container, probe } => {
            format!("sidecar {container} has not passed its startup probe{holds_up_work}{}", quoted(probe))
        }
        Standing::NotReady { container, probe } => {
            format!("container {container} is running, but is not ready{}", quoted(probe))
        }
        Standing::RestartingAll => {
            format!("it is {phase}, and a restart rule is restarting all of its containers")
        }
        Standing::Initializing(name) => format!("init container {name} is running"),
        Standing::InPostStart(name) => {
            format!("container {name} is being created, which lasts until its postStart hook returns")
        }
        Standing::Pulling(event) => format!("it is {phase}, and the kubelet last said{}", said(event)),
        Standing::InPhase(_) => format!("it is {phase}"),
    }
}

fn node_trouble(trouble: &NodeTrouble) -> String {
    match trouble {
        NodeTrouble::NotReady(Some(message)) => {
            format!("its node is not ready: {}", message.trim_end_matches('.'))
        }
        NodeTrouble::NotReady(None) => "its node is not ready".to_owned(),
        NodeTrouble::Gone => "its node was not ready, and is gone".to_owned(),
    }
}

/// Such as "the finalizer example.com/backup".
pub fn finalizers(names: &[String]) -> Option<String> {
    match names {
        [] => None,
        [only] => Some(format!("the finalizer {only}")),
        several => Some(format!("the finalizers {}", several.iter().format(" and "))),
    }
}

/// A reason's message with a colon before it, to end a sentence.
pub fn said(reason: &StatedReason) -> String {
    let message = reason.message.as_deref().unwrap_or(&reason.reason);
    format!(": {}", message.trim_end_matches(['.', ':', ' ', '\n']))
}
