//! Follows one exit until its pod's status has it, and states it as evidence if that does not happen.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use hyper::Method;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use super::{
    metrics::{Loss, Metrics},
    proto::ContainerFilter,
    runtime::Runtime,
    runtime_exit::{CONTAINER_LABEL, POD_UID_LABEL, Reported, RuntimeExit},
};
use crate::{
    api::evidence::{self, Evidence, WitnessedExit},
    pod::{ConditionType, StoredPod},
    service::{ApiServer, RateLimit, Resource, cluster::Error},
    text::{name_prefix, one_line},
};

/// The field manager, and the source of Events.
const NAME: &str = "pod-status-guard-witness";
/// When the pod is read again, in seconds after the exit.
const CHECKS: [u64; 3] = [3, 10, 40];
/// A busy kubelet takes this long to report a healthy exit.
const REPORTING_TIME: Duration = Duration::from_secs(10);
/// For how long an API server that is down, or refuses, is tried again.
const RETRY_FOR: Duration = Duration::from_secs(300);
/// All witnesses share one flow in the API server's priority and fairness.
const CALLS_AT_ONCE: usize = 4;

pub struct Reporter {
    api: ApiServer,
    node: String,
    pub metrics: Metrics,
    /// Why the latest evidence was not written, until some is.
    pub failure: Mutex<Option<String>>,
    turns: Semaphore,
    complaints: RateLimit,
}

enum Step {
    Done,
    CheckAgain,
}

/// One exit that is being followed.
struct FollowedExit {
    found: RuntimeExit,
    runtime: Runtime,
    since: Instant,
    /// The runtime has removed the container, so a kubelet that has not read its exit never will.
    is_removed: bool,
    is_stated: bool,
}

impl Reporter {
    pub fn new(api: ApiServer, node: String, metrics: Metrics) -> Self {
        let complaints = RateLimit::new(10, Duration::from_secs(60));
        Self {
            api,
            node,
            metrics,
            failure: Mutex::default(),
            turns: Semaphore::new(CALLS_AT_ONCE),
            complaints,
        }
    }

    pub async fn report(self: Arc<Self>, found: RuntimeExit, runtime: Runtime) {
        let mut followed =
            FollowedExit { found, runtime, since: Instant::now(), is_removed: false, is_stated: false };
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(10))
            .with_jitter()
            .without_max_times()
            .build();
        loop {
            match self.step(&mut followed).await {
                Ok(Step::Done) => return,
                Ok(Step::CheckAgain) => {
                    let mut checks =
                        CHECKS.into_iter().map(|seconds| followed.since + Duration::from_secs(seconds));
                    let Some(next) = checks.find(|check| *check > Instant::now()) else { return };
                    let _ = tokio::time::timeout_at(next, followed.removal()).await;
                }
                Err(error) if error.says("because it is being terminated") => {
                    return self.dropped(&followed.found, Loss::NamespaceDeleted);
                }
                Err(_) if followed.since.elapsed() > RETRY_FOR => {
                    return self.dropped(&followed.found, Loss::Refused);
                }
                // The kubelet wrote first, or has just deleted the pod.
                Err(error) if error.is_conflict() || error.says("pods \"") && error.code() == Some(404) => {
                    sleep(Duration::from_millis(10)).await
                }
                Err(error) => {
                    self.metrics.api_errors.inc();
                    let cause = one_line(&error, 512);
                    if self.complaints.take(std::time::Instant::now()) {
                        tracing::warn!(error = cause, "a call to the API server failed");
                    }
                    // An outage is over by the time that anyone can ask.
                    *self.failure.lock() = matches!(error.code(), Some(400..429)).then_some(cause);
                    sleep(error.retry_after().or(pauses.next()).unwrap_or_default()).await;
                }
            }
        }
    }

    pub fn dropped(&self, found: &RuntimeExit, reason: Loss) {
        self.metrics.dropped(reason);
        if self.complaints.take(std::time::Instant::now()) {
            let RuntimeExit { namespace, pod, exit, .. } = found;
            tracing::warn!(namespace, pod, container = exit.container, exit_code = exit.exit_code, %reason, "evidence was dropped");
        }
    }

    async fn step(&self, followed: &mut FollowedExit) -> Result<Step, Error> {
        let _turn = self.turns.acquire().await;
        let found = &followed.found;
        let path = format!("{}/{}", Resource::Pods.path(Some(&found.namespace)), found.pod);
        let json = match self.api.call(Method::GET, &path, Vec::new()).await {
            Err(error) if error.code() == Some(404) => None,
            answer => Some(answer?),
        };
        let pod = match json.as_deref().map(serde_json::from_slice::<StoredPod>) {
            Some(Ok(pod)) if pod.metadata.uid == &*found.uid => pod,
            // A static pod's mirror has another UID, and the guard leaves it alone.
            Some(Ok(pod)) if pod.metadata.annotations.is_mirror => return Ok(Step::Done),
            Some(Err(_)) => return Ok(self.give_up(found, Loss::Unreadable)),
            _ if followed.is_stated => return Ok(Step::Done),
            _ => return self.create_event(found).await,
        };
        match found.reported_in(&pod) {
            Reported::Already => return Ok(Step::Done),
            Reported::NotYet if !followed.is_removed && followed.since.elapsed() < REPORTING_TIME => {
                return Ok(Step::CheckAgain);
            }
            Reported::NotYet | Reported::PerhapsNever => {}
        }
        let stored = pod.status.evidence_message();
        // What cannot be read may be a newer release's.
        let Some(evidence) = stored.map_or(Some(Evidence::default()), Evidence::parse) else {
            return Ok(self.give_up(found, Loss::Unreadable));
        };
        let known = evidence.exits.iter().find(|known| known.container == found.exit.container);
        let is_latest = followed.is_latest_run().await;
        let is_ending = pod.metadata.is_deleting() || pod.status.is_finished();
        if is_latest == Some(false) || known.is_some_and(|known| known.finished_at > found.exit.finished_at) {
            return Ok(Step::Done);
        }
        let exit = WitnessedExit { last: is_ending && is_latest == Some(true), ..found.exit.clone() };
        let step = if exit.last { Step::Done } else { Step::CheckAgain };
        if known.is_none_or(|known| known.container_id != exit.container_id || (exit.last && !known.last)) {
            let Some(message) = evidence.with(exit) else {
                return Ok(self.give_up(found, Loss::TooLarge));
            };
            let condition = json!({"type": ConditionType::ExitWitnessed.name(), "status": "True", "reason": evidence::REASON, "message": message});
            // With the version, two containers' exits cannot overwrite each other.
            let patch = json!({"metadata": {"resourceVersion": *pod.metadata.resource_version}, "status": {"conditions": [condition]}});
            self.api
                .call(Method::PATCH, &format!("{path}/status?fieldManager={NAME}"), patch.to_string().into())
                .await?;
            self.written("condition");
        }
        followed.is_stated = true;
        Ok(step)
    }

    async fn create_event(&self, found: &RuntimeExit) -> Result<Step, Error> {
        let now = self.api.now().strftime("%FT%TZ").to_string();
        let event = json!({
            // The same after a restart, which then adds nothing.
            "metadata": {"name": format!("{}.{}", name_prefix(&found.pod, 230), name_prefix(&found.id, 16))},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": found.namespace, "name": found.pod, "uid": found.uid},
            "type": "Normal",
            "reason": evidence::REASON,
            "message": Evidence::default().with(found.exit.clone()),
            "source": {"component": NAME, "host": self.node},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        match self
            .api
            .call(Method::POST, &Resource::Events.path(Some(&found.namespace)), event.to_string().into())
            .await
        {
            Ok(_) => self.written("event"),
            Err(error) if error.code() == Some(404) => self.dropped(found, Loss::NamespaceDeleted),
            Err(error) if !error.is_conflict() => return Err(error),
            Err(_) => {}
        }
        Ok(Step::Done)
    }

    fn written(&self, form: &'static str) {
        self.metrics.written.get_or_create(&[("form", form)]).inc();
        *self.failure.lock() = None;
    }

    fn give_up(&self, found: &RuntimeExit, reason: Loss) -> Step {
        self.dropped(found, reason);
        Step::Done
    }
}

impl FollowedExit {
    /// Resolves once, when the runtime has removed the container.
    async fn removal(&mut self) {
        while self.is_removed || !matches!(self.runtime.status(&self.found.id).await, Ok(None)) {
            sleep(Duration::from_millis(100)).await;
        }
        self.is_removed = true;
    }

    /// `None` if the runtime does not say.
    async fn is_latest_run(&self) -> Option<bool> {
        let labels = [(POD_UID_LABEL, &self.found.uid), (CONTAINER_LABEL, &self.found.exit.container)];
        let label_selector = labels.map(|(key, value)| (key.to_owned(), value.clone())).into();
        let runs = self.runtime.containers(ContainerFilter { label_selector, state: None }).await.ok()?;
        Some(runs.iter().all(|run| run.id == self.found.id || run.created_at < self.found.created_at))
    }
}
