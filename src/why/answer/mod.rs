//! From what is known to one [`Answer`]. It has no I/O, no sentence and no width.
//!
//! The text, the JSON, the filters, `--wait` and the exit status all read that value, so they cannot disagree.

mod cron_job;
mod deleter;
mod doubts;
mod evidence;
mod finding;
mod group;
mod job;
mod job_conclusion;
mod looping;
mod node;
mod others;
mod owner;
mod pod;
mod rows;
mod standing;
mod state;
mod summary;
mod suspect_node;
mod targets;
mod value;
mod workload;

pub use cron_job::{CronJobFinding, Oddity};
pub use deleter::{Deleter, Purpose};
pub use evidence::{Evidence, Subject, run_that_node_may_explain};
pub use finding::Finding;
pub use job::{JobRow, JobStanding};
pub use node::NodeFinding;
pub use owner::OwnerFinding;
pub use pod::{Log, LogGap, Pod, PodRow};
pub use standing::{LastRun, Live, NodeTrouble, RunEnd, Standing, may_wait_for_claim};
pub use state::{CANNOT_ANSWER, CODE_UNKNOWN, Doubt, State, TIMED_OUT, Verdict};
pub use summary::{Group, Summary};
pub use suspect_node::{Sample, SuspectNode, suspect_node};
pub use value::{Answer, EventList, Note, Nothing, Table};
pub use workload::WorkloadFinding;

/// What `print` needs of the folders before this one, which it may not use.
pub use super::{
    known::{
        gone_pod::GonePod,
        replicas::{Replicas, Rollout},
    },
    read::Suggestion,
};
