//! Any bytes as a request body.
#![no_main]

mod common;

use k8s_openapi::api::core::v1::Pod;
use pod_status_guard::{
    policy::{Policy, Webhook},
    webhook::admission::{self, without_managed_fields},
};
use serde_json::Value;
use support::review::Answer;

fn drop_managed_fields(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(drop_managed_fields),
        Value::Object(fields) => {
            fields.remove("managedFields");
            fields.values_mut().for_each(drop_managed_fields);
        }
        _ => {}
    }
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let judged = std::cell::Cell::new(false);
    let answer = admission::answer(body, &Policy::default(), Webhook::Mutate, |_, decision| {
        judged.set(!decision.skipped && decision.unreadable.is_none());
    });
    let (Ok(answer), Ok(review @ Value::Object(_))) = (answer, serde_json::from_slice::<Value>(body)) else {
        return;
    };
    let mut both = [review.clone(), serde_json::from_slice(&without_managed_fields(body)).unwrap()];
    both.iter_mut().for_each(drop_managed_fields);
    assert_eq!(both[0], both[1], "trimming changed something else");

    let (answer, request) = (Answer::parse(&answer), &review["request"]);
    assert!(answer.allowed());
    if !request.is_object() {
        return;
    }
    assert_eq!(answer.0["uid"], request["uid"]);
    answer.apply(&request["object"]);

    // The other properties speak of pods that an API server could send.
    let is_pod = |pod: &Value| pod.is_object() && serde_json::from_value::<Pod>(pod.clone()).is_ok();
    if judged.get() && is_pod(&request["oldObject"]) && is_pod(&request["object"]) {
        support::properties::check(&review, common::ask);
    }
});
