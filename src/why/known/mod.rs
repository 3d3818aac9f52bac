//! What has been read, within bounds, and which of it the question covers.

mod announcer;
pub mod audit_log;
pub mod events;
pub mod gone_pod;
pub mod job_events;
pub mod jobs;
pub mod live;
pub mod nodes;
pub mod owners;
pub mod pods;
pub mod replicas;
pub mod rollouts;
mod sink;
mod store;
pub mod workloads;

pub use announcer::Announce;
pub use store::Known;
