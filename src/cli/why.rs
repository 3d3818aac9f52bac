//! `why`: how did this pod end?

use std::{
    io::{self, BufWriter, ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, bail};

use super::{
    KubeconfigArgs,
    input::{files_in, open, progress_of_files, progress_of_objects},
};
use crate::{
    check::Format,
    ending::Ending,
    service::{ApiServer, cluster},
    why::{self, Follow, Observations, Question, Target},
};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if there is an answer, 1 if not. With --exit-code: the work's own code; \
    121 if it failed with no code of its own, 122 if it was interrupted, 123 if it has not ended, 125 if there \
    is no answer. 124 if --wait times out."
)]
pub struct Args {
    /// A pod, or a workload such as job/NAME, cronjob/NAME, deployment/NAME or statefulset/NAME [default: every pod]
    #[arg(value_name = "NAME | TYPE/NAME")]
    target: Option<Target>,
    /// The namespace [default: the context's]
    #[arg(long, short, env = "POD_STATUS_GUARD_WHY_NAMESPACE", value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(long, short = 'A', env = "POD_STATUS_GUARD_ALL_NAMESPACES")]
    all_namespaces: bool,
    /// Only pods that match this label selector
    #[arg(
        long,
        short = 'l',
        env = "POD_STATUS_GUARD_WHY_SELECTOR",
        value_name = "SELECTOR",
        conflicts_with = "filename"
    )]
    selector: Option<String>,
    /// Read saved pods, Events, Jobs or records, and ask no cluster; - is standard input; may be repeated
    #[arg(long, short, env = "POD_STATUS_GUARD_FILENAME", value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Answer once the work has ended
    #[arg(long, env = "POD_STATUS_GUARD_WAIT", conflicts_with_all = ["watch", "filename"])]
    wait: bool,
    /// Print each ending as it happens
    #[arg(long, short, env = "POD_STATUS_GUARD_WATCH", conflicts_with = "exit_code")]
    watch: bool,
    /// Stop waiting or watching after this long [default: never]
    #[arg(long, env = "POD_STATUS_GUARD_TIMEOUT", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Exit with the work's own exit code
    #[arg(long, env = "POD_STATUS_GUARD_EXIT_CODE")]
    exit_code: bool,
    /// The form of the answer; json is one PodExit a line
    #[arg(long, short, env = "POD_STATUS_GUARD_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: KubeconfigArgs,
}

/// It becomes part of a URL.
fn namespace(name: &str) -> Result<String, &'static str> {
    let is_valid =
        !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_valid.then(|| name.to_owned()).ok_or("a namespace has only lower-case letters, digits and dashes")
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    match answer(&args).await {
        // A script must not take this for the work's own exit with 1.
        Err(error) if args.exit_code => Ok(super::fail(&format!("{error:#}"), why::CANNOT_ANSWER)),
        result => result,
    }
}

async fn answer(args: &Args) -> anyhow::Result<ExitCode> {
    let mut question = Question {
        target: args.target.clone().unwrap_or_default(),
        namespace: args.namespace.clone().filter(|_| !args.all_namespaces),
        selector: args.selector.clone().filter(|selector| !selector.is_empty()),
    };
    let output = args.output;
    let announce = Box::new(move |ending: &Ending| {
        let mut out = anstream::stdout();
        let printed =
            if output == Format::Json { print_json(&mut out, ending) } else { why::line(&mut out, ending) };
        // Nobody reads the watch any more.
        if printed.is_err() {
            std::process::exit(0);
        }
    });
    let limit = args.timeout.filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX);
    let (mut observations, timed_out) = if args.filename.is_empty() {
        let config = args.cluster.config().await?;
        if !args.all_namespaces {
            question.namespace.get_or_insert(config.default_namespace.clone());
        }
        let server = config.cluster_url.to_string();
        let api = ApiServer::new(cluster::client(config)?);
        let mut observations = Observations::new(question);
        let follow = match (args.wait, args.watch) {
            (true, _) => Follow::UntilWorkEnds,
            (_, true) => Follow::Forever(announce),
            _ => Follow::No,
        };
        let progress = progress_of_objects();
        let asked =
            tokio::time::timeout(limit, why::ask_cluster(&api, &mut observations, follow, &progress)).await;
        let timed_out = asked.is_err();
        asked.unwrap_or(Ok(())).context(server)?;
        (observations, timed_out)
    } else {
        let mut observations = Observations::new(question);
        if args.watch {
            observations.announce_with(announce);
        }
        let paths = files_in(&args.filename);
        let read = move || {
            let progress = progress_of_files(&paths);
            why::read_files(paths.iter().map(|path| open(path, &progress)), &mut observations)
                .map(|()| observations)
        };
        match tokio::time::timeout(limit, tokio::task::spawn_blocking(read)).await {
            Ok(observations) => (observations??, false),
            Err(_) if args.watch => return Ok(ExitCode::SUCCESS),
            Err(_) => return Ok(super::fail("timed out while reading", why::TIMED_OUT)),
        }
    };
    if observations.is_partial() {
        observations.warn("there are too many pods, and some that are gone were left out".to_owned());
    }
    if args.watch {
        return Ok(ExitCode::SUCCESS);
    }
    let has_pods = match print(&observations, args) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            return Err(error).context("cannot write the answer");
        }
        printed => printed.unwrap_or(true),
    };
    if timed_out {
        return Ok(super::fail(
            &format!("timed out after {}", humantime::format_duration(limit)),
            why::TIMED_OUT,
        ));
    } else if observations.damaged > 0 {
        bail!("some of the input could not be read, and may have changed the answer");
    } else if !has_pods {
        bail!(
            "there is no {}{}",
            observations.question,
            match observations.has_records {
                Some(true) => ", and no record of one",
                Some(false) =>
                    "; only the recorder can answer for a pod that is gone, and it is not installed",
                None => "",
            }
        );
    }
    Ok(ExitCode::from(if args.exit_code { why::exit_code(&observations) } else { 0 }))
}

/// Returns whether there was any pod to tell of.
fn print(observations: &Observations, args: &Args) -> io::Result<bool> {
    let mut out = BufWriter::new(anstream::stdout());
    let mut attempts = observations.attempts();
    let Some(latest) = attempts.next_back() else { return Ok(false) };
    let is_alone = attempts.clone().next().is_none();
    let with_namespace = observations.question.namespace.is_none();
    match (args.output, &observations.question.target) {
        (Format::Json, _) => {
            attempts.chain([latest]).try_for_each(|attempt| print_json(&mut out, &attempt.ending))?
        }
        (Format::Text, Target::Pod(_)) => {
            why::report(&mut out, &latest)?;
            if !is_alone {
                write!(out, "\nOthers have had this name. ")?;
                why::table(&mut out, attempts, with_namespace)?;
            }
        }
        (Format::Text, Target::All) if is_alone && !args.filename.is_empty() => {
            why::report(&mut out, &latest)?
        }
        (Format::Text, _) => {
            why::table(&mut out, attempts.chain([latest]), with_namespace)?;
            if observations.has_records == Some(false) {
                writeln!(out, "\nPods that are gone are not shown, because the recorder is not installed.")?;
            }
        }
    }
    out.flush().map(|()| true)
}

fn print_json(out: &mut impl Write, ending: &Ending) -> io::Result<()> {
    out.write_all(&[&ending.json(), &b"\n"[..]].concat())
}
