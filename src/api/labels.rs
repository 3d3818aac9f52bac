//! The name and the labels by which a record is found.

use std::collections::BTreeMap;

use super::PodExitSpec;
use crate::text::name_prefix;

/// What every label of a record's own starts with.
pub const PREFIX: &str = "pod-status-guard.io/";
const VALUE_LIMIT: usize = 63;

/// kapp and `kubectl apply --prune` take whatever has a label under these for their own. They would
/// delete a record, or wait for it to go.
const OWNING_DOMAINS: [&str; 2] = ["kapp.k14s.io", "applyset.kubernetes.io"];

/// Argo CD can track by any label, so a record asks it outright to be left alone.
pub const ANNOTATIONS: [(&str, &str); 2] = [
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
];

/// A pod's label key, or a selector of pods, as it is on records: `kapp.k14s.io/app` becomes
/// `kapp.k14s.io.pod-status-guard.io/app`. Only a key can hold a slash.
pub fn on_record(text: &str) -> String {
    let rename = |text: String, domain| text.replace(&format!("{domain}/"), &format!("{domain}.{PREFIX}"));
    OWNING_DOMAINS.into_iter().filter(|domain| text.contains(domain)).fold(text.to_owned(), rename)
}

/// The same in every replica, which is what makes their writes idempotent.
pub fn record_name(pod: &str, uid: &str) -> String {
    format!("{}-{}", name_prefix(pod, 240), &uid[uid.ceil_char_boundary(uid.len().saturating_sub(12))..])
}

/// A selector for the records of the pods that have had this name.
pub fn pod_name_selector(pod: &str) -> String {
    format!("{PREFIX}pod-name={}", name_prefix(pod, VALUE_LIMIT))
}

/// Sets the labels that follow from a record's spec. A pod's own label of the same name gives way.
pub fn apply(spec: &PodExitSpec, labels: &mut BTreeMap<String, String>) {
    let owner = spec.owner.as_ref();
    let workload = spec.workload.as_ref();
    let had_oom_kill = spec.containers.iter().any(|container| container.oom_killed);
    let mut key = String::with_capacity(2 * PREFIX.len()) + PREFIX;
    for (name, text) in [
        ("pod-name", Some(&*spec.pod.name)),
        ("pod-uid", Some(&*spec.pod.uid)),
        ("result", Some(spec.result.into())),
        ("cause", Some(spec.cause.into())),
        ("oom-killed", had_oom_kill.then_some("true")),
        ("job-outcome", spec.job.as_ref().and_then(|job| job.outcome).map(Into::into)),
        ("owner-kind", owner.map(|owner| &*owner.kind)),
        ("owner-name", owner.map(|owner| &*owner.name)),
        ("owner-uid", owner.map(|owner| &*owner.uid)),
        ("workload-kind", workload.map(|workload| &*workload.kind)),
        ("workload-name", workload.map(|workload| &*workload.name)),
    ] {
        key.replace_range(PREFIX.len().., name);
        // This follows every observation, and few of those change a label.
        match text.and_then(value) {
            Some(value) if labels.get(&key).is_some_and(|present| present == value) => None,
            Some(value) => labels.insert(key.clone(), value.to_owned()),
            None => labels.remove(&key),
        };
    }
}

/// Whether [`apply`] sets this label, so that no pod has it.
pub fn is_own(key: &str) -> bool {
    key.strip_prefix(PREFIX).is_some_and(|name| {
        ["result", "cause", "oom-killed", "job-outcome"].contains(&name)
            || ["pod-", "owner-", "workload-"].iter().any(|start| name.starts_with(start))
    })
}

/// A name as a label holds it. An owner's name can be any text, and one bad label would lose a record.
pub fn value(name: &str) -> Option<&str> {
    let value = name_prefix(name, VALUE_LIMIT);
    let is_valid = value.starts_with(|first: char| first.is_ascii_alphanumeric())
        && value.chars().all(|each| each.is_ascii_alphanumeric() || "-_.".contains(each));
    is_valid.then_some(value)
}
