//! What a person can name: a pod, a node, a Job, every Job, or any other owner of pods.

use std::{fmt, str::FromStr};

/// Kubernetes' own workloads: each kind, the kind that owns its pods, and the names by which kubectl knows it.
pub(super) const WORKLOADS: [(&str, &str, &[&str]); 6] = [
    ("Job", "Job", &["job", "jobs"]),
    ("CronJob", "Job", &["cronjob", "cronjobs", "cj"]),
    ("Deployment", "ReplicaSet", &["deployment", "deployments", "deploy"]),
    ("StatefulSet", "StatefulSet", &["statefulset", "statefulsets", "sts"]),
    ("DaemonSet", "DaemonSet", &["daemonset", "daemonsets", "ds"]),
    ("ReplicaSet", "ReplicaSet", &["replicaset", "replicasets", "rs"]),
];

/// `NAME`, `UID`, `TYPE/NAME` or `jobs`.
#[derive(Clone, Debug, Default)]
pub enum Target {
    #[default]
    All,
    /// By its name or its UID.
    Pod(String),
    Node(String),
    Job(String),
    Jobs,
    CronJob(String),
    /// A workload that keeps its pods running, and replaces those that end.
    Workload {
        kind: &'static str,
        owner_kind: &'static str,
        name: String,
    },
    /// An object of any other kind that owns pods, or owns Jobs that do.
    Owner {
        kind: TypedKind,
        name: String,
    },
}

/// A kind as a person types it: in any letter case, and perhaps in the plural.
#[derive(Clone, Debug)]
pub struct TypedKind(String);

impl TypedKind {
    /// Only the API server knows a resource's plural, but nearly all follow these rules.
    pub fn means(&self, kind: &str) -> bool {
        let (typed, kind) = (self.0.to_lowercase(), kind.to_lowercase());
        typed.strip_prefix(&kind).is_some_and(|suffix| ["", "s", "es"].contains(&suffix))
            || typed.strip_suffix("ies").is_some_and(|stem| kind.strip_suffix('y') == Some(stem))
    }
}

impl fmt::Display for TypedKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "jobs" {
            return Ok(Self::Jobs);
        }
        let (resource, name) = text.split_once('/').unwrap_or(("pod", text));
        if name.is_empty()
            || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        {
            return Err("a name has only lower-case letters, digits, dashes and dots");
        }
        // `kubectl get -o name` prints `job.batch/NAME`, and Volcano has a `job.batch.volcano.sh`.
        let (kind, group) = resource.split_once('.').unwrap_or((resource, ""));
        if kind.is_empty() || !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err("a type is a kind such as job or jobset, and has only letters, digits and dashes");
        }
        let is_built_in = matches!(group.rsplit('.').next(), Some("" | "v1" | "apps" | "batch"));
        let is_among = |names: &[&str]| is_built_in && names.contains(&&*kind.to_lowercase());
        let name = name.to_owned();
        Ok(match WORKLOADS.into_iter().find(|(.., names)| is_among(names)) {
            Some(("Job", ..)) => Self::Job(name),
            Some(("CronJob", ..)) => Self::CronJob(name),
            Some((kind, owner_kind, _)) => Self::Workload { kind, owner_kind, name },
            None if is_among(&["pod", "pods", "po"]) => Self::Pod(name),
            None if is_among(&["node", "nodes", "no"]) => Self::Node(name),
            None => Self::Owner { kind: TypedKind(kind.to_owned()), name },
        })
    }
}

impl Target {
    /// Whether this is the owner of that kind and name.
    pub(super) fn is(&self, other_kind: &str, other_name: &str) -> bool {
        match self {
            Self::All | Self::Pod(_) | Self::Node(_) | Self::Jobs => false,
            Self::Job(name) => other_kind == "Job" && name == other_name,
            Self::CronJob(name) => other_kind == "CronJob" && name == other_name,
            Self::Workload { kind, name, .. } => other_kind == *kind && name == other_name,
            Self::Owner { kind, name } => name == other_name && kind.means(other_kind),
        }
    }

    /// The name by which the API server can select the pod. It cannot select by a UID.
    pub(super) fn pod_name(&self) -> Option<&str> {
        let Self::Pod(name) = self else { return None };
        let is_uid = name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && name.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
        (!is_uid).then_some(name)
    }

    /// Whether the pods that it covers can be those of Jobs, which then decide.
    pub(super) fn has_jobs(&self) -> bool {
        matches!(self, Self::Job(_) | Self::Jobs | Self::CronJob(_) | Self::Owner { .. })
    }
}
