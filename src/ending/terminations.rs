//! Which container exits a fold has brought to light, each once.

use super::runs::{RunId, has_run};
use crate::api::{Certainty, ContainerExit, PodExitSpec, Role, Run};

/// Runs of one container that have ended since the pod was last seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Termination {
    pub container: String,
    pub role: Role,
    /// `None` for runs whose exit was not seen.
    pub run: Option<Run>,
    /// How many runs this counts for. It is 0 for the exit of one that was counted as not seen.
    pub count: u32,
}

/// What `after` knows beyond `before`. With no `before`, the pod had had no exit but those of its
/// first `init_exits` containers. `after_a_gap` says that states of the pod may have been missed.
pub fn between(
    before: Option<&PodExitSpec>,
    after: &PodExitSpec,
    init_exits: usize,
    after_a_gap: bool,
) -> Vec<Termination> {
    let mut found = Vec::new();
    let was_over = before.is_some_and(|before| before.ended_at.is_some() || before.false_endings > 0);
    for (place, container) in after.containers.iter().enumerate() {
        let earlier =
            before.and_then(|before| before.containers.iter().find(|earlier| earlier.name == container.name));
        let mut add = |run: Option<&Run>, count| {
            found.push(Termination {
                container: container.name.clone(),
                role: container.role,
                run: run.cloned(),
                count,
            });
        };
        let is_known = |run: &Run| match earlier {
            Some(earlier) => earlier.runs.iter().any(|known| RunId::from(known).is(run.into())),
            None => before.is_none() && place < init_exits && run.restart_count == 0,
        };
        let not_seen_before = earlier.map_or(0, |earlier| earlier.runs_not_seen);
        // Those that were counted as not seen, and have turned up after all.
        let mut turned_up = not_seen_before.saturating_sub(container.runs_not_seen)
            + u32::from(was_over && before.zip(earlier).is_some_and(|(pod, run)| ended_unseen(pod, run)));
        for run in container.runs.iter().filter(|run| !is_known(run)) {
            add(Some(run), u32::from(turned_up == 0));
            turned_up = turned_up.saturating_sub(1);
        }
        let skipped = if earlier.is_some() || after_a_gap {
            container.runs_not_seen.saturating_sub(not_seen_before)
        } else {
            0
        };
        let not_seen = skipped + u32::from(!was_over && ended_unseen(after, container));
        if not_seen > 0 {
            add(None, not_seen);
        }
    }
    found
}

/// Its latest run went with the pod, and left no real exit. A pod marked finished may yet report one.
fn ended_unseen(pod: &PodExitSpec, container: &ContainerExit) -> bool {
    pod.ended_at.is_some() && !pod.marked_finished && container.exit != Certainty::Real && has_run(container)
}

/// How many of the pod's first containers are init containers that succeeded at the first try.
pub fn init_exits(spec: &PodExitSpec) -> usize {
    let init =
        spec.containers.iter().take_while(|container| matches!(container.role, Role::Init | Role::Sidecar));
    init.enumerate()
        .filter(|(_, container)| container.exit_code == Some(0))
        .last()
        .map_or(0, |(place, _)| place + 1)
}
