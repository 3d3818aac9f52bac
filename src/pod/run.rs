//! One start of a container, as one source tells it.
//!
//! A kubelet evicts a pod and removes its container before it has read the exit. Three sources then
//! speak of that container. The stored status says "running since 10:00, ID ab12, restart count 0".
//! The incoming status says "`ContainerStatusUnknown`, 137, restart count 1", with no ID and no
//! time. The witness says "ab12 exited with 3". They are all about one run, and the witness's
//! account of it is the best.
//!
//! Everything that has to reach such a conclusion turns its sources into [`Run`]s, and then asks two
//! questions. [`Run::compare`] says whether two accounts are about the same run. [`Rank`] says which
//! account of one run is the better.

use std::cmp::Ordering::{Equal, Greater, Less};

use jiff::Timestamp;

use super::{ContainerStatus, Exit, Rank, State, Text};
use crate::api::evidence::WitnessedExit;

/// The reason that runtimes give when any process of a container was killed for lack of memory.
pub const OOM_KILLED: &str = "OOMKilled";

/// An account of one run. What the source does not say is empty or `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run<'a> {
    pub container_id: Text<'a>,
    /// How many runs came before this one.
    pub restart_count: Option<i32>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub rank: Rank,
    /// Never a placeholder's code.
    pub exit_code: Option<i32>,
    /// Of the exit, or of the wait.
    pub reason: Text<'a>,
    pub message: Text<'a>,
}

/// Which run an account is about, beside another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunOrder {
    Earlier,
    Same,
    Later,
}

impl<'a> From<Exit<'a>> for Run<'a> {
    fn from(exit: Exit<'a>) -> Self {
        let rank = exit.rank();
        let Exit { code, container_id, started_at, finished_at, reason, message } = exit;
        let exit_code = (rank > Rank::Placeholder).then_some(code);
        Self { container_id, restart_count: None, started_at, finished_at, rank, exit_code, reason, message }
    }
}

impl<'a> Run<'a> {
    /// The run that a container's `state` is about.
    pub fn in_state(entry: &'a ContainerStatus) -> Self {
        let mut run = match &entry.state {
            State::Terminated(exit) => Self::of_exit(exit),
            State::Running(_) => {
                Self { rank: Rank::Running, started_at: entry.state.started_at(), ..Self::default() }
            }
            State::Waiting(waiting) => Self {
                reason: waiting.reason.borrowed(),
                message: waiting.message.borrowed(),
                ..Self::default()
            },
            State::Empty => Self::default(),
        };
        if run.container_id.is_empty() {
            run.container_id = entry.container_id.borrowed();
        }
        // A kubelet that cannot find a container counts that as a restart, although nothing ran again.
        let is_counted_already = run.is_kubelet_placeholder() && entry.restart_count > 0;
        run.restart_count = Some(entry.restart_count - i32::from(is_counted_already));
        run
    }

    /// An exit by itself, as in `lastState`, which has no restart count of its own.
    pub fn of_exit(exit: &'a Exit) -> Self {
        let [container_id, reason, message] =
            [&exit.container_id, &exit.reason, &exit.message].map(Text::borrowed);
        Self::from(Exit { container_id, reason, message, ..*exit })
    }

    /// The witness's account. Where the runtime did not know the exit, it is a placeholder too.
    pub fn witnessed(evidence: &'a WitnessedExit) -> Self {
        let run = Self::from(Exit::from(evidence));
        Self { rank: run.rank.min(Rank::Witnessed), ..run }
    }

    /// Which run this account is about, given that it arrived after `known`.
    ///
    /// A container runtime gives each run an ID of its own, so that ID with the same start settles it.
    /// From 1.36 a kubelet raises the count when it shows an exited container as running.
    ///
    /// Otherwise no one field is enough. Some providers keep one ID across restarts and some send none, a
    /// reboot resets the count, and times are in whole seconds. A running container must never be
    /// hidden, so for an account with a restart count any one sign of a new run is enough. An
    /// account with no count, such as `lastState`, is often about the past, and is later only if it
    /// started later.
    pub fn compare(&self, known: &Run) -> RunOrder {
        let has_another_id = self.has_id() && known.has_id() && self.container_id != known.container_id;
        let by_start = self.started_at.zip(known.started_at).map(|(own, other)| own.cmp(&other));
        let by_count = self.restart_count.zip(known.restart_count).map(|(own, other)| own.cmp(&other));
        match (by_start, by_count) {
            _ if self.has_id_and_start_of(known) && self.has_runtime_id() => RunOrder::Same,
            (Some(Less), Some(Less) | None) => RunOrder::Earlier,
            (Some(Greater), _) | (_, Some(Greater)) => RunOrder::Later,
            (_, Some(Less | Equal)) if has_another_id => RunOrder::Later,
            (_, None) if has_another_id => RunOrder::Earlier,
            _ => RunOrder::Same,
        }
    }

    /// Which run one entry's state is about, beside the stored entry's.
    pub fn compare_entries(incoming: &ContainerStatus, stored: &ContainerStatus) -> RunOrder {
        let sent = Run::in_state(incoming);
        if sent.is_in_last_state_of(stored) {
            RunOrder::Earlier
        } else {
            sent.compare(&Run::in_state(stored))
        }
    }

    /// From 1.36 a kubelet never lowers the count, so when it goes back to the run before, only the stored
    /// `lastState` shows that. One that started after the stored state is not of the run before, and shows nothing.
    pub fn is_in_last_state_of(&self, entry: &ContainerStatus) -> bool {
        entry.last_state.exit().is_some_and(|last| self.has_id_and_start_of(&Run::of_exit(last))) && {
            let present = Run::in_state(entry);
            self.started_at <= present.started_at && !self.has_id_and_start_of(&present)
        }
    }

    pub fn has_id_and_start_of(&self, other: &Run) -> bool {
        self.started_at.is_some()
            && self.started_at == other.started_at
            && self.has_id()
            && self.container_id == other.container_id
    }

    pub fn has_id(&self) -> bool {
        !self.container_id.is_empty()
    }

    /// The ID is from a kubelet's container runtime, and not from a virtual kubelet's provider.
    pub fn has_runtime_id(&self) -> bool {
        ["containerd://", "cri-o://", "docker://"]
            .iter()
            .any(|runtime| self.container_id.starts_with(runtime))
    }

    pub fn has_exited(&self) -> bool {
        self.rank >= Rank::Placeholder
    }

    /// A real exit that is no success. A shell can survive its child's OOM kill, and exit with 0.
    pub fn has_failed(&self) -> bool {
        self.rank.is_real() && (self.exit_code != Some(0) || self.was_oom_killed())
    }

    pub fn was_oom_killed(&self) -> bool {
        self.reason == OOM_KILLED
    }

    /// The code is that of the SIGTERM or the SIGKILL with which a kubelet stops a container.
    pub fn was_signalled(&self) -> bool {
        matches!(self.exit_code, Some(137 | 143)) && !self.was_oom_killed()
    }

    /// The runtime could not start the command.
    pub fn is_start_error(&self) -> bool {
        self.reason == "StartError" || self.reason == "ContainerCannotRun"
    }

    /// What a kubelet writes for a container that it cannot find.
    pub fn is_kubelet_placeholder(&self) -> bool {
        self.rank == Rank::Placeholder
            && self.started_at.is_none()
            && (self.reason == "ContainerStatusUnknown" || self.reason == "RestartingAllContainers")
    }
}

#[cfg(test)]
mod tests {
    use support::story::*;

    use super::{RunOrder::*, *};

    fn order(next: Entry, known: Entry) -> RunOrder {
        let json = [next.0.to_string(), known.0.to_string()];
        let [next, known]: [ContainerStatus; 2] =
            json.each_ref().map(|json| serde_json::from_str(json).unwrap());
        Run::compare_entries(&next, &known)
    }

    #[test]
    fn any_one_sign_shows_a_later_run() {
        assert_eq!(order(running().set("/containerID", "containerd://other"), exit(1)), Later);
        assert_eq!(order(running().started(2), exit(1)), Later);
        let of_provider = |entry: Entry| entry.set("/containerID", "aci://1");
        assert_eq!(order(of_provider(running()).set("/restartCount", 1), of_provider(exit(1))), Later);
        assert_eq!(order(running(), exit(1)), Same);
    }

    #[test]
    fn a_runtimes_id_and_the_start_outweigh_the_count() {
        assert_eq!(order(running().set("/restartCount", 1), exit(1)), Same);
        let second = || recovered(2, 0).after(recovered(1, 1));
        assert_eq!(order(recovered(1, 1).set("/restartCount", 1), second()), Earlier);
        assert_eq!(order(running().set("/restartCount", 2), second()), Earlier);
        assert_eq!(order(recovered(1, 1), recovered(1, 1).after(recovered(1, 1))), Same);
    }

    #[test]
    fn an_earlier_run_needs_both_an_earlier_start_and_a_lower_count() {
        assert_eq!(order(exit(1), running().run(2)), Earlier);
        assert_eq!(order(exit(1), running().started(2)), Same);
        assert_eq!(order(exit(1), running().set("/restartCount", 1)), Same);
    }

    #[test]
    fn the_count_that_a_placeholder_raises_is_no_run() {
        assert_eq!(order(placeholder().set("/restartCount", 1), running()), Same);
        assert_eq!(order(placeholder().set("/restartCount", 2), running()), Later);
    }
}
