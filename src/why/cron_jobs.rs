//! What a CronJob and its Events say of its runs. No schedule is parsed: the controller says when it skips one.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Layout, Question, jobs::KnownJob};
use crate::{
    api::StatedReason,
    ending::{FairMap, InvolvedObject, Key},
    pod::{Metadata, Text},
};

/// One for each namespace that has a CronJob of the name that is asked about.
const CAPACITY: usize = 10_000;

/// The parts of a CronJob that matter.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CronJob<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: Spec<'a>,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    suspend: Option<bool>,
    #[serde(borrow)]
    concurrency_policy: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    last_schedule_time: Option<Timestamp>,
}

#[derive(Clone, Default)]
pub struct KnownCronJob {
    /// The CronJob itself has been seen.
    pub exists: bool,
    is_suspended: bool,
    replaces_runs: bool,
    last_scheduled_at: Option<Timestamp>,
    /// The latest Event that says that a run was skipped, under `concurrencyPolicy: Forbid`.
    skip: Option<StatedReason>,
    /// The latest Event that says why no run could be started.
    obstacle: Option<StatedReason>,
}

pub struct CronJobs(FairMap<KnownCronJob>);

impl CronJobs {
    pub fn new() -> Self {
        Self(FairMap::new(CAPACITY))
    }

    pub fn observe(&mut self, CronJob { metadata, spec, status }: &CronJob, question: &Question) {
        if question.target.is("CronJob", &metadata.name) && question.covers_namespace(&metadata.namespace) {
            self.change(Key::new(&metadata.namespace, &metadata.name), |known| {
                known.exists = true;
                known.is_suspended = spec.suspend == Some(true);
                known.replaces_runs = spec.concurrency_policy == "Replace";
                known.last_scheduled_at = status.last_schedule_time;
            });
        }
    }

    pub fn observe_event(&mut self, object: &InvolvedObject, event: StatedReason) {
        self.change(Key::new(object.namespace, object.name), |known| {
            let latest = match &*event.reason {
                "JobAlreadyActive" => &mut known.skip,
                "FailedCreate"
                | "MissSchedule"
                | "UnparseableSchedule"
                | "InvalidSchedule"
                | "UnknownTimeZone" => &mut known.obstacle,
                _ => return,
            };
            if latest.as_ref().is_none_or(|latest| latest.latest_time() <= event.latest_time()) {
                *latest = Some(event);
            }
        });
    }

    pub fn get(&self, namespace: &str, name: &str) -> KnownCronJob {
        self.0.get(&Key::new(namespace, name)).cloned().unwrap_or_default()
    }

    /// The namespaces in which the CronJob itself has been seen.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, known)| known.exists).map(|(key, _)| key.namespace())
    }

    fn change(&mut self, key: Key, change: impl FnOnce(&mut KnownCronJob)) {
        let mut known = self.0.remove(&key).unwrap_or_default();
        change(&mut known);
        self.0.put(key, known, (0, 0), 1);
    }
}

/// What is known of one CronJob's runs.
pub struct Runs<'a> {
    pub newest: Option<&'a KnownJob>,
    /// The oldest that has not ended.
    pub oldest_active: Option<&'a KnownJob>,
    /// The run that was deleted, unfinished, as the newest began.
    pub deleted_for_newest: Option<&'a str>,
}

impl KnownCronJob {
    /// What is out of the ordinary, as clauses that follow the CronJob's name.
    pub fn findings(&self, layout: Layout, runs: &Runs) -> Vec<String> {
        let is_since = |event: &&StatedReason, run: Option<&KnownJob>| {
            event.latest_time() >= run.and_then(|run| run.created_at)
        };
        let suspended = self.is_suspended.then(|| "is suspended".to_owned());
        let skipping = runs
            .oldest_active
            .filter(|run| self.skip.iter().any(|skip| is_since(&skip, Some(run))))
            .map(|run| {
                let since = run.created_at.map_or(String::new(), |time| format!(" {}", layout.since(time)));
                format!(
                    "is skipping runs behind Job {}, which has not ended{since} (concurrencyPolicy Forbid)",
                    run.name
                )
            });
        let replaced = runs.deleted_for_newest.filter(|_| self.replaces_runs || !self.exists).map(|run| {
            format!("replaced Job {run}, which had not finished when the next run was due (concurrencyPolicy Replace)")
        });
        let obstacle = self.obstacle.as_ref().filter(|event| is_since(event, runs.newest)).map(|event| {
            format!(
                "could not start a run: {}",
                event.message.as_ref().unwrap_or(&event.reason).trim_end_matches('.')
            )
        });
        let no_run = runs.newest.is_none().then(|| match self.last_scheduled_at {
            None => "has never run".to_owned(),
            Some(time) => format!("has no run to show, and last started one {}", layout.at(time)),
        });
        [suspended, no_run, skipping, replaced, obstacle].into_iter().flatten().collect()
    }
}
