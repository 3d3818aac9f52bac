//! Reads exits at a node's container runtime, and states those that the kubelet may lose.
//!
//! The witness only gives evidence. What that means for a pod's status, the guard's rules decide.

mod container;
mod decode;
mod metrics;
mod observer;
mod polls;
mod proto;
mod reporter;
mod runtime;
mod runtime_exit;
mod socket;
mod tracker;

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use metrics::{Loss, Metrics};
use parking_lot::Mutex;
use polls::Polls;
use prometheus_client::registry::Registry;
use reporter::Reporter;
use runtime::Runtime;
use runtime_exit::RuntimeExit;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracker::{Outcome, Tracker};

use crate::{
    pod::Exit,
    service::{ApiServer, admin::Readiness},
    text::one_line,
};

/// Exits that are being followed.
const QUEUE_LIMIT: usize = 2048;
/// How long evidence gets to be written when the witness stops.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// The flags of `witness`, which describe them.
pub struct Settings {
    pub host_root: PathBuf,
    pub runtime_endpoint: Option<String>,
    pub node_name: String,
    pub always_poll: bool,
    pub poll_interval: Duration,
}

/// The agent of one node.
pub struct Witness {
    settings: Settings,
    reporter: Arc<Reporter>,
    reports: TaskTracker,
    /// Tells a report, by its container's ID, that the runtime has removed that.
    removals: Mutex<HashMap<String, CancellationToken>>,
    /// Why the runtime cannot be read, while it cannot.
    failure: Mutex<Option<String>>,
}

impl Witness {
    pub fn new(api: ApiServer, settings: Settings, registry: &mut Registry) -> Self {
        let reporter = Reporter::new(api, settings.node_name.clone(), Metrics::new(registry)).into();
        Self {
            settings,
            reporter,
            reports: TaskTracker::new(),
            removals: Mutex::default(),
            failure: Mutex::new(Some("still connecting".to_owned())),
        }
    }

    pub fn readiness(&self) -> Readiness {
        match (self.failure.lock().clone(), self.reporter.failure.lock().clone()) {
            (Some(cause), _) => Readiness::Unready(cause),
            (None, Some(cause)) => Readiness::Degraded(format!("the API server refuses its calls: {cause}")),
            (None, None) => Readiness::Ready,
        }
    }

    pub async fn run(&self, stop: impl Future) {
        tokio::select! {
            _ = stop => {}
            () = self.stay_connected() => {}
        }
        self.reports.close();
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, self.reports.wait()).await;
    }

    async fn stay_connected(&self) {
        let mut tracker = Tracker::default();
        loop {
            if let Err(error) = self.follow(&mut tracker).await {
                self.reporter.metrics.connected.set(0);
                let cause = one_line(format_args!("{error:#}"), 512);
                if self.failure.lock().replace(cause.clone()).is_none_or(|before| before != cause) {
                    tracing::warn!(error = cause, "cannot read the container runtime");
                }
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn follow(&self, tracker: &mut Tracker) -> anyhow::Result<()> {
        let Settings { host_root, runtime_endpoint, always_poll, poll_interval, .. } = &self.settings;
        let runtime = Runtime::connect(host_root, runtime_endpoint.as_deref()).await?;
        let exits = runtime.exits_directory(host_root).filter(|_| !always_poll);
        let polls = (*always_poll || !runtime.is_containerd()).then(|| Polls::new(*poll_interval, exits));
        tracing::info!(
            runtime = runtime.name,
            version = runtime.version,
            socket = runtime.socket,
            polls = polls.is_some(),
            "connected"
        );
        *self.failure.lock() = None;
        self.reporter.metrics.connected.set(1);
        observer::follow(&runtime, polls, tracker, |outcome| self.take(outcome, &runtime)).await
    }

    fn take(&self, outcome: Outcome, runtime: &Runtime) {
        let metrics = &self.reporter.metrics;
        match outcome {
            Outcome::Exited(container) => {
                if let Some(found) = RuntimeExit::of(&runtime.name, *container) {
                    metrics.exits.inc();
                    self.report(found, runtime);
                }
            }
            Outcome::NotReal => {
                metrics.exits.inc();
                metrics.dropped(Loss::NotReal);
            }
            Outcome::Removed(id) => {
                if let Some(removal) = self.removals.lock().remove(&id) {
                    removal.cancel();
                }
            }
        }
    }

    fn report(&self, found: RuntimeExit, runtime: &Runtime) {
        if !Exit::from(&found.exit).is_real() {
            self.reporter.metrics.dropped(Loss::NotReal);
        } else if self.reports.len() >= QUEUE_LIMIT {
            self.reporter.dropped(&found, Loss::QueueFull);
        } else {
            let removal = CancellationToken::new();
            self.removals.lock().insert(found.id.clone(), removal.clone());
            self.reports.spawn(self.reporter.clone().report(found, runtime.clone(), removal));
        }
    }
}
