//! (stored pod, incoming status) -> findings with their repairs. No I/O, clock or async.
//!
//! Once it is known how a pod or a container ended, a later write may add to that knowledge but
//! never take from it. `docs/rules.md` defines the terms.

mod completions;
mod containers;
mod evidence;
mod exits;
mod finding;
mod interruptions;
mod notes;
mod pod_status;
mod repaired;
mod rule;
mod witnessed;
mod write;

pub use finding::{CauseCondition, EntryRepair, Finding, NewExit, Repair};
pub use interruptions::reads_dates;
pub use rule::{Class, Rule, RuleSet};

use crate::pod::{Sent, StoredPod};
use containers::ContainerWrite;
use write::Write;

#[derive(Debug, Default)]
pub struct Judgement<'a> {
    pub findings: Vec<Finding<'a>>,
    /// The pod is finished and not deleting, so a refusal cannot strand it.
    pub safe_to_deny: bool,
    /// A container gains an exit, or a higher-ranking one, which a refusal would lose.
    pub gains_an_exit: bool,
}

/// What the rules need of the operator's policy.
#[derive(Clone, Copy)]
pub struct Settings {
    /// The rules whose repairs will take effect. Some rules build on the result of others.
    pub enforced: RuleSet,
    /// The pod's namespace has opted in to `interruption-failed`.
    pub namespace_opts_in: bool,
}

/// Applies every rule.
pub fn judge<'a>(pod: &'a StoredPod, sent: Sent<'a>, settings: Settings) -> Judgement<'a> {
    // A static pod really does run again under the same UID.
    if pod.metadata.annotations.is_mirror {
        return Judgement::default();
    }
    let write = Write::new(pod, sent, settings);
    let mut findings = Vec::new();
    let mut gains_an_exit = false;

    findings.extend(pod_status::phase_changed(&write));
    findings.extend(pod_status::reason_lost(&write));
    findings.extend(pod_status::disruption_dropped(&write));
    findings.extend(pod_status::ready_after_finish(&write));

    containers::for_each(&write, |container| {
        let repaired = repair(container);
        let note = notes::note(container, repaired.as_ref());
        gains_an_exit |= container.gains_an_exit(repaired.as_ref());
        let container = Some(container.name());
        findings.extend(repaired.into_iter().chain(note).map(|found| Finding { container, ..found }));
    });

    let of_interruptions = interruptions::findings(pod, &write, &findings);
    findings.extend(of_interruptions);

    Judgement { findings, safe_to_deny: write.finished && !write.deleting, gains_an_exit }
}

/// The one violation or completion of a container. It keeps the best account of the latest run,
/// of those in the stored entry, the incoming one, `lastState` and the witness's evidence.
fn repair<'a>(container: &ContainerWrite<'_, 'a>) -> Option<Finding<'a>> {
    let from_statuses = exits::violation(container).or_else(|| completions::completion(container));
    witnessed::improve(container, from_statuses)
}
