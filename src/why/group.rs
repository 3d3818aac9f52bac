//! The first failure among the pods of a selector or an owner, and the words for any group's.

use std::collections::HashMap;

use super::{JobAnswer, Layout, Scope, Target, exit, pods::PodSummary, sentence};
use crate::{
    api::Outcome,
    job::{self, FirstFailure, Group, JobPod, Order},
};

pub struct GroupFailure<'a> {
    pub first: FirstFailure<'a>,
    /// The pod that `first` names.
    pub summary: &'a PodSummary,
}

/// `None` if no pod's work was left undone, or the question is about no such group. `jobs` are the question's.
pub fn first_failure<'a>(scope: &'a Scope, jobs: &[JobAnswer<'a>]) -> Option<GroupFailure<'a>> {
    let question = &scope.question;
    let pods = scope.recent_pods();
    let is_undone = |summary: &&PodSummary| summary.work_has_ended && summary.pod.left_work_undone();
    let last = match question.target {
        Target::All | Target::Node(_) => {
            let undone = pods.iter().copied().filter(is_undone);
            undone.max_by_key(|summary| (summary.pod.is_failure(), scope.age_order(summary)))
        }
        // Such a workload has replaced every pod but its newest.
        Target::Workload { .. } => {
            pods.iter().copied().max_by_key(|pod| scope.age_order(pod)).filter(is_undone)
        }
        // An operator deletes the other pods after a failure, also those that never ran.
        Target::Owner { .. } => {
            last_attempts_of_owner(scope, &pods, jobs).filter(is_undone).max_by_key(|summary| {
                (summary.pod.is_failure(), !summary.pod.was_plainly_deleted(), scope.age_order(summary))
            })
        }
        Target::Pod(_) | Target::Job(_) | Target::Jobs | Target::CronJob(_) => None,
    }?;
    // With no selector, only a workload holds pods together.
    let is_whole_namespace =
        matches!(question.target, Target::All | Target::Node(_)) && question.selector.whole.is_empty();
    let is_in_group = |other: &&PodSummary| {
        let has_same_workload =
            other.key == last.key || (last.workload.is_some() && other.workload == last.workload);
        other.work_has_ended
            && other.key.namespace() == last.key.namespace()
            && (has_same_workload || !is_whole_namespace)
    };
    let group: Vec<_> = pods.iter().copied().filter(is_in_group).map(|summary| &summary.pod).collect();
    let first = job::first_failure(&last.pod, &group, Group::Other);
    let summary = pods.into_iter().find(|summary| std::ptr::eq(&summary.pod, first.pod))?;
    Some(GroupFailure { first, summary })
}

/// The pod with which each of an owner's Jobs ended, and the newest of its own pods under each name.
fn last_attempts_of_owner<'a>(
    scope: &'a Scope,
    pods: &[&'a PodSummary],
    jobs: &[JobAnswer<'a>],
) -> impl Iterator<Item = &'a PodSummary> {
    let mut newest = HashMap::<_, &PodSummary>::new();
    for &summary in pods.iter().filter(|summary| !summary.has_job) {
        let known = newest.entry((summary.key.namespace(), &summary.pod.name)).or_insert(summary);
        *known = std::cmp::max_by_key(*known, summary, |pod| scope.age_order(pod));
    }
    let of_jobs = jobs.iter().filter(|job| job.result() != Some(Outcome::Succeeded)).filter_map(|job| {
        let last = job.conclusion().and_then(|conclusion| conclusion.last_pod).or(job.pod())?;
        scope.pods_of(job.job).find(|summary| std::ptr::eq(&summary.pod, last))
    });
    newest.into_values().chain(of_jobs)
}

/// What follows the word "pod". It says what came first, and not what caused the rest.
pub fn first_failure_in_words(first: &FirstFailure, namespace: &str, node: Option<&str>) -> String {
    if first.followers == 0 {
        return end_in_words(first.pod, namespace, node);
    }
    let FirstFailure { pod, followers, within, .. } = first;
    let (pod, how) = (place(pod, namespace, node), how(pod));
    let soon = if *within == 0 { "in the same second".to_owned() } else { format!("within {within} s") };
    match first.order {
        Order::ByTime => format!("{pod} ended first ({how}), and {followers} more followed {soon}"),
        Order::ByKindOfEnd => {
            format!("{pod} most likely ended first ({how}), and {followers} more followed {soon}")
        }
        Order::Together => {
            format!(
                "{pod} ({how}) and {followers} more ended together, {soon}, and nothing shows which came first"
            )
        }
    }
}

/// What follows the word "pod", for one that ended alone.
pub fn end_in_words(pod: &JobPod, namespace: &str, node: Option<&str>) -> String {
    format!("{} {} ({})", place(pod, namespace, node), sentence::verb(pod.result), how(pod))
}

/// A sentence about the failure that came before the first, if there was one.
pub fn earlier_failure(first: &FirstFailure, layout: Layout) -> Option<String> {
    let earlier = first.earlier?;
    let time = earlier.stopped_at.map_or(String::new(), |time| format!(" {}", layout.at(time)));
    let (verb, how) = (sentence::verb(earlier.result), how(earlier));
    Some(format!(
        "Earlier, pod {} {verb}{time} ({how}) while pod {} was running. If they work together, the trouble may have begun there.",
        earlier.name, first.pod.name
    ))
}

fn place(pod: &JobPod, namespace: &str, node: Option<&str>) -> String {
    format!("{namespace}/{}{}", pod.name, node.map_or(String::new(), |node| format!(" on node {node}")))
}

fn how(pod: &JobPod) -> String {
    let cause = pod.cause.to_string();
    let code = pod.exit_code.map(|code| match exit::meaning(code) {
        Some(meaning) => format!("exit code {code}, {meaning}"),
        None => format!("exit code {code}"),
    });
    [Some(cause), pod.detail.map(|detail| detail.to_string()), code]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}
