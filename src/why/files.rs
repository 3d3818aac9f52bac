//! Reads saved pods, Events, records and the owners of pods, in the forms that `check` reads.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;

use super::{Observations, Target, target::WORKLOADS};
use crate::{
    ending::WatchEventType,
    pod::{Object, StoredPod},
    saved::{self, AuditEvent, Document},
    service::Resource,
    webhook::admission::{Review, Subject},
};

/// Bytes of pods that are held back until their Events have been read, which a file may list last.
const HELD_CAPACITY: usize = 32 << 20;

struct Reader<'a> {
    observations: &'a mut Observations,
    /// Pods by resource version, since a log may have the newest first, and then by their place in the input.
    held: BTreeMap<(u64, u64), (String, WatchEventType)>,
    count: u64,
    held_bytes: usize,
    has_pods_from_log: bool,
    /// An audit log has status writes without the pod that they left.
    lacks_responses: bool,
}

/// Reads every input into `observations`. Each input comes with its name, for errors.
pub fn read_files(
    inputs: impl IntoIterator<Item = (String, io::Result<impl Read>)>,
    observations: &mut Observations,
) -> anyhow::Result<()> {
    let mut reader = Reader {
        observations,
        held: BTreeMap::new(),
        count: 0,
        held_bytes: 0,
        has_pods_from_log: false,
        lacks_responses: false,
    };
    for (name, input) in inputs {
        let mut is_empty = true;
        let read = input.and_then(|input| {
            saved::read(input, |record| {
                is_empty = false;
                let line = record.line;
                let taken = saved::open(record, |document| reader.take(document));
                let taken = taken.unwrap_or_else(|cause| Err(anyhow!(cause)));
                if let Err(error) = taken {
                    reader.observations.scope.sources.has_damaged_input = true;
                    reader
                        .observations
                        .scope
                        .sources
                        .warn(&format!("{name}: skipped the record at line {line}: {error}"));
                }
                Ok(())
            })
        });
        read.with_context(|| format!("cannot read {name}"))?;
        ensure!(!is_empty, "cannot read {name}: there is nothing in it");
    }
    reader.release(0)?;
    let scope = &mut reader.observations.scope;
    // A log with no pod in it, given beside the pod or its record, is only there to name the deleter.
    if reader.lacks_responses && (reader.has_pods_from_log || scope.pods.summaries().next().is_none()) {
        scope.sources.warn("the audit log has status writes without their response, which are left out");
    }
    Ok(())
}

impl Reader<'_> {
    fn take(&mut self, document: Document) -> anyhow::Result<()> {
        let now = Timestamp::now();
        match document {
            Document::Pod { json, deleted } => self.hold(json, deleted)?,
            Document::Audit(event) => self.take_call(&event)?,
            Document::Review(json) => match Review::decode(json.as_bytes())?.subject {
                Subject::StatusWrite(write) => {
                    self.observations.take_pod(&write.stored, WatchEventType::Modified, now);
                    let mut written = StoredPod { status: write.incoming.status.view, ..write.stored };
                    written.metadata.managed_fields = write.incoming.metadata.managed_fields;
                    self.observations.take_pod(&written, WatchEventType::Modified, now);
                }
                Subject::Unreadable(cause) => return Err(anyhow!(cause)),
                Subject::Other => {}
            },
            Document::Other { kind, json } => {
                self.note_namesake(&kind, json);
                let resource = match &*kind {
                    "Event" => Resource::Events,
                    "Job" => Resource::Jobs,
                    "PodExit" => Resource::PodExits,
                    "CronJob" => Resource::CronJobs,
                    "Deployment" => Resource::Deployments,
                    "ReplicaSet" => Resource::ReplicaSets,
                    "Node" => Resource::Nodes,
                    // `kubectl get all` lists much else.
                    _ => return Ok(()),
                };
                self.observations.take(resource, WatchEventType::Listed, json, now)?;
            }
            Document::OtherAudit | Document::Irrelevant => {}
        }
        Ok(())
    }

    fn take_call(&mut self, call: &AuditEvent) -> serde_json::Result<()> {
        let scope = &mut self.observations.scope;
        if scope.question.covers_namespace(&call.object_ref.namespace) {
            scope.pods.audit_log.observe(call);
        }
        match call.resulting_pod() {
            Some(json) => {
                self.has_pods_from_log = true;
                self.hold(json, false)
            }
            None => {
                self.lacks_responses |= call.writes_status();
                Ok(())
            }
        }
    }

    /// Notes a workload that has the name of the pod that is asked about.
    fn note_namesake(&mut self, kind: &str, json: &str) {
        if let Target::Pod(name) = &self.observations.scope.question.target
            && let Some((.., names)) = WORKLOADS.iter().find(|(workload, ..)| *workload == kind)
            && serde_json::from_str::<Object>(json).is_ok_and(|object| object.metadata.name == &**name)
        {
            self.observations.scope.sources.namesakes.insert(names[0]);
        }
    }

    fn hold(&mut self, json: &str, deleted: bool) -> serde_json::Result<()> {
        let pod: StoredPod = serde_json::from_str(json)?;
        let metadata = &pod.metadata;
        if !self.observations.scope.question.may_cover(&pod) {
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
        self.release(if self.observations.scope.question.is_watch { 0 } else { HELD_CAPACITY })
    }

    /// Folds the oldest pods, until no more than this many bytes are held.
    fn release(&mut self, limit: usize) -> serde_json::Result<()> {
        while self.held_bytes > limit
            && let Some((_, (json, event_type))) = self.held.pop_first()
        {
            self.held_bytes -= json.len();
            self.observations.take(Resource::Pods, event_type, &json, Timestamp::now())?;
        }
        Ok(())
    }
}
