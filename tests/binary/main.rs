//! The real binary, with no cluster.

mod bad_input;
mod check;
mod check_logs;
mod load;
mod mock;
mod mock_cluster;
mod recorded;
mod serve;
mod sizes;
mod startup;
mod tls;

use serde_json::Value;
use support::{guard::Guard, review::review, story::*};

const BINARY: &str = support::binary!();

fn guard(args: &[&str]) -> Guard {
    Guard::start(BINARY, args)
}

/// A Failed pod, written as Running.
fn bad_write() -> Value {
    review(&never().failed(), &never())
}

fn healthy_write() -> Value {
    review(&never().app(running()), &never().failed().app(exit(3)))
}
