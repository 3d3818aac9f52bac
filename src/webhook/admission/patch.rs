//! Turns repairs into a JSON Patch.
//!
//! A patch that does not apply fails the write even under `failurePolicy: Ignore`. So `add`, which
//! also overwrites, is used for every field, and `remove` only for what is known to be there.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Result, json, value::RawValue};

use super::{
    StatusWrite,
    verbatim::{self, Field, Run},
};
use crate::{
    api::{INFERRED_MESSAGE, NEVER_REPORTED_MESSAGE, corrections},
    pod::{ConditionType, ContainerKind, ContainerStatus, Located},
    rules::{Finding, NewExit, Position, Repair},
};

/// The patch that makes these repairs, and sets the annotation if there is a new value for it.
pub fn build(write: &StatusWrite, repaired: &[&Finding], annotation: Option<&str>) -> Result<Vec<u8>> {
    let (stored, incoming) = (&write.stored.status, &write.incoming.status);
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
    restore_conditions(&mut patch, write, repairs())?;
    // Edits go by the incoming index, so they come before any entry is inserted.
    for repair in repairs() {
        edit_entry(&mut patch, write, repair)?;
    }
    for kind in ContainerKind::ALL {
        let dropped = repairs().filter_map(|repair| match repair {
            Repair::StoredEntry(of, index) if of == kind => Some(index),
            _ => None,
        });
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

fn restore_conditions<'a>(
    patch: &mut Patch,
    write: &StatusWrite,
    repairs: impl Iterator<Item = Repair<'a>>,
) -> Result<()> {
    let (mut restore_erased, mut restored) = (false, Vec::<ConditionType>::new());
    for repair in repairs {
        match repair {
            Repair::ErasedConditions => restore_erased = true,
            Repair::StoredCondition(kind) => restored.push(kind),
            _ => {}
        }
    }
    if !restore_erased && restored.is_empty() {
        return Ok(());
    }
    let is_restored = |name: &str| restored.iter().any(|kind| kind.name() == name);
    let (stored, incoming) = (&write.stored.status.conditions, &write.incoming.status.conditions);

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
        .collect::<Result<Vec<&RawValue>>>()?;
    if incoming.is_empty() && !erased.is_empty() {
        return patch.add("/status/conditions", erased);
    }
    erased.into_iter().try_for_each(|condition| patch.add("/status/conditions/-", condition))
}

fn edit_entry(patch: &mut Patch, write: &StatusWrite, repair: Repair) -> Result<()> {
    let stored_run = |kind, index| write.entry::<Run>(&write.stored.status, kind, index);
    let sent_run = |kind, index| write.entry::<Run>(&write.incoming.status, kind, index);
    let path = |kind: ContainerKind, index| format!("/status/{}/{index}", kind.status_field());
    match repair {
        Repair::StoredRun(Position { kind, stored, incoming }) => {
            let path = path(kind, incoming);
            let (stored, sent) = (stored_run(kind, stored)?, sent_run(kind, incoming)?);
            (stored.fields().into_iter().zip(sent.fields()))
                .try_for_each(|((name, stored), (_, sent))| patch.restore(&path, name, stored, sent))
        }
        Repair::StoredMessage(Position { kind, stored, incoming }) => {
            let path = path(kind, incoming) + "/state/terminated";
            let (stored, sent) = (stored_run(kind, stored)?, sent_run(kind, incoming)?);
            patch.restore(&path, "message", stored.exit_message()?, sent.exit_message()?)
        }
        Repair::Message(kind, index, message) => {
            patch.add(&(path(kind, index) + "/state/terminated/message"), message)
        }
        Repair::State(kind, index, exit) => {
            let path = path(kind, index) + "/state";
            let made = |reason, message, started_at| MadeExit {
                exit_code: exit.code(),
                reason,
                message,
                started_at,
                finished_at: None,
                container_id: "",
            };
            match exit {
                NewExit::Later(_) => patch
                    .add(&path, State { terminated: verbatim::exit_in(sent_run(kind, index)?.last_state)? }),
                NewExit::Witnessed(exit) => {
                    let (finished_at, container_id) = (exit.finished_at, &*exit.container_id);
                    let terminated = MadeExit {
                        finished_at,
                        container_id,
                        ..made(&exit.reason, &exit.message, exit.started_at)
                    };
                    patch.add(&path, State { terminated })
                }
                NewExit::Inferred { started_at } => {
                    patch.add(&path, State { terminated: made("Completed", INFERRED_MESSAGE, started_at) })
                }
                NewExit::Unknown { started_at } => patch.add(
                    &path,
                    State { terminated: made("ContainerStatusUnknown", NEVER_REPORTED_MESSAGE, started_at) },
                ),
            }
        }
        _ => Ok(()),
    }
}

#[derive(Serialize)]
struct State<Exit> {
    terminated: Exit,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MadeExit<'a> {
    exit_code: i32,
    #[serde(skip_serializing_if = "str::is_empty")]
    reason: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finished_at: Option<Timestamp>,
    #[serde(rename = "containerID", skip_serializing_if = "str::is_empty")]
    container_id: &'a str,
}

/// Puts entries back in the kubelet's order: init containers as in the spec, others by name.
fn restore_entries(
    patch: &mut Patch,
    write: &StatusWrite,
    kind: ContainerKind,
    mut dropped: Vec<usize>,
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
    let (stored, incoming) = (write.stored.status.containers(kind), write.incoming.status.containers(kind));
    let order = |entries: &[Located<ContainerStatus>], index: usize| {
        entries.get(index).map(|entry| (place_in_spec.get(&*entry.name).copied(), entry.name.to_string()))
    };
    dropped.sort_by_cached_key(|&index| order(stored, index));

    let path = format!("/status/{}", kind.status_field());
    let stored_entry = |index| write.entry::<&RawValue>(&write.stored.status, kind, index);
    if incoming.is_empty() {
        let entries = dropped.into_iter().map(stored_entry);
        return patch.add(&path, entries.collect::<Result<Vec<_>>>()?);
    }
    let mut passed = 0;
    for (inserted, index) in dropped.into_iter().enumerate() {
        let place = order(stored, index);
        while passed < incoming.len() && order(incoming, passed) < place {
            passed += 1;
        }
        patch.add(&format!("{path}/{}", passed + inserted), stored_entry(index)?)?;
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
