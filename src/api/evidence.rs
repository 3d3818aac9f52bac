//! The witness's evidence: the message of a pod condition, or of an Event if the pod is gone.
//!
//! It is a condition because the `edit` role may write a pod's annotations, but not its status.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The reason of the condition, and of the Event.
pub const REASON: &str = "ExitWitnessed";
/// Bytes of a start failure's message.
pub const MESSAGE_LIMIT: usize = 1024;
const VERSION: u64 = 1;
const SIZE_LIMIT: usize = 16 << 10;

/// The latest exit of each of a pod's containers that the witness had to state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    v: u64,
    pub exits: Vec<WitnessedExit>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// How one run ended, by the container runtime's account.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WitnessedExit {
    pub container: String,
    /// As in a pod's status, with the runtime's name before it.
    #[serde(rename = "containerID")]
    pub container_id: String,
    pub exit_code: i32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The runtime's error, if the container could not start.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// The pod is ending, and the runtime has run no later container of this name in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub last: bool,
    /// Fields of a newer release, which a rewrite must keep.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

impl Default for Evidence {
    fn default() -> Self {
        Self { v: VERSION, exits: Vec::new(), unknown: Map::new() }
    }
}

impl Evidence {
    /// `None` for evidence that is damaged, oversized or of another version.
    pub fn parse(message: &str) -> Option<Self> {
        let evidence: Self =
            serde_json::from_str(Some(message).filter(|message| message.len() <= SIZE_LIMIT)?).ok()?;
        (evidence.v == VERSION && evidence.exits.iter().all(WitnessedExit::is_sound)).then_some(evidence)
    }

    /// The message with this as its container's exit, or `None` if it would be too large.
    pub fn with(mut self, exit: WitnessedExit) -> Option<String> {
        self.exits.retain(|known| known.container != exit.container);
        self.exits.push(exit);
        serde_json::to_string(&self).ok().filter(|message| message.len() <= SIZE_LIMIT)
    }
}

impl WitnessedExit {
    /// It goes into a patch, and one that the API server cannot read would fail the kubelet's write.
    fn is_sound(&self) -> bool {
        let times_are_sound =
            self.started_at.iter().chain(&self.finished_at).all(|time| time.as_second() > 0);
        times_are_sound
            && (1..=256).contains(&self.container_id.len())
            && self.reason.len() <= 128
            && self.message.len() <= MESSAGE_LIMIT
    }
}
