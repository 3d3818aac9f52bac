//! What workflow engines do with a pod's containers.
//!
//! Tekton starts all of a task's steps at once, and each waits for the one before it. A drain stops a
//! pod in its second step. That step exits with 0 on SIGTERM, and the third, which was only waiting, with
//! 2. The second step decides. Tekton's sidecars are regular containers, which it stops by swapping their
//! image. That often fails the pod, and says nothing about the task.
//!
//! Argo runs a container `wait` or `supervisor` beside `main`, which saves the task's outputs. The sidecars are
//! killed when `main` has ended. The members of a `containerSet` look like sidecars, but are work.

use serde_json::Value;

use super::Detail;
use crate::{
    api::Cause,
    pod::{ContainerKind, Run, Spec},
};

/// The exit of a Go program, such as a Tekton step that is still waiting, on a signal that it does not handle.
const GO_SIGNAL_EXIT: i32 = 2;
/// Seconds for Argo's controller to see that `main` has ended, and then the default grace period.
const ARGO_KILL_DELAY: i64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Tekton,
    Argo,
}

impl Engine {
    /// `owner` is the API version and the kind of the pod's owner. A pod that was orphaned still has its labels.
    pub fn of(owner: Option<(&str, &str)>, has_label: impl Fn(&str) -> bool) -> Option<Self> {
        let is_owned_by =
            |group, kind| owner.is_some_and(|owner| owner.0.starts_with(group) && owner.1 == kind);
        if is_owned_by("tekton.dev/", "TaskRun") || has_label("tekton.dev/taskRun") {
            Some(Self::Tekton)
        } else if is_owned_by("argoproj.io/", "Workflow") || has_label("workflows.argoproj.io/workflow") {
            Some(Self::Argo)
        } else {
            None
        }
    }

    /// Whether a regular container of this name does the task's work. Argo fails a task whose outputs are not saved.
    pub(super) fn works_in(self, container: &str) -> bool {
        match self {
            Self::Tekton => container.starts_with("step-"),
            Self::Argo => container == "main" || saves_argo_outputs(container),
        }
    }

    /// The names of the members of an Argo `containerSet`, if the pod has its template in a variable.
    pub(super) fn container_set(self, spec: &Spec) -> Vec<String> {
        let variables =
            ContainerKind::ALL.iter().flat_map(|&kind| spec.containers(kind)).filter_map(|each| each.env);
        let mut templates = variables.filter(|env| self == Self::Argo && env.get().contains("containerSet"));
        let members = templates.find_map(|env| {
            let variables: Vec<Value> = serde_json::from_str(env.get()).ok()?;
            let template = variables.iter().find(|variable| variable["name"] == "ARGO_TEMPLATE")?;
            let template: Value = template["value"].as_str()?.parse().ok()?;
            let members = template["containerSet"]["containers"].as_array()?.iter();
            Some(members.filter_map(|member| member["name"].as_str().map(str::to_owned)).collect())
        });
        members.unwrap_or_default()
    }

    /// How Tekton says, in a step's termination message, that it stopped the step.
    pub(super) fn stated_end(self, run: &Run) -> Option<(Cause, Option<Detail>)> {
        let gives_reason =
            |reason| self == Self::Tekton && has_result(run, "Reason") && has_result(run, reason);
        if gives_reason("TimeoutExceeded") {
            Some((Cause::Deadline, Some(Detail::StepTimedOut)))
        } else {
            gives_reason("Cancelled").then_some((Cause::Deleted, Some(Detail::TaskRunCancelled)))
        }
    }
}

pub(super) fn saves_argo_outputs(container: &str) -> bool {
    matches!(container, "wait" | "supervisor")
}

/// Whether a run can have been ended by Argo, which stops the sidecars as soon as `main` has ended. One that
/// was killed before that, or long after it while the helper still waited, may have been doing work.
pub(super) fn is_argo_clean_up(run: &Run, main: &Run, helper: Option<&Run>) -> bool {
    let Some(end) = run.finished_at else { return run.was_signalled() };
    let outlived_helper = helper.and_then(|helper| helper.finished_at).is_some_and(|helper| helper < end);
    let follows_main = |main| (-1..=ARGO_KILL_DELAY).contains(&end.duration_since(main).as_secs());
    run.was_signalled() && (outlived_helper || main.finished_at.map_or(main.has_exited(), follows_main))
}

/// A step notes its start only as it exits, so one that was killed outright has no note either. That one
/// outlived the step before it.
pub(super) fn has_handed_over(step: &Run, next: &Run) -> bool {
    let was_only_waiting = has_result(step, "StartedAt")
        && !has_result(next, "StartedAt")
        && (next.exit_code == Some(GO_SIGNAL_EXIT) || next.was_signalled())
        && next.finished_at <= step.finished_at;
    step.exit_code == Some(0) && !step.has_failed() && !was_only_waiting
}

/// The message is JSON, but a long one is stored without its middle. Tekton's own results come last.
fn has_result(run: &Run, word: &str) -> bool {
    run.message.contains(&format!("\"{word}\""))
}
