//! Which of a pod's containers do its work.
//!
//! A service mesh injects a proxy that never stops by itself, so a task's pod stays Running after
//! the task has exited with 0. The work has ended all the same. A second worker that still runs is
//! no such helper, whatever `kubectl.kubernetes.io/default-container` says: that annotation only
//! chooses whose log to show.

use super::{
    ContainerRuns, Engine, Timeline,
    engines::{has_handed_over, is_argo_clean_up, saves_argo_outputs},
};
use crate::api::Role;

/// Regular containers that are injected beside the work, and never stop by themselves.
const HELPERS: [&str; 7] = [
    "airflow-xcom-sidecar",
    "consul-dataplane",
    "daprd",
    "istio-proxy",
    "kuma-sidecar",
    "linkerd-proxy",
    "vault-agent",
];

pub fn is_helper(container: &str) -> bool {
    HELPERS.contains(&container)
}

impl Timeline {
    pub fn work(&self) -> impl Iterator<Item = &ContainerRuns> {
        let is_work = self.test_for_work();
        self.containers.iter().filter(move |container| is_work(container))
    }

    /// The work is the main container if the pod names one, or its workflow engine's task, or else every
    /// regular container but the helpers. A gateway has nothing but a proxy, which is then its work.
    pub(super) fn test_for_work(&self) -> impl Fn(&ContainerRuns) -> bool {
        let engine = self.engine.filter(|_| self.task_container().is_some());
        let is_work = move |container: &ContainerRuns| match (&self.main_container, engine) {
            (Some(main), _) => container.name == *main,
            (None, Some(engine)) => engine.works_in(&container.name) || container.is_in_container_set,
            (None, None) => !is_helper(&container.name),
        };
        let has_only_helpers = !self.with_role(Role::Regular).any(is_work);
        move |container| container.role == Role::Regular && (has_only_helpers || is_work(container))
    }

    /// A helper that fails by itself fails the pod too. An init container cannot, once the work has begun.
    pub fn containers_that_can_fail_it(&self) -> impl Iterator<Item = &ContainerRuns> {
        let init_counts = !self.work_has_begun();
        let is_clean_up = self.test_for_clean_up();
        self.containers.iter().filter(move |container| match container.role {
            Role::Regular => !is_clean_up(container),
            Role::Init => init_counts,
            Role::Sidecar | Role::Ephemeral => false,
        })
    }

    /// One of the helpers that never stop by themselves has not exited.
    pub fn has_running_proxy(&self) -> bool {
        self.with_role(Role::Regular)
            .any(|container| is_helper(&container.name) && !container.latest.has_exited())
    }

    /// Whether a regular container's latest run has begun. Earlier runs do not count, since
    /// `RestartAllContainers` begins again with the init containers.
    pub fn work_has_begun(&self) -> bool {
        self.with_role(Role::Regular).any(ContainerRuns::latest_has_begun)
    }

    /// The container that stands for an engine's task: Tekton's current step, or Argo's `main`.
    pub(super) fn task_container(&self) -> Option<&ContainerRuns> {
        match self.engine? {
            Engine::Tekton => self.steps_up_to_current().last().copied(),
            Engine::Argo => self.with_role(Role::Regular).find(|container| container.name == "main"),
        }
    }

    /// Returns a test for the regular containers whose exit is the engine's own clean-up, or follows from another's.
    fn test_for_clean_up(&self) -> impl Fn(&ContainerRuns) -> bool {
        let steps = self.steps_up_to_current();
        let main = self.task_container().filter(|_| self.engine == Some(Engine::Argo));
        let helper =
            self.containers.iter().find(|each| saves_argo_outputs(&each.name)).map(|each| &each.latest);
        move |container| match main {
            Some(main) if saves_argo_outputs(&container.name) => main.latest.has_failed(),
            Some(main) if container.name == main.name || container.is_in_container_set => false,
            Some(main) => is_argo_clean_up(&container.latest, &main.latest, helper),
            None => !steps.is_empty() && !steps.iter().any(|step| step.name == container.name),
        }
    }

    /// Empty unless the pod is Tekton's.
    fn steps_up_to_current(&self) -> Vec<&ContainerRuns> {
        let is_step = |container: &&ContainerRuns| {
            self.engine == Some(Engine::Tekton) && Engine::Tekton.works_in(&container.name)
        };
        let mut steps: Vec<_> = self.with_role(Role::Regular).filter(is_step).collect();
        let passed =
            steps.array_windows().take_while(|[step, next]| has_handed_over(&step.latest, &next.latest));
        steps.truncate(passed.count() + 1);
        steps
    }
}
