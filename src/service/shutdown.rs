//! SIGTERM and Ctrl-C, and a stop that drops no call.

use std::time::Duration;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC, CtrlClose, ctrl_c, ctrl_close};
use tokio_util::sync::CancellationToken;

/// The two stages of a graceful stop.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Readiness fails, and every answer closes its connection, while the endpoints catch up.
    pub leaving: CancellationToken,
    /// No more connections are accepted, and the open ones drain.
    pub closing: CancellationToken,
}

impl Shutdown {
    pub async fn on(self, mut signals: Signals, delay: Duration) {
        let stop = signals.next().await;
        self.leaving.cancel();
        if stop == Stop::Terminate {
            tracing::info!(delay = %humantime::format_duration(delay), "shutting down");
            let _ = tokio::time::timeout(delay, signals.next()).await;
        }
        self.closing.cancel();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Terminate,
    /// Ctrl-C, from a person who does not want to wait.
    Interrupt,
}

#[cfg(windows)]
pub struct Signals {
    terminate: CtrlClose,
    interrupt: CtrlC,
}

#[cfg(unix)]
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    #[cfg(windows)]
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self { terminate: ctrl_close()?, interrupt: ctrl_c()? })
    }

    #[cfg(unix)]
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.terminate.recv() => Stop::Terminate,
            _ = self.interrupt.recv() => Stop::Interrupt,
        }
    }
}
