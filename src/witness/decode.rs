//! Turns the messages of CRI and containerd into the types that the decisions use.

use std::collections::HashMap;

use jiff::Timestamp;
use prost::Message;

use super::{
    container::{Change, Container, Creation, Event, Listed, Owner, ProcessExit, State},
    proto,
};

pub const POD_UID_LABEL: &str = "io.kubernetes.pod.uid";
pub const CONTAINER_LABEL: &str = "io.kubernetes.container.name";

const CREATE: &str = "/containers/create";
const OOM: &str = "/tasks/oom";
const EXIT: &str = "/tasks/exit";
const DELETE: &str = "/containers/delete";
pub const TOPICS: [&str; 4] = [CREATE, OOM, EXIT, DELETE];

const NANOSECONDS: i64 = 1_000_000_000;

pub fn listed(container: proto::Container) -> Listed {
    Listed {
        id: container.id,
        state: state(container.state),
        creation: creation(container.created_at, container.metadata),
    }
}

pub fn container(status: proto::ContainerStatus) -> Container {
    Container {
        id: status.id,
        owner: owner(status.labels),
        state: state(status.state),
        creation: creation(status.created_at, status.metadata),
        started_at: time(status.started_at / NANOSECONDS),
        finished_at: time(status.finished_at / NANOSECONDS),
        exit_code: status.exit_code,
        reason: status.reason,
        message: status.message,
    }
}

/// `None` for the exit of an `exec`, such as a probe.
pub fn event(envelope: proto::Envelope) -> Option<Event> {
    let payload = envelope.event?.value;
    let change = match &*envelope.topic {
        CREATE => Change::Created,
        OOM => Change::OutOfMemory,
        DELETE => Change::Deleted,
        EXIT => {
            let exit = proto::TaskExit::decode(&*payload).ok().filter(|exit| exit.id == exit.container_id)?;
            let at = exit.exited_at.and_then(|at| time(at.seconds));
            Change::Exited(ProcessExit { pid: exit.pid, code: exit.exit_status.cast_signed(), at })
        }
        _ => return None,
    };
    Some(Event { id: proto::ContainerEvent::decode(&*payload).ok()?.id, change })
}

fn owner(mut labels: HashMap<String, String>) -> Option<Owner> {
    // They become part of a URL.
    let is_name = |value: &String| {
        !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
    };
    let mut label = |key| labels.remove(key).filter(is_name);
    Some(Owner {
        namespace: label("io.kubernetes.pod.namespace")?,
        pod: label("io.kubernetes.pod.name")?,
        uid: label(POD_UID_LABEL)?,
        container: label(CONTAINER_LABEL)?,
    })
}

fn state(state: i32) -> State {
    match state {
        proto::RUNNING => State::Running,
        proto::EXITED => State::Exited,
        _ => State::NotStarted,
    }
}

fn creation(created_at: i64, metadata: Option<proto::ContainerMetadata>) -> Creation {
    Creation { second: created_at / NANOSECONDS, attempt: metadata.map_or(0, |metadata| metadata.attempt) }
}

/// For no time, containerd says 0, and the others a negative number.
fn time(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(second).ok().filter(|_| second > 0)
}
