//! `doctor`: checks an installation.

use std::process::ExitCode;

use crate::{
    api,
    doctor::{self, Check},
    service::cluster,
    text::one_line,
};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if every check passes, 1 otherwise.")]
pub struct Args {
    /// The name of the webhook configurations
    #[arg(long, env = "POD_STATUS_GUARD_REGISTRATION", value_name = "NAME", default_value = api::NAME)]
    registration: String,
    /// A guarded namespace for the canary pod, which is never scheduled and always deleted
    #[arg(long, env = "POD_STATUS_GUARD_CANARY_NAMESPACE", value_name = "NAME", default_value = "default")]
    canary_namespace: String,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut healthy = true;
    let mut report = |check| {
        let line = |label: &str, text: &str| super::print(format_args!("{label:<6}{}", one_line(text, 1024)));
        match check {
            Check::Passed(what) => line("ok", &what),
            Check::Unsure(what) => line("note", &what),
            Check::Failed(what, diagnosis) => {
                healthy = false;
                line("FAIL", &what);
                line("", &format!("cause: {}", diagnosis.cause));
                line("", &format!("cure:  {}", diagnosis.cure));
            }
        }
    };
    doctor::examine(&cluster::connect().await?, &args.registration, &args.canary_namespace, &mut report)
        .await?;
    Ok(if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
