//! `--summary`: one row for each workload and cause, the worst first.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use jiff::Timestamp;
use serde_json::json;

use super::{
    Attempt, Scope,
    last_failure::last_failure,
    pods::PodSummary,
    standing::standing,
    table::{self, Row},
};
use crate::api::{Cause, Outcome};

const HEADINGS: [&str; 6] = ["NAMESPACE", "WORKLOAD", "RESULT", "CAUSE", "PODS", "LATEST"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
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
pub type Groups = Vec<(Group, (usize, Option<Timestamp>))>;

pub fn groups(scope: &Scope, pods: &[&PodSummary]) -> Groups {
    let mut groups = BTreeMap::<Group, (usize, Option<Timestamp>)>::new();
    for summary in pods {
        let (group, time) = group_of(scope, summary);
        let (count, latest) = groups.entry(group).or_default();
        *count += 1;
        *latest = time.max(*latest);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(group, count_and_time)| (group.standing, Reverse(*count_and_time)));
    groups
}

pub fn as_json(out: &mut impl Write, groups: Groups) -> io::Result<()> {
    groups.into_iter().try_for_each(|(group, (pods, latest))| {
            let Group { standing, namespace, workload, cause, detail } = group;
            let result = standing.to_string();
            let line = json!({"namespace": namespace, "workload": workload, "result": result, "cause": cause, "detail": detail, "pods": pods, "latest": latest});
            writeln!(out, "{line}")
        })
}

pub fn table(out: &mut impl Write, groups: Groups, with_namespace: bool) -> io::Result<()> {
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
fn group_of(scope: &Scope, summary: &PodSummary) -> (Group, Option<Timestamp>) {
    let PodSummary { key, pod, .. } = summary;
    let workload = summary.workload.as_deref().map_or_else(|| format!("Pod/{}", pod.name), str::to_owned);
    let group = |standing, cause, detail| Group {
        standing,
        namespace: key.namespace().to_owned(),
        workload,
        cause,
        detail,
    };
    if summary.work_has_ended {
        let standing = match pod.result {
            Outcome::Failed => Standing::Failed,
            Outcome::Unknown => Standing::Unknown,
            Outcome::Interrupted => Standing::Interrupted,
            Outcome::Succeeded => Standing::Succeeded,
        };
        return (group(standing, Some(pod.cause), pod.detail.map(|detail| detail.to_string())), pod.ended_at);
    }
    // The live pods that are forgotten are the healthy ones.
    let Some(Attempt { ending, live, .. }) = &scope.pods.attempt(key) else {
        return (group(Standing::Live, None, None), None);
    };
    if let Some(failure) = last_failure(ending.timeline()) {
        let detail = failure.detail.map(|detail| detail.to_string());
        return (group(Standing::Failing, Some(failure.cause), detail), failure.time);
    }
    match standing(ending.timeline(), live) {
        standing if standing.is_stuck => (group(Standing::Failing, None, Some(standing.state)), None),
        _ => (group(Standing::Live, None, None), None),
    }
}
