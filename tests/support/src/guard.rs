//! The real binary, serving on loopback.

use std::process::Command;

use serde_json::Value;

use crate::{
    eventually, http,
    pki::Ca,
    process::{Process, isolated},
    review::Answer,
};

/// The product, as Cargo has built it for the calling test.
#[macro_export]
macro_rules! binary {
    () => {
        env!("CARGO_BIN_EXE_pod-status-guard")
    };
}

pub fn serve(binary: &str) -> Command {
    let mut command = isolated(binary);
    command
        .arg("serve")
        .env("POD_STATUS_GUARD_LISTEN", "127.0.0.1:0")
        .env("POD_STATUS_GUARD_ADMIN_LISTEN", "127.0.0.1:0");
    command
}

/// A running `serve` or `record`.
pub struct Guard {
    pub process: Process,
    pub address: String,
    admin: String,
    /// The PEM of the CA that signed its certificate, where the test knows it.
    pub ca: String,
    agent: ureq::Agent,
    _files: Option<tempfile::TempDir>,
}

impl Guard {
    /// With a new certificate in files.
    pub fn start(binary: &str, args: &[&str]) -> Self {
        Self::with_files(serve(binary).args(args))
    }

    pub fn with_files(command: &mut Command) -> Self {
        let (folder, ca) = (tempfile::tempdir().unwrap(), Ca::new("test"));
        let [certificate, key] = ca.issue(&["127.0.0.1"]).save(folder.path());
        let mut guard = Self::spawn(command.args(["--tls-cert", &certificate, "--tls-key", &key]), &ca.pem());
        guard._files = Some(folder);
        guard
    }

    pub fn spawn(command: &mut Command, ca: &str) -> Self {
        let mut process = Process::spawn(command);
        let mut started = None;
        eventually("the guard listens", || {
            assert_eq!(process.exit_status(), None, "{}", process.stderr());
            started = json_lines(&process.stderr()).into_iter().find(|line| line["admin"].is_string());
            started.is_some()
        });
        let [address, admin] =
            ["listen", "admin"].map(|key| started.as_ref().unwrap()[key].as_str().unwrap_or("").to_owned());
        Self { process, address, admin, ca: ca.to_owned(), agent: http::agent(ca), _files: None }
    }

    /// For a guard that several tests share.
    pub fn keep_until_tests_end(self) {
        let files = self._files.map(tempfile::TempDir::keep);
        self.process.keep_until_tests_end(files.as_deref().as_slice());
    }

    pub fn trust(&mut self, ca: &str) {
        (self.ca, self.agent) = (ca.to_owned(), http::agent(ca));
    }

    pub fn post(&self, route: &str, content_type: &str, body: &[u8]) -> (u16, String) {
        let request = self.agent.post(format!("https://{}/{route}?timeout=2s", self.address));
        http::text(request.content_type(content_type).send(body).unwrap())
    }

    pub fn ask(&self, route: &str, review: impl ToString) -> Answer {
        let (status, body) = self.post(route, "application/json", review.to_string().as_bytes());
        assert_eq!(status, 200, "{body}");
        Answer::parse(body.as_bytes())
    }

    pub fn admin(&self, route: &str) -> (u16, String) {
        http::text(self.agent.get(format!("http://{}/{route}", self.admin)).call().unwrap())
    }

    pub fn wait_until_ready(&self) {
        eventually("the guard is ready", || self.admin("readyz").0 == 200);
    }

    /// The sum of a metric's series that have all of these labels.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        sum_of(&self.admin("metrics").1, &format!("pod_status_guard_{name}"), labels)
    }

    pub fn log(&self) -> Vec<Value> {
        json_lines(&self.process.stderr())
    }

    pub fn logged(&self, message: &str) -> Vec<Value> {
        self.log().into_iter().filter(|line| line["message"] == message).collect()
    }
}

pub fn sum_of(metrics: &str, name: &str, labels: &[&str]) -> f64 {
    (metrics.lines().filter_map(|line| line.strip_prefix(name)))
        .filter(|rest| rest.starts_with([' ', '{']) && labels.iter().all(|label| rest.contains(label)))
        .map(|rest| rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .fold(0.0, |sum, value| sum + value)
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
        .collect()
}
