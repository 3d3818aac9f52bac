//! `serve`: runs the webhook.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use humantime::parse_duration;

use super::{LogArgs, PolicyArgs, certs::host_name};
use crate::{
    api,
    policy::Webhook,
    service::{Listener, Server, Shutdown, Signals, admin, cluster, metrics},
    webhook::{
        self, Callers, Events, Metrics, Registered, Reporter, TlsHandshake,
        tls::{ServerTls, development, files, managed},
    },
};

/// Each can hold about 60 KiB of buffers, and the chart allows 128 MiB.
const MAX_CONNECTIONS: usize = 1024;
const DEVELOPMENT_FOLDER: &str = "certs";
const SAMPLE_PATH: &str = "examples/failed-to-running.json";
const SAMPLE: &str = include_str!("../../examples/failed-to-running.json");

#[derive(clap::Args)]
pub struct Args {
    /// Where /mutate and /validate are served, over TLS
    #[arg(long, env = "POD_STATUS_GUARD_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:9443")]
    listen: SocketAddr,
    /// Where /livez, /readyz and /metrics are served, in plain HTTP
    #[arg(
        long,
        env = "POD_STATUS_GUARD_ADMIN_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9090"
    )]
    admin_listen: SocketAddr,
    /// Create Events on pods for repairs, denials and notes
    #[arg(long, env = "POD_STATUS_GUARD_EVENTS")]
    events: bool,
    /// How long to keep answering after SIGTERM, while the Service's endpoints catch up
    #[arg(long, env = "POD_STATUS_GUARD_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    shutdown_delay: Duration,
    #[command(flatten)]
    log: LogArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    tls: TlsArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates (with none of these, a development CA in ./certs)")]
struct TlsArgs {
    /// A PEM certificate chain, reloaded when it changes
    #[arg(long, env = "POD_STATUS_GUARD_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key: PKCS#8, SEC1 or RSA
    #[arg(long, env = "POD_STATUS_GUARD_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Keep a CA in this Secret, sign the served certificate with it, and keep caBundle right
    #[arg(long, env = "POD_STATUS_GUARD_TLS_SECRET", value_name = "NAME", conflicts_with_all = ["tls_cert", "tls_key"])]
    tls_secret: Option<String>,
    /// The Secret's namespace [default: the pod's own, or the kubeconfig's]
    #[arg(long, env = "POD_STATUS_GUARD_TLS_SECRET_NAMESPACE", value_name = "NAME", requires = "tls_secret")]
    tls_secret_namespace: Option<String>,
    /// A name for the certificate, beside those that the registrations call; may be repeated
    #[arg(long, env = "POD_STATUS_GUARD_TLS_NAME", value_name = "DNS-OR-IP", value_delimiter = ',', value_parser = host_name, requires = "tls_secret")]
    tls_name: Vec<String>,
    /// The name of the webhook configurations whose caBundle and secret path --tls-secret keeps
    #[arg(long, env = "POD_STATUS_GUARD_REGISTRATION", value_name = "NAME", default_value = api::NAME)]
    registration: String,
    /// The webhooks whose registration --tls-secret reports if it is missing
    #[arg(
        long,
        env = "POD_STATUS_GUARD_WEBHOOK",
        value_name = "NAME",
        value_enum,
        value_delimiter = ',',
        default_value = "mutate,validate"
    )]
    webhook: Vec<Webhook>,
    /// How long a CA from --tls-secret lasts; it is replaced after two thirds of that
    #[arg(long, env = "POD_STATUS_GUARD_CA_LIFETIME", value_name = "DURATION", default_value = "5y", value_parser = lifetime)]
    ca_lifetime: Duration,
    /// The same for each replica's certificate
    #[arg(long, env = "POD_STATUS_GUARD_LEAF_LIFETIME", value_name = "DURATION", default_value = "30d", value_parser = lifetime)]
    leaf_lifetime: Duration,
    /// Admit only clients with a certificate from a CA in this PEM file
    #[arg(long, env = "POD_STATUS_GUARD_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let lifetime = parse_duration(text)?;
    let allowed = Duration::from_secs(3)..=Duration::from_hours(100 * 366 * 24);
    anyhow::ensure!(allowed.contains(&lifetime), "it must be between 3s and 100y");
    Ok(lifetime)
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let signals = Signals::catch()?;
    let listener = Listener::bind(args.listen, "--listen")?;
    let admin_listener = Listener::bind(args.admin_listen, "--admin-listen")?;
    let policy = args.policy.into_policy();
    let mut registry = metrics::registry();
    let metrics = Metrics::new(&mut registry, &policy);
    let events = if args.events { Some(Events::start(cluster::connect().await?, &metrics)) } else { None };
    let tls = Arc::new(ServerTls::new(&mut registry));
    let callers = Arc::new(Callers::default());
    let registered = Registered::new(&mut registry, &args.tls.webhook);
    let source = args.tls.start(&tls).await?;

    // From here on nothing fails, so a failed start has printed its one line and no log.
    let _flush = args.log.start();
    tracing::info!(
        listen = %listener.address,
        admin = %admin_listener.address,
        mode = %policy.effective_mode(policy.mode),
        limits = policy.limits(),
        version = env!("CARGO_PKG_VERSION"),
        "serving",
    );
    match source {
        Source::Files => {}
        Source::Secret(client, settings) => {
            tokio::spawn(managed::run(client, settings, tls.clone(), callers.clone(), registered));
        }
        Source::Development { ca, sample } => print_curl_line(listener.address, &ca, &sample),
    }
    let shutdown = Shutdown::default();
    tokio::spawn(shutdown.clone().on(signals, args.shutdown_delay));
    admin::start(admin_listener, registry, {
        let tls = tls.clone();
        let leaving = shutdown.leaving.clone();
        move || {
            let no_certificate = tls.config().is_none().then_some("no certificate yet; see the log");
            let reason = leaving.is_cancelled().then_some("shutting down").or(no_certificate);
            reason.map_or(admin::Readiness::Ready, |reason| admin::Readiness::Unready(reason.to_owned()))
        }
    });
    let server = Server {
        handshake: TlsHandshake::new(tls, &metrics),
        max_connections: MAX_CONNECTIONS,
        shed: metrics.connections_shed.clone(),
        routes: webhook::routes(policy, Reporter::new(metrics, events), callers),
        shutdown,
    };
    listener.serve(server).await;
    Ok(())
}

enum Source {
    Files,
    Secret(kube::Client, managed::Settings),
    Development { ca: PathBuf, sample: PathBuf },
}

impl TlsArgs {
    async fn start(self, tls: &Arc<ServerTls>) -> anyhow::Result<Source> {
        if let Some(path) = self.client_ca {
            files::follow_client_ca(tls, path)?;
        }
        if let Some((certificate, key)) = self.tls_cert.zip(self.tls_key) {
            files::follow_identity(tls, certificate, key)?;
            return Ok(Source::Files);
        }
        let Some(secret) = self.tls_secret else {
            return start_development(tls)
                .context("no --tls-cert or --tls-secret was given, and ./certs is unusable");
        };
        let client = cluster::connect().await?;
        let settings = managed::Settings {
            secret,
            namespace: self.tls_secret_namespace.unwrap_or_else(|| client.default_namespace().to_owned()),
            registration: self.registration,
            names: self.tls_name,
            ca_lifetime: self.ca_lifetime,
            leaf_lifetime: self.leaf_lifetime,
        };
        Ok(Source::Secret(client, settings))
    }
}

fn start_development(tls: &Arc<ServerTls>) -> anyhow::Result<Source> {
    let folder = development::Folder::at(Path::new(DEVELOPMENT_FOLDER));
    if !folder.has_current_certificate() {
        folder.issue(&development::LOCAL_NAMES.map(str::to_owned))?;
    }
    files::follow_identity(tls, folder.certificate, folder.key)?;
    let mut sample = PathBuf::from(SAMPLE_PATH);
    // An installed binary runs far from the repository.
    if !sample.exists() {
        sample = Path::new(DEVELOPMENT_FOLDER).join("sample-review.json");
        std::fs::write(&sample, SAMPLE).with_context(|| format!("cannot write {}", sample.display()))?;
    }
    Ok(Source::Development { ca: folder.ca, sample })
}

fn print_curl_line(mut address: SocketAddr, ca: &Path, sample: &Path) {
    if address.ip().is_unspecified() {
        address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    super::print(format_args!(
        "Serving with a development certificate. To see a repair, run this in the same folder:\n\n\
         curl --cacert {} -H 'Content-Type: application/json' --data-binary @{} https://{address}/mutate\n",
        ca.display(),
        sample.display(),
    ));
}
