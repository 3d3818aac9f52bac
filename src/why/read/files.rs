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
    pod::{ContainerKind, Object, StoredPod},
    saved::{self, Document, Entry, SavedPod},
    service::Resource,
    webhook::admission::{Review, Subject},
};

/// The least that a pod counts as against [`HELD_CAPACITY`], for each of its containers and twice for itself.
const HELD_COST: usize = 1024;
/// Bytes of pods that are held back until their Events have been read, which a file may list last.
const HELD_CAPACITY: usize = 32 << 20;

struct Reader<'a, S: Sink> {
    sink: &'a mut S,
    /// Pods by resource version, since a log may have the newest first, and then by their place in the input.
    /// Each has its size.
    held: BTreeMap<(u64, u64), (S::Pod, usize)>,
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
            saved::read(input, |Entry { line, document, .. }| {
                is_empty = false;
                let taken =
                    document.map_err(|cause| anyhow!(cause)).and_then(|document| reader.take(document));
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
    reader.release(0);
    Ok(())
}

impl<S: Sink> Reader<'_, S> {
    fn take(&mut self, document: Document) -> anyhow::Result<()> {
        let now = Timestamp::now();
        match document {
            Document::Pod { pod, deleted } => self.hold(&pod?, deleted, now),
            Document::Audit(call, pod) => {
                self.sink.take_call(&call);
                let sources = self.sink.sources();
                sources.has_pods_from_log |= pod.is_some();
                sources.lacks_responses |= pod.is_none() && call.writes_status();
                if let Some(pod) = pod {
                    self.hold(&pod?, false, now);
                }
            }
            Document::Review(json) => match Review::decode(json.as_bytes())?.subject {
                Subject::StatusWrite(write) => {
                    self.take_from_review(&write.stored, now);
                    let mut written = StoredPod { status: write.incoming.status.view, ..write.stored };
                    written.metadata.managed_fields = write.incoming.metadata.managed_fields;
                    self.sink.glance_at(&written);
                    self.take_from_review(&written, now);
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

    fn take_from_review(&mut self, pod: &StoredPod, now: Timestamp) {
        if let Some(pod) = self.sink.read_pod(pod, None, WatchEventType::Modified, now) {
            self.sink.take_pod(pod);
        }
    }

    fn hold(&mut self, SavedPod { json, view }: &SavedPod, deleted: bool, now: Timestamp) {
        self.sink.glance_at(view);
        let how = if deleted || view.metadata.is_gone() {
            WatchEventType::Deleted
        } else {
            WatchEventType::Modified
        };
        let Some(pod) = self.sink.read_pod(view, Some(json), how, now) else { return };
        let containers: usize =
            ContainerKind::ALL.into_iter().map(|kind| view.spec.containers(kind).len()).sum();
        let size = json.len().max(HELD_COST * (containers + 2));
        self.count += 1;
        self.held_bytes += size;
        self.held.insert((view.metadata.resource_version.parse().unwrap_or(0), self.count), (pod, size));
        self.release(self.capacity);
    }

    /// Folds the oldest pods, until no more than this many bytes are held.
    fn release(&mut self, limit: usize) {
        while self.held_bytes > limit
            && let Some((_, (pod, size))) = self.held.pop_first()
        {
            self.held_bytes -= size;
            self.sink.take_pod(pod);
        }
    }
}
