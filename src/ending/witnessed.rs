//! What the witness's evidence adds, also where the guard could not put it in the pod's status.

use super::{MESSAGE_LIMIT, REASON_LIMIT, runs, stored_text, whole_seconds};
use crate::{
    api::{Certainty, PodExitSpec, Run, WITNESS, evidence::WitnessedExit},
    pod::own_part,
};

/// Who could have written a piece of evidence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Only those who may write the pod's status.
    Condition,
    /// Anyone who may create Events in the namespace. It counts only for a pod that has ended, and
    /// for a container ID that was seen in it.
    Event,
}

pub fn apply(spec: &mut PodExitSpec, exit: &WitnessedExit, origin: Origin) {
    let is_trusted = origin == Origin::Condition;
    let Some(container) = spec.containers.iter_mut().find(|container| container.name == exit.container)
    else {
        return;
    };
    let started_at = exit.started_at.map(whole_seconds);
    let is_latest_run = match &container.container_id {
        Some(id) => *id == exit.container_id,
        None => {
            is_trusted && exit.last && (container.started_at.is_none() || container.started_at == started_at)
        }
    };
    if !is_latest_run || !(is_trusted || spec.ended_at.is_some()) {
        return;
    }
    if container.exit != Certainty::Real {
        let run = Run {
            restart_count: container.restart_count,
            exit_code: exit.exit_code,
            reason: stored_text(&exit.reason, REASON_LIMIT),
            container_id: stored_text(&exit.container_id, REASON_LIMIT),
            started_at: container.started_at.clone().or(started_at),
            finished_at: exit.finished_at.map(whole_seconds),
        };
        runs::add_run(container, &run);
        (container.exit, container.exit_code, container.source) =
            (Certainty::Real, Some(run.exit_code), Some(WITNESS.to_owned()));
        (container.reason, container.message) = (run.reason, stored_text(&exit.message, MESSAGE_LIMIT));
        (container.container_id, container.started_at, container.finished_at) =
            (run.container_id, run.started_at, run.finished_at);
    } else if is_trusted
        && container.exit_code == Some(exit.exit_code)
        && !exit.message.is_empty()
        && container.message.as_deref().is_none_or(|message| own_part(message).is_empty())
    {
        container.message = stored_text(&exit.message, MESSAGE_LIMIT);
    }
}
