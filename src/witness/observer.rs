//! Finds the exits of containers: from containerd's events, or by polling any other runtime.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use anyhow::bail;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, sleep},
};

use super::{
    proto::{
        self, ContainerFilter, ContainerStateValue, ContainerStatus, EXITED, Envelope, RUNNING, TaskExit,
    },
    runtime::Runtime,
    runtime_exit::RuntimeExit,
};

/// With events, a list only finds what they missed, and forgets containers that are gone.
const RELIST: Duration = Duration::from_secs(30);
/// Containers that are being asked about. Beyond this, one waits for the next list.
const LOOKUP_LIMIT: usize = 1024;

/// What has become of an exit.
pub enum Found {
    Exit(Box<RuntimeExit>),
    /// containerd made up a code, because the container's shim had died.
    MadeUp,
}

/// It outlasts a connection, so that a restart of the runtime repeats nothing.
#[derive(Default)]
pub struct Observer {
    /// What CRI last said of each live container, for an exit after which it is gone at once.
    running: HashMap<String, ContainerStatus>,
    /// Containers whose exit has been dealt with. The first account of one wins.
    exited: HashSet<String>,
    /// Those that the last list lacked. They are forgotten if the next does too.
    absent: HashSet<String>,
}

impl Observer {
    /// Returns only when the runtime fails. With `poll`, it uses no events.
    pub async fn follow(
        &mut self,
        runtime: &Runtime,
        poll: Option<Duration>,
        found: &mut impl FnMut(Found),
    ) -> anyhow::Result<()> {
        let subscription = stream::once(runtime.subscribe()).try_flatten();
        let mut events = if poll.is_some() { stream::pending().boxed() } else { subscription.boxed() };
        let mut lookups = JoinSet::<Lookup>::new();
        // The first list comes after the subscription, which has no replay.
        let period = poll.unwrap_or(RELIST);
        let mut lists = tokio::time::interval_at(Instant::now() + Duration::from_millis(100), period);
        lists.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let wanted = tokio::select! {
                event = events.next() => match event {
                    Some(event) => self.take_event(event?, found).into_iter().collect(),
                    None => bail!("the runtime ended its events"),
                },
                Some(lookup) = lookups.join_next() => {
                    self.take_lookup(&runtime.name, lookup?, found);
                    Vec::new()
                }
                _ = lists.tick() => {
                    // CRI does not say which containers are being stopped, but few have exited.
                    let state = poll.map(|_| ContainerStateValue { state: EXITED });
                    self.take_list(runtime.containers(ContainerFilter { state, ..ContainerFilter::default() }).await?)
                }
            };
            for lookup in wanted.into_iter().take(LOOKUP_LIMIT.saturating_sub(lookups.len())) {
                lookups.spawn(lookup.run(runtime.clone()));
            }
        }
    }

    fn take_event(&mut self, envelope: Envelope, found: &mut impl FnMut(Found)) -> Option<Lookup> {
        let payload = envelope.event?.value;
        if envelope.topic == "/containers/create" {
            // A container that cannot start sends no exit.
            return Some(Lookup::new(proto::ContainerCreate::decode(&*payload).ok()?.id, Until::Started));
        }
        let exit = TaskExit::decode(&*payload)
            .ok()
            .filter(|exit| exit.id == exit.container_id && !self.exited.contains(&exit.id))?;
        // A process that really exited had an ID.
        if exit.pid == 0 && matches!(exit.exit_status, 137 | 255) {
            self.exited.insert(exit.id.clone());
            self.running.remove(&exit.id).inspect(|_| found(Found::MadeUp));
            return None;
        }
        Some(Lookup::new(exit.id.clone(), Until::Exited(exit)))
    }

    fn take_list(&mut self, containers: Vec<proto::Container>) -> Vec<Lookup> {
        let listed: HashSet<_> = containers.iter().map(|container| &container.id).collect();
        let absent = self.running.keys().chain(&self.exited).filter(|id| !listed.contains(id));
        let (gone, absent): (HashSet<_>, _) = absent.cloned().partition(|id| self.absent.contains(id));
        self.running.retain(|id, _| !gone.contains(id));
        self.exited.retain(|id| !gone.contains(id));
        self.absent = absent;
        let is_news = |container: &proto::Container| match container.state {
            EXITED => !self.exited.contains(&container.id),
            state => state == RUNNING && !self.running.contains_key(&container.id),
        };
        containers
            .into_iter()
            .filter(is_news)
            .map(|container| Lookup::new(container.id, Until::Answered))
            .collect()
    }

    fn take_lookup(
        &mut self,
        runtime: &str,
        Lookup { id, until, status }: Lookup,
        found: &mut impl FnMut(Found),
    ) {
        let status = match (status, until) {
            _ if self.exited.contains(&id) => None,
            (Some(status), until)
                if status.state == EXITED && runtime == "containerd" && until.belies(status.exit_code) =>
            {
                self.running.remove(&id);
                self.exited.insert(id);
                return found(Found::MadeUp);
            }
            (Some(status), _) if status.state == EXITED => Some(status),
            // CRI never showed the exit, so the event must be enough.
            (status, Until::Exited(exit)) => {
                status.or_else(|| self.running.remove(&id)).map(|status| ContainerStatus {
                    exit_code: exit.exit_status.cast_signed(),
                    reason: if exit.exit_status == 0 { "Completed" } else { "Error" }.to_owned(),
                    finished_at: exit.exited_at.map_or(0, |time| time.seconds.saturating_mul(1_000_000_000)),
                    ..status
                })
            }
            (Some(mut status), _) => {
                status.labels.retain(|key, _| key.starts_with("io.kubernetes."));
                self.running.insert(id.clone(), status);
                None
            }
            (None, _) => None,
        };
        if let Some(status) = status {
            self.running.remove(&id);
            self.exited.insert(id);
            RuntimeExit::of(runtime, status).into_iter().for_each(|exit| found(Found::Exit(exit.into())));
        }
    }
}

enum Until {
    Answered,
    Started,
    /// CRI shows an exit up to a second after its event, with the reason that the event lacks.
    Exited(TaskExit),
}

impl Until {
    /// containerd's CRI says 255 for a container whose shim has died, and its event then has another
    /// code. With no event to compare, a real 255 cannot be told from that.
    fn belies(&self, code: i32) -> bool {
        match self {
            Self::Exited(exit) => exit.exit_status.cast_signed() != code,
            Self::Answered | Self::Started => code == 255,
        }
    }
}

/// Asks CRI about one container, as often as it takes.
struct Lookup {
    id: String,
    until: Until,
    /// The latest that was seen.
    status: Option<ContainerStatus>,
}

impl Lookup {
    fn new(id: String, until: Until) -> Self {
        Self { id, until, status: None }
    }

    async fn run(mut self, runtime: Runtime) -> Self {
        let began = Instant::now();
        loop {
            let status = runtime.status(&self.id).await.ok().flatten();
            let state = status.as_ref().map(|status| status.state);
            let seconds = began.elapsed().as_secs();
            self.status = status.or(self.status);
            let is_done = match (&self.until, state) {
                (Until::Answered, _)
                | (_, Some(EXITED))
                | (Until::Started, Some(RUNNING))
                | (Until::Exited(_), None) => true,
                // CRI learns of a container a moment after containerd, and never of a sandbox.
                (Until::Started, None) => seconds >= 1,
                (Until::Started, Some(_)) => seconds >= 120,
                // The kubelet's write that loses the exit can come after 1.8 s.
                (Until::Exited(_), Some(_)) => began.elapsed() >= Duration::from_millis(1500),
            };
            if is_done {
                return self;
            }
            sleep(Duration::from_millis(if seconds < 2 { 20 } else { 250 })).await;
        }
    }
}
