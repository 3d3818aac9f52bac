//! Every exit of every container: the counter, its lines and the label for OOM kills.

use serde_json::{Value, json};
use support::{api::path_of, eventually, guard::Guard, process::run, story::*};

use crate::recorder::{Rig, finish, lines};

fn run_and_exit(rig: &Rig, pod: &Value, runs: std::ops::RangeInclusive<u8>) {
    for nth in runs {
        let exit = |nth: u8| exit(nth.into()).run(nth);
        let after_last = |entry: Entry| if nth > 1 { entry.after(exit(nth - 1)) } else { entry };
        for entry in [
            after_last(running().run(nth)),
            after_last(exit(nth)),
            waiting("CrashLoopBackOff").run(nth).after(exit(nth)),
        ] {
            rig.cluster.admin.write_status(pod, &always().app(entry).0["status"], "").ok();
        }
    }
}

#[test]
fn thirty_exits_count_thirty_times_across_a_relist_and_a_restart_counts_none_again() {
    let mut rig = Rig::alone();
    let args = ["--every-exit", "--exit-label=container,namespace"];
    let (recorder, pod) = (rig.recorder(&args), finish(&rig.cluster.admin, "loop", &always()));
    let counted = |recorder: &Guard, reason| {
        let markers = recorder
            .process
            .stdout()
            .lines()
            .filter(|line| line.contains("zz-marker") && line.contains("\"ContainerExit\""))
            .count();
        recorder.metric("container_exits_total", &[reason, r#"namespace="default",container="app""#])
            - if reason == "Unknown" { 0.0 } else { markers as f64 }
    };
    run_and_exit(&rig, &pod, 1..=12);
    rig.flush(&recorder);
    rig.in_a_gap(&recorder, |rig| run_and_exit(rig, &pod, 13..=15));
    run_and_exit(&rig, &pod, 16..=30);
    rig.flush(&recorder);
    assert_eq!(recorder.metric("recorder_gaps_total", &[]), 1.0);
    assert_eq!([counted(&recorder, "Error"), counted(&recorder, "Unknown")], [28.0, 2.0]);
    let codes: Vec<_> = lines(&recorder).iter().map(|line| line["exitCode"].as_i64()).collect();
    assert_eq!(
        codes,
        (1..=12).chain([15]).map(Some).chain([None]).chain((16..=30).map(Some)).collect::<Vec<_>>()
    );

    let successor = rig.recorder(&args);
    rig.flush(&successor);
    assert_eq!([counted(&successor, "Error"), counted(&successor, "Unknown")], [0.0, 0.0]);
}

#[test]
fn exits_beyond_the_cap_on_series_are_counted_without_their_labels() {
    let rig = Rig::shared();
    let recorder = rig.recorder(&["--exit-label=owner", "--max-exit-series=2"]);
    for name in ["a", "b\"\n", "c", "d"] {
        let owner = json!([{"apiVersion": "v1", "kind": "Thing", "name": name, "uid": "u"}]);
        finish(
            &rig.cluster.admin,
            &name[..1],
            &never().failed().app(exit(137).reason("OOMKilled")).set("/metadata/ownerReferences", owner),
        );
    }
    eventually("all are counted", || {
        recorder.metric("container_exits_total", &["OOMKilled", "signal"]) == 4.0
    });
    assert_eq!(
        [r#"owner="a""#, r#"owner="b""#, "owner"]
            .map(|label| recorder.metric("container_exits_total", &[label])),
        [1.0, 1.0, 2.0]
    );
}

#[test]
fn one_label_finds_every_pod_that_had_an_oom_kill() {
    let rig = Rig::shared();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    let killed = || exit(137).reason("OOMKilled");
    let lives = [
        ("child", vec![never().succeeded().app(exit(0).reason("OOMKilled"))]),
        ("no-kill", vec![never().failed().app(exit(137))]),
        (
            "recovered",
            vec![
                always().app(running().run(2).after(killed())),
                always().app(running().run(3).after(exit(1).run(2))),
            ],
        ),
        ("retried", vec![on_failure().succeeded().app(exit(0).run(2).after(killed()))]),
        ("scaled-to-0", vec![always().app(waiting("CrashLoopBackOff").after(killed()))]),
        (
            "sidecar",
            vec![
                never().sidecar(running().run(2).after(killed())).app(running()),
                never().succeeded().sidecar(exit(0).run(3)).app(exit(0)),
            ],
        ),
    ];
    for (name, states) in lives {
        let pod = finish(admin, name, &states[0]);
        states.iter().for_each(|state| drop(admin.write_status(&pod, &state.0["status"], "").ok()));
        admin.delete(&(path_of(&pod) + "?gracePeriodSeconds=0")).ok();
    }
    rig.flush(&recorder);
    let table = run(rig.cluster.kubectl().args([
        "get",
        "podexits",
        "-l",
        "pod-status-guard.io/oom-killed",
        "--no-headers",
    ]));
    let found: Vec<_> = table
        .lines()
        .map(|line| line.split_whitespace().skip(1).step_by(2).take(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        found,
        [
            "child OutOfMemory",
            "recovered Deleted",
            "retried Completed",
            "scaled-to-0 OutOfMemory",
            "sidecar Completed"
        ]
    );
}
