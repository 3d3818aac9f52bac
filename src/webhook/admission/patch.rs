//! Turns repairs into a JSON Patch.
//!
//! A patch that does not apply fails the write even under `failurePolicy: Ignore`. So `add`, which
//! also overwrites, is used for every field, and `remove` only for what is known to be there.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{
    Result, Value, json,
    value::{RawValue, to_raw_value},
};

use super::{
    StatusWrite,
    verbatim::{self, Field, RunFields},
};
use crate::{
    api::{INTERRUPTED_MESSAGE, INTERRUPTED_REASON, corrections},
    pod::{ConditionType, ContainerKind, ContainerStatus, Located, Phase, Status},
    rules::{CauseCondition, EntryRepair, Finding, NewExit, Repair},
};

/// The patch that makes these repairs, and sets the annotation if there is a new value for it.
pub fn build(write: &StatusWrite, repaired: &[&Finding], annotation: Option<&str>) -> Result<Vec<u8>> {
    let stored = &write.stored.status;
    let incoming = &write.incoming.status;
    let repairs = || repaired.iter().flat_map(|finding| &finding.repairs).copied();
    let mut patch = Patch(Vec::with_capacity(1024));

    if incoming.is_blank() && !repaired.is_empty() {
        patch.add("/status", json!({}))?;
    }
    if repairs().any(|repair| matches!(repair, Repair::StoredPhase)) {
        patch.add("/status/phase", stored.phase)?;
    }
    if repairs().any(|repair| matches!(repair, Repair::StoredReasonAndMessage)) {
        patch.restore_text("/status/reason", &stored.reason, &incoming.reason)?;
        patch.restore_text("/status/message", &stored.message, &incoming.message)?;
    }
    if repairs().any(|repair| matches!(repair, Repair::FailAsInterrupted)) {
        fail_as_interrupted(&mut patch, incoming)?;
    }
    restore_conditions(&mut patch, write, repairs())?;
    let entries = || repaired.iter().filter_map(|finding| finding.entry.as_ref());
    // Edits go by the incoming index, so they come before any entry is inserted.
    for repair in entries() {
        if let Some(index) = repair.incoming {
            edit_entry(&mut patch, write, repair, index)?;
        }
    }
    for kind in ContainerKind::ALL {
        let dropped = entries().filter(|repair| repair.kind == kind && repair.incoming.is_none());
        restore_entries(&mut patch, write, kind, dropped.collect())?;
    }
    if let Some(value) = annotation {
        if write.incoming.metadata.is_blank() {
            patch.add("/metadata", json!({}))?;
        }
        if write.incoming.metadata.annotations.exist {
            patch.add(
                &format!("/metadata/annotations/{}", corrections::ANNOTATION.replace('/', "~1")),
                value,
            )?;
        } else {
            patch.add("/metadata/annotations", BTreeMap::from([(corrections::ANNOTATION, value)]))?;
        }
    }
    Ok(patch.finish())
}

/// A reason and a message that the kubelet gave are evidence of the cause, and stay.
fn fail_as_interrupted(patch: &mut Patch, sent: &Status) -> Result<()> {
    patch.add("/status/phase", Phase::Failed)?;
    if sent.reason.is_empty() {
        patch.add("/status/reason", INTERRUPTED_REASON)?;
    }
    patch.add("/status/message", format!("{INTERRUPTED_MESSAGE} {}", sent.message).trim_end())
}

fn restore_conditions(
    patch: &mut Patch,
    write: &StatusWrite,
    repairs: impl Iterator<Item = Repair>,
) -> Result<()> {
    let mut restore_erased = false;
    let mut restored = Vec::<ConditionType>::new();
    let mut new = Vec::new();
    for repair in repairs {
        match repair {
            Repair::NewCondition(condition) => new.push(to_raw_value(&condition_json(condition))?),
            Repair::ErasedConditions => restore_erased = true,
            Repair::StoredCondition(kind) => restored.push(kind),
            _ => {}
        }
    }
    if !restore_erased && restored.is_empty() && new.is_empty() {
        return Ok(());
    }
    let is_restored = |name: &str| restored.iter().any(|kind| kind.name() == name);
    let stored = &write.stored.status.conditions;
    let incoming = &write.incoming.status.conditions;

    for (index, sent) in incoming.iter().enumerate().rev().filter(|(_, sent)| is_restored(&sent.kind)) {
        let path = format!("/status/conditions/{index}");
        match stored.iter().find(|condition| condition.kind == sent.kind) {
            Some(condition) => patch.replace(&path, write.reread::<&RawValue, _>(condition)?)?,
            None => patch.remove(&path)?,
        }
    }
    let mut present: BTreeSet<_> = incoming.iter().map(|condition| &*condition.kind).collect();
    let erased = (stored.iter())
        .filter(|condition| {
            (restore_erased || is_restored(&condition.kind)) && present.insert(&condition.kind)
        })
        .map(|condition| write.reread(condition))
        .chain(new.iter().map(|condition| Ok(&**condition)))
        .collect::<Result<Vec<&RawValue>>>()?;
    if incoming.is_empty() && !erased.is_empty() {
        return patch.add("/status/conditions", erased);
    }
    erased.into_iter().try_for_each(|condition| patch.add("/status/conditions/-", condition))
}

fn condition_json(CauseCondition { kind, holds, reason, message, time }: CauseCondition) -> Value {
    let status = if holds { "True" } else { "False" };
    json!({"type": kind.name(), "status": status, "reason": reason, "message": message, "lastTransitionTime": time})
}

/// Repairs the entry that is at `index` by now.
fn edit_entry(patch: &mut Patch, write: &StatusWrite, repair: &EntryRepair, index: usize) -> Result<()> {
    #[derive(Serialize)]
    struct State<Exit> {
        terminated: Exit,
    }
    let path = format!("/status/{}/{index}", repair.kind.status_field());
    let sent_run = || write.entry::<RunFields>(&write.incoming.status, repair.kind, index);
    if let Some(stored_index) = repair.restored_from.filter(|_| repair.incoming.is_some()) {
        let stored = write.entry::<RunFields>(&write.stored.status, repair.kind, stored_index)?;
        for ((name, stored), (_, sent)) in stored.fields().into_iter().zip(sent_run()?.fields()) {
            patch.restore(&path, name, stored, sent)?;
        }
    }
    match &repair.exit {
        Some(NewExit::FromLastState(_)) => {
            let terminated = verbatim::exit_in(sent_run()?.last_state)?;
            patch.add(&format!("{path}/state"), State { terminated })?;
        }
        Some(NewExit::Written(exit)) => patch.add(&format!("{path}/state"), State { terminated: exit })?,
        None => {}
    }
    match repair.message {
        Some(message) => patch.add(&format!("{path}/state/terminated/message"), message),
        None => Ok(()),
    }
}

/// Puts entries back in the kubelet's order: init containers as in the spec, others by name.
fn restore_entries(
    patch: &mut Patch,
    write: &StatusWrite,
    kind: ContainerKind,
    mut dropped: Vec<&EntryRepair>,
) -> Result<()> {
    if dropped.is_empty() {
        return Ok(());
    }
    let place_in_spec: BTreeMap<&str, usize> = match kind {
        ContainerKind::Init => {
            write.stored.spec.containers(kind).iter().map(|spec| &*spec.name).zip(0..).collect()
        }
        ContainerKind::Regular | ContainerKind::Ephemeral => BTreeMap::new(),
    };
    let stored = write.stored.status.containers(kind);
    let incoming = write.incoming.status.containers(kind);
    let order = |entries: &[Located<ContainerStatus>], index: Option<usize>| {
        let entry = entries.get(index?)?;
        Some((place_in_spec.get(&*entry.name).copied(), entry.name.to_string()))
    };
    dropped.sort_by_cached_key(|repair| order(stored, repair.restored_from));

    let path = format!("/status/{}", kind.status_field());
    if incoming.is_empty() {
        patch.add(&path, json!([]))?;
    }
    let mut passed = 0;
    for (inserted, repair) in dropped.into_iter().enumerate() {
        let place = order(stored, repair.restored_from);
        while passed < incoming.len() && order(incoming, Some(passed)) < place {
            passed += 1;
        }
        let index = passed + inserted;
        let entry = write.entry::<&RawValue>(
            &write.stored.status,
            kind,
            repair.restored_from.unwrap_or(usize::MAX),
        )?;
        patch.add(&format!("{path}/{index}"), entry)?;
        edit_entry(patch, write, repair, index)?;
    }
    Ok(())
}

struct Patch(Vec<u8>);

impl Patch {
    fn add(&mut self, path: &str, value: impl Serialize) -> Result<()> {
        self.push("add", path, Some(value))
    }

    fn replace(&mut self, path: &str, value: impl Serialize) -> Result<()> {
        self.push("replace", path, Some(value))
    }

    fn remove(&mut self, path: &str) -> Result<()> {
        self.push("remove", path, None::<()>)
    }

    /// Makes a field what it is in the stored pod, absence included.
    fn restore(&mut self, parent: &str, name: &str, stored: Field, sent: Field) -> Result<()> {
        if stored.map(RawValue::get) == sent.map(RawValue::get) {
            return Ok(());
        }
        let path = format!("{parent}/{name}");
        match stored {
            Some(value) => self.add(&path, value),
            None => self.remove(&path),
        }
    }

    /// The same for a string, which Go leaves out when it is empty.
    fn restore_text(&mut self, path: &str, stored: &str, sent: &str) -> Result<()> {
        match stored {
            _ if stored == sent => Ok(()),
            "" => self.remove(path),
            _ => self.add(path, stored),
        }
    }

    fn push(&mut self, op: &str, path: &str, value: Option<impl Serialize>) -> Result<()> {
        #[derive(Serialize)]
        struct Operation<'a, T> {
            op: &'a str,
            path: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            value: Option<T>,
        }
        self.0.push(if self.0.is_empty() { b'[' } else { b',' });
        serde_json::to_writer(&mut self.0, &Operation { op, path, value })
    }

    fn finish(mut self) -> Vec<u8> {
        self.0.extend_from_slice(if self.0.is_empty() { b"[]" } else { b"]" });
        self.0
    }
}
