//! A pipeline goes on when it gets 0, so that is given only when all that could have changed it was read.

use super::{Answer, Doubt};
use crate::{
    service::Resource,
    why::{
        known::Known,
        question::{JobChoice, PodChoice, Target},
        read::Unread,
    },
};

impl Answer<'_> {
    pub(super) fn weigh_what_was_not_read(&mut self, known: &Known) {
        let sources = &known.sources;
        let lacks_events = match sources.unread.get(&Resource::Events) {
            Some(Unread::Failing) => true,
            // An account that never had this right still gets an answer for most pods.
            Some(Unread::Forbidden) => sources.has_success_that_needs_events,
            None => sources.has_dropped_events,
        };
        // A named pod is there or not, and a Job counts its pods. Nothing says how many any other group had.
        let may_have_more_pods =
            !matches!(known.plan.pods, PodChoice::Named(_)) && known.plan.jobs != JobChoice::Named;
        let has_gap =
            sources.has_gap && sources.has_records != Some(true) && !known.pods.all().all(|pod| pod.has_job);
        let is_behind = |resource| sources.unread.get(&resource) == Some(&Unread::Failing);
        let own_resource =
            sources.owner.or(known.plan.owner.as_ref().and_then(|owner| Resource::of_kind(&owner.kind)));
        let doubt = match () {
            _ if sources.has_damaged_input => Doubt::DamagedInput,
            _ if self.pods.is_empty() && self.jobs.is_empty() && self.findings.is_empty() => {
                Doubt::NothingFound
            }
            _ if sources.is_incomplete || (is_behind(Resource::Jobs) && !self.jobs.is_empty()) => {
                Doubt::Incomplete
            }
            _ if self.verdict.status != Ok(0) => return,
            _ if let Some(resource) = own_resource.filter(|resource| sources.lacks(*resource)) => {
                Doubt::OwnerNotRead(Some(resource))
            }
            // How its earlier pods ended has no bearing on a rollout.
            _ if matches!(known.question.target, Target::Workload(_)) => return,
            _ if sources.lacks(Resource::Jobs) && !self.jobs.is_empty() => {
                Doubt::OwnerNotRead(Some(Resource::Jobs))
            }
            _ if lacks_events => Doubt::Unread(Resource::Events),
            _ if may_have_more_pods && sources.lacks(Resource::PodExits) => Doubt::Unread(Resource::PodExits),
            _ if may_have_more_pods && has_gap && sources.owner.is_none() => Doubt::Gap,
            _ => return,
        };
        self.verdict = self.verdict.doubted(doubt);
    }
}
