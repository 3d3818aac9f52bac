//! The annotation in which the guard lists what it repaired in a pod.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Worded;

/// The annotation's key.
pub const ANNOTATION: &str = "pod-status-guard.io/corrections";
const VERSION: u64 = 1;
const SIZE_LIMIT: usize = 4096;
const TRUNCATED_MARK: &str = r#","truncated":true"#;

/// The annotation's value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Corrections {
    v: u64,
    pub corrections: Vec<Correction>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// One repair that the guard made to the pod's status.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Correction {
    /// The name of the rule that the write broke.
    pub rule: String,
    /// The container that it concerned, unless it concerned the whole pod.
    pub container: Option<String>,
    /// The user who sent the write.
    pub writer: Option<String>,
    /// What the writer sent.
    pub sent: Option<String>,
    /// What was stored in its place.
    pub kept: Option<String>,
    /// Fields of a newer release, which a rewrite of the annotation must keep.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Map<String, Value>,
}

/// What a correction did, as far as that bears on how the pod ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Corrected {
    /// The guard kept a finished phase from going back.
    PhaseReverted,
    /// The guard stored Failed in place of an interrupted pod's Succeeded.
    InterruptionFailed,
    /// The guard kept a container's exit, or gave it one.
    Exit {
        is_witnessed: bool,
        replaced_kubelet_placeholder: bool,
    },
    Other,
}

impl Correction {
    pub fn meaning(&self) -> Corrected {
        let [sent, kept] =
            [&self.sent, &self.kept].map(|words| Worded::parse(words.as_deref().unwrap_or("")));
        match &*self.rule {
            "phase-reverted" => Corrected::PhaseReverted,
            "interruption-failed" => Corrected::InterruptionFailed,
            rule if rule.starts_with("exit-") => Corrected::Exit {
                is_witnessed: rule == "exit-witnessed" || kept.is_witnessed,
                replaced_kubelet_placeholder: sent.reason == "ContainerStatusUnknown",
            },
            _ => Corrected::Other,
        }
    }

    /// The resend of a completed write looks like `exit-overwritten`, and must add nothing. But the
    /// witness can bring the true exit after the guard has closed or inferred one.
    fn covers(&self, other: &Self) -> bool {
        self.container == other.container
            && (self.rule == other.rule
                || (self.rule.starts_with("exit-")
                    && other.rule.starts_with("exit-")
                    && other.rule != "exit-witnessed"))
    }
}

/// What an annotation's value turned out to be.
pub enum Parsed {
    Current(Corrections),
    /// Another version's format, or larger than this version writes.
    Foreign,
    AbsentOrDamaged,
}

impl Parsed {
    /// Never fails: anyone who may edit a pod can write anything there.
    pub fn from(value: Option<&str>) -> Self {
        #[derive(Deserialize)]
        struct Versioned {
            v: u64,
        }
        let Some(value) = value.filter(|value| value.trim_start().starts_with('{')) else {
            return Self::AbsentOrDamaged;
        };
        match serde_json::from_str(value) {
            Ok(Versioned { v: VERSION }) if value.len() <= 4 * SIZE_LIMIT => {
                serde_json::from_str(value).map_or(Self::AbsentOrDamaged, Self::Current)
            }
            Ok(_) => Self::Foreign,
            Err(_) => Self::AbsentOrDamaged,
        }
    }

    /// The value, if this release may read and rewrite it.
    pub fn current(self) -> Option<Corrections> {
        match self {
            Self::Current(corrections) => Some(corrections),
            Self::Foreign | Self::AbsentOrDamaged => None,
        }
    }
}

/// The stored value with these entries added, or `None` if it stands as it is.
pub fn merge(stored: Option<Corrections>, additions: impl Iterator<Item = Correction>) -> Option<String> {
    let empty = || Corrections { v: VERSION, corrections: Vec::new(), truncated: false, unknown: Map::new() };
    let mut merged = stored.unwrap_or_else(empty);
    let known = merged.corrections.len();
    let mut size = serde_json::to_string(&merged).ok()?.len() + TRUNCATED_MARK.len();
    // A full value takes no more, or a resend that is worded more briefly would change it.
    if merged.truncated || size >= SIZE_LIMIT {
        return None;
    }
    for entry in additions {
        if merged.corrections.iter().any(|known| known.covers(&entry)) {
            continue;
        }
        size += serde_json::to_string(&entry).ok()?.len() + ",".len();
        if size >= SIZE_LIMIT {
            merged.truncated = true;
            break;
        }
        merged.corrections.push(entry);
    }
    if merged.corrections.len() == known && !merged.truncated {
        return None;
    }
    merged.corrections.sort_by(|a, b| (&a.rule, &a.container).cmp(&(&b.rule, &b.container)));
    serde_json::to_string(&merged).ok()
}
