//! `record`: runs the recorder.

use std::{net::SocketAddr, num::NonZeroUsize, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, CustomResourceExt, api::ListParams};
use tokio_util::sync::CancellationToken;

use super::{LogArgs, non_empty};
use crate::{
    api::PodExit,
    recorder::{Output, Recorder, Settings},
    service::{Listener, Signals, admin, cluster, metrics},
};

#[derive(clap::Args)]
pub struct Args {
    /// How long after its pod's end a record is kept
    #[arg(long, env = "POD_STATUS_GUARD_RETENTION", value_name = "DURATION", default_value = "24h", value_parser = humantime::parse_duration)]
    retention: Duration,
    /// The most records to keep; the oldest go first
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
    let mut registry = metrics::registry();
    let output = Output::new(&mut registry);
    let caught_up = CancellationToken::new();
    if let Some(listener) = listener {
        let caught_up = caught_up.clone();
        admin::start(listener, registry, move || {
            (!caught_up.is_cancelled()).then(|| "still listing; see the log".to_owned())
        });
    }
    let settings = Settings {
        retention: args.retention,
        max_records: args.max_records.get(),
        namespaces: non_empty(args.namespace),
        excluded_namespaces: args.exclude_namespace,
        selector,
        failures_only: args.failures_only,
        lines_only: args.lines_only,
    };
    Recorder::new(client, settings, output)
        .run(caught_up, signals.next())
        .await
        .context("cannot write to standard output")
}
