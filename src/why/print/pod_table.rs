//! Many pods at a glance.

use std::io;

use itertools::Itertools;

use super::{
    exit,
    layout::{Layout, Page},
    table::{self, Column, Need::*, Row, counted, or_dash, with_detail},
};
use crate::why::answer::PodRow;

pub fn totals(pods: &[&PodRow]) -> String {
    let kinds = pods.iter().map(|row| if row.pod.work_has_ended { Ok(row.cause) } else { Err(row.state) });
    let totals = kinds.sorted().dedup_with_count().map(|(count, kind)| match kind {
        Ok(cause) => format!("{count} {}", or_dash(cause)),
        Err(state) => format!("{count} {}", state.to_string().to_lowercase()),
    });
    format!("{}: {}.", counted(pods.len(), "pod"), totals.format(", "))
}

/// The pods that have ended in that order, and then the live ones. With `by_uid`, they have all had one name.
pub fn write(page: &mut Page, pods: &[&PodRow], with_namespace: bool, by_uid: bool) -> io::Result<()> {
    let (mut ended, live): (Vec<&PodRow>, Vec<_>) =
        pods.iter().filter(|row| row.is_listed).partition(|row| row.pod.work_has_ended);
    ended.sort_by_key(|row| row.time);
    for ([result, cause, time], rows) in
        [(["RESULT", "CAUSE", "ENDED"], ended), (["STATE", "LAST FAILURE", "AT"], live)]
    {
        let name_unless_by_uid = |room| if by_uid { IfRoom(room) } else { Name };
        let columns = [
            Column("NAMESPACE", if with_namespace { name_unless_by_uid(1) } else { Never }),
            Column("POD", name_unless_by_uid(0)),
            Column(result, Result),
            Column(cause, Always),
            Column("EXIT", IfRoom(4)),
            Column("CONTAINER", IfRoom(3)),
            Column("RESTARTS", IfRoom(2)),
            Column(time, IfRoom(5)),
            Column("NODE", Wide),
            Column("UID", if by_uid { Name } else { Wide }),
        ];
        let layout = page.layout;
        table::write(page, &columns, rows.into_iter().map(|each| row(each, layout)))?;
    }
    Ok(())
}

fn row(row: &PodRow, layout: Layout) -> Row {
    let exit = match (row.exit_code, row.exit_code.and_then(exit::meaning)) {
        (Some(code), _) if row.pod.is_exit_inferred => format!("{code} (inferred)"),
        // A Windows code's name would not fit.
        (Some(code), Some(meaning)) => format!("{code} ({})", meaning.split(',').next().unwrap_or_default()),
        (None, _) if row.pod.work_has_ended => "unknown".to_owned(),
        (code, _) => or_dash(code),
    };
    let remark = match row.exists {
        false if row.pod.work_has_ended => " (deleted)",
        true if row.pod.lingers => " (still Running)",
        _ => "",
    };
    let cells = vec![
        row.namespace.to_owned(),
        row.name.to_owned(),
        row.live.as_ref().map_or(row.state.to_string(), |live| live.name().to_owned()),
        or_dash(row.cause.map(|cause| with_detail(cause, row.detail.as_deref()))),
        exit,
        or_dash(row.container.as_ref()),
        row.restarts.to_string(),
        or_dash(row.time.map(|time| layout.time(time))) + remark,
        or_dash(row.node),
        row.pod.uid.clone(),
    ];
    Row { state: row.state, cells }
}
