//! The answer, and the parts of it, in plain words.

use crate::{
    api::{Cause, Certainty, ContainerExit, Outcome, PodExitSpec, Role, Run},
    ending::{Ending, deciding_mark, kill_of},
};

/// The first line of an answer. It holds text from the pod, which the caller makes safe to show.
pub fn answer(ending: &Ending) -> String {
    let spec = ending.spec();
    let pod = format!("Pod {}/{}", ending.key().namespace(), spec.pod.name);
    if !ending.work_has_ended() {
        return format!("{pod} has not ended: {}.", life_so_far(spec));
    }
    let verb = match spec.result {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed => "failed",
        Outcome::Interrupted => "was interrupted",
        Outcome::Unknown => "ended",
    };
    let still_running = if ending.lingers() { " Another container keeps the pod Running." } else { "" };
    format!("{pod} {verb}: {}.{still_running}", cause(spec))
}

fn cause(spec: &PodExitSpec) -> String {
    let container =
        spec.container.as_ref().map_or("a container".to_owned(), |name| format!("container {name}"));
    let exited = match (spec.exit_code, spec.exit) {
        (Some(_), Certainty::Inferred) => "its exit code was lost, and is inferred to be 0".to_owned(),
        (Some(exit_code), _) => format!("{container} exited with {}", code(exit_code)),
        (None, _) if spec.containers.iter().all(|container| container.started_at.is_none()) => String::new(),
        (None, _) => "its exit code is not known".to_owned(),
    };
    let killed = |why: &str| {
        format!(
            "{container} {why}{}",
            spec.exit_code.map_or(String::new(), |exit| format!(", with exit {}", code(exit)))
        )
    };
    let first = match (spec.cause, spec.detail.as_deref()) {
        (Cause::Error, Some("LivenessProbeFailed")) => {
            return killed("was killed because its liveness probe failed");
        }
        (Cause::Error, Some("StartupProbeFailed")) => {
            return killed("was killed because its startup probe failed");
        }
        (Cause::Error, Some("PostStartHookFailed")) => {
            return killed("was stopped because its postStart hook failed");
        }
        (Cause::OutOfMemory, _) => return killed("ran out of memory"),
        (Cause::Completed | Cause::Error, _) if !exited.is_empty() => return exited,
        (Cause::Completed | Cause::Error, _) => return "its exit code is not known".to_owned(),
        (Cause::CouldNotStart, detail) => {
            return format!("{container} {}{}", could_not_start(detail), start_error(spec));
        }
        (Cause::Deadline, _) if spec.reason.is_none() => "its Job ran past its activeDeadlineSeconds",
        (Cause::Deadline, _) => "it ran past its activeDeadlineSeconds",
        (Cause::Evicted, _) => "it was evicted from its node",
        (Cause::Preempted, _) => "it was preempted to make room for another pod",
        (Cause::NodeLost, Some("RuntimeRestarted")) => "its node or the container runtime restarted under it",
        (Cause::NodeLost, _) => "its node shut down or was lost",
        (Cause::Rejected, _) => "its node refused to run it",
        (Cause::Deleted, Some("NeverScheduled")) => "it was deleted before it was scheduled",
        (Cause::Deleted, _) => "it was deleted",
        (Cause::Unknown, Some("MarkedFinished")) => {
            &format!("someone marked it {} while it was running", spec.phase)
        }
        (Cause::Unknown, Some("EndNotSeen")) => "it was deleted while nothing was watching",
        (Cause::Unknown, _) => &format!("its phase is {}, and nothing says why", spec.phase),
    };
    if exited.is_empty() { first.to_owned() } else { format!("{first}, and {exited}") }
}

fn could_not_start(detail: Option<&str>) -> &'static str {
    match detail {
        Some("ImagePullFailed") => "could not start, because its image could not be pulled",
        Some("ConfigInvalid") => "could not start, because its configuration is invalid",
        _ => "could not start",
    }
}

/// The runtime's own error. It wraps the cause in several layers, and the innermost comes last.
fn start_error(spec: &PodExitSpec) -> String {
    let container = spec.containers.iter().find(|container| Some(&container.name) == spec.container.as_ref());
    let own = container
        .filter(|container| container.exit == Certainty::Real)
        .and_then(|container| container.message.clone());
    let message = own.or_else(|| deciding_mark(spec)?.message).filter(|_| spec.detail.is_none());
    message.map_or(String::new(), |message| {
        format!(": {}", message.rsplit("container process: ").next().unwrap_or_default())
    })
}

fn life_so_far(spec: &PodExitSpec) -> String {
    let mut text = match spec.deletion_requested_at {
        Some(_) => "it is being deleted".to_owned(),
        None if spec.node.is_none() => "it is waiting to be scheduled".to_owned(),
        None => format!("it is {}", spec.phase),
    };
    let restarted =
        spec.containers.iter().filter(|container| container.restart_count > 0 || container.may_restart);
    let last_runs = restarted
        .filter(|container| container.role != Role::Init || container.exit_code != Some(0))
        .filter_map(|container| Some((container, container.runs.last()?)));
    let blocked = spec
        .containers
        .iter()
        .find(|container| spec.marks.iter().any(|mark| is_waiting_for(container, &mark.reason)));
    if let Some((container, run)) = last_runs.max_by_key(|(_, run)| &run.finished_at) {
        text += &format!(
            ". Container {} {}, and {}",
            container.name,
            restarts(container),
            last_run(spec, container, run)
        );
    } else if let Some(container) = blocked {
        text += &format!(
            ". Container {} cannot start ({})",
            container.name,
            container.reason.as_deref().unwrap_or_default()
        );
    }
    text
}

fn is_waiting_for(container: &ContainerExit, reason: &str) -> bool {
    container.started_at.is_none() && container.reason.as_deref() == Some(reason)
}

fn restarts(container: &ContainerExit) -> String {
    match container.restart_count {
        0 => "is about to restart".to_owned(),
        1 => "has restarted once".to_owned(),
        count => format!("has restarted {count} times"),
    }
}

fn last_run(spec: &PodExitSpec, container: &ContainerExit, run: &Run) -> String {
    let how = match (run.reason.as_deref(), kill_of(spec, container, run)) {
        (Some("OOMKilled"), _) => "ran out of memory",
        (Some("StartError" | "ContainerCannotRun"), _) => "could not start",
        (_, Some("LivenessProbeFailed")) => "was killed because its liveness probe failed",
        (_, Some("StartupProbeFailed")) => "was killed because its startup probe failed",
        (_, Some(_)) => "was stopped because its postStart hook failed",
        _ => return format!("its last run exited with {}", code(run.exit_code)),
    };
    format!("its last run {how}, with exit {}", code(run.exit_code))
}

/// Such as `code 137 (SIGKILL)`.
pub fn code(code: i32) -> String {
    signal(code).map_or_else(|| format!("code {code}"), |signal| format!("code {code} ({signal})"))
}

/// By Linux's numbers, which are the node's, whatever machine this runs on.
pub fn signal(code: i32) -> Option<String> {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                         TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    NAMES.split(' ').nth(usize::try_from(code.checked_sub(129)?).ok()?).map(|name| format!("SIG{name}"))
}
