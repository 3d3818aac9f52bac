//! The one store of Jobs. Those that have had one name are told apart by UID.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{events::verdict_in, gone_pod::GonePod};
use crate::{
    api::{JobState, JobVerdict, StatedReason},
    ending::{Ending, InvolvedObject, Key},
    job::{Job, JobEnd, OptIn, Progress},
    pod::Text,
    why::question::Selector,
};

/// These take about 100 MB. Jobs beyond them are left out, and the answer says so.
const JOB_LIMIT: usize = 100_000;
/// So many that the successes which are known never rule out that a stopped pod was counted too.
const UNKNOWN_COMPLETIONS: i32 = i32::MAX;

/// What is known of one Job: from the Job itself, or only from its pods and their records.
#[derive(Debug, Default)]
pub struct KnownJob {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// When the Job was created, or else its first known pod.
    pub created_at: Option<Timestamp>,
    /// `Some` if the Job itself has been seen.
    pub progress: Option<Progress>,
    pub opt_in: OptIn,
    pub exists: bool,
    pub is_deleting: bool,
    /// It is the question's owner, or belongs to that. Any other only gives its verdict to its pods' records.
    pub is_asked: bool,
    /// Its labels match the selector, or else those of its pods do.
    pub is_selected: bool,
    /// The selector chooses only some of its pods, or none.
    pub has_unselected_pods: bool,
    pub pods: Vec<Key>,
    /// Those that have left only Events, once the Job's outcome may rest on them.
    pub gone_pods: Vec<GonePod>,
    /// How many of its successes were already gone when the pods were first listed.
    pub successes_gone_before: usize,
    last_pod_end: Option<Timestamp>,
    seen_end: Option<JobEnd>,
    /// How it has ended if it turns out to be gone, and no record says otherwise.
    end_if_gone: Option<Box<JobEnd>>,
    recorded: Option<Box<JobVerdict>>,
    /// What its controller's Event says.
    announced: Option<Box<JobVerdict>>,
    pub is_in_list: bool,
}

impl KnownJob {
    /// `None` for a Job that has not ended, or is gone and left no verdict.
    pub fn end(&self) -> Option<JobEnd> {
        let recorded = self.recorded.as_deref();
        let Some(mut end) = self.seen_end.clone() else {
            // A recorder or an Event may tell of the end that a gap hid from this watch.
            let told = recorded.or(self.announced.as_deref()).cloned().map(JobEnd::from);
            return told.or(self.end_if_gone.as_deref().cloned()).filter(|_| !self.exists);
        };
        recorded.into_iter().for_each(|verdict| end.verdict.add_conclusion_of(verdict));
        Some(end)
    }

    /// Its failure, if that is decided and it waits only for its pods to stop.
    pub fn decided_failure(&self) -> Option<JobEnd> {
        self.end_if_gone.as_deref().filter(|end| end.verdict.state == JobState::Failed).cloned()
    }

    /// Nothing but an Event says how it ended, which does not say how many pods it needed.
    pub fn is_only_announced(&self) -> bool {
        self.seen_end.is_none() && self.recorded.is_none() && self.announced.is_some()
    }

    pub fn is_over(&self) -> bool {
        self.seen_end.is_some() || !self.exists
    }

    /// When the Job ended. `None` for a Job that may still be at work.
    pub fn ended_at(&self) -> Option<Timestamp> {
        self.end().and_then(|end| end.verdict.time).or(self.last_pod_end).filter(|_| self.is_over())
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.uid)
    }

    /// Sorts Jobs from the oldest to the newest. Of those with one name, the one that exists is the newest.
    pub fn age_order(&self) -> impl Ord + use<'_> {
        (
            self.created_at.or(self.announced.as_ref().and_then(|end| end.time)),
            self.exists,
            self.last_pod_end,
            &self.name,
            &self.uid,
        )
    }
}

#[derive(Default)]
pub struct Jobs {
    by_uid: BTreeMap<Key, Box<KnownJob>>,
    /// Jobs are being watched, so one that is known only by a new pod is about to be seen.
    pub are_watched: bool,
    /// Jobs were listed, or a file has some, so one that is not among them is gone.
    pub were_read: bool,
    /// Once a wait has found its Job, a new Job of the same name is not the one that was asked about.
    is_closed: bool,
    pub has_overflowed: bool,
}

impl Jobs {
    pub fn observe(&mut self, job: &Job, is_gone: bool, is_asked: bool, selector: &Selector) {
        let metadata = &job.metadata;
        let Some(known) = self.entry(&metadata.namespace, &metadata.name, &metadata.uid) else { return };
        let matches = |labels: &BTreeMap<Text, Text>| {
            selector.matches(|key| labels.get(&Text::from(key.to_owned())).map(|value| &**value))
        };
        let mut labels = job.labels_of_pods();
        known.has_unselected_pods = !matches(&labels);
        labels.extend(metadata.labels());
        known.is_selected = matches(&labels);
        known.created_at = metadata.creation_timestamp.time().or(known.created_at);
        known.seen_end = job.end(is_gone).or(known.seen_end.take());
        known.end_if_gone = job.end(true).filter(|_| known.seen_end.is_none()).map(Box::new);
        known.progress = Some(job.progress());
        known.is_asked |= is_asked;
        known.opt_in = job.opt_in();
        known.exists = !is_gone;
        known.is_deleting = metadata.is_deleting();
        known.is_in_list = true;
    }

    /// Takes a pod of the Job with this name and UID. `new_key` is given the first time.
    pub fn observe_pod(
        &mut self,
        (name, uid): (&str, &str),
        ending: &Ending,
        new_key: Option<Key>,
        selector: &Selector,
    ) {
        let spec = ending.spec();
        let Some(known) = self.entry(ending.namespace(), name, uid) else { return };
        known.is_asked = true;
        known.pods.extend(new_key);
        known.last_pod_end = known.last_pod_end.max(spec.ended_at);
        if known.progress.is_none() {
            known.created_at = known.created_at.into_iter().chain(spec.created_at).min();
            known.is_selected |= selector.matches_record(ending.record());
        }
        if let Some(verdict) = &spec.job {
            known.recorded.get_or_insert_with(|| verdict.clone().into()).add_conclusion_of(verdict);
        }
    }

    /// Takes an Event about a Job, in case it says how that ended. `is_asked` makes it one of the question's Jobs.
    pub fn observe_event(&mut self, job: &InvolvedObject, event: &StatedReason, is_asked: bool) {
        let Some(state) = verdict_in(event) else { return };
        let Some(known) = self.entry(job.namespace, job.name, job.uid) else { return };
        let (reason, message) =
            (state == JobState::Failed).then(|| (event.reason.clone(), event.message.clone())).unzip();
        let completions =
            known.progress.as_ref().map_or(UNKNOWN_COMPLETIONS, |progress| progress.completions);
        let verdict = JobVerdict {
            reason,
            message: message.flatten(),
            time: event.latest_time(),
            ..JobVerdict::new(state, completions)
        };
        known.announced = Some(verdict.into());
        known.is_asked |= is_asked;
    }

    /// Keeps only these Jobs, and takes no new Job from now on.
    pub fn close(&mut self, kept: &[Key]) {
        self.by_uid.retain(|key, _| kept.contains(key));
        self.is_closed = true;
    }

    pub fn get(&self, namespace: &str, uid: &str) -> Option<&KnownJob> {
        self.by_uid.get(&Key::new(namespace, uid)).map(|job| &**job)
    }

    pub fn asked(&self) -> impl Iterator<Item = &KnownJob> {
        self.by_uid.values().map(|job| &**job).filter(|job| job.is_asked)
    }

    /// The Complete Jobs that have left only Events, which name no owner, and show a pod that was stopped.
    pub fn gone_after_a_stop(&self) -> impl Iterator<Item = &KnownJob> {
        self.by_uid.values().map(|job| &**job).filter(|job| {
            !job.is_asked
                && !job.gone_pods.is_empty()
                && job.announced.as_ref().is_some_and(|verdict| verdict.state == JobState::Complete)
        })
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut KnownJob> {
        self.by_uid.values_mut().map(|job| &mut **job)
    }

    /// For each name, the Job that exists, or else the newest.
    pub fn latest(&self) -> impl Iterator<Item = &KnownJob> {
        let mut latest = BTreeMap::<_, &KnownJob>::new();
        for job in self.asked() {
            let known = latest.entry((&job.namespace, &job.name)).or_insert(job);
            if (job.exists, job.age_order()) > (known.exists, known.age_order()) {
                *known = job;
            }
        }
        latest.into_values()
    }

    fn entry(&mut self, namespace: &str, name: &str, uid: &str) -> Option<&mut KnownJob> {
        let key = Key::new(namespace, uid);
        if !self.is_closed && !self.by_uid.contains_key(&key) {
            if self.by_uid.len() >= JOB_LIMIT {
                self.has_overflowed = true;
                return None;
            }
            let job = KnownJob {
                namespace: namespace.into(),
                name: name.into(),
                uid: uid.into(),
                exists: self.are_watched,
                is_in_list: true,
                ..KnownJob::default()
            };
            self.by_uid.insert(key.clone(), job.into());
        }
        self.by_uid.get_mut(&key).map(|job| &mut **job)
    }
}
