//! An ending, reduced to what bears on the pod's Job or group.

use jiff::Timestamp;

use super::{Ending, Key};
use crate::{
    api::{Cause, Certainty, JobVerdict, Outcome, labels},
    cause::{self, Detail},
    job::{Helper, JobPod},
};

const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";

impl Key {
    pub fn of(namespace: &str, pod: &JobPod) -> Self {
        Self::of_pod(namespace, &pod.name, &pod.uid)
    }
}

impl Ending {
    pub fn as_job_pod(&self) -> JobPod {
        let (spec, timeline) = (self.spec(), self.timeline());
        let detail = spec.detail.as_ref().and_then(|detail| detail.parse().ok());
        // The kubelet gives a reason when it enforces the pod's own deadline.
        let met_jobs_deadline =
            spec.cause == Cause::Deadline && spec.reason.is_none() && detail != Some(Detail::StepTimedOut);
        // The Job replaces a pod that is being deleted, so no helper holds that one up.
        let is_held_up = self.lingers() && spec.deletion_requested_at.is_none();
        let helper = if timeline.has_running_proxy() { Helper::Proxy } else { Helper::Other };
        let killed = timeline.containers.iter().filter(|container| container.was_oom_killed);
        let kills = killed.map(|each| each.exits.iter().rfind(|run| run.was_oom_killed())?.finished_at);
        let pod = JobPod {
            name: spec.pod.name.clone(),
            uid: spec.pod.uid.clone(),
            index: self.index(),
            node: spec.node.as_deref().map(Box::from),
            work_has_ended: self.work_has_ended(),
            lingers: self.lingers(),
            is_over: self.is_over(),
            result: spec.result,
            cause: spec.cause,
            detail,
            exit_code: spec.exit_code,
            is_exit_inferred: spec.exit == Certainty::Inferred,
            container: spec.container.as_deref().map(Box::from),
            restarts: spec.containers.iter().map(|container| i64::from(container.restart_count)).sum(),
            oom_kill: kills.max(),
            phase: timeline.phase,
            was_stopped_by_job: met_jobs_deadline
                || matches!(detail, Some(Detail::JobFailed | Detail::JobSucceeded | Detail::JobSuspended)),
            may_stop_at_any_time: spec.may_stop_at_any_time,
            has_restarted: timeline.work().any(|container| container.latest.restart_count > Some(0)),
            helper: is_held_up.then_some(helper),
            created_at: spec.created_at,
            started_at: self.work_started_at(),
            stopped_at: self.stopped_at(),
            ended_at: self.work_ended_at(),
        };
        match cause::node_silent_since(timeline) {
            Some(silent) if pod.is_stopped_after(silent) => pod.lost_with_its_node(silent),
            _ => pod,
        }
    }

    /// The pod's completion index, in an Indexed Job.
    pub(super) fn index(&self) -> Option<u32> {
        let spec = self.spec();
        let label = self.record().metadata.labels.as_ref().and_then(|labels| labels.get(INDEX_LABEL));
        let in_name = || index_in_name(&spec.pod.name, &spec.owner.as_ref()?.name);
        label.and_then(|index| index.parse().ok()).or_else(in_name)
    }

    /// Notes on the record how the pod's Job ended, unless the record already says more.
    pub fn add_job_verdict(&mut self, verdict: &JobVerdict) {
        let spec = &mut self.record.spec;
        spec.job.get_or_insert_with(|| verdict.clone()).add_conclusion_of(verdict);
        labels::apply(spec, self.record.metadata.labels.get_or_insert_default());
    }

    fn work_started_at(&self) -> Option<Timestamp> {
        let first_starts =
            self.timeline.work().filter(|container| container.has_run()).filter_map(|container| {
                let runs = container.exits.iter().chain([&container.latest]);
                runs.filter_map(|run| run.started_at).min().or(self.timeline.started_at)
            });
        first_starts.min()
    }

    fn stopped_at(&self) -> Option<Timestamp> {
        let (spec, timeline) = (self.spec(), self.timeline());
        let before_the_end = match spec.result {
            Outcome::Interrupted => {
                [timeline.deleted_at(), timeline.disruption.as_ref().and_then(|stated| stated.time)]
            }
            Outcome::Failed => {
                let deciding =
                    timeline.containers.iter().find(|each| Some(&each.name) == spec.container.as_ref());
                [spec.deletion_requested_at, deciding.and_then(|container| container.latest.finished_at)]
            }
            Outcome::Succeeded | Outcome::Unknown => [spec.deletion_requested_at, None],
        };
        before_the_end.into_iter().flatten().chain(self.work_ended_at()).min()
    }
}

/// The pod of an Indexed Job is named `JOB-INDEX-SUFFIX`. Before Kubernetes 1.28, no label has the index.
pub fn index_in_name(pod: &str, job: &str) -> Option<u32> {
    pod.strip_prefix(job)?.strip_prefix('-')?.split_once('-')?.0.parse().ok()
}
