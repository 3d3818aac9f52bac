//! A pod that no scheduler takes, whose status writes show what the API server does.

use anyhow::Context;
use hyper::{Request, header};
use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration},
    core::v1::Pod,
};
use kube::{Api, Client, api::DeleteParams};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    api::CANARY_LABEL,
    policy::Webhook,
    service::cluster::{self, call},
    webhook::admission::{CANARY_LIMITS, CANARY_OPT_INS, canary_greeting},
};

pub struct Canary {
    client: Client,
    pub namespace: String,
    /// Also the name of the probe.
    pub name: String,
}

pub struct Answer {
    /// The API server's message, if it did not accept the write.
    pub refusal: Option<String>,
    pub phase: Option<String>,
    warnings: Vec<String>,
}

impl Answer {
    /// The mode that the webhook reported, if the write reached it.
    pub fn mode_of(&self, webhook: Webhook) -> Option<&str> {
        self.warning_after(&canary_greeting(webhook))
    }

    /// The rules and namespaces that the guard does not enforce, in its own words.
    pub fn limits(&self) -> Option<&str> {
        self.warning_after(CANARY_LIMITS)
    }

    /// The namespaces of `--fail-if-interrupted-namespace`.
    pub fn opted_in_namespaces(&self) -> Option<&str> {
        self.warning_after(CANARY_OPT_INS)
    }

    /// The guard saw a broken rule, and let it pass.
    pub fn was_audited(&self) -> bool {
        self.warning_after("; audited only").is_some()
    }

    fn warning_after(&self, start: &str) -> Option<&str> {
        self.warnings.iter().find_map(|warning| Some(warning.split_once(start)?.1.trim_end_matches('"')))
    }

    pub fn failed_call(&self) -> Option<&str> {
        self.refusal.as_deref().filter(|message| message.contains("failed calling webhook"))
    }
}

impl Canary {
    pub fn new(client: &Client, namespace: &str) -> Self {
        let name = format!("pod-status-guard-canary-{:x}", jiff::Timestamp::now().as_microsecond());
        Self { client: client.clone(), namespace: namespace.to_owned(), name }
    }

    pub async fn create(&self) -> anyhow::Result<()> {
        let pod = typed(&json!({
            "metadata": {"name": self.name, "labels": {CANARY_LABEL: self.name}},
            "spec": {
                "schedulerName": "pod-status-guard-never-scheduled",
                "restartPolicy": "Never",
                "automountServiceAccountToken": false,
                "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [{
                    "name": "canary",
                    "image": "pod-status-guard.invalid/never-pulled:1",
                    "resources": {"limits": {"cpu": "10m", "memory": "16Mi"}},
                    "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                }],
            },
        }))?;
        call(self.pods().create(&cluster::post_params(), &pod)).await?;
        Ok(())
    }

    /// kube's `Api` hides the warnings, which are the proof that a webhook was called.
    pub async fn write_phase(&self, phase: &str, dry_run: bool) -> anyhow::Result<Answer> {
        let query = if dry_run { "?dryRun=All" } else { "" };
        let request =
            Request::patch(format!("/api/v1/namespaces/{}/pods/{}/status{query}", self.namespace, self.name))
                .header(header::CONTENT_TYPE, "application/merge-patch+json")
                .body(json!({"status": {"phase": phase}}).to_string().into_bytes().into())?;
        let (head, body) = call(self.client.send(request)).await?.into_parts();
        let body: Value = serde_json::from_slice(&call(body.collect_bytes()).await?).context("bad answer")?;
        let warnings =
            head.headers.get_all(header::WARNING).iter().filter_map(|warning| warning.to_str().ok());
        Ok(Answer {
            refusal: (!head.status.is_success())
                .then(|| without_secret_path(body["message"].as_str().unwrap_or("refused"))),
            phase: body["status"]["phase"].as_str().map(str::to_owned),
            warnings: warnings.map(str::to_owned).collect(),
        })
    }

    /// Under `failurePolicy: Ignore` the API server tells nobody why a call failed. This copy of the
    /// webhook fails closed, so it does, and selects the canary alone, so it can harm nothing else.
    pub async fn start_probe(&self, hook: &ValidatingWebhook) -> anyhow::Result<()> {
        let probe = typed(&json!({
            "metadata": {"name": self.name},
            "webhooks": [{
                // Its calls are meant to fail, so no alert about the guard's webhooks may match it.
                "name": "probe.pod-status-guard.invalid",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "failurePolicy": "Fail",
                "timeoutSeconds": 2,
                "clientConfig": hook.client_config,
                "objectSelector": {"matchLabels": {CANARY_LABEL: self.name}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/status"]}],
            }],
        }))?;
        call(self.probes().create(&cluster::post_params(), &probe)).await?;
        Ok(())
    }

    /// Returns what is left, with the reason.
    pub async fn clean_up(&self) -> Vec<String> {
        let now = DeleteParams::default().grace_period(0);
        let pod = call(self.pods().delete(&self.name, &now)).await.err();
        let probe = call(self.probes().delete(&self.name, &now)).await.err();
        // Whoever may not touch registrations has not made a probe either.
        let probe = probe.filter(|error| error.code() != Some(403));
        [("Pod", pod), ("ValidatingWebhookConfiguration", probe)]
            .into_iter()
            .filter_map(|(kind, error)| Some((kind, error.filter(|error| error.code() != Some(404))?)))
            .map(|(kind, error)| format!("{kind} {} may be left behind: {error}", self.name))
            .collect()
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn probes(&self) -> Api<ValidatingWebhookConfiguration> {
        Api::all(self.client.clone())
    }
}

/// Goes through text, as the API server's answers do. A second decoder of these types would add 0.5 MB to the image.
fn typed<T: DeserializeOwned>(object: &Value) -> serde_json::Result<T> {
    serde_json::from_str(&object.to_string())
}

/// The API server quotes the URL of a call that failed, and people paste `doctor`'s output in public.
fn without_secret_path(message: &str) -> String {
    for route in ["/mutate/", "/validate/"] {
        if let Some((before, after)) = message.split_once(route) {
            return format!("{before}{route}SECRET{}", after.trim_start_matches(char::is_alphanumeric));
        }
    }
    message.to_owned()
}
