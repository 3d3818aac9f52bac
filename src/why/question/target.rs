//! What a person can name: a pod, a node, a Job, every Job, or any other owner of pods.

use std::str::FromStr;

use crate::service::CustomResource;

/// Kubernetes' own workloads, each with the names by which kubectl knows it.
pub const WORKLOADS: [(&str, &[&str]); 6] = [
    ("Job", &["job", "jobs"]),
    ("CronJob", &["cronjob", "cronjobs", "cj"]),
    ("Deployment", &["deployment", "deployments", "deploy"]),
    ("StatefulSet", &["statefulset", "statefulsets", "sts"]),
    ("DaemonSet", &["daemonset", "daemonsets", "ds"]),
    ("ReplicaSet", &["replicaset", "replicasets", "rs"]),
];

/// What people ask about by mistake, by the names that kubectl knows.
#[rustfmt::skip]
const OWN_NO_PODS: &[&str] = &[
    "service", "services", "svc", "ingress", "ingresses", "ing", "endpoints", "ep", "endpointslice", "endpointslices",
    "networkpolicy", "networkpolicies", "netpol", "horizontalpodautoscaler", "horizontalpodautoscalers", "hpa",
    "poddisruptionbudget", "poddisruptionbudgets", "pdb", "configmap", "configmaps", "cm", "secret", "secrets",
    "persistentvolumeclaim", "persistentvolumeclaims", "pvc", "persistentvolume", "persistentvolumes", "pv",
    "serviceaccount", "serviceaccounts", "sa", "namespace", "namespaces", "ns", "resourcequota", "resourcequotas", "quota",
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
    /// What was typed after the kind, such as `argoproj.io`. It may be empty.
    pub group: String,
    pub name: String,
}

impl OwnerName {
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), group: String::new(), name: name.to_owned() }
    }

    /// Whether this is a name of that resource, as kubectl would take it. A group may be cut short, or follow a version.
    pub fn is_of(&self, resource: &CustomResource) -> bool {
        let mut names = [&resource.kind, &resource.plural].into_iter().chain(&resource.other_names);
        let group = self.group.strip_prefix(&format!("{}.", resource.version)).unwrap_or(&self.group);
        names.any(|name| name.eq_ignore_ascii_case(&self.kind)) && resource.group.starts_with(group)
    }

    /// It names a built-in kind such as a Service.
    pub fn owns_no_pods(&self) -> bool {
        let is_built_in = !self.group.contains('.') || self.group.ends_with("networking.k8s.io");
        is_built_in && OWN_NO_PODS.contains(&&*self.kind.to_lowercase())
    }

    pub fn is(&self, kind: &str, name: &str) -> bool {
        name == self.name && self.has_kind(kind)
    }

    /// Only the API server knows a resource's plural, but nearly all follow these rules.
    pub fn has_kind(&self, kind: &str) -> bool {
        let (typed, kind) = (self.kind.to_lowercase(), kind.to_lowercase());
        typed.strip_prefix(&kind).is_some_and(|suffix| ["", "s", "es"].contains(&suffix))
            || typed.strip_suffix("ies").is_some_and(|stem| kind.strip_suffix('y') == Some(stem))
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
        let owner = |kind: &str| OwnerName { group: group.to_owned(), ..OwnerName::new(kind, name) };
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
