//! Many pods at a glance.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use super::{Attempt, report::colour, sentence};
use crate::{
    api::{Certainty, Outcome},
    ending::Ending,
    text::one_line,
};

const HEADINGS: [&str; 8] = ["NAMESPACE", "POD", "RESULT", "CAUSE", "EXIT", "CONTAINER", "RESTARTS", "ENDED"];
const RESULT_COLUMN: usize = 2;

/// A sentence of totals by cause, and then a row for each pod.
pub fn table(
    out: &mut impl Write,
    attempts: impl Iterator<Item = Attempt>,
    with_namespace: bool,
) -> io::Result<()> {
    let mut totals = BTreeMap::<_, usize>::new();
    let mut rows = vec![(Outcome::Unknown, HEADINGS.map(str::to_owned))];
    for attempt in attempts {
        let spec = attempt.ending.spec();
        // Those that have not ended come last.
        *totals.entry(if attempt.ending.work_has_ended() { Ok(spec.cause) } else { Err(()) }).or_default() +=
            1;
        rows.push((spec.result, cells(&attempt).map(|cell| one_line(cell, 256))));
    }
    let totals: Vec<_> = (totals.iter())
        .map(|(cause, count)| format!("{count} {}", cause.map_or("not ended", <&str>::from)))
        .collect();
    let count = rows.len() - 1;
    writeln!(out, "{count} pod{}: {}.\n", if count == 1 { "" } else { "s" }, totals.join(", "))?;
    let width =
        |column: usize| rows.iter().map(|(_, cells)| cells[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(width);
    for (result, [cells @ .., last]) in &rows {
        for (column, (cell, width)) in cells.iter().zip(widths).enumerate().skip(usize::from(!with_namespace))
        {
            let style = colour(if column == RESULT_COLUMN { *result } else { Outcome::Unknown });
            write!(out, "{style}{cell:width$}{style:#}   ")?;
        }
        writeln!(out, "{last}")?;
    }
    Ok(())
}

fn cells(Attempt { ending, exists }: &Attempt) -> [String; HEADINGS.len()] {
    let spec = ending.spec();
    let none = || "-".to_owned();
    let if_ended = |text: String| if ending.work_has_ended() { text } else { none() };
    let exit = match (spec.exit_code, spec.exit) {
        (Some(code), Certainty::Inferred) => format!("{code} (inferred)"),
        (Some(code), _) => {
            sentence::signal(code).map_or(code.to_string(), |signal| format!("{code} ({signal})"))
        }
        (None, _) => "unknown".to_owned(),
    };
    let state = match (exists, ending.is_over()) {
        (false, _) => " (deleted)",
        (true, false) if ending.lingers() => "(still Running)",
        (true, false) => &format!("({})", spec.phase),
        (true, true) => "",
    };
    [
        ending.key().namespace().to_owned(),
        spec.pod.name.clone(),
        if_ended(spec.result.to_string()),
        if_ended(
            spec.detail
                .as_ref()
                .map_or(spec.cause.to_string(), |detail| format!("{} ({detail})", spec.cause)),
        ),
        if_ended(exit),
        spec.container.clone().unwrap_or_else(none),
        spec.containers.iter().map(|container| i64::from(container.restart_count)).sum::<i64>().to_string(),
        spec.ended_at.map_or(String::new(), |time| time.to_string()) + state,
    ]
}

/// One ending of `--watch`.
pub fn line(out: &mut impl Write, ending: &Ending) -> io::Result<()> {
    let style = colour(ending.spec().result);
    writeln!(out, "{style}{}{style:#}", one_line(sentence::answer(ending), 1200))
}
