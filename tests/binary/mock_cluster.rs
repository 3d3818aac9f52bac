//! The binary beside a mock API server.

use std::{process::Command, sync::Arc};

use serde_json::Value;
use support::{guard::Guard, process::isolated};
use tokio::sync::broadcast;

use crate::{
    BINARY,
    mock::{Mock, Objects},
};

/// A running mock, and commands that ask it.
pub struct Cluster {
    pub mock: Arc<Mock>,
    kubeconfig: String,
    _keep: (tokio::runtime::Runtime, tempfile::TempDir),
}

impl Cluster {
    pub fn start(mock: Mock) -> Self {
        let (runtime, folder) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let mock = Arc::new(Mock { stored: Some(broadcast::Sender::new(1 << 14)), ..mock });
        Self { kubeconfig: mock.serve(&runtime, folder.path()), mock, _keep: (runtime, folder) }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = isolated(BINARY);
        command.env("KUBECONFIG", &self.kubeconfig).args(args);
        command
    }

    pub fn recorder(&self, args: &[&str]) -> Guard {
        let recorder = Guard::spawn(self.command(&["record", "--admin-listen=127.0.0.1:0"]).args(args), "");
        recorder.wait_until_ready();
        recorder
    }
}

pub fn listed(objects: impl IntoIterator<Item = Value>) -> Objects {
    let objects: Vec<_> = objects.into_iter().collect();
    Objects(objects.len(), Arc::new(move |number| objects[number].to_string()))
}
