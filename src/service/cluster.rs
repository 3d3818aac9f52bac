//! Access to the API server, for the commands and flags that ask for it.

use std::time::Duration;

use anyhow::Context;
use kube::{Client, Config, api::PostParams};

use crate::api::NAME;

/// How long the API server may take to answer.
pub const TIMEOUT: Duration = Duration::from_secs(15);

/// `KUBECONFIG` or its default, and else the pod's own service account.
pub async fn connect() -> anyhow::Result<Client> {
    client(infer_config().await?)
}

pub async fn infer_config() -> anyhow::Result<Config> {
    // This error's text already holds its sources.
    let config = Config::infer().await.map_err(|error| anyhow::anyhow!("{error}"));
    config.context("cannot find a cluster; set KUBECONFIG, or run in a pod")
}

pub fn client(mut config: Config) -> anyhow::Result<Client> {
    // kube's own retries back off for over a minute, unseen. Each caller here has its own.
    config.default_retry = false;
    // Each caller has its own deadline too, and a quiet watch may rightly outlast this one.
    config.read_timeout = None;
    Client::try_from(config).context("cannot use the cluster's credentials or its proxy")
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} ({})", .0.message, .0.code)]
    Refused(Box<kube::core::Status>),
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("cannot reach the API server: no answer within {0:?}")]
    TimedOut(Duration),
    /// The answer began, and then stopped or made no sense.
    #[error("cannot read the API server's answer: {0}")]
    Broken(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Unreachable(_) | Self::TimedOut(_) | Self::Broken(_) => None,
        }
    }

    /// Someone else created or changed the object first.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// How long the API server asks to be left alone, up to a minute.
    pub fn retry_after(&self) -> Option<Duration> {
        let Self::Refused(status) = self else { return None };
        let seconds = status.details.as_ref()?.retry_after_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.min(60).into()))
    }

    /// Whether the API server's message holds these words.
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused(status) if status.message.contains(words))
    }

    /// A watch cannot go on from its version, which is too old, or is from before a restore of etcd.
    pub fn is_expired(&self) -> bool {
        self.code() == Some(410) || self.says("Too large resource version")
    }

    /// The API server is away or overloaded. That passes, whereas a refusal may last.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Broken(_)) || matches!(self.code(), Some(429 | 502 | 503))
    }

    /// RBAC refused the call. Quotas and admission policies answer 403 too.
    pub fn lacks_right(&self) -> bool {
        self.code() == Some(403) && self.says("cannot") && self.says("in API group")
    }

    pub(super) fn broken(cause: impl Into<anyhow::Error>) -> Self {
        Self::Broken(cause.into().root_cause().to_string())
    }
}

/// Gives a call a deadline, which kube's client does not.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    call_within(TIMEOUT, request).await
}

pub(super) async fn call_within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    match tokio::time::timeout(limit, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(Error::Refused(status)),
        Ok(Err(error)) => Err(Error::Unreachable(anyhow::Error::from(error).root_cause().to_string())),
        Err(_) => Err(Error::TimedOut(limit)),
    }
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(NAME.to_owned()), dry_run: false }
}
