//! A pod's spec, as far as it says which containers there are and which may run again.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{List, Text};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec<'a> {
    restart_policy: Option<RestartPolicy>,
    #[serde(borrow)]
    pub node_name: Text<'a>,
    pub active_deadline_seconds: Option<i64>,
    /// Of the pod as a whole.
    pub resources: Option<&'a RawValue>,
    volumes: Option<&'a RawValue>,
    #[serde(borrow)]
    init_containers: List<Container<'a>>,
    #[serde(borrow)]
    containers: List<Container<'a>>,
    #[serde(borrow)]
    ephemeral_containers: List<Container<'a>>,
}

impl<'a> Spec<'a> {
    pub fn restart_policy(&self) -> RestartPolicy {
        self.restart_policy.unwrap_or(RestartPolicy::Always)
    }

    pub fn containers(&self, kind: ContainerKind) -> &[Container<'a>] {
        match kind {
            ContainerKind::Init => &self.init_containers,
            ContainerKind::Regular => &self.containers,
            ContainerKind::Ephemeral => &self.ephemeral_containers,
        }
    }

    /// The names of its PersistentVolumeClaims. That of an ephemeral volume is made from the pod's.
    pub fn claims(&self, pod: &str) -> Vec<String> {
        let claim = |volume: &serde_json::Value| match volume["ephemeral"].is_null() {
            true => volume["persistentVolumeClaim"]["claimName"].as_str().map(str::to_owned),
            false => Some(format!("{pod}-{}", volume["name"].as_str()?)),
        };
        decoded(self.volumes).as_array().into_iter().flatten().filter_map(claim).collect()
    }

    /// Works out once what the restart rules of all containers mean for each.
    pub fn restarts(&self) -> Restarts {
        let containers = ContainerKind::ALL.iter().flat_map(|&kind| self.containers(kind));
        let mut rules = containers.flat_map(|container| container.restart_policy_rules.iter());
        Restarts {
            pod_policy: self.restart_policy(),
            after_any_exit: rules.any(|rule| rule.action != RestartAction::Restart),
        }
    }
}

/// Which of a pod's containers may run again.
#[derive(Clone, Copy)]
pub struct Restarts {
    pod_policy: RestartPolicy,
    /// A restart rule has an action such as `RestartAllContainers`, which reaches other containers.
    after_any_exit: bool,
}

impl Restarts {
    /// Whatever is not understood means that it may, so that the guard stands back.
    pub fn allow(self, kind: ContainerKind, container: &Container, code: i32) -> bool {
        (self.after_any_exit && kind != ContainerKind::Ephemeral)
            || self.follow_own_exit(kind, container, code)
    }

    /// Whether this exit itself leads to a restart, whatever other containers do.
    pub fn follow_own_exit(self, kind: ContainerKind, container: &Container, code: i32) -> bool {
        let by_own_rule = container.restart_policy_rules.iter().any(|rule| rule.matches(code));
        let by_policy = match container.restart_policy.unwrap_or(self.pod_policy) {
            RestartPolicy::Always | RestartPolicy::Unknown => true,
            RestartPolicy::OnFailure => code != 0,
            RestartPolicy::Never => false,
        };
        kind != ContainerKind::Ephemeral && (by_own_rule || by_policy)
    }
}

/// Which of a pod's three lists a container is in. Sidecars are init containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerKind {
    Init,
    Regular,
    Ephemeral,
}

impl ContainerKind {
    pub const ALL: [Self; 3] = [Self::Init, Self::Regular, Self::Ephemeral];

    pub fn status_field(self) -> &'static str {
        match self {
            Self::Init => "initContainerStatuses",
            Self::Regular => "containerStatuses",
            Self::Ephemeral => "ephemeralContainerStatuses",
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
    pub restart_policy: Option<RestartPolicy>,
    #[serde(default)]
    pub restart_policy_rules: List<RestartRule, 64>,
    /// Kept as JSON, which costs a review no decoding.
    liveness_probe: Option<&'a RawValue>,
    startup_probe: Option<&'a RawValue>,
    pub resources: Option<&'a RawValue>,
    lifecycle: Option<&'a RawValue>,
    pub env: Option<&'a RawValue>,
    termination_message_policy: Option<&'a RawValue>,
}

/// When a probe runs, and after how many failures it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    pub initial_delay_seconds: u32,
    pub period_seconds: u32,
    pub timeout_seconds: u32,
    pub failure_threshold: u32,
}

impl Default for Probe {
    fn default() -> Self {
        Self { initial_delay_seconds: 0, period_seconds: 10, timeout_seconds: 1, failure_threshold: 3 }
    }
}

impl<'a> Container<'a> {
    /// A container of which only the name is known.
    pub fn named(name: &'a str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn has_startup_probe(&self) -> bool {
        self.startup_probe.is_some()
    }

    /// Whether an exit with this code restarts other containers too. `None` stands for any code.
    pub fn restarts_others(&self, code: Option<i32>) -> bool {
        let mut rules = self.restart_policy_rules.iter();
        rules.any(|rule| rule.action != RestartAction::Restart && code.is_none_or(|code| rule.matches(code)))
    }

    /// The liveness probe and the startup probe, for whose failure the kubelet kills it.
    pub fn probes(&self) -> [Option<Probe>; 2] {
        [self.liveness_probe, self.startup_probe].map(|json| serde_json::from_str(json?.get()).ok())
    }

    /// With `FallbackToLogsOnError`, the termination message of a failed run can be the end of its log.
    pub fn message_may_be_log(&self) -> bool {
        self.termination_message_policy.is_some_and(|policy| policy.get() != "\"File\"")
    }

    /// `name` is `postStart` or `preStop`.
    pub fn has_hook(&self, name: &str) -> bool {
        !decoded(self.lifecycle)[name].is_null()
    }
}

/// The limit in a `resources`, as it was written, such as `64Mi`.
pub fn memory_limit(resources: Option<&RawValue>) -> Option<String> {
    decoded(resources)["limits"]["memory"].as_str().map(str::to_owned)
}

pub(super) fn decoded(json: Option<&RawValue>) -> serde_json::Value {
    json.and_then(|json| json.get().parse().ok()).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum RestartPolicy {
    Always,
    OnFailure,
    Never,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestartRule {
    pub action: RestartAction,
    pub exit_codes: Option<ExitCodes>,
}

impl RestartRule {
    fn matches(&self, code: i32) -> bool {
        self.exit_codes.as_ref().is_none_or(|codes| match codes.operator {
            Some(Operator::In) => codes.values.contains(&code),
            Some(Operator::NotIn) => !codes.values.contains(&code),
            Some(Operator::Unknown) | None => true,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum RestartAction {
    Restart,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub struct ExitCodes {
    pub operator: Option<Operator>,
    #[serde(default)]
    pub values: List<i32, 1024>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    #[serde(other)]
    Unknown,
}
