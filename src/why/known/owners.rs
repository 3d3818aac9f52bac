//! What a CronJob, or an owner of a custom kind, says of itself.

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use crate::{
    cause::{MESSAGE_LIMIT, REASON_LIMIT},
    text::printable,
};

/// The fields of a status that can state an end. Where there are several, the first is about the whole.
const FIELDS: [&str; 8] = [
    "jobDeploymentStatus",
    "phase",
    "state/phase",
    "state",
    "applicationState/state",
    "terminalState",
    "jobStatus",
    "status",
];
const MESSAGES: [&str; 5] =
    ["message", "state/message", "applicationState/errorMessage", "state/reason", "reason"];

/// The words of such fields, and the types of conditions, in lower case and without underscores. They are those of
/// Argo Workflows, Tekton, JobSet, the Kubeflow trainer, KubeRay, Volcano and the Spark operator.
#[rustfmt::skip]
const WORDS: [(Stage, &[&str]); 5] = [
    (Stage::Failed, &["failed", "error", "submissionfailed", "validationfailed"]),
    (Stage::Stopped, &["aborted", "terminated", "stopped", "cancelled", "canceled"]),
    (Stage::Succeeded, &["succeeded", "complete", "completed"]),
    (Stage::Suspended, &["suspended"]),
    (Stage::AtWork, &[
        "new", "pending", "waiting", "initializing", "submitted", "running", "retrying", "restarting", "pendingrerun",
        "invalidating", "resuming", "succeeding", "failing", "suspending", "aborting", "completing", "terminating",
    ]),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CronJob {
    pub spec: CronJobSpec,
    pub status: CronJobStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CronJobSpec {
    pub suspend: Option<bool>,
    pub concurrency_policy: Option<String>,
    job_template: JobTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: JobSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JobSpec {
    ttl_seconds_after_finished: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CronJobStatus {
    pub last_schedule_time: Option<Timestamp>,
    pub last_successful_time: Option<Timestamp>,
    pub active: Vec<IgnoredAny>,
}

impl CronJob {
    /// A Job that its TTL removes within a minute may be gone before the CronJob has noted its success.
    pub fn may_miss_a_success(&self) -> bool {
        self.spec.job_template.spec.ttl_seconds_after_finished.is_some_and(|seconds| seconds < 60)
    }
}

/// How far an owner is. Where its signs differ, the first of these holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Failed,
    Stopped,
    Succeeded,
    Suspended,
    AtWork,
}

pub struct OwnerStatus {
    /// `None` if nothing in its status is a word that is known.
    pub stage: Option<Stage>,
    /// Its own word for that, or for whatever else it is doing.
    pub word: Option<String>,
    pub message: Option<String>,
}

/// One thing that a status says.
struct Sign<'a> {
    stage: Option<Stage>,
    word: &'a str,
    message: Option<&'a str>,
}

impl OwnerStatus {
    pub fn of(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            spec: Option<&'a RawValue>,
            #[serde(default)]
            status: Value,
        }
        #[derive(Deserialize)]
        struct Spec {
            suspend: bool,
        }
        let Object { spec, status } = serde_json::from_str(json)?;
        let text = |path: &str| status.pointer(&format!("/{path}"))?.as_str().filter(|text| !text.is_empty());
        let fields: Vec<_> = FIELDS
            .into_iter()
            .filter_map(text)
            .map(|word| Sign { stage: stage_of(word), word, message: None })
            .collect();
        let conditions: Vec<_> =
            status["conditions"].as_array().into_iter().flatten().filter_map(sign_in_condition).collect();
        // While the whole goes on, the other fields are about one attempt, and no condition proves a success.
        let goes_on = fields.first().is_some_and(|whole| whole.stage > Some(Stage::Succeeded));
        let signs = fields.iter().take(if goes_on { 1 } else { fields.len() });
        let signs =
            signs.chain(conditions.iter().filter(|sign| !(goes_on && sign.stage == Some(Stage::Succeeded))));
        let sign = signs.min_by_key(|sign| (sign.stage.is_none(), sign.stage));
        let stage = sign.and_then(|sign| sign.stage);
        let is_suspended = spec
            .and_then(|spec| serde_json::from_str(spec.get()).ok())
            .is_some_and(|Spec { suspend }| suspend);
        let of_condition =
            conditions.iter().filter(|other| other.stage == stage).find_map(|other| other.message);
        Ok(Self {
            stage: stage.into_iter().chain(is_suspended.then_some(Stage::Suspended)).min(),
            word: sign.map(|sign| printable(sign.word, REASON_LIMIT)),
            message: of_condition
                .or(MESSAGES.into_iter().find_map(text))
                .map(|text| printable(text, MESSAGE_LIMIT)),
        })
    }
}

fn stage_of(word: &str) -> Option<Stage> {
    let word = word.to_lowercase().replace('_', "");
    WORDS.iter().find(|(_, words)| words.contains(&&*word)).map(|(stage, _)| *stage)
}

/// Tekton has the one condition `Succeeded`, which is Unknown until the end.
fn sign_in_condition(condition: &Value) -> Option<Sign<'_>> {
    let text = |key: &str| condition[key].as_str().filter(|text| !text.is_empty());
    let (kind, reason) = (text("type")?, text("reason"));
    let stage = match (kind, text("status")?) {
        ("Succeeded", "False") if reason.is_some_and(|reason| reason.contains("Cancelled")) => Stage::Stopped,
        ("Succeeded", "False") => Stage::Failed,
        ("Succeeded", "Unknown") => Stage::AtWork,
        (_, "True") => stage_of(kind).filter(|stage| *stage != Stage::AtWork)?,
        _ => return None,
    };
    let word = reason.unwrap_or(if stage == Stage::Failed { "Failed" } else { kind });
    Some(Sign { stage: Some(stage), word, message: text("message") })
}
