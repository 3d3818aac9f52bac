//! Real kubelets, with the guard installed as a user installs it. Run by `scripts/test node`.
//!
//! Each scenario runs in two namespaces of one cluster. The registrations skip the one that has
//! opted out, so that shows the fault while the other shows the cure.

mod audit;
mod breakages;
mod cgroup_v2;
mod cures;
mod debugging;
mod documented;
mod faults;
mod guest;
mod harmless;
mod interrupted;
mod lab;
mod lost_work;
mod ranks;
mod retries;
mod retries_at_random;
mod retries_in_outages;
mod soak;
mod trial;
mod upgrade;
mod why;
mod witness;
mod workload;

const GUARDED: &str = "guarded";
const BARE: &str = "bare";
const BOTH: [&str; 2] = [BARE, GUARDED];

#[track_caller]
fn assert_reproduced(fault: &str, did: bool) {
    assert!(did, "NOT REPRODUCED without the guard, so this run shows nothing: {fault}");
}
