//! What Events say of pods, nodes and owners, beyond what a pod's ending keeps.

use jiff::Timestamp;

use crate::{
    api::{self, Outcome, StatedReason},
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

pub struct Events {
    by_object: FairMap<Vec<StatedReason>>,
    /// By the Job's name: the pods of which the guard noted that the Job counts them, although they were interrupted.
    pub noted_pods: FairMap<Vec<JobPod>>,
    /// Who says that it deleted an object, and when. A pod is under `OWNER-UID/NAME`, and a Job under its name.
    pub deletions: FairMap<(String, Timestamp)>,
}

impl Default for Events {
    fn default() -> Self {
        Self {
            by_object: FairMap::new(CAPACITY),
            noted_pods: FairMap::new(NOTED_POD_LIMIT),
            deletions: FairMap::new(DELETION_LIMIT),
        }
    }
}

/// `id` is the UID of a pod or a Job, whose names are reused, and the name of anything else.
pub fn key_of(namespace: &str, kind: &str, id: &str) -> Key {
    Key::new(if kind == "Node" { "" } else { namespace }, &format!("{kind}/{id}"))
}

impl Events {
    /// An Event that is repeated comes again with the same first time. So does one that a record has.
    pub fn keep(&mut self, key: Key, event: &StatedReason) {
        let mut events = self.by_object.remove(&key).unwrap_or_default();
        match events.iter_mut().find(|known| (&known.reason, known.time) == (&event.reason, event.time)) {
            Some(known) if known.latest_time() >= event.latest_time() => {}
            Some(known) => known.clone_from(event),
            None => events.push(event.clone()),
        }
        events.sort_by(|one, other| (one.time, &one.reason).cmp(&(other.time, &other.reason)));
        events.drain(..events.len().saturating_sub(KEPT_OF_ONE));
        let size = 300 + key.name().len() + events.iter().map(size_of_reason).sum::<usize>();
        self.by_object.put(key, events, priority(event), size);
    }

    /// Oldest first.
    pub fn about(&self, key: &Key) -> &[StatedReason] {
        self.by_object.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn latest(&self, key: &Key, reasons: &[&str]) -> Option<&StatedReason> {
        self.about(key)
            .iter()
            .filter(|event| reasons.contains(&&*event.reason))
            .max_by_key(|event| event.latest_time())
    }

    /// Why an owner cannot create its pods. A pod that was created since shows that the obstacle is gone.
    pub fn refusal(&self, owner: &Key, newest_pod: Option<Timestamp>) -> Option<(Option<Timestamp>, &str)> {
        let event =
            self.latest(owner, &["FailedCreate"]).filter(|event| event.latest_time() >= newest_pod)?;
        Some((
            event.latest_time(),
            event.message.as_deref()?.trim_start_matches("Error creating: ").trim_end_matches('.'),
        ))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Key> {
        self.by_object.iter().map(|(key, _)| key)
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

/// The oldest Events are the first to be forgotten.
fn priority(event: &StatedReason) -> (i64, i64) {
    (event.latest_time().map_or(0, Timestamp::as_second), 0)
}
