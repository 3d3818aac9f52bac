//! From what is known to one [`Answer`]. It has no I/O, no sentence and no width.
//!
//! The text, the JSON, the filters, `--wait` and the exit status all read that value, so they cannot disagree.

mod cron_job;
mod deleter;
mod group;
mod job;
mod node;
mod pod;
mod standing;
mod state;
mod summary;
mod suspect_node;
mod targets;
mod value;
mod workload;

pub use cron_job::{CronJobFinding, Oddity};
pub use deleter::{Deleter, Purpose};
pub use job::{JobRow, JobStanding};
pub use node::NodeFinding;
pub use pod::{Log, LogGap, Pod, PodRow};
pub use standing::{LastRun, Live, NodeTrouble, RunEnd, Standing};
pub use state::{CANNOT_ANSWER, CODE_UNKNOWN, Doubt, State, TIMED_OUT, Verdict};
pub use summary::{Group, Summary};
pub use suspect_node::{Sample, SuspectNode, suspect_node};
pub use value::{Answer, Finding, Note, Nothing, Table};
pub use workload::WorkloadFinding;
