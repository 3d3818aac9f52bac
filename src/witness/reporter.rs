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
use tokio_util::sync::CancellationToken;

use super::{
    container::Owner,
    metrics::{Loss, Metrics},
    runtime::Runtime,
    runtime_exit::{Reported, RuntimeExit, Statement},
};
use crate::{
    api::evidence::{self, Evidence},
    pod::{ConditionType, StoredPod},
    service::{ApiServer, RateLimit, Resource, cluster::Error},
    text::{name_prefix, one_line},
};

/// The field manager, and the source of Events.
const NAME: &str = "pod-status-guard-witness";
/// When a live pod is read again until it shows the exit, in milliseconds after that exit.
///
/// A workflow engine deletes a pod as soon as it has finished. A read after that finds no pod, and
/// cannot tell this from a force deletion that lost the exit, so it costs a needless Event. Kubelets
/// from 1.27 write the exit about a second before the phase, and a read should fall between the two.
const READS_UNTIL_REPORTED: &[u64] = &[700, 1400, 2100, 2800, 3600, 4500, 6000, 8000, 10_000];
/// When a pod that has the evidence is read again, in case the exit has become the container's last.
const READS_AFTER_STATING: &[u64] = &[3000, 10_000, 40_000];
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
    /// The pod is live, and its kubelet still has time to report the exit.
    AwaitKubelet,
    /// The exit is stated, but not as the container's last.
    CheckAgain,
}

/// One exit that is being followed.
struct FollowedExit {
    found: RuntimeExit,
    runtime: Runtime,
    since: Instant,
    removal: CancellationToken,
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

    /// `removal` is cancelled when the runtime removes the container.
    pub async fn report(self: Arc<Self>, found: RuntimeExit, runtime: Runtime, removal: CancellationToken) {
        let since = Instant::now();
        let mut followed =
            FollowedExit { found, runtime, since, removal, is_removed: false, is_stated: false };
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(10))
            .with_jitter()
            .without_max_times()
            .build();
        loop {
            match self.step(&mut followed).await {
                Ok(Step::Done) => return,
                Ok(Step::AwaitKubelet) => {
                    let next = followed.next_of(READS_UNTIL_REPORTED);
                    followed.wait_until(next.unwrap_or_else(Instant::now)).await;
                }
                Ok(Step::CheckAgain) => {
                    let Some(next) = followed.next_of(READS_AFTER_STATING) else { return };
                    followed.wait_until(next).await;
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
            let RuntimeExit { owner: Owner { namespace, pod, .. }, exit, .. } = found;
            tracing::warn!(namespace, pod, container = exit.container, exit_code = exit.exit_code, %reason, "evidence was dropped");
        }
    }

    async fn step(&self, followed: &mut FollowedExit) -> Result<Step, Error> {
        let _turn = self.turns.acquire().await;
        let found = &followed.found;
        let path = format!("{}/{}", Resource::Pods.path(Some(&found.owner.namespace)), found.owner.pod);
        let json = match self.api.call(Method::GET, &path, Vec::new()).await {
            Err(error) if error.code() == Some(404) => None,
            answer => Some(answer?),
        };
        let pod = match json.as_deref().map(serde_json::from_slice::<StoredPod>) {
            Some(Ok(pod)) if pod.metadata.uid == &*found.owner.uid => pod,
            // A static pod's mirror has another UID, and the guard leaves it alone.
            Some(Ok(pod)) if pod.metadata.annotations.is_mirror => return Ok(Step::Done),
            Some(Err(_)) => return Ok(self.give_up(found, Loss::Unreadable)),
            _ if followed.is_stated => return Ok(Step::Done),
            _ => return self.create_event(found).await,
        };
        match found.reported_in(&pod) {
            Reported::Already => return Ok(Step::Done),
            Reported::NotYet if !followed.is_removed && followed.since.elapsed() < REPORTING_TIME => {
                return Ok(Step::AwaitKubelet);
            }
            Reported::NotYet | Reported::PerhapsNever => {}
        }
        let runs = followed.runtime.runs_of(&found.owner).await.ok();
        let (message, is_last) = match found.statement(&pod, runs.as_deref()) {
            Statement::Stated { message, is_last } => (message, is_last),
            Statement::Superseded => return Ok(Step::Done),
            Statement::Unreadable => return Ok(self.give_up(found, Loss::Unreadable)),
            Statement::TooLarge => return Ok(self.give_up(found, Loss::TooLarge)),
        };
        if let Some(message) = message {
            let condition = json!({"type": ConditionType::ExitWitnessed.name(), "status": "True", "reason": evidence::REASON, "message": message});
            // With the version, two containers' exits cannot overwrite each other.
            let patch = json!({"metadata": {"resourceVersion": *pod.metadata.resource_version}, "status": {"conditions": [condition]}});
            self.api
                .call(Method::PATCH, &format!("{path}/status?fieldManager={NAME}"), patch.to_string().into())
                .await?;
            self.written("condition");
        }
        followed.is_stated = true;
        Ok(if is_last { Step::Done } else { Step::CheckAgain })
    }

    async fn create_event(&self, found: &RuntimeExit) -> Result<Step, Error> {
        let now = self.api.now().strftime("%FT%TZ").to_string();
        let Owner { namespace, pod, uid, .. } = &found.owner;
        let event = json!({
            // The same after a restart, which then adds nothing.
            "metadata": {"name": format!("{}.{}", name_prefix(pod, 230), name_prefix(&found.id, 16))},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": pod, "uid": uid},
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
            .call(Method::POST, &Resource::Events.path(Some(namespace)), event.to_string().into())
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
    fn next_of(&self, reads: &[u64]) -> Option<Instant> {
        let mut times = reads.iter().map(|&delay| self.since + Duration::from_millis(delay));
        times.find(|time| *time > Instant::now())
    }

    /// The container's removal cuts one wait short.
    async fn wait_until(&mut self, time: Instant) {
        tokio::select! {
            () = self.removal.cancelled(), if !self.is_removed => self.is_removed = true,
            () = tokio::time::sleep_until(time) => {}
        }
    }
}
