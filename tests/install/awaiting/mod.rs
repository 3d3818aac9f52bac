//! Tests that spend most of their time waiting for a timeout or a schedule.
//!
//! Tests start in the order of their names. Under this name these start early, and wait while the others use the CPU.

pub mod owners;
mod rollouts;
pub mod waits;
mod workloads;
