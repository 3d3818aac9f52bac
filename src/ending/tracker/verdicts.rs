//! Puts a Job's verdict on the records of its pods, so that it outlives the Job.
//!
//! That reads all of the Job's pods, so it is done now and then, and not whenever one of them changes.

use jiff::{SignedDuration, Timestamp};

use super::{Tracker, Update};
use crate::{
    api::{JobOutcome, JobVerdict},
    ending::Key,
    job::{self, Conclusion, JobPod},
};

/// Jobs and pods have watches of their own, so a Job's end can be seen a moment before its last pod's.
const WAIT_FOR_PODS: SignedDuration = SignedDuration::from_secs(2);
/// A Job that ended longer ago than this is not counted, since an earlier process may have done that.
const COUNTED_WITHIN: SignedDuration = SignedDuration::from_mins(10);

/// What came of putting one Job's verdict on its pods.
#[derive(Default)]
pub struct AttachedVerdict {
    pub updates: Vec<Update>,
    /// The Job's outcome, if that is to be counted now.
    pub to_count: Option<JobOutcome>,
}

/// One of a Job's pods whose work has ended.
struct Ended {
    key: Key,
    pod: JobPod,
    has_verdict: bool,
}

impl Tracker {
    /// The Jobs whose verdict is to be attached by this time, or all that wait if there is none.
    pub fn take_ended_jobs(&mut self, now: Option<Timestamp>) -> Vec<Key> {
        let is_due = |_: &Key, due: &mut Option<Timestamp>| {
            now.is_none_or(|now| now >= *due.get_or_insert(now.checked_add(WAIT_FOR_PODS).unwrap_or(now)))
        };
        self.jobs_to_attach.extract_if(.., is_due).map(|(job, _)| job).collect()
    }

    /// Attaches the verdict with the Job's outcome. That is right only if the tracker gets all of the Job's pods.
    pub fn attach_outcome(&mut self, job: &Key, now: Timestamp) -> AttachedVerdict {
        let Some(end) = self.shared.get(job).and_then(|facts| facts.end.clone()) else {
            return AttachedVerdict::default();
        };
        let (ended, is_any_at_work) = self.pods_of(job);
        let conclusion = job::conclude(Some(&end), &Vec::from_iter(ended.iter().map(|each| &each.pod)));
        let updates = self.attach(job, &conclusion.added_to(&end.verdict, ended.len()), &conclusion, &ended);

        let is_recent = end.verdict.time.is_none_or(|time| now.duration_since(time) <= COUNTED_WITHIN);
        // Under a selector, a Job with no known pod is most likely one that the selector leaves out.
        let is_covered = !ended.is_empty() || self.options.selector.is_empty();
        let outcome = conclusion.outcome.filter(|_| is_recent && is_covered && !is_any_at_work);
        let facts = self.shared.get_mut(job).filter(|_| outcome.is_some());
        let to_count = facts.and_then(|facts| match std::mem::replace(&mut facts.counted_as, outcome) {
            None => outcome,
            // Lost work has an alert, so it is counted also when a late Event shows it.
            before => outcome.filter(|_| before != outcome && outcome == Some(JobOutcome::WorkLost)),
        });
        AttachedVerdict { updates, to_count }
    }

    /// The Job's pods whose work has ended, and whether any other is known.
    fn pods_of(&self, job: &Key) -> (Vec<Ended>, bool) {
        let keys = self.store.sharing(job);
        let count = keys.len();
        let ended = keys.into_iter().filter_map(|key| {
            let ending = self.ending(&key).filter(|ending| ending.work_has_ended())?;
            let has_verdict = ending.spec().job.is_some();
            Some(Ended { key, pod: ending.as_job_pod(), has_verdict })
        });
        let ended: Vec<_> = ended.collect();
        let is_any_at_work = ended.len() < count;
        (ended, is_any_at_work)
    }

    fn attach(
        &mut self,
        job: &Key,
        verdict: &JobVerdict,
        conclusion: &Conclusion,
        ended: &[Ended],
    ) -> Vec<Update> {
        let chosen = conclusion.holders_of_verdict(ended.iter().map(|each| &each.pod));
        let is_holder = |each: &&Ended| {
            each.pod.is_over && (each.has_verdict || chosen.iter().flatten().any(|pod| pod.is(&each.pod)))
        };
        let holders = ended.iter().filter(is_holder);
        let updates =
            holders.filter_map(|each| self.refold(&each.key, |ending| ending.add_job_verdict(verdict)));
        let updates = updates.filter(|update| update.is_news).collect();
        // Those updates have queued the Job again.
        self.jobs_to_attach.remove(job);
        updates
    }
}
