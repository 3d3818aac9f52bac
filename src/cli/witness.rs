//! `witness`: runs the agent of one node.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use super::LogArgs;
use crate::{
    service::{ApiServer, Listener, Signals, admin, cluster, metrics},
    witness::{Settings, Witness},
};

#[derive(clap::Args)]
pub struct Args {
    /// The container runtime's socket [default: the first of the usual ones that answers]
    #[arg(long, env = "POD_STATUS_GUARD_RUNTIME_ENDPOINT", value_name = "SOCKET")]
    runtime_endpoint: Option<String>,
    /// Where the host's directories are mounted. With /host, the socket /run/a.sock is /host/run/a.sock
    #[arg(long, env = "POD_STATUS_GUARD_HOST_ROOT", value_name = "DIRECTORY", default_value = "/")]
    host_root: PathBuf,
    /// This node's name, for Events [default: the host's name]
    #[arg(long, env = "POD_STATUS_GUARD_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// Poll CRI at every interval, also on containerd and CRI-O, which otherwise show when a container exits
    #[arg(long, env = "POD_STATUS_GUARD_POLL")]
    poll: bool,
    /// How often CRI is polled
    #[arg(long, env = "POD_STATUS_GUARD_POLL_INTERVAL", value_name = "DURATION", default_value = "100ms", value_parser = humantime::parse_duration)]
    poll_interval: Duration,
    /// Where /livez, /readyz and /metrics are served [default: nowhere]
    #[arg(long, env = "POD_STATUS_GUARD_ADMIN_LISTEN", value_name = "ADDRESS")]
    admin_listen: Option<SocketAddr>,
    #[command(flatten)]
    log: LogArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    anyhow::ensure!(args.poll_interval >= Duration::from_millis(10), "--poll-interval must be at least 10ms");
    let mut signals = Signals::catch()?;
    let listener = args.admin_listen.map(|address| Listener::bind(address, "--admin-listen")).transpose()?;
    let api = ApiServer::new(cluster::connect().await?);
    let host =
        || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_lowercase();
    let settings = Settings {
        host_root: args.host_root,
        runtime_endpoint: args.runtime_endpoint.filter(|endpoint| !endpoint.is_empty()),
        node_name: args.node_name.unwrap_or_else(host),
        always_poll: args.poll,
        poll_interval: args.poll_interval,
    };

    let _flush = args.log.start();
    tracing::info!(
        admin = listener.as_ref().map(|listener| listener.address.to_string()),
        node = settings.node_name,
        version = env!("CARGO_PKG_VERSION"),
        "witnessing",
    );
    let mut registry = metrics::registry();
    let witness = Arc::new(Witness::new(api, settings, &mut registry));
    if let Some(listener) = listener {
        let witness = witness.clone();
        admin::start(listener, registry, move || witness.readiness());
    }
    witness.run(signals.next()).await;
    Ok(())
}
