use pod_status_guard::{
    policy::{Policy, Webhook},
    webhook::admission,
};
use serde_json::Value;
use support::review::Answer;

/// libFuzzer aborts on a panic before the guard's own `catch_unwind` can hide it.
pub fn ask(route: &str, review: &Value) -> Answer {
    let webhook = if route == "mutate" { Webhook::Mutate } else { Webhook::Validate };
    let answer = admission::answer(review.to_string().as_bytes(), &Policy::default(), webhook, |_, _| {});
    Answer::parse(&answer.expect("this is a review"))
}
