//! `check`: what would the guard have done?

use std::{
    fs::File,
    io::{self, ErrorKind, IsTerminal},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use parking_lot::Mutex;

use super::PolicyArgs;
use crate::{
    check::{Checker, Format, Output, Place},
    service::Signals,
};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 clean, 1 something to repair, 2 unreadable input.")]
pub struct Args {
    /// Files to read, in order; with none, or with -, standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, short, env = "POD_STATUS_GUARD_OUTPUT", value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    if args.files.is_empty() {
        if io::stdin().is_terminal() {
            return Ok(super::fail("name a file to check, or pipe one in (see --help)", 2));
        }
        args.files.push("-".into());
    }
    let mut signals = Signals::catch()?;
    let output = Arc::new(Mutex::new(Output::new(args.output)));
    let mut checker = Checker::new(args.policy.into_policy(), output.clone());
    let reading = tokio::task::spawn_blocking({
        let output = output.clone();
        move || args.files.iter().try_for_each(|path| check_file(&mut checker, path, &output))
    });
    // A live watch ends with Ctrl-C, and deserves its summary too.
    tokio::select! {
        done = reading => drop(done?),
        _ = signals.next() => {}
    }
    let output = output.lock();
    let code = match output.finish() {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            return Ok(super::fail(&format!("cannot write the report: {error}"), 2));
        }
        _ if output.summary.unreadable > 0 => 2,
        _ => u8::from(output.summary.to_repair > 0),
    };
    Ok(ExitCode::from(code))
}

/// Fails only when nobody reads the output any more.
fn check_file(checker: &mut Checker, path: &std::path::Path, output: &Mutex<Output>) -> io::Result<()> {
    let is_stdin = path.as_os_str() == "-";
    let file = if is_stdin { "stdin".into() } else { path.to_string_lossy() };
    let checked = if is_stdin {
        checker.check(&file, io::stdin().lock())
    } else {
        File::open(path).and_then(|input| checker.check(&file, input))
    };
    match checked {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            output.lock().error(Place { file: &file, line: None }, &error.to_string())
        }
        checked => checked,
    }
}
