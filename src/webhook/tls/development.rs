//! A CA and a certificate in a folder, for trying the guard out.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;

use super::{Authority, Certificate, PemPair};

pub const LOCAL_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const YEAR: Duration = Duration::from_hours(365 * 24);

pub struct Folder {
    pub ca: PathBuf,
    ca_key: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Folder {
    pub fn at(path: &Path) -> Self {
        let [ca, ca_key, certificate, key] =
            ["ca.crt", "ca.key", "tls.crt", "tls.key"].map(|name| path.join(name));
        Self { ca, ca_key, certificate, key }
    }

    pub fn has_current_certificate(&self) -> bool {
        let chain = fs::read(&self.certificate).ok().and_then(|pem| Certificate::all_in(&pem).ok());
        chain.is_some_and(|chain| {
            chain.iter().all(|certificate| certificate.not_after > jiff::Timestamp::now())
        })
    }

    /// Keeps a CA that is already there, since clients may trust it.
    pub fn issue(&self, names: &[String]) -> anyhow::Result<()> {
        if !self.ca.exists() && !self.ca_key.exists() {
            save(&Authority::generate(10 * YEAR)?, &self.ca, &self.ca_key)?;
        }
        let authority = self.authority().with_context(|| {
            format!(
                "cannot use the CA in {} and {}; move them away for a new one",
                self.ca.display(),
                self.ca_key.display()
            )
        })?;
        save(&authority.issue(names, YEAR)?, &self.certificate, &self.key)
    }

    fn authority(&self) -> anyhow::Result<Authority> {
        let authority = Authority::from_pem(&fs::read(&self.ca)?, &fs::read(&self.ca_key)?)?;
        anyhow::ensure!(authority.certificate.not_after > jiff::Timestamp::now(), "it has expired");
        Ok(authority)
    }
}

#[cfg_attr(not(unix), expect(unused_variables, reason = "only Unix has modes"))]
fn save(pair: &PemPair, certificate: &Path, key: &Path) -> anyhow::Result<()> {
    for (path, pem, mode) in [(key, &pair.key, 0o600), (certificate, &pair.certificate, 0o644)] {
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
            let draft = path.with_added_extension(std::process::id().to_string());
            let mut options = OpenOptions::new();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
            options.write(true).create_new(true).open(&draft)?.write_all(pem.as_bytes())?;
            fs::rename(draft, path)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
