//! A container's life as runs: which observations are of the same run, and what is kept of each.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::fill;
use crate::{
    api::{Certainty, ContainerExit, LastExit, PodExitSpec, Run},
    pod::own_part,
};

/// The reason that runtimes give when any process of a container was killed for lack of memory.
pub const OOM_KILLED: &str = "OOMKilled";
const LATEST_RUNS: usize = 5;
const CONTAINER_LIMIT: usize = 100;

/// What tells runs apart. Some providers keep one ID across restarts and some send none, a reboot
/// resets the count, and times are in whole seconds, so no one field is enough.
#[derive(Clone, Copy)]
pub struct RunId<'a> {
    number: i32,
    container_id: Option<&'a str>,
    started_at: Option<&'a Time>,
    finished_at: Option<&'a Time>,
}

impl<'a> From<&'a Run> for RunId<'a> {
    fn from(run: &'a Run) -> Self {
        Self {
            number: run.restart_count,
            container_id: run.container_id.as_deref(),
            started_at: run.started_at.as_ref(),
            finished_at: run.finished_at.as_ref(),
        }
    }
}

impl<'a> From<&'a ContainerExit> for RunId<'a> {
    fn from(latest: &'a ContainerExit) -> Self {
        Self {
            number: latest.restart_count,
            container_id: latest.container_id.as_deref(),
            started_at: latest.started_at.as_ref(),
            finished_at: latest.finished_at.as_ref(),
        }
    }
}

impl RunId<'_> {
    pub fn is(self, other: Self) -> bool {
        let same_id = self.container_id.zip(other.container_id).map(|(one, other)| one == other);
        let same_start = self.started_at.zip(other.started_at).map(|(one, other)| one == other);
        match (same_id, same_start) {
            (Some(false), _) | (_, Some(false)) => false,
            (Some(true), _) => true,
            // Runs do not overlap, so only one can have outlasted the second in which both began.
            (None, Some(true)) => {
                let outlasts = |run: Self| run.finished_at.map(|end| Some(end) > run.started_at);
                let ends: Vec<_> = [self, other].into_iter().filter_map(outlasts).collect();
                self.number == other.number || (!ends.is_empty() && !ends.contains(&false))
            }
            (None, None) => self.number == other.number,
        }
    }

    fn is_after(self, other: Self) -> bool {
        match self.started_at.zip(other.started_at) {
            Some((start, other_start)) if start != other_start => start > other_start,
            _ => self.number > other.number,
        }
    }
}

/// A placeholder or a waiting state that names no run. It speaks of whichever run was the latest.
fn is_anonymous(container: &ContainerExit) -> bool {
    container.exit != Certainty::Real && container.started_at.is_none() && container.container_id.is_none()
}

/// A real exit that is not a success. A shell can survive its child's OOM kill, and exit with 0.
pub fn has_failed(container: &ContainerExit) -> bool {
    container.exit == Certainty::Real && is_failure(container.exit_code.unwrap_or(0), &container.reason)
}

fn is_failure(code: i32, reason: &Option<String>) -> bool {
    code != 0 || reason.as_deref() == Some(OOM_KILLED)
}

/// Whether any run of it is known to have begun.
pub fn has_run(container: &ContainerExit) -> bool {
    container.started_at.is_some() || container.exit != Certainty::Unknown || container.restart_count > 0
}

/// The latest run that ended before the container's latest one began.
pub fn previous_run(container: &ContainerExit) -> Option<&Run> {
    container.runs.iter().rfind(|run| !RunId::from(*run).is(container.into()))
}

/// `had_finished` says that the pod had finished before these were seen.
pub fn merge_containers(spec: &mut PodExitSpec, others: &[ContainerExit], had_finished: bool) {
    let places: HashMap<_, _> = spec.containers.iter().map(|known| known.name.clone()).zip(0..).collect();
    for other in others {
        match places.get(&other.name).and_then(|&place: &usize| spec.containers.get_mut(place)) {
            Some(known) => {
                merge_history(known, other);
                merge_latest(known, other, had_finished);
            }
            None => spec.containers.push(other.clone()),
        }
    }
}

fn merge_history(known: &mut ContainerExit, other: &ContainerExit) {
    other.runs.iter().for_each(|run| add_run(known, run));
    let seen_by_other = other.runs_omitted.saturating_add(other.runs.len() as u32);
    known.runs_omitted = known.runs_omitted.max(seen_by_other.saturating_sub(known.runs.len() as u32));
    known.oom_killed |= other.oom_killed;
    fill(&mut known.last_real_exit, &other.last_real_exit);
}

/// Adds a run to the history, which keeps the first failure and the latest runs.
pub fn add_run(container: &mut ContainerExit, run: &Run) {
    let is_oom_kill = run.reason.as_deref() == Some(OOM_KILLED);
    container.oom_killed |= is_oom_kill;
    let runs = &mut container.runs;
    if let Some(known) = runs.iter_mut().find(|known| RunId::from(&**known).is(run.into())) {
        // The runtime can learn of an OOM kill after it has reported the exit.
        if is_oom_kill && known.exit_code == run.exit_code {
            known.reason.clone_from(&run.reason);
        }
        return fill(&mut known.finished_at, &run.finished_at);
    }
    let place =
        runs.iter().rposition(|known| !RunId::from(known).is_after(run.into())).map_or(0, |last| last + 1);
    // It is one of those that have been left out, and counted.
    if container.runs_omitted > 0 && place + LATEST_RUNS <= runs.len() {
        return;
    }
    runs.insert(place, run.clone());
    let first_failure = runs.iter().position(|run| is_failure(run.exit_code, &run.reason));
    if let Some(oldest) =
        (0..runs.len().saturating_sub(LATEST_RUNS)).find(|&place| Some(place) != first_failure)
    {
        runs.remove(oldest);
        container.runs_omitted = container.runs_omitted.saturating_add(1);
    }
}

fn merge_latest(known: &mut ContainerExit, other: &ContainerExit, had_finished: bool) {
    if is_anonymous(known) || is_anonymous(other) || RunId::from(&*known).is(other.into()) {
        return merge_same_run(known, other, had_finished);
    }
    // A container that runs again after the end does not change how the pod ended.
    let is_final = had_finished && known.exit == Certainty::Real;
    if !is_final && RunId::from(other).is_after((&*known).into()) {
        take_exit(known, other);
        (known.restart_count, known.exited_first) = (other.restart_count, other.exited_first);
        (known.container_id, known.started_at) = (other.container_id.clone(), other.started_at.clone());
    }
}

fn merge_same_run(known: &mut ContainerExit, other: &ContainerExit, had_finished: bool) {
    let says_more = match known.exit {
        _ if other.exit != known.exit => other.exit > known.exit,
        Certainty::Unknown if known.finished_at.is_some() => false,
        Certainty::Unknown => {
            let has_begun = is_anonymous(known) && !is_anonymous(other);
            other.finished_at.is_some() || (!had_finished && (has_begun || other.reason.is_some()))
        }
        // The kubelet's own account wins over the witness's.
        Certainty::Real => known.source.is_some() && other.source.is_none(),
        Certainty::Inferred => false,
    };
    // In an eviction, the kubelet's placeholder raises the count although nothing ran again.
    if is_anonymous(known) || !is_anonymous(other) {
        known.restart_count = known.restart_count.max(other.restart_count);
    }
    if says_more {
        take_exit(known, other);
    } else if known.exit == Certainty::Real && (other.exit, other.exit_code) == (known.exit, known.exit_code)
    {
        if known.reason.is_none() || other.reason.as_deref() == Some(OOM_KILLED) {
            known.reason.clone_from(&other.reason);
        }
        let is_own =
            |message: &Option<String>| message.as_deref().is_some_and(|text| !own_part(text).is_empty());
        if known.message.is_none() || (!is_own(&known.message) && is_own(&other.message)) {
            known.message.clone_from(&other.message);
        }
        fill(&mut known.finished_at, &other.finished_at);
    }
    fill(&mut known.container_id, &other.container_id);
    fill(&mut known.started_at, &other.started_at);
    fill(&mut known.exited_first, &other.exited_first);
}

/// All together, so that a reason never stands beside another state's message.
fn take_exit(known: &mut ContainerExit, other: &ContainerExit) {
    (known.exit, known.exit_code, known.may_restart) = (other.exit, other.exit_code, other.may_restart);
    (known.reason, known.message) = (other.reason.clone(), other.message.clone());
    (known.finished_at, known.source) = (other.finished_at.clone(), other.source.clone());
}

/// Derives what follows from each container's runs, and keeps the list within its bound.
pub fn settle(spec: &mut PodExitSpec) {
    let ended_by_itself =
        spec.ended_at.is_some() && spec.deletion_requested_at.is_none() && !spec.marked_finished;
    for container in &mut spec.containers {
        recover_from_history(container);
        let last = container.runs.last().map(|run| LastExit {
            exit_code: run.exit_code,
            reason: run.reason.clone(),
            finished_at: run.finished_at.clone(),
        });
        let is_real = container.exit == Certainty::Real;
        container.last_real_exit = last.or(container.last_real_exit.take()).filter(|_| !is_real);
        container.oom_killed |= container.reason.as_deref() == Some(OOM_KILLED);
        container.exited_first.take_if(|_| ended_by_itself);

        let ended = container.restart_count.max(0).cast_unsigned() + u32::from(is_real);
        // A record from before there was a history has none to count.
        let listed = (container.runs.len() as u32).max(u32::from(is_real));
        container.runs_not_seen = ended.saturating_sub(listed.saturating_add(container.runs_omitted));
    }
    if spec.containers.len() > CONTAINER_LIMIT {
        let main = &spec.main_container;
        spec.containers.sort_by_key(|container| {
            let is_main = main.as_ref() == Some(&container.name);
            (!is_main, !has_failed(container), !container.oom_killed, container.exit)
        });
        spec.containers.truncate(CONTAINER_LIMIT);
        spec.truncated = true;
    }
}

/// Old kubelets write a deleted pod's container as `waiting`, with its exit in `lastState`.
fn recover_from_history(container: &mut ContainerExit) {
    let is_latest = |run: &&Run| {
        let is_named = (run.container_id.is_some() && container.container_id.is_some())
            || (run.started_at.is_some() && container.started_at.is_some());
        is_named && RunId::from(*run).is((&*container).into())
    };
    if container.exit != Certainty::Real
        && let Some(run) = container.runs.iter().find(is_latest).cloned()
    {
        (container.exit, container.exit_code) = (Certainty::Real, Some(run.exit_code));
        (container.reason, container.message) = (run.reason, None);
        (container.started_at, container.finished_at) = (run.started_at, run.finished_at);
    }
}
