//! The order in which a Job, its pods and their Events arrive changes neither its outcome nor the pod that explains it.

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::Timestamp;
use pod_status_guard::why::{
    answer::Answer,
    known::Known,
    question::{Question, Target},
    read::read_files,
};
use serde_json::{Value, json};
use support::story::*;

use crate::endings::{feed, tracker};

fn at(second: i64) -> String {
    Timestamp::from_second(1_767_607_200 + second).unwrap().to_string()
}

/// A finished pod, and the Event that explains it if it needs one. Its times are close, so that many tie.
fn pod_of_job(rng: &mut Rng, number: usize, codes: &[i32]) -> Vec<Value> {
    let (started, name) = (rng.choice([1, 1, 1, 60]).unwrap(), format!("train-{}-{number}", rng.u8(0..3)));
    let stopped = started + rng.choice([50, 51, 52, 54, 59, 130]).unwrap();
    let code = *rng.choice(codes).unwrap();
    let entry = (if code == 137 { exit(code).reason("OOMKilled") } else { exit(code) })
        .set("/state/terminated/startedAt", at(started))
        .set("/state/terminated/finishedAt", at(stopped));
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "train"}]);
    let pod = never().phase(if code == 0 { "Succeeded" } else { "Failed" }).app(entry).set(
        "/metadata",
        json!({"name": name, "uid": name, "namespace": "default", "creationTimestamp": at(started - 1), "ownerReferences": owner}),
    );
    let eviction = json!({
        "kind": "Event", "metadata": {"namespace": "default"}, "involvedObject": {"kind": "Pod", "name": name, "uid": name},
        "reason": "Evicted", "message": "The node was low on memory", "source": {"component": "kubelet"}, "lastTimestamp": at(stopped - 1),
    });
    match rng.u8(0..6) {
        0 => vec![pod.0, eviction],
        1 => vec![
            pod.set("/metadata/deletionTimestamp", at(stopped + 29))
                .set("/metadata/deletionGracePeriodSeconds", 30)
                .0,
        ],
        _ => vec![pod.0],
    }
}

fn job_and_pods(rng: &mut Rng) -> Vec<Value> {
    let (kind, reason) =
        if rng.bool() { ("Complete", "CompletionsReached") } else { ("Failed", "BackoffLimitExceeded") };
    let condition = json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": at(rng.choice([55, 112, 200]).unwrap())});
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train", "namespace": "default", "uid": "train"},
        "spec": {"parallelism": 3, "completions": 3, "backoffLimit": rng.u8(0..3)},
        "status": {"conditions": [condition], "succeeded": rng.u8(1..4), "failed": rng.u8(0..3)},
    });
    let codes: &[i32] = if rng.u8(0..5) == 0 { &[0] } else { &[0, 0, 1, 1, 7, 137, 139] };
    (0..rng.usize(1..7)).flat_map(|number| pod_of_job(rng, number, codes)).chain([job]).collect()
}

fn by_why(objects: &[Value]) -> Value {
    let mut known =
        Known::new(Question { target: Target::Jobs, is_about_files: true, ..Question::default() });
    // Files are read one after the other, so a pod comes before the objects of the next.
    for object in objects {
        read_files([(String::new(), Ok(object.to_string().as_bytes()))], &mut known, false).unwrap();
    }
    known.finish(Timestamp::MAX);
    let job = Answer::of(&known).jobs.remove(0);
    json!([job.outcome(), job.pod.map(|pod| &pod.name)])
}

/// What the records say, and how often the Job was counted.
fn by_recorder(objects: &[Value]) -> (Value, usize) {
    let (mut tracker, now) = (tracker(1 << 20), at(200).parse().unwrap());
    for object in objects {
        feed(&mut tracker, &(now, json!({"type": "MODIFIED", "object": object})));
    }
    let attached: Vec<_> =
        tracker.take_ended_jobs(None).iter().map(|job| tracker.attach_outcome(job, now)).collect();
    let verdict = attached[0].updates[0].ending.spec().job.as_ref().unwrap();
    (
        json!([verdict.outcome, verdict.pod]),
        attached.iter().filter(|job| job.to_count == verdict.outcome).count(),
    )
}

#[test]
fn why_and_the_recorder_give_one_answer_in_every_order() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut objects = job_and_pods(&mut rng);
        let expected = by_why(&objects);
        outcomes.insert(expected[0].to_string());
        for _ in 0..4 {
            rng.shuffle(&mut objects);
            assert_eq!(by_why(&objects), expected, "seed {seed}: {}", json!(objects));
            assert_eq!(by_recorder(&objects), (expected.clone(), 1), "seed {seed}: {}", json!(objects));
        }
    }
    assert_eq!(outcomes.len(), 5, "the Jobs must reach every outcome: {outcomes:?}");
}
