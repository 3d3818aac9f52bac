//! The parts of a record that say which pod it is, and have no bearing on how that ended.

use std::collections::BTreeMap;

use crate::{
    api::{
        Correction, Owner, PodExit, PodExitSpec, PodIdentity, Workload,
        corrections::Parsed,
        labels::{is_own, on_record, record_name},
    },
    cause::{NAME_LIMIT, REASON_LIMIT},
    pod::StoredPod,
    text::printable,
};

/// With the longest keys and values, this many labels take 24 kB.
const LABEL_LIMIT: usize = 64;
const CORRECTION_LIMIT: usize = 100;
const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";

/// A record that says nothing of the pod's end yet.
pub fn of(pod: &StoredPod, selector: &str) -> PodExit {
    let metadata = &pod.metadata;
    let name = |text: &str| printable(text, NAME_LIMIT);
    let mut spec = PodExitSpec {
        pod: PodIdentity { name: name(&metadata.name), uid: name(&metadata.uid) },
        owner: metadata.owner().map(|owner| Owner {
            api_version: name(&owner.api_version),
            kind: name(&owner.kind),
            name: name(&owner.name),
            uid: name(&owner.uid),
        }),
        node: (!pod.spec.node_name.is_empty()).then(|| name(&pod.spec.node_name)),
        created_at: metadata.creation_timestamp.time(),
        ..PodExitSpec::default()
    };
    read_corrections(pod, &mut spec);
    let labels = read_labels(pod, selector, &mut spec);
    let mut record = PodExit::new(&record_name(&spec.pod.name, &spec.pod.uid), spec);
    record.metadata.namespace = Some(name(&metadata.namespace));
    record.metadata.labels = Some(labels);
    record.spec.workload = workload_by_name(&record);
    record
}

/// Fills in what `record` lacks. A pod's labels are kept as they were at its end.
pub fn merge(record: &mut PodExit, other: &PodExit) {
    // A workload that was read from the Job outranks one that was guessed from the Job's name.
    let is_guess = record.spec.workload.is_none() || record.spec.workload == workload_by_name(record);
    if is_guess && other.spec.workload.is_some() {
        record.spec.workload.clone_from(&other.spec.workload);
    }
    if record.spec.ended_at.is_none() && !pods_labels(record).eq(pods_labels(other)) {
        record.metadata.labels.clone_from(&other.metadata.labels);
    }
    let spec = &mut record.spec;
    spec.owner = spec.owner.take().or_else(|| other.spec.owner.clone());
    if let Some(verdict) = &other.spec.job {
        spec.job.get_or_insert_with(|| verdict.clone()).add_conclusion_of(verdict);
    }
    spec.node = spec.node.take().or_else(|| other.spec.node.clone());
    for correction in &other.spec.corrections {
        if !spec.corrections.contains(correction) && spec.corrections.len() < CORRECTION_LIMIT {
            spec.corrections.push(correction.clone());
        }
    }
    spec.node_events.extend_from_slice(&other.spec.node_events);
    spec.truncated |= other.spec.truncated;
}

/// A record's other labels follow from its spec.
fn pods_labels(record: &PodExit) -> impl Iterator<Item = (&String, &String)> {
    record.metadata.labels.iter().flatten().filter(|(key, _)| !is_own(key))
}

fn read_labels(pod: &StoredPod, selector: &str, spec: &mut PodExitSpec) -> BTreeMap<String, String> {
    let mut labels: Vec<_> = pod.metadata.labels().into_iter().collect();
    spec.truncated |= labels.len() > LABEL_LIMIT;
    labels.sort_by_key(|(key, _)| !selector.contains(&**key) && *key != TEMPLATE_HASH_LABEL);
    let kept = labels.into_iter().take(LABEL_LIMIT);
    kept.map(|(key, value)| (printable(&on_record(&key), 317), printable(&value, 63))).collect()
}

fn read_corrections(pod: &StoredPod, spec: &mut PodExitSpec) {
    let Some(annotation) = Parsed::from(pod.metadata.annotations.corrections.as_deref()).current() else {
        return;
    };
    let text = |text: Option<String>| {
        text.filter(|text| !text.is_empty()).map(|text| printable(&text, REASON_LIMIT))
    };
    spec.truncated |= annotation.truncated || annotation.corrections.len() > CORRECTION_LIMIT;
    spec.corrections = (annotation.corrections.into_iter().take(CORRECTION_LIMIT))
        .map(|entry| Correction {
            rule: printable(&entry.rule, REASON_LIMIT),
            container: text(entry.container),
            writer: text(entry.writer),
            sent: text(entry.sent),
            kept: text(entry.kept),
            ..Correction::default()
        })
        .collect();
}

/// The workload as far as the pod shows it. A Deployment names a ReplicaSet after itself and the
/// template's hash, and a CronJob names a Job after itself and the minute that it was due.
pub fn workload_by_name(record: &PodExit) -> Option<Workload> {
    let owner = record.spec.owner.as_ref()?;
    let template_hash = record.metadata.labels.as_ref().and_then(|labels| labels.get(TEMPLATE_HASH_LABEL));
    let was_due = |minute: i64| {
        record.spec.created_at.is_some_and(|created| minute * 60 <= created.as_second() + 86_400)
    };
    let above = match &*owner.kind {
        "ReplicaSet" => (template_hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')))
            .map(|name| ("Deployment", name)),
        "Job" => {
            schedule_in(&owner.name).filter(|&(_, minute)| was_due(minute)).map(|(name, _)| ("CronJob", name))
        }
        _ => None,
    };
    let (kind, name) = above.unwrap_or((&owner.kind, &owner.name));
    Some(Workload { kind: kind.to_owned(), name: name.to_owned() })
}

/// The CronJob's name and the minute since 1970, if a Job's name has that form. The range is from
/// 2017 to 2046, which leaves out dates such as 20260105.
pub fn schedule_in(job: &str) -> Option<(&str, i64)> {
    let (name, minute) = job.rsplit_once('-')?;
    Some((name, minute.parse().ok().filter(|minute| (25_000_000..40_000_000).contains(minute))?))
}
