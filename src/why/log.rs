//! The end of the log of the run that matters. If it cannot be read, the answer says so and stands.

use std::{io, time::Duration};

use super::{Attempt, last_failure::last_run, layout::Page};
use crate::{
    cause::ContainerRuns,
    pod::Rank,
    service::{ApiServer, Resource},
};

const TIMEOUT: Duration = Duration::from_secs(3);
const BYTE_LIMIT: usize = 1 << 20;

/// A section of a report.
pub struct Log {
    title: String,
    lines: Vec<String>,
    /// Why there are no lines, or not the last ones.
    remark: Option<String>,
}

impl Log {
    pub(super) fn write(&self, page: &mut Page) -> io::Result<()> {
        page.title(&self.title)?;
        self.lines.iter().try_for_each(|line| page.quoted(2, line))?;
        self.remark.iter().try_for_each(|remark| page.labelled("  ", remark))
    }
}

/// Reads the log's last lines. Returns `None` if no container has run.
pub async fn read_log(api: &ApiServer, attempt: &Attempt, line_count: usize) -> Option<Log> {
    let (container, is_previous) = run_to_show(attempt)?;
    let name = &container.name;
    let title = format!("Log of {name}{}", if is_previous { ", from its previous run" } else { "" });
    let instead =
        |remark: String| Some(Log { title: title.clone(), lines: Vec::new(), remark: Some(remark) });
    if !attempt.exists {
        return instead("(It went with the pod.)".to_owned());
    }
    let path = format!(
        "{}/{}/log?container={name}&previous={is_previous}&tailLines={line_count}&limitBytes={BYTE_LIMIT}",
        Resource::Pods.path(Some(attempt.ending.namespace())),
        attempt.ending.spec().pod.name,
    );
    let text = match api.read_start(&path, BYTE_LIMIT, TIMEOUT).await {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(error) if error.code() == Some(403) => return instead("(You may not read pods/log.)".to_owned()),
        Err(error) => return instead(format!("(It cannot be read: {error}.)")),
    };
    // A virtual kubelet may send more than was asked for.
    let mut lines: Vec<_> = text.lines().rev().take(line_count).map(str::to_owned).collect();
    lines.reverse();
    let remark = (text.len() >= BYTE_LIMIT)
        .then(|| "(These lines are too long, so the end is missing. kubectl logs has it.)".to_owned());
    if lines.is_empty() { instead("(It is empty.)".to_owned()) } else { Some(Log { title, lines, remark }) }
}

/// The container, and whether the run is the one before that in its state.
fn run_to_show(Attempt { ending, .. }: &Attempt) -> Option<(&ContainerRuns, bool)> {
    let timeline = ending.timeline();
    let mut containers = timeline.containers.iter();
    let container = match &ending.spec().container {
        Some(name) => containers.find(|container| container.name == *name),
        None => (last_run(timeline).map(|(container, _)| container))
            .or_else(|| timeline.work().find(|container| container.has_run()))
            .or_else(|| containers.rfind(|container| container.has_run())),
    };
    let container = container.filter(|container| container.has_run())?;
    let is_between_runs = matches!(container.latest.rank, Rank::Waiting | Rank::Running);
    Some((container, is_between_runs && !container.exits.is_empty()))
}
