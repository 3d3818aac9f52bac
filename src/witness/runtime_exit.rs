//! An exit as the runtime told it, and what a pod's status still lacks of it.

use jiff::Timestamp;

use super::proto;
use crate::{
    api::evidence::{MESSAGE_LIMIT, WitnessedExit},
    pod::{ContainerKind, ContainerStatus, Exit, Run, RunOrder, StoredPod},
    text::{one_line, printable},
};

pub const POD_UID_LABEL: &str = "io.kubernetes.pod.uid";
pub const CONTAINER_LABEL: &str = "io.kubernetes.container.name";

/// A container's exit, with the pod that its labels name.
pub struct RuntimeExit {
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    /// The runtime's own ID, without its name.
    pub id: String,
    /// In nanoseconds. It orders the runs of one container.
    pub created_at: i64,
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

impl RuntimeExit {
    /// `None` for a container that no kubelet made.
    pub fn of(runtime: &str, mut status: proto::ContainerStatus) -> Option<Self> {
        // They become part of a URL.
        let is_name = |value: &String| {
            !value.is_empty()
                && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
        };
        let mut label = |key| status.labels.remove(key).filter(is_name);
        let time = |nanoseconds: i64| {
            Timestamp::from_second(nanoseconds / 1_000_000_000).ok().filter(|time| time.as_second() > 0)
        };
        Some(Self {
            namespace: label("io.kubernetes.pod.namespace")?,
            pod: label("io.kubernetes.pod.name")?,
            uid: label(POD_UID_LABEL)?,
            exit: WitnessedExit {
                container: label(CONTAINER_LABEL)?,
                container_id: format!("{runtime}://{}", status.id),
                exit_code: status.exit_code,
                reason: one_line(&status.reason, 128),
                message: printable(&status.message, MESSAGE_LIMIT),
                started_at: time(status.started_at),
                finished_at: time(status.finished_at),
                ..WitnessedExit::default()
            },
            id: status.id,
            created_at: status.created_at,
        })
    }

    pub fn reported_in(&self, pod: &StoredPod) -> Reported {
        let mut entries = ContainerKind::ALL.iter().flat_map(|&kind| pod.status.containers(kind));
        let entry = entries.find(|entry| entry.name == &*self.exit.container);
        if entry.is_some_and(|entry| self.adds_nothing_to(entry)) {
            Reported::Already
        } else if pod.metadata.is_deleting() || pod.status.is_finished() {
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

#[cfg(test)]
mod tests {
    use support::story::*;

    use super::*;

    fn reported_in(pod: Pod) -> Reported {
        let exit = serde_json::from_value(evidence(1, 3)).unwrap();
        let [namespace, name, uid, id] = [(); 4].map(|()| String::new());
        RuntimeExit { namespace, pod: name, uid, id, created_at: 0, exit }
            .reported_in(&serde_json::from_str(&pod.0.to_string()).unwrap())
    }

    #[test]
    fn a_healthy_exit_and_a_crash_loop_need_no_write() {
        assert_eq!(reported_in(never().app(running())), Reported::NotYet);
        assert_eq!(reported_in(never().failed().app(exit(3))), Reported::Already);
        assert_eq!(
            reported_in(always().app(waiting("CrashLoopBackOff").after(recovered(1, 3)))),
            Reported::Already
        );
        assert_eq!(reported_in(always().app(running().run(3).after(recovered(2, 3)))), Reported::Already);
    }

    #[test]
    fn a_deletion_and_a_placeholder_need_evidence_at_once() {
        assert_eq!(reported_in(always().deleting().app(running())), Reported::PerhapsNever);
        assert_eq!(reported_in(never().failed().app(placeholder())), Reported::PerhapsNever);
        assert_eq!(reported_in(never().failed()), Reported::PerhapsNever);
    }
}
