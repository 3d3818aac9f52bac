//! Many Jobs at a glance, as a table or as JSON lines.

use std::io::{self, Write};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{
    Filter, JobAnswer, Scope,
    job_answer::Stage,
    layout::{Layout, Page},
    standing::standing,
    table::{self, Column, Need::*, Row, counted},
};
use crate::api::{Cause, JobOutcome, JobState, Outcome};

/// A line of `why jobs -o json`. It is public interface.
#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    namespace: &'a str,
    name: &'a str,
    uid: &'a str,
    outcome: Option<JobOutcome>,
    pod: Option<&'a str>,
    cause: Option<Cause>,
    detail: Option<&'static str>,
    exit_code: Option<i32>,
    reason: Option<&'a str>,
    managed_by: Option<&'a str>,
    attempts: usize,
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    duration_seconds: Option<i64>,
}

/// `--failed` keeps a Job whose work was not done, and one that goes on after a failure. `--cause` goes by
/// the pod that explains the Job.
pub fn is_shown(answer: &JobAnswer, filter: &Filter) -> bool {
    let has_failed = match answer.result() {
        Some(result) => result != Outcome::Succeeded,
        None => answer.conclusion().is_some() || answer.ended.iter().any(|pod| pod.is_failure()),
    };
    let names =
        answer.pod().into_iter().flat_map(|pod| [Some(pod.cause.into()), pod.detail.map(<&str>::from)]);
    (has_failed || !filter.is_failed_only)
        && (filter.causes.is_empty() || names.flatten().any(|name| filter.causes.contains(&name)))
}

pub fn as_json(out: &mut impl Write, answers: &[&JobAnswer], now: Timestamp) -> io::Result<()> {
    for answer in answers {
        let (job, pod) = (answer.job, answer.conclusion().and_then(|conclusion| conclusion.pod));
        let line = Line {
            namespace: &job.namespace,
            name: &job.name,
            uid: &job.uid,
            outcome: answer.outcome(),
            pod: pod.map(|pod| &*pod.name),
            cause: pod.map(|pod| pod.cause),
            detail: pod.and_then(|pod| pod.detail).map(Into::into),
            exit_code: pod.and_then(|pod| pod.exit_code),
            reason: answer.end.as_ref().and_then(|end| end.verdict.reason.as_deref()),
            managed_by: job.progress.as_ref().and_then(|progress| progress.managed_by.as_deref()),
            attempts: answer.attempts(),
            started_at: started_at(answer),
            ended_at: job.ended_at(),
            duration_seconds: duration(answer, now).map(|duration| duration.as_secs()),
        };
        serde_json::to_writer(&mut *out, &line)?;
        writeln!(out)?;
    }
    Ok(())
}

/// A sentence of totals by outcome, and a row for each Job. `noun` is what one of them is called.
pub fn table(
    page: &mut Page,
    scope: &Scope,
    answers: &[&JobAnswer],
    noun: &str,
    now: Timestamp,
) -> io::Result<()> {
    let standing =
        |answer: &&JobAnswer| (answer.conclusion().is_none(), answer.outcome().is_none(), answer.outcome());
    let totals =
        answers.iter().map(standing).sorted().dedup_with_count().map(|(count, standing)| match standing {
            (.., Some(outcome)) => format!("{count} {outcome}"),
            (false, ..) => format!("{count} not known"),
            (true, ..) => format!("{count} not ended"),
        });
    page.text(&format!("{}: {}.", counted(answers.len(), noun), totals.format(", ")))?;
    let columns = [
        Column::namespace(scope.question.namespace.is_none()),
        Column("JOB", Name),
        Column("OUTCOME", Result),
        Column("ATTEMPTS", IfRoom(2)),
        Column("DURATION", IfRoom(3)),
        Column("CAUSE", Always),
        Column("POD", IfRoom(1)),
        Column("ENDED", IfRoom(4)),
        Column("NODE", Wide),
    ];
    let layout = page.layout;
    table::write(page, &columns, answers.iter().map(|answer| row(scope, answer, layout, now)))
}

fn row(scope: &Scope, answer: &JobAnswer, layout: Layout, now: Timestamp) -> Row {
    let summary =
        answer.pod().and_then(|pod| scope.pods_of(answer.job).find(|each| std::ptr::eq(&each.pod, pod)));
    let job = answer.job;
    let outcome = answer.conclusion().map(|conclusion| conclusion.outcome.map_or("Unknown", Into::into));
    let gone = if job.exists { "" } else { " (deleted)" };
    let cells = vec![
        job.namespace.clone(),
        job.name.clone(),
        table::or_dash(outcome.map(str::to_owned)),
        answer.attempts().to_string(),
        table::or_dash(duration(answer, now).map(|time| layout.duration(time))),
        table::or_dash(cause(answer)),
        table::or_dash(answer.pod().map(|pod| pod.name.clone())),
        table::or_dash(job.ended_at().map(|time| layout.time(time))) + gone,
        table::or_dash(summary.and_then(|summary| summary.node.as_deref()).map(str::to_owned)),
    ];
    Row { result: answer.result().unwrap_or(Outcome::Unknown), cells }
}

/// The cause of the pod that explains the Job, or else what the Job says, or what holds it up.
fn cause(answer: &JobAnswer) -> Option<String> {
    let progress = answer.job.progress.as_ref();
    let manager =
        progress.and_then(|progress| progress.managed_by.as_ref()).map(|name| format!("Managed by {name}"));
    let refusal = answer.refusal().map(|_| "FailedCreate".to_owned());
    match (&answer.stage, answer.pod(), &answer.end) {
        _ if answer.was_replaced() => Some("Replaced".to_owned()),
        (Stage::HeldUp(_), Some(pod), _) => Some(format!("{} (still Running)", pod.cause)),
        (_, Some(pod), _) => Some(table::with_detail(pod.cause, pod.detail.map(Into::into))),
        (Stage::Ended(_), None, Some(end)) if end.verdict.state == JobState::Deleted => {
            Some("Deleted".to_owned())
        }
        (Stage::Ended(_), None, Some(end)) if end.verdict.state == JobState::Failed => {
            refusal.or(end.verdict.reason.clone())
        }
        (Stage::Ended(_), ..) => manager,
        _ if progress.is_some_and(|progress| progress.is_suspended) => Some("Suspended".to_owned()),
        _ => manager.or(refusal).or_else(|| {
            answer.attempt().map(|attempt| standing(attempt.ending.timeline(), &attempt.live).state)
        }),
    }
}

fn started_at(answer: &JobAnswer) -> Option<Timestamp> {
    answer.job.progress.as_ref().and_then(|progress| progress.started_at).or(answer.job.created_at)
}

/// Up to now, for a Job that has not ended.
fn duration(answer: &JobAnswer, now: Timestamp) -> Option<SignedDuration> {
    let until = if answer.job.is_over() { answer.job.ended_at()? } else { now };
    Some(SignedDuration::from_secs((until.as_second() - started_at(answer)?.as_second()).max(0)))
}
