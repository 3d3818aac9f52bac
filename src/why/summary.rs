//! `--summary`: one row for each cause in each workload, node or namespace, the worst first.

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
    layout::Page,
    pods::PodSummary,
    standing::standing,
    suspect_node::{Sample, suspect_node},
    table::{self, Column, Need, Row, counted, or_dash},
};
use crate::api::{Cause, Outcome};

/// What a summary counts pods by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    #[default]
    Workload,
    Node,
    Namespace,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    /// The rows are sorted by this field first.
    health: Health,
    namespace: Option<String>,
    /// Such as `CronJob/nightly`, or `Pod/NAME` for a pod with no owner.
    workload: Option<String>,
    node: Option<String>,
    cause: Option<Cause>,
    detail: Option<String>,
}

/// The result of a pod that has ended, or else whether it is in trouble. The worst is first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Health {
    Failed,
    /// The pod is live, and is stuck or has had a run that failed.
    Failing,
    Unknown,
    Interrupted,
    Succeeded,
    Live,
}

/// How one pod stands.
pub struct Finding {
    pub health: Health,
    cause: Option<Cause>,
    detail: Option<String>,
    /// Of its end, or of its last failure.
    time: Option<Timestamp>,
}

pub struct Summary {
    by: By,
    /// Each group with its count of pods and its latest time.
    groups: Vec<(Group, (usize, Option<Timestamp>))>,
}

impl Summary {
    pub fn new(scope: &Scope, pods: &[&PodSummary], by: By) -> Self {
        let mut groups = BTreeMap::<Group, (usize, Option<Timestamp>)>::new();
        for summary in pods {
            let Finding { health, cause, detail, time } = Finding::of(scope, summary);
            let workload =
                || summary.workload.as_deref().map_or(format!("Pod/{}", summary.pod.name), str::to_owned);
            let group = Group {
                health,
                namespace: (by != By::Node).then(|| summary.key.namespace().to_owned()),
                workload: (by == By::Workload).then(workload),
                node: summary.node.as_deref().filter(|_| by == By::Node).map(str::to_owned),
                cause,
                detail,
            };
            let (count, latest) = groups.entry(group).or_default();
            *count += 1;
            *latest = time.max(*latest);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(group, count_and_time)| (group.health, Reverse(*count_and_time)));
        Self { by, groups }
    }

    pub fn write_json(self, out: &mut impl Write) -> io::Result<()> {
        for (Group { health, namespace, workload, node, cause, detail }, (pods, latest)) in self.groups {
            let mut line = json!({"result": health.to_string(), "cause": cause, "detail": detail, "pods": pods, "latest": latest});
            let keys = match self.by {
                By::Workload => vec![("namespace", namespace), ("workload", workload)],
                By::Node => vec![("node", node)],
                By::Namespace => vec![("namespace", namespace)],
            };
            keys.into_iter().for_each(|(key, value)| line[key] = value.into());
            writeln!(out, "{line}")?;
        }
        Ok(())
    }

    pub fn write(self, page: &mut Page, scope: &Scope) -> io::Result<()> {
        let pods = self.groups.iter().map(|(_, (count, _))| count).sum();
        page.text(&format!("{}, the worst first.", counted(pods, "pod")))?;
        let name_for = |by| if self.by == by { Need::Name } else { Need::Never };
        let spans_namespaces = self.by == By::Workload && scope.question.namespace.is_none();
        let columns = [
            Column::namespace(spans_namespaces || self.by == By::Namespace),
            Column("WORKLOAD", name_for(By::Workload)),
            Column("NODE", name_for(By::Node)),
            Column("RESULT", Need::Result),
            Column("CAUSE", Need::Always),
            Column("PODS", Need::Always),
            Column("LATEST", Need::IfRoom(0)),
        ];
        let layout = page.layout;
        let rows = self.groups.into_iter().map(|(group, (count, latest))| {
            let Group { health, namespace, workload, node, cause, detail } = group;
            let cause = cause.map(|cause| table::with_detail(cause, detail.as_deref())).or(detail);
            let (count, latest) = (count.to_string(), latest.map(|time| layout.time(time)));
            let cells = [namespace, workload, node, Some(health.to_string()), cause, Some(count), latest];
            Row { result: health.into(), cells: cells.map(or_dash).into() }
        });
        table::write(page, &columns, rows)?;
        // The successes count here even if `--failed` hides them.
        let pods = scope.recent_pods();
        let Some(suspect) = suspect_node(pods.into_iter().filter_map(|pod| sample(scope, pod))) else {
            return Ok(());
        };
        page.gap()?;
        page.text(&suspect.to_string())
    }
}

/// `None` for a pod that says nothing about its node, such as one that was deleted or preempted.
fn sample<'a>(scope: &Scope, summary: &'a PodSummary) -> Option<Sample<'a>> {
    let finding = Finding::of(scope, summary);
    let has_failed = match (finding.health, finding.cause) {
        (Health::Interrupted, Some(Cause::Deleted | Cause::Preempted)) => return None,
        (Health::Succeeded | Health::Live, _) => false,
        (Health::Failed | Health::Failing | Health::Unknown | Health::Interrupted, _) => true,
    };
    let workload = summary.workload.as_deref().map(|workload| (summary.key.namespace(), workload));
    Some(Sample { node: summary.node.as_deref()?, workload, has_failed })
}

impl Finding {
    pub fn of(scope: &Scope, summary: &PodSummary) -> Self {
        let PodSummary { key, pod, .. } = summary;
        if summary.work_has_ended {
            let health = match pod.result {
                Outcome::Failed => Health::Failed,
                Outcome::Unknown => Health::Unknown,
                Outcome::Interrupted => Health::Interrupted,
                Outcome::Succeeded => Health::Succeeded,
            };
            let detail = pod.detail.map(|detail| detail.to_string());
            return Self { health, cause: Some(pod.cause), detail, time: pod.ended_at };
        }
        let healthy = Self { health: Health::Live, cause: None, detail: None, time: None };
        // The live pods that are forgotten are the healthy ones.
        let Some(Attempt { ending, live, .. }) = &scope.pods.attempt(key) else { return healthy };
        if let Some(failure) = last_failure(ending.timeline()) {
            let detail = failure.detail.map(|detail| detail.to_string());
            return Self { health: Health::Failing, cause: Some(failure.cause), detail, time: failure.time };
        }
        match standing(ending.timeline(), live) {
            standing if standing.is_stuck => {
                Self { health: Health::Failing, detail: Some(standing.state), ..healthy }
            }
            _ => healthy,
        }
    }
}

impl From<Health> for Outcome {
    fn from(health: Health) -> Self {
        match health {
            Health::Failed | Health::Failing => Self::Failed,
            Health::Interrupted => Self::Interrupted,
            Health::Succeeded => Self::Succeeded,
            Health::Unknown | Health::Live => Self::Unknown,
        }
    }
}
