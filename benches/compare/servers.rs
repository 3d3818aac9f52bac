//! The three servers, started alike.

use support::{
    eventually, http,
    pki::Ca,
    process::{Process, free_port, isolated, tool},
    repository,
    review::Answer,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Floor,
    Guard,
    /// Another build of the guard, which `BASELINE` names.
    Baseline,
    Opa,
}

pub struct Server {
    pub process: Process,
    pub address: String,
    pub url: String,
    pub ca: String,
    _files: tempfile::TempDir,
}

/// The static binary that the image holds.
pub fn binary() -> String {
    repository().join("dist/pod-status-guard").display().to_string()
}

impl Server {
    /// `cores` is a list for taskset.
    pub fn start(kind: Kind, cores: &str) -> Self {
        let (files, ca) = (tempfile::tempdir().unwrap(), Ca::new("bench"));
        let [certificate, key] = ca.issue(&["127.0.0.1"]).save(files.path());
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = isolated("taskset");
        command.args(["--cpu-list", cores]);
        match kind {
            Kind::Floor => {
                command.arg(std::env::current_exe().unwrap()).args(["floor", &address, &certificate, &key])
            }
            Kind::Guard | Kind::Baseline => {
                let binary = if kind == Kind::Guard { binary() } else { std::env::var("BASELINE").unwrap() };
                (command.args([&binary, "serve", "--listen", &address, "--admin-listen=127.0.0.1:0"])).args([
                    "--tls-cert",
                    &certificate,
                    "--tls-key",
                    &key,
                ])
            }
            Kind::Opa => (command.arg(tool("opa", "opa")).args([
                "run",
                "--server",
                "--skip-version-check",
                "--log-level=error",
            ]))
            .args(["--addr", &address, "--tls-cert-file", &certificate, "--tls-private-key-file", &key])
            .arg(repository().join("benches/compare/opa.rego")),
        };
        let process = Process::spawn(&mut command);
        eventually("it listens", || http::connect(&address, &ca.pem()).is_ok());
        let url = format!("https://{address}/{}", if kind == Kind::Opa { "" } else { "mutate" });
        Self { process, address, url, ca: ca.pem(), _files: files }
    }

    pub fn ask(&self, review: &str) -> Answer {
        let response =
            http::agent(&self.ca).post(&self.url).content_type("application/json").send(review).unwrap();
        Answer::parse(http::text(response).1.as_bytes())
    }
}
