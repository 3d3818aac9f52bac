//! Access to the API server, for the commands and flags that ask for it.

use std::time::Duration;

use anyhow::Context;
use kube::{Client, Config, api::PostParams};

use crate::api::NAME;

const TIMEOUT: Duration = Duration::from_secs(15);

/// `KUBECONFIG` or its default, and else the pod's own service account.
pub async fn connect() -> anyhow::Result<Client> {
    let config = Config::infer()
        .await
        .map_err(|error| anyhow::anyhow!("{error}"))
        .context("cannot find a cluster; set KUBECONFIG, or run in a pod")?;
    Client::try_from(config).context("cannot use the cluster's credentials; check KUBECONFIG")
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} ({})", .0.message, .0.code)]
    Refused(Box<kube::core::Status>),
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Unreachable(_) => None,
        }
    }

    /// Someone else created or changed the object first.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

/// Gives a call a deadline, which kube's client does not.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(Error::Refused(status)),
        Ok(Err(error)) => Err(Error::Unreachable(anyhow::Error::from(error).root_cause().to_string())),
        Err(_) => Err(Error::Unreachable(format!("no answer within {TIMEOUT:?}"))),
    }
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(NAME.to_owned()), dry_run: false }
}

/// The start of an object's name, cut so that it is still a valid name or label value.
pub fn name_prefix(name: &str, limit: usize) -> &str {
    name[..name.floor_char_boundary(limit)].trim_end_matches(|last: char| !last.is_ascii_alphanumeric())
}
