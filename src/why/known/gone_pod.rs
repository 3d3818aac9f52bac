//! A pod that is gone and has no record, as far as its Events tell. Those never give an exit code.

use super::events::KeptEvent;
use crate::{
    api::{Cause, Outcome, StatedReason},
    cause::{self, Effect, KnownReason},
    job::JobPod,
};

#[derive(Clone, Debug)]
pub struct GonePod {
    pub namespace: String,
    /// Its result is `Unknown` if the Events show no end.
    pub pod: JobPod,
    /// The Event that says most.
    pub said: StatedReason,
}

impl GonePod {
    /// With `may_have_failed`, trouble that the pod had by itself counts too, unless something else stopped it.
    pub fn of(namespace: &str, name: &str, events: &[&KeptEvent], may_have_failed: bool) -> Option<Self> {
        let with = |effects: &[Effect]| {
            let known = events.iter().rev().filter_map(|&event| Some((event, KnownReason::of(event)?)));
            known.filter(|(_, row)| effects.contains(&row.effect())).min_by_key(|(_, row)| row.precedence())
        };
        let is_work =
            |event: &KeptEvent| event.container.as_deref().is_none_or(|name| !cause::is_helper(name));
        let killing = events
            .iter()
            .rfind(|it| KnownReason::with_effect(it, Effect::StopsContainer).is_some() && is_work(it));
        let back_off = events.iter().rfind(|it| {
            it.reason == "BackOff" && it.message.as_ref().is_some_and(|it| it.contains("restarting"))
        });
        let other =
            events.iter().rfind(|event| KnownReason::of(event).is_none() && event.reason != "BackOff");
        // A container that was stopped had got over whatever kept it from starting.
        let blocked = with(&[Effect::BlocksContainer, Effect::BlocksPod]).filter(|_| killing.is_none());
        let (event, result, cause, detail) = match with(&[Effect::KubeletStops, Effect::AnnouncesDeletion]) {
            Some((event, row)) => (
                event,
                if row.would_recur { Outcome::Failed } else { Outcome::Interrupted },
                row.cause,
                row.detail,
            ),
            _ if may_have_failed && let Some((event, row)) = with(&[Effect::KillsContainer]).or(blocked) => {
                (event, Outcome::Failed, row.cause, row.detail)
            }
            _ if may_have_failed && let Some(event) = back_off => {
                (*event, Outcome::Failed, Cause::Error, None)
            }
            _ if let Some(killing) = killing => {
                (*other.unwrap_or(killing), Outcome::Interrupted, Cause::Deleted, None)
            }
            _ => (*other.or(events.last())?, Outcome::Unknown, Cause::Unknown, None),
        };
        let time = killing.map_or(event.latest_time(), |killing| killing.latest_time());
        let pod = JobPod {
            name: name.to_owned(),
            uid: events.iter().map(|event| &*event.uid).max().unwrap_or_default().to_owned(),
            work_has_ended: true,
            is_over: true,
            result,
            cause,
            detail,
            stopped_at: time,
            ended_at: time,
            ..JobPod::default()
        };
        Some(Self { namespace: namespace.to_owned(), pod, said: event.said.clone() })
    }
}
