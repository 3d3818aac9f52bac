//! A Job's answer in words. They hold text from the cluster, which the caller makes safe to show.

use super::{JobAnswer, Scope, group, job_answer::Stage, jobs::KnownJob, sentence, standing};
use crate::{
    api::{Cause, FAIL_IF_INTERRUPTED_ANNOTATION, JobOutcome, JobState, Outcome},
    ending::Ending,
    job::{Conclusion, OptIn},
};

pub fn sentence(scope: &Scope, answer: &JobAnswer) -> String {
    format!("Job {}/{} {}", answer.job.namespace, answer.job.name, predicate(scope, answer))
}

/// What follows the Job's name.
pub fn predicate(scope: &Scope, answer: &JobAnswer) -> String {
    match &answer.stage {
        Stage::Ended(conclusion) => ended(scope, answer, conclusion),
        Stage::HeldUp(held_up) => format!(
            "{}: the work of pod {} has ended, and another container keeps the pod and the Job from ending.",
            held_up.result.map_or("has not ended", sentence::verb),
            held_up.pod.name
        ),
        Stage::NotEnded => format!("has not ended: {}.", standing(scope, answer)),
    }
}

fn ended(scope: &Scope, answer: &JobAnswer, conclusion: &Conclusion) -> String {
    let job = answer.job;
    let attempt = answer.attempt();
    let verb = match conclusion.outcome {
        Some(JobOutcome::Succeeded) => "succeeded",
        Some(JobOutcome::Recovered) => "recovered",
        Some(JobOutcome::WorkLost) => "lost work",
        Some(JobOutcome::Failed) => "failed",
        Some(JobOutcome::Interrupted) => "was interrupted",
        None => "ended",
    };
    let verdict = verdict(answer, conclusion);
    let node = attempt.as_ref().and_then(|attempt| attempt.ending.spec().node.as_deref());
    let mut sentences = match (conclusion.first_failure, conclusion.pod) {
        (Some(first), _) if first.followers > 0 => {
            vec![
                format!("pod {}", group::first_failure_in_words(&first, &job.namespace, node)),
                capitalized(&verdict),
            ]
        }
        (_, Some(pod))
            if conclusion.outcome == Some(JobOutcome::Recovered)
                && pod.has_succeeded()
                && pod.has_restarted =>
        {
            vec![verdict, format!("A container of pod {} had to restart", pod.name)]
        }
        (_, Some(pod)) if !pod.has_succeeded() && conclusion.outcome != Some(JobOutcome::WorkLost) => {
            let before =
                if conclusion.outcome == Some(JobOutcome::Recovered) { "Before that, pod" } else { "Pod" };
            vec![verdict, format!("{before} {}", group::end_in_words(pod, &job.namespace, node))]
        }
        (_, None) if answer.lacks_pods() && conclusion.outcome.is_some() => {
            vec![verdict, "The pod that it failed for is gone".to_owned()]
        }
        _ => vec![verdict],
    };
    if conclusion.outcome == Some(JobOutcome::WorkLost) {
        sentences.extend(attempt.and_then(|attempt| advice(job, &attempt.ending)));
    }
    let refusal = answer.refusal().filter(|_| conclusion.result() != Outcome::Succeeded);
    sentences.extend(refusal.map(|message| format!("Its pods could not be created: {message}")));
    sentences.extend(manager(job).map(|manager| format!("It ran elsewhere, managed by {manager}")));
    sentences.extend(match (job.exists, &answer.end, job.ended_at()) {
        (true, ..) | (false, None, None) => None,
        (false, Some(_), None) => Some("The Job is gone".to_owned()),
        (false, Some(_), Some(time)) => Some(format!("The Job is gone, and ended {}", scope.layout.at(time))),
        (false, None, Some(time)) => Some(format!("Its last pod ended {}", scope.layout.at(time))),
    });
    sentences.extend(conclusion.outcome.map(|outcome| format!("Outcome: {outcome}")));
    format!("{verb}: {}.", sentences.join(". "))
}

/// How the Job itself ended.
fn verdict(answer: &JobAnswer, conclusion: &Conclusion) -> String {
    const REPLACED: &str = "its CronJob replaced it with the next run before it had finished";
    let Some(verdict) = answer.end.as_ref().map(|end| &end.verdict) else {
        let unknown = "the Job itself is gone or was not read, so this goes by its pods alone";
        return if answer.was_replaced() { REPLACED } else { unknown }.to_owned();
    };
    let reason = verdict.reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
    match (verdict.state, conclusion.outcome) {
        (JobState::Complete, Some(JobOutcome::WorkLost)) => format!(
            "it is Complete, but only because {} exited with 0 {}, so its work may not be done",
            conclusion.pod.map_or("a pod".to_owned(), |pod| format!("pod {}", pod.name)),
            match conclusion.pod.map(|pod| pod.cause) {
                Some(Cause::OutOfMemory) => "after one of its processes was killed for lack of memory",
                _ => "when it was stopped",
            }
        ),
        (JobState::Complete, None) => {
            "it is Complete, but it counted a pod that was not seen to end, which may have been interrupted"
                .to_owned()
        }
        (JobState::Complete, _) => format!("it is Complete{reason}"),
        (JobState::Failed, _) => {
            let message = verdict.message.as_deref().unwrap_or("it is Failed").trim_end_matches('.');
            let indexes =
                verdict.failed_indexes.as_ref().map(|indexes| format!(". Failed indexes: {indexes}"));
            format!("{message}{reason}{}", indexes.unwrap_or_default())
        }
        (JobState::Deleted, _) if conclusion.result() == Outcome::Succeeded => {
            "its pods had done their work when it was deleted".to_owned()
        }
        (JobState::Deleted, _) if answer.was_replaced() => REPLACED.to_owned(),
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
        OptIn::PodTemplate => "The pod had opted in to a retry, so the guard was not reached, or does not enforce that".to_owned(),
        OptIn::Nowhere | OptIn::JobOnly => format!(
            "With the annotation {FAIL_IF_INTERRUPTED_ANNOTATION} on its pod template, the guard would have had it run again"
        ),
    })
}

/// What follows "has not ended:".
fn standing(scope: &Scope, answer: &JobAnswer) -> String {
    let job = answer.job;
    if answer.end.is_some() {
        "it is waiting for its last pods to stop".to_owned()
    } else if job.progress.as_ref().is_some_and(|progress| progress.is_suspended) {
        let event = scope.owner_events.about(&job.key()).and_then(|events| events.suspension());
        let by = event.and_then(|event| event.source.as_ref().zip(event.message.as_ref()));
        format!(
            "it is suspended{}",
            by.map_or(String::new(), |(source, message)| format!(" by {source}: {message}"))
        )
    } else if let Some(manager) = manager(job).filter(|_| answer.working.is_empty()) {
        format!("it runs elsewhere, managed by {manager}, so its pods are not in this cluster")
    } else if let Some(message) = answer.refusal() {
        format!("its pods cannot be created: {message}")
    } else if let Some(attempt) = answer.attempt() {
        let count = answer.working.len();
        let others = if count > 1 { format!(", one of {count} at work,") } else { String::new() };
        let words = standing::in_words(attempt.ending.timeline(), &attempt.live);
        format!("pod {}{others} has not ended: {words}", attempt.ending.spec().pod.name)
    } else if !answer.working.is_empty() {
        format!("{} of its pods are at work", answer.working.len())
    } else if let Some(pod) = answer.ended.iter().find(|pod| pod.helper.is_some()) {
        format!("it can go on when the other containers of pod {} have stopped", pod.name)
    } else if answer.attempts() == 0 {
        "it has no pod yet".to_owned()
    } else if answer.ended.is_empty() {
        "none of its pods was found".to_owned()
    } else {
        "it has no pod at work, and has yet to retry or finish".to_owned()
    }
}

fn manager(job: &KnownJob) -> Option<&str> {
    job.progress.as_ref()?.managed_by.as_deref()
}

fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
