//! `why`, with no cluster. `tables`, `proofs`, `health` and `properties` go from objects to the answer in this process. The others
//! run the binary, and read its sentences.

mod build;
mod deleters;
mod document;
mod files;
mod groups;
mod health;
mod incidents;
#[allow(dead_code)]
#[path = "../binary/mock.rs"]
mod mock;
#[allow(dead_code)]
#[path = "../binary/mock_cluster.rs"]
mod mock_cluster;
mod morning;
mod pods;
mod proofs;
mod properties;
mod questions;
mod tables;
#[cfg(unix)]
mod terminal;

const BINARY: &str = support::binary!();

fn why(input: &str, args: &[&str]) -> (i32, String) {
    support::files::why(BINARY, input, args)
}
