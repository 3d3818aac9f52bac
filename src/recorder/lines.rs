//! The JSON lines on standard output. A thread of their own writes them, since a pipe can be full.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use serde::Serialize;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::JoinHandle,
};

use crate::{
    api::{Certainty, ContainerRun, PodIdentity, Role, Workload},
    ending::{Termination, Update},
};

/// Bytes of lines that wait for a slow reader.
const CAPACITY: usize = 16 << 20;

pub struct Lines {
    sender: mpsc::UnboundedSender<(Arc<[u8]>, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    writer: JoinHandle<io::Result<()>>,
}

impl Lines {
    pub fn start() -> Self {
        let (sender, mut receiver) = mpsc::unbounded_channel::<(Arc<[u8]>, _)>();
        let writer = tokio::task::spawn_blocking(move || {
            // One write for each line, so that no reader sees half of one.
            std::iter::from_fn(|| receiver.blocking_recv())
                .try_for_each(|(line, _room)| io::stdout().write_all(&[&line, &b"\n"[..]].concat()))
        });
        Self { sender, room: Arc::new(Semaphore::new(CAPACITY)), writer }
    }

    /// Never waits. Returns whether there was room.
    pub fn print(&self, line: Arc<[u8]>) -> bool {
        let room = self.room.clone().try_acquire_many_owned(line.len() as u32);
        room.is_ok_and(|room| self.sender.send((line, room)).is_ok())
    }

    /// Resolves only if a line could not be written.
    pub async fn failure(&mut self) -> io::Error {
        let result = (&mut self.writer).await.unwrap_or_else(|error| Err(error.into()));
        result.err().unwrap_or_else(|| io::ErrorKind::BrokenPipe.into())
    }

    /// Returns whether every line was written in time.
    pub async fn drain(self, limit: Duration) -> bool {
        drop(self.sender);
        matches!(tokio::time::timeout(limit, self.writer).await, Ok(Ok(Ok(()))))
    }
}

/// A record's line. Most containers run once, and their `runs` would say the same again.
pub fn record(update: &Update) -> Arc<[u8]> {
    let mut record = update.ending.record().clone();
    for container in &mut record.spec.containers {
        if container.exit == Certainty::Real && container.restart_count == 0 && container.runs.len() == 1 {
            container.runs.clear();
        }
    }
    serde_json::to_vec(&record).unwrap_or_default().into()
}

/// A line of `--every-exit`. It is public interface.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TerminationLine<'a> {
    kind: &'static str,
    namespace: &'a str,
    pod: &'a PodIdentity,
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<&'a Workload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'a str>,
    container: &'a str,
    role: Role,
    #[serde(flatten)]
    run: Option<&'a ContainerRun>,
    count: u32,
}

pub fn termination(update: &Update, termination: &Termination) -> Arc<[u8]> {
    let spec = update.ending.spec();
    let line = TerminationLine {
        kind: "ContainerExit",
        namespace: update.key.namespace(),
        pod: &spec.pod,
        workload: spec.workload.as_ref(),
        node: spec.node.as_deref(),
        container: &termination.container,
        role: termination.role,
        run: termination.run.as_ref(),
        count: termination.count,
    };
    serde_json::to_vec(&line).unwrap_or_default().into()
}
