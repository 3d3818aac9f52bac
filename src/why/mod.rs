//! Tells a person how a pod ended. It folds the same observations as the recorder, with the same
//! code, so the two agree.

mod cluster;
mod exit_code;
mod files;
mod observations;
mod report;
mod sentence;
mod table;
mod target;
mod timeline;

pub use cluster::{Follow, ask_cluster};
pub use exit_code::{CANNOT_ANSWER, TIMED_OUT, exit_code};
pub use files::read_files;
pub use observations::{Attempt, Observations};
pub use report::report;
pub use table::{line, table};
pub use target::{Question, Target};
