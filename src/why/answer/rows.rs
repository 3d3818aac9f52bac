//! Which rows an answer shows. `--failed` and `--cause` come last, so they cannot change the verdict.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;

use super::{Answer, Finding, JobRow, Note, Nothing, Pod, PodRow, State, Summary, Table, others};
use crate::why::{
    known::Known,
    question::{JobChoice, Target},
    read::Unread,
};

/// The kinds that replace their pods in a rollout or a scale-down.
const REPLACING: [&str; 4] = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"];

impl<'a> Answer<'a> {
    pub(super) fn filter(&mut self, known: &'a Known) {
        let (question, has_jobs) = (&known.question, !self.jobs.is_empty());
        let wants_failures = matches!(question.target, Target::All | Target::Jobs)
            && question.filter.is_failed_only
            && question.filter.causes.is_empty();
        let is_shown = |row: &PodRow| {
            row.is_shown(&question.filter) && !(wants_failures && is_made_up_for(row, &self.jobs))
        };
        if known.plan.lists_workloads {
            self.others = others::failing(known, &self.pods, &self.jobs, is_shown);
        }
        let jobs = if wants_failures { &self.jobs[..] } else { &[] };
        self.summary = question.summary.map(|by| Summary::of(&self.pods, is_shown, jobs, &self.others, by));
        self.pods.retain(is_shown);
        if question.wants_records && self.summary.is_none() && self.tables != [Table::Jobs] {
            self.records = records(known, &self.pods);
        }
        self.jobs.retain(|job| job.is_shown(&question.filter));
        if self.tables == [Table::Namesakes] && !self.others.is_empty() {
            self.tables = &[Table::Pods];
        } else if self.tables == [Table::Namesakes] {
            self.explained = self.pods.last().and_then(|row| Pod::of(known, row.namespace, row.pod));
        }
        let is_about_owner =
            question.target.owner().is_some() || matches!(question.target, Target::Node(_) | Target::Pod(_));
        let says_something = self.findings.iter().any(|it| match it {
            Finding::FirstFailure { .. } | Finding::Pod(_) => false,
            _ => is_about_owner || !question.filter.is_failed_only && question.filter.causes.is_empty(),
        });
        let has_rows = match self.tables {
            [Table::Jobs] => !self.jobs.is_empty(),
            _ => (has_jobs && is_about_owner) || !self.pods.is_empty() || !self.others.is_empty(),
        };
        let (suggestion, has_records) = (known.sources.suggestion.clone(), known.sources.has_records);
        let failing = known.sources.unread.iter().find(|(_, why)| **why == Unread::Failing);
        let nothing = || Nothing {
            earlier_run: known.earlier_run(),
            suggestion,
            unread: failing.map(|(resource, _)| *resource),
            has_records,
            is_all_well: wants_failures,
        };
        self.nothing = (!says_something && !has_rows).then(nothing);
        let is_healthy =
            self.verdict.state == State::Healthy && matches!(question.target, Target::Workload(_));
        self.notes
            .extend((has_records == Some(false) && has_rows && !is_healthy).then_some(Note::NoRecorder));
        let left_out = self.pods.iter().filter(|row| !row.is_listed).counts_by(|row| row.state.is_failure());
        let [routine, failures] =
            [false, true].map(|is_failure| left_out.get(&is_failure).copied().unwrap_or(0));
        self.notes.extend((routine + failures > 0).then_some(Note::LeftOut { routine, failures }));
    }
}

/// Its Job has retried it and is not failing, or its workload has deleted it or put another in its place.
fn is_made_up_for(row: &PodRow, jobs: &[JobRow]) -> bool {
    let is_replaced =
        || row.workload.and_then(|it| it.split_once('/')).is_some_and(|(kind, _)| REPLACING.contains(&kind));
    row.pod.work_has_ended
        && row.job.map_or_else(
            || row.pod.was_plainly_deleted() && is_replaced(),
            |job| !jobs[job].verdict.state.is_failure(),
        )
}

/// Each pod's record, with its Job's verdict where the recorder would put that. The outcome is part of it only
/// if the question covers the Job, since it rests on all of the Job's pods.
fn records(known: &Known, pods: &[PodRow]) -> Vec<Arc<[u8]>> {
    let mut jobs = HashMap::new();
    let with_holders = |job| {
        let job = JobRow::of(known, job);
        (job.conclusion().map(|conclusion| conclusion.holders_of_verdict(job.ended.iter().copied())), job)
    };
    let endings = pods.iter().filter_map(|row| Some((row, known.pods.tracker.ending(row.key)?)));
    let with_verdict = endings.map(|(row, mut ending)| {
        let job = ending.spec().owner.as_ref().and_then(|owner| known.jobs.get(row.namespace, &owner.uid));
        if let Some((Some(holders), job)) =
            job.map(|job| &*jobs.entry(job.key()).or_insert_with(|| with_holders(job)))
            && let Some((conclusion, end)) = job.conclusion().zip(job.end.as_ref())
        {
            let is_holder =
                job.was_read && ending.is_over() && holders.iter().flatten().any(|pod| pod.is(row.pod));
            match known.plan.jobs {
                _ if !is_holder && ending.spec().job.is_none() => {}
                JobChoice::None | JobChoice::OfPods => ending.add_job_verdict(end),
                _ => ending.add_job_verdict(&conclusion.added_to(end, job.ended.len())),
            }
        }
        ending.json()
    });
    with_verdict.collect()
}
