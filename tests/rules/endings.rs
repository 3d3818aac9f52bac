//! How pods end, folded as the recorder and `why` fold them.

use jiff::Timestamp;
use pod_status_guard::api::PodExit;
use pod_status_guard::ending::{Tracker, TrackerOptions, Update, WatchEventType};
use serde_json::{Value, json};
use support::{
    endings,
    scenario::{Scenario, Step, ran, up},
    story::*,
};

/// A watch event, with its time.
pub type Seen = (Timestamp, Value);

pub fn tracker(capacity: usize) -> Tracker {
    Tracker::new(TrackerOptions {
        capacity,
        event_capacity: 4 << 20,
        shared_capacity: 8 << 20,
        keep_all: false,
        forget_successes: false,
        selector: String::new(),
    })
}

pub fn feed(tracker: &mut Tracker, (now, seen): &Seen) -> Vec<Update> {
    let json = seen["object"].to_string();
    match seen["object"]["kind"].as_str().unwrap() {
        "Event" => return tracker.observe_event(&serde_json::from_str(&json).unwrap()),
        "Job" => return tracker.observe_job(&serde_json::from_str(&json).unwrap(), false),
        "PodExit" => {
            let record: PodExit = serde_json::from_str(&json).unwrap();
            return tracker.observe_record(record.into()).into_iter().collect();
        }
        _ => {}
    }
    let event_type = match seen["type"].as_str().unwrap() {
        "DELETED" => WatchEventType::Deleted,
        "LISTED" => WatchEventType::Listed,
        _ => WatchEventType::Modified,
    };
    tracker.observe_pod(&serde_json::from_str(&json).unwrap(), event_type, *now).into_iter().collect()
}

fn fold(seen: &[Seen]) -> Vec<Update> {
    let mut tracker = tracker(1 << 20);
    seen.iter().flat_map(|seen| feed(&mut tracker, seen)).collect()
}

pub fn last_record(seen: &[Seen]) -> Value {
    fold(seen)
        .iter()
        .rfind(|update| update.is_news)
        .map_or(Value::Null, |update| json!(update.ending.record()))
}

fn imagine(steps: impl IntoIterator<Item = (i64, Step)>) -> Vec<Seen> {
    Scenario::new("story", Vec::from_iter(steps), Value::Null).imagine()
}

#[test]
fn every_scenario_gets_its_answer() {
    endings::all()
        .iter()
        .for_each(|scenario| scenario.assert_told_by(&last_record(&scenario.imagine()), "the fold"));
}

#[test]
fn a_pod_that_is_stuck_gets_no_record() {
    for scenario in endings::stuck() {
        assert_eq!(last_record(&scenario.imagine()), Value::Null, "{}", scenario.name);
    }
}

#[test]
fn a_nodes_events_are_kept_for_its_interrupted_pods_whichever_is_seen_first() {
    let about_node = |namespace, node, reason, time: &str| {
        let event = json!({
            "kind": "Event", "metadata": {"namespace": namespace}, "involvedObject": {"kind": "Node", "name": node},
            "reason": reason, "lastTimestamp": format!("2026-01-05T{time}Z"),
        });
        (Timestamp::MAX, json!({"type": "ADDED", "object": event}))
    };
    let runs = || (0, Step::Status(never().app(up(0))));
    let ends = |code| (601, Step::Status(never().failed().app(ran(0, 601, code))));
    // The pod is created at 10:00:00, and evicted at 10:20:00.
    let (evicted, failed) = (imagine([runs(), (600, Step::Evict), ends(143)]), imagine([runs(), ends(3)]));
    for (case, pod, event, is_kept) in [
        ("a spot interruption", &evicted, about_node("default", "n1", "SpotInterrupted", "10:19:00"), true),
        ("a consolidation", &evicted, about_node("default", "n1", "DisruptionTerminating", "10:20:00"), true),
        (
            "a pod that failed by itself",
            &failed,
            about_node("default", "n1", "SpotInterrupted", "10:19:00"),
            false,
        ),
        ("another node", &evicted, about_node("default", "n2", "SpotInterrupted", "10:19:00"), false),
        ("a tenant's Event", &evicted, about_node("team", "n1", "SpotInterrupted", "10:19:00"), false),
        ("routine", &evicted, about_node("default", "n1", "NodeHasSufficientPID", "10:19:00"), false),
        ("long before", &evicted, about_node("default", "n1", "NodeNotReady", "10:02:00"), false),
        ("afterwards", &evicted, about_node("default", "n1", "Rebooted", "10:23:00"), false),
    ] {
        let event = std::slice::from_ref(&event);
        for seen in [[event, pod].concat(), [pod, event].concat()] {
            let kept = last_record(&seen)["spec"]["nodeEvents"][0]["reason"].clone();
            assert_eq!(kept == event[0].1["object"]["reason"], is_kept, "{case}");
        }
    }
}

#[test]
fn an_event_adds_to_a_stored_record_whichever_is_seen_first() {
    let scenario =
        endings::reported().into_iter().find(|scenario| scenario.name == "liveness-probe-kills").unwrap();
    let mut seen = scenario.imagine();
    let event = seen.remove(1);
    let record = (event.0, json!({"type": "ADDED", "object": last_record(&seen)}));
    scenario.assert_told_by(&last_record(&[record.clone(), event.clone()]), "the record first");
    scenario.assert_told_by(&last_record(&[event, record]), "the Event first");
}

/// What `why` sees of a pod with a finalizer, or a recorder that has just started.
#[test]
fn the_last_state_and_the_events_are_enough_where_they_tell() {
    // The last state of these lacks the waiting reason, the first exit, or the time of the deletion.
    let needs_earlier_states = ["image-never-pulled", "job-gives-up-on-crash-loop", "rerun-after-failure"];
    for scenario in
        endings::reported().iter().filter(|scenario| !needs_earlier_states.contains(&scenario.name))
    {
        let (mut states, mut seen): (Vec<_>, Vec<_>) =
            scenario.imagine().into_iter().partition(|(_, seen)| seen["object"]["kind"] == "Pod");
        seen.extend(states.pop());
        let spec = &last_record(&seen)["spec"];
        for field in ["result", "cause"].into_iter().filter(|field| !scenario.want[field].is_null()) {
            assert_eq!(spec[field], scenario.want[field], "{}", scenario.name);
        }
    }
}

#[test]
fn what_is_seen_twice_is_no_news() {
    for scenario in endings::all() {
        let mut tracker = tracker(1 << 20);
        for seen in scenario.imagine() {
            feed(&mut tracker, &seen);
            let again = feed(&mut tracker, &seen);
            assert!(
                again.iter().all(|update| !update.is_news && update.terminations.is_empty()),
                "{}",
                scenario.name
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

#[test]
fn a_tracker_that_is_only_for_failures_forgets_successes() {
    let options = TrackerOptions {
        capacity: 32 << 20,
        event_capacity: 1 << 20,
        shared_capacity: 8 << 20,
        keep_all: false,
        forget_successes: true,
        selector: String::new(),
    };
    let mut tracker = Tracker::new(options);
    let mut keys = Vec::new();
    for number in 0..3000 {
        let pod = if number == 0 { never().failed().app(exit(3)) } else { never().succeeded().app(exit(0)) };
        let json = pod.set("/metadata/name", format!("pod-{number}")).0.to_string();
        let pod = serde_json::from_str(&json).unwrap();
        keys.extend(
            tracker.observe_pod(&pod, WatchEventType::Deleted, Timestamp::now()).map(|update| update.key),
        );
    }
    let codes: Vec<_> = keys.iter().filter_map(|key| tracker.ending(key)?.spec().exit_code).collect();
    assert!(codes.len() == 1001 && codes.contains(&3), "{}", codes.len());
}

#[test]
fn a_full_tracker_that_keeps_all_forgets_successes_and_healthy_pods_before_any_failure() {
    let options = TrackerOptions {
        capacity: 200_000,
        event_capacity: 1 << 20,
        shared_capacity: 1 << 20,
        keep_all: true,
        forget_successes: false,
        selector: String::new(),
    };
    let mut tracker = Tracker::new(options);
    let mut keys = Vec::new();
    // The failures come first, and are all in the namespace that has most.
    for number in 0..1000 {
        let pod = match number {
            ..100 => never().failed().app(exit(3)),
            _ if number % 2 == 0 => never().succeeded().app(exit(0)),
            _ => never().app(running().set("/ready", true)),
        };
        let namespace = format!("team-{}", if number < 100 { 0 } else { number });
        let pod = pod.set("/metadata/name", format!("pod-{number}")).set("/metadata/namespace", namespace);
        let updates = feed(&mut tracker, &(Timestamp::MAX, json!({"type": "LISTED", "object": pod.0})));
        keys.extend(updates.into_iter().map(|update| update.key));
    }
    let codes: Vec<_> = keys.iter().filter_map(|key| Some(tracker.ending(key)?.spec().exit_code)).collect();
    assert!(codes.len() < 200 && codes.iter().filter(|code| **code == Some(3)).count() == 100, "{codes:?}");
}
