//! A Job's answer, and a group's first failure, in words. They hold text from the cluster.

use itertools::Itertools;

use super::{
    exit,
    layout::Layout,
    pod::{particulars, verb},
    standing,
};
use crate::{
    api::{Cause, FAIL_IF_INTERRUPTED_ANNOTATION, JobOutcome, JobState, Outcome},
    job::{Conclusion, FirstFailure, HeldUp, JobPod, OptIn, Order, SAME_MOMENT},
    why::answer::{JobRow, JobStanding, State},
};

/// What follows the Job's name.
pub fn predicate(job: &JobRow, layout: Layout) -> String {
    let standing = match &job.standing {
        JobStanding::Ended(conclusion) => return ended(job, conclusion, layout),
        JobStanding::HeldUp(HeldUp { pod, .. }) if pod.helper.is_none() => {
            let lost = end(pod, job.namespace);
            return format!(
                "lost work: it has counted a success although pod {lost}. Another container keeps the rest from ending."
            );
        }
        JobStanding::HeldUp(held_up) => {
            return format!(
                "{}: the work of pod {} has ended, and another container keeps the pod and the Job from ending.",
                held_up.result.map_or("has not ended", verb),
                held_up.pod.name
            );
        }
        JobStanding::Stopping => "it is waiting for its last pods to stop".to_owned(),
        JobStanding::Suspended(event) => {
            match event.and_then(|it| it.source.as_ref().zip(it.message.as_ref())) {
                Some((source, message)) => format!("it is suspended by {source}: {message}"),
                None => "it is suspended".to_owned(),
            }
        }
        JobStanding::Elsewhere => {
            let manager = job.managed_by.unwrap_or_default();
            format!("it runs elsewhere, managed by {manager}, so its pods are not in this cluster")
        }
        JobStanding::Refused => format!("its pods cannot be created: {}", job.refusal.unwrap_or_default()),
        JobStanding::AtWork(row, count) if let Some(live) = &row.live => {
            let others = if *count > 1 { format!(", one of {count} at work,") } else { String::new() };
            format!("pod {}{others} has not ended: {}", row.name, standing::in_words(live))
        }
        JobStanding::AtWork(_, count) => format!("{count} of its pods are at work"),
        JobStanding::BehindHelper(pod) => {
            format!("it can go on when the other containers of pod {} have stopped", pod.name)
        }
        JobStanding::NoPodYet => "it has no pod yet".to_owned(),
        JobStanding::PodsNotFound => "none of its pods was found".to_owned(),
        JobStanding::BetweenPods => "it has no pod at work, and has yet to retry or finish".to_owned(),
    };
    let failure = job
        .ended
        .iter()
        .filter(|pod| pod.is_failure() && job.verdict.state == State::Failing)
        .max_by_key(|pod| pod.order());
    let failure =
        failure.map(|pod| format!(" Before that, pod {}.", end(pod, job.namespace))).unwrap_or_default();
    format!("has not ended: {standing}.{failure}")
}

fn ended(job: &JobRow, conclusion: &Conclusion, layout: Layout) -> String {
    let verb = match conclusion.outcome {
        Some(JobOutcome::Succeeded) => "succeeded",
        Some(JobOutcome::Recovered) => "recovered",
        Some(JobOutcome::WorkLost) => "lost work",
        Some(JobOutcome::Failed) => "failed",
        Some(JobOutcome::Interrupted) => "was interrupted",
        None => "ended",
    };
    let verdict = verdict(job, conclusion);
    let more = match (job.explained.as_deref().and_then(particulars), job.gone_pod) {
        (Some(words), _) => format!(": {words}"),
        (_, Some(gone)) => {
            format!(". It is gone, and its Event says {}{}", gone.said.reason, standing::said(&gone.said))
        }
        _ => String::new(),
    };
    let mut sentences = match (conclusion.first_failure, conclusion.pod) {
        (Some(first), _) => {
            vec![format!("pod {}{more}", first_failure(&first, job.namespace)), capitalized(&verdict)]
        }
        (_, Some(pod))
            if conclusion.outcome == Some(JobOutcome::Recovered)
                && pod.has_succeeded()
                && pod.has_restarted =>
        {
            vec![verdict, format!("A container of pod {} had to restart", pod.name)]
        }
        (_, Some(pod)) if !pod.has_succeeded() && conclusion.outcome != Some(JobOutcome::WorkLost) => {
            match conclusion.outcome {
                Some(JobOutcome::Recovered) => {
                    vec![verdict, format!("Before that, pod {}", end(pod, job.namespace))]
                }
                _ => vec![format!("pod {}{more}", end(pod, job.namespace)), capitalized(&verdict)],
            }
        }
        (_, None) if job.lacks_pods && conclusion.outcome.is_some() => {
            vec![verdict, "The pod that it failed for is gone".to_owned()]
        }
        _ => vec![verdict],
    };
    sentences.extend(job.could_have_retried.then(|| match job.opt_in {
        OptIn::PodTemplate => "The pod had opted in to a retry, so the guard was not reached, or does not enforce that".to_owned(),
        OptIn::Nowhere | OptIn::Declined | OptIn::JobOnly => format!(
            "With the annotation {FAIL_IF_INTERRUPTED_ANNOTATION} on its pod template, the guard would have had it run again"
        ),
    }));
    match job.refusal.filter(|_| conclusion.result() != Outcome::Succeeded) {
        Some(message) if conclusion.pod.is_none() => {
            sentences[0] =
                format!("its pods could not be created: {message}. {}", capitalized(&sentences[0]));
        }
        refusal => {
            sentences.extend(refusal.map(|message| format!("Its pods could not be created: {message}")))
        }
    }
    sentences.extend(job.managed_by.map(|manager| format!("It ran elsewhere, managed by {manager}")));
    sentences.extend(match (job.exists, &job.end, job.ended_at) {
        (true, ..) | (false, None, None) => None,
        (false, Some(_), None) => Some("The Job is gone".to_owned()),
        (false, Some(_), Some(time)) => Some(format!("The Job is gone, and ended {}", layout.at(time))),
        (false, None, Some(time)) => Some(format!("Its last pod ended {}", layout.at(time))),
    });
    sentences.extend(conclusion.outcome.map(|outcome| format!("Outcome: {outcome}")));
    format!("{verb}: {}.", sentences.join(". "))
}

/// How the Job itself ended.
fn verdict(job: &JobRow, conclusion: &Conclusion) -> String {
    const REPLACED: &str = "its CronJob replaced it with the next run before it had finished";
    let Some(verdict) = &job.end else {
        let unknown = match conclusion.outcome {
            Some(_) => "the Job itself is gone or was not read, so this goes by its pods alone",
            None => {
                "the Job itself is gone or was not read, and its pods alone cannot show that it completed"
            }
        };
        return if job.was_replaced { REPLACED } else { unknown }.to_owned();
    };
    let reason = verdict.reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
    match (verdict.state, conclusion.outcome) {
        (JobState::Complete, Some(JobOutcome::WorkLost))
            if let Some(pod) = conclusion.pod.filter(|pod| pod.exit_code != Some(0)) =>
        {
            format!("it is Complete, but it counted a success although pod {}", end(pod, job.namespace))
        }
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
        (JobState::Deleted, _) if job.was_replaced => REPLACED.to_owned(),
        (JobState::Deleted, _) => "it was deleted before it had finished".to_owned(),
    }
}

/// What follows the word "pod". It says what came first, and not what caused the rest.
pub fn first_failure(first: &FirstFailure, namespace: &str) -> String {
    if first.followers == 0 {
        return end(first.pod, namespace);
    }
    let FirstFailure { pod, followers, within, .. } = first;
    let (pod, how) = (place(pod, namespace), how(pod));
    let soon = if *within == 0 { "in the same second".to_owned() } else { format!("within {within} s") };
    match first.order {
        Order::ByTime => format!("{pod} ended first ({how}), and {followers} more followed {soon}"),
        Order::ByKindOfEnd => {
            format!("{pod} most likely ended first ({how}), and {followers} more followed {soon}")
        }
        Order::Together if *within > SAME_MOMENT => {
            format!(
                "{pod} ({how}) is among the first, which ended together, and {followers} more ended {soon}"
            )
        }
        Order::Together => {
            format!(
                "{pod} ({how}) and {followers} more ended together, {soon}, and nothing shows which came first"
            )
        }
    }
}

/// What follows the word "pod", for one that ended alone.
fn end(pod: &JobPod, namespace: &str) -> String {
    format!("{} {} ({})", place(pod, namespace), verb(pod.result), how(pod))
}

fn place(pod: &JobPod, namespace: &str) -> String {
    format!(
        "{namespace}/{}{}",
        pod.name,
        pod.node.as_ref().map_or(String::new(), |node| format!(" on node {node}"))
    )
}

pub fn how(pod: &JobPod) -> String {
    let cause = pod.cause.to_string();
    let code = pod.exit_code.map(|code| match exit::meaning(code) {
        Some(meaning) => format!("exit code {code}, {meaning}"),
        None => format!("exit code {code}"),
    });
    [Some(cause), pod.detail.map(|detail| detail.to_string()), code].into_iter().flatten().join(", ")
}

fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
