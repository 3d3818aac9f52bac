//! Reads the CA from its Secret, and replaces it there when it must.

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::Api;

use crate::{
    api::{self, CA_CERTIFICATE_KEY, CA_PRIVATE_KEY_KEY},
    service::cluster::{self, call},
    webhook::tls::Authority,
};

/// The CA in the Secret, after making a new one if it is missing, damaged or due.
/// Replicas that race are decided by the API server, and the losers read the winner's CA.
pub async fn authority(api: &Api<Secret>, name: &str, lifetime: Duration) -> anyhow::Result<Authority> {
    let mut attempts = 0;
    loop {
        let found = call(api.get_opt(name)).await?;
        let why = match found.as_ref().map(parse) {
            Some(Ok(authority)) if !authority.certificate.is_due() => return Ok(authority),
            Some(Ok(_)) => "due",
            Some(Err(_)) => "damaged",
            None => "missing",
        };
        let exists = found.is_some();
        let mut secret = found.unwrap_or_else(|| empty(name));
        let kind = secret.type_.as_deref().unwrap_or("Opaque");
        ensure!(
            kind == "Opaque",
            "it is a {kind} Secret, which the guard will not overwrite; mount it and use --tls-cert"
        );

        let pair = Authority::generate(lifetime)?;
        let data = [(CA_CERTIFICATE_KEY, pair.certificate), (CA_PRIVATE_KEY_KEY, pair.key)];
        secret
            .data
            .get_or_insert_default()
            .extend(data.map(|(key, pem)| (key.to_owned(), ByteString(pem.into()))));
        let params = cluster::post_params();
        let saved = if exists {
            call(api.replace(name, &params, &secret)).await
        } else {
            call(api.create(&params, &secret)).await
        };
        match saved {
            Err(error) if error.is_conflict() && attempts < 3 => attempts += 1,
            saved => {
                let authority = parse(&saved?)?;
                tracing::info!(secret = name, previous = why, "made a new CA");
                return Ok(authority);
            }
        }
    }
}

fn parse(secret: &Secret) -> anyhow::Result<Authority> {
    let field = |key| secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |value| &value.0);
    Authority::from_pem(field(CA_CERTIFICATE_KEY), field(CA_PRIVATE_KEY_KEY))
}

fn empty(name: &str) -> Secret {
    let mut secret = Secret::default();
    secret.metadata.name = Some(name.to_owned());
    secret.metadata.labels = Some([("app.kubernetes.io/managed-by".to_owned(), api::NAME.to_owned())].into());
    secret
}
