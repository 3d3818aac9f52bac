//! Where a live pod stands, in words.

use itertools::Itertools;
use strum::EnumMessage;

use super::{exit, layout::rounded};
use crate::{
    api::{ReasonOrigin, Role, StatedReason},
    why::answer::{Evidence, LastRun, Live, NodeTrouble, Standing, Subject},
};

/// What follows "has not ended:".
pub fn in_words(live: &Live) -> String {
    let last_run = live.last_run.as_ref().map(last_run);
    let clause = clause(live);
    // A kubelet often sends a container's waiting message as an Event too.
    let is_news = |evidence: &&Evidence| !clause.contains(&said(&evidence.said));
    let quotes = live.evidence.iter().filter(is_news).map(quoted);
    [clause.clone()].into_iter().chain(last_run).chain(quotes).join(". ")
}

fn last_run(LastRun { container, restarts, pod_is_ending, latest_has_failed, end }: &LastRun) -> String {
    let restarts = match restarts {
        0 if *pod_is_ending => "has stopped".to_owned(),
        0 if *latest_has_failed => "has not restarted yet".to_owned(),
        0 => "may restart".to_owned(),
        1 => "has restarted once".to_owned(),
        count => format!("has restarted {count} times"),
    };
    format!("Container {container} {restarts}, and its last run {}", exit::how_run_ended(end))
}

fn clause(Live { standing, phase, work_waits, overdue, last_run, .. }: &Live) -> String {
    let holds_up_work = if *work_waits { ", so the work cannot begin" } else { "" };
    // Whole minutes, so that a wait does not say it anew in every second.
    let lasted = overdue.map(|seconds| rounded(seconds / 60 * 60));
    let after = lasted.as_ref().map(|lasted| format!(" after {lasted}")).unwrap_or_default();
    match standing {
        Standing::Terminating { node, finalizers: names, running, has_pre_stop } => {
            let held = finalizers(names).map(|held| format!(", and has {held}")).unwrap_or_default();
            let hook = if *has_pre_stop { ", and the pod has a preStop hook" } else { "" };
            let delay = match (node, running) {
                (Some(node), _) => format!(", and no kubelet can stop it, because {}", node_trouble(node)),
                (_, Some(name)) => format!(", and container {name} has not stopped yet{hook}"),
                _ => String::new(),
            };
            let late =
                lasted.map(|lasted| format!(". Its grace period ended {lasted} ago")).unwrap_or_default();
            format!("it is being deleted{held}{delay}{late}")
        }
        Standing::Evicting(event) => format!("the kubelet is evicting it{}", said(event)),
        Standing::Unschedulable { message, .. } => {
            format!("it cannot be scheduled: {}", message.trim_end_matches('.'))
        }
        Standing::AwaitsScheduling if overdue.is_some() => {
            format!("no scheduler has taken it{after}, so check its schedulerName")
        }
        Standing::AwaitsScheduling => "it is waiting to be scheduled".to_owned(),
        Standing::NodeNotReady(node) => format!("it was last seen {phase}, and {}", node_trouble(node)),
        Standing::CannotStart { container, detail, said: reason } => {
            let why = detail.and_then(|detail| detail.get_message()).map(|why| format!(", because {why}"));
            format!("container {container} cannot start{}{}", why.unwrap_or_default(), said(reason))
        }
        Standing::Looping { container, role, .. } => {
            let crashes = last_run.as_ref().is_none_or(|last| last.end.run.has_failed());
            let what = if crashes { "is in a crash loop" } else { "keeps restarting" };
            match role {
                Role::Sidecar => format!("sidecar {container} {what}{holds_up_work}"),
                Role::Init => format!("init container {container} {what}"),
                Role::Regular | Role::Ephemeral => format!("container {container} {what}"),
            }
        }
        Standing::RestartingAll { is_looping: true } => {
            "a restart rule keeps restarting all of its containers".to_owned()
        }
        Standing::RestartingAll { is_looping: false } => {
            "a restart rule is restarting all of its containers".to_owned()
        }
        Standing::Down(name) => format!("container {name} has ended, and has not come back"),
        Standing::Waiting(reason) => {
            let message = reason.message.as_ref().map(|_| said(reason)).unwrap_or_default();
            format!(
                "container {} waits with {}{message}",
                reason.container.as_deref().unwrap_or_default(),
                reason.reason
            )
        }
        Standing::SidecarNotStarted(name) => {
            format!("sidecar {name} has not passed its startup probe{after}{holds_up_work}")
        }
        Standing::HeldOpen { done, running } => {
            format!("container {done} has succeeded, and container {running} runs on{after}")
        }
        Standing::NotReady(name) => format!("container {name} is running, but is not ready{after}"),
        Standing::ClosedGate => "it is not ready, because a readiness gate is closed".to_owned(),
        Standing::Initializing(name) if let Some(lasted) = lasted => {
            format!("init container {name} has run for {lasted}")
        }
        Standing::Initializing(name) => format!("init container {name} is running"),
        Standing::InPostStart(name) => {
            format!("container {name} is being created{after}, which lasts until its postStart hook returns")
        }
        Standing::Pulling(event) => format!("it is {phase}{after}, and the kubelet last said{}", said(event)),
        Standing::Creating(name) => {
            format!("container {name} has not been created{}", if after.is_empty() { " yet" } else { &after })
        }
        Standing::InPhase => format!("it is {phase} and not ready{after}"),
        Standing::Ready => "it is Running and ready".to_owned(),
    }
}

/// A sentence without its full stop.
pub fn quoted(Evidence { about, said: reason }: &Evidence) -> String {
    let (source, name) = (reason.source.as_deref(), &reason.reason);
    let message = reason.message.as_ref().map(|_| said(reason)).unwrap_or_default();
    match (about, reason.origin) {
        (Subject::Claim(claim), _) => format!("Its claim {claim} has the Event {name}{message}"),
        (Subject::Node(node), _) => format!("At that time, its node {node} reported {name}{message}"),
        (Subject::Pod, ReasonOrigin::Pod) if reason.container.is_some() => {
            format!("Its status has an unhealthy device{message}")
        }
        (Subject::Pod, ReasonOrigin::Pod) => format!("Its status says {name}{message}"),
        (Subject::Pod, ReasonOrigin::Condition) => {
            format!("The condition {} says {name}{message}", source.unwrap_or_default())
        }
        (Subject::Pod, _) => format!(
            "{} says {name}{message}",
            source.map_or("An Event".to_owned(), |source| format!("The {source}"))
        ),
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
