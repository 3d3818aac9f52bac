//! `check`: what would the guard have done?

use std::{
    io::{self, ErrorKind, IsTerminal},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::{
    PolicyArgs,
    input::{Input, files_in, progress_of_files},
};
use crate::{
    check::{Checker, Format, Place},
    saved,
    service::Signals,
};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 clean, 1 something to repair, 2 input that could not be read or judged."
)]
pub struct Args {
    /// Files or directories to read, in any order; with none, or with -, standard input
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
    let files = files_in(&args.files);
    let is_live = matches!(&files[..], [only] if !only.path.is_file());
    let checker = Arc::new(Mutex::new(Checker::new(args.policy.into_policy(), args.output, is_live)));
    let reading = tokio::task::spawn_blocking({
        let checker = checker.clone();
        move || {
            let progress = progress_of_files(&files);
            files.iter().try_for_each(|input| check_file(&checker, input, &progress))
        }
    });
    // A live watch ends with Ctrl-C, and deserves its summary too.
    tokio::select! {
        done = reading => drop(done?),
        _ = signals.next() => {}
    }
    let mut checker = checker.lock();
    let finished = checker.finish();
    let summary = &checker.output().summary;
    let code = match finished {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            return Ok(super::fail(&format!("cannot write the report: {error}"), 2));
        }
        _ if summary.unreadable > 0 => 2,
        _ if summary.to_repair > 0 => 1,
        // What could not be judged is not known to be clean.
        _ if summary.unjudged > 0 => 2,
        _ => 0,
    };
    Ok(ExitCode::from(code))
}

/// Fails only when nobody reads the output any more.
fn check_file(checker: &Mutex<Checker>, input: &Input, progress: &ProgressBar) -> io::Result<()> {
    let (file, reader) = input.open(progress);
    let place = Place { order: 0, file, line: None };
    let mut is_empty = true;
    let checked = reader.and_then(|reader| {
        saved::read(reader, |entry| {
            is_empty = false;
            checker.lock().take(&place.file, entry, input.is_in_folder)
        })
    });
    match checked {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            checker.lock().output().error(&place, &error.to_string())
        }
        Ok(()) if is_empty => checker.lock().output().error(&place, "there is nothing in it to check"),
        checked => checked,
    }
}
