//! A mutating or validating webhook configuration. What is used of the two has the same shape.

use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{
        MutatingWebhookConfiguration, ValidatingWebhook, ValidatingWebhookConfiguration,
    },
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use serde_json::json;

use crate::{
    api::NAME,
    policy::Webhook,
    service::cluster::{Error, call},
};

pub struct Registration {
    pub kind: Webhook,
    pub hooks: Vec<ValidatingWebhook>,
    name: String,
    resource_version: Option<String>,
}

impl Registration {
    /// Those of the two that exist. Either may be installed alone.
    pub async fn read_all(client: &Client, name: &str) -> anyhow::Result<Vec<Self>> {
        let mut found = Vec::new();
        for kind in [Webhook::Mutate, Webhook::Validate] {
            let Some(mut object) = call(api(client, kind).get_opt(name)).await? else { continue };
            let hooks: Option<_> = serde_json::from_value(object.data["webhooks"].take())?;
            let resource_version = object.metadata.resource_version;
            found.push(Self {
                kind,
                hooks: hooks.unwrap_or_default(),
                name: name.to_owned(),
                resource_version,
            });
        }
        Ok(found)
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

    /// Patches that field alone, and only if the registration is still as it was read.
    pub async fn set_ca_bundle(&self, client: &Client, pem: &str) -> Result<(), Error> {
        let bundle = ByteString(pem.into());
        let hooks: Vec<_> = self
            .hooks
            .iter()
            .map(|hook| json!({"name": hook.name, "clientConfig": {"caBundle": bundle}}))
            .collect();
        let patch = json!({"metadata": {"resourceVersion": self.resource_version}, "webhooks": hooks});
        let params = PatchParams { field_manager: Some(NAME.to_owned()), ..PatchParams::default() };
        call(api(client, self.kind).patch(&self.name, &params, &Patch::Strategic(patch))).await.map(drop)
    }
}

impl std::fmt::Display for Registration {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", resource(self.kind).kind, self.name)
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
