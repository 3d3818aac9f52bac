//! The sentences with which the answer about a workload or a selector opens.

use itertools::Itertools;

use super::{
    JobAnswer, Scope, Target,
    cron_jobs::Runs,
    group::{self, GroupFailure},
    job_sentence, node_answer, sentence,
    standing::standing,
};
use crate::api::{JobOutcome, JobState, Outcome};

/// A CronJob deletes the run that it replaces and creates the next in one step.
const REPLACEMENT_SECONDS: i64 = 2;

/// A sentence, with the result whose colour it gets. It holds text from the cluster.
pub type FirstLine = (Outcome, String);

pub fn first_lines(scope: &Scope, jobs: &[JobAnswer], failure: Option<&GroupFailure>) -> Vec<FirstLine> {
    let of_job =
        |job: &JobAnswer| (job.result().unwrap_or(Outcome::Unknown), job_sentence::sentence(scope, job));
    let of_failure = failure.map(|failure| of_first_failure(scope, failure));
    let of_obstacle = || obstacle(scope).map(|sentence| (Outcome::Failed, sentence));
    match &scope.question.target {
        Target::Pod(_) | Target::Jobs => Vec::new(),
        Target::Job(_) => jobs.iter().map(of_job).collect(),
        Target::CronJob(name) => {
            let namespaces = jobs.iter().map(|run| &*run.job.namespace).chain(scope.cron_jobs.namespaces());
            namespaces.sorted().dedup().map(|namespace| of_cron_job(scope, namespace, name, jobs)).collect()
        }
        Target::Node(name) => Vec::from_iter(node_answer::first_line(scope, name)),
        Target::All => Vec::from_iter(of_failure),
        Target::Workload { .. } => of_obstacle().into_iter().chain(of_failure).collect(),
        Target::Owner { .. } => {
            let unfinished = || jobs.iter().find(|job| job.result() != Some(Outcome::Succeeded));
            let lost_work = jobs.iter().filter(|job| job.outcome() == Some(JobOutcome::WorkLost)).take(1);
            let first = lost_work.map(of_job).chain(of_failure).collect_vec();
            if first.is_empty() {
                Vec::from_iter(unfinished().map(of_job).or_else(of_obstacle))
            } else {
                first
            }
        }
    }
}

/// What holds up a workload that has no Job.
pub fn obstacle(scope: &Scope) -> Option<String> {
    let stalled = scope.pods.deleters.rollouts.stalled().filter(|(deployment, _)| {
        scope.question.target.is("Deployment", deployment.name())
            && scope.question.covers_namespace(deployment.namespace())
    });
    let stall = stalled.min().map(|(deployment, message)| {
        format!(
            "The rollout of Deployment {deployment} has stalled (ProgressDeadlineExceeded): {}.",
            message.trim_end_matches('.')
        )
    });
    let stuck_pod = || {
        let pod = scope.working_pod(scope.pods.summaries())?;
        standing(pod.ending.timeline(), &pod.live).is_stuck.then(|| sentence::answer(&pod.ending, &pod.live))
    };
    let sentences = stall.into_iter().chain(forbidden_pods(scope).or_else(stuck_pod)).join(" ");
    (!sentences.is_empty()).then_some(sentences)
}

/// A sentence, if the workload's controller has been refused a pod since it last created one.
fn forbidden_pods(scope: &Scope) -> Option<String> {
    let Target::Workload { kind, name, .. } = &scope.question.target else { return None };
    let refused_at = |about: &super::owner_events::AboutOwner| {
        about.failed_create.as_ref().map(|event| event.latest_time())
    };
    let (owner, about) = scope.owner_events.all().max_by_key(|(_, about)| refused_at(about))?;
    let newest_pod = scope.pods.summaries().filter_map(|summary| summary.pod.created_at).max();
    let message = about
        .refusal(newest_pod)
        .filter(|_| scope.question.filter.includes_time(refused_at(about).flatten()))?;
    Some(format!("{kind} {}/{name} cannot create its pods: {message}.", owner.namespace()))
}

fn of_first_failure(scope: &Scope, GroupFailure { first, summary }: &GroupFailure) -> FirstLine {
    let node = scope.pods.tracker.ending(&summary.key).and_then(|ending| ending.spec().node.clone());
    (
        first.pod.result,
        format!("Pod {}.", group::first_failure_in_words(first, summary.key.namespace(), node.as_deref())),
    )
}

/// `jobs` are the runs of every namespace, oldest first.
fn of_cron_job(scope: &Scope, namespace: &str, name: &str, jobs: &[JobAnswer]) -> FirstLine {
    let runs: Vec<_> = jobs.iter().filter(|run| run.job.namespace == namespace).collect();
    let findings = scope.cron_jobs.get(namespace, name).findings(
        scope.layout,
        &Runs {
            newest: runs.last().map(|run| run.job),
            oldest_active: runs.iter().map(|run| run.job).find(|job| !job.is_over()),
            deleted_for_newest: deleted_for_newest(scope, name, &runs),
        },
    );
    let (subject, findings) = (format!("CronJob {namespace}/{name}"), findings.join(", and "));
    let Some(newest) = runs.last() else { return (Outcome::Unknown, format!("{subject} {findings}.")) };
    let opening = match &*findings {
        "" => format!("The latest run of {subject}"),
        _ => format!("{subject} {findings}. Its latest run"),
    };
    let sentence = format!("{opening}, Job {}, {}", newest.job.name, job_sentence::predicate(scope, newest));
    (newest.result().unwrap_or(Outcome::Unknown), sentence)
}

/// The run that was deleted, unfinished, as the newest began. Without the recorder only an Event is left of it.
fn deleted_for_newest<'a>(scope: &'a Scope, cron_job: &str, runs: &[&JobAnswer<'a>]) -> Option<&'a str> {
    let (newest, earlier) = runs.split_last()?;
    let began = newest.job.created_at?.as_second();
    let is_at_that_time = |time: jiff::Timestamp| (time.as_second() - began).abs() <= REPLACEMENT_SECONDS;
    let had_finished =
        |run: &JobAnswer| run.end.as_ref().is_some_and(|end| end.verdict.state != JobState::Deleted);
    // The history is cut short when a run ends, which a very brief one does at that time too.
    let is_brief = newest.job.ended_at().is_some_and(is_at_that_time);
    let deletions = scope.pods.deleters.deletions_of_jobs().filter(|(job, deletion)| {
        job.namespace() == newest.job.namespace
            && deletion.cron_job == cron_job
            && is_at_that_time(deletion.time)
            && !is_brief
            && !runs.iter().any(|run| run.job.name == job.name() && had_finished(run))
    });
    let by_its_pod = earlier.last().filter(|run| {
        run.outcome() == Some(JobOutcome::Interrupted)
            && !had_finished(run)
            && run
                .pod()
                .is_some_and(|pod| pod.was_plainly_deleted() && pod.stopped_at.is_some_and(is_at_that_time))
    });
    deletions.map(|(job, _)| job.name()).max().or(by_its_pod.map(|run| &*run.job.name))
}
