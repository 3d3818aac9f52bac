//! From the bytes of an AdmissionReview to the bytes of its answer, with no I/O.

mod annotation;
mod managed_fields;
mod patch;
mod response;
mod review;
mod verbatim;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use managed_fields::without_managed_fields;
pub use response::{CANARY_LIMITS, CANARY_OPT_INS, canary_greeting};
pub use review::{NotAReview, Review, StatusWrite, Subject};

use crate::policy::{Action, Mode, Policy, Verdict, Webhook};

/// What the guard makes of one review.
#[derive(Debug, Default)]
pub struct Decision<'a> {
    pub verdicts: Vec<Verdict<'a>>,
    pub patch: Option<Vec<u8>>,
    /// Why the write is allowed unchecked. The guard's own fault must not stop a node.
    pub unreadable: Option<String>,
    /// Not a status write, or one that is exempt.
    pub skipped: bool,
}

/// Answers a review, and shows `observe` what was decided.
pub fn answer(
    body: &[u8],
    policy: &Policy,
    webhook: Webhook,
    observe: impl Fn(&Review, &Decision),
) -> Result<Vec<u8>, NotAReview> {
    let respond = |review: Review| {
        let decision = decide(&review, policy, webhook);
        observe(&review, &decision);
        response::encode(&review, &decision, policy, webhook)
    };
    let decode_and_respond = || match Review::decode(&without_managed_fields(body))? {
        Review { subject: Subject::StatusWrite(write), .. }
            if policy.reads_dates(&write.stored, &write.incoming.status) =>
        {
            Review::decode(body).map(&respond)
        }
        review => Ok(respond(review)),
    };
    catch_unwind(AssertUnwindSafe(decode_and_respond))
        .unwrap_or_else(|_| Review::decode_envelope(body, "the guard panicked").map(&respond))
}

/// Judges a review that has been decoded.
pub fn decide<'a>(review: &'a Review, policy: &Policy, webhook: Webhook) -> Decision<'a> {
    let unreadable = |cause| Decision { unreadable: Some(cause), ..Decision::default() };
    match &review.subject {
        Subject::StatusWrite(write) if !policy.exempts(&write.stored, &write.writer) => {
            decide_write(write, policy, webhook).unwrap_or_else(|error| unreadable(error.to_string()))
        }
        Subject::StatusWrite(_) | Subject::Other => Decision { skipped: true, ..Decision::default() },
        Subject::Unreadable(cause) => unreadable(cause.clone()),
    }
}

fn decide_write<'a>(
    write: &'a StatusWrite,
    policy: &Policy,
    webhook: Webhook,
) -> serde_json::Result<Decision<'a>> {
    let verdicts = policy.verdicts(webhook, &write.stored, write.incoming.sent());
    let stored = &write.stored.metadata;
    let incoming = &write.incoming.metadata;
    let mut patch = None;
    if webhook == Webhook::Mutate && policy.mode_in(&stored.namespace) != Mode::Audit {
        let repaired: Vec<_> = (verdicts.iter())
            .filter(|verdict| verdict.action == Action::Repaired)
            .map(|verdict| &verdict.finding)
            .collect();
        let annotation =
            annotation::updated(&stored.annotations, &incoming.annotations, &repaired, &write.writer);
        if !repaired.is_empty() || annotation.is_some() {
            patch = Some(patch::build(write, &repaired, annotation.as_deref())?);
        }
    }
    Ok(Decision { verdicts, patch, ..Decision::default() })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use support::{
        review::{Answer, review},
        story::never,
    };

    use super::*;

    #[test]
    fn a_panic_in_the_rules_allows_the_write_with_a_warning() {
        let body = review(&never().failed(), &never()).to_string();
        for webhook in [Webhook::Mutate, Webhook::Validate] {
            let counted = Cell::new(false);
            // It runs inside the same guarded call as the rules.
            let observe = |_: &Review, decision: &Decision| {
                assert!(decision.verdicts.is_empty(), "a rule's fault");
                counted.set(decision.unreadable.is_some());
            };
            let answer =
                Answer::parse(&answer(body.as_bytes(), &Policy::default(), webhook, observe).unwrap());
            assert!(answer.allowed() && answer.patch().is_none() && counted.get());
            assert_eq!(answer.0["uid"], "review-1");
            assert!(answer.warnings()[0].ends_with("the guard panicked"), "{answer:?}");
        }
    }
}
