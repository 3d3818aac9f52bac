//! Reads saved pods, Events, Jobs and records, in the forms that `check` reads.

use std::{
    collections::VecDeque,
    io::{self, Read},
};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;

use super::Findings;
use crate::{
    ending::Presence,
    pod::StoredPod,
    saved::{self, Document, Record},
    service::Resource,
    webhook::admission::{Review, Subject},
};

/// Bytes of pods that are held back until their Events have been read, which a file may list last.
const HELD_CAPACITY: usize = 32 << 20;

struct Reader<'a> {
    findings: &'a mut Findings,
    held: VecDeque<(String, Presence)>,
    held_bytes: usize,
}

/// Each input comes with its name. A damaged record is an error, since it may be the one that matters.
pub fn read_files(
    inputs: impl IntoIterator<Item = (String, io::Result<impl Read>)>,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let mut reader = Reader { findings, held: VecDeque::new(), held_bytes: 0 };
    for (name, input) in inputs {
        let mut is_empty = true;
        let read = input.and_then(|input| {
            saved::read(input, |Record { line, json, .. }| {
                is_empty = false;
                let taken = json.map_err(|cause| anyhow!(cause)).and_then(|json| reader.take(&json));
                taken.map_err(|error| io::Error::other(format!("the record at line {line}: {error}")))
            })
        });
        read.with_context(|| format!("cannot read {name}"))?;
        ensure!(!is_empty, "cannot read {name}: there is nothing in it");
    }
    Ok(reader.release(0)?)
}

impl Reader<'_> {
    fn take(&mut self, json: &[u8]) -> anyhow::Result<()> {
        let json = str::from_utf8(json).context("it is not UTF-8 or UTF-16")?;
        let now = Timestamp::now();
        match Document::detect(json).map_err(|cause| anyhow!(cause))? {
            Document::Pod(sighting) => {
                let pod: StoredPod = serde_json::from_str(sighting.pod)?;
                if self.findings.question.may_cover(&pod.metadata) {
                    let is_gone = sighting.deleted || pod.metadata.is_gone();
                    self.held_bytes += sighting.pod.len();
                    self.held.push_back((
                        sighting.pod.to_owned(),
                        if is_gone { Presence::Removed } else { Presence::Changed },
                    ));
                    self.release(if self.findings.is_announcing() { 0 } else { HELD_CAPACITY })?;
                }
            }
            Document::Review => match Review::decode(json.as_bytes())?.subject {
                Subject::StatusWrite(write) => {
                    self.findings.take_pod(&write.stored, Presence::Changed, now);
                    self.findings.take_pod(
                        &StoredPod { status: write.incoming.status, ..write.stored },
                        Presence::Changed,
                        now,
                    );
                }
                Subject::Unreadable(cause) => return Err(anyhow!(cause)),
                Subject::Other => {}
            },
            Document::Other { kind, json } => match &*kind {
                "Event" => self.findings.take(Resource::Events, Presence::Listed, json, now)?,
                "Job" => self.findings.take(Resource::Jobs, Presence::Listed, json, now)?,
                "PodExit" => self.findings.take(Resource::PodExits, Presence::Listed, json, now)?,
                // `kubectl get all` lists much else.
                _ => {}
            },
            Document::AuditWithoutBody => {
                self.findings.add_caveat("the audit log has status writes without their response".to_owned())
            }
            Document::Irrelevant => {}
        }
        Ok(())
    }

    /// Folds the oldest pods, until no more than this many bytes are held.
    fn release(&mut self, limit: usize) -> serde_json::Result<()> {
        while self.held_bytes > limit
            && let Some((json, presence)) = self.held.pop_front()
        {
            self.held_bytes -= json.len();
            self.findings.take(Resource::Pods, presence, &json, Timestamp::now())?;
        }
        Ok(())
    }
}
