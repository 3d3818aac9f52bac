//! What last went wrong in a pod that lives on.

use jiff::Timestamp;

use crate::{
    api::{Cause, Role},
    cause::{self, ContainerRuns, Detail, Timeline},
    pod::Run,
};

/// The latest exit after which a container has run again, or may.
pub fn last_run(timeline: &Timeline) -> Option<(&ContainerRuns, &Run<'static>)> {
    (timeline.containers.iter())
        .filter(|container| container.latest.restart_count > Some(0) || container.may_restart)
        .filter_map(|container| Some((container, container.exits.last()?)))
        .filter(|(container, run)| container.role != Role::Init || run.has_failed())
        .max_by_key(|(_, run)| run.finished_at)
}

pub struct Failure<'a> {
    pub container: &'a ContainerRuns,
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub exit_code: Option<i32>,
    /// `None` for a start that is still blocked.
    pub time: Option<Timestamp>,
}

pub fn last_failure(timeline: &Timeline) -> Option<Failure<'_>> {
    if let Some(blocked) = cause::blocked_start(timeline) {
        let container = blocked.container;
        return Some(Failure {
            container,
            cause: Cause::CouldNotStart,
            detail: blocked.detail,
            exit_code: None,
            time: None,
        });
    }
    let runs = timeline
        .containers
        .iter()
        .flat_map(|container| container.exits.iter().map(move |run| (container, run)));
    let failures = runs.filter_map(|(container, run)| {
        let (cause, detail) = cause::of_run(timeline, container, run)?;
        Some(Failure { container, cause, detail, exit_code: run.exit_code, time: run.finished_at })
    });
    failures.max_by_key(|failure| failure.time)
}
