//! What one state of a pod says by itself.
//!
//! A recorder that has just started finds a pod that is Failed, with exit 143, and has a
//! `deletionTimestamp` with no grace period. Either it was deleted and the kubelet stopped it, or it
//! failed and was cleaned up later: the kubelet's final delete leaves the same two fields. So this
//! notes only what is certain, and leaves the rest to the Events and to `order`.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::{ContainerRuns, KnownReason, REASON_LIMIT, Timeline, add_reason, order, stated_reason};
use crate::{
    api::{Correction, INTERRUPTED_MESSAGE, INTERRUPTED_REASON, ReasonOrigin, Role, StatedReason},
    pod::{
        Condition, ConditionType, Container, ContainerKind, ContainerStatus, Phase, Rank, RestartPolicy, Run,
        State, Status, StoredPod, whole_seconds,
    },
    text::printable,
};

/// Bytes of a termination message, or of the pod's own.
pub const MESSAGE_LIMIT: usize = 1024;
pub const NAME_LIMIT: usize = 253;
/// While a container waits for these reasons, `lastState` is its latest run.
const BETWEEN_RUNS: [&str; 3] = ["CrashLoopBackOff", "RunContainerError", "PostStartHookError"];

/// One state of a pod, with what helps to read it.
pub struct Snapshot<'a> {
    pub pod: &'a StoredPod<'a>,
    /// The pod's own, or one that a writer sends for it.
    pub status: &'a Status<'a>,
    /// The entries of its corrections annotation.
    pub corrections: &'a [Correction],
    /// This is the state in which the API server removed the pod.
    pub is_last: bool,
    pub now: Timestamp,
}

impl Snapshot<'_> {
    pub fn timeline(&self) -> Timeline {
        let StoredPod { metadata, spec, .. } = self.pod;
        let status = self.status;
        let main = metadata.annotations.main_container.as_ref();
        let main = main
            .filter(|main| spec.containers(ContainerKind::Regular).iter().any(|spec| spec.name == **main));
        let mut timeline = Timeline {
            phase: status.phase.unwrap_or_default(),
            is_scheduled: !spec.node_name.is_empty(),
            created_at: metadata.creation_timestamp.time(),
            started_at: status.start_time.time(),
            phase_was_held: self.was_corrected("phase-reverted"),
            main_container: main.map(|name| printable(name, NAME_LIMIT)),
            ..Timeline::default()
        };
        self.read_containers(&mut timeline);
        self.read_status_reason(&mut timeline);
        self.read_deletion(&mut timeline);
        self.read_conditions(&mut timeline);
        timeline.marked_finished = self.was_marked_finished(&timeline);
        self.note_which_exited_first(&mut timeline);
        if status.is_finished() || self.is_last {
            let last_sign = end_of_runs(&timeline).or_else(|| self.last_sign_of_life(&timeline));
            let ended = last_sign.max(timeline.deletion_requested_at);
            // A node's clock can be ahead.
            timeline.ended_at = whole_seconds(ended.map_or(self.now, |ended| ended.min(self.now)));
        }
        timeline
    }

    fn read_containers(&self, timeline: &mut Timeline) {
        let StoredPod { spec, .. } = self.pod;
        let status = self.status;
        let restarts = spec.restarts();
        let mut may_restart_all = false;
        for kind in ContainerKind::ALL {
            let entries: HashMap<_, _> =
                status.containers(kind).iter().rev().map(|entry| (&*entry.name, &entry.view)).collect();
            for container in spec.containers(kind) {
                let mut runs = ContainerRuns {
                    name: printable(&container.name, NAME_LIMIT),
                    role: role_of(kind, container),
                    latest: Run { restart_count: Some(0), ..Run::default() },
                    has_probe_threshold_of_one: container.has_probe_threshold_of_one(),
                    ..ContainerRuns::default()
                };
                // An exit that is not known is taken for a failure, after which more policies restart.
                let restarts_after =
                    |run: &Run| restarts.follow_own_exit(kind, container, run.exit_code.unwrap_or(1));
                if let Some(entry) = entries.get(&*container.name) {
                    self.read_entry(&mut runs, entry, |run| {
                        restarts.allow(kind, container, run.exit_code.unwrap_or(1))
                    });
                    runs.may_restart = restarts_after(&runs.latest);
                    if let State::Waiting(waiting) = &entry.state {
                        let reason =
                            stated_reason(ReasonOrigin::Waiting, "", &waiting.reason, &waiting.message);
                        add_if_known(timeline, StatedReason { container: Some(runs.name.clone()), ..reason });
                    }
                }
                if runs.was_oom_killed {
                    runs.memory_limit = container.memory_limit().map(|limit| printable(&limit, NAME_LIMIT));
                }
                may_restart_all |= container.restarts_others(runs.latest.exit_code);
                timeline.containers.push(runs);
            }
        }
        // Until it has exited with another code, one container can have all the others run again.
        if may_restart_all && !status.is_finished() {
            for container in
                timeline.containers.iter_mut().filter(|container| container.role != Role::Ephemeral)
            {
                container.may_restart = true;
            }
        }
    }

    fn read_entry(
        &self,
        runs: &mut ContainerRuns,
        entry: &ContainerStatus,
        may_restart: impl Fn(&Run) -> bool,
    ) {
        let phase = self.status.phase;
        let mut current = stored_run(Run::in_state(entry));
        if entry.has_made_up_success(phase) {
            current = Run { rank: Rank::Placeholder, exit_code: None, reason: "".into(), ..current };
        } else if current.rank.is_real() && self.was_witnessed(&runs.name, &current) {
            current.rank = Rank::Witnessed;
        }
        if matches!(current.rank, Rank::Witnessed | Rank::Inferred) && self.was_lost_by_kubelet(entry) {
            current.restart_count = Some(entry.restart_count.saturating_sub(1).max(0));
        }
        runs.latest = current.clone();
        // The kubelet raises the count only for a container that it had seen running.
        runs.has_started = current.restart_count < Some(entry.restart_count);
        if let Some(exit) = entry.last_state.exit() {
            let mut last = stored_run(Run::of_exit(exit));
            let is_waiting = current.rank == Rank::Waiting;
            let is_current = current.rank < Rank::Inferred
                && current.has_id()
                && current.container_id == last.container_id
                && current.started_at.is_none();
            let is_between_runs = is_waiting && BETWEEN_RUNS.contains(&&*current.reason);
            let count = current.restart_count.unwrap_or(0);
            let is_counted = (is_waiting || is_current) && !last.is_kubelet_placeholder();
            last.restart_count =
                Some(if is_counted { entry.restart_count } else { count.saturating_sub(1).max(0) });
            // The kubelet has lost the container, and has raised the count although nothing ran again.
            let is_lost = is_waiting && !current.has_id() && last.reason == "ContainerStatusUnknown";
            // A failure that allowed no restart ended the pod, even if a kubelet then ran the container again.
            let was_final = phase == Some(Phase::Failed)
                && runs.role == Role::Regular
                && last.has_failed()
                && !may_restart(&last);
            runs.has_started |= is_lost;
            // A kubelet does not back off in a pod that is being deleted, so this exit came before that.
            runs.exited_first = (is_between_runs && last.rank.is_real()).then_some(true);
            if last.rank.is_real() {
                runs.add_exit(&last);
            }
            if is_lost || (last.rank.is_real() && (is_current || is_between_runs || was_final)) {
                runs.latest = last;
            }
        }
        if current.rank.is_real() {
            runs.add_exit(&current);
        }
    }

    /// The kubelet could not find the container, and counted that as a restart. The guard has since
    /// given the entry an exit, and has left the count as it was.
    fn was_lost_by_kubelet(&self, entry: &ContainerStatus) -> bool {
        let replaced_placeholder = |correction: &Correction| {
            correction.container.as_deref() == Some(&entry.name)
                && correction.sent.as_ref().is_some_and(|sent| sent.contains("ContainerStatusUnknown"))
        };
        entry.last_state.exit().is_some_and(|exit| Run::of_exit(exit).is_kubelet_placeholder())
            || self.corrections.iter().any(replaced_placeholder)
    }

    /// The guard has put the witness's account of this run in the status.
    fn was_witnessed(&self, container: &str, run: &Run) -> bool {
        let is_by_witness = |entry: &Correction| {
            entry.container.as_deref() == Some(container)
                && (entry.rule == "exit-witnessed"
                    || entry.kept.as_ref().is_some_and(|kept| kept.ends_with("(witnessed)")))
        };
        self.corrections.iter().any(is_by_witness)
            && self.status.witnessed().iter().any(|exit| run.container_id == exit.container_id.as_str())
    }

    fn was_corrected(&self, rule_prefix: &str) -> bool {
        self.corrections.iter().any(|correction| correction.rule.starts_with(rule_prefix))
    }

    fn read_status_reason(&self, timeline: &mut Timeline) {
        let StoredPod { spec, .. } = self.pod;
        let status = self.status;
        // What the guard has put here is its conclusion, and no evidence for one.
        if status.reason.is_empty() || status.reason == INTERRUPTED_REASON {
            return;
        }
        let message =
            status.message.strip_prefix(INTERRUPTED_MESSAGE).map_or(&*status.message, str::trim_start);
        let reason = stated_reason(ReasonOrigin::Pod, "", &status.reason, message);
        // A restarted kubelet gives this reason also to pods that had finished in time. The deadline tells.
        if status.reason == "DeadlineExceeded"
            && let Some((start, seconds)) = timeline.started_at.zip(spec.active_deadline_seconds)
            && let Ok(deadline) = start.checked_add(SignedDuration::from_secs(seconds))
        {
            add_if_known(timeline, StatedReason { time: Some(deadline), ..reason.clone() });
        }
        timeline.status_reason = Some(StatedReason { message: long_message(message), ..reason });
    }

    fn read_deletion(&self, timeline: &mut Timeline) {
        let StoredPod { metadata, .. } = self.pod;
        let status = self.status;
        let requested = metadata.deletion_requested_at();
        if !status.is_finished() {
            timeline.deletion_requested_at = requested.or(whole_seconds(self.now).filter(|_| self.is_last));
            return;
        }
        let Some(requested) = requested else { return };
        // The API server gives no grace period to a pod that has finished.
        let was_live = metadata.deletion_grace_period_seconds.is_some_and(|grace| grace > 0)
            || end_of_runs(timeline).is_some_and(|end| requested < end)
            || (status.reason.is_empty() && !can_end_by_itself(timeline))
            || status.condition(ConditionType::Interrupted).is_some_and(|stated| stated.reason == "Deleted")
            // A virtual kubelet's word for a plain deletion.
            || (status.reason == "Terminated" && status.message.is_empty());
        if was_live {
            timeline.deletion_requested_at = Some(requested);
        } else {
            let found = stated_reason(ReasonOrigin::Pod, "", "deletionTimestamp", "");
            add_if_known(timeline, StatedReason { time: Some(requested), ..found });
        }
    }

    fn read_conditions(&self, timeline: &mut Timeline) {
        let is_ending = self.is_last || self.pod.metadata.is_deleting() || self.status.is_finished();
        for condition in self.status.conditions.iter().filter(|condition| is_telling(condition, is_ending)) {
            let reason = StatedReason {
                time: condition.last_transition_time.time(),
                ..stated_reason(
                    ReasonOrigin::Condition,
                    &condition.kind,
                    &condition.reason,
                    &condition.message,
                )
            };
            if condition.kind != ConditionType::DisruptionTarget.name() {
                add_if_known(timeline, reason);
            } else if condition.reason == "TerminationByKubelet"
                || !self.came_after_the_end(timeline, reason.time)
            {
                timeline.disruption =
                    Some(StatedReason { message: long_message(&condition.message), ..reason });
            }
        }
    }

    /// Drains and the taint manager mark finished pods too. A kubelet does not, however late it says so.
    fn came_after_the_end(&self, timeline: &Timeline, time: Option<Timestamp>) -> bool {
        let order =
            end_of_runs(timeline).zip(time).and_then(|(end, time)| order::across_clocks(timeline, end, time));
        self.status.is_finished()
            && timeline.deletion_requested_at.is_none()
            && can_end_by_itself(timeline)
            && order.is_some_and(|order| order.is_lt())
    }

    fn was_marked_finished(&self, timeline: &Timeline) -> bool {
        let still_runs =
            timeline.with_role(Role::Regular).any(|container| container.latest.rank == Rank::Running);
        // Once the kubelet has stopped it, what shows is that the guard had to hold the phase. If it had
        // to hold an exit too, the writer was reviving a pod that had really ended.
        let was_stopped =
            timeline.phase_was_held && !can_end_by_itself(timeline) && !self.was_corrected("exit-");
        self.status.is_finished() && (still_runs || was_stopped)
    }

    /// The order in which things were stored needs no clock, and so settles what times cannot.
    fn note_which_exited_first(&self, timeline: &mut Timeline) {
        let some_still_run =
            timeline.with_role(Role::Regular).any(|container| container.latest.rank == Rank::Running);
        let is_deleting = self.pod.metadata.is_deleting() || self.is_last;
        let is_stopped = is_deleting || timeline.marked_finished;
        // A write that marks a pod finished leaves its containers' entries as they were.
        let follows_the_exits = if self.status.is_finished() { some_still_run } else { true };
        for container in timeline.containers.iter_mut().filter(|container| container.exited_first.is_none()) {
            container.exited_first = if container.latest.has_exited() {
                (!is_deleting && follows_the_exits).then_some(true)
            } else {
                is_stopped.then_some(false)
            };
        }
    }

    /// A controller can fail a pod without writing a time, but the API server notes when it did.
    fn last_sign_of_life(&self, timeline: &Timeline) -> Option<Timestamp> {
        let conditions = self.status.conditions.iter().map(|condition| condition.last_transition_time.time());
        let exits = timeline.containers.iter().map(|container| container.latest.finished_at);
        conditions
            .chain(exits)
            .chain([timeline.created_at, self.pod.metadata.status_written_at()])
            .flatten()
            .max()
    }
}

/// A run as a timeline keeps it: with text that is bounded and printable, and no time that never was.
pub fn stored_run(run: Run) -> Run<'static> {
    Run {
        container_id: printable(&run.container_id, REASON_LIMIT).into(),
        restart_count: run.restart_count,
        started_at: run.started_at.and_then(whole_seconds),
        finished_at: run.finished_at.and_then(whole_seconds),
        rank: run.rank,
        exit_code: run.exit_code,
        reason: printable(&run.reason, REASON_LIMIT).into(),
        message: printable(&run.message, MESSAGE_LIMIT).into(),
    }
}

fn long_message(message: &str) -> Option<String> {
    (!message.is_empty()).then(|| printable(message, MESSAGE_LIMIT))
}

fn add_if_known(timeline: &mut Timeline, reason: StatedReason) {
    if KnownReason::of(&reason).is_some() {
        add_reason(&mut timeline.reasons, &reason);
    }
}

/// Every pod passes through the first two of these, so only where it was at its end is of interest.
fn is_telling(condition: &Condition, pod_is_ending: bool) -> bool {
    match &*condition.kind {
        "PodScheduled" => pod_is_ending && condition.status == "False",
        "PodReadyToStartContainers" => pod_is_ending && condition.status == "True",
        "Ready" => condition.status == "False",
        _ => condition.status == "True",
    }
}

fn role_of(kind: ContainerKind, container: &Container) -> Role {
    match kind {
        ContainerKind::Init if container.restart_policy == Some(RestartPolicy::Always) => Role::Sidecar,
        ContainerKind::Init => Role::Init,
        ContainerKind::Regular => Role::Regular,
        ContainerKind::Ephemeral => Role::Ephemeral,
    }
}

/// A pod with a container that would restart finishes only if something stops it.
fn can_end_by_itself(timeline: &Timeline) -> bool {
    let mut init = timeline.with_role(Role::Init);
    init.any(|container| container.latest.has_failed() && !container.may_restart)
        || timeline.with_role(Role::Regular).all(|container| !container.may_restart)
}

/// When the containers were done, if their exits say so.
fn end_of_runs(timeline: &Timeline) -> Option<Timestamp> {
    let init_failed = timeline.with_role(Role::Init).any(|container| container.latest.has_failed());
    let all_exited =
        timeline.with_role(Role::Regular).all(|container| container.latest.finished_at.is_some());
    let last = timeline.containers.iter().filter_map(|container| container.latest.finished_at).max();
    last.filter(|_| timeline.phase.is_finished() && (all_exited || init_failed))
}
