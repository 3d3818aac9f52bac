//! What Events say of the objects that create pods, and of a Job's pods that may be gone.

use jiff::Timestamp;

use crate::{
    api::{self, Outcome, StatedReason},
    ending::{FairMap, InvolvedObject, Key, index_in_name},
    job::JobPod,
    pod::Phase,
};

const OWNER_LIMIT: usize = 10_000;
/// One is enough to show that a Job lost work, and more are only counted.
const NOTED_PODS_KEPT: usize = 16;

/// The latest Event of each kind about one owner.
#[derive(Clone, Debug, Default)]
pub struct AboutOwner {
    /// A quota or a policy forbids its pods.
    pub failed_create: Option<StatedReason>,
    /// A queue, such as Kueue, has suspended it.
    suspension: Option<StatedReason>,
    resumption: Option<StatedReason>,
}

impl AboutOwner {
    /// The Event of the queue that holds the Job. One from before it last resumed
    /// says nothing of who has suspended it now.
    pub fn suspension(&self) -> Option<&StatedReason> {
        let resumed_at = self.resumption.as_ref().and_then(StatedReason::latest_time);
        self.suspension.as_ref().filter(|event| event.latest_time() >= resumed_at)
    }

    /// Why its pods cannot be created. A pod that was created since shows that the obstacle is gone.
    pub fn refusal(&self, newest_pod: Option<Timestamp>) -> Option<&str> {
        let event = self.failed_create.as_ref().filter(|event| event.latest_time() >= newest_pod)?;
        Some(event.message.as_deref()?.trim_start_matches("Error creating: ").trim_end_matches('.'))
    }
}

pub struct OwnerEvents {
    by_uid: FairMap<AboutOwner>,
    /// By the Job's name: the pods of which the guard noted that the Job counts them, although they were interrupted.
    noted_pods: FairMap<Vec<(Key, JobPod)>>,
}

impl OwnerEvents {
    pub fn new() -> Self {
        Self { by_uid: FairMap::new(OWNER_LIMIT), noted_pods: FairMap::new(OWNER_LIMIT) }
    }

    pub fn observe(&mut self, owner: &InvolvedObject, event: StatedReason) {
        let key = Key::new(owner.namespace, owner.uid);
        let mut about = self.by_uid.get(&key).cloned().unwrap_or_default();
        let is_from_a_queue = event.source.as_ref().is_some_and(|source| source != "job-controller");
        let latest = match &*event.reason {
            "FailedCreate" => &mut about.failed_create,
            "Stopped" | "Suspended" | "CreatedWorkload" if is_from_a_queue => &mut about.suspension,
            "Resumed" => &mut about.resumption,
            _ => return,
        };
        let priority = priority(&event);
        if latest.as_ref().is_none_or(|known| known.latest_time() <= event.latest_time()) {
            *latest = Some(event);
            self.by_uid.put(key, about, priority, 1);
        }
    }

    /// Takes an Event about a pod, in case it is the guard's note `success-interrupted`.
    pub fn observe_note(&mut self, pod: &InvolvedObject, event: &StatedReason) {
        let message = event.message.as_deref().filter(|_| event.source.as_deref() == Some(api::NAME));
        let mut findings = message.into_iter().flat_map(api::findings_in);
let Some((job, cause)) = findings.find_map(|(_, finding)| finding.counted_interruption()) else { return };
        let time = event.latest_time();
        let noted = JobPod {
            name: pod.name.to_owned(),
            index: index_in_name(pod.name, job),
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
        let (job, key) = (Key::new(pod.namespace, job), Key::of_pod(pod.namespace, pod.name, pod.uid));
        let mut pods = self.noted_pods.remove(&job).unwrap_or_default();
        pods.retain(|(other, _)| *other != key);
        pods.push((key, noted));
        pods.sort_by_key(|(_, pod)| pod.stopped_at);
        pods.drain(..pods.len().saturating_sub(NOTED_PODS_KEPT));
        let count = pods.len();
        self.noted_pods.put(job, pods, priority(event), count);
    }

    pub fn about(&self, owner: &Key) -> Option<&AboutOwner> {
        self.by_uid.get(owner)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Key, &AboutOwner)> {
        self.by_uid.iter()
    }

    /// Of every Job that has had this name.
    pub fn noted_pods(&self, namespace: &str, job: &str) -> &[(Key, JobPod)] {
        self.noted_pods.get(&Key::new(namespace, job)).map_or(&[], Vec::as_slice)
    }
}

/// The oldest Events are the first to be forgotten.
pub fn priority(event: &StatedReason) -> (i64, i64) {
    (event.latest_time().map_or(0, Timestamp::as_second), 0)
}
