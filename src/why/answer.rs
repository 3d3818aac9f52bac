//! Chooses what an answer shows: opening sentences, a table of Jobs or of pods, and one pod in full.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use jiff::Timestamp;

use super::{
    Attempt, JobAnswer, Log, Scope, Target,
    first_lines::{FirstLine, first_lines},
    group::{self, GroupFailure},
    job_table,
    layout::{Page, colour},
    node_answer,
    pod_table::{self, Identity},
    pods::PodSummary,
    report::report,
    sources::print_warning,
    summary::{By, Summary},
};
use crate::{api::FAIL_IF_INTERRUPTED_ANNOTATION, cause::Detail, job::OptIn};

pub struct Answer<'a> {
    scope: &'a Scope,
    now: Timestamp,
    first_lines: Vec<FirstLine>,
    jobs: Vec<JobAnswer<'a>>,
    failure: Option<GroupFailure<'a>>,
    /// Oldest first.
    pods: Vec<&'a PodSummary>,
    /// The pod that is explained in full.
    pub explained: Option<Attempt>,
}

impl<'a> Answer<'a> {
    /// `None` if the question covers no pod and no Job.
    pub fn new(scope: &'a Scope, now: Timestamp) -> Option<Self> {
        let jobs = JobAnswer::all(scope, now);
        let pods = scope.shown_pods();
        let is_one_pod = is_about_one_pod(scope, &pods);
        let failure = group::first_failure(scope, &jobs)
            .filter(|failure| !is_one_pod && is_worth_opening_with(scope, failure));
        let explained = match (&scope.question.target, &failure) {
            _ if is_one_pod => pods.last().and_then(|pod| scope.pods.attempt(&pod.key)),
            (_, Some(failure)) => scope.pods.attempt(&failure.summary.key),
            (Target::Job(_), _) => jobs.iter().find_map(JobAnswer::attempt),
            (Target::CronJob(_), _) => jobs.last().and_then(JobAnswer::attempt),
            _ => None,
        };
        let first_lines = first_lines(scope, &jobs, failure.as_ref());
        let answer = Self { scope, now, first_lines, jobs, failure, pods, explained };
        let is_empty = match scope.question.target {
            Target::Jobs => answer.shown_jobs().is_empty(),
            _ => {
                answer.pods.is_empty()
                    && answer.jobs.is_empty()
                    && (answer.first_lines.is_empty() || answer.failure.is_some())
            }
        };
        (!is_empty).then_some(answer)
    }

    pub fn write(&self, out: &mut impl Write, log: Option<&Log>) -> io::Result<()> {
        let (scope, page) = (self.scope, &mut Page::new(out, self.scope.layout));
        if let (true, Some(latest), Some((_, others))) =
            (is_about_one_pod(scope, &self.pods), &self.explained, self.pods.split_last())
        {
            report(page, latest, log)?;
            return self.write_namesakes(page, others);
        }
        for (result, sentence) in &self.first_lines {
            page.gap()?;
            page.styled(colour(*result).bold(), sentence)?;
        }
        let (job_noun, lists_pods) = match scope.question.target {
            Target::Jobs => (Some("Job"), false),
            Target::CronJob(_) => (Some("run"), false),
            Target::Owner { .. } => (Some("Job"), true),
            _ => (None, true),
        };
        let jobs = self.shown_jobs();
        if let Some(noun) = job_noun.filter(|_| !jobs.is_empty()) {
            page.gap()?;
            job_table::table(page, scope, &jobs, noun, self.now)?;
        }
        let is_node = matches!(scope.question.target, Target::Node(_));
        let mut pods = self.pods.clone();
        pods.retain(|pod| lists_pods && (!is_node || node_answer::is_listed(scope, pod)));
        if !pods.is_empty() {
            page.gap()?;
            pod_table::write(page, scope, &pods, Identity::Name)?;
        }
        node_answer::write_events(page, scope)?;
        for note in self.notes().into_iter().chain(self.left_out().filter(|_| lists_pods)) {
            page.gap()?;
            page.text(&note)?;
        }
        if let Some(explained) = &self.explained {
            page.gap()?;
            report(page, explained, log)?;
        }
        Ok(())
    }

    /// The earlier pods of one name, as a StatefulSet has them.
    fn write_namesakes(&self, page: &mut Page, pods: &[&PodSummary]) -> io::Result<()> {
        if pods.is_empty() {
            return Ok(());
        }
        page.gap()?;
        pod_table::write(page, self.scope, pods, Identity::Uid)?;
        page.gap()?;
        page.text("To open one of them, give its UID in place of the name.")
    }

    /// One `PodExit` a line, or for `why jobs` one Job a line.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        if matches!(self.scope.question.target, Target::Jobs) {
            return job_table::as_json(out, &self.shown_jobs(), self.now);
        }
        self.left_out().iter().for_each(|note| print_warning(note));
        let by_uid: HashMap<_, _> = self.jobs.iter().map(|answer| (&answer.job.uid, answer)).collect();
        for Attempt { mut ending, .. } in self.scope.attempts() {
            let answer = ending.spec().owner.as_ref().and_then(|owner| by_uid.get(&owner.uid));
            if let Some(answer) = answer.filter(|_| ending.spec().job.is_some())
                && let Some((conclusion, end)) = answer.conclusion().zip(answer.end.as_ref())
            {
                ending.add_job_verdict(&conclusion.added_to(&end.verdict, answer.ended.len()));
            }
            out.write_all(&[&ending.json(), &b"\n"[..]].concat())?;
        }
        Ok(())
    }

    pub fn write_summary(&self, out: &mut impl Write, by: By, as_json: bool) -> io::Result<()> {
        let summary = Summary::new(self.scope, &self.pods, by);
        if as_json {
            summary.write_json(out)
        } else {
            summary.write(&mut Page::new(out, self.scope.layout), self.scope)
        }
    }

    fn shown_jobs(&self) -> Vec<&JobAnswer<'a>> {
        self.jobs.iter().filter(|job| job_table::is_shown(job, &self.scope.question.filter)).collect()
    }

    fn notes(&self) -> Vec<String> {
        let scope = self.scope;
        let explained_jobs = match scope.question.target {
            Target::Job(_) => &self.jobs[..],
            Target::CronJob(_) => &self.jobs[self.jobs.len().saturating_sub(1)..],
            _ => &[],
        };
        let first_failures = explained_jobs.iter().filter_map(|job| job.conclusion()?.first_failure);
        let earlier = first_failures
            .chain(self.failure.as_ref().map(|failure| failure.first))
            .find_map(|first| group::earlier_failure(&first, scope.layout));
        let pods = explained_jobs.iter().flat_map(|job| &job.ended);
        let stopped = match pods.filter(|pod| pod.detail == Some(Detail::JobFailed)).count() {
            0 => None,
            1 => Some("1 pod was stopped because the Job failed.".to_owned()),
            count => Some(format!("{count} pods were stopped because the Job failed.")),
        };
        let misplaced = explained_jobs.iter().any(|answer| answer.job.opt_in == OptIn::JobOnly).then(|| {
            format!(
                "The annotation {FAIL_IF_INTERRUPTED_ANNOTATION} is on the Job, where it does nothing. \
                 Put it on the pod template, in spec.template.metadata.annotations."
            )
        });
        let may_lack_pods =
            scope.sources.has_records == Some(false) && !(self.pods.is_empty() && self.jobs.is_empty());
        let gone = may_lack_pods
            .then(|| "Pods that are gone are not shown, because the recorder is not installed.".to_owned());
        [earlier, stopped, self.last_deletion(), misplaced, gone].into_iter().flatten().collect()
    }

    /// Why a Deployment deleted the last pod that it did. One that is still stopping has no cause yet.
    fn last_deletion(&self) -> Option<String> {
        let is_deployment = matches!(self.scope.question.target, Target::Workload { kind: "Deployment", .. });
        let deleted = self.pods.iter().filter(|summary| is_deployment && summary.pod.was_plainly_deleted());
        let last = deleted.max_by_key(|summary| summary.pod.order())?;
        let deleted_by = self.scope.pods.attempt(&last.key)?.live.deleted_by?;
        Some(format!("Of the pods that have ended, {} was deleted last. {deleted_by}", last.pod.name))
    }

    /// A sentence that counts the pods whose endings there was no room for.
    fn left_out(&self) -> Option<String> {
        let forgotten = self.pods.iter().filter(|pod| !self.scope.pods.tracker.has_ending(&pod.key));
        let (failures, routine): (Vec<&&PodSummary>, Vec<_>) =
            forgotten.partition(|each| each.work_has_ended && !each.pod.has_succeeded());
        let failures = match failures.len() {
            0 if routine.is_empty() => return None,
            0 => String::new(),
            count => format!(", and {count} that did not succeed"),
        };
        Some(format!(
            "There are too many pods to list them all. Counted, but not listed: {} that succeeded or have not ended{failures}.",
            routine.len()
        ))
    }
}

/// A file with one pod needs no name to be given.
fn is_about_one_pod(scope: &Scope, pods: &[&PodSummary]) -> bool {
    match scope.question.target {
        Target::Pod(_) => true,
        Target::All => scope.question.is_about_files && pods.len() == 1,
        _ => false,
    }
}

/// A whole namespace is no group, and a Deployment deletes pods in every rollout.
fn is_worth_opening_with(scope: &Scope, GroupFailure { first, .. }: &GroupFailure) -> bool {
    match scope.question.target {
        Target::All => !scope.question.selector.whole.is_empty(),
        Target::Node(_) => false,
        Target::Workload { .. } => first.followers > 0 && !first.pod.was_plainly_deleted(),
        _ => true,
    }
}
