//! A pod's timeline, one step a line.

use jiff::Timestamp;

use super::exit;
use crate::{
    api::{ReasonOrigin, StatedReason},
    cause::{Effect, KnownReason},
    ending::Ending,
};

/// The order of steps within one second.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Creation,
    EarlierExit,
    Start,
    /// An exit that was stored before the deletion.
    FirstExit,
    Statement,
    Exit,
}

/// `is_shown` chooses the containers, by name.
pub fn lines(ending: &Ending, is_shown: impl Fn(&String) -> bool) -> Vec<String> {
    let timeline = ending.timeline();
    let mut steps: Vec<(Option<Timestamp>, Place, String)> =
        vec![(timeline.created_at, Place::Creation, "the pod was created".to_owned())];
    for container in timeline.containers.iter().filter(|container| is_shown(&container.name)) {
        let name = &container.name;
        steps.push((container.latest.started_at, Place::Start, format!("{name} started")));
        for run in &container.exits {
            let place = match container.exited_first {
                _ if run.restart_count < container.latest.restart_count => Place::EarlierExit,
                Some(true) => Place::FirstExit,
                _ => Place::Exit,
            };
            let code = exit::code(run.exit_code.unwrap_or(0));
            let reason = if run.reason.is_empty() { String::new() } else { format!(", {}", run.reason) };
            steps.push((run.finished_at, place, format!("{name} exited with {code}{reason}")));
        }
    }
    let is_repeated_with_a_time = |own: &StatedReason| {
        timeline.reasons.iter().any(|other| other.origin == own.origin && other.reason == own.reason)
    };
    let own_reason = timeline.status_reason.iter().filter(|own| !is_repeated_with_a_time(own));
    // The guard's findings have a section of their own.
    let stated = (timeline.reasons.iter().chain(&timeline.disruption).chain(own_reason))
        .filter(|stated| KnownReason::with_effect(stated, Effect::GuardFound).is_none());
    let (timed, untimed): (Vec<_>, Vec<_>) = stated.partition(|stated| stated.time.is_some());
    steps.extend(timed.into_iter().map(|stated| (stated.time, Place::Statement, said(stated))));
    steps.push((
        timeline.deletion_requested_at,
        Place::Statement,
        "the pod's deletion was requested".to_owned(),
    ));
    let of_node = ending.spec().node_events.iter();
    steps.extend(
        of_node.map(|event| (event.time, Place::Statement, format!("about its node, {}", said(event)))),
    );
    steps.sort_by(|one, other| (one.0, &one.1).cmp(&(other.0, &other.1)));

    let timed = steps.into_iter().filter_map(|(time, _, what)| Some(format!("{}  {what}", time?)));
    timed.chain(untimed.into_iter().map(|stated| format!("{:20}  {}", "(no time)", said(stated)))).collect()
}

fn said(stated: &StatedReason) -> String {
    if KnownReason::with_effect(stated, Effect::FoundDeleted).is_some() {
        return "the pod was deleted".to_owned();
    }
    let source = stated.source.as_deref().unwrap_or("an Event");
    let who = match stated.origin {
        ReasonOrigin::Event => format!("{source} says"),
        ReasonOrigin::Condition if source == "DisruptionTarget" => source.to_owned(),
        ReasonOrigin::Condition if stated.reason.is_empty() && stated.message.is_none() => {
            return format!("the condition {source} was set");
        }
        ReasonOrigin::Condition => format!("the condition {source} says"),
        ReasonOrigin::Waiting => format!("{} waited with", stated.container.as_deref().unwrap_or_default()),
        ReasonOrigin::Pod => "the pod's status says".to_owned(),
        ReasonOrigin::Job if stated.source.is_some() => format!("{source} says of its Job"),
        ReasonOrigin::Job => "its Job says".to_owned(),
    };
    match &stated.message {
        Some(message) => format!("{who} {}: {}", stated.reason, message.trim_end()),
        None => format!("{who} {}", stated.reason),
    }
}
