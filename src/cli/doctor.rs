//! `doctor`: checks an installation.

use std::process::ExitCode;

use serde_json::json;

use super::KubeconfigArgs;
use crate::{
    check::Format,
    doctor::{self, Check},
    service::cluster,
    text::one_line,
};

const TEXT_LIMIT: usize = 1024;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if every check passes, 1 otherwise.")]
pub struct Args {
    /// The name of the webhook configurations [default: pod-status-guard, or those of the only release]
    #[arg(long, env = "POD_STATUS_GUARD_REGISTRATION", value_name = "NAME")]
    registration: Option<String>,
    /// A guarded namespace for the canary pod, which is never scheduled and always deleted
    #[arg(long, env = "POD_STATUS_GUARD_CANARY_NAMESPACE", value_name = "NAME", default_value = "default")]
    canary_namespace: String,
    /// Lines of text, or a JSON object on a line for each check
    #[arg(long, short, env = "POD_STATUS_GUARD_OUTPUT", value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: KubeconfigArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = cluster::client(args.cluster.config().await?)?;
    let mut healthy = true;
    let mut report = |check: Check| {
        healthy &= !matches!(check, Check::Failed(..));
        if args.output == Format::Json { print_json(&check) } else { print_text(&check) }
    };
    doctor::examine(&client, args.registration, &args.canary_namespace, &mut report).await?;
    Ok(if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_text(check: &Check) {
    let line =
        |label: &str, text: &str| super::print(format_args!("{label:<6}{}", one_line(text, TEXT_LIMIT)));
    match check {
        Check::Passed(what) => line("ok", what),
        Check::Unsure(what) => line("note", what),
        Check::Failed(what, diagnosis) => {
            line("FAIL", what);
            line("", &format!("cause: {}", diagnosis.cause));
            line("", &format!("cure:  {}", diagnosis.cure));
        }
    }
}

fn print_json(check: &Check) {
    let line = match check {
        Check::Passed(what) => json!({"result": "ok", "message": one_line(what, TEXT_LIMIT)}),
        Check::Unsure(what) => json!({"result": "note", "message": one_line(what, TEXT_LIMIT)}),
        Check::Failed(what, diagnosis) => json!({
            "result": "fail",
            "message": one_line(what, TEXT_LIMIT),
            "cause": diagnosis.cause,
            "cure": diagnosis.cure,
        }),
    };
    super::print(format_args!("{line}"));
}
