//! Tells a person how a pod or a Job ended. It folds the same observations as the recorder, with the same
//! code, so the two agree.
//!
//! ```text
//! question ─▶ read ─▶ known ─▶ answer ─▶ print
//! ```
//!
//! Each folder uses only those to its left, and `print` sees nothing but the question and the answer.
//! `cluster` and `wait` drive them.

pub mod answer;
mod cluster;
pub mod known;
pub mod print;
pub mod question;
pub mod read;
mod wait;

pub use cluster::{Follow, ask_cluster, ask_further, read_log};
pub use wait::Waited;
