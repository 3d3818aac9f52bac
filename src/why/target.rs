//! Which pods a question is about.

use std::{fmt, str::FromStr};

use itertools::Itertools;

use super::{Filter, Selector};
use crate::{
    api::labels,
    ending::{Ending, InvolvedObject},
    pod::{Metadata, StoredPod},
    service::{Resource, watch::Query},
};

/// Each kind, the kind that owns its pods, and the names by which kubectl knows it.
pub(super) const WORKLOADS: [(&str, &str, &[&str]); 6] = [
    ("Job", "Job", &["job", "jobs"]),
    ("CronJob", "Job", &["cronjob", "cronjobs", "cj"]),
    ("Deployment", "ReplicaSet", &["deployment", "deployments", "deploy"]),
    ("StatefulSet", "StatefulSet", &["statefulset", "statefulsets", "sts"]),
    ("DaemonSet", "DaemonSet", &["daemonset", "daemonsets", "ds"]),
    ("ReplicaSet", "ReplicaSet", &["replicaset", "replicasets", "rs"]),
];

/// `NAME` or `TYPE/NAME`.
#[derive(Clone, Debug, Default)]
pub enum Target {
    #[default]
    All,
    Pod(String),
    Workload {
        kind: &'static str,
        owner_kind: &'static str,
        name: String,
    },
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or(("pod", text));
        // `kubectl get -o name` prints `job.batch/NAME`.
        let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        if name.is_empty()
            || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        {
            return Err("a name has only lower-case letters, digits, dashes and dots".to_owned());
        }
        if ["pod", "pods", "po"].contains(&&*kind) {
            return Ok(Self::Pod(name.to_owned()));
        }
        let known = WORKLOADS.iter().find(|(_, _, names)| names.contains(&&*kind));
        known
            .map(|&(kind, owner_kind, _)| Self::Workload { kind, owner_kind, name: name.to_owned() })
            .ok_or_else(|| {
                format!(
                    "the type is one of pod, {}; for others use -l",
                    WORKLOADS.map(|(_, _, names)| names[0]).join(", ")
                )
            })
    }
}

/// The pods that `why` is asked about.
#[derive(Clone, Debug)]
pub struct Question {
    pub target: Target,
    /// `None` for all.
    pub namespace: Option<String>,
    pub selector: Selector,
    pub filter: Filter,
}

impl Question {
    /// Whether a pod can be one that is asked about. Only its ending says for certain, with its workload.
    pub(super) fn may_cover(&self, whole: &StoredPod) -> bool {
        let pod = &whole.metadata;
        let is_target = match &self.target {
            Target::All => true,
            Target::Pod(name) => pod.name == &**name,
            Target::Workload { kind: "CronJob", .. } => pod.owner().is_some_and(|owner| owner.kind == "Job"),
            Target::Workload { name, .. } => pod.owner().is_some_and(|owner| owner.name.starts_with(name)),
        };
        is_target && self.covers_namespace(&pod.namespace) && !whole.is_doctors_canary()
    }

    pub(super) fn covers(&self, ending: &Ending) -> bool {
        let spec = ending.spec();
        let is_target = match &self.target {
            Target::All => true,
            Target::Pod(name) => spec.pod.name == *name,
            Target::Workload { kind, name, .. } => {
                spec.owner.as_ref().is_some_and(|owner| owner.kind == *kind && owner.name == *name)
                    || ending
                        .workload()
                        .is_some_and(|workload| workload.kind == *kind && workload.name == *name)
            }
        };
        let labels = ending.record().metadata.labels.as_ref();
        let has_labels = labels.is_none_or(|labels| self.selector.matches_own_labels(labels));
        is_target && has_labels && self.covers_namespace(ending.key().namespace())
    }

    /// Whether it is the Job that is asked about, or one of the CronJob's.
    pub(super) fn covers_job(&self, job: &Metadata) -> bool {
        let is_target = match &self.target {
            Target::Workload { kind: "Job", name, .. } => job.name == &**name,
            Target::Workload { kind: "CronJob", name, .. } => {
                job.owner().is_some_and(|owner| owner.name == &**name)
            }
            _ => false,
        };
        is_target && self.covers_namespace(&job.namespace)
    }

    pub(super) fn is_about_jobs(&self) -> bool {
        matches!(self.target, Target::Workload { owner_kind: "Job", .. })
    }

    /// Whether an Event about this object can add to the answer.
    pub(super) fn may_be_about(&self, object: &InvolvedObject) -> bool {
        let is_other_pod = matches!(&self.target, Target::Pod(name) if object.name != name);
        self.covers_namespace(object.namespace) && !(object.kind == "Pod" && is_other_pod)
    }

    /// Whether the object creates the workload's pods. A Deployment or a CronJob gives it a suffix.
    pub(super) fn is_owned_by(&self, object: &InvolvedObject) -> bool {
        let Target::Workload { kind, owner_kind, name } = &self.target else { return false };
        let workload = if kind == owner_kind {
            Some(object.name)
        } else {
            object.name.rsplit_once('-').map(|(start, _)| start)
        };
        object.kind == *owner_kind && workload == Some(name)
    }

    /// The name of the Job, if the question is about one.
    pub(super) fn job(&self) -> Option<&str> {
        match &self.target {
            Target::Workload { kind: "Job", name, .. } => Some(name),
            _ => None,
        }
    }

    /// Whether the question names one pod or one Job. A wait does not expect those to appear later.
    pub(super) fn is_about_one_thing(&self) -> bool {
        matches!(self.target, Target::Pod(_)) || self.job().is_some()
    }

    pub(super) fn pods_query(&self) -> Query {
        let fields = match &self.target {
            Target::Pod(name) => Some(format!("metadata.name={name}")),
            Target::All | Target::Workload { .. } => None,
        };
        let labels = Some(self.selector.of_pods.clone()).filter(|selector| !selector.is_empty());
        Query { labels, fields, ..Query::new(Resource::Pods, self.namespace.as_deref()) }
    }

    pub(super) fn records_query(&self) -> Query {
        let of_target = match &self.target {
            Target::All => String::new(),
            Target::Pod(name) => labels::pod_name_selector(name),
            // Records of the first release have no label for the workload.
            Target::Workload { owner_kind, .. } => format!("{}owner-kind={owner_kind}", labels::PREFIX),
        };
        let selectors = [of_target, labels::on_record(&self.selector.whole)];
        let labels = selectors.iter().filter(|selector| !selector.is_empty()).join(",");
        Query { labels: Some(labels), ..Query::new(Resource::PodExits, self.namespace.as_deref()) }
    }

    fn covers_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
    }
}

/// Follows the word "no": `pod of Job report in namespace data`.
impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.target {
            Target::All => f.write_str("pod")?,
            Target::Pod(name) => write!(f, "pod named {name}")?,
            Target::Workload { kind, name, .. } => write!(f, "pod of {kind} {name}")?,
        }
        if !self.selector.whole.is_empty() {
            write!(f, " that matches {}", self.selector.whole)?;
        }
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))?;
        if self.filter.is_failed_only {
            f.write_str(" that failed")?;
        }
        if !self.filter.causes.is_empty() {
            write!(f, " with the cause {}", self.filter.causes.join(" or "))?;
        }
        self.filter.since.iter().try_for_each(|since| write!(f, " since {since}"))
    }
}
