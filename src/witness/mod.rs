//! Reads exits at a node's container runtime, and states those that the kubelet may lose.
//!
//! The witness only gives evidence. What that means for a pod's status, the guard's rules decide.

mod metrics;
mod observer;
mod proto;
mod reporter;
mod runtime;
mod runtime_exit;

use std::{sync::Arc, time::Duration};

use metrics::{Loss, Metrics};
use observer::{Found, Observer};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use reporter::Reporter;
use runtime::Runtime;
use tokio_util::task::TaskTracker;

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
        let mut observer = Observer::default();
        loop {
            if let Err(error) = self.follow(&mut observer).await {
                self.reporter.metrics.connected.set(0);
                let cause = one_line(format_args!("{error:#}"), 512);
                if self.failure.lock().replace(cause.clone()).is_none_or(|before| before != cause) {
                    tracing::warn!(error = cause, "cannot read the container runtime");
                }
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn follow(&self, observer: &mut Observer) -> anyhow::Result<()> {
        let runtime = Runtime::connect(self.settings.runtime_endpoint.as_deref()).await?;
        let poll = (self.settings.always_poll || runtime.name != "containerd")
            .then_some(self.settings.poll_interval);
        tracing::info!(
            runtime = runtime.name,
            version = runtime.version,
            socket = runtime.socket,
            polls = poll.is_some(),
            "connected"
        );
        *self.failure.lock() = None;
        let metrics = &self.reporter.metrics;
        metrics.connected.set(1);
        let mut take = |found| {
            metrics.exits.inc();
            match found {
                Found::MadeUp => metrics.dropped(Loss::NotReal),
                Found::Exit(found) if !Exit::from(&found.exit).is_real() => metrics.dropped(Loss::NotReal),
                Found::Exit(found) if self.reports.len() >= QUEUE_LIMIT => {
                    self.reporter.dropped(&found, Loss::QueueFull)
                }
                Found::Exit(found) => {
                    drop(self.reports.spawn(self.reporter.clone().report(*found, runtime.clone())))
                }
            }
        };
        observer.follow(&runtime, poll, &mut take).await
    }
}
