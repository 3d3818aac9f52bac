//! What one state of a pod says by itself.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    CORRECTION_LIMIT, Clue, Ending, MESSAGE_LIMIT, NAME_LIMIT, REASON_LIMIT, cause, job, marks, runs, second,
    stored_text, whole_seconds,
};
use crate::{
    api::{
        Certainty, ContainerExit, Correction, Disruption, Mark, MarkKind, Owner, PodExit, PodExitSpec,
        PodIdentity, Role, Run, WITNESS, corrections::Parsed, labels::record_name,
    },
    pod::{
        ConditionType, Container, ContainerKind, ContainerStatus, Exit, Phase, RestartPolicy, Restarts,
        State, StoredPod,
    },
    text::printable,
};

/// With the longest keys and values, this many labels take 24 kB.
const LABEL_LIMIT: usize = 64;
/// The kubelet can stamp its own DisruptionTarget this many seconds after the exit that it caused.
const KUBELET_STAMP_DELAY: i64 = 10;
/// While a container waits for these reasons, `lastState` is its latest run.
const BETWEEN_RUNS: [&str; 3] = ["CrashLoopBackOff", "RunContainerError", "PostStartHookError"];

/// One state of a pod, with what helps to read it.
pub struct Snapshot<'a> {
    pub pod: &'a StoredPod<'a>,
    /// This is the state in which the API server removed the pod.
    pub is_last: bool,
    /// What its Events have said so far.
    pub clues: &'a [Clue],
    /// A label selector that the record must go on matching, however many labels the pod has.
    pub selector: &'a str,
    pub now: Timestamp,
}

impl Snapshot<'_> {
    pub fn ending(&self) -> Ending {
        let StoredPod { metadata, spec: pod_spec, status } = self.pod;
        let name = |text: &str| printable(text, NAME_LIMIT);
        let mut spec = PodExitSpec {
            pod: PodIdentity { name: name(&metadata.name), uid: name(&metadata.uid) },
            owner: metadata.owner().map(|owner| Owner {
                api_version: name(&owner.api_version),
                kind: name(&owner.kind),
                name: name(&owner.name),
                uid: name(&owner.uid),
            }),
            node: stored_text(&pod_spec.node_name, NAME_LIMIT),
            phase: status.phase.unwrap_or(Phase::Unknown).to_string(),
            reason: stored_text(&status.reason, REASON_LIMIT),
            message: stored_text(&status.message, MESSAGE_LIMIT),
            created_at: metadata.creation_timestamp.time().map(Time),
            started_at: status.start_time.time().map(Time),
            ..PodExitSpec::default()
        };
        self.read_corrections(&mut spec);
        self.read_containers(&mut spec);
        let last_exit = last_exit(&spec).filter(|_| status.is_finished());
        self.read_deadline(&mut spec, last_exit);
        self.read_conditions(&mut spec, last_exit);
        spec.deletion_requested_at = self.deletion(&spec, last_exit).map(Time);
        spec.marked_finished = self.was_marked_finished(&spec);
        self.note_which_exited_first(&mut spec);
        if status.is_finished() || self.is_last {
            let last = last_exit.or_else(|| self.last_sign_of_life(&spec));
            let ended = last.max(spec.deletion_requested_at.as_ref().map(|time| time.0));
            // A node's clock can be ahead.
            spec.ended_at = Some(whole_seconds(ended.map_or(self.now, |ended| ended.min(self.now))));
        }
        let labels = self.labels(&mut spec);
        spec.workload = job::workload_by_name(&spec, labels.get("pod-template-hash"));

        let mut record = PodExit::new(&record_name(&spec.pod.name, &spec.pod.uid), spec);
        (record.metadata.namespace, record.metadata.labels) = (Some(name(&metadata.namespace)), Some(labels));
        let mut ending = Ending(record);
        ending.conclude();
        ending
    }

    fn labels(&self, spec: &mut PodExitSpec) -> BTreeMap<String, String> {
        let mut labels: Vec<_> = self.pod.metadata.labels().into_iter().collect();
        spec.truncated |= labels.len() > LABEL_LIMIT;
        labels.sort_by_key(|(key, _)| !self.selector.contains(&**key) && *key != "pod-template-hash");
        let kept = labels.into_iter().take(LABEL_LIMIT);
        kept.map(|(key, value)| (printable(&key, 317), printable(&value, 63))).collect()
    }

    fn read_corrections(&self, spec: &mut PodExitSpec) {
        let Some(annotation) = Parsed::from(self.pod.metadata.annotations.corrections.as_deref()).current()
        else {
            return;
        };
        let text = |text: Option<String>| stored_text(&text?, REASON_LIMIT);
        spec.truncated |= annotation.truncated || annotation.corrections.len() > CORRECTION_LIMIT;
        spec.corrections = (annotation.corrections.into_iter().take(CORRECTION_LIMIT))
            .map(|entry| Correction {
                rule: printable(&entry.rule, REASON_LIMIT),
                container: text(entry.container),
                writer: text(entry.writer),
                sent: text(entry.sent),
                kept: text(entry.kept),
                ..Correction::default()
            })
            .collect();
    }

    fn read_containers(&self, spec: &mut PodExitSpec) {
        let StoredPod { metadata, spec: pod_spec, status } = self.pod;
        let restarts = pod_spec.restarts();
        for kind in ContainerKind::ALL {
            let entries: HashMap<_, _> =
                status.containers(kind).iter().rev().map(|entry| (&*entry.name, &entry.view)).collect();
            for container in pod_spec.containers(kind) {
                let entry = entries.get(&*container.name).copied();
                let mut read = read_container(kind, container, entry, restarts, status.is_finished());
                if entry.is_some_and(|entry| entry.has_made_up_success(status.phase)) {
                    (read.exit, read.exit_code, read.reason) = (Certainty::Unknown, None, None);
                    read.runs.pop();
                }
                let is_by_witness = |entry: &Correction| {
                    entry.rule == "exit-witnessed" && entry.container.as_ref() == Some(&read.name)
                };
                let is_stated = status
                    .witnessed()
                    .iter()
                    .any(|exit| Some(&exit.container_id) == read.container_id.as_ref());
                if read.exit == Certainty::Real && is_stated && spec.corrections.iter().any(is_by_witness) {
                    read.source = Some(WITNESS.to_owned());
                }
                if let Some(State::Waiting(waiting)) = entry.map(|entry| &entry.state) {
                    let mark = marks::new(MarkKind::Waiting, "", &waiting.reason, &waiting.message);
                    marks::add(spec, &Mark { container: Some(read.name.clone()), ..mark });
                }
                if kind == ContainerKind::Regular
                    && metadata.annotations.main_container.as_ref() == Some(&container.name)
                {
                    spec.main_container = Some(read.name.clone());
                }
                spec.containers.push(read);
            }
        }
    }

    /// A restarted kubelet adds `DeadlineExceeded` to pods that had finished in time.
    fn read_deadline(&self, spec: &mut PodExitSpec, last_exit: Option<Timestamp>) {
        let StoredPod { spec: pod_spec, status, .. } = self.pod;
        if status.reason != "DeadlineExceeded" {
            return;
        }
        let deadline = (status.start_time.time().zip(pod_spec.active_deadline_seconds))
            .and_then(|(start, seconds)| start.checked_add(SignedDuration::from_secs(seconds)).ok());
        let came_late = match deadline.zip(last_exit) {
            Some((deadline, last_exit)) => last_exit < deadline,
            None => status.phase == Some(Phase::Succeeded),
        };
        if came_late {
            (spec.reason, spec.message) = (None, None);
        } else if deadline.is_some() {
            let mark = marks::new(MarkKind::Pod, "", &status.reason, &status.message);
            marks::add(spec, &Mark { time: deadline.map(Time), ..mark });
        }
    }

    fn read_conditions(&self, spec: &mut PodExitSpec, last_exit: Option<Timestamp>) {
        for condition in self.pod.status.conditions.iter() {
            let time = condition.last_transition_time.time();
            if condition.kind != ConditionType::DisruptionTarget.name() {
                let mark =
                    marks::new(MarkKind::Condition, &condition.kind, &condition.reason, &condition.message);
                marks::add(spec, &Mark { time: time.map(Time), ..mark });
                continue;
            }
            // Drains and the taint manager mark finished pods too.
            let came_late = time.zip(last_exit).is_some_and(|(time, last_exit)| {
                if condition.reason == marks::BY_KUBELET {
                    time.as_second() > last_exit.as_second() + KUBELET_STAMP_DELAY
                } else {
                    !self.came_before(time, last_exit, spec)
                }
            });
            if condition.status == "True" && !came_late {
                spec.disruption_target = Some(Disruption {
                    reason: stored_text(&condition.reason, REASON_LIMIT),
                    message: stored_text(&condition.message, MESSAGE_LIMIT),
                    time: time.map(Time),
                });
            }
        }
    }

    /// When the deletion was asked for, unless the pod had finished by then.
    fn deletion(&self, spec: &PodExitSpec, last_exit: Option<Timestamp>) -> Option<Timestamp> {
        let requested = self.pod.metadata.deletion_requested_at();
        if !self.pod.status.is_finished() {
            return requested.or(self.is_last.then(|| whole_seconds(self.now).0));
        }
        let requested = requested?;
        if last_exit.map_or(self.was_live_when_deleted(), |exit| self.came_before(requested, exit, spec)) {
            return Some(requested);
        }
        // The kubelet's final delete has erased the first request's time, so other signs must do.
        let last_exit = last_exit.unwrap_or(requested);
        let follows_promptly = requested.as_second() - last_exit.as_second() <= 60;
        let is_by_virtual_kubelet = self.pod.status.reason == "Terminated" && spec.message.is_none();
        if !follows_promptly || (spec.reason.is_some() && !is_by_virtual_kubelet) {
            return None;
        }
        self.stop_request(spec).or((is_by_virtual_kubelet || !self.can_end_by_itself()).then_some(last_exit))
    }

    /// Whether a request to stop a pod that has now finished came before it would have ended anyway.
    fn came_before(&self, requested: Timestamp, last_exit: Timestamp, spec: &PodExitSpec) -> bool {
        let (requested, last_exit) =
            (requested.as_second() - cause::node_clock_lag(spec), last_exit.as_second());
        requested < last_exit
            || (self.was_live_when_deleted() && (requested == last_exit || !self.can_end_by_itself()))
    }

    /// The API server gives no grace period to a pod that has finished.
    fn was_live_when_deleted(&self) -> bool {
        self.pod.metadata.deletion_grace_period_seconds.is_some_and(|grace| grace > 0)
    }

    fn can_end_by_itself(&self) -> bool {
        match self.pod.spec.restart_policy() {
            RestartPolicy::Always => false,
            RestartPolicy::OnFailure => self.pod.status.phase == Some(Phase::Succeeded),
            RestartPolicy::Never | RestartPolicy::Unknown => true,
        }
    }

    /// When the kubelet began to stop a regular container's latest run, going by its Events.
    fn stop_request(&self, spec: &PodExitSpec) -> Option<Timestamp> {
        let stops = self.clues.iter().filter_map(|clue| {
            let Clue::Mark(mark) = clue else { return None };
            marks::meaning(mark).filter(|meaning| meaning.effect == marks::Effect::StopsContainer)?;
            let time = &mark.last_time.as_ref().or(mark.time.as_ref())?.0;
            let run = spec
                .containers
                .iter()
                .find(|run| Some(&run.name) == mark.container.as_ref() && run.role == Role::Regular)?;
            let at = Some(time.as_second());
            // The kubelet can also "stop" a container in the second in which it exits by itself.
            let was_signalled = matches!(run.exit_code, None | Some(137 | 143));
            let was_running = second(&run.finished_at)
                .is_none_or(|end| at < Some(end) || (at == Some(end) && was_signalled));
            (at >= second(&run.started_at) && was_running).then_some(*time)
        });
        stops.min()
    }

    fn was_marked_finished(&self, spec: &PodExitSpec) -> bool {
        let status = &self.pod.status;
        let still_runs =
            status.containers(ContainerKind::Regular).iter().any(|entry| entry.state.is_running());
        // Once the kubelet has stopped it, what shows is that the guard had to hold the phase.
        let was_held = spec.corrections.iter().any(|correction| correction.rule == "phase-reverted");
        // If it had to hold an exit too, the writer was reviving a pod that had really ended.
        let had_exited = spec.corrections.iter().any(|correction| correction.rule.starts_with("exit-"));
        let was_stopped = (!self.can_end_by_itself() && !had_exited) || self.stop_request(spec).is_some();
        status.is_finished() && (still_runs || (was_held && was_stopped))
    }

    /// The order in which things were seen needs no clock, and so settles what times cannot.
    fn note_which_exited_first(&self, spec: &mut PodExitSpec) {
        let is_deleting = self.pod.metadata.is_deleting() || self.is_last;
        let some_still_run =
            spec.containers.iter().any(|run| run.role == Role::Regular && run.exit == Certainty::Unknown);
        for container in &mut spec.containers {
            let has_exited = container.exit != Certainty::Unknown || container.finished_at.is_some();
            container.exited_first = if has_exited {
                (!is_deleting && (!spec.marked_finished || some_still_run)).then_some(true)
            } else {
                (is_deleting || spec.marked_finished).then_some(false)
            };
        }
    }

    /// A controller can fail a pod without writing a time, but the API server notes when it did.
    fn last_sign_of_life(&self, spec: &PodExitSpec) -> Option<Timestamp> {
        let conditions =
            self.pod.status.conditions.iter().map(|condition| condition.last_transition_time.time());
        let exits = spec.containers.iter().map(|container| &container.finished_at).chain([&spec.created_at]);
        let exits = exits.map(|time| time.as_ref().map(|time| time.0));
        conditions.chain(exits).chain([self.pod.metadata.status_written_at()]).flatten().max()
    }
}

fn read_container(
    kind: ContainerKind,
    container: &Container,
    entry: Option<&ContainerStatus>,
    restarts: Restarts,
    pod_is_finished: bool,
) -> ContainerExit {
    let role = match kind {
        ContainerKind::Init if container.restart_policy == Some(RestartPolicy::Always) => Role::Sidecar,
        ContainerKind::Init => Role::Init,
        ContainerKind::Regular => Role::Regular,
        ContainerKind::Ephemeral => Role::Ephemeral,
    };
    let mut read =
        ContainerExit { name: printable(&container.name, NAME_LIMIT), role, ..ContainerExit::default() };
    let Some(entry) = entry else { return read };
    let waits_between_runs =
        matches!(&entry.state, State::Waiting(waiting) if BETWEEN_RUNS.contains(&&*waiting.reason));
    let count = entry.restart_count;
    let earlier_count =
        if entry.state.is_waiting_or_empty() { count } else { count.saturating_sub(1).max(0) };
    let run = |exit: &Exit, restart_count, id: &str| Run {
        restart_count,
        exit_code: exit.code,
        reason: stored_text(&exit.reason, REASON_LIMIT),
        container_id: stored_text(&exit.container_id, REASON_LIMIT).or_else(|| stored_text(id, REASON_LIMIT)),
        started_at: known(exit.started_at),
        finished_at: known(exit.finished_at),
    };
    let earlier = entry
        .last_state
        .exit()
        .filter(|exit| exit.is_real())
        .map(|exit| (exit, run(exit, earlier_count, "")));
    let current = entry.state.exit().map(|exit| (exit, run(exit, count, &entry.container_id)));
    for (_, run) in earlier.iter().chain(&current).filter(|(exit, _)| exit.is_real()) {
        runs::add_run(&mut read, run);
    }
    // A failure that allowed no restart ended the pod, even if a kubelet then ran the container again.
    let was_final = |exit: &Exit| {
        pod_is_finished
            && role == Role::Regular
            && exit.code != 0
            && !restarts.allow(kind, container, exit.code)
    };
    match earlier.filter(|(exit, _)| waits_between_runs || was_final(exit)).or(current) {
        Some((exit, run)) => {
            read.exit = match exit.rank() {
                crate::pod::Rank::Reported => Certainty::Real,
                crate::pod::Rank::Inferred => Certainty::Inferred,
                _ => Certainty::Unknown,
            };
            read.exit_code = (read.exit != Certainty::Unknown).then_some(exit.code);
            (read.reason, read.message) = (run.reason, stored_text(&exit.message, MESSAGE_LIMIT));
            (read.restart_count, read.container_id) = (run.restart_count, run.container_id);
            (read.started_at, read.finished_at) = (run.started_at, run.finished_at);
        }
        None => {
            if let State::Waiting(waiting) = &entry.state {
                read.reason = stored_text(&waiting.reason, REASON_LIMIT);
                read.message = stored_text(&waiting.message, MESSAGE_LIMIT);
            }
            (read.restart_count, read.container_id) = (count, stored_text(&entry.container_id, REASON_LIMIT));
            read.started_at = known(entry.state.started_at());
        }
    }
    // An exit that is not known is taken for a failure, after which more policies restart.
    read.may_restart = restarts.allow(kind, container, read.exit_code.unwrap_or(1));
    read
}

/// When the containers were done, if their exits say so.
fn last_exit(spec: &PodExitSpec) -> Option<Timestamp> {
    let containers = || spec.containers.iter();
    let init_failed =
        containers().any(|container| container.role == Role::Init && runs::has_failed(container));
    let all_exited =
        containers().all(|container| container.role != Role::Regular || container.finished_at.is_some());
    let last = containers().filter_map(|container| container.finished_at.as_ref()).max();
    last.filter(|_| all_exited || init_failed).map(|time| time.0)
}

/// Runtimes report 1970 for a time that never was.
fn known(time: Option<Timestamp>) -> Option<Time> {
    time.filter(|time| time.as_second() > 0).map(whole_seconds)
}
