//! One pod, as a row and in full.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Deleter, Evidence, Live, State, Verdict, deleter,
    evidence::{self, PodEvents},
    standing,
};
use crate::{
    api::{Cause, StatedReason},
    cause::{self, Detail, Timeline},
    ending::{Ending, Key},
    job::JobPod,
    pod::Rank,
    service::cluster::Error,
    why::{
        known::{Known, pods::KnownPod},
        question::Filter,
    },
};

/// One pod. For a live one, the cause, the code, the container and the time are those of its last failure.
#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Pod")]
pub struct PodRow<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub workload: Option<&'a str>,
    pub node: Option<&'a str>,
    pub state: State,
    pub cause: Option<Cause>,
    /// More about the cause. For a pod that is failing with no cause, it says what holds the pod up.
    pub detail: Option<Cow<'static, str>>,
    pub exit_code: Option<i32>,
    pub container: Option<Box<str>>,
    pub time: Option<Timestamp>,
    pub restarts: i64,
    /// The pod is still in the cluster, or in the last state that a file has.
    pub exists: bool,
    #[serde(skip)]
    pub pod: &'a JobPod,
    #[serde(skip)]
    pub key: &'a Key,
    /// The place of its Job among the answer's, before the filters.
    #[serde(skip)]
    pub job: Option<usize>,
    /// Its ending was kept. Any other pod is only counted.
    #[serde(skip)]
    pub is_listed: bool,
    /// Where a listed pod stands whose work goes on.
    #[serde(skip)]
    pub live: Option<Box<Live>>,
}

/// The pod that is explained in full.
#[derive(Clone)]
pub struct Pod<'a> {
    pub row: PodRow<'a>,
    pub ending: Ending,
    pub deleters: Vec<Deleter<'a>>,
    /// Only of a pod that is being deleted.
    pub finalizers: &'a [String],
    /// What belongs beside the cause, or beside what holds the pod up.
    pub remarks: Vec<Evidence>,
    /// The Events that neither the timeline nor the remarks have.
    pub other_events: Vec<&'a StatedReason>,
}

pub struct Log {
    pub container: String,
    /// It is of the run before the one in the container's state.
    pub is_previous: bool,
    pub lines: Vec<String>,
    pub gap: Option<LogGap>,
}

/// Why a log has no lines, or not the last ones.
pub enum LogGap {
    PodIsGone,
    Forbidden,
    Unreadable(Error),
    LinesTooLong,
}

impl<'a> PodRow<'a> {
    pub(super) fn of(known: &'a Known, kept: &'a KnownPod) -> Self {
        let KnownPod { key, pod, workload, .. } = kept;
        let mut row = Self {
            namespace: key.namespace(),
            name: &pod.name,
            uid: &pod.uid,
            workload: workload.as_deref(),
            node: pod.node.as_deref(),
            // A live pod keeps this only if its ending is forgotten, as those of healthy pods are first.
            state: match pod.work_has_ended {
                true => pod.result.into(),
                false if pod.restarts == 0 && known.pods.tracker.is_ready(key) => State::Healthy,
                false => State::Unknown,
            },
            cause: pod.work_has_ended.then_some(pod.cause),
            detail: pod.detail.filter(|_| pod.work_has_ended).map(|detail| <&str>::from(detail).into()),
            exit_code: pod.exit_code,
            container: pod.container.clone(),
            time: pod.ended_at.filter(|_| pod.work_has_ended),
            restarts: pod.restarts,
            exists: known.pods.tracker.exists(key),
            pod,
            key,
            job: None,
            is_listed: known.pods.tracker.has_ending(key),
            live: None,
        };
        if let Some(ending) = (!pod.work_has_ended).then(|| known.pods.tracker.ending(key)).flatten() {
            let live = standing::of(known, kept, &ending);
            row.take_last_failure(ending.timeline());
            if let Some(killed) = live
                .last_run
                .as_ref()
                .and_then(|last| last.end.killed_for)
                .filter(|_| row.cause == Some(Cause::Error))
            {
                row.detail.get_or_insert(<&str>::from(killed).into());
            }
            if live.state == State::Failing && row.cause.is_none() {
                row.detail = Some(live.name().to_owned().into());
            }
            (row.state, row.live) = (live.state, Some(live.into()));
        }
        row
    }

    /// For `--watch`, which keeps no pod.
    pub fn is_ending_shown(ending: &Ending, filter: &Filter) -> bool {
        let pod = ending.as_job_pod();
        passes(filter, pod.result.into(), &[Some(pod.cause.into()), pod.detail.map(Into::into)], pod.oom_kill)
    }

    fn take_last_failure(&mut self, timeline: &Timeline) {
        let name = |detail: Option<Detail>| detail.map(|detail| <&str>::from(detail).into());
        if let Some(blocked) = cause::blocked_start(timeline) {
            (self.cause, self.detail) = (Some(Cause::CouldNotStart), name(blocked.detail));
            return self.container = Some(blocked.container.name.as_str().into());
        }
        let runs = timeline.containers.iter().flat_map(|each| each.exits.iter().map(move |run| (each, run)));
        let failures = runs.filter_map(|(each, run)| Some((each, run, cause::of_run(timeline, each, run)?)));
        if let Some((container, run, (cause, detail))) = failures.max_by_key(|(_, run, _)| run.finished_at) {
            (self.cause, self.detail, self.exit_code, self.time) =
                (Some(cause), name(detail), run.exit_code, run.finished_at);
            self.container = Some(container.name.as_str().into());
        }
    }

    pub fn verdict(&self) -> Verdict {
        if self.pod.work_has_ended { Verdict::of_ended_pod(self.pod) } else { Verdict::not_ended(self.state) }
    }

    /// It is live, and nobody has asked it to stop.
    pub fn is_wanted(&self) -> bool {
        !self.pod.work_has_ended
            && !self
                .live
                .as_ref()
                .is_some_and(|live| matches!(live.standing, standing::Standing::Terminating { .. }))
    }

    pub fn is_undone(&self) -> bool {
        self.pod.work_has_ended && self.pod.left_work_undone()
    }

    /// The names by which `--cause` finds it: all that its row shows.
    pub(super) fn names(&self, filter: &Filter) -> [Option<&str>; 3] {
        let is_recent =
            self.pod.work_has_ended || self.state == State::Failing || filter.includes_time(self.time);
        let [cause, detail] =
            [self.cause.map(Into::into), self.detail.as_deref()].map(|it| it.filter(|_| is_recent));
        [cause, detail, self.live.as_ref().map(|live| live.name())]
    }

    pub(super) fn is_shown(&self, filter: &Filter) -> bool {
        passes(filter, self.state, &self.names(filter), self.pod.oom_kill)
    }
}

/// `--cause OutOfMemory` finds a kill in any run.
fn passes(
    filter: &Filter,
    state: State,
    names: &[Option<&str>],
    oom_kill: Option<Option<Timestamp>>,
) -> bool {
    let oom_kill = oom_kill.filter(|time| filter.includes_time(*time)).map(|_| Cause::OutOfMemory.into());
    (state.is_failure() || !filter.is_failed_only)
        && filter.includes_cause(names.iter().copied().chain([oom_kill]))
}

impl<'a> Pod<'a> {
    /// `None` if the pod's ending has been forgotten, or only an Event tells of the pod.
    pub(super) fn of(known: &'a Known, namespace: &str, pod: &JobPod) -> Option<Self> {
        let kept = known.pods.get(&Key::of(namespace, pod))?;
        let (row, ending) = (PodRow::of(known, kept), known.pods.tracker.ending(&kept.key)?);
        let finalizers = known.pods.live.get(&kept.key).map_or(&[][..], |live| &live.finalizers);
        let events = PodEvents::of(known, namespace, &kept.pod);
        let remarks = row
            .live
            .as_ref()
            .map_or_else(|| evidence::of_ended(known, &ending, &events), |live| live.evidence.clone());
        let other_events =
            events.beside(ending.timeline()).filter(|_| row.state != State::Succeeded).collect();
        Some(Self {
            deleters: deleter::of(known, &ending, row.exists),
            row,
            ending,
            finalizers,
            remarks,
            other_events,
        })
    }

    /// All that was said about the pod, its claims and its node.
    pub fn evidence(&self) -> Vec<Evidence> {
        let timeline = self.ending.timeline();
        let own = timeline.status_reason.iter().chain(&timeline.disruption).chain(&timeline.reasons);
        let mut all: Vec<_> = own.chain(self.other_events.iter().copied()).map(Evidence::of_pod).collect();
        let is_new = |remark: &&Evidence| {
            !all.iter()
                .any(|other| (&other.about, &other.said.reason) == (&remark.about, &remark.said.reason))
        };
        let remarks: Vec<_> = self.remarks.iter().filter(is_new).cloned().collect();
        all.extend(remarks);
        all
    }

    /// The container whose log matters, and whether that is of the run before the one in its state.
    pub fn run_with_log(&self) -> Option<(&str, bool)> {
        let timeline = self.ending.timeline();
        let mut containers = timeline.containers.iter();
        let container = match &self.ending.spec().container {
            Some(name) => containers.find(|container| container.name == *name),
            None => (standing::last_run(timeline).map(|(container, _)| container))
                .or_else(|| timeline.work().find(|container| container.has_run()))
                .or_else(|| containers.rfind(|container| container.has_run())),
        };
        let container = container.filter(|container| container.has_run())?;
        let is_between_runs = matches!(container.latest.rank, Rank::Waiting | Rank::Running);
        Some((&container.name, is_between_runs && !container.exits.is_empty()))
    }
}
