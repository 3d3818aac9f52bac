//! Lives of pods, folded as the recorder and `why` fold them.

use jiff::Timestamp;
use pod_status_guard::ending::{Tracker, TrackerOptions, Update, WatchEventType};
use serde_json::{Value, json};
use support::{
    endings,
    life::{Life, Step, ran, up},
    story::*,
};

fn tracker(capacity: usize) -> Tracker {
    Tracker::new(TrackerOptions { capacity, keep_all: false, selector: String::new() })
}

fn feed(tracker: &mut Tracker, (now, seen): &(Timestamp, Value)) -> Vec<Update> {
    let json = seen["object"].to_string();
    if seen["object"]["kind"] == "Event" {
        return tracker.observe_event(&serde_json::from_str(&json).unwrap());
    }
    let event_type = match seen["type"].as_str().unwrap() {
        "DELETED" => WatchEventType::Deleted,
        "LISTED" => WatchEventType::Listed,
        _ => WatchEventType::Modified,
    };
    tracker.observe_pod(&serde_json::from_str(&json).unwrap(), event_type, *now).into_iter().collect()
}

fn fold(seen: &[(Timestamp, Value)]) -> Vec<Update> {
    let mut tracker = tracker(1 << 20);
    seen.iter().flat_map(|seen| feed(&mut tracker, seen)).collect()
}

fn last_record(seen: &[(Timestamp, Value)]) -> Value {
    fold(seen)
        .iter()
        .rfind(|update| update.is_news)
        .map_or(Value::Null, |update| json!(update.ending.record()))
}

fn imagine(steps: impl IntoIterator<Item = (i64, Step)>) -> Vec<(Timestamp, Value)> {
    Life { name: "story", steps: steps.into_iter().collect(), want: Value::Null }.imagine()
}

#[test]
fn every_life_gets_its_answer() {
    endings::all().iter().for_each(|life| life.assert_told_by(&last_record(&life.imagine()), "the fold"));
}

#[test]
fn an_event_gives_the_same_record_wherever_it_comes() {
    let mut moves = 0;
    for life in endings::all() {
        let mut seen = life.imagine();
        let (expected, place) =
            (last_record(&seen), seen.iter().position(|(_, seen)| seen["object"]["kind"] == "Event"));
        let Some(event) = place.map(|place| seen.remove(place)) else { continue };
        for place in 0..=seen.len() {
            let moved = [&seen[..place], std::slice::from_ref(&event), &seen[place..]].concat();
            assert_eq!(last_record(&moved), expected, "{} with its Event at {place}", life.name);
            moves += 1;
        }
    }
    assert!(moves > 40);
}

#[test]
fn what_is_seen_twice_is_no_news() {
    for life in endings::all() {
        let mut tracker = tracker(1 << 20);
        for seen in life.imagine() {
            feed(&mut tracker, &seen);
            let again = feed(&mut tracker, &seen);
            assert!(
                again.iter().all(|update| !update.is_news && update.terminations.is_empty()),
                "{}",
                life.name
            );
        }
    }
}

#[test]
fn a_deletion_is_dated_by_its_first_request() {
    let stopped = Step::Status(never().failed().app(ran(0, 5, 143)));
    let seen = imagine([
        (0, Step::Status(never().app(up(0)))),
        (1, Step::Delete(30)),
        (5, stopped),
        (6, Step::Delete(0)),
    ]);
    assert_eq!(last_record(&seen)["spec"]["deletionRequestedAt"], "2026-01-05T10:00:02Z");
}

/// The container runs for a step, and exits with the number of its run.
fn crash_loop(runs: i32) -> Vec<(i64, Step)> {
    let states = (1..=runs).flat_map(|number| {
        let (start, exit) = (i64::from(number) * 2, |number: i32| {
            ran(i64::from(number) * 2, i64::from(number) * 2 + 1, number)
        });
        let after_last = |entry: Entry| if number > 1 { entry.after(exit(number - 1)) } else { entry };
        let entries = [
            after_last(up(start)),
            after_last(exit(number)),
            waiting("CrashLoopBackOff").after(exit(number)),
        ];
        entries.map(|entry| (start + 1, Step::Status(always().app(entry.set("/restartCount", number - 1)))))
    });
    states.collect()
}

fn counted(updates: &[Update]) -> Vec<(Option<i32>, u32)> {
    let terminations = updates.iter().flat_map(|update| &update.terminations);
    terminations.map(|ended| (ended.run.as_ref().map(|run| run.exit_code), ended.count)).collect()
}

#[test]
fn each_exit_counts_once_and_the_history_keeps_the_first_failure_and_the_latest() {
    let seen = imagine(crash_loop(30).into_iter().chain([(70, Step::Delete(0))]));
    assert_eq!(counted(&fold(&seen)), (1..=30).map(|code| (Some(code), 1)).collect::<Vec<_>>());
    let container = last_record(&seen)["spec"]["containers"][0].take();
    let codes: Vec<_> = support::items(&container["runs"]).iter().map(|run| &run["exitCode"]).collect();
    assert_eq!(
        json!([codes, container["runsOmitted"], container["runsNotSeen"]]),
        json!([[1, 26, 27, 28, 29, 30], 24, null])
    );
}

#[test]
fn exits_in_a_gap_are_counted_as_not_seen() {
    let mut seen = imagine(crash_loop(30).into_iter().chain([(70, Step::Delete(0))]));
    seen.drain(10..50);
    let counts = counted(&fold(&seen));
    assert_eq!(counts.iter().map(|(_, count)| count).sum::<u32>(), 30, "{counts:?}");
    assert_eq!(last_record(&seen)["spec"]["containers"][0]["runsNotSeen"], 13);
}

#[test]
fn a_restarted_recorder_does_not_count_what_its_first_list_shows() {
    let mut seen = imagine(crash_loop(5)).split_off(8);
    seen[0].1["type"] = "LISTED".into();
    assert_eq!(counted(&fold(&seen)), [(Some(4), 1), (Some(5), 1)]);
}

#[test]
fn a_finished_pod_that_no_longer_fits_is_not_news_again() {
    let (mut tracker, seen) = (tracker(1), imagine([(1, Step::Status(never().failed().app(ran(0, 1, 3))))]));
    let mut is_news = || feed(&mut tracker, &seen[0]).iter().any(|update| update.is_news);
    assert_eq!([is_news(), is_news()], [true, false]);
}

#[test]
fn a_workload_is_found_above_its_owner() {
    let workload = |kind: &str, name: &str| {
        let owner = json!([{"apiVersion": "v1", "kind": kind, "name": name, "uid": "u", "controller": true}]);
        let pod = never().failed().set("/metadata/ownerReferences", owner).label("pod-template-hash", "5d9f");
        let labels = last_record(&imagine([(0, Step::Status(pod))]))["metadata"]["labels"].take();
        ["kind", "name"]
            .map(|part| labels[format!("pod-status-guard.io/workload-{part}")].as_str().unwrap().to_owned())
            .join("/")
    };
    assert_eq!(workload("ReplicaSet", "web-5d9f"), "Deployment/web");
    assert_eq!(workload("ReplicaSet", "bare"), "ReplicaSet/bare");
    assert_eq!(workload("Job", "nightly-29460120"), "CronJob/nightly");
    assert_eq!(workload("Job", "export-20260105"), "Job/export-20260105");
}
