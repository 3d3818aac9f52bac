//! Many pods at a glance.

use std::{collections::BTreeMap, io};

use itertools::Itertools;

use super::{
    Attempt, Scope, exit,
    last_failure::last_failure,
    layout::{Layout, Page},
    pods::PodSummary,
    standing::standing,
    table::{self, Column, Need::*, Row, counted, or_dash, with_detail},
};
use crate::{
    api::{Cause, Certainty, Outcome},
    ending::Ending,
};

/// What tells the pods of a table apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    Name,
    /// They have all had one name.
    Uid,
}

/// A sentence of totals by cause, the pods that have ended in that order, and then the live ones.
pub fn write(page: &mut Page, scope: &Scope, pods: &[&PodSummary], identity: Identity) -> io::Result<()> {
    let mut totals = BTreeMap::<Cause, usize>::new();
    let mut ended = Vec::new();
    let mut live = Vec::new();
    for summary in pods {
        let attempt = scope.pods.attempt(&summary.key);
        if summary.work_has_ended {
            *totals.entry(summary.pod.cause).or_default() += 1;
            ended.extend(attempt.map(|attempt| (summary.pod.ended_at, ended_row(&attempt, page.layout))));
        } else {
            live.extend(attempt.map(|attempt| live_row(&attempt, page.layout)));
        }
    }
    let live_count = pods.len() - totals.values().sum::<usize>();
    let not_ended = (live_count > 0).then(|| format!("{live_count} not ended"));
    let totals = totals.iter().map(|(cause, count)| format!("{count} {cause}")).chain(not_ended).join(", ");
    let opening = if identity == Identity::Uid { "Others have had this name. " } else { "" };
    page.text(&format!("{opening}{}: {totals}.", counted(pods.len(), "pod")))?;

    let with_namespace = scope.question.namespace.is_none();
    ended.sort_by_key(|(time, _)| *time);
    let ended = ended.into_iter().map(|(_, row)| row);
    table::write(page, &columns(["RESULT", "CAUSE", "ENDED"], with_namespace, identity), ended)?;
    table::write(page, &columns(["STATE", "LAST FAILURE", "AT"], with_namespace, identity), live)
}

fn columns(
    [result, cause, time]: [&'static str; 3],
    with_namespace: bool,
    identity: Identity,
) -> [Column; 10] {
    let by_uid = identity == Identity::Uid;
    [
        Column(
            "NAMESPACE",
            if !with_namespace {
                Never
            } else if by_uid {
                IfRoom(1)
            } else {
                Name
            },
        ),
        Column("POD", if by_uid { IfRoom(0) } else { Name }),
        Column(result, Result),
        Column(cause, Always),
        Column("EXIT", IfRoom(4)),
        Column("CONTAINER", IfRoom(3)),
        Column("RESTARTS", IfRoom(2)),
        Column(time, IfRoom(5)),
        Column("NODE", Wide),
        Column("UID", if by_uid { Name } else { Wide }),
    ]
}

fn row(ending: &Ending, result: Outcome, [state, cause, exit, container, time]: [String; 5]) -> Row {
    let spec = ending.spec();
    let restarts: i64 = spec.containers.iter().map(|container| i64::from(container.restart_count)).sum();
    let (namespace, name, uid) = (ending.namespace().to_owned(), spec.pod.name.clone(), spec.pod.uid.clone());
    let node = or_dash(spec.node.clone());
    Row {
        result,
        cells: vec![namespace, name, state, cause, exit, container, restarts.to_string(), time, node, uid],
    }
}

fn ended_row(Attempt { ending, exists, .. }: &Attempt, layout: Layout) -> Row {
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
    let cells = [
        spec.result.to_string(),
        with_detail(spec.cause, spec.detail.as_deref()),
        exit,
        or_dash(spec.container.clone()),
        or_dash(ending.work_ended_at().map(|time| layout.time(time))) + state,
    ];
    row(ending, spec.result, cells)
}

fn live_row(Attempt { ending, live, .. }: &Attempt, layout: Layout) -> Row {
    let standing = standing(ending.timeline(), live);
    let failure = last_failure(ending.timeline());
    let failure = failure.as_ref();
    let cells = [
        standing.state,
        or_dash(failure.map(|failure| with_detail(failure.cause, failure.detail.map(Into::into)))),
        or_dash(failure.and_then(|failure| failure.exit_code).map(code_cell)),
        or_dash(failure.map(|failure| failure.container.name.clone())),
        or_dash(failure.and_then(|failure| failure.time).map(|time| layout.time(time))),
    ];
    row(ending, if standing.is_stuck { Outcome::Failed } else { Outcome::Unknown }, cells)
}

fn code_cell(code: i32) -> String {
    match exit::meaning(code) {
        // A Windows code's name would not fit.
        Some(meaning) => format!("{code} ({})", meaning.split(',').next().unwrap_or_default()),
        None => code.to_string(),
    }
}
