//! Many pods at a glance.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use itertools::Itertools;
use jiff::Timestamp;

use super::{
    Attempt, Scope, exit, last_failure::last_failure, pods::PodSummary, report::colour, sentence,
    standing::standing,
};
use crate::{
    api::{Cause, Certainty, Outcome},
    ending::Ending,
    text::one_line,
};

const ENDED: [&str; 8] = ["NAMESPACE", "POD", "RESULT", "CAUSE", "EXIT", "CONTAINER", "RESTARTS", "ENDED"];
const LIVE: [&str; 8] = ["NAMESPACE", "POD", "STATE", "LAST FAILURE", "EXIT", "CONTAINER", "RESTARTS", "AT"];
const RESULT_COLUMN: usize = 2;

/// One pod's row. Its first cell is the namespace, and its third has the colour of the result.
pub struct Row {
    pub result: Outcome,
    pub cells: Vec<String>,
}

/// A sentence of totals by cause, the pods that have ended in that order, and then the live ones.
pub fn table(
    out: &mut impl Write,
    scope: &Scope,
    pods: &[&PodSummary],
    with_namespace: bool,
) -> io::Result<()> {
    let mut totals = BTreeMap::<Cause, usize>::new();
    let mut ended = Vec::new();
    let mut live = Vec::new();
    for summary in pods {
        let attempt = scope.pods.attempt(&summary.key);
        if summary.work_has_ended {
            *totals.entry(summary.pod.cause).or_default() += 1;
            ended.extend(attempt.map(|attempt| (summary.pod.ended_at, ended_row(&attempt))));
        } else {
            live.extend(attempt.as_ref().map(live_row));
        }
    }
    let (count, live_count) = (pods.len(), pods.len() - totals.values().sum::<usize>());
    let not_ended = (live_count > 0).then(|| format!("{live_count} not ended"));
    let totals = totals.iter().map(|(cause, count)| format!("{count} {cause}")).chain(not_ended).join(", ");
    writeln!(out, "{count} pod{}: {totals}.", if count == 1 { "" } else { "s" })?;
    ended.sort_by_key(|(time, _)| *time);
    columns(out, &ENDED, ended.into_iter().map(|(_, row)| row).collect(), with_namespace)?;
    columns(out, &LIVE, live, with_namespace)
}

/// An empty line, the headings and the rows, or nothing if there are no rows.
pub fn columns(
    out: &mut impl Write,
    headings: &[&str],
    mut rows: Vec<Row>,
    with_namespace: bool,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    rows.iter_mut().flat_map(|row| &mut row.cells).for_each(|cell| *cell = one_line(&*cell, 256));
    rows.insert(
        0,
        Row { result: Outcome::Unknown, cells: headings.iter().map(|&heading| heading.to_owned()).collect() },
    );
    let width = |column: usize| rows.iter().map(|row| row.cells[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..headings.len()).map(width).collect();
    writeln!(out)?;
    for Row { result, cells } in &rows {
        let Some((last, cells)) = cells.split_last() else { continue };
        for (column, (cell, width)) in
            cells.iter().zip(&widths).enumerate().skip(usize::from(!with_namespace))
        {
            let style = colour(if column == RESULT_COLUMN { *result } else { Outcome::Unknown });
            write!(out, "{style}{cell:width$}{style:#}   ")?;
        }
        writeln!(out, "{last}")?;
    }
    Ok(())
}

fn ended_row(Attempt { ending, exists, .. }: &Attempt) -> Row {
    let spec = ending.spec();
    let exit = match (spec.exit_code, spec.exit) {
        (Some(code), Certainty::Inferred) => format!("{code} (inferred)"),
        (Some(code), _) => code_cell(code),
        (None, _) => "unknown".to_owned(),
    };
    let state = match exists {
        false => " (deleted)",
        true if ending.lingers() => " (still Running)",
        true => "",
    };
    let cells = vec![
        ending.namespace().to_owned(),
        spec.pod.name.clone(),
        spec.result.to_string(),
        with_detail(spec.cause, spec.detail.as_deref()),
        exit,
        or_dash(spec.container.clone()),
        restarts(ending),
        time(ending.work_ended_at()) + state,
    ];
    Row { result: spec.result, cells }
}

fn live_row(Attempt { ending, live, .. }: &Attempt) -> Row {
    let standing = standing(ending.timeline(), live);
    let failure = last_failure(ending.timeline());
    let failure = failure.as_ref();
    let cells = vec![
        ending.namespace().to_owned(),
        ending.spec().pod.name.clone(),
        standing.state,
        or_dash(failure.map(|failure| with_detail(failure.cause, failure.detail.map(Into::into)))),
        or_dash(failure.and_then(|failure| failure.exit_code).map(code_cell)),
        or_dash(failure.map(|failure| failure.container.name.clone())),
        restarts(ending),
        time(failure.and_then(|failure| failure.time)),
    ];
    Row { result: if standing.is_stuck { Outcome::Failed } else { Outcome::Unknown }, cells }
}

pub fn with_detail(cause: Cause, detail: Option<&str>) -> String {
    detail.map_or(cause.to_string(), |detail| format!("{cause} ({detail})"))
}

pub fn time(time: Option<Timestamp>) -> String {
    or_dash(time.map(|time| time.to_string()))
}

fn code_cell(code: i32) -> String {
    match exit::meaning(code) {
        // A Windows code's name would not fit.
        Some(meaning) => format!("{code} ({})", meaning.split(',').next().unwrap_or_default()),
        None => code.to_string(),
    }
}

fn restarts(ending: &Ending) -> String {
    let counts = ending.spec().containers.iter().map(|container| i64::from(container.restart_count));
    counts.sum::<i64>().to_string()
}

pub fn or_dash(text: Option<String>) -> String {
    text.unwrap_or_else(|| "-".to_owned())
}

/// One ending of `--watch`.
pub fn line(out: &mut impl Write, ending: &Ending) -> io::Result<()> {
    let style = colour(ending.spec().result);
    writeln!(out, "{style}{}{style:#}", one_line(sentence::answer(ending, &Default::default()), 1200))
}
