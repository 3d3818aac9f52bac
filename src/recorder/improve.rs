//! A record only gains knowledge, so states of a pod can reach it twice, or from two recorders.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::api::{Cause, Certainty, ContainerExit, PodExit, PodExitSpec};

const CORRECTION_LIMIT: usize = 100;

/// New knowledge of one pod.
#[derive(Clone, Default)]
pub struct News {
    pub observed: Option<Box<PodExit>>,
    pub eviction_event: Option<String>,
    pub pod_is_gone: bool,
}

impl News {
    pub fn add(&mut self, later: Self) {
        self.pod_is_gone |= later.pod_is_gone;
        match &mut self.observed {
            Some(observed) => drop(observed.improve(&later)),
            None => self.observed = later.observed,
        }
        self.eviction_event = self.eviction_event.take().or(later.eviction_event);
    }

    pub fn as_first_record(&self) -> Option<PodExit> {
        let mut record = self.observed.as_deref()?.clone();
        record.improve(self);
        Some(record)
    }
}

impl PodExit {
    /// Returns whether that changed anything.
    pub fn improve(&mut self, news: &News) -> bool {
        let before = self.spec.clone();
        if let Some(observed) = &news.observed {
            self.spec.absorb(&observed.spec);
        }
        fill(&mut self.spec.eviction_event, &news.eviction_event);
        self.conclude();
        self.spec != before
    }

    /// Equal for two states of a pod that say the same.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        serde_json::to_vec(&self.spec).unwrap_or_default().hash(&mut hasher);
        hasher.finish()
    }
}

impl PodExitSpec {
    /// The first finished phase holds, with its time and with whether a deletion brought it about.
    fn absorb(&mut self, later: &Self) {
        if !self.is_finished() && later.is_finished() {
            (self.phase, self.ended_at) = (later.phase.clone(), later.ended_at.clone());
            self.deletion_requested_at = later.deletion_requested_at.clone();
        }
        // A restarted kubelet turns away pods that had long finished, which is not why they ended.
        let is_turned_away_again = later.cause == Cause::Rejected && self.exit == Certainty::Real;
        if self.reason.is_none()
            && later.reason.is_some()
            && later.phase == self.phase
            && !is_turned_away_again
        {
            (self.reason, self.message) = (later.reason.clone(), later.message.clone());
        }
        let by_eviction_api = later.disruption_target.as_ref().and_then(|target| target.reason.as_deref())
            == Some("EvictionByEvictionAPI");
        if !by_eviction_api {
            fill(&mut self.disruption_target, &later.disruption_target);
        }
        fill(&mut self.eviction_event, &later.eviction_event);
        for container in &mut self.containers {
            if let Some(later) = later.containers.iter().find(|later| later.name == container.name) {
                container.absorb(later);
            }
        }
        for correction in &later.corrections {
            if !self.corrections.contains(correction) && self.corrections.len() < CORRECTION_LIMIT {
                self.corrections.push(correction.clone());
            }
        }
        self.truncated |= later.truncated;
    }
}

impl ContainerExit {
    fn absorb(&mut self, later: &Self) {
        let is_later_run = later.exit == self.exit && later.restart_count > self.restart_count;
        if later.exit > self.exit || is_later_run {
            let earlier = self.last_real_exit.take();
            *self = later.clone();
            if self.exit != Certainty::Real {
                fill(&mut self.last_real_exit, &earlier);
            }
        } else if (later.exit, later.exit_code, later.restart_count)
            == (self.exit, self.exit_code, self.restart_count)
        {
            // The runtime can learn of an OOM kill after it has reported the exit.
            if self.reason.is_none() || later.reason.as_deref() == Some("OOMKilled") {
                self.reason = later.reason.clone();
            }
            fill(&mut self.message, &later.message);
            fill(&mut self.finished_at, &later.finished_at);
            fill(&mut self.last_real_exit, &later.last_real_exit);
        }
    }
}

fn fill<T: Clone>(known: &mut Option<T>, later: &Option<T>) {
    if known.is_none() {
        known.clone_from(later);
    }
}
