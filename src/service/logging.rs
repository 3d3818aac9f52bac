//! The log, as text for a person or as JSON for a collector.

use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// Text on a terminal, JSON otherwise
    Auto,
    Text,
    Json,
}

/// Logs to standard error from a thread of its own, so that a full pipe delays no review.
/// Dropping the guard flushes. `RUST_LOG` overrides `level`, and reaches the libraries too.
pub fn start_logging(format: LogFormat, level: Level) -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(4096).finish(stderr());
    let on_terminal = stderr().is_terminal();
    let layer = fmt::layer().with_writer(writer).with_target(false);
    let layer = if format == LogFormat::Text || (format == LogFormat::Auto && on_terminal) {
        layer.with_ansi(on_terminal && std::env::var_os("NO_COLOR").is_none()).boxed()
    } else {
        layer.json().flatten_event(true).boxed()
    };
    // Libraries log every failed call, which the callers here already report once.
    let own_lines = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let asked =
        std::env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty()).map(|filter| filter.parse());
    let complaint = asked.as_ref().and_then(|parsed| parsed.as_ref().err()).map(ToString::to_string);
    let filter = asked.and_then(Result::ok).unwrap_or(own_lines);
    tracing_subscriber::registry().with(layer.with_filter(filter)).init();
    if let Some(error) = complaint {
        tracing::warn!(%error, "RUST_LOG is ignored; write it as LEVEL or TARGET=LEVEL, with commas between");
    }
    guard
}
