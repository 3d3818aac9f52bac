//! What a write means for the pod as a whole.

use super::{Rule, RuleSet, Settings};
use crate::pod::{Metadata, Phase, Restarts, Sent, Spec, Status, StoredPod};

pub struct Write<'a> {
    pub spec: &'a Spec<'a>,
    pub stored: &'a Status<'a>,
    pub incoming: &'a Status<'a>,
    pub incoming_metadata: &'a Metadata<'a>,
    pub enforced: RuleSet,
    pub namespace_opts_in: bool,
    /// The stored phase is Succeeded or Failed.
    pub finished: bool,
    /// This write first makes it so.
    pub finishing: bool,
    pub deleting: bool,
    pub restarts: Restarts,
}

impl<'a> Write<'a> {
    pub fn new(pod: &'a StoredPod, sent: Sent<'a>, settings: Settings) -> Self {
        let incoming = sent.status;
        let finished = pod.status.is_finished();
        Self {
            spec: &pod.spec,
            stored: &pod.status,
            incoming,
            incoming_metadata: sent.metadata,
            enforced: settings.enforced,
            namespace_opts_in: settings.namespace_opts_in,
            finished,
            finishing: !finished && incoming.is_finished(),
            deleting: pod.metadata.is_deleting(),
            restarts: pod.spec.restarts(),
        }
    }

    pub fn ending(&self) -> bool {
        self.finished || self.finishing || self.deleting
    }

    /// The guard failed this pod as interrupted, and the kubelet still sends what it believes. That is
    /// no fault of the kubelet's, so `interruption-failed` answers for it, and no violation does.
    pub fn undoes_failure_by_guard(&self) -> bool {
        let Self { stored, incoming, .. } = self;
        stored.was_failed_by_guard()
            && self.enforced.contains(Rule::InterruptionFailed)
            && incoming.is_finished()
            && (incoming.phase != stored.phase
                || incoming.reason != stored.reason
                || incoming.message != stored.message)
    }

    /// The rule that this write's phase breaks.
    pub fn phase_violation(&self) -> Option<Rule> {
        if !self.finished || self.incoming.phase == self.stored.phase || self.undoes_failure_by_guard() {
            None
        } else if self.incoming.is_finished() {
            Some(Rule::PhaseFlipped)
        } else {
            Some(Rule::PhaseReverted)
        }
    }

    /// The phase by which the containers' entries are judged.
    pub fn resulting_phase(&self) -> Option<Phase> {
        match self.phase_violation() {
            // A second call for one write must judge them as the first did, which then failed the pod.
            _ if self.finishing && self.incoming.was_failed_by_guard() => Some(Phase::Succeeded),
            _ if self.undoes_failure_by_guard() => self.stored.phase,
            Some(rule) if self.enforced.contains(rule) => self.stored.phase,
            _ => self.incoming.phase,
        }
    }
}
