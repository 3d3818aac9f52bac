//! What has been learned about the pods of a question, from a cluster or from files.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    io::{Write, stderr},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Question, Target};
use crate::{
    api::{Outcome, PodExit},
    ending::{Ending, FairMap, Job, Key, Tracker, TrackerOptions, Update, WatchEventType},
    pod::StoredPod,
    service::Resource,
    text::one_line,
};

/// Bytes of endings: about 40,000 pods.
const CAPACITY: usize = 64 << 20;
/// For how many pods it is remembered what was announced.
const ANNOUNCED_CAPACITY: usize = 100_000;

/// One pod, as an answer shows it.
pub struct Attempt {
    pub ending: Ending,
    /// The pod is still in the cluster, or in the last state that a file has.
    pub exists: bool,
}

/// Is called with each pod whose work ends, and again if the answer changes.
pub type Announce = Box<dyn FnMut(&Ending) + Send>;

pub struct Observations {
    pub question: Question,
    /// How many records of files could not be read.
    pub damaged: usize,
    /// What has been said of things that may be missing from the answer.
    warnings: Vec<String>,
    /// Whether the cluster has a recorder's records. `None` for files.
    pub has_records: Option<bool>,
    /// `Some` if the question is about a Job and that was seen, with its outcome if it has one.
    pub job: Option<Option<Outcome>>,
    tracker: Tracker,
    /// Pods whose work goes on.
    working: HashSet<Key>,
    /// Pods whose work has ended, and that a helper container keeps Running.
    lingering: HashSet<Key>,
    has_pods: bool,
    announced: FairMap<u64>,
    announce: Option<Announce>,
    hasher: RandomState,
}

impl Observations {
    pub fn new(question: Question) -> Self {
        let selector = question.selector.clone().unwrap_or_default();
        Self {
            tracker: Tracker::new(TrackerOptions { capacity: CAPACITY, keep_all: true, selector }),
            question,
            damaged: 0,
            warnings: Vec::new(),
            has_records: None,
            job: None,
            working: HashSet::new(),
            lingering: HashSet::new(),
            has_pods: false,
            announced: FairMap::new(ANNOUNCED_CAPACITY),
            announce: None,
            hasher: RandomState::new(),
        }
    }

    /// Announces the endings from here on.
    pub fn announce_with(&mut self, announce: Announce) {
        self.announce = Some(announce);
    }

    pub(super) fn is_announcing(&self) -> bool {
        self.announce.is_some()
    }

    pub(super) fn take(
        &mut self,
        resource: Resource,
        event_type: WatchEventType,
        json: &str,
        now: Timestamp,
    ) -> serde_json::Result<()> {
        let updates = match resource {
            Resource::Pods => {
                return serde_json::from_str(json).map(|pod| self.take_pod(&pod, event_type, now));
            }
            Resource::Events | Resource::PodExits if event_type == WatchEventType::Deleted => Vec::new(),
            Resource::Events => self.tracker.observe_event(&serde_json::from_str(json)?),
            Resource::Jobs => {
                let job: Job = serde_json::from_str(json)?;
                if self.question.job() == Some(&job.metadata.name) {
                    self.job = (event_type != WatchEventType::Deleted)
                        .then(|| job.outcome())
                        .or(job.outcome().map(Some));
                }
                self.tracker.observe_job(&job)
            }
            Resource::PodExits => {
                let ending = Ending::from(serde_json::from_str::<PodExit>(json)?);
                // A record that is written now is of a pod that is being watched here too.
                if event_type == WatchEventType::Listed && self.question.covers(&ending) {
                    self.has_pods = true;
                    if let Some(update) = self.tracker.observe_record(ending) {
                        self.is_new_answer(&update.ending);
                    }
                }
                Vec::new()
            }
        };
        updates.into_iter().for_each(|update| self.note(update));
        Ok(())
    }

    pub(super) fn take_pod(&mut self, pod: &StoredPod, event_type: WatchEventType, now: Timestamp) {
        if self.question.may_cover(&pod.metadata)
            && let Some(update) = self.tracker.observe_pod(pod, event_type, now)
        {
            self.note(update);
        }
    }

    pub(super) fn begin_list_of_pods(&mut self) {
        self.tracker.begin_list();
    }

    pub(super) fn end_list_of_pods(&mut self, now: Timestamp) {
        for key in self.tracker.end_list().1 {
            if let Some(update) = self.tracker.observe_disappearance(key, now) {
                self.note(update);
            }
        }
    }

    /// At once, since a watch has no end, and each only once.
    pub fn warn(&mut self, warning: String) {
        if self.warnings.len() < 20 && !self.warnings.contains(&warning) {
            let _ = writeln!(stderr(), "warning: {}", one_line(&warning, 1024));
            self.warnings.push(warning);
        }
    }

    /// Whether there is anything to wait for, or to tell.
    pub(super) fn has_subject(&self) -> bool {
        self.has_pods || self.job.is_some()
    }

    /// A Job that has not ended will try again, unless a helper keeps its pod from ending.
    pub fn work_has_ended(&self) -> bool {
        self.working.is_empty()
            && match self.job {
                Some(Some(_)) => true,
                Some(None) => !self.lingering.is_empty(),
                None => self.has_pods,
            }
    }

    /// The pods, oldest first. They are decoded one at a time, since there can be very many.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = Attempt> + Clone {
        let covered = self.tracker.endings().filter(|(ending, _)| self.question.covers(ending));
        let mut order: Vec<_> = covered
            .map(|(ending, exists)| {
                // Of pods that have had one name, the one that exists is the latest.
                let is_latest = exists && matches!(self.question.target, Target::Pod(_));
                (is_latest, ending.spec().created_at, ending.spec().ended_at, ending.key(), exists)
            })
            .collect();
        order.sort();
        let order: Arc<[_]> = order.into();
        (0..order.len()).filter_map(move |place| {
            let (.., key, exists) = &order[place];
            Some(Attempt { ending: self.tracker.ending(key)?, exists: *exists })
        })
    }

    /// Whether some pods had to be left out.
    pub fn is_partial(&self) -> bool {
        self.tracker.is_nearly_full()
    }

    fn note(&mut self, Update { key, ending, is_gone, .. }: Update) {
        if !self.question.covers(&ending) {
            return;
        }
        self.has_pods = true;
        self.working.remove(&key);
        self.lingering.remove(&key);
        if !is_gone && ending.lingers() {
            self.lingering.insert(key);
        } else if !is_gone && !ending.work_has_ended() {
            self.working.insert(key);
        }
        if ending.work_has_ended()
            && self.is_new_answer(&ending)
            && let Some(announce) = &mut self.announce
        {
            announce(&ending);
        }
    }

    fn is_new_answer(&mut self, ending: &Ending) -> bool {
        let key = ending.key();
        let spec = ending.spec();
        let answer = self.hasher.hash_one((<&str>::from(spec.cause), &spec.detail, spec.exit_code));
        let before = self.announced.remove(&key);
        let ended = spec.ended_at.map_or(i64::MAX, Timestamp::as_second);
        self.announced.insert(key, answer, (ended, 0), 1);
        self.announced.drop_surplus();
        before != Some(answer)
    }
}
