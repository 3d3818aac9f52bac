//! Finds the pods of a Job that have left only Events.
//!
//! A Job's only pod is preempted, and the Job fails. For an hour, the Job's Event still names the pod, and the
//! scheduler's says what became of it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;

use super::{
    events::{self, Events, KeptEvent},
    gone_pod::GonePod,
    jobs::{Jobs, KnownJob},
    pods::Pods,
};
use crate::{
    api::{JobState, Outcome},
    cause::seconds_between,
    ending::{Key, index_in_name},
    job::OptIn,
    pod::Phase,
};

/// A client sends this many Events that are alike, and then begins to combine and to drop them.
const SENT_IN_FULL: usize = 9;

/// The names of the pods that have Events, by what comes before their index and their suffix.
pub fn names_by_job(events: &Events) -> HashMap<Key, Vec<&str>> {
    let pods = events.objects().filter_map(|key| Some((key.namespace(), key.name().strip_prefix("Pod/")?)));
    let by_job = pods.flat_map(|(namespace, name)| {
        let starts = name.rmatch_indices('-').take(2).map(|(place, _)| &name[..place]);
        starts.map(move |job| (Key::new(namespace, job), name))
    });
    by_job.into_group_map()
}

/// Whether Events say that a pod of the Job with this name was stopped. They are all that is known of that Job.
pub fn had_stopped_pod(events: &Events, namespace: &str, job: &str) -> bool {
    let pods = ids_of(events, namespace, "Pod/");
    pods.filter(|pod| is_named_after(pod, job)).any(|pod| was_stopped(events, namespace, pod))
}

/// The same for any Job that is named after this owner and is not among `jobs`. Its last Event is late, or was dropped.
pub fn unknown_job_had_stopped_pod(
    events: &Events,
    jobs: &Jobs,
    (namespace, owner): (&str, &str),
    since: Option<Timestamp>,
) -> bool {
    let unknown = ids_of(events, namespace, "Job/").filter(|uid| jobs.get(namespace, uid).is_none());
    let mut pods = unknown.flat_map(|uid| announced_by(events, namespace, uid));
    pods.any(|(pod, time)| is_named_after(pod, owner) && time >= since && was_stopped(events, namespace, pod))
}

fn ids_of<'a>(events: &'a Events, namespace: &'a str, kind: &'a str) -> impl Iterator<Item = &'a str> {
    events
        .objects()
        .filter(move |key| key.namespace() == namespace)
        .filter_map(move |key| key.name().strip_prefix(kind))
}

fn is_named_after(pod: &str, owner: &str) -> bool {
    pod.strip_prefix(owner).is_some_and(|rest| rest.starts_with('-'))
}

fn was_stopped(events: &Events, namespace: &str, pod: &str) -> bool {
    let own = events.about(&events::key_of(namespace, "Pod", pod)).iter().collect_vec();
    GonePod::of(namespace, pod, &own, false).is_some_and(|gone| gone.pod.result != Outcome::Unknown)
}

/// Those of a Job's gone pods that can bear on its outcome. `alike` are the names that begin with the Job's.
pub fn of_job(job: &KnownJob, pods: &Pods, events: &Events, alike: &[&str]) -> Vec<GonePod> {
    let known: Vec<_> = job.pods.iter().filter_map(|key| pods.get(key)).map(|each| &each.pod).collect();
    let created = created_pods(job, events, alike);
    let (end, ended_at) = (job.end(), job.ended_at());
    let has_failed = end.as_ref().is_some_and(|end| end.verdict.state == JobState::Failed);
    let attempts = known.iter().map(|pod| (&*pod.name, pod.created_at)).chain(created.iter().copied());
    let was_deleted_by_job = |name: &str| {
        events.deletions.get(&Key::new(&job.namespace, &format!("{}/{name}", job.uid))).is_some()
    };
    // A Job deletes a retry if the pod before it exits with 0 after all.
    let attempts = attempts.filter(|(name, _)| has_failed || !was_deleted_by_job(name));
    let newest =
        attempts.map(|(name, time)| (index_in_name(name, &job.name), time)).into_grouping_map().max();
    let known_names: HashSet<_> = known.iter().map(|pod| &*pod.name).collect();
    let has_one_at_a_time = job.progress.as_ref().is_none_or(|it| it.completions <= 1 && it.parallelism <= 1);
    let failed = known.iter().filter(|pod| pod.phase == Phase::Failed).count();
    let failures = end.as_ref().and_then(|end| end.failures);
    let counted_no_other_failure = failures.is_some_and(|count| !count.has_policy && count.counted <= failed);

    let gone =
        created.iter().filter(|(name, _)| !known_names.contains(name)).filter_map(|&(name, created_at)| {
            let is_in_time = |event: &&KeptEvent| {
                event.latest_time() >= job.created_at
                    && event.time.zip(ended_at).is_none_or(|(time, end)| seconds_between(end, time) <= 1)
            };
            let own: Vec<_> = events
                .about(&events::key_of(&job.namespace, "Pod", name))
                .iter()
                .filter(is_in_time)
                .collect();
            let mut gone = GonePod::of(&job.namespace, name, &own, has_failed)
                .filter(|gone| gone.pod.result != Outcome::Unknown)?;
            let index = index_in_name(name, &job.name);
            let is_only_one_for_its_work =
                index.is_some() || (has_one_at_a_time && job.progress.is_some()) || created.len() == 1;
            let has_later_pod =
                created_at.is_some() && newest.get(&index).is_some_and(|newest| *newest > created_at);
            let has_retry = has_later_pod && is_only_one_for_its_work;
            let was_counted_as_success = counted_no_other_failure
                || (is_only_one_for_its_work && created.len() < SENT_IN_FULL && job.progress.is_some());
            (gone.pod.index, gone.pod.created_at) = (index, created_at);
            gone.pod.may_stop_at_any_time = job.opt_in == OptIn::Declined;
            gone.pod.phase = match () {
                () if has_failed => Phase::Failed,
                () if was_counted_as_success && !has_retry => Phase::Succeeded,
                () => Phase::Unknown,
            };
            let was_retried = if has_failed { has_later_pod } else { has_retry && !counted_no_other_failure };
            // The Job does not count the pods that it deletes itself.
            let was_stopped_by_job = was_deleted_by_job(name) && gone.pod.result == Outcome::Interrupted;
            (!was_retried && !was_stopped_by_job).then_some(gone)
        });
    gone.collect()
}

/// The pods that the Job says it created, with the times.
pub fn announced_pods<'a>(
    job: &KnownJob,
    events: &'a Events,
) -> impl Iterator<Item = (&'a str, Option<Timestamp>)> + use<'a> {
    announced_by(events, &job.namespace, &job.uid)
}

fn announced_by<'a>(
    events: &'a Events,
    namespace: &str,
    uid: &str,
) -> impl Iterator<Item = (&'a str, Option<Timestamp>)> + use<'a> {
    events.about(&events::key_of(namespace, "Job", uid)).iter().filter_map(|event| {
        Some((event.message.as_deref()?.strip_prefix("Created pod: ")?, event.latest_time()))
    })
}

/// Where the list of [`announced_pods`] is cut short, the pods' names tell.
fn created_pods<'a>(
    job: &KnownJob,
    events: &'a Events,
    alike: &[&'a str],
) -> Vec<(&'a str, Option<Timestamp>)> {
    let named: Vec<_> = announced_pods(job, events).collect();
    let counted = job.progress.as_ref().map_or(0, |progress| progress.succeeded + progress.failed);
    let is_cut_short = named.len() >= SENT_IN_FULL || named.len() < counted;
    let is_indexed = job.progress.as_ref().map_or_else(
        || named.iter().any(|(name, _)| index_in_name(name, &job.name).is_some()),
        |progress| progress.is_indexed,
    );
    let fits = |name: &&&str| {
        let rest = name.len() - job.name.len();
        is_cut_short
            && if is_indexed { index_in_name(name, &job.name).is_some() } else { rest == "-x7k2p".len() }
    };
    let by_name = alike.iter().filter(fits).map(|name| (*name, None));
    named.iter().copied().chain(by_name).unique_by(|(name, _)| *name).collect()
}
