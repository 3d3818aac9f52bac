//! Certificates from files. They are polled, because the kubelet updates a Secret volume by
//! swapping a symlink, which a watch on the file misses.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};

use super::{Identity, ServerTls};

const POLL: Duration = Duration::from_secs(1);
const SIZE_LIMIT: u64 = 1 << 20;

pub fn follow_identity(tls: &Arc<ServerTls>, certificate: PathBuf, key: PathBuf) -> anyhow::Result<()> {
    let flags = format!("cannot use --tls-cert {} with --tls-key {}", certificate.display(), key.display());
    follow(tls, [("--tls-cert", certificate), ("--tls-key", key)], move |tls, [certificate, key]| {
        tls.serve(&Identity::from_pem(certificate, key).with_context(|| flags.clone())?);
        Ok(())
    })
}

pub fn follow_client_ca(tls: &Arc<ServerTls>, path: PathBuf) -> anyhow::Result<()> {
    let flag = format!("cannot use --client-ca {}", path.display());
    follow(tls, [("--client-ca", path)], move |tls, [pem]| tls.admit_only(pem).with_context(|| flag.clone()))
}

/// Loads the files now, and again whenever they change. Only the first load may fail the process.
fn follow<const N: usize>(
    tls: &Arc<ServerTls>,
    files: [(&'static str, PathBuf); N],
    load: impl Fn(&ServerTls, &[Vec<u8>; N]) -> anyhow::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    let mut loaded = None;
    let mut refresh = move |tls: &ServerTls| {
        let mut contents = [const { Vec::new() }; N];
        for ((flag, path), content) in files.iter().zip(&mut contents) {
            *content = read(path).with_context(|| format!("cannot read {flag} {}", path.display()))?;
        }
        if loaded.as_ref() != Some(&contents) {
            load(tls, &contents)?;
            loaded = Some(contents);
        }
        Ok(())
    };
    refresh(tls)?;
    let tls = tls.clone();
    std::thread::spawn(move || {
        let mut last_failure = None;
        loop {
            std::thread::sleep(POLL);
            tls.report(refresh(&tls), &mut last_failure);
        }
    });
    Ok(())
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut content = Vec::new();
    let size = File::open(path)?.take(SIZE_LIMIT).read_to_end(&mut content)?;
    ensure!((size as u64) < SIZE_LIMIT, "it is larger than 1 MiB");
    Ok(content)
}
