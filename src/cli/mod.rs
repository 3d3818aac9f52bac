//! Arguments, and one file for each subcommand.

mod certs;
mod check;
mod completion;
mod doctor;
mod input;
mod kubeconfig;
mod policy;
mod record;
mod serve;
mod why;
#[cfg(unix)]
mod witness;

use std::{
    fmt::Arguments,
    io::{Write, stdout},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Args, FromArgMatches, Parser, error::ErrorKind};
use kubeconfig::KubeconfigArgs;
use policy::PolicyArgs;

use crate::{
    api::NAME,
    service::{LogFormat, start_logging, terminal},
    text::one_line,
};

/// More would only cost memory on a large node.
const MAX_THREADS: usize = 4;

#[derive(Parser)]
#[command(version, about, max_term_width = 100)]
enum Command {
    /// Run the webhook
    Serve(Box<serve::Args>),
    /// Make a CA and a certificate for the given names
    Certs(certs::Args),
    /// Show what the guard would do about reviews, watch output, audit logs or pods
    Check(check::Args),
    /// Check an installation, and prove that status writes reach the guard
    Doctor(doctor::Args),
    /// Keep a PodExit, and print a JSON line, for every pod that ends
    Record(record::Args),
    /// Say how a pod, a Job or the pods of a workload ended
    Why(why::Args),
    /// Read exits at this node's container runtime, and state those that the kubelet may lose
    #[cfg(unix)]
    Witness(witness::Args),
    /// Print a shell's completion script
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
struct LogArgs {
    /// The form of the log on standard error
    #[arg(long, env = "POD_STATUS_GUARD_LOG_FORMAT", value_name = "FORMAT", default_value = "auto")]
    log_format: LogFormat,
    /// The least severe level that is logged: error, warn or info
    #[arg(long, env = "POD_STATUS_GUARD_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

impl LogArgs {
    fn start(&self) -> impl Drop + use<> {
        start_logging(self.log_format, self.log_level)
    }
}

pub fn main() -> ExitCode {
    completion::answer_shell();
    let command = match parse() {
        Ok(command) => command,
        Err(error)
            if error.use_stderr() && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            let is_why =
                plugin_name().is_some() || std::env::args_os().skip(1).any(|argument| argument == "why");
            return fail(&usage_line(&error), if is_why { why::usage_status() } else { 2 });
        }
        Err(help) => help.exit(),
    };
    let succeed = |()| ExitCode::SUCCESS;
    let result = match command {
        Command::Serve(args) => block_on(serve::run(*args)).map(succeed),
        Command::Certs(args) => certs::run(&args).map(succeed),
        Command::Check(args) => block_on(check::run(args)),
        Command::Doctor(args) => block_on(doctor::run(args)),
        Command::Record(args) => block_on(record::run(args)).map(succeed),
        Command::Why(args) => block_on(why::run(args)),
        #[cfg(unix)]
        Command::Witness(args) => block_on_one_thread(witness::run(args)).map(succeed),
        Command::Completion { shell } => completion::print_script(shell).map(succeed),
    };
    result.unwrap_or_else(|error| fail(&format!("{error:#}"), 1))
}

/// Under a name that begins with `kubectl-`, the binary is kubectl's plugin, and nothing else.
fn plugin_name() -> Option<String> {
    let program = PathBuf::from(std::env::args_os().next()?);
    program.file_stem()?.to_str()?.strip_prefix("kubectl-").map(str::to_owned)
}

fn parse() -> Result<Command, clap::Error> {
    let Some(name) = plugin_name() else { return Command::try_parse() };
    // kubectl runs `kubectl-why_ended` for `why-ended`, and `kubectl-why-ended` for `why ended`.
    let typed = format!("kubectl {}", name.replace('-', " ").replace('_', "-"));
    let plugin = clap::Command::new(NAME).bin_name(typed).version(env!("CARGO_PKG_VERSION"));
    let plugin =
        why::Args::augment_args(plugin).about("Say how a pod, a Job or the pods of a workload ended");
    why::Args::from_arg_matches(&plugin.try_get_matches()?).map(Command::Why)
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    run_with(tokio::runtime::Builder::new_multi_thread().worker_threads(threads), command)
}

/// For a command that mostly waits. Waking one thread from another would cost it more than its work does.
#[cfg(unix)]
fn block_on_one_thread<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    run_with(&mut tokio::runtime::Builder::new_current_thread(), command)
}

fn run_with<T>(
    builder: &mut tokio::runtime::Builder,
    command: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

/// clap's message and its tips, without the usage that follows them.
fn usage_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let lines = text
        .lines()
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more information"));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).skip_while(|word| *word == "error:").collect();
    format!("{} (see --help)", words.join(" "))
}

fn fail(message: &str, code: u8) -> ExitCode {
    terminal::tell(&format!("error: {}", one_line(message, 2048)));
    ExitCode::from(code)
}

/// Unlike `println!`, this survives a closed pipe.
fn print(line: Arguments) {
    let _ = writeln!(stdout(), "{line}");
}

/// An empty environment variable names nothing.
fn non_empty(mut names: Vec<String>) -> Vec<String> {
    names.retain(|name| !name.is_empty());
    names
}
