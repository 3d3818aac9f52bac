//! An owner of a custom kind. Its own status says whether its work is done.

use super::{PodRow, State, Verdict};
use crate::{
    api::Outcome,
    ending::Key,
    pod::Phase,
    why::known::{
        Known,
        job_events::unknown_job_had_stopped_pod,
        owners::{OwnerStatus, Stage},
        workloads::{self, Status, kind_and_name},
    },
};

#[derive(Clone)]
pub struct OwnerFinding<'a> {
    pub key: &'a Key,
    pub kind: &'a str,
    pub name: &'a str,
    pub word: Option<&'a str>,
    pub message: Option<&'a str>,
    /// `None` while it has not ended.
    pub result: Option<Outcome>,
    pub is_suspended: bool,
    pub exists: bool,
    /// The answer's, which its pods and Jobs have a part in.
    pub state: State,
}

impl<'a> OwnerFinding<'a> {
    /// `None` if it was not read.
    pub(super) fn of(known: &'a Known, key: &Key) -> Option<Self> {
        let (key, workload) = known.workloads.entry(key)?;
        let Status::Custom(OwnerStatus { stage, word, message }) = &workload.status else { return None };
        let result = match stage {
            Some(Stage::Failed) => Some(Outcome::Failed),
            Some(Stage::Stopped) => Some(Outcome::Interrupted),
            Some(Stage::Succeeded) => Some(Outcome::Succeeded),
            Some(Stage::Suspended | Stage::AtWork) | None => {
                (!workload.exists).then_some(Outcome::Interrupted)
            }
        };
        let ((kind, name), is_suspended) = (kind_and_name(key), *stage == Some(Stage::Suspended));
        let state =
            result.map_or(if is_suspended { State::Suspended } else { State::Progressing }, State::from);
        Some(Self {
            key,
            kind,
            name,
            word: word.as_deref(),
            message: message.as_deref(),
            result,
            is_suspended,
            exists: workload.exists,
            state,
        })
    }

    /// The highest owner of a workload, such as `Workflow/etl`, that says how far it is. Many kinds never end.
    pub(super) fn above(known: &'a Known, namespace: &str, workload: &str) -> Option<Self> {
        let (kind, name) = workload.split_once('/')?;
        let own = workloads::key_of(namespace, kind, name);
        let has_stage = |key: &&Key| {
            known
                .workloads
                .get(key)
                .is_some_and(|it| matches!(&it.status, Status::Custom(status) if status.stage.is_some()))
        };
        Self::of(known, [&own].into_iter().chain(known.workloads.above(&own)).rfind(has_stage)?)
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.result.map_or(Verdict::not_ended(self.state), |result| Verdict::ended(result, None))
    }

    /// A Job that is gone, and by its name and its time may be one of its own, may have counted a stopped pod. Beside Jobs
    /// that are known, one that left no verdict was more likely deleted by the owner, for a restart or as no longer needed.
    pub(super) fn may_have_lost_work(&self, known: &Known, has_known_jobs: bool) -> bool {
        let created_at = known.workloads.get(self.key).and_then(|owner| owner.created_at);
        let in_complete_job = known.jobs.gone_after_a_stop().any(|job| {
            job.namespace == self.key.namespace()
                && job
                    .name
                    .strip_prefix(self.name)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
                && job.ended_at() >= created_at
        });
        let owner = (self.key.namespace(), self.name);
        in_complete_job
            || (!has_known_jobs && unknown_job_had_stopped_pod(&known.events, &known.jobs, owner, created_at))
    }

    /// A pod of its own that it took for a success, although that was stopped or had failed, and after which it
    /// began no other. An operator deletes the helpers of work that is done, which says nothing.
    pub(super) fn lost_work<'r>(&self, pods: &[&'r PodRow<'a>]) -> Option<&'r PodRow<'a>> {
        let is_own = |row: &PodRow| {
            row.job.is_none()
                && row.workload.and_then(|it| it.split_once('/')) == Some((self.kind, self.name))
        };
        let newest = pods.iter().filter_map(|row| row.pod.created_at).max();
        let has_success = pods.iter().any(|row| row.pod.has_succeeded());
        pods.iter().copied().find(|row| {
            is_own(row)
                && row.is_undone()
                && row.pod.phase == Phase::Succeeded
                && (row.pod.created_at == newest || newest < row.pod.stopped_at)
                && !(has_success && row.pod.was_plainly_deleted())
        })
    }
}
