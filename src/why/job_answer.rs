//! The answer about one Job: its verdict in words, and the pod that decided it.

use jiff::{SignedDuration, Timestamp};

use super::{Attempt, Scope, jobs::KnownJob, live, sentence};
use crate::{
    api::{FAIL_IF_INTERRUPTED_ANNOTATION, JobState, JobVerdict, Outcome},
    cause::{Detail, JobPod, conclude_job},
    ending::{Ending, JobLimits, OptIn},
};

/// A Job retries only when the whole pod has ended. A proxy that was told to quit does so in seconds.
const PROXY_GRACE: SignedDuration = SignedDuration::from_secs(20);
/// Any other container may have work of its own to finish, such as an upload.
const HELPER_GRACE: SignedDuration = SignedDuration::from_mins(5);

pub struct JobAnswer {
    /// `None` while the work goes on.
    pub result: Option<Outcome>,
    /// Nothing more will happen unless someone steps in.
    pub is_settled: bool,
    /// The pod that decided, or that the Job is waiting for.
    pub pod: Option<Attempt>,
    /// The sentence holds text from the cluster, which the caller makes safe to show.
    pub sentence: String,
    /// How many of its pods were deleted because it had failed.
    pub stopped_pods: usize,
}

/// A Job's pods, by how far they are.
#[derive(Default)]
struct Pods {
    ended: Vec<JobPod>,
    /// One pod whose work goes on, a stuck one if there is any, and how many there are.
    working: Option<Attempt>,
    working_count: usize,
    /// Pods whose work has ended while another container keeps them Running. They are in `ended` too.
    lingering: Vec<Attempt>,
    newest: Option<Timestamp>,
}

pub fn job_answer(scope: &Scope, job: &KnownJob, now: Timestamp) -> JobAnswer {
    let pods = Pods::of(scope, job);
    let subject = format!("Job {}/{}", job.namespace, job.name);
    let events = scope.events_about(job);
    // A pod that was created since shows that the obstacle is gone.
    let forbidden = (events.failed_create.iter())
        .filter(|event| event.latest_time() >= pods.newest)
        .find_map(|event| event.message.as_deref())
        .map(|message| message.trim_start_matches("Error creating: ").trim_end_matches('.'));
    let stopped_pods = pods.ended.iter().filter(|pod| pod.detail == Some(Detail::JobFailed)).count();

    let has_failed = job.verdict.as_ref().is_some_and(|verdict| verdict.state == JobState::Failed);
    let is_over = job.verdict.is_some() || !job.exists;
    if is_over && (pods.working.is_none() || has_failed) {
        let conclusion = conclude_job(job.verdict.as_ref(), &pods.ended);
        let pod = conclusion.deciding.and_then(|deciding| scope.pod_of(job, &deciding.name));
        let verb = if has_failed { "failed" } else { sentence::verb(conclusion.result) };
        let mut sentence =
            format!("{subject} {verb}: {}.", ending(job.verdict.as_ref(), conclusion.result, pod.as_ref()));
        if job.verdict.as_ref().is_some_and(|verdict| verdict.state == JobState::Complete) {
            sentence.extend(pod.as_ref().and_then(|pod| advice(job, &pod.ending)));
        }
        if let Some(message) = forbidden.filter(|_| conclusion.result != Outcome::Succeeded) {
            sentence += &format!(" Its pods could not be created: {message}.");
        }
        if !job.exists && job.verdict.is_some() {
            sentence += &job.ended_at().map_or(" The Job is gone.".to_owned(), |time| {
                format!(" The Job is gone, and ended at {time}.")
            });
        } else if let Some(time) = job.ended_at().filter(|_| !job.exists) {
            sentence += &format!(" Its last pod ended at {time}.");
        }
        let is_settled = pods.working.is_none();
        // The pod that decided may be one that is still being stopped.
        let result = Some(conclusion.result).filter(|_| is_settled || pod.is_some());
        return JobAnswer { result, is_settled, pod, sentence, stopped_pods };
    }

    let limits = job.limits.unwrap_or_default();
    if let Some((result, pod)) = pods.held_by_helper(limits, now) {
        let verb = result.map_or("has not ended", sentence::verb);
        let name = &pod.ending.spec().pod.name;
        let sentence = format!(
            "{subject} {verb}: the work of pod {name} has ended, and another container keeps the pod and the Job from ending."
        );
        return JobAnswer { result, is_settled: true, pod: Some(pod.clone()), sentence, stopped_pods };
    }
    let standing = if job.verdict.is_some() {
        "it is waiting for its last pods to stop".to_owned()
    } else if limits.is_suspended {
        let by = events
            .suspension()
            .into_iter()
            .filter_map(|event| event.source.as_ref().zip(event.message.as_ref()));
        format!(
            "it is suspended{}",
            by.map(|(source, message)| format!(" by {source}: {message}")).collect::<String>()
        )
    } else if let Some(message) = forbidden {
        format!("its pods cannot be created: {message}")
    } else {
        pods.in_words()
    };
    let sentence = format!("{subject} has not ended: {standing}.");
    JobAnswer { result: None, is_settled: false, pod: pods.working, sentence, stopped_pods }
}

fn ending(verdict: Option<&JobVerdict>, result: Outcome, pod: Option<&Attempt>) -> String {
    let Some(verdict) = verdict else {
        return "the Job itself is gone or was not read, so this goes by its pods alone".to_owned();
    };
    let reason = verdict.reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
    match (verdict.state, pod) {
        (JobState::Complete, Some(pod)) if result != Outcome::Succeeded => format!(
            "it is Complete, but only because pod {} exited with 0 when it was stopped, so its work may not be done",
            pod.ending.spec().pod.name
        ),
        (JobState::Complete, _) => format!("it is Complete{reason}"),
        (JobState::Failed, _) => {
            let message = verdict.message.as_deref().unwrap_or("it is Failed").trim_end_matches('.');
            let indexes =
                verdict.failed_indexes.as_ref().map(|indexes| format!(". Failed indexes: {indexes}"));
            format!("{message}{reason}{}", indexes.unwrap_or_default())
        }
        (JobState::Deleted, _) if result == Outcome::Succeeded => {
            "its pods had done their work when it was deleted".to_owned()
        }
        (JobState::Deleted, _) => "it was deleted before it had finished".to_owned(),
    }
}

/// What the annotation would have done for a pod that its Job counted as a success. The guard sees only
/// a pod's status, so it knows nothing of a probe's kill, or of any other stop that only an Event shows.
fn advice(job: &KnownJob, pod: &Ending) -> Option<String> {
    let timeline = pod.timeline();
    let stop_is_in_pod =
        timeline.deleted_at().is_some() || timeline.disruption.is_some() || timeline.status_reason.is_some();
    let would_be_failed =
        pod.spec().result == Outcome::Interrupted && pod.spec().detail.is_none() && stop_is_in_pod;
    would_be_failed.then(|| match job.opt_in {
        OptIn::PodTemplate => " The pod had opted in to a retry, so the guard was not reached, or does not enforce that.".to_owned(),
        OptIn::Nowhere | OptIn::JobOnly => format!(
            " With the annotation {FAIL_IF_INTERRUPTED_ANNOTATION} on its pod template, the guard would have had it run again."
        ),
    })
}

impl Pods {
    fn of(scope: &Scope, job: &KnownJob) -> Self {
        let mut pods = Self::default();
        let is_stuck = |attempt: &Attempt| live::standing(attempt.ending.timeline(), &attempt.live).is_stuck;
        for attempt in scope.pods_of(job) {
            let ending = &attempt.ending;
            pods.newest = pods.newest.max(ending.spec().created_at);
            if ending.work_has_ended() {
                pods.ended.push(ending.as_job_pod());
                if ending.lingers() {
                    pods.lingering.push(attempt);
                }
            } else {
                pods.working_count += 1;
                pods.working = pods
                    .working
                    .take()
                    .filter(|known| is_stuck(known) || !is_stuck(&attempt))
                    .or(Some(attempt));
            }
        }
        pods
    }

    /// The result, if there is one, of a Job that helper containers keep from going on.
    fn held_by_helper(&self, limits: JobLimits, now: Timestamp) -> Option<(Option<Outcome>, &Attempt)> {
        let result = |attempt: &Attempt| attempt.ending.spec().result;
        // The Job replaces a pod that is being deleted.
        let held =
            self.lingering.iter().filter(|attempt| attempt.ending.spec().deletion_requested_at.is_none());
        let (succeeded, failed): (Vec<_>, Vec<_>) =
            held.partition(|attempt| result(attempt) == Outcome::Succeeded);
        let pod = *failed.first().or(succeeded.first()).filter(|_| self.working.is_none())?;
        if succeeded.len() >= limits.completions_left {
            return Some((Some(Outcome::Succeeded), succeeded.first()?));
        }
        let has_lasted = |attempt: &&Attempt| {
            let timeline = attempt.ending.timeline();
            let grace = if timeline.has_running_proxy() { PROXY_GRACE } else { HELPER_GRACE };
            timeline.last_exit().is_none_or(|exit| now.duration_since(exit) >= grace)
        };
        let blocked = succeeded.iter().chain(&failed).copied().filter(has_lasted).count();
        let has_no_retry = limits.retries_left.is_some_and(|retries| failed.len() > retries);
        let is_blocked = blocked >= limits.parallelism.min(limits.completions_left);
        (has_no_retry || is_blocked).then(|| (failed.first().map(|attempt| result(attempt)), pod))
    }

    fn in_words(&self) -> String {
        if let Some(Attempt { ending, live, .. }) = &self.working {
            let others = if self.working_count > 1 {
                format!(", one of {} at work,", self.working_count)
            } else {
                String::new()
            };
            format!(
                "pod {}{others} has not ended: {}",
                ending.spec().pod.name,
                live::in_words(ending.timeline(), live)
            )
        } else if let Some(attempt) = self.lingering.first() {
            format!(
                "it can go on when the other containers of pod {} have stopped",
                attempt.ending.spec().pod.name
            )
        } else if self.ended.is_empty() {
            "it has no pod yet".to_owned()
        } else {
            "it has no pod at work, and has yet to retry or finish".to_owned()
        }
    }
}
