//! Completion for shells. The script only calls this binary back, which can then offer the cluster's names.

use std::{ffi::OsStr, io};

use clap::{CommandFactory, FromArgMatches};
use clap_complete::{CompleteEnv, CompletionCandidate, Shell, env::Shells};

use super::{Command, KubeconfigArgs, block_on};
use crate::{api::NAME, why};

/// The script sets this to the shell's name when it calls back.
const VARIABLE: &str = "_POD_STATUS_GUARD_COMPLETE";
const TYPES: [&str; 9] =
    ["cronjob/", "daemonset/", "deployment/", "job/", "jobs", "node/", "pod/", "replicaset/", "statefulset/"];

/// Answers the script and exits, if it is the caller.
pub fn answer_shell() {
    CompleteEnv::with_factory(Command::command).var(VARIABLE).complete();
}

pub fn print_script(shell: Shell) -> anyhow::Result<()> {
    let shells = Shells::builtins();
    let completer =
        shells.completer(&shell.to_string()).ok_or_else(|| anyhow::anyhow!("{shell} is not supported"))?;
    match completer.write_registration(VARIABLE, NAME, NAME, NAME, &mut io::stdout()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// For `why`'s first argument: a type or a pod, and after `TYPE/` that type's names.
pub fn targets(typed: &OsStr) -> Vec<CompletionCandidate> {
    let offers = match typed.to_string_lossy().split_once('/') {
        Some((kind, _)) => names_in_cluster(Some(kind)).iter().map(|name| format!("{kind}/{name}")).collect(),
        None => [TYPES.map(str::to_owned).into(), names_in_cluster(Some("pod"))].concat(),
    };
    starting_with(typed, offers)
}

/// For the second argument of `why TYPE NAME`.
pub fn names(typed: &OsStr) -> Vec<CompletionCandidate> {
    starting_with(typed, names_in_cluster(None))
}

fn starting_with(typed: &OsStr, offers: Vec<String>) -> Vec<CompletionCandidate> {
    let typed = typed.to_string_lossy();
    offers.into_iter().filter(|offer| offer.starts_with(&*typed)).map(CompletionCandidate::new).collect()
}

/// From the cluster and the namespace that the command line names. With no `kind`, its first argument is that.
/// A shell has no place for an error, so any failure gives no names.
fn names_in_cluster(kind: Option<&str>) -> Vec<String> {
    let words = std::env::args_os().skip_while(|word| word != "--").skip(1);
    let line = Command::command().ignore_errors(true).try_get_matches_from(words).unwrap_or_default();
    let Some(line) = line.subcommand_matches("why").filter(|line| !line.contains_id("filename")) else {
        return Vec::new();
    };
    let Some(kind) = kind.or(line.get_one::<String>("target").map(String::as_str)) else { return Vec::new() };
    let names = block_on(async {
        let cluster = KubeconfigArgs::from_arg_matches(line)?;
        let config = cluster.config().await?;
        let namespace = line.get_one("namespace").unwrap_or(&config.default_namespace).clone();
        Ok(why::read::names_of(&cluster.connect(config)?, kind, &namespace).await)
    });
    names.unwrap_or_default()
}
