//! What the witness's evidence adds, also where the guard could not put it in the pod's status.

use crate::{
    api::evidence::WitnessedExit,
    cause::{Timeline, is_same_run, stored_run},
    pod::Run,
};

/// Who could have written a piece of evidence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Only those who may write the pod's status.
    Condition,
    /// Anyone who may create Events in the namespace. It counts only for a pod that has ended, for a
    /// container ID that was seen in it, and where no real exit is known.
    Event,
}

pub fn apply(timeline: &mut Timeline, exit: &WitnessedExit, origin: Origin) {
    let has_ended = timeline.ended_at.is_some();
    let Some(container) = timeline.containers.iter_mut().find(|container| container.name == exit.container)
    else {
        return;
    };
    let latest = &container.latest;
    let witnessed = stored_run(Run::witnessed(exit));
    let is_trusted = match origin {
        Origin::Condition => latest.has_id() || exit.last,
        Origin::Event => latest.has_id() && has_ended && !latest.rank.is_real(),
    };
    if is_trusted && is_same_run(latest, &witnessed) {
        container.recover(&witnessed);
    }
}
