//! The whole answer about one pod.

use std::io;

use textwrap::core::display_width;

use super::{
    exit,
    layout::{Layout, Page, colour},
    notes, pod, timeline,
};
use crate::{
    api::{Certainty, ContainerExit, GUARD, PodExitSpec, Role},
    cause::{Effect, NAME_LIMIT, Timeline},
    ending::Ending,
    text::one_line,
    why::answer::{Log, LogGap, Pod},
};

/// Beyond this, containers that simply succeeded are only counted.
const CONTAINERS_SHOWN: usize = 20;

/// Writes the answer with its evidence. Without `shows_logs`, a termination message that may be one is left out.
pub fn write(page: &mut Page, pod: &Pod, log: Option<&Log>, shows_logs: bool) -> io::Result<()> {
    let (ending, spec) = (&pod.ending, pod.ending.spec());
    page.styled(colour(pod.row.state).bold(), &pod::sentence(pod))?;
    for (place, (name, value)) in facts(pod, page.layout).into_iter().enumerate() {
        if place == 0 {
            page.gap()?;
        }
        page.labelled(&format!("{name:<10}"), &value)?;
    }
    containers(page, spec, shows_logs)?;
    log.map_or(Ok(()), |log| write_log(page, log))?;
    let is_shown =
        |name: &String| spec.containers.len() <= CONTAINERS_SHOWN || Some(name) == spec.container.as_ref();
    timeline::write(page, pod, is_shown)?;
    section(page, "Seen by the guard, and not repaired", not_repaired(ending.timeline()))?;
    section(page, "Corrected by the guard", corrections(spec))?;
    section(page, "Notes", notes::of_pod(pod))
}

/// One ending of `--watch`.
pub fn line(page: &mut Page, ending: &Ending) -> io::Result<()> {
    page.styled(colour(ending.spec().result.into()), &pod::ended(ending, &[], &[], &[]))
}

fn facts(Pod { ending, row, .. }: &Pod, layout: Layout) -> Vec<(&'static str, String)> {
    let (spec, has_ended) = (ending.spec(), ending.work_has_ended());
    let verdict = [Some(spec.result.to_string()), Some(spec.cause.to_string()), spec.detail.clone()];
    let ended = ending.work_ended_at().filter(|_| has_ended).map(|ended| match spec.created_at {
        Some(created) => {
            format!("{}, after {}", layout.time(ended), layout.duration(ended.duration_since(created)))
        }
        None => layout.time(ended),
    });
    // A pipe has these times in the timeline.
    let shows_age = layout.width.is_some() || layout.is_wide;
    let facts = [
        ("Result", has_ended.then(|| verdict.into_iter().flatten().collect::<Vec<_>>().join(", "))),
        ("Phase", (has_ended && spec.phase != spec.result.to_string()).then(|| spec.phase.clone())),
        ("Ended", ended.filter(|_| shows_age)),
        ("Created", spec.created_at.filter(|_| shows_age && !has_ended).map(|time| layout.time(time))),
        ("Workload", ending.workload().map(|workload| format!("{} {}", workload.kind, workload.name))),
        ("Node", spec.node.clone()),
        ("Pod", (!row.exists).then(|| "deleted".to_owned())),
        ("UID", layout.is_wide.then(|| spec.pod.uid.clone())),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn write_log(page: &mut Page, Log { container, is_previous, lines, gap }: &Log) -> io::Result<()> {
    page.title(&format!("Log of {container}{}", if *is_previous { ", from its previous run" } else { "" }))?;
    lines.iter().try_for_each(|line| page.quoted(2, line))?;
    let remark = match gap {
        Some(LogGap::PodIsGone) => "It went with the pod",
        Some(LogGap::Forbidden) => "You may not read pods/log",
        Some(LogGap::Unreadable(error)) => &format!("It cannot be read: {error}"),
        Some(LogGap::LinesTooLong) => "These lines are too long, so the end is missing. kubectl logs has it",
        None if lines.is_empty() => "It is empty",
        None => return Ok(()),
    };
    page.labelled("  ", &format!("({remark}.)"))
}

fn section(page: &mut Page, title: &str, lines: Vec<String>) -> io::Result<()> {
    if !lines.is_empty() {
        page.title(title)?;
    }
    lines.iter().try_for_each(|line| page.labelled("  ", line))
}

fn containers(page: &mut Page, spec: &PodExitSpec, shows_logs: bool) -> io::Result<()> {
    let is_shown = |container: &&ContainerExit| {
        spec.containers.len() <= CONTAINERS_SHOWN || container.exit_code != Some(0)
    };
    let shown: Vec<_> = spec.containers.iter().filter(is_shown).collect();
    let label = |container: &ContainerExit| match (one_line(&container.name, NAME_LIMIT), container.role) {
        (name, Role::Regular) => name,
        (name, role) => format!("{name} ({})", format!("{role:?}").to_lowercase()),
    };
    let longest = shown.iter().map(|container| display_width(&label(container))).max().unwrap_or(0);
    // Long names take a line of their own, and leave the terminal's width to what is said about them.
    let are_names_apart = page.layout.width.is_some_and(|width| longest > width / 3);
    let indent = if are_names_apart { 4 } else { longest + 4 };
    if !spec.containers.is_empty() {
        page.title("Containers")?;
    }
    for container in &shown {
        let mut beside = label(container);
        if are_names_apart {
            page.labelled("  ", &std::mem::take(&mut beside))?;
        }
        page.labelled(&format!("{:indent$}", format!("  {beside}")), &state(spec, container))?;
        history(container).map_or(Ok(()), |history| page.labelled(&" ".repeat(indent), &history))?;
        match &container.message {
            Some(_) if !shows_logs && may_be_log(container) => {
                page.labelled(
                    &" ".repeat(indent),
                    "(Its termination message may be its log, which --tail shows.)",
                )?;
            }
            message => message
                .iter()
                .flat_map(|message| message.lines())
                .try_for_each(|line| page.quoted(indent, line))?,
        }
    }
    match spec.containers.len() - shown.len() {
        0 => Ok(()),
        count => page.labelled("  ", &format!("{count} more exited with 0")),
    }
}

/// A kubelet takes the end of the log only for a run that has failed, and never for one that could not start.
fn may_be_log(container: &ContainerExit) -> bool {
    let has_failed = container.exit_code.is_some_and(|code| code != 0) || container.oom_killed;
    let has_run = !matches!(container.reason.as_deref(), Some("StartError" | "ContainerCannotRun"));
    has_failed
        && has_run
        && container.exit == Certainty::Real
        && container.source.is_none()
        && !container.wrote_message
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
        (None, _) if has_ended && (notes::has_started(container) || container.restart_count > 0) => {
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
