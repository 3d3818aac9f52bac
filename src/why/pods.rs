//! What `why` keeps of each pod: its ending, and what only a live pod or its owner's Events show.
//!
//! An ending takes about 2 kB, so beyond some tens of thousands the routine ones are forgotten. A
//! [`PodSummary`] stays, and that is all that totals, a Job's outcome and an exit status need.

use std::collections::{HashMap, HashSet};

use super::{
    Question, Target, audit_log::AuditLog, deleters::Deleters, live::LiveState, nodes::Nodes,
    owner_events::priority,
};
use crate::{
    api::StatedReason,
    ending::{Ending, FairMap, Key, Tracker, TrackerOptions},
    job::JobPod,
};

/// Bytes of endings, and as many of Events that wait for their pods.
const CAPACITY: usize = 64 << 20;
/// The same for `why jobs`, which shows no pod in full.
const CAPACITY_FOR_JOBS: usize = 16 << 20;
/// Bytes of what is known of Jobs: about 50,000 of them.
const SHARED_CAPACITY: usize = 64 << 20;
/// Bytes of what holds up live pods.
const LIVE_CAPACITY: usize = 16 << 20;
const OBSTACLE_LIMIT: usize = 10_000;
/// Twice the pods that Kubernetes supports in one cluster.
const POD_LIMIT: usize = 300_000;

/// One pod, as an answer shows it.
#[derive(Clone)]
pub struct Attempt {
    pub ending: Ending,
    /// The pod is still in the cluster, or in the last state that a file has.
    pub exists: bool,
    pub live: LiveState,
}

/// A few hundred bytes about one pod of the question.
pub struct PodSummary {
    pub key: Key,
    pub pod: JobPod,
    pub work_has_ended: bool,
    /// Such as `CronJob/nightly`. `None` for a pod with no owner.
    pub workload: Option<Box<str>>,
    pub node: Option<Box<str>>,
    /// Its Job lists it among its pods.
    pub has_job: bool,
    /// It is within `--since`.
    pub is_recent: bool,
    /// `--failed` and `--cause` let it through.
    pub is_shown: bool,
}

pub struct Pods {
    pub tracker: Tracker,
    pub deleters: Deleters,
    pub audit_log: AuditLog,
    pub nodes: Nodes,
    /// The pods that have the target among their owners, but not as their controller.
    pub co_owned: HashSet<Key>,
    /// There were more pods than there is room for summaries.
    pub has_overflowed: bool,
    summaries: HashMap<Key, Box<PodSummary>>,
    live: FairMap<LiveState>,
    obstacles: FairMap<StatedReason>,
}

impl Pods {
    pub fn new(question: &Question) -> Self {
        let capacity = if matches!(question.target, Target::Jobs) { CAPACITY_FOR_JOBS } else { CAPACITY };
        let options = TrackerOptions {
            capacity,
            event_capacity: capacity,
            shared_capacity: SHARED_CAPACITY,
            keep_all: true,
            forget_successes: false,
            selector: question.selector_of_pods().to_owned(),
        };
        Self {
            tracker: Tracker::new(options),
            deleters: Deleters::new(),
            audit_log: AuditLog::new(),
            nodes: Nodes::new(),
            co_owned: HashSet::new(),
            has_overflowed: false,
            summaries: HashMap::new(),
            live: FairMap::new(LIVE_CAPACITY),
            obstacles: FairMap::new(OBSTACLE_LIMIT),
        }
    }

    pub fn is_full(&self) -> bool {
        self.summaries.len().max(self.co_owned.len()) >= POD_LIMIT
    }

    pub fn summarize(&mut self, key: Key, ending: &Ending, question: &Question) {
        if self.is_full() && !self.summaries.contains_key(&key) {
            self.has_overflowed = true;
            return;
        }
        let summary = PodSummary {
            key: key.clone(),
            pod: ending.as_job_pod(),
            work_has_ended: ending.work_has_ended(),
            workload: ending.workload().map(|workload| format!("{}/{}", workload.kind, workload.name).into()),
            node: ending.spec().node.as_deref().map(Box::from),
            has_job: question.job_of(ending).is_some(),
            is_recent: question.filter.is_recent(ending),
            is_shown: question.filter.shows(ending),
        };
        self.summaries.insert(key, summary.into());
    }

    /// The pod is no longer one of the question's.
    pub fn leave_out(&mut self, key: &Key) {
        self.summaries.remove(key);
        self.co_owned.remove(key);
    }

    pub fn summary(&self, key: &Key) -> Option<&PodSummary> {
        self.summaries.get(key).map(|summary| &**summary)
    }

    /// In no order.
    pub fn summaries(&self) -> impl Iterator<Item = &PodSummary> {
        self.summaries.values().map(|summary| &**summary)
    }

    pub fn set_live_state(&mut self, key: Key, live: LiveState) {
        self.live.remove(&key);
        if live != LiveState::default() {
            let size = key.name().len() + live.size() + 300;
            self.live.put(key, live, (0, 0), size);
        }
    }

    /// Keeps a pod's latest Event about why it is not scheduled, is not ready, or does not stop.
    pub fn add_obstacle(&mut self, key: Key, event: StatedReason) {
        let time = event.latest_time();
        if self.obstacles.get(&key).is_none_or(|known| known.latest_time() <= time) {
            let priority = priority(&event);
            self.obstacles.put(key, event, priority, 1);
        }
    }

    /// `None` if the pod's ending has been forgotten.
    pub fn attempt(&self, key: &Key) -> Option<Attempt> {
        let ending = self.tracker.ending(key)?;
        let mut live = self.live.get(key).cloned().unwrap_or_default();
        live.obstacle = self.obstacles.get(key).cloned();
        live.node =
            ending.spec().node.as_ref().and_then(|node| self.nodes.get(node)).map(|node| node.state.clone());
        let exists = self.tracker.exists(key);
        let sentences =
            self.deleters.of(&ending).into_iter().chain(self.audit_log.deleter_of(&ending, exists));
        live.deleted_by = sentences.reduce(|one, other| format!("{one} {other}"));
        Some(Attempt { ending, exists, live })
    }
}
