//! An exit as the runtime told it, and what a pod still lacks of it. It does no I/O.

use super::container::{Container, Creation, Listed, Owner};
use crate::{
    api::evidence::{Evidence, MESSAGE_LIMIT, WitnessedExit},
    pod::{ContainerKind, ContainerStatus, Exit, Run, RunOrder, StoredPod},
    text::{one_line, printable},
};

/// A container's exit, with the pod that its labels name.
pub struct RuntimeExit {
    pub owner: Owner,
    /// The runtime's own ID, without its name.
    pub id: String,
    creation: Creation,
    pub exit: WitnessedExit,
}

/// Whether the kubelet has reported an exit, going by its pod.
#[derive(Debug, PartialEq, Eq)]
pub enum Reported {
    /// The status has the exit, or has moved on to a later run.
    Already,
    /// The pod is live, so the kubelet may yet report it.
    NotYet,
    /// The pod is ending, and may be gone at any moment. Evidence is needed at once.
    PerhapsNever,
}

/// What becomes of a pod's evidence, for an exit that its status lacks.
#[derive(Debug, PartialEq, Eq)]
pub enum Statement {
    /// The container has run again, and that run is the one that matters.
    Superseded,
    /// `message` is the new evidence, or `None` if the stored one says as much.
    Stated {
        message: Option<String>,
        is_last: bool,
    },
    /// The stored evidence may be a newer release's, and must stay.
    Unreadable,
    TooLarge,
}

impl RuntimeExit {
    /// `None` for a container that no kubelet made.
    pub fn of(runtime: &str, container: Container) -> Option<Self> {
        let owner = container.owner?;
        let exit = WitnessedExit {
            container: owner.container.clone(),
            container_id: format!("{runtime}://{}", container.id),
            exit_code: container.exit_code,
            reason: one_line(&container.reason, 128),
            message: printable(&container.message, MESSAGE_LIMIT),
            started_at: container.started_at,
            finished_at: container.finished_at,
            ..WitnessedExit::default()
        };
        Some(Self { owner, id: container.id, creation: container.creation, exit })
    }

    /// `runs` are those of this container that the runtime has, or `None` if it does not say.
    pub fn statement(&self, pod: &StoredPod, runs: Option<&[Listed]>) -> Statement {
        let stored = pod.status.evidence_message();
        let Some(evidence) = stored.map_or(Some(Evidence::default()), Evidence::parse) else {
            return Statement::Unreadable;
        };
        let known = evidence.exits.iter().find(|known| known.container == self.exit.container);
        let is_later = |run: &Listed| run.id != self.id && run.creation >= self.creation;
        if runs.is_some_and(|runs| runs.iter().any(is_later))
            || known.is_some_and(|known| known.finished_at > self.exit.finished_at)
        {
            return Statement::Superseded;
        }
        let is_last = runs.is_some() && is_ending(pod);
        if known.is_some_and(|known| known.container_id == self.exit.container_id && (known.last || !is_last))
        {
            return Statement::Stated { message: None, is_last };
        }
        match evidence.with(WitnessedExit { last: is_last, ..self.exit.clone() }) {
            None => Statement::TooLarge,
            message => Statement::Stated { message, is_last },
        }
    }

    pub fn reported_in(&self, pod: &StoredPod) -> Reported {
        let mut entries = ContainerKind::ALL.iter().flat_map(|&kind| pod.status.containers(kind));
        let entry = entries.find(|entry| entry.name == &*self.exit.container);
        if entry.is_some_and(|entry| self.adds_nothing_to(entry)) {
            Reported::Already
        } else if is_ending(pod) {
            Reported::PerhapsNever
        } else {
            Reported::NotYet
        }
    }

    fn adds_nothing_to(&self, entry: &ContainerStatus) -> bool {
        let witnessed = Run::witnessed(&self.exit);
        // A container that could not start has no start, so its end must place it.
        let witnessed = Run { started_at: witnessed.started_at.or(witnessed.finished_at), ..witnessed };
        let is_enough = |run: Run| {
            let has_exit = run.rank.is_real() && run.container_id == witnessed.container_id;
            has_exit || run.compare(&witnessed) == RunOrder::Later
        };
        let current = Run::in_state(entry);
        let lacks_start_error = current.container_id == witnessed.container_id
            && !self.exit.message.is_empty()
            && entry.state.exit().is_some_and(Exit::has_only_log_read_error);
        let last = entry.last_state.exit().map(Run::of_exit);
        !lacks_start_error && (is_enough(current) || last.is_some_and(is_enough))
    }
}

fn is_ending(pod: &StoredPod) -> bool {
    pod.metadata.is_deleting() || pod.status.is_finished()
}

#[cfg(test)]
mod tests {
    use support::story::*;

    use super::{super::container::State, *};

    /// The second run of `app` exited with 3.
    fn found() -> RuntimeExit {
        let exit = serde_json::from_value(evidence(2, 3)).unwrap();
        let creation = Creation { second: 100, attempt: 1 };
        RuntimeExit { owner: Owner::default(), id: "run2".to_owned(), creation, exit }
    }

    fn reported_in(pod: Pod) -> Reported {
        found().reported_in(&serde_json::from_str(&pod.0.to_string()).unwrap())
    }

    fn statement(pod: Pod, runs: Option<&[Listed]>) -> Statement {
        found().statement(&serde_json::from_str(&pod.0.to_string()).unwrap(), runs)
    }

    fn run_created(second: i64, attempt: u32) -> [Listed; 1] {
        [Listed { id: "other".to_owned(), state: State::Exited, creation: Creation { second, attempt } }]
    }

    #[test]
    fn an_exit_is_the_last_only_if_the_pod_is_ending_and_the_runtime_has_no_later_run() {
        let is_last = |pod, runs| match statement(pod, runs) {
            Statement::Stated { message: Some(message), is_last } => {
                assert_eq!(message.contains(r#""last":true"#), is_last);
                is_last
            }
            other => panic!("{other:?}"),
        };
        let earlier = run_created(100, 0);
        assert!(is_last(always().deleting(), Some(&earlier)));
        assert!(!is_last(always(), Some(&earlier)));
        assert!(!is_last(always().deleting(), None));
        for later in [run_created(100, 2), run_created(101, 0)] {
            assert_eq!(statement(always().deleting(), Some(&later)), Statement::Superseded);
        }
    }

    #[test]
    fn stored_evidence_is_rewritten_only_to_say_more() {
        let stated = || always().witnessed(evidence(2, 3));
        assert_eq!(statement(stated(), Some(&[])), Statement::Stated { message: None, is_last: false });
        assert!(matches!(
            statement(stated().deleting(), Some(&[])),
            Statement::Stated { message: Some(_), is_last: true }
        ));
        assert_eq!(statement(always().witnessed(evidence(3, 4)), Some(&[])), Statement::Superseded);
        assert_eq!(statement(always().with_evidence(r#"{"v":2}"#), Some(&[])), Statement::Unreadable);
    }

    #[test]
    fn a_healthy_exit_and_a_crash_loop_need_no_write() {
        assert_eq!(reported_in(never().app(running())), Reported::NotYet);
        assert_eq!(reported_in(never().failed().app(exit(3).run(2))), Reported::Already);
        assert_eq!(
            reported_in(always().app(waiting("CrashLoopBackOff").after(recovered(2, 3)))),
            Reported::Already
        );
        assert_eq!(reported_in(always().app(running().run(4).after(recovered(3, 3)))), Reported::Already);
    }

    #[test]
    fn a_deletion_and_a_placeholder_need_evidence_at_once() {
        assert_eq!(reported_in(always().deleting().app(running())), Reported::PerhapsNever);
        assert_eq!(reported_in(never().failed().app(placeholder())), Reported::PerhapsNever);
        assert_eq!(reported_in(never().failed()), Reported::PerhapsNever);
    }
}
