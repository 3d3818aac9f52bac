//! `why`: how did this pod end?

use std::{
    ffi::OsString,
    io::{self, BufWriter, ErrorKind, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use clap_complete::ArgValueCompleter;
use humantime::format_duration;
use jiff::Timestamp;

use super::{
    KubeconfigArgs, completion,
    input::{files_in, progress_of_files, progress_of_objects},
};
use crate::{
    ending::Ending,
    service::{ApiServer, terminal},
    why::{
        self, Announce, Answer, By, Filter, Follow, Layout, Log, Observations, Page, Question, Scope,
        Selector, Target, Waited,
    },
};

/// Lines of log that a person at a terminal gets without asking.
const TERMINAL_TAIL: u16 = 10;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if there is an answer, 1 if not. With --exit-code: the work's own code; \
    121 if it failed with no code of its own, 122 if it was interrupted, 123 if it has not ended, 125 if there \
    is no answer. 124 if --wait times out, and 121 if --start-timeout does."
)]
pub struct Args {
    /// A pod's name or UID; any owner of pods or Jobs, such as job/NAME or jobset/NAME; node/NAME; or jobs, for a row for each Job [default: every pod]
    #[arg(value_name = "NAME | TYPE/NAME | jobs", add = ArgValueCompleter::new(completion::targets))]
    target: Option<String>,
    /// The name, if only a type came before it, as in `why job NAME`
    #[arg(value_name = "NAME", add = ArgValueCompleter::new(completion::names))]
    name: Option<String>,
    /// The namespace [default: the context's, or all for a node]
    #[arg(long, short, env = "POD_STATUS_GUARD_WHY_NAMESPACE", value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(long, short = 'A', env = "POD_STATUS_GUARD_ALL_NAMESPACES")]
    all_namespaces: bool,
    /// Only pods, or with jobs only Jobs, that match this label selector
    #[arg(long, short = 'l', env = "POD_STATUS_GUARD_WHY_SELECTOR", value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Leave out what ended before this duration ago, or before this time
    #[arg(long, env = "POD_STATUS_GUARD_SINCE", value_name = "DURATION | TIME", value_parser = why::parse_since)]
    since: Option<Timestamp>,
    /// Only pods or Jobs that did not succeed, and live ones that have had a failure
    #[arg(long, env = "POD_STATUS_GUARD_FAILED")]
    failed: bool,
    /// Only pods with this cause or detail, such as OutOfMemory; may be repeated
    #[arg(long, env = "POD_STATUS_GUARD_CAUSE", value_name = "CAUSE", value_delimiter = ',', value_parser = why::parse_cause)]
    cause: Vec<&'static str>,
    /// Print one row for each workload and cause, the worst first
    #[arg(long, env = "POD_STATUS_GUARD_SUMMARY", conflicts_with = "watch")]
    summary: bool,
    /// What --summary counts pods by [default: workload]
    #[arg(long, env = "POD_STATUS_GUARD_BY", value_name = "WHAT", requires = "summary")]
    by: Option<By>,
    /// Show this many lines of the deciding run's log [default: 10 on a terminal, and else 0]
    #[arg(long, env = "POD_STATUS_GUARD_TAIL", value_name = "LINES", value_parser = clap::value_parser!(u16).range(..=10_000))]
    tail: Option<u16>,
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
    /// Stop waiting, and exit with 121, if the work has not started after this long; a Job gets as long to appear
    #[arg(long, env = "POD_STATUS_GUARD_START_TIMEOUT", value_name = "DURATION", value_parser = humantime::parse_duration, requires = "wait")]
    start_timeout: Option<Duration>,
    /// Exit with the work's own exit code
    #[arg(long, env = "POD_STATUS_GUARD_EXIT_CODE")]
    exit_code: bool,
    /// The form of the answer
    #[arg(long, short, env = "POD_STATUS_GUARD_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: KubeconfigArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    /// Text with every column, the node, and whole times
    Wide,
    /// One PodExit a line, or with jobs one Job
    Json,
}

impl Args {
    /// kubectl takes `TYPE NAME` for `TYPE/NAME`.
    fn target(&self) -> Result<Target, String> {
        let text = match (&self.target, &self.name) {
            (None, _) => return Ok(Target::All),
            (Some(target), None) => target.clone(),
            (Some(target), Some(_)) if target.contains('/') => {
                return Err("give one TYPE/NAME, or one TYPE NAME".to_owned());
            }
            (Some(kind), Some(name)) => format!("{kind}/{name}"),
        };
        text.parse().map_err(|cause| format!("invalid value '{text}': {cause}"))
    }

    fn layout(&self, now: Timestamp) -> Layout {
        Layout { width: terminal::width_of_stdout(), is_wide: self.output == Format::Wide, now }
    }
}

/// It becomes part of a URL.
fn namespace(name: &str) -> Result<String, &'static str> {
    let is_valid =
        !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_valid.then(|| name.to_owned()).ok_or("a namespace has only lower-case letters, digits and dashes")
}

/// The status for arguments that cannot be parsed. With `--exit-code`, the usual 2 would pass for the work's own.
pub fn usage_status() -> u8 {
    let is_set = |value: OsString| !value.is_empty() && value != "false";
    let has_flag =
        std::env::args_os().any(|argument| argument.as_encoded_bytes().starts_with(b"--exit-code"));
    if has_flag || std::env::var_os("POD_STATUS_GUARD_EXIT_CODE").is_some_and(is_set) {
        why::CANNOT_ANSWER
    } else {
        2
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target = match args.target() {
        Ok(target) => target,
        Err(cause) => return Ok(super::fail(&format!("{cause} (see --help)"), usage_status())),
    };
    match answer(&args, target).await {
        // A script must not take this for the work's own exit with 1.
        Err(error) if args.exit_code => Ok(super::fail(&format!("{error:#}"), why::CANNOT_ANSWER)),
        result => result,
    }
}

/// What was learned, and how the asking ended.
struct Inquiry {
    observations: Observations,
    /// `None` for files.
    api: Option<ApiServer>,
    /// `None` if `--timeout` passed.
    waited: Option<Waited>,
}

fn question(args: &Args, target: Target) -> anyhow::Result<Question> {
    let question = Question {
        target,
        namespace: args.namespace.clone().filter(|_| !args.all_namespaces),
        selector: args.selector.clone().unwrap_or_default(),
        filter: Filter { since: args.since, is_failed_only: args.failed, causes: args.cause.clone() },
        is_about_files: !args.filename.is_empty(),
        is_watch: args.watch,
    };
    let is_about_jobs = matches!(question.target, Target::Jobs);
    ensure!(
        !(is_about_jobs && (args.watch || args.summary)),
        "--watch and --summary are about pods, so they cannot be used with jobs"
    );
    if let Some(term) =
        question.selector.unknown_term.as_ref().filter(|_| is_about_jobs || question.is_about_files)
    {
        bail!(
            "bad selector: '{term}' is none of KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (VALUES) and KEY notin (VALUES)"
        );
    }
    Ok(question)
}

async fn answer(args: &Args, target: Target) -> anyhow::Result<ExitCode> {
    let question = question(args, target)?;
    let limit = args.timeout.filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX);
    let inquiry = if args.filename.is_empty() {
        ask_cluster(args, question, limit).await?
    } else {
        match tokio::time::timeout(limit, read_files(args, question)).await {
            Ok(observations) => {
                Inquiry { observations: observations?, api: None, waited: Some(Waited::Done) }
            }
            Err(_) if args.watch => return Ok(ExitCode::SUCCESS),
            Err(_) => return Ok(super::fail("timed out while reading", why::TIMED_OUT)),
        }
    };
    let Inquiry { mut observations, api, waited } = inquiry;
    observations.finish();
    if args.watch {
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(api) = &api {
        why::ask_about_node(api, &mut observations).await;
    }
    if args.output == Format::Json && !matches!(observations.scope.question.target, Target::Jobs) {
        observations.attach_job_verdicts();
    }
    let now = api.as_ref().map_or_else(Timestamp::now, ApiServer::now);
    observations.scope.layout = args.layout(now);
    let scope = &observations.scope;
    let answer = Answer::new(scope, now);
    if let Some(answer) = &answer {
        let log = read_log(args, api.as_ref(), answer).await;
        match print(args, answer, log.as_ref()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                return Err(error).context("cannot write the answer");
            }
            _ => {}
        }
    }
    let give_up = |what: &str, limit, code| {
        let standing = if args.wait { format!(": {}", why::waiting_for(scope, now)) } else { String::new() };
        Ok(super::fail(&format!("{what} {}{standing}", format_duration(limit)), code))
    };
    match waited {
        None => give_up("timed out after", limit, why::TIMED_OUT),
        Some(Waited::WorkDidNotStart) => give_up(
            "the work has not started within",
            args.start_timeout.unwrap_or_default(),
            why::CODE_UNKNOWN,
        ),
        _ if scope.sources.has_damaged_input => {
            bail!("some of the input could not be read, and may have changed the answer")
        }
        _ if answer.is_none() => Err(nothing_found(scope, api.as_ref()).await),
        _ if !args.exit_code => Ok(ExitCode::SUCCESS),
        _ => Ok(ExitCode::from(why::exit_code(scope, now)?)),
    }
}

async fn ask_cluster(args: &Args, mut question: Question, limit: Duration) -> anyhow::Result<Inquiry> {
    let config = args.cluster.config().await?;
    if !args.all_namespaces && !matches!(question.target, Target::Node(_)) {
        question.namespace.get_or_insert(config.default_namespace.clone());
    }
    let server = config.cluster_url.to_string();
    let api = args.cluster.connect(config)?;
    let mut observations = Observations::new(question);
    let follow = match (args.wait, args.watch) {
        (true, _) => Follow::UntilWorkEnds(args.start_timeout.filter(|limit| !limit.is_zero())),
        (_, true) => Follow::Forever(announcer(args)),
        _ => Follow::No,
    };
    let progress = progress_of_objects();
    let waited =
        tokio::time::timeout(limit, why::ask_cluster(&api, &mut observations, follow, &progress)).await;
    Ok(Inquiry { waited: waited.ok().transpose().context(server)?, observations, api: Some(api) })
}

async fn read_files(args: &Args, question: Question) -> anyhow::Result<Observations> {
    let mut observations = Observations::new(question);
    if args.watch {
        observations.announce_with(announcer(args));
    }
    let paths = files_in(&args.filename);
    let read = move || {
        let progress = progress_of_files(&paths);
        why::read_files(paths.iter().map(|input| input.open(&progress)), &mut observations)
            .map(|()| observations)
    };
    tokio::task::spawn_blocking(read).await?
}

fn announcer(args: &Args) -> Announce {
    let (format, layout) = (args.output, args.layout(Timestamp::now()));
    Box::new(move |ending| {
        let mut out = anstream::stdout();
        let printed = match format {
            Format::Json => print_json(&mut out, ending),
            Format::Text | Format::Wide => why::line(&mut Page::new(&mut out, layout), ending),
        };
        match printed {
            Ok(()) => {}
            // Nobody reads the watch any more.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
            Err(error) => {
                super::fail(&format!("cannot write the answer: {error}"), 1);
                std::process::exit(1)
            }
        }
    })
}

/// A log can hold secrets, and the output of CI is often public.
async fn read_log(args: &Args, api: Option<&ApiServer>, answer: &Answer<'_>) -> Option<Log> {
    let lines = args.tail.unwrap_or(if io::stdout().is_terminal() { TERMINAL_TAIL } else { 0 });
    let pod =
        answer.explained.as_ref().filter(|_| lines > 0 && args.output != Format::Json && !args.summary)?;
    why::read_log(api?, pod, lines.into()).await
}

fn print(args: &Args, answer: &Answer, log: Option<&Log>) -> io::Result<()> {
    let mut out = BufWriter::new(anstream::stdout());
    match args.output {
        format if args.summary => {
            answer.write_summary(&mut out, args.by.unwrap_or_default(), format == Format::Json)?
        }
        Format::Json => answer.write_json(&mut out)?,
        Format::Text | Format::Wide => answer.write(&mut out, log)?,
    }
    out.flush()
}

fn print_json(out: &mut impl Write, ending: &Ending) -> io::Result<()> {
    out.write_all(&[&ending.json(), &b"\n"[..]].concat())
}

async fn nothing_found(scope: &Scope, api: Option<&ApiServer>) -> anyhow::Error {
    let question = &scope.question;
    if let Some(ended) = scope.earlier_run() {
        return anyhow!(
            "there is no {question}; an earlier Job of that name ended at {ended}, and a --since before then asks about it"
        );
    }
    if let Target::Pod(name) = &question.target {
        let in_cluster = match api.zip(question.namespace.as_ref()) {
            Some((api, namespace)) => why::workloads_named(api, namespace, name).await,
            None => Vec::new(),
        };
        if let Some(kind) = in_cluster.first().or(scope.sources.namesakes.first()) {
            return anyhow!("there is no {question}; did you mean `why {kind}/{name}`?");
        }
    }
    match scope.sources.has_records {
        Some(true) => anyhow!("there is no {question}, and no record of one"),
        Some(false) => {
            anyhow!(
                "there is no {question}; only the recorder can answer for a pod that is gone, and it is not installed"
            )
        }
        None => anyhow!("there is no {question}"),
    }
}
