//! Makes the answer: the rows of all that is asked about, then what each kind of target makes of them, and
//! last the doubts and the filters, which are the same for all.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::{
    Answer, Doubt, Finding, JobRow, NodeFinding, Note, Nothing, Pod, PodRow, State, Summary, Table, Verdict,
    cron_job, group, node, workload,
};
use crate::{
    api::{JobOutcome, Outcome},
    cause::Detail,
    ending::Key,
    job::{FirstFailure, JobPod, OptIn},
    service::Resource,
    why::{
        known::Known,
        question::{JobChoice, OwnerName, PodChoice, Target},
        read::Unread,
    },
};

/// An operator creates the pod of its next step some seconds after the last has ended. Argo takes up to ten.
const NEXT_STEP: SignedDuration = SignedDuration::from_secs(15);

impl<'a> Answer<'a> {
    pub fn of(known: &'a Known, now: Timestamp) -> Self {
        let mut answer = Self::unfiltered(known, now);
        answer.question = known.question.clone();
        answer.weigh_what_was_not_read(known);
        answer.filter(known, now);
        answer
    }

    /// The answer before the doubts and the filters, which already has the pod to explain.
    pub fn unfiltered(known: &'a Known, now: Timestamp) -> Self {
        let question = &known.question;
        let mut answer = Self {
            jobs: known.asked_jobs().into_iter().map(|job| JobRow::of(known, job, now)).collect(),
            pods: known.asked_pods().into_iter().map(|pod| PodRow::of(known, pod)).collect(),
            tables: &[Table::Pods],
            unread: known.sources.unread.keys().copied().collect(),
            ..Self::default()
        };
        match &question.target {
            Target::Pod(_) => answer.about_pod(known),
            // A file with one pod needs no name to be given.
            Target::All if question.is_about_files && answer.pods.len() == 1 => answer.about_pod(known),
            Target::All => answer.about_group(known, !question.selector.whole.is_empty()),
            Target::Node(name) => answer.about_node(known, name),
            Target::Jobs => (answer.verdict, answer.tables) = (answer.verdict_of_all(None), &[Table::Jobs]),
            Target::Job(_) => answer.about_job(known),
            Target::CronJob(name) => answer.about_cron_job(known, &name.name),
            Target::Workload(name) => answer.about_workload(known, name),
            Target::Owner(name) => answer.about_owner(known, name, now),
        }
        answer.note_progress(known);
        answer
    }

    fn explain(&mut self, known: &'a Known, pod: Option<(&str, &JobPod)>) {
        self.explained = pod.and_then(|(namespace, pod)| Pod::of(known, namespace, pod));
    }

    fn about_pod(&mut self, known: &'a Known) {
        self.verdict = self.pods.last().map_or(self.verdict, PodRow::verdict);
        self.verdict.is_final &= self.pods.iter().all(|row| row.pod.work_has_ended);
        self.tables = &[Table::Namesakes];
        self.explain(known, self.pods.last().map(|row| (row.namespace, row.pod)));
    }

    fn about_job(&mut self, known: &'a Known) {
        let is_final = self.jobs.iter().all(|job| job.verdict.is_final);
        let worst = self.jobs.iter().rfind(|job| job.verdict.status != Ok(0)).or(self.jobs.last());
        self.verdict = worst.map_or(self.verdict, |job| Verdict { is_final, ..job.verdict });
        self.findings = self.jobs.iter().map(|job| Finding::Job(job.clone().into())).collect();
        self.notes = notes_about(&self.jobs);
        self.explain(known, self.jobs.iter().find_map(|job| Some((job.namespace, job.main_pod()?))));
    }

    fn about_cron_job(&mut self, known: &'a Known, name: &'a str) {
        let namespaces = self
            .jobs
            .iter()
            .map(|run| run.namespace)
            .chain(known.cron_jobs.iter().map(|(key, _)| key.namespace()));
        for namespace in namespaces.sorted().dedup() {
            let runs = Vec::from_iter(self.jobs.iter().filter(|run| run.namespace == namespace));
            self.findings.push(Finding::CronJob(cron_job::finding(known, namespace, name, &runs).into()));
        }
        self.verdict = self.jobs.last().map_or(self.verdict, |job| job.verdict);
        self.tables = &[Table::Runs];
        self.notes = notes_about(&self.jobs[self.jobs.len().saturating_sub(1)..]);
        self.explain(known, self.jobs.last().and_then(|job| Some((job.namespace, job.main_pod()?))));
    }

    /// Such a workload has replaced every pod but its newest, and deletes pods in every rollout.
    fn about_workload(&mut self, known: &'a Known, name: &'a OwnerName) {
        let obstacle = workload::finding(known, name, &self.pods);
        let newest = self.pods.last().cloned();
        let is_held_up = obstacle.is_some();
        self.findings.extend(obstacle.map(|finding| Finding::Workload(finding.into())));
        let is_worth_telling = |followers, pod: &JobPod| followers > 0 && !pod.was_plainly_deleted();
        let first = self.take_first_failure(known, newest.clone(), false, is_worth_telling);
        self.verdict = match newest.filter(|newest| is_undone(newest) || self.live_state().is_none()) {
            Some(newest) => {
                Verdict { is_final: self.live_state().is_none(), ..first.unwrap_or(newest.verdict()) }
            }
            None if is_held_up => Verdict::not_ended(State::Failing),
            None => Verdict::not_ended(self.live_state().unwrap_or(State::Progressing)),
        };
        let deleted =
            self.pods.iter().filter(|row| name.kind == "Deployment" && row.pod.was_plainly_deleted());
        let last =
            deleted.max_by_key(|row| row.pod.order()).and_then(|row| Pod::of(known, row.namespace, row.pod));
        let last = last.filter(|pod| !pod.deleters.is_empty());
        self.notes
            .extend(last.map(|Pod { row, deleters, .. }| Note::LastDeletion { pod: row.name, deleters }));
    }

    fn about_owner(&mut self, known: &'a Known, name: &'a OwnerName, now: Timestamp) {
        // The newest of its own pods under each name, and the pod with which each of its Jobs ended.
        let has_job =
            |row: &PodRow| known.pods.get(&Key::of(row.namespace, row.pod)).is_some_and(|it| it.has_job);
        let own = self.pods.iter().enumerate().filter(|(_, row)| !has_job(row));
        let own: HashMap<_, _> = own.map(|(place, row)| ((row.namespace, row.name), place)).collect();
        let unsuccessful = self.jobs.iter().filter(|job| job.verdict.state != State::Succeeded);
        let of_jobs = unsuccessful.clone().filter_map(|job| {
            let last = job.conclusion().and_then(|conclusion| conclusion.last_pod).or(job.pod)?;
            self.pods.iter().position(|row| row.pod.is(last))
        });
        let last = own.into_values().chain(of_jobs).filter(|&place| is_undone(&self.pods[place]));
        // An operator deletes the other pods after a failure, also those that never ran.
        let last = last.max_by_key(|&place| {
            (self.pods[place].pod.is_failure(), !self.pods[place].pod.was_plainly_deleted(), place)
        });
        let lost_work = self.jobs.iter().find(|job| job.outcome() == Some(JobOutcome::WorkLost));
        let job = lost_work.or(unsuccessful.clone().next().filter(|_| last.is_none()));
        self.findings.extend(job.map(|job| Finding::Job(job.clone().into())));
        let first =
            self.take_first_failure(known, last.map(|place| self.pods[place].clone()), false, |_, _| true);
        if self.findings.is_empty() {
            self.findings
                .extend(workload::finding(known, name, &self.pods).map(|it| Finding::Workload(it.into())));
        }
        (self.verdict, self.tables) = (self.verdict_of_all(first), &[Table::Jobs, Table::Pods]);
        let last_end = self.pods.iter().filter_map(|row| row.pod.ended_at).max();
        self.verdict.is_final &= last_end.is_none_or(|end| now.duration_since(end).abs() >= NEXT_STEP);
    }

    fn about_node(&mut self, known: &'a Known, name: &'a str) {
        self.about_group(known, false);
        self.node_events = node::events(known, name);
        self.findings.extend(NodeFinding::of(known, name, &self.pods, &self.node_events).map(Finding::Node));
        self.tables = &[Table::NotablePods];
    }

    /// A whole namespace is no group, so only a selector's answer opens with its first failure.
    fn about_group(&mut self, known: &'a Known, is_selected: bool) {
        let last =
            self.pods.iter().filter(|row| is_undone(row)).max_by_key(|row| row.pod.is_failure()).cloned();
        let needs_workload = known.question.selector.whole.is_empty();
        let first = self.take_first_failure(known, last, needs_workload, |_, _| is_selected);
        self.verdict = self.verdict_of_all(first);
    }

    /// The verdict of the failure that `last` followed. The answer opens with that, if it is worth telling.
    fn take_first_failure(
        &mut self,
        known: &'a Known,
        last: Option<PodRow<'a>>,
        needs_workload: bool,
        is_worth_telling: impl Fn(usize, &JobPod) -> bool,
    ) -> Option<Verdict> {
        let (first, row) = group::first_failure(&last.filter(is_undone)?, &self.pods, needs_workload)?;
        if is_worth_telling(first.followers, first.pod) {
            self.findings.push(Finding::FirstFailure { first, namespace: row.namespace });
            self.notes.extend(earlier_failure(first));
            self.explained = Pod::of(known, row.namespace, row.pod);
        }
        Some(Verdict::of_ended_pod(first.pod))
    }

    /// The worst state among the pods and Jobs that have not ended.
    fn live_state(&self) -> Option<State> {
        let pods = self.pods.iter().filter(|row| !row.pod.work_has_ended).map(|row| row.state);
        let jobs = self.jobs.iter().map(|job| job.verdict).filter(|job| !job.is_final);
        pods.chain(jobs.map(|job| if job.state.is_failure() { State::Failing } else { job.state })).min()
    }

    fn verdict_of_all(&self, first_failure: Option<Verdict>) -> Verdict {
        let of_jobs = self.jobs.iter().map(|job| job.verdict).rfind(|verdict| verdict.status != Ok(0));
        let ended = first_failure.or(of_jobs).unwrap_or(Verdict::ended(Outcome::Succeeded, None));
        let is_empty = self.pods.is_empty() && self.jobs.is_empty();
        self.live_state().map_or(Verdict { is_final: !is_empty, ..ended }, Verdict::not_ended)
    }

    /// What a wait needs beside the verdict.
    fn note_progress(&mut self, known: &'a Known) {
        let is_job = known.plan.jobs == JobChoice::Named;
        // Only its counts show the start of a Job that runs elsewhere.
        self.work_has_begun = self.jobs.iter().any(|job| job.managed_by.is_some() && job.attempts > 0)
            || self
                .pods
                .iter()
                .any(|row| row.pod.started_at.is_some() && (is_job || !row.pod.work_has_ended));
        let has_unseen_end = || self.pods.iter().any(|row| row.pod.end_was_not_seen());
        self.lacks_pods = self.jobs.last().map_or_else(has_unseen_end, |newest| newest.lacks_pods);
        let job =
            self.jobs.iter().find(|job| !job.verdict.is_final).map(|job| Finding::Job(job.clone().into()));
        let owner = self.findings.iter().find(|it| matches!(it, Finding::CronJob(_) | Finding::Workload(_)));
        let pod = || {
            let working = self.pods.iter().filter(|row| !row.pod.work_has_ended && row.is_listed);
            let worst = working.min_by_key(|row| (row.state != State::Failing, row.name))?;
            Some(Finding::Pod(Pod::of(known, worst.namespace, worst.pod)?.into()))
        };
        self.awaited = job.or(owner.cloned()).or_else(pod);
    }

    /// A pipeline goes on when it gets 0, so that is given only when all that could have changed it was read.
    fn weigh_what_was_not_read(&mut self, known: &Known) {
        let sources = &known.sources;
        let lacks_events = match sources.unread.get(&Resource::Events) {
            Some(Unread::Failing) => true,
            // An account that never had this right still gets an answer for most pods.
            Some(Unread::Forbidden) => sources.has_success_that_needs_events,
            None => sources.has_dropped_events,
        };
        // A named pod is there or not, and a Job counts its pods. Nothing says how many any other group had.
        let may_have_more_pods =
            !matches!(known.plan.pods, PodChoice::Named(_)) && known.plan.jobs != JobChoice::Named;
        let has_gap =
            sources.has_gap && sources.has_records != Some(true) && !known.pods.all().all(|pod| pod.has_job);
        let doubt = match () {
            _ if sources.has_damaged_input => Doubt::DamagedInput,
            _ if self.pods.is_empty() && self.jobs.is_empty() && self.findings.is_empty() => {
                Doubt::NothingFound
            }
            _ if sources.is_incomplete || (sources.lacks(Resource::Jobs) && !self.jobs.is_empty()) => {
                Doubt::Incomplete
            }
            _ if self.verdict.status != Ok(0) => return,
            _ if lacks_events => Doubt::Unread(Resource::Events),
            _ if may_have_more_pods && sources.lacks(Resource::PodExits) => Doubt::Unread(Resource::PodExits),
            _ if may_have_more_pods && has_gap => Doubt::Gap,
            _ => return,
        };
        self.verdict = self.verdict.doubted(doubt);
    }

    /// `--failed` and `--cause` come last, so they cannot change the verdict.
    fn filter(&mut self, known: &'a Known, now: Timestamp) {
        let (question, has_jobs) = (&known.question, !self.jobs.is_empty());
        self.summary =
            question.summary.map(|by| Summary::of(&self.pods, |row| row.is_shown(&question.filter), by));
        self.pods.retain(|row| row.is_shown(&question.filter));
        if question.wants_records && self.summary.is_none() && self.tables != [Table::Jobs] {
            self.records = records(known, &self.pods, now);
        }
        self.jobs.retain(|job| job.is_shown(&question.filter));
        if self.tables == [Table::Namesakes] {
            self.explain(known, self.pods.last().map(|row| (row.namespace, row.pod)));
        }
        let says_something = self.findings.iter().any(|it| !matches!(it, Finding::FirstFailure { .. }));
        let has_rows = if self.tables == [Table::Jobs] {
            !self.jobs.is_empty()
        } else {
            has_jobs || !self.pods.is_empty()
        };
        let (namesake, has_records) = (known.sources.namesake, known.sources.has_records);
        self.nothing = (!says_something && !has_rows).then(|| Nothing {
            earlier_run: known.earlier_run(),
            namesake,
            has_records,
        });
        self.notes.extend((has_records == Some(false) && has_rows).then_some(Note::NoRecorder));
        let left_out = self.pods.iter().filter(|row| !row.is_listed).counts_by(|row| row.state.is_failure());
        let [routine, failures] =
            [false, true].map(|is_failure| left_out.get(&is_failure).copied().unwrap_or(0));
        self.notes.extend((routine + failures > 0).then_some(Note::LeftOut { routine, failures }));
    }
}

fn is_undone(row: &PodRow) -> bool {
    row.pod.work_has_ended && row.pod.left_work_undone()
}

fn earlier_failure(first: FirstFailure) -> Option<Note> {
    Some(Note::EarlierFailure { earlier: first.earlier?, first: first.pod })
}

fn notes_about<'a>(jobs: &[JobRow<'a>]) -> Vec<Note<'a>> {
    let earlier = jobs.iter().find_map(|job| earlier_failure(job.conclusion()?.first_failure?));
    let stopped =
        jobs.iter().flat_map(|job| &job.ended).filter(|pod| pod.detail == Some(Detail::JobFailed)).count();
    let notes = [
        earlier,
        (stopped > 0).then_some(Note::StoppedByFailedJob(stopped)),
        jobs.iter().any(|job| job.opt_in == OptIn::JobOnly).then_some(Note::AnnotationIsOnJob),
    ];
    notes.into_iter().flatten().collect()
}

/// Each pod's record, with its Job's verdict where the recorder would put that. The outcome is part of it only
/// if the question covers the Job, since it rests on all of the Job's pods.
fn records(known: &Known, pods: &[PodRow], now: Timestamp) -> Vec<std::sync::Arc<[u8]>> {
    let mut jobs = HashMap::new();
    let endings = pods
        .iter()
        .filter_map(|row| Some((row, known.pods.tracker.ending(&Key::of(row.namespace, row.pod))?)));
    let with_verdict = endings.map(|(row, mut ending)| {
        let job = ending.spec().owner.as_ref().and_then(|owner| known.jobs.get(row.namespace, &owner.uid));
        if let Some(job) =
            job.map(|job| &*jobs.entry(job.key()).or_insert_with(|| JobRow::of(known, job, now)))
            && let Some((conclusion, end)) = job.conclusion().zip(job.end.as_ref())
        {
            let holders = conclusion.holders_of_verdict(job.ended.iter().copied());
            let is_holder =
                job.was_read && ending.is_over() && holders.iter().flatten().any(|pod| pod.is(row.pod));
            match known.plan.jobs {
                _ if !is_holder && ending.spec().job.is_none() => {}
                JobChoice::None => ending.add_job_verdict(end),
                _ => ending.add_job_verdict(&conclusion.added_to(end, job.ended.len())),
            }
        }
        ending.json()
    });
    with_verdict.collect()
}
