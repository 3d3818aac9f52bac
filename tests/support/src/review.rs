//! AdmissionReviews, and the answers to them.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{ANNOTATION, NODE_USER, items, story::Pod};

pub const NOTES: [&str; 5] =
    ["container-reran", "exit-unknown", "message-masked", "opt-in-invalid", "success-interrupted"];

pub fn review(stored: &Pod, sent: &Pod) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "review-1",
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "subResource": "status",
            "operation": "UPDATE",
            "userInfo": {"username": NODE_USER},
            "oldObject": stored.0,
            "object": sent.0,
        },
    })
}

/// The `response` of a review.
#[derive(Debug, PartialEq)]
pub struct Answer(pub Value);

impl Answer {
    pub fn parse(body: &[u8]) -> Self {
        let mut review: Value = serde_json::from_slice(body).expect("an answer is JSON");
        assert_eq!(review["kind"], "AdmissionReview");
        Self(review["response"].take())
    }

    pub fn allowed(&self) -> bool {
        self.0["allowed"].as_bool().unwrap()
    }

    pub fn patch(&self) -> Option<json_patch::Patch> {
        assert_eq!(self.0.get("patchType"), self.0.get("patch").map(|_| json!("JSONPatch")).as_ref());
        let patch = BASE64_STANDARD.decode(self.0["patch"].as_str()?).unwrap();
        Some(serde_json::from_slice(&patch).unwrap())
    }

    /// Applies the patch with a library that the product does not use for it.
    pub fn apply(&self, pod: &Value) -> Pod {
        let mut pod = pod.clone();
        if let Some(patch) = self.patch() {
            json_patch::patch(&mut pod, &patch).unwrap_or_else(|error| panic!("{error} in {patch}"));
        }
        Pod(pod)
    }

    pub fn warnings(&self) -> Vec<&str> {
        items(&self.0["warnings"]).iter().map(|warning| warning.as_str().unwrap()).collect()
    }

    /// The rules under one key of the audit annotations, sorted.
    pub fn rules(&self, action: &str) -> Vec<&str> {
        let mut rules: Vec<_> = self.0["auditAnnotations"][action]
            .as_str()
            .into_iter()
            .flat_map(|rules| rules.split(','))
            .collect();
        rules.sort_unstable();
        rules
    }

    pub fn all_rules(&self) -> Vec<&str> {
        let actions = self.0["auditAnnotations"].as_object().into_iter().flat_map(|actions| actions.keys());
        let mut rules: Vec<_> = actions.flat_map(|action| self.rules(action)).collect();
        rules.sort_unstable();
        rules
    }
}

pub fn annotation(pod: &Value) -> Option<&str> {
    pod["metadata"]["annotations"][ANNOTATION].as_str()
}

/// The rules in a pod's annotation, each once.
pub fn corrected_rules(pod: &Value) -> Vec<String> {
    let value: Value = annotation(pod).map(|value| serde_json::from_str(value).unwrap()).unwrap_or_default();
    let mut rules: Vec<_> =
        items(&value["corrections"]).iter().map(|entry| entry["rule"].as_str().unwrap().to_owned()).collect();
    rules.dedup();
    rules
}
