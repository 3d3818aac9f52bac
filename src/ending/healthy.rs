//! The few bytes that are kept of a healthy pod.
//!
//! A pod has run its init container, and its worker is running. A restarted kubelet then writes it as
//! Failed with no container statuses. Without these bytes, it would look like a pod that never started.

use crate::{
    api::Role,
    cause::Timeline,
    pod::{Rank, Run},
};

/// How far a pod has started, with no restart and no failure.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct HealthyStart {
    /// How many of the pod's first containers are init containers that have succeeded, or sidecars among those.
    init_exits: u16,
    /// One bit for each of the pod's first 32 containers that has been seen running.
    running: u32,
}

impl HealthyStart {
    pub fn of(timeline: &Timeline) -> Self {
        let init = timeline
            .containers
            .iter()
            .take_while(|container| matches!(container.role, Role::Init | Role::Sidecar));
        let succeeded = init.zip(1..=u16::MAX).filter(|(container, _)| {
            container.latest.rank.is_real() && container.latest.exit_code == Some(0)
        });
        let running = (timeline.containers.iter().zip(0..u32::BITS))
            .filter(|(container, _)| container.latest.rank == Rank::Running);
        Self {
            init_exits: succeeded.last().map_or(0, |(_, count)| count),
            running: running.map(|(_, place)| 1 << place).sum(),
        }
    }

    pub fn init_exits(self) -> usize {
        self.init_exits.into()
    }

    pub fn with(self, other: Self) -> Self {
        Self { init_exits: self.init_exits.max(other.init_exits), running: self.running | other.running }
    }

    pub fn add_to(self, timeline: &mut Timeline) {
        let success =
            Run { rank: Rank::Reported, exit_code: Some(0), reason: "Completed".into(), ..Run::default() };
        for (place, container) in timeline.containers.iter_mut().enumerate() {
            if container.has_run() {
                continue;
            }
            if container.role == Role::Init && place < self.init_exits() {
                container.recover(&success);
                container.may_restart = false;
            } else if place < u32::BITS as usize && self.running & (1 << place) != 0 {
                container.has_started = true;
            }
        }
    }
}
