//! Reads saved pods, Events, records and the owners of pods, in the forms that `check` reads.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;

use super::Sink;
use crate::{
    ending::WatchEventType,
    pod::{Object, StoredPod},
    saved::{self, AuditEvent, Document},
    service::Resource,
    webhook::admission::{Review, Subject},
};

/// Bytes of pods that are held back until their Events have been read, which a file may list last.
const HELD_CAPACITY: usize = 32 << 20;

struct Reader<'a, S> {
    sink: &'a mut S,
    /// Pods by resource version, since a log may have the newest first, and then by their place in the input.
    held: BTreeMap<(u64, u64), (String, WatchEventType)>,
    count: u64,
    held_bytes: usize,
    capacity: usize,
}

/// Each input comes with its name, for errors. A watch holds back no pod.
pub fn read_files(
    inputs: impl IntoIterator<Item = (String, io::Result<impl Read>)>,
    sink: &mut impl Sink,
    is_watch: bool,
) -> anyhow::Result<()> {
    let capacity = if is_watch { 0 } else { HELD_CAPACITY };
    let mut reader = Reader { sink, held: BTreeMap::new(), count: 0, held_bytes: 0, capacity };
    for (name, input) in inputs {
        let mut is_empty = true;
        let read = input.and_then(|input| {
            saved::read(input, |record| {
                is_empty = false;
                let line = record.line;
                let taken = saved::open(record, |document| reader.take(document));
                let taken = taken.unwrap_or_else(|cause| Err(anyhow!(cause)));
                if let Err(error) = taken {
                    let sources = reader.sink.sources();
                    sources.has_damaged_input = true;
                    sources.warn(&format!("{name}: skipped the record at line {line}: {error}"));
                }
                Ok(())
            })
        });
        read.with_context(|| format!("cannot read {name}"))?;
        ensure!(!is_empty, "cannot read {name}: there is nothing in it");
    }
    Ok(reader.release(0)?)
}

impl<S: Sink> Reader<'_, S> {
    fn take(&mut self, document: Document) -> anyhow::Result<()> {
        let now = Timestamp::now();
        match document {
            Document::Pod { json, deleted } => self.hold(json, deleted)?,
            Document::Audit(event) => self.take_call(&event)?,
            Document::Review(json) => match Review::decode(json.as_bytes())?.subject {
                Subject::StatusWrite(write) => {
                    self.sink.take_pod(&write.stored, WatchEventType::Modified, now);
                    let mut written = StoredPod { status: write.incoming.status.view, ..write.stored };
                    written.metadata.managed_fields = write.incoming.metadata.managed_fields;
                    self.sink.glance_at(&written);
                    self.sink.take_pod(&written, WatchEventType::Modified, now);
                }
                Subject::Unreadable(cause) => return Err(anyhow!(cause)),
                Subject::Other => {}
            },
            Document::Other { kind, json } => {
                let is_custom = || serde_json::from_str::<Object>(json).is_ok_and(|it| it.is_custom());
                match Resource::of_kind(&kind) {
                    Some(resource @ (Resource::Events | Resource::PodExits)) => {
                        self.sink.take(resource, WatchEventType::Listed, json, now)?
                    }
                    // Volcano has a kind Job of its own.
                    _ if is_custom() => self.sink.take_custom(&kind, WatchEventType::Listed, json)?,
                    Some(resource) => self.sink.take(resource, WatchEventType::Listed, json, now)?,
                    // `kubectl get all` lists much else.
                    None => {}
                }
            }
            Document::OtherAudit | Document::Irrelevant => {}
        }
        Ok(())
    }

    fn take_call(&mut self, call: &AuditEvent) -> serde_json::Result<()> {
        self.sink.take_call(call);
        let (sources, pod) = (self.sink.sources(), call.resulting_pod());
        sources.has_pods_from_log |= pod.is_some();
        sources.lacks_responses |= pod.is_none() && call.writes_status();
        pod.map_or(Ok(()), |json| self.hold(json, false))
    }

    fn hold(&mut self, json: &str, deleted: bool) -> serde_json::Result<()> {
        let pod: StoredPod = serde_json::from_str(json)?;
        let metadata = &pod.metadata;
        self.sink.glance_at(&pod);
        if !self.sink.wants(&pod) {
            return Ok(());
        }
        let event_type =
            if deleted || metadata.is_gone() { WatchEventType::Deleted } else { WatchEventType::Modified };
        self.count += 1;
        self.held_bytes += json.len();
        self.held.insert(
            (metadata.resource_version.parse().unwrap_or(0), self.count),
            (json.to_owned(), event_type),
        );
        self.release(self.capacity)
    }

    /// Folds the oldest pods, until no more than this many bytes are held.
    fn release(&mut self, limit: usize) -> serde_json::Result<()> {
        while self.held_bytes > limit
            && let Some((_, (json, event_type))) = self.held.pop_first()
        {
            self.held_bytes -= json.len();
            self.sink.take(Resource::Pods, event_type, &json, Timestamp::now())?;
        }
        Ok(())
    }
}
