//! The flags by which `why` and `doctor` choose a cluster, as kubectl does.

use std::path::PathBuf;

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::service::cluster;

#[derive(clap::Args)]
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
}
