//! A pod's timeline, one step a line. For a person it gives the date once, folds repeats and marks what decided.

use std::io;

use jiff::Timestamp;

use super::{
    exit,
    layout::{Page, rounded},
};
use crate::{
    api::{Outcome, ReasonOrigin, StatedReason},
    cause::{self, ContainerRuns, Effect, KnownReason},
    ending::Ending,
    pod::Run,
    why::answer::{Evidence, Pod, Subject},
};

/// The order of steps within one second.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Creation,
    EarlierExit,
    Start,
    /// An exit that was stored before the deletion.
    FirstExit,
    Statement,
    Exit,
}

/// What a step is about, as far as that can have decided the answer.
#[derive(Clone, Copy)]
enum Topic<'a> {
    LatestExit(&'a ContainerRuns),
    Statement(&'a StatedReason),
    Deletion,
    Other,
}

pub struct Step<'a> {
    time: Option<Timestamp>,
    place: Place,
    topic: Topic<'a>,
    words: String,
}

impl<'a> Step<'a> {
    fn new(time: Option<Timestamp>, place: Place, words: String) -> Self {
        Self { time, place, topic: Topic::Other, words }
    }

    /// `folds` adds how often the reason was repeated.
    pub fn of_statement(stated: &'a StatedReason, folds: bool) -> Self {
        let span = stated.time.zip(stated.last_time).map(|(first, last)| between(first, last));
        let repeats = match (stated.count, span) {
            (0 | 1, Some(span)) if folds => format!(" (repeated for {span})"),
            (count, Some(span)) if folds => format!(" ({count} times in {span})"),
            (count @ 2.., None) if folds => format!(" ({count} times)"),
            _ => String::new(),
        };
        Self {
            topic: Topic::Statement(stated),
            ..Self::new(stated.time, Place::Statement, said(stated) + &repeats)
        }
    }
}

/// `is_shown` chooses the containers, by name.
pub fn write(page: &mut Page, pod: &Pod, is_shown: impl Fn(&String) -> bool) -> io::Result<()> {
    let folds = page.layout.is_brief();
    let mut steps = steps(&pod.ending, is_shown, folds);
    steps.extend(pod.other_events.iter().map(|event| Step::of_statement(event, folds)));
    steps.extend(pod.remarks.iter().filter_map(|Evidence { about, said: event }| {
        let subject = match about {
            Subject::Pod => return None,
            Subject::Claim(name) => format!("its claim {name}"),
            Subject::Node(_) => "its node".to_owned(),
        };
        Some(Step::new(event.time, Place::Statement, format!("about {subject}, {}", said(event))))
    }));
    steps.sort_by_key(|step| (step.time.is_none(), step.time, step.place));
    write_steps(page, "Timeline", &steps, deciding(&pod.ending, &steps))
}

/// Those with no time come last. `deciding` is the place of the one to mark.
pub fn write_steps(page: &mut Page, title: &str, steps: &[Step], deciding: Option<usize>) -> io::Result<()> {
    let Some(first) = steps.first() else { return Ok(()) };
    if !page.layout.is_brief() {
        page.title(title)?;
        let label = |step: &Step| {
            format!("  {:20}  ", step.time.map_or("(no time)".to_owned(), |time| time.to_string()))
        };
        return steps.iter().try_for_each(|step| page.labelled(&label(step), &step.words));
    }
    let date_of = |step: &Step| step.time.map(|time| time.strftime("%F").to_string());
    let mut date = date_of(first);
    let on = date.as_ref().map(|date| format!(", {date} UTC")).unwrap_or_default();
    page.title(&format!("{title}{on}{}", if deciding.is_some() { " (> marks what decided)" } else { "" }))?;
    for (place, step) in steps.iter().enumerate() {
        if let Some(next) = date_of(step).filter(|next| Some(next) != date.as_ref()) {
            page.labelled("  ", date.insert(next))?;
        }
        let mark = if deciding == Some(place) { '>' } else { ' ' };
        let time = step.time.map_or("no time".to_owned(), |time| time.strftime("%T").to_string());
        page.labelled(&format!("{mark} {time:8}  "), &step.words)?;
    }
    Ok(())
}

fn steps<'a>(ending: &'a Ending, is_shown: impl Fn(&String) -> bool, folds: bool) -> Vec<Step<'a>> {
    let timeline = ending.timeline();
    let mut steps = vec![Step::new(timeline.created_at, Place::Creation, "the pod was created".to_owned())];
    for container in timeline.containers.iter().filter(|container| is_shown(&container.name)) {
        steps.push(Step::new(
            container.latest.started_at,
            Place::Start,
            format!("{} started", container.name),
        ));
        let are_alike = |one: &Run, other: &Run| {
            folds && (one.exit_code, &one.reason) == (other.exit_code, &other.reason)
        };
        steps.extend(container.exits.chunk_by(are_alike).filter_map(|runs| exit_step(container, runs)));
    }
    let is_repeated_with_a_time = |own: &StatedReason| {
        timeline.reasons.iter().any(|other| other.origin == own.origin && other.reason == own.reason)
    };
    let own_reason = timeline.status_reason.iter().filter(|own| !is_repeated_with_a_time(own));
    // The guard's findings have a section of their own.
    let stated = (timeline.reasons.iter().chain(&timeline.disruption).chain(own_reason))
        .filter(|stated| KnownReason::with_effect(stated, Effect::GuardFound).is_none());
    steps.extend(stated.map(|stated| Step::of_statement(stated, folds)));
    let deletion = "the pod's deletion was requested".to_owned();
    steps.push(Step {
        topic: Topic::Deletion,
        ..Step::new(timeline.deletion_requested_at, Place::Statement, deletion)
    });
    steps.extend(
        ending
            .spec()
            .node_events
            .iter()
            .map(|event| Step::new(event.time, Place::Statement, format!("about its node, {}", said(event)))),
    );
    steps.retain(|step| step.time.is_some() || matches!(step.topic, Topic::Statement(_)));
    steps
}

/// One step for exits that follow each other and are alike, at the time of the last.
fn exit_step<'a>(container: &'a ContainerRuns, runs: &[Run]) -> Option<Step<'a>> {
    let (first, last) = (runs.first()?, runs.last()?);
    let place = match container.exited_first {
        _ if last.restart_count < container.latest.restart_count => Place::EarlierExit,
        Some(true) => Place::FirstExit,
        _ => Place::Exit,
    };
    let reason = if last.reason.is_empty() { String::new() } else { format!(", {}", last.reason) };
    let mut words =
        format!("{} exited with {}{reason}", container.name, exit::code(last.exit_code.unwrap_or(0)));
    if runs.len() > 1 {
        let apart =
            last.restart_count.zip(first.restart_count).map_or(0, |(last, first)| last.abs_diff(first));
        let at_least = if apart as usize >= runs.len() { "at least " } else { "" };
        let span = first
            .finished_at
            .zip(last.finished_at)
            .map(|(first, last)| format!(" in {}", between(first, last)));
        words += &format!(" ({at_least}{} times{})", runs.len(), span.unwrap_or_default());
    }
    let is_latest = cause::is_same_run(last, &container.latest);
    let topic = if is_latest { Topic::LatestExit(container) } else { Topic::Other };
    Some(Step { topic, ..Step::new(last.finished_at, place, words) })
}

/// What a component said that gave the cause, or else the exit or the deletion that did.
fn deciding(ending: &Ending, steps: &[Step]) -> Option<usize> {
    let (spec, conclusion) = (ending.spec(), cause::conclude(ending.timeline()));
    // A stored answer stands, also where this release would choose another.
    if !ending.work_has_ended() || conclusion.cause != spec.cause {
        return None;
    }
    let statement = |test: &dyn Fn(&StatedReason) -> bool| {
        steps.iter().position(|step| matches!(step.topic, Topic::Statement(stated) if test(stated)))
    };
    let given = conclusion.reason.and_then(|given| {
        statement(&|stated| (stated.origin, &stated.reason) == (given.origin, &given.reason))
    });
    let of_detail = conclusion.detail.and_then(|detail| {
        statement(&|stated| KnownReason::of(stated).is_some_and(|row| row.detail == Some(detail)))
    });
    let exit = steps.iter().position(|step| {
        matches!(step.topic, Topic::LatestExit(container) if Some(&container.name) == spec.container.as_ref())
    });
    let deletion = (steps.iter().position(|step| matches!(step.topic, Topic::Deletion)))
        .or_else(|| statement(&|stated| KnownReason::with_effect(stated, Effect::FoundDeleted).is_some()));
    given.or(of_detail).or(match spec.result {
        Outcome::Succeeded | Outcome::Failed => exit,
        Outcome::Interrupted | Outcome::Unknown => deletion.or(exit),
    })
}

fn between(first: Timestamp, last: Timestamp) -> String {
    rounded(last.as_second() - first.as_second())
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
