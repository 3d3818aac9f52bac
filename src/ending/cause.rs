//! From the facts about a pod to its answer: the first thing that doomed the work decides.

use super::{
    is_finished,
    marks::{self, Effect, Meaning, last_second},
    phase,
    runs::{self, OOM_KILLED},
    second,
};
use crate::{
    api::{Cause, Certainty, ContainerExit, Mark, MarkKind, Outcome, PodExitSpec, Role, Run},
    pod::{Phase, own_part},
};

/// How long before a deletion someone may have announced it, in seconds.
const ANNOUNCEMENT_LIFE: i64 = 600;
/// How long a kubelet may take to report an exit, in seconds. An exit that shows up later than that,
/// and claims to be older than a deletion, has its time from a wrong clock.
const REPORTING_DELAY: i64 = 30;
/// How soon after a probe's last failure the kubelet stops the container, in seconds.
const PROBE_KILL_DELAY: i64 = 3;

#[derive(Clone, Copy)]
struct Answer<'a> {
    cause: Cause,
    detail: Option<&'static str>,
    container: Option<&'a ContainerExit>,
}

/// Something from outside that stopped the pod.
#[derive(Clone, Copy)]
struct Stop {
    cause: Cause,
    detail: Option<&'static str>,
    /// By the node's clock, like the times of exits.
    time: Option<i64>,
    /// It came with the deletion or the finished phase to which `exited_first` refers.
    was_watched: bool,
}

struct Facts<'a> {
    spec: &'a PodExitSpec,
    marks: Vec<(Mark, &'static Meaning)>,
}

/// Sets `result`, `cause`, `detail`, `container`, `exitCode` and `exit`.
pub fn conclude(spec: &mut PodExitSpec) {
    restore_start_errors(spec);
    let facts = Facts { spec, marks: marks::all(spec) };
    let Answer { cause, detail, container } = facts.answer();
    let shown = container.or_else(|| facts.representative().filter(|_| spec.ended_at.is_some()));
    let (exit_code, exit) = shown.map(|container| (container.exit_code, container.exit)).unwrap_or_default();
    let name =
        shown.filter(|_| container.is_some() || exit_code.is_some()).map(|container| container.name.clone());
    spec.result = match cause {
        Cause::Completed => Outcome::Succeeded,
        Cause::Error | Cause::OutOfMemory | Cause::CouldNotStart | Cause::Deadline => Outcome::Failed,
        Cause::Evicted | Cause::Preempted | Cause::NodeLost | Cause::Rejected | Cause::Deleted => {
            Outcome::Interrupted
        }
        Cause::Unknown if detail == Some("MarkedFinished") => Outcome::Interrupted,
        Cause::Unknown => Outcome::Unknown,
    };
    (spec.cause, spec.detail, spec.container) = (cause, detail.map(str::to_owned), name);
    (spec.exit_code, spec.exit) = (exit_code, exit);
}

/// The detail for the failed probe or hook for which the kubelet killed one of a container's runs.
pub fn kill_of(spec: &PodExitSpec, container: &ContainerExit, run: &Run) -> Option<&'static str> {
    let (started_at, finished_at) = (run.started_at.clone(), run.finished_at.clone());
    let as_of_then =
        ContainerExit { restart_count: run.restart_count, started_at, finished_at, ..container.clone() };
    Facts { spec, marks: marks::all(spec) }.kill(&as_of_then).map(|(detail, _)| detail)
}

/// How many seconds the node's clock is behind, where exits dated before the pod's creation show it.
pub fn node_clock_lag(spec: &PodExitSpec) -> i64 {
    let times = || {
        let of_runs =
            spec.containers.iter().flat_map(|container| [&container.started_at, &container.finished_at]);
        of_runs.chain([&spec.started_at]).filter_map(second)
    };
    match (second(&spec.created_at), times().min(), times().max()) {
        (Some(created), Some(first), Some(last)) if last + 60 < created => created - first,
        _ => 0,
    }
}

impl<'a> Facts<'a> {
    fn answer(&self) -> Answer<'a> {
        let plain = |cause, detail| Answer { cause, detail, container: None };
        let spec = self.spec;
        let stop = self.first_stop();
        if let Some(answer) = self.own_end(stop) {
            return answer;
        }
        match stop {
            // A pod that is being stopped has not ended yet.
            _ if spec.ended_at.is_none() => plain(Cause::Unknown, None),
            // Whoever deletes a pod that cannot run, and gives no reason, is giving up on it.
            Some(stop) if stop.cause == Cause::Deleted => {
                (self.crash_loop(stop).or_else(|| self.blocked_start()))
                    .unwrap_or(plain(Cause::Deleted, spec.node.is_none().then_some("NeverScheduled")))
            }
            Some(stop) => plain(stop.cause, stop.detail),
            None if phase(spec) == Phase::Succeeded => plain(Cause::Completed, None),
            None if is_finished(spec) => self.blocked_start().unwrap_or(plain(Cause::Unknown, None)),
            None => plain(Cause::Unknown, Some("EndNotSeen")),
        }
    }

    /// How the work ended by itself, if it did so before anything stopped it.
    fn own_end(&self, stop: Option<Stop>) -> Option<Answer<'a>> {
        // With nothing to stop it, a finished pod's last exits are its own, whatever its policy.
        let ended_alone = stop.is_none() && is_finished(self.spec);
        let is_final = |container: &&ContainerExit| {
            ended_alone
                || (!container.may_restart && stop.is_none_or(|stop| self.came_before(container, stop)))
        };
        let failures = self.deciders().filter(is_final).filter_map(|container| self.failure(container));
        // A code that the phase contradicts belongs to a run that was retried.
        let has_succeeded = ended_alone && phase(self.spec) == Phase::Succeeded;
        let failures = failures
            .filter(|answer| !has_succeeded || answer.container.is_some_and(|run| run.exit_code == Some(0)));
        if let Some(first) = first_to_end(failures) {
            return Some(first);
        }
        let main = self.main_container();
        let mut work =
            self.regular().filter(|container| main.is_none_or(|main| main.name == container.name)).peekable();
        let is_done = !ended_alone
            && work.peek().is_some()
            && work.all(|container| container.exit_code == Some(0) && is_final(&container));
        is_done.then(|| Answer {
            cause: Cause::Completed,
            detail: None,
            container: main.or(self.least_certain()),
        })
    }

    /// What a container's latest run says, unless it succeeded or nothing is known.
    fn failure(&self, container: &'a ContainerExit) -> Option<Answer<'a>> {
        let kill = self.kill(container).map(|(detail, _)| detail);
        let (cause, detail) = match (container.exit, container.reason.as_deref()) {
            (Certainty::Real, Some(OOM_KILLED)) => (Cause::OutOfMemory, None),
            (Certainty::Real, _) if kill.is_some() => (Cause::Error, kill),
            (Certainty::Real, _) if could_not_start(container) => (Cause::CouldNotStart, None),
            (Certainty::Real, _) if runs::has_failed(container) => (Cause::Error, None),
            // After a reboot, the runtime finds the container dead and does not know its code.
            (Certainty::Unknown, Some("Unknown")) => (Cause::NodeLost, Some("RuntimeRestarted")),
            _ => return None,
        };
        Some(Answer { cause, detail, container: Some(container) })
    }

    /// The failed probe or hook for which the kubelet killed a container's latest run, and when.
    fn kill(&self, container: &ContainerExit) -> Option<(&'static str, Option<i64>)> {
        let is_in_run = |(mark, meaning): &&(Mark, &Meaning)| {
            let (first, last) = (second(&mark.time), last_second(mark));
            let (start, end) = (second(&container.started_at), second(&container.finished_at));
            // The run that replaces a killed one can start in the second of that kill.
            let may_be_at_once =
                container.restart_count == 0 || meaning.detail == Some("PostStartHookFailed");
            let is_since_start = last > start || (may_be_at_once && (last == start || last.is_none()));
            is_since_start && first.zip(end).is_none_or(|(first, end)| first <= end + 1)
        };
        let latest = |effect| {
            let marks = self.marks_about(container, effect).filter(is_in_run);
            marks
                .map(|(mark, meaning)| (meaning.detail.unwrap_or_default(), last_second(mark)))
                .max_by_key(|(_, time)| *time)
        };
        latest(Effect::Kills).or_else(|| {
            let ((probe, failed), (_, stopped)) =
                latest(Effect::FailsProbe).zip(latest(Effect::StopsContainer))?;
            (-1..=PROBE_KILL_DELAY).contains(&(stopped? - failed?)).then_some((probe, stopped))
        })
    }

    /// The failure of a container that kept failing until the pod was deleted.
    fn crash_loop(&self, deletion: Stop) -> Option<Answer<'a>> {
        // A sidecar that keeps failing dooms the work only by holding up its start.
        let sidecars = self
            .spec
            .containers
            .iter()
            .filter(|container| container.role == Role::Sidecar && !self.work_began());
        let looping = (self.deciders().chain(sidecars))
            .filter(|container| self.came_before(container, deletion) || fails_as_before(container));
        first_to_end(looping.filter_map(|container| self.failure(container)))
    }

    /// A container that its image or its configuration kept from ever starting.
    fn blocked_start(&self) -> Option<Answer<'a>> {
        let never_ran = self
            .spec
            .containers
            .iter()
            .filter(|container| container.role != Role::Ephemeral && !runs::has_run(container));
        let blocked = never_ran.flat_map(|container| {
            // A volume that came late has blocked nothing, once any container has started.
            let marks = self.marks_about(container, Effect::BlocksStart);
            let current = marks.filter(|(mark, _)| {
                mark.container.is_some() || !self.spec.containers.iter().any(runs::has_run)
            });
            current.map(move |(_, meaning)| Answer {
                cause: meaning.cause,
                detail: meaning.detail,
                container: Some(container),
            })
        });
        blocked.min_by_key(|answer| answer.detail.is_none())
    }

    fn first_stop(&self) -> Option<Stop> {
        let spec = self.spec;
        let (deleted, lag) = (second(&spec.deletion_requested_at), node_clock_lag(spec));
        let stops = self.marks.iter().filter_map(|(mark, meaning)| {
            let time = second(&mark.time);
            // The Event that reports a deletion can follow it by a second.
            let follows_deletion = |time: i64| deleted.is_some_and(|deleted| time > deleted + 1);
            let time = match meaning.effect {
                Effect::KubeletStops if self.is_no_stop(mark, meaning) => return None,
                Effect::KubeletStops => self.time_of_kubelet_stop(meaning.cause).map(|time| time + lag),
                Effect::Disrupts | Effect::DisruptsForOthers => time,
                Effect::Announces => {
                    let (deleted, last) = (deleted?, second(&mark.last_time).or(time));
                    if time.is_some_and(follows_deletion)
                        || last.is_some_and(|last| last + ANNOUNCEMENT_LIFE < deleted)
                    {
                        return None;
                    }
                    Some(last.map_or(deleted, |last| last.min(deleted)))
                }
                Effect::Kills | Effect::FailsProbe | Effect::StopsContainer | Effect::BlocksStart => {
                    return None;
                }
            };
            let was_watched = time.zip(deleted).is_some_and(|(time, deleted)| (deleted - time).abs() <= 1);
            let stop =
                Stop { cause: meaning.cause, detail: None, time: time.map(|time| time - lag), was_watched };
            // The pod's own reason is the kubelet's last word, and a drain says least.
            let order = (mark.kind != MarkKind::Pod, meaning.effect == Effect::DisruptsForOthers, time);
            (!time.is_some_and(follows_deletion)).then_some((order, stop))
        });
        let watched =
            |cause, detail, time: i64| Stop { cause, detail, time: Some(time - lag), was_watched: true };
        let deletion = deleted.map(|time| watched(Cause::Deleted, None, time));
        let marking = second(&spec.ended_at).filter(|_| spec.marked_finished);
        (stops.min_by_key(|(order, _)| *order).map(|(_, stop)| stop))
            .or(deletion)
            .or(marking.map(|time| watched(Cause::Unknown, Some("MarkedFinished"), time)))
    }

    /// Reasons that look like the kubelet's stop, and are not.
    fn is_no_stop(&self, mark: &Mark, meaning: &Meaning) -> bool {
        let spec = self.spec;
        let names_shutdown = mark.message.as_deref().is_some_and(|message| message.contains("shutdown"));
        // A virtual kubelet's word for a plain deletion.
        (mark.reason == "Terminated" && !names_shutdown && spec.deletion_requested_at.is_some())
            // A restarted kubelet refuses pods that had long succeeded.
            || (meaning.cause == Cause::Rejected && phase(spec) == Phase::Succeeded)
    }

    /// The kubelet's Event precedes the kill. Its condition may be stamped only when all is over.
    fn time_of_kubelet_stop(&self, cause: Cause) -> Option<i64> {
        let marks = self
            .marks
            .iter()
            .filter(|(_, meaning)| meaning.effect == Effect::KubeletStops && meaning.cause == cause);
        let times = marks.filter_map(|(mark, _)| {
            second(&mark.time).filter(|&time| {
                mark.kind != MarkKind::Condition || self.last_exit().is_none_or(|last| time < last)
            })
        });
        times.min()
    }

    /// Whether a container's latest run was over, or doomed, before the stop.
    fn came_before(&self, container: &ContainerExit, stop: Stop) -> bool {
        let killed = self.kill(container).and_then(|(_, time)| time);
        let doomed = killed.into_iter().chain(second(&container.finished_at)).min();
        match (container.exited_first.filter(|_| stop.was_watched), doomed.zip(stop.time)) {
            (Some(true), _) => true,
            (Some(false), Some((doomed, stop))) => (stop - REPORTING_DELAY..stop).contains(&doomed),
            (None, Some((doomed, stop))) => doomed < stop,
            (Some(false), None) => false,
            // With no time for the stop, it is what ended the last container, and any that got a signal.
            (None, None) => {
                let others_ran_on =
                    doomed.zip(self.last_exit()).is_some_and(|(doomed, last)| doomed + 1 < last)
                        || self
                            .regular()
                            .any(|other| other.exit == Certainty::Unknown && other.started_at.is_some());
                others_ran_on && runs::has_failed(container) && !was_signalled(container)
            }
        }
    }

    /// The container whose code stands for the pod's, where no one container decided.
    fn representative(&self) -> Option<&'a ContainerExit> {
        let failed = self.deciders().filter(|container| runs::has_failed(container));
        self.main_container()
            .or_else(|| failed.min_by_key(|container| end_order(container)))
            .or(self.least_certain())
    }

    fn least_certain(&self) -> Option<&'a ContainerExit> {
        self.regular().min_by_key(|container| container.exit)
    }

    /// The containers whose failure fails the pod. An init container's cannot, once the work began.
    fn deciders(&self) -> impl Iterator<Item = &'a ContainerExit> + use<'a> {
        let init_counts = !self.work_began();
        (self.spec.containers.iter()).filter(move |container| {
            container.role == Role::Regular || (container.role == Role::Init && init_counts)
        })
    }

    fn regular(&self) -> impl Iterator<Item = &'a ContainerExit> + use<'a> {
        self.spec.containers.iter().filter(|container| container.role == Role::Regular)
    }

    fn main_container(&self) -> Option<&'a ContainerExit> {
        self.regular().find(|container| self.spec.main_container.as_ref() == Some(&container.name))
    }

    fn work_began(&self) -> bool {
        self.regular().any(runs::has_run)
    }

    fn last_exit(&self) -> Option<i64> {
        self.deciders().filter_map(|container| second(&container.finished_at)).max()
    }

    fn marks_about(
        &self,
        container: &ContainerExit,
        effect: Effect,
    ) -> impl Iterator<Item = &(Mark, &'static Meaning)> {
        let is_about = move |mark: &Mark| mark.container.as_ref().is_none_or(|name| *name == container.name);
        self.marks.iter().filter(move |(mark, meaning)| meaning.effect == effect && is_about(mark))
    }
}

fn first_to_end<'a>(failures: impl Iterator<Item = Answer<'a>>) -> Option<Answer<'a>> {
    failures.min_by_key(|answer| answer.container.map(end_order))
}

fn end_order(container: &ContainerExit) -> i64 {
    second(&container.finished_at).unwrap_or(i64::MAX)
}

fn could_not_start(container: &ContainerExit) -> bool {
    matches!(container.reason.as_deref(), Some("StartError" | "ContainerCannotRun"))
}

/// Whether the code is that of the SIGTERM or the SIGKILL with which a kubelet stops a container.
fn was_signalled(container: &ContainerExit) -> bool {
    matches!(container.exit_code, Some(137 | 143)) && container.reason.as_deref() != Some(OOM_KILLED)
}

/// A deletion can fall within one run of a crash loop. That run then ends as the one before did,
/// and as soon.
fn fails_as_before(container: &ContainerExit) -> bool {
    let length = |start, end| second(end).zip(second(start)).map(|(end, start)| end - start);
    runs::previous_run(container).is_some_and(|before| {
        let lengths = length(&container.started_at, &container.finished_at)
            .zip(length(&before.started_at, &before.finished_at));
        (Some(before.exit_code), &before.reason) == (container.exit_code, &container.reason)
            && !was_signalled(container)
            && (could_not_start(container)
                || lengths.is_some_and(|(this, before)| (this - before).abs() <= 2))
    })
}

/// Where the status says only that the log could not be read, the runtime's error is in an Event.
fn restore_start_errors(spec: &mut PodExitSpec) {
    for container in spec.containers.iter_mut().filter(|container| could_not_start(container)) {
        let is_runtime_error = |mark: &&Mark| {
            mark.container.as_ref().is_none_or(|name| *name == container.name)
                && marks::meaning(mark)
                    .is_some_and(|row| row.effect == Effect::BlocksStart && row.detail.is_none())
        };
        if container.message.as_deref().is_none_or(|message| own_part(message).is_empty())
            && let Some(error) =
                spec.marks.iter().find(is_runtime_error).and_then(|mark| mark.message.as_deref())
        {
            container.message = Some(error.trim_start_matches("Error: ").to_owned());
        }
    }
}
