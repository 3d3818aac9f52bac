//! What a container runtime says, in terms that are the same for all of them.

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// Also CRI's "unknown".
    #[default]
    NotStarted,
    Running,
    Exited,
}

/// A container in the runtime's list. Sandboxes are not in it.
#[derive(Clone, Debug)]
pub struct Listed {
    pub id: String,
    pub state: State,
    pub creation: Creation,
}

/// Orders the runs of one container.
///
/// cri-dockerd's list has whole seconds, so the kubelet's count of attempts orders the runs within one.
/// That count alone would not do: it starts again once the kubelet has lost the earlier runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Creation {
    pub second: i64,
    pub attempt: u32,
}

/// One container, as CRI describes it.
#[derive(Clone, Debug, Default)]
pub struct Container {
    /// The runtime's own ID, without its name.
    pub id: String,
    /// `None` for a container that no kubelet made.
    pub owner: Option<Owner>,
    pub state: State,
    pub creation: Creation,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub exit_code: i32,
    pub reason: String,
    pub message: String,
}

/// The pod, and the container in its spec, that a container's labels name.
#[derive(Clone, Debug, Default)]
pub struct Owner {
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    pub container: String,
}

/// One of containerd's events. It can be of a sandbox, and does not say so.
#[derive(Clone, Debug)]
pub struct Event {
    pub id: String,
    pub change: Change,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Created,
    /// The kernel has killed one of its processes.
    OutOfMemory,
    Exited(ProcessExit),
    Deleted,
}

/// The exit of a container's main process.
#[derive(Clone, Copy, Debug)]
pub struct ProcessExit {
    pub pid: u32,
    pub code: i32,
    pub at: Option<Timestamp>,
}

/// What came of asking about one container.
#[derive(Clone, Debug)]
pub enum Answer {
    Found(Box<Container>),
    /// It is gone, is not there yet, or is a sandbox.
    NotFound,
    Failed,
}
