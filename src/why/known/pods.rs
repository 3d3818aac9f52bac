//! What is kept of each pod: its ending, and what only a live pod or its Events show.
//!
//! An ending takes about 2 kB, so beyond some tens of thousands the routine ones are forgotten. A
//! [`KnownPod`] stays, and that is all that totals, a Job's outcome and an exit status need.

use foldhash::HashMap;

use super::live::LiveState;
use crate::{
    ending::{Ending, FairMap, Key, Tracker, TrackerOptions},
    job::JobPod,
    why::question::{Plan, PodChoice, Question},
};

/// Bytes of endings, and as many of Events that wait for their pods.
const CAPACITY: usize = 64 << 20;
/// The same for `why jobs`, which shows no pod in full.
const CAPACITY_FOR_JOBS: usize = 16 << 20;
/// Bytes of the reasons for which Jobs deleted their pods.
const SHARED_CAPACITY: usize = 64 << 20;
/// Bytes of what holds up live pods.
const LIVE_CAPACITY: usize = 16 << 20;
/// Twice the pods that Kubernetes supports in one cluster.
const POD_LIMIT: usize = 300_000;

/// A few hundred bytes about one pod of the question.
pub struct KnownPod {
    pub key: Key,
    pub pod: JobPod,
    /// Such as `CronJob/nightly`. `None` for a pod with no owner.
    pub workload: Option<Box<str>>,
    /// Its Job lists it among its pods.
    pub has_job: bool,
}

pub struct Pods {
    pub tracker: Tracker,
    /// There were more pods than there is room for.
    pub has_overflowed: bool,
    known: HashMap<Key, Box<KnownPod>>,
    pub live: FairMap<LiveState>,
}

impl Pods {
    pub fn new(question: &Question, plan: &Plan) -> Self {
        let capacity = if plan.pods == PodChoice::OfJobs { CAPACITY_FOR_JOBS } else { CAPACITY };
        let options = TrackerOptions {
            capacity,
            event_capacity: capacity,
            shared_capacity: SHARED_CAPACITY,
            keep_all: true,
            // A file can have its Events after the pods that they explain.
            forget_successes: plan.lists_workloads && !question.is_about_files,
            selector: plan.pods_query.labels.clone().unwrap_or_default(),
        };
        Self {
            tracker: Tracker::new(options),
            has_overflowed: false,
            known: HashMap::default(),
            live: FairMap::new(LIVE_CAPACITY),
        }
    }

    pub fn keep(&mut self, key: &Key, ending: &Ending, has_job: bool) {
        if self.known.len() >= POD_LIMIT && !self.known.contains_key(key) {
            self.has_overflowed = true;
        } else {
            let workload = ending.workload().map(|it| format!("{}/{}", it.kind, it.name).into());
            let pod = KnownPod { key: key.clone(), pod: ending.as_job_pod(), workload, has_job };
            self.known.insert(key.clone(), pod.into());
        }
    }

    /// The pod is no longer one of the question's.
    pub fn leave_out(&mut self, key: &Key) {
        self.known.remove(key);
    }

    pub fn get(&self, key: &Key) -> Option<&KnownPod> {
        self.known.get(key).map(|pod| &**pod)
    }

    /// In no order.
    pub fn all(&self) -> impl Iterator<Item = &KnownPod> {
        self.known.values().map(|pod| &**pod)
    }

    pub fn set_live_state(&mut self, key: Key, live: LiveState) {
        self.live.remove(&key);
        if live != LiveState::default() {
            let size = key.name().len() + live.size() + 300;
            self.live.put(key, live, (0, 0), size);
        }
    }
}
