//! Metrics, logs and Events. Nothing here waits for I/O on the request path.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    Events,
    admission::{Decision, Review, StatusWrite, Subject},
    metrics::{Metrics, Outcome, WriterKind},
};
use crate::{
    policy::{Action, Verdict, Webhook},
    rules::{Finding, Rule},
    service::{RateLimit, Repeats},
    text::one_line,
};

/// Counts every finding, and logs and publishes those that are not repeats.
pub struct Reporter {
    pub metrics: Metrics,
    events: Option<Events>,
    repeats: Mutex<Repeats>,
    finding_logs: RateLimit,
    unreadable_logs: RateLimit,
}

impl Reporter {
    pub fn new(metrics: Metrics, events: Option<Events>) -> Self {
        Self {
            metrics,
            events,
            repeats: Mutex::new(Repeats::new(Instant::now())),
            finding_logs: RateLimit::new(1000, Duration::from_secs(10)),
            unreadable_logs: RateLimit::new(5, Duration::from_secs(60)),
        }
    }

    pub fn review(&self, webhook: Webhook, review: &Review, decision: &Decision) {
        self.metrics.count_review(webhook, outcome(decision));
        if let Some(cause) = &decision.unreadable
            && self.unreadable_logs.take(Instant::now())
        {
            let review = one_line(&review.uid, 64);
            tracing::warn!(%review, %cause, "allowed a write unchecked, because the pod could not be read");
        }
        if let Subject::StatusWrite(write) = &review.subject
            && !decision.verdicts.is_empty()
        {
            self.findings(webhook, write, &decision.verdicts);
        }
    }

    fn findings(&self, webhook: Webhook, write: &StatusWrite, verdicts: &[Verdict]) {
        let now = Instant::now();
        let mut first_seen = Vec::new();
        for verdict in verdicts {
            // A dry run, such as `doctor`'s, repairs and denies nothing.
            if !write.dry_run {
                let writer = writer_kind(&write.writer);
                self.metrics.findings(webhook, verdict.finding.rule, verdict.action, writer).inc();
            }
            let key = repeat_key(write, &verdict.finding, verdict.action);
            if (verdict.finding.is_resend && verdict.action == Action::Repaired)
                || !self.repeats.lock().is_first(key, now)
            {
                continue;
            }
            if self.finding_logs.take(now) {
                log(write, verdict);
            } else {
                self.metrics.logs_dropped.inc();
            }
            first_seen.push(verdict);
        }
        if let Some(events) = self.events.as_ref().filter(|_| !write.dry_run) {
            events.queue(write, &first_seen, event_key(write, &first_seen));
        }
    }
}

fn outcome(decision: &Decision) -> Outcome {
    if decision.unreadable.is_some() {
        Outcome::Unreadable
    } else if decision.skipped {
        Outcome::Skipped
    } else if decision.patch.is_some() {
        Outcome::Patched
    } else if decision.verdicts.iter().any(|verdict| verdict.action == Action::Denied) {
        Outcome::Denied
    } else {
        Outcome::Allowed
    }
}

fn writer_kind(user: &str) -> WriterKind {
    if user.starts_with("system:node:") {
        WriterKind::Node
    } else if user.starts_with("system:serviceaccount:kube-system:") || user.starts_with("system:kube-") {
        WriterKind::ControlPlane
    } else if user.starts_with("system:serviceaccount:") {
        WriterKind::ServiceAccount
    } else {
        WriterKind::User
    }
}

/// The same in every replica, and at both webhooks for a write that one defers and the other denies.
fn event_key(write: &StatusWrite, verdicts: &[&Verdict]) -> u64 {
    let action =
        |verdict: &Verdict| if verdict.action == Action::Deferred { Action::Denied } else { verdict.action };
    let most_drastic = verdicts.iter().map(|verdict| action(verdict)).min();
    let deciding = verdicts.iter().filter(|verdict| Some(action(verdict)) == most_drastic);
    deciding.fold(0, |key, verdict| key ^ repeat_key(write, &verdict.finding, action(verdict)))
}

fn repeat_key(write: &StatusWrite, finding: &Finding, action: Action) -> u64 {
    // The resend of a completed write looks like `exit-overwritten`. A true exit that follows is news.
    let is_completion = matches!(finding.rule, Rule::ExitRecovered | Rule::ExitInferred | Rule::ExitClosed);
    let rule = if is_completion { Rule::ExitOverwritten } else { finding.rule };
    let pod = &write.stored.metadata;
    let mut hasher = DefaultHasher::new();
    (&*pod.uid, &*pod.name, finding.container, rule, action, write.dry_run).hash(&mut hasher);
    hasher.finish()
}

fn log(write: &StatusWrite, Verdict { finding, action }: &Verdict) {
    let safe = |text: &str| one_line(text, 253);
    let pod = &write.stored.metadata;
    tracing::warn!(
        rule = %finding.rule,
        action = %action.name(),
        namespace = %safe(&pod.namespace),
        pod = %safe(&pod.name),
        container = finding.container.map(safe),
        writer = %safe(&write.writer),
        node = %safe(&write.stored.spec.node_name),
        stored = finding.stored,
        sent = finding.sent,
        kept = (*action == Action::Repaired).then_some(&finding.kept),
        counted_by = (finding.rule == Rule::SuccessInterrupted).then_some(&finding.kept),
        dry_run = write.dry_run.then_some(true),
        "finding",
    );
}
