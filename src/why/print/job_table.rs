//! Many Jobs at a glance, as a table or as JSON lines.

use std::io::{self, Write};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    layout::{Layout, Page},
    table::{self, Column, Need::*, Row, counted, or_dash},
};
use crate::{
    api::{Cause, JobOutcome},
    why::answer::{JobRow, JobStanding, State},
};

/// One Job. A key whose value is not known is left out.
#[serde_with::skip_serializing_none]
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Job")]
pub struct Line<'a> {
    namespace: &'a str,
    name: &'a str,
    uid: &'a str,
    /// Only `-o answer` has it.
    #[schemars(required)]
    state: Option<State>,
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

impl<'a> Line<'a> {
    pub fn of(job: &'a JobRow) -> Self {
        Self {
            namespace: job.namespace,
            name: job.name,
            uid: job.uid,
            state: Some(job.verdict.state),
            outcome: job.outcome(),
            pod: job.pod.map(|pod| &*pod.name),
            cause: job.pod.map(|pod| pod.cause),
            detail: job.pod.and_then(|pod| pod.detail).map(Into::into),
            exit_code: job.pod.and_then(|pod| pod.exit_code),
            reason: job.end.as_ref().and_then(|end| end.reason.as_deref()),
            managed_by: job.managed_by,
            attempts: job.attempts,
            started_at: job.started_at,
            ended_at: job.ended_at,
            duration_seconds: job.duration_seconds,
        }
    }
}

pub fn write_json(out: &mut impl Write, jobs: &[JobRow]) -> io::Result<()> {
    for job in jobs {
        serde_json::to_writer(&mut *out, &Line { state: None, ..Line::of(job) })?;
        writeln!(out)?;
    }
    Ok(())
}

/// `noun` is what one of the Jobs is called.
pub fn totals(jobs: &[JobRow], noun: &str) -> String {
    let kinds = jobs.iter().map(|job| (job.conclusion().is_none(), job.outcome().is_none(), job.outcome()));
    let totals = kinds.sorted().dedup_with_count().map(|(count, kind)| match kind {
        (.., Some(outcome)) => format!("{count} {outcome}"),
        (false, ..) => format!("{count} not known"),
        (true, ..) => format!("{count} not ended"),
    });
    format!("{}: {}.", counted(jobs.len(), noun), totals.format(", "))
}

pub fn write(page: &mut Page, jobs: &[JobRow], with_namespace: bool) -> io::Result<()> {
    let columns = [
        Column::namespace(with_namespace),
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
    table::write(page, &columns, jobs.iter().map(|job| row(job, layout)))
}

fn row(job: &JobRow, layout: Layout) -> Row {
    let cause = match (job.reason(), job.pod) {
        (Some(reason), _) => Some(reason.to_owned()),
        (_, Some(pod)) if matches!(job.standing, JobStanding::HeldUp(_)) => {
            Some(format!("{} (still Running)", pod.cause))
        }
        (_, Some(pod)) => Some(table::with_detail(pod.cause, pod.detail.map(Into::into))),
        (None, None) => job.managed_by.map(|name| format!("Managed by {name}")),
    };
    let cells = vec![
        job.namespace.to_owned(),
        job.name.to_owned(),
        or_dash(job.conclusion().map(|conclusion| conclusion.outcome.map_or("Unknown", Into::into))),
        job.attempts.to_string(),
        or_dash(job.duration_seconds.map(|seconds| layout.duration(SignedDuration::from_secs(seconds)))),
        or_dash(cause),
        or_dash(job.pod.map(|pod| &pod.name)),
        or_dash(job.ended_at.map(|time| layout.time(time))) + if job.exists { "" } else { " (deleted)" },
        or_dash(job.pod.and_then(|pod| pod.node.as_ref())),
    ];
    Row { state: job.verdict.state, cells }
}
