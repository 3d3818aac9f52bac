//! The few facts of a pod that bear on its Job, or on any other group of pods.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::{
    api::{Cause, Outcome},
    cause::Detail,
    pod::Phase,
};

/// One attempt at a group's work.
#[derive(Clone, Debug, Default)]
pub struct JobPod {
    pub name: String,
    pub uid: String,
    /// Its completion index, in an Indexed Job.
    pub index: Option<u32>,
    pub node: Option<Box<str>>,
    pub work_has_ended: bool,
    /// The work has ended, and another container runs on.
    pub lingers: bool,
    /// The pod has finished, or is gone.
    pub is_over: bool,
    pub result: Outcome,
    pub cause: Cause,
    pub detail: Option<Detail>,
    pub exit_code: Option<i32>,
    pub is_exit_inferred: bool,
    /// The container whose exit decided.
    pub container: Option<Box<str>>,
    pub restarts: i64,
    /// The latest OOM kill in any run, with its time if that is known.
    pub oom_kill: Option<Option<Timestamp>>,
    /// The Job controller counts a pod by its phase, whatever its result.
    pub phase: Phase,
    /// The Job's controller deleted the pod, which says nothing of the pod's work.
    pub was_stopped_by_job: bool,
    /// Its annotation says that no work is lost if it is stopped.
    pub may_stop_at_any_time: bool,
    /// A container of its work ran more than once, as under `restartPolicy: OnFailure`.
    pub has_restarted: bool,
    /// The kind of container that keeps the pod Running, although its work has ended.
    pub helper: Option<Helper>,
    pub created_at: Option<Timestamp>,
    /// When its work first ran. `None` if it never did.
    pub started_at: Option<Timestamp>,
    /// When its work failed or ended, or its interruption began if that was earlier. A retry can follow either.
    pub stopped_at: Option<Timestamp>,
    /// When its last container exited. A grace period can put that long after `stopped_at`.
    pub ended_at: Option<Timestamp>,
}

/// A container that runs on beside work that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helper {
    /// A known proxy, which never stops by itself.
    Proxy,
    Other,
}

impl JobPod {
    pub fn is(&self, other: &Self) -> bool {
        self.uid == other.uid && self.name == other.name
    }

    pub fn has_succeeded(&self) -> bool {
        self.result == Outcome::Succeeded
    }

    /// It succeeded, or it exited with 0 on a stop that its annotation allows.
    pub fn has_done_its_part(&self) -> bool {
        let was_stopped = self.result == Outcome::Interrupted && self.phase == Phase::Succeeded;
        self.has_succeeded() || (was_stopped && self.may_stop_at_any_time)
    }

    /// It did not do its part, and the Job still needed that.
    pub fn left_work_undone(&self) -> bool {
        !self.has_done_its_part() && self.detail != Some(Detail::JobSucceeded)
    }

    /// It failed or was interrupted, and not by its own Job.
    pub fn is_failure(&self) -> bool {
        !self.has_done_its_part() && !self.was_stopped_by_job
    }

    /// It was deleted while nothing was watching, so it may have had any result.
    pub fn end_was_not_seen(&self) -> bool {
        self.detail == Some(Detail::EndNotSeen)
    }

    /// Someone deleted it, and nothing says who or why.
    pub fn was_plainly_deleted(&self) -> bool {
        self.cause == Cause::Deleted && self.detail.is_none()
    }

    /// Its node is silent, so it will never be seen to end unless the node comes back.
    pub fn is_stranded(&self) -> bool {
        !self.work_has_ended && self.cause == Cause::NodeLost
    }

    /// It had not ended by itself, and nothing had stopped it by then.
    pub fn is_stopped_after(&self, time: Timestamp) -> bool {
        matches!(self.result, Outcome::Interrupted | Outcome::Unknown)
            && self.stopped_at.is_none_or(|stop| time <= stop)
    }

    /// Its group lost it when its node went silent, whoever deleted it afterwards.
    pub fn lost_with_its_node(self, silent_since: Timestamp) -> Self {
        let stopped_at = Some(silent_since);
        Self {
            result: Outcome::Interrupted,
            cause: Cause::NodeLost,
            detail: None,
            was_stopped_by_job: false,
            stopped_at,
            ..self
        }
    }

    /// Sorts pods by when they stopped. Creation and name break ties alike for every observer.
    pub fn order(&self) -> impl Ord + use<'_> {
        (self.stopped_at, self.created_at, &self.name)
    }
}

/// The pods of `failed` after whose end no pod was created for the same index.
pub(super) fn not_retried<'a>(failed: &[&'a JobPod], all: &[&JobPod]) -> Vec<&'a JobPod> {
    let mut newest = HashMap::<_, &JobPod>::new();
    for &pod in all {
        let known = newest.entry(pod.index).or_insert(pod);
        if pod.created_at >= known.created_at {
            *known = pod;
        }
    }
    let is_retried = |pod: &JobPod| {
        // An index has one pod at a time, so there the clocks need not agree.
        newest.get(&pod.index).is_some_and(|newest| {
            newest.name != pod.name && (pod.index.is_some() || newest.created_at >= pod.stopped_at)
        })
    };
    failed.iter().copied().filter(|pod| !is_retried(pod)).collect()
}

/// Negative if `to` is the earlier, and `None` if either is not known.
pub(super) fn seconds_between(from: Option<Timestamp>, to: Option<Timestamp>) -> Option<i64> {
    Some(to?.as_second() - from?.as_second())
}
