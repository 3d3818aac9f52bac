//! What one state of a pod says by itself.
//!
//! A recorder that has just started finds a pod that is Failed, with exit 143, and has a
//! `deletionTimestamp` with no grace period. Either it was deleted and the kubelet stopped it, or it
//! failed and was cleaned up later: the kubelet's final delete leaves the same two fields. So a
//! snapshot notes only what is certain, and leaves the rest to the Events and to `order`.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::{
    ContainerRuns, Engine, KnownReason, MESSAGE_LIMIT, Timeline, add_reason, clock, entry::Entry, order,
    providers, stated_reason,
};
use crate::{
    api::{
        Corrected, Correction, INTERRUPTED_MESSAGE, INTERRUPTED_REASON, ReasonOrigin, Role, StatedReason,
        Verdict,
    },
    pod::{
        Condition, ConditionType, Container, ContainerKind, ContainerStatus, Metadata, RestartPolicy,
        Restarts, Run, State, Status, StoredPod, memory_limit, whole_seconds,
    },
    text::printable,
};

pub const NAME_LIMIT: usize = 253;

/// One state of a pod, with what helps to read it.
pub struct Snapshot<'a> {
    pub pod: &'a StoredPod<'a>,
    /// The pod's own status, or one that a writer sends for it.
    pub status: &'a Status<'a>,
    /// The metadata that came with `status`, whose `managedFields` say when that was written.
    pub dated_by: &'a Metadata<'a>,
    /// The entries of the pod's corrections annotation.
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
            phase_was_held: self.corrected().any(|corrected| corrected == Corrected::PhaseReverted),
            main_container: main.map(|name| printable(name, NAME_LIMIT)),
            engine: self.engine(),
            may_stop_at_any_time: metadata.annotations.fail_if_interrupted.as_deref() == Some("false"),
            ..Timeline::default()
        };
        self.read_containers(&mut timeline);
        self.read_status_reason(&mut timeline);
        self.read_deletion(&mut timeline);
        self.read_conditions(&mut timeline);
        timeline.marked_finished = self.was_marked_finished(&timeline);
        self.note_which_exited_first(&mut timeline);
        self.measure_clock(&mut timeline);
        if status.is_finished() || self.is_last {
            let last_sign = end_of_runs(&timeline).or_else(|| self.last_sign_of_life(&timeline));
            let ended = last_sign.max(timeline.deletion_requested_at);
            // A node's clock can be ahead, but the pod cannot have ended later than now.
            timeline.ended_at = whole_seconds(ended.map_or(self.now, |ended| ended.min(self.now)));
        }
        timeline
    }

    fn engine(&self) -> Option<Engine> {
        let (owner, labels) = (self.pod.metadata.owner(), self.pod.metadata.labels());
        let owner = owner.as_ref().map(|owner| (&*owner.api_version, &*owner.kind));
        Engine::of(owner, |label| labels.keys().any(|key| *key == label))
    }

    fn read_containers(&self, timeline: &mut Timeline) {
        let spec = &self.pod.spec;
        let restarts = spec.restarts();
        let container_set = timeline.engine.map(|engine| engine.container_set(spec)).unwrap_or_default();
        let mut may_restart_all = false;
        // The times of the exits that set off a restart of all containers.
        let mut triggers = Vec::new();
        for kind in ContainerKind::ALL {
            let entries = self.status.containers(kind).iter().rev();
            let entries: HashMap<_, _> = entries.map(|entry| (&*entry.name, &entry.view)).collect();
            let declared: HashSet<_> =
                spec.containers(kind).iter().map(|container| &*container.name).collect();
            // A provider can add containers of its own, and a saved pod may have lost its spec.
            let undeclared = entries.keys().filter(|name| !declared.contains(*name)).sorted();
            let undeclared: Vec<_> = undeclared.map(|name| Container::named(name)).collect();
            // Thousands of timelines are held at once, and a vector's own growth would leave most of each unused.
            timeline.containers.reserve_exact(declared.len() + undeclared.len());
            for container in spec.containers(kind).iter().chain(&undeclared) {
                let entry = entries.get(&*container.name).copied();
                let mut runs = self.read_container(kind, container, entry, restarts);
                runs.is_in_container_set = container_set.contains(&runs.name);
                if let Some(device) = entry.and_then(ContainerStatus::unhealthy_device) {
                    let reason = stated_reason(ReasonOrigin::Pod, "", "DeviceUnhealthy", &device);
                    add_if_known(timeline, StatedReason { container: Some(runs.name.clone()), ..reason });
                }
                if let Some(State::Waiting(waiting)) = entry.map(|entry| &entry.state) {
                    let reason = stated_reason(ReasonOrigin::Waiting, "", &waiting.reason, &waiting.message);
                    add_if_known(timeline, StatedReason { container: Some(runs.name.clone()), ..reason });
                }
                if container.restarts_others(runs.latest.exit_code) {
                    may_restart_all = true;
                    triggers.extend(runs.latest.rank.is_real().then_some(runs.latest.finished_at).flatten());
                }
                timeline.containers.push(runs);
            }
        }
        // A container with a `RestartAllContainers` rule can restart the others, until it exits with another
        // code. In a finished pod, the exits that followed its own were part of a restart that was cut short.
        let is_restarting = self.status.holds(ConditionType::AllContainersRestarting);
        for container in timeline.containers.iter_mut().filter(|container| container.role != Role::Ephemeral)
        {
            let run = &container.latest;
            let follows = |&trigger: &Timestamp| {
                run.finished_at.is_some_and(|end| trigger < end || (trigger == end && run.was_signalled()))
            };
            container.may_restart |= is_restarting
                || if self.status.is_finished() { triggers.iter().any(follows) } else { may_restart_all };
        }
    }

    fn read_container(
        &self,
        kind: ContainerKind,
        container: &Container,
        entry: Option<&ContainerStatus>,
        restarts: Restarts,
    ) -> ContainerRuns {
        let mut runs = ContainerRuns {
            name: printable(&container.name, NAME_LIMIT),
            role: role_of(kind, container),
            latest: Run { restart_count: Some(0), ..Run::default() },
            has_probe_threshold_of_one: container
                .probes()
                .iter()
                .flatten()
                .any(|probe| probe.failure_threshold == 1),
            ..ContainerRuns::default()
        };
        let Some(entry) = entry else { return runs };
        // An exit that is not known is taken for a failure, after which more policies restart.
        let code = |run: &Run| run.exit_code.unwrap_or(1);
        let fails_the_pod =
            |run: &Run| kind == ContainerKind::Regular && !restarts.allow(kind, container, code(run));
        Entry { entry, status: self.status, corrections: self.corrections }
            .read_into(&mut runs, fails_the_pod);
        runs.may_restart = restarts.follow_own_exit(kind, container, code(&runs.latest));
        runs.wrote_message =
            runs.latest.rank.is_real() && !runs.latest.message.is_empty() && !container.message_may_be_log();
        if runs.was_oom_killed {
            // A resize changes the spec at once, and the status only when it has taken effect.
            let own = memory_limit(entry.resources.or(container.resources));
            let of_pod = || memory_limit(self.status.resources.or(self.pod.spec.resources));
            let limit = own.or_else(|| self.pod.spec.resources.and_then(|_| of_pod()));
            runs.memory_limit = limit.map(|limit| printable(&limit, NAME_LIMIT));
        }
        runs
    }

    fn corrected(&self) -> impl Iterator<Item = Corrected> {
        self.corrections.iter().map(Correction::meaning)
    }

    fn read_status_reason(&self, timeline: &mut Timeline) {
        let StoredPod { spec, .. } = self.pod;
        let status = self.status;
        // The guard's own reason is a conclusion, and no evidence of what stopped the pod.
        if status.reason.is_empty() || status.reason == INTERRUPTED_REASON {
            return;
        }
        let message =
            status.message.strip_prefix(INTERRUPTED_MESSAGE).map_or(&*status.message, str::trim_start);
        let reason = stated_reason(ReasonOrigin::Pod, "", &status.reason, message);
        // A restarted kubelet gives this reason also to pods that had finished in time, so it is dated.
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
            timeline.deletion_may_be_earlier = metadata.deletion_may_have_moved();
            return;
        }
        let Some(requested) = requested else { return };
        // The API server gives no grace period to a pod that has finished.
        let by_provider = providers::was_stopped_for_deletion(status);
        let was_live = metadata.deletion_grace_period_seconds.is_some_and(|grace| grace > 0)
            || end_of_runs(timeline).is_some_and(|end| requested < end)
            || (status.reason.is_empty() && !can_end_by_itself(timeline))
            || status.condition(ConditionType::Interrupted).is_some_and(|stated| stated.reason == "Deleted")
            || by_provider;
        if was_live {
            timeline.deletion_requested_at = Some(requested);
            // A virtual kubelet's final delete comes long after it has stopped the pod.
            timeline.deletion_may_be_earlier = by_provider && metadata.deletion_may_have_moved();
        } else {
            let found = stated_reason(ReasonOrigin::Pod, "", "deletionTimestamp", "");
            add_if_known(timeline, StatedReason { time: Some(requested), ..found });
        }
    }

    fn read_conditions(&self, timeline: &mut Timeline) {
        for condition in self.status.conditions.iter().filter(|condition| self.may_explain_end(condition)) {
            let reason = StatedReason {
                time: condition.last_transition_time.time(),
                ..stated_reason(
                    ReasonOrigin::Condition,
                    &condition.kind,
                    &condition.reason,
                    &condition.message,
                )
            };
            if condition.kind == ConditionType::Ready.name() && self.status.is_marked_unready() {
                add_if_known(timeline, StatedReason { reason: "NodeNotReady".to_owned(), ..reason });
            } else if condition.kind != ConditionType::DisruptionTarget.name() {
                add_if_known(timeline, reason);
            } else if condition.reason == "TerminationByKubelet"
                || !self.came_after_the_end(timeline, reason.time)
            {
                timeline.disruption =
                    Some(StatedReason { message: long_message(&condition.message), ..reason });
            }
        }
    }

    fn may_explain_end(&self, condition: &Condition) -> bool {
        let is_ending = self.is_last || self.pod.metadata.is_deleting() || self.status.is_finished();
        match &*condition.kind {
            // Every pod is unscheduled and gets a sandbox at some time, so these count only at its end.
            "PodScheduled" => is_ending && condition.status == "False",
            "PodReadyToStartContainers" => is_ending && condition.status == "True",
            "Ready" => condition.status == "False",
            kind if kind == ConditionType::Interrupted.name() => {
                self.status.is_finished() && Verdict::from_reason(&condition.reason).is_some()
            }
            kind if kind == ConditionType::CouldNotStart.name() => {
                self.pod.metadata.is_deleting() && condition.status == "True"
            }
            _ => condition.status == "True",
        }
    }

    /// Whether a `DisruptionTarget` is later than the last exit. Drains and the taint manager mark finished pods too.
    fn came_after_the_end(&self, timeline: &Timeline, time: Option<Timestamp>) -> bool {
        let order =
            end_of_runs(timeline).zip(time).and_then(|(end, time)| order::across_clocks(timeline, end, time));
        self.status.is_finished()
            && timeline.deletion_requested_at.is_none()
            && !self.status.holds(ConditionType::Interrupted)
            && can_end_by_itself(timeline)
            && order.is_some_and(|order| order.is_lt())
    }

    /// Whether a person or a controller wrote a finished phase while a container ran.
    fn was_marked_finished(&self, timeline: &Timeline) -> bool {
        // Once the kubelet has stopped the containers, the only sign is that the guard held the phase. If
        // the guard held an exit too, the writer was reviving a pod that had really ended.
        let held_an_exit = self.corrected().any(|corrected| matches!(corrected, Corrected::Exit { .. }));
        let was_stopped = timeline.phase_was_held && !can_end_by_itself(timeline) && !held_an_exit;
        self.status.is_finished() && (timeline.has_running_container() || was_stopped)
    }

    /// An exit in a pod that is not being deleted came before any deletion, whatever the clocks say.
    fn note_which_exited_first(&self, timeline: &mut Timeline) {
        let is_deleting = self.pod.metadata.is_deleting() || self.is_last;
        let is_stopped = is_deleting || timeline.marked_finished;
        // In a finished pod, exits are known to be older than the phase only while another container runs.
        let precede_the_phase = !self.status.is_finished() || timeline.has_running_container();
        for container in timeline.containers.iter_mut().filter(|container| container.exited_first.is_none()) {
            container.exited_first = if container.latest.has_exited() {
                (!is_deleting && precede_the_phase).then_some(true)
            } else {
                is_stopped.then_some(false)
            };
        }
    }

    /// Only a stop that the API server has dated needs the node's clock. The kubelet's final delete can
    /// move that date by a few seconds, which the fixed margin allows for and a measured bound would not.
    fn measure_clock(&self, timeline: &mut Timeline) {
        let is_stopped = timeline.deletion_requested_at.is_some() || timeline.disruption.is_some();
        if is_stopped
            && !self.pod.metadata.deletion_may_have_moved()
            && let Some(written_at) = self.dated_by.status_written_at()
        {
            let lag = clock::lag_bound(self.status, timeline, written_at);
            timeline.containers.iter_mut().for_each(|container| container.clock_lag = lag);
        }
    }

    /// The latest time in the pod. A controller can fail a pod with no time, and then `managedFields` has one.
    fn last_sign_of_life(&self, timeline: &Timeline) -> Option<Timestamp> {
        let conditions = self.status.conditions.iter().map(|condition| condition.last_transition_time.time());
        let exits = timeline.containers.iter().map(|container| container.latest.finished_at);
        conditions
            .chain(exits)
            .chain([timeline.created_at, self.dated_by.status_written_at()])
            .flatten()
            .max()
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

/// The time of a finished pod's last exit, if no container that had to run lacks one.
fn end_of_runs(timeline: &Timeline) -> Option<Timestamp> {
    let init_failed = timeline.with_role(Role::Init).any(|container| container.latest.has_failed());
    let all_exited =
        timeline.with_role(Role::Regular).all(|container| container.latest.finished_at.is_some());
    let last = timeline.containers.iter().filter_map(|container| container.latest.finished_at).max();
    last.filter(|_| timeline.phase.is_finished() && (all_exited || init_failed))
}
