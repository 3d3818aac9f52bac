//! Events on the pod. The request path only queues them.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{Api, Client, api::ObjectMeta};
use prometheus_client::metrics::counter::Counter;
use tokio::{sync::mpsc, time::MissedTickBehavior};

use super::{Metrics, admission::StatusWrite};
use crate::{
    api,
    policy::{Action, Verdict},
    service::{RateLimit, cluster},
    text::{name_prefix, one_line},
};

const QUEUE_LENGTH: usize = 500;
/// Ten Events a second at most.
const PAUSE: Duration = Duration::from_millis(100);
const MESSAGE_LIMIT: usize = 1024;

pub struct Events {
    queue: mpsc::Sender<Box<Event>>,
    queue_full: Counter,
}

impl Events {
    pub fn start(client: Client, metrics: &Metrics) -> Self {
        let dropped = |reason| metrics.events_dropped.get_or_create_owned(&[("reason", reason)]);
        let (queue, queued) = mpsc::channel(QUEUE_LENGTH);
        tokio::spawn(publish(client, queued, dropped("api_error")));
        Self { queue, queue_full: dropped("queue_full") }
    }

    /// One Event for a review. `key` is the same in every replica, so the API server keeps one.
    pub fn queue(&self, write: &StatusWrite, verdicts: &[&Verdict], key: u64) {
        let reason = match verdicts.iter().map(|verdict| verdict.action).min() {
            // The backstop denies what is deferred before `/validate` can see it.
            Some(Action::Denied | Action::Deferred) => "StatusDenied",
            Some(Action::Repaired) => "StatusRepaired",
            Some(Action::Warned | Action::Audited) => "StatusNotRepaired",
            Some(Action::Noted) => "StatusNoted",
            None => return,
        };
        match self.queue.try_reserve() {
            Ok(place) => place.send(Box::new(event(write, verdicts, reason, key))),
            Err(_) => drop(self.queue_full.inc()),
        }
    }
}

fn event(write: &StatusWrite, verdicts: &[&Verdict], reason: &str, key: u64) -> Event {
    let pod = &write.stored.metadata;
    let node = &write.stored.spec.node_name;
    let node = if node.is_empty() { "no node".to_owned() } else { format!("node {node}") };
    let message = api::event_message(&write.writer, &node, verdicts.iter().take(10));
    let namespace = Some(one_line(&pod.namespace, 63));
    let now = Some(Time(Timestamp::now()));
    Event {
        metadata: ObjectMeta {
            name: Some(format!("{}.{key:016x}", name_prefix(&pod.name, 200))),
            namespace: namespace.clone(),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Pod".to_owned()),
            name: Some(one_line(&pod.name, 253)),
            namespace,
            uid: Some(one_line(&pod.uid, 64)),
            ..ObjectReference::default()
        },
        type_: Some("Warning".to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(one_line(message, MESSAGE_LIMIT)),
        source: Some(EventSource { component: Some(api::NAME.to_owned()), host: None }),
        reporting_component: Some(api::NAME.to_owned()),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    }
}

async fn publish(client: Client, mut queued: mpsc::Receiver<Box<Event>>, failures: Counter) {
    let complaints = RateLimit::new(1, Duration::from_secs(60));
    let mut pace = tokio::time::interval(PAUSE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while let Some(event) = queued.recv().await {
        pace.tick().await;
        let api =
            Api::<Event>::namespaced(client.clone(), event.metadata.namespace.as_deref().unwrap_or_default());
        match cluster::call(api.create(&cluster::post_params(), &event)).await {
            Err(error) if !error.is_conflict() => {
                failures.inc();
                if complaints.take(Instant::now()) {
                    tracing::warn!(error = %one_line(error, 512), "cannot create Events");
                }
            }
            _ => {}
        }
    }
}
