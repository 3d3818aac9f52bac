//! What a pod's owners add: the workload that people know it by, and a Job's deadline.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Key, NAME_LIMIT, marks, second};
use crate::{
    api::{Mark, MarkKind, Outcome, PodExitSpec, Workload},
    pod::{Condition, List, Metadata, Text},
    text::printable,
};

/// How long after its pods' end a Job may say that it is past its deadline, in seconds. It waits
/// for the slowest pod, which by default has 30.
const REPORTING_DELAY: i64 = 40;

/// The parts of a Job that matter.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Job<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    spec: JobSpec,
    status: JobStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobSpec {
    active_deadline_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JobStatus<'a> {
    #[serde(borrow)]
    start_time: Text<'a>,
    conditions: List<Condition<'a>>,
}

/// What is kept of a Job for its pods' sake.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobFacts {
    /// Its own owner, or else itself. `None` if only an Event about it was seen.
    workload: Option<Workload>,
    deadline: Option<i64>,
    /// When it said that it was past its deadline.
    exceeded: Option<i64>,
}

impl Job<'_> {
    /// Whether it has completed or has failed for good, after which it starts no more pods.
    pub fn outcome(&self) -> Option<Outcome> {
        self.conditions().find_map(|condition| match &*condition.kind {
            "Complete" => Some(Outcome::Succeeded),
            "Failed" => Some(Outcome::Failed),
            _ => None,
        })
    }

    pub(super) fn key(&self) -> Key {
        Key::new(&self.metadata.namespace, &self.metadata.uid)
    }

    /// `None` for a Job of which its pods say all there is to know.
    pub(super) fn facts(&self) -> Option<JobFacts> {
        let owner = self.metadata.owner();
        let (kind, name) =
            owner.as_ref().map_or(("Job", &self.metadata.name), |owner| (&owner.kind, &owner.name));
        let start = self.status.start_time.time().map(Timestamp::as_second);
        let past_deadline = self.conditions().filter(|condition| condition.reason == "DeadlineExceeded");
        let facts = JobFacts {
            workload: Some(Workload { kind: printable(kind, NAME_LIMIT), name: printable(name, NAME_LIMIT) }),
            deadline: start
                .zip(self.spec.active_deadline_seconds)
                .map(|(start, seconds)| start.saturating_add(seconds)),
            exceeded: past_deadline
                .filter_map(|condition| condition.last_transition_time.time())
                .min()
                .map(Timestamp::as_second),
        };
        (owner.is_some() || facts.deadline.or(facts.exceeded).is_some() || schedule_in(name).is_some())
            .then_some(facts)
    }

    fn conditions(&self) -> impl Iterator<Item = &Condition<'_>> {
        self.status.conditions.iter().filter(|condition| condition.status == "True")
    }
}

impl JobFacts {
    pub(super) fn past_deadline(time: Timestamp) -> Self {
        Self { exceeded: Some(time.as_second()), ..Self::default() }
    }

    /// These facts, filled in from what was known before.
    pub(super) fn or(self, known: Self) -> Self {
        Self {
            workload: self.workload.or(known.workload),
            deadline: self.deadline.or(known.deadline),
            exceeded: self.exceeded.into_iter().chain(known.exceeded).min(),
        }
    }

    /// Whether these can change the answer for pods that have already ended.
    pub(super) fn is_past_deadline(&self) -> bool {
        self.exceeded.is_some()
    }

    pub(super) fn apply_to(&self, spec: &mut PodExitSpec) {
        if self.workload.is_some() {
            spec.workload.clone_from(&self.workload);
        }
        let Some((exceeded, deleted)) = self.exceeded.zip(second(&spec.deletion_requested_at)) else {
            return;
        };
        // Someone else may have deleted this pod earlier in the Job's life.
        let is_since_deadline = match self.deadline {
            Some(deadline) => deleted + 1 >= deadline.min(exceeded),
            None => second(&spec.ended_at).is_some_and(|end| end + REPORTING_DELAY >= exceeded),
        };
        if is_since_deadline {
            let mark = marks::new(
                MarkKind::Job,
                "",
                "DeadlineExceeded",
                "The Job ran longer than its activeDeadlineSeconds",
            );
            marks::add(spec, &Mark { time: spec.deletion_requested_at.clone(), ..mark });
        }
    }
}

/// The workload as far as the pod shows it. A Deployment names a ReplicaSet after itself and the
/// template's hash, and a CronJob names a Job after itself and the minute that it was due.
pub fn workload_by_name(spec: &PodExitSpec, template_hash: Option<&String>) -> Option<Workload> {
    let owner = spec.owner.as_ref()?;
    let was_due =
        |minute: i64| second(&spec.created_at).is_some_and(|created| minute * 60 <= created + 86_400);
    let above = match &*owner.kind {
        "ReplicaSet" => (template_hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')))
            .map(|name| ("Deployment", name)),
        "Job" => {
            schedule_in(&owner.name).filter(|&(_, minute)| was_due(minute)).map(|(name, _)| ("CronJob", name))
        }
        _ => None,
    };
    let (kind, name) = above.unwrap_or((&owner.kind, &owner.name));
    Some(Workload { kind: kind.to_owned(), name: name.to_owned() })
}

/// The CronJob's name and the minute since 1970, if a Job's name has that form. The range is from
/// 2017 to 2046, which leaves out dates such as 20260105.
fn schedule_in(job: &str) -> Option<(&str, i64)> {
    let (name, minute) = job.rsplit_once('-')?;
    Some((name, minute.parse().ok().filter(|minute| (25_000_000..40_000_000).contains(minute))?))
}
