//! A live pod's incoming status as it will be stored, once the repairs of its exits and conditions are made.
//!
//! The rules for retries judge this. The API server can call the guard again with the repaired write, and
//! that call must come to the same verdict.

use super::{EntryRepair, Finding, Repair, Write};
use crate::pod::{State, Status};

pub fn status<'a>(write: &Write<'a>, findings: &[Finding<'a>]) -> Status<'a> {
    let mut status = write.incoming.clone();
    for finding in findings.iter().filter(|finding| write.enforced.contains(finding.rule)) {
        for repair in &finding.repairs {
            if let Repair::StoredCondition(kind) = repair {
                status.take_condition_from(write.stored, *kind);
            }
        }
        if let Some(repair) = &finding.entry {
            repair_entry(&mut status, write.stored, repair);
        }
    }
    status
}

fn repair_entry<'a>(status: &mut Status<'a>, stored: &Status<'a>, repair: &EntryRepair<'a>) {
    let entries = status.containers_mut(repair.kind);
    let restored = repair.restored_from.and_then(|index| stored.containers(repair.kind).get(index));
    let Some(mut entry) = restored.or_else(|| entries.get(repair.incoming?)).cloned() else { return };
    if let Some(exit) = &repair.exit {
        entry.view.state = State::Terminated(exit.exit().clone());
    }
    if let (State::Terminated(exit), Some(message)) = (&mut entry.view.state, repair.message) {
        exit.message = message.into();
    }
    match repair.incoming.and_then(|index| entries.get_mut(index)) {
        Some(sent) => *sent = entry,
        None => entries.push(entry),
    }
}
