//! Writes the answer to an AdmissionReview.

use std::{collections::BTreeMap, io};

use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use super::{Decision, Review, StatusWrite, Subject};
use crate::{
    api::IGNORE_LABEL,
    policy::{Action, Policy, Verdict, Webhook},
    text::one_line,
};

/// The API server cuts warnings to 256 characters once they add up to 4,096.
const WARNING_LIMIT: usize = 256;
const FINDINGS_NAMED: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'a str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Denial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<Bytes<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Denial {
    /// 403, because clients retry 409, 429 and 5xx.
    code: u16,
    reason: &'static str,
    message: String,
}

struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// As Go writes them. They go straight into the answer, since a patch can have megabytes.
struct BytesAsBase64;

impl Formatter for BytesAsBase64 {
    fn write_byte_array<W: io::Write + ?Sized>(&mut self, json: &mut W, bytes: &[u8]) -> io::Result<()> {
        write!(json, "\"{}\"", Base64Display::new(bytes, &BASE64_STANDARD))
    }
}

pub fn encode(review: &Review, decision: &Decision, policy: &Policy, webhook: Webhook) -> Vec<u8> {
    let mut warnings = warnings(decision);
    let mut status = None;
    if let Subject::StatusWrite(write) = &review.subject {
        status = denial(write, &decision.verdicts, policy);
        if write.stored.metadata.is_canary() {
            let mode = policy.effective_mode(policy.mode_in(&write.stored.metadata.namespace));
            warnings.push(format!("{}{mode}", canary_greeting(webhook)));
            warnings.extend(
                policy.limits().map(|limits| one_line(format_args!("{CANARY_LIMITS}{limits}"), 1024)),
            );
            if let namespaces @ [_, ..] = &policy.fail_if_interrupted_namespaces[..] {
                warnings.push(one_line(format_args!("{CANARY_OPT_INS}{}", namespaces.join(", ")), 2048));
            }
        }
    }
    let response = Response {
        uid: &review.uid,
        allowed: status.is_none(),
        status,
        patch_type: decision.patch.as_ref().map(|_| "JSONPatch"),
        patch: decision.patch.as_deref().map(Bytes),
        warnings,
        audit_annotations: audit_annotations(&decision.verdicts),
    };
    let texts = (1 + response.warnings.len()) * 2 * WARNING_LIMIT;
    let mut answer = Vec::with_capacity(texts + decision.patch.as_ref().map_or(0, Vec::len) * 4 / 3);
    let envelope = Envelope { api_version: &review.api_version, kind: "AdmissionReview", response };
    // Strings and booleans always serialize.
    let _ = envelope.serialize(&mut serde_json::Serializer::with_formatter(&mut answer, BytesAsBase64));
    answer
}

/// The start of the warning by which `doctor` knows that a webhook was reached. The mode follows.
pub fn canary_greeting(webhook: Webhook) -> String {
    format!("pod-status-guard: /{} saw the canary; mode ", webhook.name())
}

/// The start of the warning that tells `doctor` which rules and namespaces are not enforced.
pub const CANARY_LIMITS: &str = "pod-status-guard: the guard ";
/// The start of the warning that tells `doctor` which namespaces have opted in to retries.
pub const CANARY_OPT_INS: &str = "pod-status-guard: fail-if-interrupted is on in ";

fn warnings(decision: &Decision) -> Vec<String> {
    let warning =
        |text: std::fmt::Arguments| one_line(format_args!("pod-status-guard: {text}"), WARNING_LIMIT);
    let mut warnings: Vec<_> = decision
        .verdicts
        .iter()
        .take(FINDINGS_NAMED)
        .map(|verdict| warning(format_args!("{verdict}")))
        .collect();
    if let more @ 1.. = decision.verdicts.len().saturating_sub(FINDINGS_NAMED) {
        warnings.push(warning(format_args!("{more} more findings")));
    }
    if let Some(cause) = &decision.unreadable {
        warnings.push(warning(format_args!("allowed unchecked, because the pod could not be read: {cause}")));
    }
    warnings
}

fn denial(write: &StatusWrite, verdicts: &[Verdict], policy: &Policy) -> Option<Denial> {
    let denied = verdicts.iter().filter(|verdict| verdict.action == Action::Denied);
    let reasons: Vec<_> =
        denied.take(FINDINGS_NAMED).map(|verdict| one_line(verdict, WARNING_LIMIT)).collect();
    if reasons.is_empty() {
        return None;
    }
    let pod = &write.stored.metadata;
    let message = format!(
        "pod {} has finished, and this write would destroy the record of how it ended: {}. \
         To opt out, label {} {IGNORE_LABEL}=true",
        one_line(format_args!("{}/{}", pod.namespace, pod.name), 320),
        reasons.join("; "),
        if policy.pods_may_opt_out { "the pod or its namespace" } else { "its namespace" },
    );
    Some(Denial { code: 403, reason: "Forbidden", message })
}

/// For each action, the rules that it applied to.
fn audit_annotations(verdicts: &[Verdict]) -> BTreeMap<&'static str, String> {
    let mut annotations = BTreeMap::<_, String>::new();
    for Verdict { finding, action } in verdicts {
        let rules = annotations.entry(action.name()).or_default();
        if !rules.contains(finding.rule.name()) {
            rules.push_str(if rules.is_empty() { "" } else { "," });
            rules.push_str(finding.rule.name());
        }
    }
    annotations
}
