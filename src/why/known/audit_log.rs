//! Who deleted a pod, as the API server's audit log tells.
//!
//! At the level `Metadata`, the log has the user, the verb, the pod's name and the time, but no UID. A StatefulSet's
//! pod has had its name many times, and the kubelet ends each graceful deletion with a delete of its own. So
//! a call counts only if its time fits the pod, and a kubelet's never does.

use jiff::Timestamp;

use crate::{
    cause::NAME_LIMIT,
    ending::{Ending, FairMap, Key},
    saved::{AuditEvent, Removal},
    text::printable,
    why::question::Selector,
};

/// How many calls are kept, the latest first.
const CALL_LIMIT: usize = 200_000;
/// For one name, or for one namespace's `deletecollection`s.
const CALLS_OF_ONE: usize = 1000;
/// Seconds between a call and the deletion's time in the pod, which is rounded, and may be from another API server.
const MARGIN: i64 = 1;
/// Seconds by which a node's clock may be ahead.
const CLOCK_SKEW: i64 = 10;

pub struct Call {
    pub user: String,
    pub verb: Removal,
    /// The label and field selectors of a `deletecollection`.
    selectors: Option<Box<[Selector; 2]>>,
    began: Timestamp,
    ended: Timestamp,
}

pub struct AuditLog {
    /// By the pod's name, which is empty for a `deletecollection`.
    calls: FairMap<Vec<Call>>,
    /// The time of the earliest call of any kind.
    begins_at: Option<Timestamp>,
}

impl Default for AuditLog {
    fn default() -> Self {
        Self { calls: FairMap::new(CALL_LIMIT), begins_at: None }
    }
}

impl AuditLog {
    /// Takes a call about pods that the API server carried out.
    pub fn observe(&mut self, event: &AuditEvent) {
        self.begins_at = self.begins_at.into_iter().chain(event.stage_timestamp).min();
        let Some(call) = Call::of(event) else { return };
        let object = &event.object_ref;
        let key = Key::new(&printable(&object.namespace, NAME_LIMIT), &printable(&object.name, NAME_LIMIT));
        let mut calls = self.calls.remove(&key).unwrap_or_default();
        calls.insert(calls.partition_point(|other| other.began <= call.began), call);
        calls.drain(..calls.len().saturating_sub(CALLS_OF_ONE));
        let (latest, count) = (calls.last().map_or(0, |call| call.began.as_second()), calls.len());
        self.calls.put(key, calls, (latest, 0), count);
    }

    /// The call that explains the pod's deletion.
    pub fn deleter_of(&self, ending: &Ending, exists: bool) -> Option<&Call> {
        let (spec, timeline) = (ending.spec(), ending.timeline());
        let of_name = |name| self.calls.get(&Key::new(ending.namespace(), name)).into_iter().flatten();
        let mut calls: Vec<_> =
            of_name(&spec.pod.name).chain(of_name("")).filter(|call| call.selects(ending)).collect();
        calls.retain(|call| Some(call.ended) >= spec.created_at);
        calls.sort_by_key(|call| call.began);
        let first = |test: &dyn Fn(&Call) -> bool| calls.iter().copied().find(|call| test(call));
        match timeline.deleted_at() {
            Some(deleted) => {
                // A later deletion, such as the kubelet's, can have moved the time forward.
                let earlier = first(&|call| {
                    let is_of_predecessor = spec.created_at.is_some_and(|created| call.spans(created));
                    call.began <= deleted && !is_of_predecessor
                });
                let at_that_time = first(&|call| call.spans(deleted));
                if timeline.deletion_may_be_earlier {
                    earlier.or(at_that_time)
                } else {
                    at_that_time.or(earlier)
                }
            }
            None if exists => None,
            // The pod had finished when it was deleted, so its record has no time for that.
            None => {
                let ended = spec.ended_at?.as_second();
                // In a log that begins later, the first call may be about the next pod of that name.
                let has_successor = spec.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet");
                let is_covered = self.begins_at.is_some_and(|time| time.as_second() <= ended + CLOCK_SKEW);
                first(&|call| call.ended.as_second() >= ended - CLOCK_SKEW)
                    .filter(|_| is_covered || !has_successor)
            }
        }
    }
}

impl Call {
    fn of(event: &AuditEvent) -> Option<Self> {
        let verb = event
            .removal()
            .filter(|_| !event.user().starts_with("system:node:") && !event.user().is_empty())?;
        let selector = |name| Some(Selector::from(&*printable(&event.parameter(name)?, 2048)));
        let selectors = match verb {
            // With its selectors not in the log, such a call may have been about any other pods.
            Removal::DeleteCollection => {
                Some([selector("labelSelector")?, selector("fieldSelector")?].into())
            }
            Removal::Delete | Removal::Evict => None,
        };
        let impersonator = event.impersonator().map(|user| format!(" (impersonated by {user})"));
        let user =
            printable(&format!("{}{}", event.user(), impersonator.unwrap_or_default()), 2 * NAME_LIMIT);
        let began = event.request_received_timestamp.or(event.stage_timestamp)?;
        Some(Self { user, verb, selectors, began, ended: event.stage_timestamp.unwrap_or(began) })
    }

    fn spans(&self, time: Timestamp) -> bool {
        (self.began.as_second() - MARGIN..=self.ended.as_second() + MARGIN).contains(&time.as_second())
    }

    fn selects(&self, ending: &Ending) -> bool {
        let Some([labels, fields]) = self.selectors.as_deref() else { return true };
        let spec = ending.spec();
        // A pod that was live at the time of the call had another phase than it has now.
        let was_live = spec.deletion_requested_at.is_some()
            || spec.ended_at.is_none_or(|ended| self.ended.as_second() < ended.as_second() - CLOCK_SKEW);
        let live_phase = if ending.timeline().work_has_begun() { "Running" } else { "Pending" };
        let has_fields = fields.matches(|field| match field {
            "metadata.name" => Some(&spec.pod.name),
            "metadata.namespace" => Some(ending.namespace()),
            "spec.nodeName" => Some(spec.node.as_deref().unwrap_or_default()),
            "status.phase" => Some(if was_live { live_phase } else { &spec.phase }),
            _ => None,
        });
        has_fields && labels.unknown_term.is_none() && labels.matches_record(ending.record())
    }
}
