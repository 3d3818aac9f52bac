//! Which pods a question is about.

use std::{fmt, str::FromStr};

use crate::{
    api::labels,
    ending::Ending,
    pod::Metadata,
    service::{Resource, watch::Query},
};

/// Each kind, the kind that owns its pods, and the names by which kubectl knows it.
const WORKLOADS: [(&str, &str, &[&str]); 6] = [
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
    pub selector: Option<String>,
}

impl Question {
    /// Whether a pod is worth folding. Its workload is certain only after that.
    pub(super) fn may_cover(&self, pod: &Metadata) -> bool {
        let is_target = match &self.target {
            Target::All => true,
            Target::Pod(name) => pod.name == &**name,
            Target::Workload { kind: "CronJob", .. } => pod.owner().is_some_and(|owner| owner.kind == "Job"),
            Target::Workload { name, .. } => pod.owner().is_some_and(|owner| owner.name.starts_with(name)),
        };
        is_target && self.covers_namespace(&pod.namespace) && !pod.is_canary()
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
        is_target && self.covers_namespace(ending.key().namespace())
    }

    /// The name of the Job, if the question is about one.
    pub(super) fn job(&self) -> Option<&str> {
        match &self.target {
            Target::Workload { kind: "Job", name, .. } => Some(name),
            _ => None,
        }
    }

    /// A pod or a Job, which must be there from the start if it is to be waited for.
    pub(super) fn is_about_one_thing(&self) -> bool {
        matches!(self.target, Target::Pod(_)) || self.job().is_some()
    }

    /// Records, Events and Jobs first, then the pods.
    pub(super) fn queries(&self) -> Vec<Vec<Query>> {
        let namespace = self.namespace.as_deref();
        let (pod, of_records) = match &self.target {
            Target::All => (None, None),
            Target::Pod(name) => (Some(&**name), Some(labels::pod_name_selector(name))),
            // Records of the first release have no label for the workload.
            Target::Workload { owner_kind, .. } => {
                (None, Some(format!("{}owner-kind={owner_kind}", labels::PREFIX)))
            }
        };
        let labels: Vec<_> =
            of_records.into_iter().chain(self.selector.as_deref().map(labels::on_record)).collect();
        let records = Query { labels: Some(labels.join(",")), ..Query::new(Resource::PodExits, namespace) };
        let pods = Query {
            labels: self.selector.clone(),
            fields: pod.map(|name| format!("metadata.name={name}")),
            ..Query::new(Resource::Pods, namespace)
        };
        vec![[vec![records], Query::evidence(namespace, pod)].concat(), vec![pods]]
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
        self.selector.iter().try_for_each(|selector| write!(f, " that matches {selector}"))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))
    }
}
