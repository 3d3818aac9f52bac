//! Which exits of containers are new since a pod was last seen, so that each is counted once.

use super::record::write_run;
use crate::{
    api::{ContainerRun, Role},
    cause::{ContainerRuns, Timeline, is_same_run},
    pod::Run,
};

/// Runs of one container that have ended since the pod was last seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Termination {
    pub container: String,
    pub role: Role,
    /// `None` for runs whose exit was not seen.
    pub run: Option<ContainerRun>,
    /// How many runs this counts for. It is 0 for the exit of one that was counted as not seen.
    pub count: u32,
}

/// What `after` knows beyond `before`. With no `before`, the pod had had no exit but those of its
/// first `init_exits` containers. `after_a_gap` says that states of the pod may have been missed.
pub fn between(
    before: Option<&Timeline>,
    after: &Timeline,
    init_exits: usize,
    after_a_gap: bool,
) -> Vec<Termination> {
    let mut found = Vec::new();
    let was_over = before.is_some_and(|before| before.ended_at.is_some() || before.false_endings > 0);
    for (place, container) in after.containers.iter().enumerate() {
        let earlier =
            before.and_then(|before| before.containers.iter().find(|earlier| earlier.name == container.name));
        let mut add = |run: Option<&Run>, count| {
            let run = run.map(write_run);
            found.push(Termination { container: container.name.clone(), role: container.role, run, count });
        };
        let is_known = |run: &Run| match earlier {
            Some(earlier) => earlier.exits.iter().any(|known| is_same_run(known, run)),
            None => before.is_none() && place < init_exits && run.restart_count == Some(0),
        };
        let not_seen_before = earlier.map_or(0, ContainerRuns::exits_not_seen);
        // How many runs were counted as not seen, and now have an exit after all.
        let mut turned_up = not_seen_before.saturating_sub(container.exits_not_seen())
            + u32::from(was_over && before.zip(earlier).is_some_and(|(pod, run)| ended_unseen(pod, run)));
        for run in container.exits.iter().filter(|run| !is_known(run)) {
            add(Some(run), u32::from(turned_up == 0));
            turned_up = turned_up.saturating_sub(1);
        }
        let skipped = if earlier.is_some() || after_a_gap {
            container.exits_not_seen().saturating_sub(not_seen_before)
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

/// Whether the latest run ended with the pod and left no real exit. A pod marked finished may yet report one.
fn ended_unseen(pod: &Timeline, container: &ContainerRuns) -> bool {
    pod.ended_at.is_some() && !pod.marked_finished && !container.latest.rank.is_real() && container.has_run()
}
