//! `certs`: a CA and a certificate in a folder.

use std::path::PathBuf;

use rustls::pki_types::ServerName;

use crate::webhook::tls::development::{Folder, LOCAL_NAMES};

#[derive(clap::Args)]
pub struct Args {
    /// The folder for ca.crt, ca.key, tls.crt and tls.key; a CA that is there is kept
    #[arg(long, env = "POD_STATUS_GUARD_OUT", value_name = "FOLDER", default_value = "certs")]
    out: PathBuf,
    /// A name for the certificate; may be repeated
    #[arg(long, env = "POD_STATUS_GUARD_NAME", value_name = "DNS-OR-IP", value_delimiter = ',', default_values = LOCAL_NAMES, value_parser = host_name)]
    name: Vec<String>,
}

pub fn host_name(text: &str) -> Result<String, &'static str> {
    ServerName::try_from(text.strip_prefix("*.").unwrap_or(text))
        .map(|_| text.to_owned())
        .map_err(|_| "it is neither a DNS name nor an IP address")
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let folder = Folder::at(&args.out);
    folder.issue(&args.name)?;
    super::print(format_args!(
        "Made a certificate for {}.\nServe it with --tls-cert {} --tls-key {}, and put {} in caBundle.",
        args.name.join(", "),
        folder.certificate.display(),
        folder.key.display(),
        folder.ca.display(),
    ));
    Ok(())
}
