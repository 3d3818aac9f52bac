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
    api::{NAME, SECRET_PATH_ANNOTATION},
    policy::Webhook,
    service::cluster::{Error, call},
};

/// The field manager that sets a path, and owns it only until the next call.
const PATH_MANAGER: &str = "pod-status-guard-path";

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
    /// `/mutate` or `/validate`.
    Plain,
    /// What follows one of those and a slash.
    Secret(String),
    /// The operator's own, as for a proxy in front of the guard.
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

    pub fn asks_for_secret_path(&self) -> bool {
        let mut annotations = self.metadata.annotations.iter().flatten();
        annotations.any(|(key, value)| key == SECRET_PATH_ANNOTATION && value == "true")
    }

    pub fn called_path(&self) -> CalledPath {
        let Some(hook) = self.hooks.first() else { return CalledPath::Missing };
        let (_, path) = origin_and_path(hook);
        let route = self.kind.name();
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            [] | [""] => CalledPath::Missing,
            [first] if first == route => CalledPath::Plain,
            [first, secret] if first == route && !secret.is_empty() => CalledPath::Secret(secret.to_owned()),
            _ => CalledPath::Other,
        }
    }

    /// Without one, no guard has ever been reached through it.
    pub fn has_ca_bundle(&self) -> bool {
        self.ca_bundles().any(|bundle| !bundle.is_empty())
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

    pub async fn set_ca_bundle(&mut self, client: &Client, pem: &str) -> Result<(), Error> {
        let bundle = ByteString(pem.into());
        let patch = self.client_config_patch(|_| json!({"caBundle": bundle}));
        self.patch(client, NAME, patch).await
    }

    pub async fn set_secret_path(&mut self, client: &Client, secret: &str) -> Result<(), Error> {
        let path = format!("/{}/{secret}", self.kind.name());
        let patch = self.client_config_patch(|hook| match origin_and_path(hook) {
            (Some(origin), _) => json!({"url": format!("{origin}{path}")}),
            (None, _) => json!({"service": {"path": path}}),
        });
        self.patch(client, PATH_MANAGER, patch).await
    }

    /// Leaves the path with no owner. Helm applies on the server, where an owner would make it refuse
    /// a rollback to a chart that sets the path.
    pub async fn release_path(&mut self, client: &Client) -> Result<(), Error> {
        let entries = self.metadata.managed_fields.as_deref().unwrap_or_default();
        let others: Vec<_> =
            entries.iter().filter(|entry| entry.manager.as_deref() != Some(PATH_MANAGER)).collect();
        if others.len() == entries.len() {
            return Ok(());
        }
        let patch = json!({"metadata": {"managedFields": others}});
        self.patch(client, NAME, patch).await
    }

    fn client_config_patch(&self, change: impl Fn(&ValidatingWebhook) -> Value) -> Value {
        let hooks = self.hooks.iter().map(|hook| json!({"name": hook.name, "clientConfig": change(hook)}));
        json!({"webhooks": hooks.collect::<Vec<_>>()})
    }

    /// Changes those fields alone, and only if the registration is still as it was read.
    async fn patch(&mut self, client: &Client, manager: &str, mut patch: Value) -> Result<(), Error> {
        patch["metadata"]["resourceVersion"] = json!(self.metadata.resource_version);
        let params = PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() };
        let object =
            call(api(client, self.kind).patch(self.name(), &params, &Patch::Strategic(patch))).await?;
        *self = Self::new(self.kind, object);
        Ok(())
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
