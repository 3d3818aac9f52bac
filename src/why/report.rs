//! The whole answer about one pod.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::{Attempt, Log, exit, sentence, timeline};
use crate::{
    api::{Cause, Certainty, ContainerExit, GUARD, Outcome, PodExitSpec, Role},
    cause::{Detail, Effect, Timeline},
    text::one_line,
};

const LINE_LIMIT: usize = 1200;
const BOLD: Style = Style::new().bold();
/// Beyond this, containers that simply succeeded are only counted.
const CONTAINERS_SHOWN: usize = 20;

/// Writes the answer with its evidence. `out` takes the colours out where they do not belong.
pub fn report(
    out: &mut impl Write,
    Attempt { ending, exists, live }: &Attempt,
    log: Option<&Log>,
) -> io::Result<()> {
    let spec = ending.spec();
    let style = colour(spec.result).bold();
    writeln!(out, "{style}{}{style:#}", one_line(sentence::answer(ending, live), LINE_LIMIT))?;
    let verdict = [Some(spec.result.to_string()), Some(spec.cause.to_string()), spec.detail.clone()];
    let facts = [
        (
            "Result",
            ending.work_has_ended().then(|| verdict.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        ),
        (
            "Phase",
            (ending.work_has_ended() && spec.phase != spec.result.to_string()).then(|| spec.phase.clone()),
        ),
        ("Workload", ending.workload().map(|workload| format!("{} {}", workload.kind, workload.name))),
        ("Node", spec.node.clone()),
        ("Pod", (!exists).then(|| "deleted".to_owned())),
    ];
    if facts.iter().any(|(_, value)| value.is_some()) {
        writeln!(out)?;
    }
    for (name, value) in facts {
        value.map_or(Ok(()), |value| writeln!(out, "{name:<10}{}", one_line(value, LINE_LIMIT)))?;
    }
    section(out, "Containers", containers(spec))?;
    log.map_or(Ok(()), |log| section(out, &one_line(&log.title, LINE_LIMIT), log.lines.clone()))?;
    let is_shown =
        |name: &String| spec.containers.len() <= CONTAINERS_SHOWN || Some(name) == spec.container.as_ref();
    section(out, "Timeline", timeline::lines(ending, is_shown))?;
    section(out, "Seen by the guard, and not repaired", not_repaired(ending.timeline()))?;
    section(out, "Corrected by the guard", corrections(spec))?;
    section(out, "Notes", notes(spec, ending.timeline()))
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
            format!("exit {}, inferred", exit::code(code))
        }
        (Some(code), _) if container.source.as_deref() == Some(GUARD) => {
            format!("exit {}{reason}, which the guard saw before it was overwritten", exit::code(code))
        }
        (Some(code), _) if container.source.is_some() => {
            format!("exit {}{reason}, real, recovered by the witness", exit::code(code))
        }
        (Some(code), _) => format!("exit {}{reason}, real", exit::code(code)),
        (None, _) if has_ended && (has_started(container) || container.restart_count > 0) => {
            format!("exit code unknown{reason}")
        }
        (None, _) if has_ended => format!("not seen to start{reason}"),
        (None, _) if container.started_at.is_some() => "running".to_owned(),
        (None, _) => format!("waiting{reason}"),
    }
}

fn has_started(container: &ContainerExit) -> bool {
    container.started || container.started_at.is_some()
}

fn history(container: &ContainerExit) -> Option<String> {
    let mut parts = vec![format!("restarts: {}", container.restart_count)];
    parts.extend(
        (container.runs_omitted > 0).then(|| format!("exits left out below: {}", container.runs_omitted)),
    );
    parts.extend(
        (container.runs_not_seen > 0).then(|| format!("exits not seen: {}", container.runs_not_seen)),
    );
    parts.extend(container.oom_killed.then(|| {
        let limit = container.memory_limit.as_ref().map(|limit| format!(" at its limit of {limit}"));
        format!("it has run out of memory{}", limit.unwrap_or_default())
    }));
    (container.restart_count > 0).then(|| parts.join("; "))
}

fn not_repaired(timeline: &Timeline) -> Vec<String> {
    timeline.reasons_with(Effect::GuardFound).filter_map(|(finding, _)| finding.message.clone()).collect()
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
fn notes(spec: &PodExitSpec, timeline: &Timeline) -> Vec<String> {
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
    let has_code = |code| {
        timeline.containers.iter().filter_map(|each| each.exits.last()).any(|run| run.exit_code == Some(code))
    };
    [
        (has_code(126), "Exit code 126 usually means that a shell found the command but could not run it, as for a file that is not executable."),
        (has_code(127), "Exit code 127 usually means that a shell could not find the command, or that a library which it needs is missing."),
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
