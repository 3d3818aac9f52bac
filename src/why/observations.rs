//! What has been learned about the pods of a question, from a cluster or from files.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    io::{Write, stderr},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Question, Target,
    deleters::Deleters,
    job_answer,
    jobs::{Jobs, KnownJob, OwnerEvents},
    live::{self, LiveState},
};
use crate::{
    api::{PodExit, StatedReason, labels::record_name},
    ending::{Ending, Event, FairMap, Job, Key, Tracker, TrackerOptions, Update, WatchEventType},
    pod::StoredPod,
    service::{Resource, watch::Query},
    text::one_line,
};

/// Bytes of endings: about 40,000 pods.
const CAPACITY: usize = 64 << 20;
/// Bytes of Events that come before their pods, as they can in a file.
const EVENT_CAPACITY: usize = 64 << 20;
/// Bytes of what holds up live pods.
const LIVE_CAPACITY: usize = 16 << 20;
/// For how many pods or owners each of the other tables has room.
const COUNT_CAPACITY: usize = 100_000;

/// One pod, as an answer shows it.
#[derive(Clone)]
pub struct Attempt {
    pub ending: Ending,
    /// The pod is still in the cluster, or in the last state that a file has.
    pub exists: bool,
    pub live: LiveState,
}

/// Is called with each pod whose work ends, and again if the answer changes.
pub type Announce = Box<dyn FnMut(&Ending) + Send>;

pub struct Observations {
    pub question: Question,
    /// How many records of files could not be read.
    pub damaged: usize,
    /// Something that could have changed the exit code was not read.
    pub is_incomplete: bool,
    /// The list of Jobs has failed.
    pub(super) lacks_jobs: bool,
    /// What has been said of things that may be missing from the answer.
    warnings: Vec<String>,
    /// Whether the cluster has a recorder's records. `None` for files.
    pub has_records: Option<bool>,
    /// The kinds of workload that have the name of the pod that was asked about.
    pub namesakes: BTreeSet<&'static str>,
    tracker: Tracker,
    jobs: Jobs,
    deleters: Deleters,
    /// By the owner's UID.
    owner_events: FairMap<OwnerEvents>,
    live: FairMap<LiveState>,
    obstacles: FairMap<StatedReason>,
    /// Pods whose work goes on, with the UID of their owner.
    working: BTreeMap<Key, Option<String>>,
    has_pods: bool,
    newest_pod: Option<Timestamp>,
    announced: FairMap<u64>,
    announce: Option<Announce>,
    hasher: RandomState,
}

/// Taking things in.
impl Observations {
    pub fn new(question: Question) -> Self {
        let selector = question.selector.of_pods.clone();
        let options = TrackerOptions {
            capacity: CAPACITY,
            event_capacity: EVENT_CAPACITY,
            keep_all: true,
            forget_successes: false,
            selector,
        };
        Self {
            tracker: Tracker::new(options),
            question,
            damaged: 0,
            is_incomplete: false,
            lacks_jobs: false,
            warnings: Vec::new(),
            has_records: None,
            namesakes: BTreeSet::new(),
            jobs: Jobs::default(),
            deleters: Deleters::new(),
            owner_events: FairMap::new(COUNT_CAPACITY / 10),
            live: FairMap::new(LIVE_CAPACITY),
            obstacles: FairMap::new(COUNT_CAPACITY / 10),
            working: BTreeMap::new(),
            has_pods: false,
            newest_pod: None,
            announced: FairMap::new(COUNT_CAPACITY),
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
        let is_deleted = event_type == WatchEventType::Deleted;
        match resource {
            Resource::Pods => {
                let pod: StoredPod = serde_json::from_str(json)?;
                if self.follows(&pod) {
                    let is_live = !is_deleted && !pod.status.is_finished();
                    self.keep_live_state(
                        &pod,
                        if is_live { LiveState::of(json) } else { LiveState::default() },
                    );
                }
                self.take_pod(&pod, event_type, now);
            }
            Resource::Events | Resource::PodExits if is_deleted => {}
            Resource::Events => self.take_event(&serde_json::from_str(json)?),
            Resource::Jobs => {
                let job: Job = serde_json::from_str(json)?;
                if self.question.covers_job(&job.metadata) {
                    self.jobs.observe(&job, is_deleted);
                }
                self.tracker.observe_job(&job, is_deleted).into_iter().for_each(|update| self.note(update));
            }
            Resource::PodExits => self.take_record(serde_json::from_str::<PodExit>(json)?.into(), event_type),
        }
        Ok(())
    }

    pub(super) fn take_pod(&mut self, pod: &StoredPod, event_type: WatchEventType, now: Timestamp) {
        if self.follows(pod)
            && let Some(update) = self.tracker.observe_pod(pod, event_type, now)
        {
            self.note(update);
        }
    }

    /// A pod stays of interest when it loses its owner, as with `kubectl delete --cascade=orphan`.
    fn follows(&self, pod: &StoredPod) -> bool {
        self.question.may_cover(pod)
            || (pod.metadata.owner().is_none() && self.working.contains_key(&key_of(pod)))
    }

    fn keep_live_state(&mut self, pod: &StoredPod, live: LiveState) {
        let key = key_of(pod);
        self.live.remove(&key);
        if live != LiveState::default() {
            let size = key.name().len() + live.size() + 300;
            self.live.insert(key, live, (0, 0), size);
            self.live.drop_surplus();
        }
    }

    fn take_event(&mut self, event: &Event) {
        let (object, said) = event.statement();
        let priority = (said.latest_time().map_or(0, Timestamp::as_second), 0);
        self.deleters.observe(&object, &said);
        if !self.question.may_be_about(&object) {
            return;
        } else if object.kind == "Pod" && live::is_obstacle(&said) {
            let key = Key::new(object.namespace, &record_name(object.name, object.uid));
            if self.obstacles.get(&key).is_none_or(|known| known.latest_time() <= said.latest_time()) {
                self.obstacles.insert(key, said, priority, 1);
                self.obstacles.drop_surplus();
            }
        } else if self.question.is_owned_by(&object) {
            let key = Key::new(object.namespace, object.uid);
            let mut events = self.owner_events.remove(&key).unwrap_or_default();
            events.add(said);
            self.owner_events.insert(key, events, priority, 1);
            self.owner_events.drop_surplus();
        }
        self.tracker.observe_event(event).into_iter().for_each(|update| self.note(update));
    }

    fn take_record(&mut self, record: Ending, event_type: WatchEventType) {
        if !self.question.covers(&record) {
            return;
        }
        self.note_pod(&record);
        // A record that is written now is of a pod that is being watched here too.
        if event_type == WatchEventType::Listed
            && let Some(update) = self.tracker.observe_record(record)
        {
            self.is_new_answer(&update.ending);
        }
    }

    pub(super) fn begin_list(&mut self, resource: Resource) {
        match resource {
            Resource::Pods => self.tracker.begin_list(),
            Resource::Jobs => self.jobs.begin_list(),
            Resource::Events | Resource::PodExits => {}
        }
    }

    pub(super) fn end_list(&mut self, resource: Resource, now: Timestamp) {
        match resource {
            Resource::Pods => {
                for key in self.tracker.end_list().1 {
                    if let Some(update) = self.tracker.observe_disappearance(key, now) {
                        self.note(update);
                    }
                }
            }
            Resource::Jobs => self.jobs.end_list(),
            Resource::PodExits => self.has_records = Some(true),
            Resource::Events => {}
        }
    }

    /// A wait for a Job is for the one that has the name now.
    pub(super) fn begin_wait(&mut self) {
        if self.question.job().is_some() {
            self.jobs.close();
        }
    }

    /// The one query for Events. A pod's own are enough, unless its owner's may say why it is deleted.
    pub(super) fn events_query(&self, is_following: bool) -> Query {
        let needs_its_owner = |attempt: Attempt| {
            let may_be_deleted = is_following && !attempt.ending.work_has_ended();
            attempt.ending.spec().owner.is_some()
                && (may_be_deleted || attempt.ending.timeline().deleted_at().is_some())
        };
        let pod = match &self.question.target {
            Target::Pod(name) if !self.recent_attempts().any(needs_its_owner) => Some(&**name),
            _ => None,
        };
        Query::events(self.question.namespace.as_deref(), pod)
    }

    /// Called once all has been read.
    pub fn finish(&mut self) {
        self.tracker.attach_job_verdicts();
        self.is_incomplete |= self.lacks_jobs && self.question.is_about_jobs();
        if self.tracker.has_forgotten_pods() {
            self.is_incomplete = true;
            self.warn("there are too many pods, and some were left out".to_owned());
        }
        if self.tracker.take_dropped_events() > 0 {
            self.warn("there are too many Events, and some were left out".to_owned());
        }
    }

    /// At once, since a watch has no end, and each only once.
    pub fn warn(&mut self, warning: String) {
        if self.warnings.len() < 20 && !self.warnings.contains(&warning) {
            let _ = writeln!(stderr(), "warning: {}", one_line(&warning, 1024));
            self.warnings.push(warning);
        }
    }

    fn note(&mut self, Update { key, ending, is_gone, .. }: Update) {
        self.working.remove(&key);
        if !self.question.covers(&ending) {
            return;
        }
        self.note_pod(&ending);
        if !is_gone && !ending.work_has_ended() {
            self.working.insert(key, ending.spec().owner.as_ref().map(|owner| owner.uid.clone()));
        }
        if ending.work_has_ended()
            && self.is_new_answer(&ending)
            && self.question.filter.shows(&ending)
            && let Some(announce) = &mut self.announce
        {
            announce(&ending);
        }
    }

    fn note_pod(&mut self, ending: &Ending) {
        self.has_pods |= self.question.filter.is_recent(ending);
        self.newest_pod = self.newest_pod.max(ending.spec().created_at);
        if self.question.is_about_jobs() {
            self.jobs.observe_pod(ending);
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

/// Reading it back. Pods are decoded one at a time, since there can be very many.
impl Observations {
    /// Whether there is anything to wait for, or to tell.
    pub(super) fn has_subject(&self) -> bool {
        if self.question.job().is_some() { self.jobs().next().is_some() } else { self.has_pods }
    }

    pub fn work_has_ended(&self, now: Timestamp) -> bool {
        if self.question.job().is_none() {
            return self.has_pods && self.working.is_empty();
        }
        let is_at_work = |job: &KnownJob| self.working.values().flatten().any(|owner| *owner == job.uid);
        self.jobs().all(|job| !is_at_work(job) && job_answer(self, job, now).is_settled)
    }

    /// Whether a regular container of the work that is asked about has run. Of a workload's earlier
    /// pods that says nothing while there are live ones.
    pub(super) fn work_has_begun(&self) -> bool {
        let has_begun =
            |attempt: Attempt| attempt.ending.timeline().work().any(|container| container.has_run());
        match self.question.job() {
            Some(_) => self.jobs().any(|job| self.pods_of(job).any(has_begun)),
            None => self.working_pods().any(has_begun),
        }
    }

    /// The Job that is asked about, in each namespace that has one.
    pub(super) fn jobs(&self) -> impl Iterator<Item = &KnownJob> {
        let is_asked = |job: &&KnownJob| {
            self.question.job().is_some() && self.question.filter.includes_time(job.ended_at())
        };
        self.jobs.latest().filter(is_asked)
    }

    /// Only in a question about a Job or a CronJob.
    pub(super) fn job_of(&self, ending: &Ending) -> Option<&KnownJob> {
        self.jobs.of_pod(ending)
    }

    pub(super) fn events_about(&self, job: &KnownJob) -> OwnerEvents {
        self.owner_events.get(&Key::new(&job.namespace, &job.uid)).cloned().unwrap_or_default()
    }

    /// A sentence, if the workload's controller has been refused a pod since it last created one.
    pub(super) fn forbidden_pods(&self) -> Option<String> {
        let Target::Workload { kind, name, .. } = &self.question.target else { return None };
        let refusals =
            self.owner_events.iter().filter_map(|(key, events)| Some((key, events.failed_create.as_ref()?)));
        let (key, refusal) = refusals.max_by_key(|(_, event)| event.latest_time())?;
        let is_current = refusal.latest_time() >= self.newest_pod
            && self.question.filter.includes_time(refusal.latest_time());
        let message = refusal.message.as_deref().filter(|_| is_current && *kind != "Job")?;
        let message = message.trim_start_matches("Error creating: ").trim_end_matches('.');
        Some(format!("{kind} {}/{name} cannot create its pods: {message}.", key.namespace()))
    }

    pub(super) fn pods_of(&self, job: &KnownJob) -> impl Iterator<Item = Attempt> {
        let mut keys = self.tracker.pods_of_job(&job.namespace, &job.uid);
        keys.sort();
        keys.into_iter().filter_map(|key| self.attempt(&key)).filter(|attempt| job.owns(&attempt.ending))
    }

    pub(super) fn pod_of(&self, job: &KnownJob, name: &str) -> Option<Attempt> {
        self.pods_of(job).find(|attempt| attempt.ending.spec().pod.name == name)
    }

    pub(super) fn working_pods(&self) -> impl Iterator<Item = Attempt> {
        self.working.keys().filter_map(|key| self.attempt(key))
    }

    /// The pods to show, oldest first.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = Attempt> {
        self.recent_attempts().filter(|attempt| self.question.filter.shows(&attempt.ending))
    }

    /// The same, whatever `--failed` and `--cause` say. Of a Job, all pods count if the Job does.
    pub(super) fn recent_attempts(&self) -> impl DoubleEndedIterator<Item = Attempt> {
        let jobs: Vec<_> = self.jobs().collect();
        let is_asked = |ending: &Ending| match self.question.job() {
            Some(_) => jobs.iter().any(|job| job.owns(ending)),
            None => self.question.filter.is_recent(ending),
        };
        let covered =
            self.tracker.endings().filter(|(ending, _)| self.question.covers(ending) && is_asked(ending));
        let mut order: Vec<_> = covered
            .map(|(ending, exists)| {
                // Of pods that have had one name, the one that exists is the latest.
                let is_latest = exists && matches!(self.question.target, Target::Pod(_));
                (is_latest, ending.spec().created_at, ending.spec().ended_at, ending.key())
            })
            .collect();
        order.sort();
        let order: Arc<[_]> = order.into();
        (0..order.len()).filter_map(move |place| self.attempt(&order[place].3))
    }

    fn attempt(&self, key: &Key) -> Option<Attempt> {
        let mut live = self.live.get(key).cloned().unwrap_or_default();
        live.obstacle = self.obstacles.get(key).cloned();
        let ending = self.tracker.ending(key)?;
        live.deleted_by = self.deleters.of(&ending);
        Some(Attempt { ending, exists: self.tracker.exists(key), live })
    }
}

fn key_of(pod: &StoredPod) -> Key {
    Key::new(&pod.metadata.namespace, &record_name(&pod.metadata.name, &pod.metadata.uid))
}
