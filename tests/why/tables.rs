//! From objects to the answer, with no binary and no sentence.

use itertools::Itertools;
use pod_status_guard::why::{
    answer::{Answer, Deleter, Purpose, Sample, suspect_node},
    print::rounded,
    question::Selector,
};
use serde_json::{Value, json};
use support::story::*;

use crate::build::*;

/// The state, the exit status, and the pod that is explained. A `+` follows while a wait would go on.
pub fn verdict(objects: &[Value], arguments: &str) -> String {
    let known = known(objects, arguments);
    let Answer { verdict, explained, .. } = Answer::of(&known);
    let (pod, waits) = (explained.map_or("-", |pod| pod.row.name), if verdict.is_final { "" } else { " +" });
    format!("{} {} {pod}{waits}", verdict.state, verdict.status.unwrap_or(125))
}

#[track_caller]
pub fn assert_verdicts<const COUNT: usize>(cases: [(&str, Vec<Pod>, &str); COUNT]) {
    let wrong = cases.into_iter().filter_map(|(arguments, objects, expected)| {
        let found = verdict(&objects.into_iter().map(|object| object.0).collect_vec(), arguments);
        (found != expected).then(|| format!("{arguments}: {found}, and not {expected}"))
    });
    assert_eq!(wrong.collect_vec(), [""; 0]);
}

/// The names of the Jobs and then the pods that are shown.
pub fn shown(objects: &[Pod], arguments: &str) -> String {
    let known = known(&objects.iter().map(|object| object.0.clone()).collect_vec(), arguments);
    let answer = Answer::of(&known);
    let pods = answer.pods.iter().map(|row| row.name).filter(|_| !arguments.starts_with("jobs"));
    answer.jobs.iter().map(|job| job.name).chain(pods).sorted().join(" ")
}

pub const ETL: Option<(&str, &str)> = Some(("Job", "etl"));

#[test]
fn a_pod_has_the_state_of_its_end_or_of_what_holds_it_up() {
    let ended = |code| finished("p", None, (60, 30), code);
    let of = |pod| vec![live("p", None, pod)];
    assert_verdicts([
        ("p", vec![ended(0)], "Succeeded 0 p"),
        ("p", vec![ended(3)], "Failed 3 p"),
        ("p", vec![ended(-1073741819)], "Failed 121 p"),
        ("p", vec![deleted(ended(0), 31)], "Interrupted 122 p"),
        ("p", of(never().failed()), "Unknown 121 p"),
        ("p", of(ready()), "Healthy 123 p +"),
        ("p", of(never().phase("Pending").without("/spec/nodeName")), "Progressing 123 p +"),
        ("p", of(unschedulable()), "Failing 123 p +"),
        ("p", of(crash_looping(always(), 1)), "Failing 123 p +"),
        ("other", of(ready()), "Unknown 125 - +"),
    ]);
}

#[test]
fn a_job_has_the_state_of_its_outcome_or_of_its_worst_pod() {
    let attempt = |name, code| finished(name, ETL, (60, 30), code);
    let held = never().app(ran(600, 500, 5)).container("istio-proxy", up(600));
    let at_work = || job("etl", None, json!({"active": 1}));
    assert_verdicts([
        ("job/etl", vec![job("etl", COMPLETE, json!({"succeeded": 1})), attempt("a", 0)], "Succeeded 0 a"),
        (
            "job/etl",
            vec![job("etl", COMPLETE, json!({"succeeded": 1})), deleted(attempt("a", 0), 31)],
            "Interrupted 122 a",
        ),
        ("job/etl", vec![job("etl", FAILED, json!({"failed": 1})), attempt("a", 7)], "Failed 7 a"),
        ("job/etl", vec![job("etl", FAILED, json!({"failed": 1}))], "Failed 121 -"),
        ("job/etl", vec![at_work(), live("a", ETL, held)], "Failed 5 a"),
        (
            "job/etl",
            vec![at_work(), live("a", ETL, ready()), live("b", ETL, unschedulable())],
            "Failing 123 b +",
        ),
        ("job/etl", vec![at_work().set("/spec/suspend", true)], "Suspended 123 - +"),
        ("job/etl", vec![job("etl", None, json!({}))], "Progressing 123 - +"),
    ]);
}

#[test]
fn the_filters_go_by_the_state_and_by_all_that_a_row_shows() {
    let objects = [
        live("fine", None, ready()),
        live("no-room", None, unschedulable()),
        job("etl", None, json!({"active": 1})),
        live("loops", ETL, crash_looping(on_failure(), 1)),
        job("gone", FAILED, json!({"failed": 1})),
        job("done", COMPLETE, json!({"succeeded": 1})),
    ];
    for (arguments, expected) in [
        ("jobs --failed", "etl gone"),
        ("jobs --cause=Error", "etl"),
        ("jobs --cause=CrashLoopBackOff", "etl"),
        ("jobs --cause=BackoffLimitExceeded", "gone"),
        ("node/n1 --failed", "loops"),
    ] {
        assert_eq!(shown(&objects, arguments), expected, "{arguments}");
    }
    assert_eq!(shown(&objects[..2], "--summary --failed"), "no-room");
    assert_eq!(shown(&objects[..2], "--cause=Unschedulable"), "no-room");
    let two = vec![finished("a", None, (60, 30), 1), finished("b", None, (60, 30), 0)];
    assert_verdicts([("--cause=Evicted", two, "Failed 1 -")]);
}

#[test]
fn a_volcano_job_is_not_read_as_kubernetes_own() {
    let version = "batch.volcano.sh/v1alpha1";
    let job = job("etl", None, json!({"state": {"phase": "Failed"}})).set("/apiVersion", version);
    let pod = finished("a", ETL, (60, 30), 7).set("/metadata/ownerReferences/0/apiVersion", version);
    assert_verdicts([
        ("job/etl", vec![job.clone(), pod.clone()], "Failed 7 a"),
        ("job.batch.volcano.sh/etl", vec![job, pod], "Failed 7 a"),
    ]);
}

#[test]
fn a_deletion_is_put_down_to_the_scaling_around_it() {
    use Purpose::*;
    let rolled_out = [(0, "up old 1"), (100, "up new 1"), (110, "down old 0")];
    let undone = [&rolled_out[..], &[(200, "up old 1"), (210, "down new 0")]].concat();
    let stalled_and_undone = [(0, "up old 1"), (100, "up new 1"), (200, "down new 0")];
    let undone_next_day = [(200, "up old 1"), (210, "down new 0")];
    let no_sets: &[(&str, u64, u64)] = &[];
    let after_undo: &[_] = &[("new", 2, 2), ("old", 1, 3)];
    for (scalings, sets, (set, second), expected) in [
        (&rolled_out[..], no_sets, ("old", 110), Rollout),
        (&undone, no_sets, ("old", 110), Rollout),
        (&undone, after_undo, ("old", 110), Rollout),
        (&undone, no_sets, ("new", 210), Undo("web-old")),
        (&stalled_and_undone, no_sets, ("new", 200), Undo("web-old")),
        (&stalled_and_undone[1..], after_undo, ("new", 200), Undo("web-old")),
        (&undone_next_day, after_undo, ("new", 210), Undo("web-old")),
        (&[(0, "up old 3"), (100, "down old 1"), (130, "up new 1")], no_sets, ("old", 100), ScaleDown),
        (&[(0, "up old 1"), (100, "down old 0")], &[("old", 1, 1)], ("old", 100), ScaleDown),
        (&[(0, "up old 1"), (100, "down old 0"), (130, "up new 1")], no_sets, ("old", 100), Rollout),
        (&[(100, "down old 1")], no_sets, ("old", 100), Unknown),
    ] {
        let (set, time) = (format!("web-{set}"), 500 - second);
        let pod = deleted(finished("p", Some(("ReplicaSet", &set)), (600, time - 1), 143), time);
        let mut objects = vec![
            pod.label("pod-template-hash", &set[4..]).0,
            event(("ReplicaSet", &set), "controller", "SuccessfulDelete", "Deleted pod: p", time),
        ];
        objects.extend(scalings.iter().map(|(second, words)| {
            let (direction, set, replicas) = words.split(' ').collect_tuple().unwrap();
            let message = format!("Scaled {direction} replica set web-{set} to {replicas}");
            event(("Deployment", "web"), "controller", "ScalingReplicaSet", &message, 500 - second)
        }));
        objects.extend(sets.iter().map(|(set, first, latest)| {
            (object("ReplicaSet", &format!("web-{set}"), Some(("Deployment", "web")), json!({}), json!({})))
                .annotate("deployment.kubernetes.io/revision", &latest.to_string())
                .annotate("deployment.kubernetes.io/revision-history", &first.to_string())
                .0
        }));
        let known = known(&objects, "p");
        let deleters = Answer::of(&known).explained.unwrap().deleters;
        assert_eq!(deleters, [Deleter::Deployment("web".to_owned(), expected)], "{scalings:?} {set}");
    }
}

/// Each line is a node, a workload, its failures there and its successes there.
fn suspect(lines: &[(&'static str, &'static str, usize, usize)]) -> Option<&'static str> {
    let pods = lines.iter().flat_map(|&(node, workload, failed, succeeded)| {
        let sample =
            move |place| Sample { node, workload: Some(("a", workload)), has_failed: place < failed };
        (0..failed + succeeded).map(sample)
    });
    suspect_node(pods).map(|suspect| suspect.node)
}

#[test]
fn a_node_is_named_only_if_its_workloads_do_well_elsewhere() {
    for (case, lines, expected) in [
        (
            "one bad node",
            vec![("n1", "x", 5, 0), ("n1", "y", 4, 1), ("n2", "x", 1, 20), ("n3", "y", 0, 9)],
            Some("n1"),
        ),
        ("a broken workload runs only there", vec![("n1", "x", 9, 0), ("n2", "y", 0, 40)], None),
        ("it fails everywhere", vec![("n1", "x", 9, 0), ("n2", "x", 4, 1)], None),
        ("the node runs most pods", vec![("n1", "x", 9, 81), ("n2", "x", 0, 10)], None),
        ("two failures", vec![("n1", "x", 2, 0), ("n2", "x", 0, 40)], None),
        ("no node has most", vec![("n1", "x", 4, 0), ("n2", "x", 4, 0), ("n3", "x", 0, 90)], None),
        (
            "most of its failures have no peer",
            vec![("n1", "x", 3, 0), ("n1", "y", 9, 0), ("n2", "x", 0, 9)],
            None,
        ),
    ] {
        assert_eq!(suspect(&lines), expected, "{case}");
    }
}

#[test]
fn each_operator_means_what_it_does_to_an_api_server() {
    for (text, expected) in [
        ("", Some(true)),
        ("team", Some(true)),
        ("!team", Some(false)),
        ("team=data, tier != web", Some(true)),
        ("team==web", Some(false)),
        ("team in (web, data),!tier", Some(true)),
        ("team notin (web,data)", Some(false)),
        ("team=(", None),
        ("team in data", None),
        ("team=data,", None),
    ] {
        let selector = Selector::from(text);
        let matches = selector.matches(|key| (key == "team").then_some("data"));
        assert_eq!(selector.unknown_term.is_none().then_some(matches), expected, "{text}");
    }
}

#[test]
fn an_age_is_written_as_kubectl_writes_it() {
    for (seconds, age) in [
        (-3, "0s"),
        (119, "119s"),
        (120, "2m"),
        (599, "9m59s"),
        (10_799, "179m"),
        (12_000, "3h20m"),
        (172_799, "47h"),
        (180_000, "2d2h"),
        (691_200, "8d"),
        (63_158_400, "2y1d"),
    ] {
        assert_eq!(rounded(seconds), age);
    }
}
