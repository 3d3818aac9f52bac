//! A mutating or validating webhook configuration. What is used of the two has the same shape.

use std::collections::BTreeSet;

use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{
        MutatingWebhookConfiguration, ValidatingWebhook, ValidatingWebhookConfiguration,
    },
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    api::NAME,
    policy::Webhook,
    service::cluster::{Error, call},
};

pub struct Registration {
    pub kind: Webhook,
    pub hooks: Vec<ValidatingWebhook>,
    metadata: ObjectMeta,
}

/// The path that a registration has the API server call.
#[derive(Debug, PartialEq, Eq)]
pub enum CalledPath {
    /// As the chart renders it, for the guard to fill in.
    Missing,
    /// What follows `/mutate/` or `/validate/`.
    Secret(String),
    /// The operator's own, such as a plain `/mutate`. The guard leaves it alone.
    Other,
}

impl Registration {
    /// Those of the two that exist. Either may be installed alone.
    pub async fn read_all(client: &Client, name: &str) -> anyhow::Result<Vec<Self>> {
        let mut found = Vec::new();
        for kind in Webhook::BOTH {
            if let Some(object) = call(api(client, kind).get_opt(name)).await? {
                found.push(Self::new(kind, object));
            }
        }
        Ok(found)
    }

    /// The names of the registrations of either kind that match a label selector.
    pub async fn names(client: &Client, selector: &str) -> Result<BTreeSet<String>, Error> {
        let mut names = BTreeSet::new();
        for kind in Webhook::BOTH {
            let list = call(api(client, kind).list(&ListParams::default().labels(selector))).await?;
            names.extend(list.into_iter().filter_map(|object| object.metadata.name));
        }
        Ok(names)
    }

    fn new(kind: Webhook, mut object: DynamicObject) -> Self {
        // The API server has checked their shape, and leaves out an empty list.
        let hooks = serde_json::from_value(object.data["webhooks"].take()).unwrap_or_default();
        Self { kind, hooks, metadata: object.metadata }
    }

    pub fn called_path(&self) -> CalledPath {
        let Some(hook) = self.hooks.first() else { return CalledPath::Missing };
        let (_, path) = origin_and_path(hook);
        let route = self.kind.name();
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            [] | [""] => CalledPath::Missing,
            [first, secret] if first == route && !secret.is_empty() => CalledPath::Secret(secret.to_owned()),
            _ => CalledPath::Other,
        }
    }

    pub fn ca_bundles(&self) -> impl Iterator<Item = &[u8]> {
        self.hooks
            .iter()
            .map(|hook| hook.client_config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0))
    }

    /// The names that the API server expects in the certificate.
    pub fn hosts(&self) -> impl Iterator<Item = String> {
        self.hooks.iter().filter_map(|hook| match &hook.client_config.service {
            Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
            None => {
                let url: hyper::Uri = hook.client_config.url.as_ref()?.parse().ok()?;
                Some(url.host()?.trim_matches(['[', ']']).to_owned())
            }
        })
    }

    /// Sets `caBundle`, and the path if a secret is given, unless the registration has changed since it
    /// was read. The API server starts to call once it has the CA, so both are in one patch.
    pub async fn set_client_config(
        &self,
        client: &Client,
        pem: &str,
        secret: Option<&str>,
    ) -> Result<(), Error> {
        let path = secret.map(|secret| format!("/{}/{secret}", self.kind.name()));
        let hooks = self.hooks.iter().map(|hook| {
            let mut config = match (&path, origin_and_path(hook).0) {
                (Some(path), Some(origin)) => json!({"url": format!("{origin}{path}")}),
                (Some(path), None) => json!({"service": {"path": path}}),
                (None, _) => json!({}),
            };
            config["caBundle"] = json!(ByteString(pem.into()));
            json!({"name": hook.name, "clientConfig": config})
        });
        let version = &self.metadata.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": Value::from_iter(hooks)});
        let params = PatchParams { field_manager: Some(NAME.to_owned()), ..PatchParams::default() };
        call(api(client, self.kind).patch(self.name(), &params, &Patch::Strategic(patch))).await.map(drop)
    }

    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}

/// The origin, such as `https://host:9443`, is there only if the webhook is called by URL.
fn origin_and_path(hook: &ValidatingWebhook) -> (Option<String>, String) {
    if let Some(service) = &hook.client_config.service {
        return (None, service.path.clone().unwrap_or_default());
    }
    let url: hyper::Uri =
        hook.client_config.url.as_ref().and_then(|url| url.parse().ok()).unwrap_or_default();
    (url.authority().map(|authority| format!("https://{authority}")), url.path().to_owned())
}

impl std::fmt::Display for Registration {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", resource(self.kind).kind, self.name())
    }
}

fn resource(kind: Webhook) -> ApiResource {
    match kind {
        Webhook::Mutate => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        Webhook::Validate => ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
    }
}

fn api(client: &Client, kind: Webhook) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &resource(kind))
}
