//! `--summary`, as a table or as JSON lines.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{
    layout::Page,
    table::{self, Column, Need, Row, counted, or_dash},
};
use crate::why::{
    answer::{Group, State, Summary, SuspectNode},
    question::By,
};

pub fn totals(summary: &Summary) -> String {
    let counts = || summary.groups.iter().map(|(_, (count, _))| *count);
    let others = match counts().filter(|count| *count == 0).count() {
        0 => String::new(),
        count => format!(", and {} with no pod", counted(count, "failure")),
    };
    format!("{}{others}, the worst first.", counted(counts().sum(), "pod"))
}

fn result(group: &Group) -> String {
    if group.state == State::Healthy { "Live".to_owned() } else { group.state.to_string() }
}

pub fn lines(summary: &Summary) -> impl Iterator<Item = Value> {
    summary.groups.iter().map(|(group, (pods, latest))| {
        let Group { namespace, workload, node, cause, detail, .. } = group;
        let mut line = json!({"result": result(group), "cause": cause, "detail": detail, "pods": pods, "latest": latest});
        match summary.by {
            By::Workload => (line["namespace"], line["workload"]) = (json!(namespace), json!(workload)),
            By::Node => line["node"] = json!(node),
            By::Namespace => line["namespace"] = json!(namespace),
        }
        line
    })
}

pub fn write_json(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    lines(summary).try_for_each(|line| writeln!(out, "{line}"))
}

pub fn write(page: &mut Page, summary: &Summary, spans_namespaces: bool) -> io::Result<()> {
    page.text(&totals(summary))?;
    let name_for = |by| if summary.by == by { Need::Name } else { Need::Never };
    let columns = [
        Column::namespace((summary.by == By::Workload && spans_namespaces) || summary.by == By::Namespace),
        Column("WORKLOAD", name_for(By::Workload)),
        Column("NODE", name_for(By::Node)),
        Column("RESULT", Need::Result),
        Column("CAUSE", Need::Always),
        Column("PODS", Need::Always),
        Column("LATEST", Need::IfRoom(0)),
    ];
    let layout = page.layout;
    let rows = summary.groups.iter().map(|(group, (count, latest))| {
        let Group { state, namespace, workload, node, cause, detail } = group;
        let cause = cause.map(|cause| table::with_detail(cause, detail.as_deref())).or(detail.clone());
        let names = [*namespace, workload.as_deref(), *node].map(or_dash);
        let latest = or_dash(latest.map(|time| layout.time(time)));
        Row {
            state: *state,
            cells: [&names[..], &[result(group), or_dash(cause), count.to_string(), latest]].concat(),
        }
    });
    table::write(page, &columns, rows)?;
    let Some(SuspectNode { node, failures_there, failures, there, elsewhere }) = &summary.suspect else {
        return Ok(());
    };
    page.paragraph(&format!(
        "Node {node} had {failures_there} of the {failures} failures, and the same workloads do well elsewhere: \
         {} of their {} pods failed there, and {} of {} on other nodes. See `why node/{node}`.",
        there.failed, there.all, elsewhere.failed, elsewhere.all
    ))
}
