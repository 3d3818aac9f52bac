//! The flags by which `why` and `doctor` choose a cluster, as kubectl does.

use std::path::PathBuf;

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::service::{ApiServer, cluster};

#[derive(Clone, clap::Args)]
pub struct KubeconfigArgs {
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, env = "POD_STATUS_GUARD_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig to use [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, env = "POD_STATUS_GUARD_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl KubeconfigArgs {
    pub async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let kubeconfig = match (&self.kubeconfig, &self.context) {
            (None, None) => return cluster::infer_config().await,
            (Some(path), _) => Kubeconfig::read_from(path),
            (None, Some(_)) => Kubeconfig::read(),
        };
        // These errors' texts already hold their sources.
        let config = async { Config::from_custom_kubeconfig(kubeconfig?, &options).await }.await;
        config.map_err(|error| anyhow::anyhow!("cannot use the kubeconfig: {error}"))
    }

    /// A client that reads the kubeconfig again, and runs its credential plugin again, after a 401.
    pub fn connect(&self, config: Config) -> anyhow::Result<ApiServer> {
        let client = cluster::client(config.clone())?;
        let args = self.clone();
        Ok(ApiServer::renewing(client, Box::new(move || Box::pin(args.clone().renewed(config.clone())))))
    }

    async fn renewed(self, first: Config) -> Option<Client> {
        // Someone may have switched the kubeconfig to another cluster in the meantime.
        let config = self.config().await.ok().filter(|config| config.cluster_url == first.cluster_url);
        // This blocks for as long as the credential plugin runs.
        tokio::task::spawn_blocking(|| cluster::client(config.unwrap_or(first))).await.ok()?.ok()
    }
}
