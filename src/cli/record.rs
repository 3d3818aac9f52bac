//! `record`: runs the recorder.

use std::{net::SocketAddr, num::NonZeroUsize, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, CustomResourceExt, api::ListParams};

use super::{LogArgs, non_empty};
use crate::{
    api::PodExit,
    recorder::{ExitLabel, Lease, Recorder, Settings},
    service::{ApiServer, Listener, Signals, admin, cluster, metrics},
};

#[derive(clap::Args)]
pub struct Args {
    /// How long a record is kept
    #[arg(long, env = "POD_STATUS_GUARD_RETENTION", value_name = "DURATION", default_value = "24h", value_parser = humantime::parse_duration)]
    retention: Duration,
    /// The most records to keep; the namespace that has most gives up its oldest, successes first
    #[arg(long, env = "POD_STATUS_GUARD_MAX_RECORDS", value_name = "COUNT", default_value = "20000")]
    max_records: NonZeroUsize,
    /// Record only this namespace; may be repeated
    #[arg(long, env = "POD_STATUS_GUARD_NAMESPACE", value_name = "NAME", value_delimiter = ',')]
    namespace: Vec<String>,
    /// Do not record this namespace; may be repeated
    #[arg(long, env = "POD_STATUS_GUARD_EXCLUDE_NAMESPACE", value_name = "NAME", value_delimiter = ',')]
    exclude_namespace: Vec<String>,
    /// Record only pods that match this label selector
    #[arg(long, env = "POD_STATUS_GUARD_SELECTOR", value_name = "SELECTOR")]
    selector: Option<String>,
    /// Leave out pods whose cause is Completed
    #[arg(long, env = "POD_STATUS_GUARD_FAILURES_ONLY")]
    failures_only: bool,
    /// Only print the JSON lines, and use no custom resource
    #[arg(long, env = "POD_STATUS_GUARD_LINES_ONLY")]
    lines_only: bool,
    /// Also print a line for every exit of every container
    #[arg(long, env = "POD_STATUS_GUARD_EVERY_EXIT")]
    every_exit: bool,
    /// Add this label to container_exits_total; may be repeated
    #[arg(long, env = "POD_STATUS_GUARD_EXIT_LABEL", value_name = "LABEL", value_delimiter = ',')]
    exit_label: Vec<ExitLabel>,
    /// The most series that --exit-label may add; further exits are counted without those labels
    #[arg(long, env = "POD_STATUS_GUARD_MAX_EXIT_SERIES", value_name = "COUNT", default_value = "2000")]
    max_exit_series: usize,
    /// Renew this Lease in the recorder's own namespace, to report a time with no recorder as a gap
    #[arg(long, env = "POD_STATUS_GUARD_LEASE", value_name = "NAME")]
    lease: Option<String>,
    /// Print the CustomResourceDefinition, and exit
    #[arg(long, env = "POD_STATUS_GUARD_PRINT_CRD")]
    print_crd: bool,
    /// Where /livez, /readyz and /metrics are served [default: nowhere]
    #[arg(long, env = "POD_STATUS_GUARD_ADMIN_LISTEN", value_name = "ADDRESS")]
    admin_listen: Option<SocketAddr>,
    #[command(flatten)]
    log: LogArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    if args.print_crd {
        super::print(format_args!("{}", serde_saphyr::to_string(&PodExit::crd())?.trim_end()));
        return Ok(());
    }
    let mut signals = Signals::catch()?;
    let listener = args.admin_listen.map(|address| Listener::bind(address, "--admin-listen")).transpose()?;
    let client = cluster::connect().await?;
    let selector = args.selector.filter(|selector| !selector.is_empty());
    if let Some(selector) = &selector
        && let Err(error) = cluster::call(
            Api::<Pod>::all(client.clone()).list(&ListParams::default().labels(selector).limit(1)),
        )
        .await
        && error.code() == Some(400)
    {
        return Err(error).context("bad --selector");
    }

    let _flush = args.log.start();
    tracing::info!(
        admin = listener.as_ref().map(|listener| listener.address.to_string()),
        version = env!("CARGO_PKG_VERSION"),
        "recording",
    );
    let namespace = client.default_namespace().to_owned();
    let api = ApiServer::new(client);
    let settings = Settings {
        retention: args.retention,
        max_records: args.max_records.get(),
        namespaces: non_empty(args.namespace),
        excluded_namespaces: args.exclude_namespace,
        selector,
        failures_only: args.failures_only,
        lines_only: args.lines_only,
        every_exit: args.every_exit,
        exit_labels: args.exit_label,
        max_exit_series: args.max_exit_series,
        lease: args.lease.map(|name| Lease { api: api.clone(), namespace, name }),
    };
    let mut registry = metrics::registry();
    let recorder = Recorder::new(api, settings, &mut registry);
    if let Some(listener) = listener {
        let readiness = recorder.readiness();
        admin::start(listener, registry, move || readiness.lock().clone());
    }
    recorder.run(signals.next()).await
}
