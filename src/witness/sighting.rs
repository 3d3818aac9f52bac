//! An exit as the runtime told it, and what a pod's status still lacks of it.

use jiff::Timestamp;

use super::proto::ContainerStatus;
use crate::{
    api::evidence::{MESSAGE_LIMIT, WitnessedExit},
    pod::{ContainerKind, StoredPod},
    text::{one_line, printable},
};

pub const POD_UID_LABEL: &str = "io.kubernetes.pod.uid";
pub const CONTAINER_LABEL: &str = "io.kubernetes.container.name";

pub struct Sighting {
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    /// The runtime's own ID, without its name.
    pub id: String,
    /// In nanoseconds. It orders the runs of one container.
    pub created_at: i64,
    pub exit: WitnessedExit,
}

/// What is to be done about an exit, going by its pod.
#[derive(Debug, PartialEq, Eq)]
pub enum Need {
    /// The status has the exit, or has moved on to a later run.
    Nothing,
    /// The kubelet may yet report it.
    Patience,
    /// The pod may be gone at any moment, or its status already says something else.
    Evidence,
}

impl Sighting {
    /// `None` for a container that no kubelet made.
    pub fn of(runtime: &str, mut status: ContainerStatus) -> Option<Self> {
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

    pub fn need(&self, pod: &StoredPod) -> Need {
        let mut entries = ContainerKind::ALL.iter().flat_map(|&kind| pod.status.containers(kind));
        let is_ending = pod.metadata.is_deleting() || pod.status.is_finished();
        let otherwise = if is_ending { Need::Evidence } else { Need::Patience };
        let Some(entry) = entries.find(|entry| entry.name == &*self.exit.container) else { return otherwise };
        let is_this_run = |id: &str| id == self.exit.container_id;
        let shown = entry.state.exit().filter(|exit| exit.is_real() && is_this_run(entry.run_id()));
        let earlier = entry.last_state.exit().filter(|exit| exit.is_real());
        let has_moved_on =
            (entry.state.started_at().into_iter().chain(earlier.and_then(|exit| exit.started_at)))
                .any(|start| self.exit.finished_at.is_some_and(|end| start > end));
        match shown {
            Some(exit)
                if exit.has_log_read_error()
                    && exit.own_message().is_empty()
                    && !self.exit.message.is_empty() =>
            {
                otherwise
            }
            Some(_) => Need::Nothing,
            None if has_moved_on || earlier.is_some_and(|exit| is_this_run(&exit.container_id)) => {
                Need::Nothing
            }
            None => otherwise,
        }
    }
}

#[cfg(test)]
mod tests {
    use support::story::*;

    use super::*;

    fn need(pod: Pod) -> Need {
        let exit = serde_json::from_value(evidence(1, 3)).unwrap();
        let [namespace, name, uid, id] = [(); 4].map(|()| String::new());
        Sighting { namespace, pod: name, uid, id, created_at: 0, exit }
            .need(&serde_json::from_str(&pod.0.to_string()).unwrap())
    }

    #[test]
    fn a_healthy_exit_and_a_crash_loop_need_no_write() {
        assert_eq!(need(never().app(running())), Need::Patience);
        assert_eq!(need(never().failed().app(exit(3))), Need::Nothing);
        assert_eq!(need(always().app(waiting("CrashLoopBackOff").after(recovered(1, 3)))), Need::Nothing);
        assert_eq!(need(always().app(running().run(3).after(recovered(2, 3)))), Need::Nothing);
    }

    #[test]
    fn a_deletion_and_a_placeholder_need_evidence_at_once() {
        assert_eq!(need(always().deleting().app(running())), Need::Evidence);
        assert_eq!(need(never().failed().app(placeholder())), Need::Evidence);
        assert_eq!(need(never().failed()), Need::Evidence);
    }
}
