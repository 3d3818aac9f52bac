//! Tells a person how a pod ended. It folds the same observations as the recorder, with the same
//! code, so the two agree.

mod announcer;
mod answer;
mod cluster;
mod deleters;
mod exit;
mod exit_code;
mod files;
mod filter;
mod job_answer;
mod jobs;
mod live;
mod log;
mod observations;
mod pods;
mod report;
mod scope;
mod sentence;
mod sources;
mod summary;
mod table;
mod target;
mod timeline;

pub use announcer::Announce;
pub use answer::{Answer, waiting_for};
pub use cluster::{Asked, Follow, ask_cluster, workloads_named};
pub use exit_code::{CANNOT_ANSWER, CODE_UNKNOWN, TIMED_OUT, exit_code};
pub use files::read_files;
pub use filter::{Filter, Selector, parse_cause, parse_since};
use job_answer::{JobAnswer, job_answer};
pub use log::{Log, read_log};
pub use observations::Observations;
pub use pods::Attempt;
pub use scope::Scope;
pub use summary::{summary, summary_as_json};
pub use table::line;
pub use target::{Question, Target};
