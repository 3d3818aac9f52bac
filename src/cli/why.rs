//! `why`: how did this pod end?

use std::{
    ffi::OsString,
    io::{self, BufWriter, ErrorKind, IsTerminal, Write},
    mem::ManuallyDrop,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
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
    text::one_line,
    why::{
        self, Follow, Waited,
        answer::{Answer, CANNOT_ANSWER, CODE_UNKNOWN, Doubt, PodRow, TIMED_OUT},
        known::{Announce, Known},
        print::{self, Document, Layout, Page},
        question::{By, Filter, OwnerName, Question, Selector, Target, parse_cause, parse_since},
        read,
    },
};

/// Lines of log that a person at a terminal gets without asking.
const TERMINAL_TAIL: u16 = 10;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  why api-0                                How this pod ended, or what holds it up
  why job/train                            The Job's outcome, and the pod that failed first
  why -A --since 12h --failed --summary    What is failing now, and what failed overnight
  why deployment/web --wait --exit-code    Wait for a rollout, and fail with its cause
  why -f saved.yaml -o answer              The answer for saved objects, as JSON

Exit status: 0 if there is an answer, 1 if not. With --exit-code: the work's own code; 121 if it failed with no \
code of its own, 122 if it was interrupted, 123 if it has not ended, 125 if there is no answer. 124 if --wait times \
out, and 121 if --start-timeout does.")]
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
    #[arg(long, env = "POD_STATUS_GUARD_SINCE", value_name = "DURATION | TIME", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Only what did not succeed, or is failing
    #[arg(long, env = "POD_STATUS_GUARD_FAILED")]
    failed: bool,
    /// Only pods with this cause or detail, such as OutOfMemory; may be repeated
    #[arg(long, env = "POD_STATUS_GUARD_CAUSE", value_name = "CAUSE", value_delimiter = ',', value_parser = parse_cause)]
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
    /// Answer once the work has ended, or the rollout has
    #[arg(long, env = "POD_STATUS_GUARD_WAIT", conflicts_with_all = ["watch", "filename"])]
    wait: bool,
    /// Print each ending as it happens
    #[arg(long, short, env = "POD_STATUS_GUARD_WATCH", conflicts_with = "exit_code")]
    watch: bool,
    /// Stop waiting or watching after this long [default: never]
    #[arg(long, env = "POD_STATUS_GUARD_TIMEOUT", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Stop waiting, and exit with 121, if the work has not started after this long, or a new pod of a rollout is not ready; an owner gets as long to appear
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
    /// The whole answer, as one JSON document
    Answer,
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

    fn log_lines(&self) -> usize {
        let is_person = io::stdout().is_terminal() && self.output != Format::Answer;
        let lines = self.tail.unwrap_or(if is_person { TERMINAL_TAIL } else { 0 });
        if self.output == Format::Json || self.summary { 0 } else { lines.into() }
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
        CANNOT_ANSWER
    } else {
        2
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target = match args.target() {
        Ok(target) => target,
        Err(cause) => return Ok(super::fail(&format!("{cause} (see --help)"), usage_status())),
    };
    match inquire(&args, target).await {
        Ok(inquiry) => {
            Ok(answer(&args, inquiry).await.unwrap_or_else(|error| args.fail(&format!("{error:#}"))))
        }
        Err(error) => Ok(args.fail_to_ask(format!("{error:#}"), CANNOT_ANSWER)),
    }
}

impl Args {
    /// A script must not take a lack of an answer for the work's own exit with 1.
    fn fail(&self, message: &str) -> ExitCode {
        super::fail(message, if self.exit_code { CANNOT_ANSWER } else { 1 })
    }

    /// `-o answer` has a document even then.
    fn fail_to_ask(&self, message: String, status: u8) -> ExitCode {
        if self.output == Format::Answer {
            let _ = print_document(&mut io::stdout(), &Document::of_error(one_line(&message, 2000), status));
        }
        if status == CANNOT_ANSWER { self.fail(&message) } else { super::fail(&message, status) }
    }

    fn time_limit(&self) -> Duration {
        self.timeout.filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX)
    }
}

/// What was learned, and how the asking ended.
struct Inquiry {
    /// `None` if `--timeout` passed while files were read.
    known: Option<Known>,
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
        summary: args.summary.then(|| args.by.unwrap_or_default()),
        wants_records: args.output == Format::Json,
        shows_logs: args.log_lines() > 0,
        is_about_files: !args.filename.is_empty(),
        is_watch: args.watch,
    };
    if let Some(OwnerName { kind, .. }) = question.target.owner().filter(|owner| owner.owns_no_pods()) {
        bail!(
            "the type {kind} owns no pods, and why answers only for pods and their owners; ask about the workload, or give a selector with -l"
        );
    }
    let is_about_jobs = matches!(question.target, Target::Jobs);
    ensure!(
        !(is_about_jobs && (args.watch || args.summary)),
        "--watch and --summary are about pods, so they cannot be used with jobs"
    );
    ensure!(!(args.watch && args.output == Format::Answer), "a watch has no one answer; use -o json with it");
    if let Some(term) =
        question.selector.unknown_term.as_ref().filter(|_| is_about_jobs || question.is_about_files)
    {
        bail!(
            "bad selector: '{term}' is none of KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (VALUES) and KEY notin (VALUES)"
        );
    }
    Ok(question)
}

async fn inquire(args: &Args, target: Target) -> anyhow::Result<Inquiry> {
    let question = question(args, target)?;
    if args.filename.is_empty() {
        return ask_cluster(args, question).await;
    }
    let known = tokio::time::timeout(args.time_limit(), read_files(args, question)).await.ok().transpose()?;
    Ok(Inquiry { known, api: None, waited: Some(Waited::Done) })
}

async fn answer(args: &Args, Inquiry { mut known, api, waited }: Inquiry) -> anyhow::Result<ExitCode> {
    let now = api.as_ref().map_or_else(Timestamp::now, ApiServer::now);
    known.iter_mut().for_each(|known| known.finish(now));
    let mut known = match known {
        _ if args.watch => return Ok(ExitCode::SUCCESS),
        // The process ends with the answer, and freeing each pod by itself would only delay that.
        Some(known) => ManuallyDrop::new(known),
        None => return Ok(args.fail_to_ask("timed out while reading".to_owned(), TIMED_OUT)),
    };
    if let Some(api) = &api {
        why::ask_further(api, &mut known).await;
    }
    let mut answer = ManuallyDrop::new(Answer::of(&known));
    if let (Some(api), Some(pod), lines @ 1..) = (&api, &answer.explained, args.log_lines()) {
        answer.log = why::read_log(api, pod, lines).await;
    }
    let gave_up = match waited {
        None => Some(("timed out after", args.time_limit(), TIMED_OUT)),
        Some(Waited::WorkDidNotStart) => {
            let is_rollout = matches!(answer.question.target, Target::Workload(_));
            let what = if is_rollout {
                "a new pod has not got ready within"
            } else {
                "the work has not started within"
            };
            Some((what, args.start_timeout.unwrap_or_default(), CODE_UNKNOWN))
        }
        Some(Waited::Done) => None,
    };
    let status = gave_up.map_or(answer.verdict.status.unwrap_or(CANNOT_ANSWER), |(.., status)| status);
    match print(args, &answer, args.layout(now), status) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            return Err(error).context("cannot write the answer");
        }
        _ => {}
    }
    if let Some((what, limit, _)) = gave_up {
        let awaited = if args.wait { format!(": {}", print::awaited(&answer)) } else { String::new() };
        return Ok(super::fail(&format!("{what} {}{awaited}", format_duration(limit)), status));
    }
    match (answer.verdict.status, &answer.nothing) {
        (Err(Doubt::DamagedInput), _) => bail!(print::doubt(Doubt::DamagedInput)),
        // The filters may hide every row, and cannot change the status.
        (_, Some(nothing)) if !nothing.is_all_well => {
            let message = format!("there is {}", print::nothing(&answer.question, nothing));
            Ok(super::fail(&message, if args.exit_code { status } else { 1 }))
        }
        _ if !args.exit_code => Ok(ExitCode::SUCCESS),
        (Err(doubt), _) => bail!(print::doubt(doubt)),
        (Ok(status), _) => Ok(status.into()),
    }
}

async fn ask_cluster(args: &Args, mut question: Question) -> anyhow::Result<Inquiry> {
    let config = args.cluster.config().await?;
    if !args.all_namespaces && !matches!(question.target, Target::Node(_)) {
        question.namespace.get_or_insert(config.default_namespace.clone());
    }
    let server = config.cluster_url.to_string();
    let api = args.cluster.connect(config)?;
    let follow = match (args.wait, args.watch) {
        (true, _) => Follow::UntilWorkEnds(args.start_timeout.filter(|limit| !limit.is_zero())),
        (_, true) => Follow::Forever(announcer(args, question.filter.clone())),
        _ => Follow::No,
    };
    let (mut known, progress) = (Known::new(question), progress_of_objects());
    let waited =
        tokio::time::timeout(args.time_limit(), why::ask_cluster(&api, &mut known, follow, &progress)).await;
    Ok(Inquiry { waited: waited.ok().transpose().context(server)?, known: Some(known), api: Some(api) })
}

async fn read_files(args: &Args, question: Question) -> anyhow::Result<Known> {
    let (paths, is_watch) = (files_in(&args.filename), args.watch);
    let mut known = Known::new(question);
    known.announcer.announce = is_watch.then(|| announcer(args, known.question.filter.clone()));
    let read = move || {
        let progress = progress_of_files(&paths);
        read::read_files(paths.iter().map(|input| input.open(&progress)), &mut known, is_watch)
            .map(|()| known)
    };
    // Only a time limit needs a second thread, and the allocator is faster without one.
    if args.timeout.is_some() { tokio::task::spawn_blocking(read).await? } else { read() }
}

fn announcer(args: &Args, filter: Filter) -> Announce {
    let (format, layout) = (args.output, args.layout(Timestamp::now()));
    Box::new(move |ending: &Ending| {
        let mut out = anstream::stdout();
        let printed = match format {
            _ if !PodRow::is_ending_shown(ending, &filter) => Ok(()),
            Format::Json => out.write_all(&[&ending.json(), &b"\n"[..]].concat()),
            _ => print::line(&mut Page::new(&mut out, layout), ending),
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

fn print(args: &Args, answer: &Answer, layout: Layout, status: u8) -> io::Result<()> {
    let mut out = BufWriter::new(anstream::stdout());
    match args.output {
        Format::Answer => print_document(&mut out, &Document::of(answer, status))?,
        format
            if answer
                .nothing
                .as_ref()
                .is_some_and(|nothing| !nothing.is_all_well || format == Format::Json) => {}
        Format::Json => {
            print::write_json_lines(&mut out, answer)?.iter().for_each(|note| read::print_warning(note))
        }
        Format::Text | Format::Wide => print::write_text(&mut Page::new(&mut out, layout), answer)?,
    }
    out.flush()
}

fn print_document(out: &mut impl Write, document: &Document) -> io::Result<()> {
    serde_json::to_writer(&mut *out, document)?;
    writeln!(out)
}
