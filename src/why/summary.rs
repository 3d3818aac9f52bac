//! `--summary`: one row for each workload and cause, the worst first.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use jiff::Timestamp;
use serde_json::json;

use super::{
    Attempt, live,
    table::{self, Row},
};
use crate::api::{Cause, Outcome};

const HEADINGS: [&str; 6] = ["NAMESPACE", "WORKLOAD", "RESULT", "CAUSE", "PODS", "LATEST"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    /// The rows are sorted by this field first.
    standing: Standing,
    namespace: String,
    /// Such as `CronJob/nightly`, or `Pod/NAME` for a pod with no owner.
    workload: String,
    cause: Option<Cause>,
    detail: Option<String>,
}

/// The result of a pod that has ended, or else whether it is in trouble. The worst is first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Standing {
    Failed,
    /// The pod is live, and is stuck or has had a run that failed.
    Failing,
    Unknown,
    Interrupted,
    Succeeded,
    Live,
}

/// Each group with its count of pods and its latest time.
fn groups(attempts: impl Iterator<Item = Attempt>) -> Vec<(Group, (usize, Option<Timestamp>))> {
    let mut groups = BTreeMap::<Group, (usize, Option<Timestamp>)>::new();
    for attempt in attempts {
        let (group, time) = group_of(&attempt);
        let (count, latest) = groups.entry(group).or_default();
        *count += 1;
        *latest = time.max(*latest);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(group, count_and_time)| (group.standing, Reverse(*count_and_time)));
    groups
}

pub fn summary_as_json(out: &mut impl Write, attempts: impl Iterator<Item = Attempt>) -> io::Result<()> {
    groups(attempts).into_iter().try_for_each(|(group, (pods, latest))| {
            let Group { standing, namespace, workload, cause, detail } = group;
            let result = standing.to_string();
            let line = json!({"namespace": namespace, "workload": workload, "result": result, "cause": cause, "detail": detail, "pods": pods, "latest": latest});
            writeln!(out, "{line}")
        })
}

pub fn summary(
    out: &mut impl Write,
    attempts: impl Iterator<Item = Attempt>,
    with_namespace: bool,
) -> io::Result<()> {
    let groups = groups(attempts);
    let pods: usize = groups.iter().map(|(_, (count, _))| count).sum();
    writeln!(out, "{pods} pod{}, the worst first.", if pods == 1 { "" } else { "s" })?;
    let rows = groups.into_iter().map(|(group, (count, latest))| {
        let Group { standing, namespace, workload, cause, detail } = group;
        let cause = cause.map(|cause| table::with_detail(cause, detail.as_deref())).or(detail);
        let cause = cause.unwrap_or_else(|| "-".to_owned());
        let result = match standing {
            Standing::Failed | Standing::Failing => Outcome::Failed,
            Standing::Interrupted => Outcome::Interrupted,
            Standing::Succeeded => Outcome::Succeeded,
            Standing::Unknown | Standing::Live => Outcome::Unknown,
        };
        Row {
            result,
            cells: vec![
                namespace,
                workload,
                standing.to_string(),
                cause,
                count.to_string(),
                table::time(latest),
            ],
        }
    });
    table::columns(out, &HEADINGS, rows.collect(), with_namespace)
}

/// A pod's group, and the time of its end or of its last failure.
fn group_of(Attempt { ending, live, .. }: &Attempt) -> (Group, Option<Timestamp>) {
    let spec = ending.spec();
    let workload = ending
        .workload()
        .map_or(format!("Pod/{}", spec.pod.name), |workload| format!("{}/{}", workload.kind, workload.name));
    let group = |standing, cause, detail| Group {
        standing,
        namespace: ending.key().namespace().to_owned(),
        workload,
        cause,
        detail,
    };
    if ending.work_has_ended() {
        let standing = match spec.result {
            Outcome::Failed => Standing::Failed,
            Outcome::Unknown => Standing::Unknown,
            Outcome::Interrupted => Standing::Interrupted,
            Outcome::Succeeded => Standing::Succeeded,
        };
        return (group(standing, Some(spec.cause), spec.detail.clone()), ending.work_ended_at());
    }
    if let Some(failure) = live::last_failure(ending.timeline()) {
        let detail = failure.detail.map(|detail| detail.to_string());
        return (group(Standing::Failing, Some(failure.cause), detail), failure.time);
    }
    match live::standing(ending.timeline(), live) {
        standing if standing.is_stuck => (group(Standing::Failing, None, Some(standing.state)), None),
        _ => (group(Standing::Live, None, None), None),
    }
}
