//! What is going wrong, told three ways: in the log, in metrics and on `/readyz`.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use strum::VariantArray;

use super::metrics::{Loss, Metrics, Operation};
use crate::{
    api::Outcome,
    ending::Key,
    pod::Metadata,
    service::{RateLimit, Resource, admin::Readiness, cluster::Error, watch::Query},
    text::one_line,
};

/// A failure that ends sooner, such as an API server's restart, needs nobody's attention.
const LASTING: Duration = Duration::from_secs(10);
const MINUTE: Duration = Duration::from_secs(60);

struct Failure {
    since: Instant,
    logged: Option<Instant>,
    cause: String,
    /// Otherwise it is one namespace's own doing, or only costs some evidence.
    stops_recording: bool,
}

pub struct Health {
    /// By watch or by namespace. An entry goes when a call succeeds, or none is left to make.
    failures: BTreeMap<(Operation, String), Failure>,
    readiness: Arc<Mutex<Readiness>>,
    metrics: Arc<Metrics>,
    /// One each, so that a flood of one kind of line does not hide another.
    failure_lines: RateLimit,
    lasting_lines: RateLimit,
    loss_lines: RateLimit,
    eviction_lines: RateLimit,
    skip_lines: RateLimit,
}

impl Health {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        let mut health = Self {
            failures: BTreeMap::new(),
            readiness: Arc::new(Mutex::new(Readiness::Ready)),
            metrics,
            failure_lines: RateLimit::new(10, MINUTE),
            lasting_lines: RateLimit::new(20, MINUTE),
            loss_lines: RateLimit::new(20, MINUTE),
            eviction_lines: RateLimit::new(5, MINUTE),
            skip_lines: RateLimit::new(20, MINUTE),
        };
        health.review(false);
        health
    }

    pub fn readiness(&self) -> Arc<Mutex<Readiness>> {
        self.readiness.clone()
    }

    pub fn watch_failed(&mut self, query: &Query, error: &Error) {
        let cause = match (query.resource, error.code()) {
            (Resource::PodExits, Some(404)) => {
                "podexits are not served; apply `record --print-crd`, or use --lines-only".to_owned()
            }
            _ => error.to_string(),
        };
        // Recording goes on without Events and Jobs, with less to explain an end.
        let stops_recording = matches!(query.resource, Resource::Pods | Resource::PodExits);
        self.failed(Operation::Watch, query.resource.plural(), &cause, stops_recording);
    }

    pub fn failed(&mut self, operation: Operation, subject: &str, cause: &str, stops_recording: bool) {
        self.metrics.errors.get_or_create(&[("operation", operation.into())]).inc();
        let now = Instant::now();
        let key = (operation, subject.to_owned());
        let cause = one_line(cause, 512);
        let earlier = self.failures.remove(&key);
        if earlier.is_none() && self.failure_lines.take(now) {
            tracing::warn!(%operation, subject, error = cause, "a call failed");
        }
        let (since, logged) = earlier.map_or((now, None), |earlier| (earlier.since, earlier.logged));
        self.failures.insert(key, Failure { since, logged, cause, stops_recording });
    }

    pub fn succeeded(&mut self, operation: Operation, subject: &str) {
        let failure = self.failures.remove(&(operation, subject.to_owned()));
        if failure.is_some_and(|failure| failure.logged.is_some()) {
            tracing::info!(%operation, subject, "calls no longer fail");
        }
    }

    pub fn dropped(&self, record: &Key, reason: Loss) {
        self.metrics.dropped.get_or_create(&[("reason", reason.into())]).inc();
        if self.loss_lines.take(Instant::now()) {
            tracing::warn!(record = one_line(record, 512), %reason, "a record or its line was dropped");
        }
    }

    pub fn dropped_events(&self, pods: u64) {
        self.metrics.dropped.get_or_create(&[("reason", Loss::EventsFull.into())]).inc_by(pods);
        if pods > 0 && self.loss_lines.take(Instant::now()) {
            tracing::warn!(
                pods,
                "too many Events wait for their pods, so some that could explain an end were dropped"
            );
        }
    }

    pub fn evicted(&self, record: &Key, result: Outcome) {
        let result: &str = result.into();
        self.metrics.evicted.get_or_create(&[("result", result)]).inc();
        if self.eviction_lines.take(Instant::now()) {
            let record = one_line(record, 512);
            tracing::warn!(record, result, "--max-records is reached, so a record goes before its retention");
        }
    }

    pub fn skipped(&self, resource: Resource, metadata: &Metadata, error: &serde_json::Error) {
        self.metrics.unreadable.get_or_create(&[("resource", resource.plural())]).inc();
        if self.skip_lines.take(Instant::now()) {
            let object = one_line(format_args!("{}/{}", metadata.namespace, metadata.name), 512);
            tracing::warn!(%resource, object, error = one_line(error, 256), "skipped an object that cannot be read");
        }
    }

    /// Reports the failures that have lasted.
    pub fn review(&mut self, has_caught_up: bool) {
        let now = Instant::now();
        let mut lasting: Vec<_> =
            self.failures.iter_mut().filter(|(_, failure)| now - failure.since >= LASTING).collect();
        for ((operation, subject), failure) in &mut lasting {
            if failure.logged.is_none_or(|logged| now - logged >= MINUTE) && self.lasting_lines.take(now) {
                failure.logged = Some(now);
                let seconds = (now - failure.since).as_secs();
                tracing::error!(%operation, subject, seconds, error = failure.cause, "calls keep failing");
            }
        }
        for &operation in Operation::VARIANTS {
            let count = lasting.iter().filter(|((failing, _), _)| *failing == operation).count();
            self.metrics.failing.get_or_create(&[("operation", operation.into())]).set(count as i64);
        }
        let worst = lasting.iter().max_by_key(|(_, failure)| failure.stops_recording);
        let worst = worst.map(|((operation, subject), failure)| {
            (failure.stops_recording, format!("cannot {operation} ({subject}): {}", failure.cause))
        });
        *self.readiness.lock() = match worst {
            Some((true, failure)) => Readiness::Unready(failure),
            _ if !has_caught_up => Readiness::Unready("still listing; see the log".to_owned()),
            Some((false, failure)) => Readiness::Degraded(failure),
            None => Readiness::Ready,
        };
    }
}
