//! Chooses what an answer shows: a Job's verdict, a table, one pod in full, or several of those.

use std::io::{self, Write};

use jiff::Timestamp;

use super::{
    Attempt, JobAnswer, Log, Observations, Scope, Target, job_answer, live,
    report::{colour, report},
    sentence,
    table::table,
};
use crate::{
    api::{FAIL_IF_INTERRUPTED_ANNOTATION, Outcome},
    ending::OptIn,
    text::one_line,
};

const LINE_LIMIT: usize = 2000;
/// Enough to find a pod that is stuck, without reading every pod of a large workload twice a second.
const PODS_SEARCHED: usize = 200;

pub struct Answer<'a> {
    scope: &'a Scope,
    lacks_recorder: bool,
    jobs: Vec<JobAnswer>,
    /// The pod that is explained in full.
    pub explained: Option<Attempt>,
    has_table: bool,
}

impl<'a> Answer<'a> {
    /// `None` if the question covers no pod and no Job.
    pub fn new(observations: &'a Observations, is_from_files: bool, now: Timestamp) -> Option<Self> {
        let scope = &observations.scope;
        let jobs: Vec<_> = scope.jobs().map(|job| job_answer(scope, job, now)).collect();
        let mut latest_first = scope.attempts().rev();
        let latest = latest_first.next();
        let has_others = latest_first.next().is_some();
        if latest.is_none() && jobs.is_empty() && scope.forbidden_pods().is_none() {
            return None;
        }
        let (explained, has_table) = match &scope.question.target {
            Target::Pod(_) => (latest, has_others),
            Target::All if is_from_files && !has_others && latest.is_some() => (latest, false),
            _ => (jobs.iter().find_map(|job| job.pod.clone()), latest.is_some()),
        };
        let lacks_recorder = observations.sources.has_records == Some(false);
        Some(Self { scope, lacks_recorder, jobs, explained, has_table })
    }

    pub fn write(&self, out: &mut impl Write, log: Option<&Log>) -> io::Result<()> {
        let scope = self.scope;
        let with_namespace = scope.question.namespace.is_none();
        if let (Target::Pod(_), Some(latest)) = (&scope.question.target, &self.explained) {
            report(out, latest, log)?;
            if self.has_table {
                write!(out, "\nOthers have had this name. ")?;
                table(out, scope.attempts().rev().skip(1), with_namespace)?;
            }
            return Ok(());
        }
        let mut is_first = true;
        let mut begin_part =
            |out: &mut dyn Write| if std::mem::take(&mut is_first) { Ok(()) } else { writeln!(out) };
        for (result, sentence) in self.first_lines() {
            begin_part(out)?;
            let style = colour(result).bold();
            writeln!(out, "{style}{}{style:#}", one_line(sentence, LINE_LIMIT))?;
        }
        if self.has_table {
            begin_part(out)?;
            table(out, scope.attempts(), with_namespace)?;
        }
        for note in self.notes() {
            begin_part(out)?;
            writeln!(out, "{note}")?;
        }
        if let Some(explained) = &self.explained {
            begin_part(out)?;
            report(out, explained, log)?;
        }
        Ok(())
    }

    fn first_lines(&self) -> Vec<(Outcome, String)> {
        if self.jobs.is_empty() && matches!(self.scope.question.target, Target::Workload { .. }) {
            return obstacle(self.scope).map(|sentence| (Outcome::Failed, sentence)).into_iter().collect();
        }
        self.jobs.iter().map(|job| (job.result.unwrap_or(Outcome::Unknown), job.sentence.clone())).collect()
    }

    fn notes(&self) -> Vec<String> {
        let stopped = match self.jobs.iter().map(|job| job.stopped_pods).sum() {
            0 => None,
            1 => Some("1 pod was stopped because the Job failed.".to_owned()),
            count => Some(format!("{count} pods were stopped because the Job failed.")),
        };
        let may_lack_pods = self.lacks_recorder && (self.has_table || !self.jobs.is_empty());
        let gone = may_lack_pods
            .then(|| "Pods that are gone are not shown, because the recorder is not installed.".to_owned());
        let misplaced = self.scope.jobs.latest().any(|job| job.opt_in == OptIn::JobOnly).then(|| {
            format!(
                "The annotation {FAIL_IF_INTERRUPTED_ANNOTATION} is on the Job, where it does nothing. \
                 Put it on the pod template, in spec.template.metadata.annotations."
            )
        });
        [stopped, misplaced, gone].into_iter().flatten().collect()
    }
}

/// What holds up a workload that is not a Job.
fn obstacle(scope: &Scope) -> Option<String> {
    let is_stuck = |attempt: &Attempt| live::standing(attempt.ending.timeline(), &attempt.live).is_stuck;
    scope.forbidden_pods().or_else(|| {
        let stuck = scope.working_pods().take(PODS_SEARCHED).find(is_stuck)?;
        Some(sentence::answer(&stuck.ending, &stuck.live))
    })
}

/// What `--wait` is waiting for.
pub fn waiting_for(scope: &Scope, now: Timestamp) -> String {
    let mut jobs = scope.jobs().map(|job| job_answer(scope, job, now));
    let of_first_pod = || scope.working_pods().next().map(|pod| sentence::answer(&pod.ending, &pod.live));
    let sentence = (jobs.find(|job| !job.is_settled).map(|job| job.sentence))
        .or_else(|| obstacle(scope))
        .or_else(of_first_pod)
        .unwrap_or_else(|| format!("There is no {} yet.", scope.question));
    one_line(sentence, LINE_LIMIT)
}
