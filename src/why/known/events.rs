//! What Events say of pods, nodes and owners, beyond what a pod's ending keeps.

use std::ops::Deref;

use jiff::Timestamp;

use crate::{
    api::{self, JobState, Outcome, StatedReason},
    ending::{FairMap, InvolvedObject, Key, index_in_name, size_of_reason},
    job::JobPod,
    pod::Phase,
};

/// Bytes.
const CAPACITY: usize = 16 << 20;
/// How many Events are kept about one object, and how many noted pods of one Job.
const KEPT_OF_ONE: usize = 30;
const DELETION_LIMIT: usize = 40_000;
const NOTED_POD_LIMIT: usize = 10_000;
/// The reasons of a controller's Events that say what it did.
const NO_OBSTACLES: [&str; 8] = [
    "CreatedWorkload",
    "FailedDaemonPod",
    "RecreatingFailedPod",
    "Resumed",
    "ScalingReplicaSet",
    "Started",
    "Stopped",
    "Suspended",
];

#[derive(Clone)]
pub struct KeptEvent {
    pub said: StatedReason,
    pub is_warning: bool,
    /// Of the pod that it is about, if it has one.
    pub uid: Box<str>,
}

impl Deref for KeptEvent {
    type Target = StatedReason;

    fn deref(&self) -> &StatedReason {
        &self.said
    }
}

pub struct Events {
    by_object: FairMap<Vec<KeptEvent>>,
    /// The Events of some objects have been forgotten for lack of room.
    pub has_overflowed: bool,
    /// By the Job's name: the pods of which the guard noted that the Job counts them, although they were interrupted.
    pub noted_pods: FairMap<Vec<JobPod>>,
    /// Who says that it deleted an object, and when. A pod is under `OWNER-UID/NAME`, and a Job under its name.
    pub deletions: FairMap<(String, Timestamp)>,
}

impl Default for Events {
    fn default() -> Self {
        Self {
            by_object: FairMap::new(CAPACITY),
            has_overflowed: false,
            noted_pods: FairMap::new(NOTED_POD_LIMIT),
            deletions: FairMap::new(DELETION_LIMIT),
        }
    }
}

/// `id` is the UID of a Job, and the name of anything else.
pub fn key_of(namespace: &str, kind: &str, id: &str) -> Key {
    Key::new(if kind == "Node" { "" } else { namespace }, &format!("{kind}/{id}"))
}

impl Events {
    /// An Event that is repeated comes again with the same first time. So does one that a record has.
    pub fn keep(&mut self, key: Key, event: KeptEvent) {
        let (mut events, priority) = (self.by_object.remove(&key).unwrap_or_default(), priority(&event));
        let is_same = |known: &&mut KeptEvent| {
            (&known.reason, known.time, &known.message, &known.uid)
                == (&event.reason, event.time, &event.message, &event.uid)
        };
        match events.iter_mut().find(is_same) {
            Some(known) if known.latest_time() >= event.latest_time() => {}
            Some(known) => *known = event,
            None => events.push(event),
        }
        events.sort_by(|one, other| {
            (one.latest_time(), &one.reason).cmp(&(other.latest_time(), &other.reason))
        });
        events.drain(..events.len().saturating_sub(KEPT_OF_ONE));
        events.shrink_to_fit();
        let size =
            300 + key.name().len() + events.iter().map(|event| 64 + size_of_reason(event)).sum::<usize>();
        self.by_object.insert(key, events, priority, size);
        while self.by_object.pop_surplus().is_some() {
            self.has_overflowed = true;
        }
    }

    /// The one that was last seen longest ago is first.
    pub fn about(&self, key: &Key) -> &[KeptEvent] {
        self.by_object.get(key).map_or(&[], Vec::as_slice)
    }

    /// The same for one of the pods that have had a name. Some components give no UID.
    pub fn about_pod(&self, namespace: &str, pod: &JobPod) -> Vec<&KeptEvent> {
        let is_own = |event: &&KeptEvent| {
            *event.uid == pod.uid || (event.uid.is_empty() && event.latest_time() >= pod.created_at)
        };
        self.about(&key_of(namespace, "Pod", &pod.name)).iter().filter(is_own).collect()
    }

    pub fn latest(&self, key: &Key, reasons: &[&str]) -> Option<&StatedReason> {
        self.about(key).iter().rfind(|event| reasons.contains(&&*event.reason)).map(|event| &event.said)
    }

    /// Why an owner cannot create its pods. A pod that was created since shows that the obstacle is gone.
    pub fn refusal(&self, owner: &Key, newest_pod: Option<Timestamp>) -> Option<&StatedReason> {
        // Any other Warning of such an owner is about what keeps it from its pods too, unless it says how a Job ended.
        let is_obstacle = |event: &&KeptEvent| {
            event.is_warning
                && !event.reason.starts_with("Success")
                && verdict_in(event).is_none()
                && !NO_OBSTACLES.contains(&&*event.reason)
        };
        let obstacles =
            self.about(owner).iter().filter(is_obstacle).filter(|event| event.latest_time() >= newest_pod);
        obstacles.max_by_key(|event| event.reason == "FailedCreate").map(|event| &event.said)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Key> {
        self.by_object.iter().map(|(key, _)| key)
    }

    /// When a CronJob says that it deleted the Job with this name.
    pub fn deletion_by_cron_job(&self, namespace: &str, job: &str) -> Option<Timestamp> {
        self.deletions.get(&Key::new(namespace, job)).map(|(_, time)| *time)
    }

    /// Takes any Event, in case its object says that it has deleted a pod or a Job.
    pub fn observe_deletion(&mut self, owner: &InvolvedObject, event: &StatedReason) {
        let said = event.message.as_deref().zip(event.latest_time());
        let Some((message, time)) = said.filter(|_| event.reason == "SuccessfulDelete") else { return };
        let word_after = |start: &str| message.strip_prefix(start)?.split(' ').next();
        let pod = ["Deleted pod: ", "delete Pod ", "Delete Pod "].into_iter().find_map(word_after);
        let job = word_after("Deleted job ").filter(|_| owner.kind == "CronJob").map(str::to_owned);
        if let Some(name) = job.or(pod.map(|pod| format!("{}/{pod}", owner.uid))) {
            self.deletions.put(
                Key::new(owner.namespace, &name),
                (owner.name.to_owned(), time),
                priority(event),
                1,
            );
        }
    }

    /// Takes an Event about a pod, in case it is the guard's note `success-interrupted`.
    pub fn observe_note(&mut self, pod: &InvolvedObject, event: &StatedReason) {
        let message = event.message.as_deref().filter(|_| event.source.as_deref() == Some(api::NAME));
        let mut findings = message.into_iter().flat_map(api::findings_in);
        let Some((job, cause)) = findings.find_map(|(_, finding)| finding.counted_interruption()) else {
            return;
        };
        let time = event.latest_time();
        let noted = JobPod {
            name: pod.name.to_owned(),
            uid: pod.uid.to_owned(),
            index: index_in_name(pod.name, job),
            work_has_ended: true,
            result: Outcome::Interrupted,
            cause,
            exit_code: Some(0),
            phase: Phase::Succeeded,
            // It was created earlier, so this hides no retry that came after the note.
            created_at: time,
            stopped_at: time,
            ended_at: time,
            ..JobPod::default()
        };
        let job = Key::new(pod.namespace, job);
        let mut pods = self.noted_pods.remove(&job).unwrap_or_default();
        pods.retain(|other| !other.is(&noted));
        pods.insert(pods.partition_point(|other| other.stopped_at <= time), noted);
        pods.drain(..pods.len().saturating_sub(KEPT_OF_ONE));
        let count = pods.len();
        self.noted_pods.put(job, pods, priority(event), count);
    }
}

/// The words of a refusal that say why.
pub fn refusal_in(event: &StatedReason) -> &str {
    event
        .message
        .as_deref()
        .unwrap_or(&event.reason)
        .trim_start_matches("Error creating: ")
        .trim_end_matches('.')
}

/// How a Job ended, if this Event of its controller says so.
pub fn verdict_in(event: &StatedReason) -> Option<JobState> {
    match &*event.reason {
        "Completed" => Some(JobState::Complete),
        "BackoffLimitExceeded"
        | "DeadlineExceeded"
        | "PodFailurePolicy"
        | "FailedIndexes"
        | "MaxFailedIndexesExceeded" => Some(JobState::Failed),
        _ => None,
    }
}

/// The oldest Events are the first to be forgotten.
fn priority(event: &StatedReason) -> (i64, i64) {
    (event.latest_time().map_or(0, Timestamp::as_second), 0)
}
