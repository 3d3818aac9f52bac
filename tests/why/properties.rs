//! Every kind of question, asked of generated clusters. All that is printed must agree with the state.

use std::collections::BTreeSet;

use fastrand::Rng;
use itertools::Itertools;
use pod_status_guard::why::{
    answer::{Answer, State},
    print::{Document, Layout, Page, write_text},
};
use serde_json::{Value, json};
use support::{items, story::*};

use crate::build::*;

const QUESTIONS: [&str; 10] = [
    "",
    "p-0",
    "-l=team=a",
    "jobs",
    "job/j-0",
    "cronjob/nightly",
    "sts/db",
    "workflow/flow",
    "node/n1",
    "--since=100",
];

fn pod(rng: &mut Rng, name: &str, owner: Option<(&str, &str)>) -> Pod {
    let (until, code) = (rng.i64(20..200), rng.choice([0, 0, 0, 1, 42, 137]).unwrap());
    let ended = finished(name, owner, (until + rng.i64(1..100), until), code);
    let pod = match rng.u8(0..10) {
        0 => live(name, owner, ready()),
        1 => live(name, owner, unschedulable()),
        2 => live(name, owner, crash_looping(on_failure(), code)),
        3 => live(name, owner, never().phase("Pending").without("/spec/nodeName")),
        4 => deleted(ended, until + 1),
        _ => ended,
    };
    pod.label("team", if rng.bool() { "a" } else { "b" })
}

fn cluster(rng: &mut Rng) -> Vec<Value> {
    let mut objects = vec![object("Service", "web", None, json!({}), json!({}))];
    for number in 0..rng.usize(0..3) {
        let end = rng.choice([None, COMPLETE, COMPLETE, FAILED]).unwrap();
        let counts = json!({"succeeded": u8::from(end == COMPLETE), "failed": rng.u8(0..2)});
        let job = job(&format!("j-{number}"), end, counts).set("/spec/suspend", end.is_none() && rng.bool());
        let owner = rng.bool().then_some(("CronJob", "nightly"));
        objects.push(job.set("/metadata", metadata(&format!("j-{number}"), owner, 900 - number as i64)));
    }
    if rng.bool() {
        let phase = rng.choice(["Running", "Succeeded", "Failed"]);
        objects.push(object("Workflow", "flow", None, json!({}), json!({"phase": phase})));
    }
    if rng.bool() {
        let status = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": rng.u8(0..2)});
        objects.push(
            object("StatefulSet", "db", None, json!({"replicas": 1}), status).set("/metadata/generation", 1),
        );
    }
    let owners = [
        None,
        Some(("Job", "j-0")),
        Some(("Job", "j-1")),
        Some(("StatefulSet", "db")),
        Some(("Workflow", "flow")),
    ];
    for number in 0..rng.usize(0..5) {
        let owner = rng.choice(owners).unwrap();
        objects.push(pod(rng, &format!("p-{number}"), owner));
    }
    objects.into_iter().map(|object| object.0).collect()
}

/// The document, the piped text, and whether a wait would end.
fn ask(objects: &[Value], arguments: &str) -> (Value, String, bool) {
    let known = known(objects, arguments);
    let (answer, mut text) = (Answer::of(&known), anstream::StripStream::new(Vec::new()));
    if answer.nothing.is_none() {
        write_text(&mut Page::new(&mut text, Layout::default()), &answer).unwrap();
    }
    let document = json!(Document::of(&answer, answer.verdict.status.unwrap_or(125)));
    (document, String::from_utf8(text.into_inner()).unwrap(), answer.verdict.is_final)
}

/// The words with which the sentence about one pod or Job can go on, after its name.
fn verbs(state: &str) -> &'static [&'static str] {
    match state {
        "Succeeded" => &["succeeded", "recovered"],
        "Failed" => &["failed", "lost work"],
        "Interrupted" => &["was interrupted", "lost work"],
        "Unknown" => &["ended"],
        _ => &["has not ended", "failed"],
    }
}

#[test]
fn the_first_line_the_status_the_wait_and_the_filters_agree_with_the_state() {
    let mut states = BTreeSet::new();
    for (seed, question) in (0..400).cartesian_product(QUESTIONS) {
        let objects = cluster(&mut Rng::with_seed(seed));
        let (document, text, is_final) = ask(&objects, question);
        let (state, status) = (document["state"].as_str().unwrap(), document["exitStatus"].as_u64().unwrap());
        let (summary, context) =
            (document["summary"].as_str().unwrap(), format!("seed {seed}, {question}: {document}\n{text}"));
        states.insert(state.to_owned());

        assert!(text.lines().next().is_none_or(|first| first == summary), "{context}");
        if ["p-0", "job/j-0"].contains(&question) && !text.is_empty() {
            let predicate = summary.splitn(3, ' ').last().unwrap();
            assert!(verbs(state).iter().any(|verb| predicate.starts_with(verb)), "{context}");
        }
        let is_workload = question == "sts/db";
        let agrees = match state {
            "Succeeded" => status == 0 && is_final,
            "Failed" => ![0, 122, 123, 125].contains(&status),
            "Interrupted" => status == 122,
            "Unknown" => [121, 125].contains(&status),
            "Healthy" if is_workload && is_final => status == 0,
            "Failing" if is_workload => ![0, 125].contains(&status),
            _ => status == 123 && !is_final,
        };
        assert!(agrees, "{context}");

        let (failed, ..) = ask(&objects, &format!("{question} --failed"));
        let is_failure = |row: &&Value| {
            ["Failed", "Failing", "Interrupted", "Unknown"].iter().any(|it| row["state"] == *it)
        };
        // Among all pods, one that its Job has retried or its workload has replaced is no failure.
        let is_made_up_for = |row: &&Value| {
            let job = items(&document["jobs"])
                .iter()
                .find(|job| row["workload"] == format!("Job/{}", job["name"].as_str().unwrap()));
            let is_replaced = row["workload"] == "StatefulSet/db" && row["cause"] == "Deleted";
            let is_about_all = question.is_empty() || question.starts_with('-') || question == "jobs";
            is_about_all
                && row["state"] != "Failing"
                && (is_replaced || row["workload"] == "CronJob/nightly" || job.is_some())
        };
        for rows in ["pods", "jobs"] {
            let failures = items(&document[rows]).iter().filter(is_failure).collect_vec();
            assert!(items(&failed[rows]).iter().all(|row| failures.contains(&row)), "{context}");
            let mut hidden = failures.into_iter().filter(|row| !items(&failed[rows]).contains(row));
            assert!(hidden.all(|row| rows == "pods" && is_made_up_for(&row)), "{context}");
        }
        for cause in ["Error", "Deleted", "Evicted"] {
            let (narrowed, ..) = ask(&objects, &format!("{question} --cause={cause}"));
            let with_cause = items(&document["pods"]).iter().filter(|row| row["cause"] == cause);
            assert_eq!(narrowed["pods"], json!(with_cause.collect_vec()), "{cause}, {context}");
            assert_eq!(
                [&narrowed["state"], &narrowed["exitStatus"]],
                [&failed["state"], &document["exitStatus"]]
            );
        }
        if question != "jobs" {
            let (summed, ..) = ask(&objects, &format!("{question} --summary --failed"));
            let counted: u64 =
                items(&summed["groups"]).iter().map(|group| group["pods"].as_u64().unwrap()).sum();
            assert_eq!(
                (counted as usize, &summed["state"]),
                (items(&failed["pods"]).len(), &document["state"]),
                "{context}"
            );
        }
    }
    assert_eq!(states.len(), State::Suspended as usize + 1, "{states:?}");
}
