//! The whole answer about one pod.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Attempt, sentence};
use crate::{
    api::{Cause, Certainty, ContainerExit, Mark, MarkKind, Outcome, PodExitSpec, Role},
    text::one_line,
};

const LINE_LIMIT: usize = 1200;
const BOLD: Style = Style::new().bold();
/// Beyond this, containers that simply succeeded are only counted.
const CONTAINERS_SHOWN: usize = 20;

/// Writes the answer with its evidence. `out` takes the colours out where they do not belong.
pub fn report(out: &mut impl Write, Attempt { ending, exists }: &Attempt) -> io::Result<()> {
    let spec = ending.spec();
    let style = colour(spec.result).bold();
    writeln!(out, "{style}{}{style:#}\n", one_line(sentence::answer(ending), LINE_LIMIT))?;
    let verdict = [Some(spec.result.to_string()), Some(spec.cause.to_string()), spec.detail.clone()];
    let facts = [
        (
            "Result",
            ending.work_has_ended().then(|| verdict.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        ),
        ("Workload", ending.workload().map(|workload| format!("{} {}", workload.kind, workload.name))),
        ("Node", spec.node.clone()),
        ("Pod", (!exists).then(|| "deleted".to_owned())),
    ];
    for (name, value) in facts {
        value.map_or(Ok(()), |value| writeln!(out, "{name:<10}{}", one_line(value, LINE_LIMIT)))?;
    }
    section(out, "Containers", containers(spec))?;
    section(out, "Timeline", timeline(spec))?;
    section(out, "Corrected by the guard", corrections(spec))?;
    section(out, "Notes", notes(spec))
}

pub fn colour(result: Outcome) -> Style {
    match result {
        Outcome::Succeeded => AnsiColor::Green.on_default(),
        Outcome::Failed => AnsiColor::Red.on_default(),
        Outcome::Interrupted => AnsiColor::Yellow.on_default(),
        Outcome::Unknown => Style::new(),
    }
}

fn section(out: &mut impl Write, title: &str, lines: Vec<String>) -> io::Result<()> {
    if !lines.is_empty() {
        writeln!(out, "\n{BOLD}{title}{BOLD:#}")?;
    }
    lines.iter().try_for_each(|line| writeln!(out, "  {}", one_line(line, LINE_LIMIT)))
}

fn containers(spec: &PodExitSpec) -> Vec<String> {
    let is_shown = |container: &&ContainerExit| {
        spec.containers.len() <= CONTAINERS_SHOWN || container.exit_code != Some(0)
    };
    let shown: Vec<_> = spec.containers.iter().filter(is_shown).collect();
    let label = |container: &ContainerExit| match container.role {
        Role::Regular => container.name.clone(),
        role => format!("{} ({})", container.name, format!("{role:?}").to_lowercase()),
    };
    let width = shown.iter().map(|container| label(container).len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for container in &shown {
        lines.push(format!("{:width$}  {}", label(container), state(spec, container)));
        let message =
            container.message.iter().flat_map(|message| message.lines()).map(|line| format!("| {line}"));
        lines.extend(
            history(container).into_iter().chain(message).map(|line| format!("{:width$}  {line}", "")),
        );
    }
    lines.extend(
        (shown.len() < spec.containers.len())
            .then(|| format!("{} more exited with 0", spec.containers.len() - shown.len())),
    );
    lines
}

fn state(spec: &PodExitSpec, container: &ContainerExit) -> String {
    let reason = container.reason.as_ref().map_or(String::new(), |reason| format!(", {reason}"));
    let has_ended = spec.ended_at.is_some() || container.finished_at.is_some();
    match (container.exit_code, container.exit) {
        (Some(code), Certainty::Inferred) => {
            format!("exit {}, inferred", sentence::code(code))
        }
        (Some(code), _) if container.source.is_some() => {
            format!("exit {}{reason}, real, recovered by the witness", sentence::code(code))
        }
        (Some(code), _) => format!("exit {}{reason}, real", sentence::code(code)),
        (None, _) if has_ended && (container.started_at.is_some() || container.restart_count > 0) => {
            format!("exit code unknown{reason}")
        }
        (None, _) if has_ended => format!("not seen to start{reason}"),
        (None, _) if container.started_at.is_some() => "running".to_owned(),
        (None, _) => format!("waiting{reason}"),
    }
}

fn history(container: &ContainerExit) -> Option<String> {
    let mut parts = vec![format!("restarts: {}", container.restart_count)];
    parts.extend(
        (container.runs_omitted > 0).then(|| format!("exits left out below: {}", container.runs_omitted)),
    );
    parts.extend(
        (container.runs_not_seen > 0).then(|| format!("exits not seen: {}", container.runs_not_seen)),
    );
    parts.extend(container.oom_killed.then(|| "it has run out of memory".to_owned()));
    (container.restart_count > 0).then(|| parts.join("; "))
}

fn timeline(spec: &PodExitSpec) -> Vec<String> {
    let mut steps: Vec<(&Option<Time>, String)> = vec![(&spec.created_at, "the pod was created".to_owned())];
    let is_crowded = spec.containers.len() > CONTAINERS_SHOWN;
    let shown = || {
        spec.containers
            .iter()
            .filter(|container| !is_crowded || Some(&container.name) == spec.container.as_ref())
    };
    // Within one second, a start comes first, then what was said and done, then an exit.
    steps.extend(shown().map(|container| (&container.started_at, format!("{} started", container.name))));
    let (after_starts, mut untimed) = (steps.len(), Vec::new());
    for mark in &spec.marks {
        match mark.time {
            Some(_) => steps.push((&mark.time, said(mark))),
            None => untimed.push(said(mark)),
        }
    }
    if let Some(disruption) = &spec.disruption_target {
        steps.push((
            &disruption.time,
            format!("DisruptionTarget {}", with_message(disruption.reason.as_deref(), &disruption.message)),
        ));
    }
    steps.push((&spec.deletion_requested_at, "the pod's deletion was requested".to_owned()));
    // But an exit that is known to have come before a start or a deletion stands before it.
    let mut earlier_runs = 0;
    for container in shown() {
        for run in &container.runs {
            let reason = run.reason.as_ref().map_or(String::new(), |reason| format!(", {reason}"));
            let step = (
                &run.finished_at,
                format!("{} exited with {}{reason}", container.name, sentence::code(run.exit_code)),
            );
            let place = match container.exited_first {
                _ if run.restart_count < container.restart_count => 1,
                Some(true) => after_starts + earlier_runs,
                _ => steps.len(),
            };
            earlier_runs += usize::from(place == 1);
            steps.insert(place, step);
        }
    }
    steps.sort_by_key(|(time, _)| *time);
    if spec.reason.is_some() && !spec.marks.iter().any(|mark| mark.kind == MarkKind::Pod) {
        untimed
            .push(format!("the pod's status says {}", with_message(spec.reason.as_deref(), &spec.message)));
    }
    let timed = steps.into_iter().filter_map(|(time, what)| Some(format!("{}  {what}", time.as_ref()?.0)));
    timed.chain(untimed.into_iter().map(|what| format!("{:20}  {what}", "(no time)"))).collect()
}

fn said(mark: &Mark) -> String {
    let source = mark.source.as_deref().unwrap_or("an Event");
    let who = match mark.kind {
        MarkKind::Event => format!("{source} says"),
        MarkKind::Condition => format!("the condition {source} says"),
        MarkKind::Waiting => format!("{} waited with", mark.container.as_deref().unwrap_or_default()),
        MarkKind::Pod => "the pod's status says".to_owned(),
        MarkKind::Job => "its Job says".to_owned(),
    };
    format!("{who} {}", with_message(Some(&mark.reason), &mark.message))
}

fn with_message(reason: Option<&str>, message: &Option<String>) -> String {
    reason.into_iter().chain(message.as_deref().map(str::trim_end)).collect::<Vec<_>>().join(": ")
}

fn corrections(spec: &PodExitSpec) -> Vec<String> {
    let part = |words: &str, value: &Option<String>| {
        value.as_ref().map_or(String::new(), |value| format!("{words}{value}"))
    };
    (spec.corrections.iter())
        .map(|entry| {
            let writer = entry.writer.as_deref().unwrap_or("a writer");
            let (container, sent, kept) =
                (part(" of ", &entry.container), part(" ", &entry.sent), part("; kept ", &entry.kept));
            format!("{}{container}: {writer} sent{sent}{kept}", entry.rule)
        })
        .collect()
}

/// What is not known, and what would have made it known.
fn notes(spec: &PodExitSpec) -> Vec<String> {
    let has_ended = spec.ended_at.is_some();
    let any = |test: fn(&ContainerExit) -> bool| spec.containers.iter().any(test);
    let lost_exit =
        has_ended && any(|container| container.exit != Certainty::Real && container.started_at.is_some());
    let is_node_lost = spec.cause == Cause::NodeLost;
    let some_work_is_done = spec.cause != Cause::Completed
        && spec.main_container.is_none()
        && any(|container| {
            container.role == Role::Regular
                && container.exit_code == Some(0)
                && container.exited_first == Some(true)
                && !container.may_restart
        });
    [
        (spec.marked_finished && spec.cause == Cause::Unknown, "A controller or a person wrote the finished phase, and a kubelet stops the containers of a finished pod. The exit is the answer to that, and not the application's own failure. The audit log names the writer."),
        (lost_exit && is_node_lost, "The exit was lost with the node, and nothing can recover it."),
        (lost_exit && !is_node_lost && !spec.marked_finished, "The real exit code is not in the API server. The guard keeps one that a later write would erase, and the witness recovers one that the kubelet never sends."),
        (has_ended && spec.cause == Cause::Unknown && !spec.marked_finished, "No Event or condition gives a reason. Events expire after an hour; the recorder keeps what they say."),
        (any(|container| container.runs_not_seen > 0), "A pod's status holds only a container's last two runs. The recorder keeps more, for when the pod has ended."),
        (some_work_is_done, "One container succeeded while another ran on. If that was the work, name it in the annotation pod-status-guard.io/main-container."),
        (spec.truncated, "Some containers, corrections or labels were left out."),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, note)| note.to_owned())
    .collect()
}
