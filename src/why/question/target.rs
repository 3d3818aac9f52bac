//! What a person can name: a pod, a node, a Job, every Job, or any other owner of pods.

use std::str::FromStr;

/// Kubernetes' own workloads, each with the names by which kubectl knows it.
pub const WORKLOADS: [(&str, &[&str]); 6] = [
    ("Job", &["job", "jobs"]),
    ("CronJob", &["cronjob", "cronjobs", "cj"]),
    ("Deployment", &["deployment", "deployments", "deploy"]),
    ("StatefulSet", &["statefulset", "statefulsets", "sts"]),
    ("DaemonSet", &["daemonset", "daemonsets", "ds"]),
    ("ReplicaSet", &["replicaset", "replicasets", "rs"]),
];

/// `NAME`, `UID`, `TYPE/NAME` or `jobs`.
#[derive(Clone, Debug, Default)]
pub enum Target {
    #[default]
    All,
    /// By its name or its UID.
    Pod(String),
    Node(String),
    Jobs,
    Job(OwnerName),
    CronJob(OwnerName),
    /// A workload that keeps its pods running, and replaces those that end.
    Workload(OwnerName),
    /// An object of any other kind that owns pods, or owns Jobs that do.
    Owner(OwnerName),
}

#[derive(Clone, Debug)]
pub struct OwnerName {
    /// A custom kind is as it was typed: in any letter case, and perhaps in the plural.
    pub kind: String,
    pub name: String,
}

impl OwnerName {
    /// Only the API server knows a resource's plural, but nearly all follow these rules.
    pub fn is(&self, kind: &str, name: &str) -> bool {
        name == self.name && {
            let (typed, kind) = (self.kind.to_lowercase(), kind.to_lowercase());
            typed.strip_prefix(&kind).is_some_and(|suffix| ["", "s", "es"].contains(&suffix))
                || typed.strip_suffix("ies").is_some_and(|stem| kind.strip_suffix('y') == Some(stem))
        }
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
        let owner = |kind: &str| OwnerName { kind: kind.to_owned(), name: name.to_owned() };
        Ok(match WORKLOADS.into_iter().find(|(_, names)| is_among(names)) {
            Some((kind @ "Job", _)) => Self::Job(owner(kind)),
            Some((kind @ "CronJob", _)) => Self::CronJob(owner(kind)),
            Some((kind, _)) => Self::Workload(owner(kind)),
            None if is_among(&["pod", "pods", "po"]) => Self::Pod(name.to_owned()),
            None if is_among(&["node", "nodes", "no"]) => Self::Node(name.to_owned()),
            None => Self::Owner(owner(kind)),
        })
    }
}

impl Target {
    pub fn owner(&self) -> Option<&OwnerName> {
        match self {
            Self::All | Self::Pod(_) | Self::Node(_) | Self::Jobs => None,
            Self::Job(owner) | Self::CronJob(owner) | Self::Workload(owner) | Self::Owner(owner) => {
                Some(owner)
            }
        }
    }
}

pub fn is_uid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && name.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}
