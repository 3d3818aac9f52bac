//! The kinds of object that say how pods end.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Pods,
    Events,
    Jobs,
    PodExits,
    CronJobs,
    Deployments,
    ReplicaSets,
    StatefulSets,
    DaemonSets,
    Nodes,
    /// Discovery is done once, and what it finds lasts as long as the process.
    Custom(&'static CustomResource),
}

/// A namespaced resource that is not built into Kubernetes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CustomResource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    /// The singular and the short names.
    pub other_names: Vec<String>,
}

impl Resource {
    const BUILT_IN: [Self; 10] = {
        use Resource::*;
        [Pods, Events, Jobs, PodExits, CronJobs, Deployments, ReplicaSets, StatefulSets, DaemonSets, Nodes]
    };

    /// `None` for a custom kind.
    pub fn of_kind(kind: &str) -> Option<Self> {
        Self::BUILT_IN.into_iter().find(|resource| resource.kind() == kind)
    }

    pub fn kind(self) -> &'static str {
        self.names().0
    }

    pub fn plural(self) -> &'static str {
        self.names().1
    }

    /// The path of the collection in one namespace, or in all.
    pub fn path(self, namespace: Option<&str>) -> String {
        let group = match self {
            Self::Pods | Self::Events | Self::Nodes => "api/v1",
            Self::Jobs | Self::CronJobs => "apis/batch/v1",
            Self::Deployments | Self::ReplicaSets | Self::StatefulSets | Self::DaemonSets => "apis/apps/v1",
            Self::PodExits => "apis/pod-status-guard.io/v1alpha1",
            Self::Custom(custom) => &format!("apis/{}/{}", custom.group, custom.version),
        };
        match namespace {
            Some(namespace) => format!("/{group}/namespaces/{namespace}/{}", self.plural()),
            None => format!("/{group}/{}", self.plural()),
        }
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Pods => ("Pod", "pods"),
            Self::Events => ("Event", "events"),
            Self::Jobs => ("Job", "jobs"),
            Self::PodExits => ("PodExit", "podexits"),
            Self::CronJobs => ("CronJob", "cronjobs"),
            Self::Deployments => ("Deployment", "deployments"),
            Self::ReplicaSets => ("ReplicaSet", "replicasets"),
            Self::StatefulSets => ("StatefulSet", "statefulsets"),
            Self::DaemonSets => ("DaemonSet", "daemonsets"),
            Self::Nodes => ("Node", "nodes"),
            Self::Custom(custom) => (&custom.kind, &custom.plural),
        }
    }
}

/// As kubectl and a role name it.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Custom(custom) => write!(f, "{}.{}", custom.plural, custom.group),
            _ => f.write_str(self.plural()),
        }
    }
}
