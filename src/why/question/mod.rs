//! What is asked, and the plan of what to read for it.

mod filter;
mod plan;
mod selector;
mod target;

pub use filter::{By, Filter, parse_cause, parse_since};
pub use plan::{JobChoice, Plan, PodChoice, Question};
pub use selector::Selector;
pub use target::{OwnerName, Target, WORKLOADS, is_uid};
