//! What `why` says of pods on a node with cgroup v2, its own clock and its own power switch.

use serde_json::json;
use support::eventually;

use crate::{
    GUARDED,
    guest::{Guest, run_on_cgroup_v2},
    lab::Lab,
    why::{assert_one_label_finds_every_oom_kill, assert_told},
    witness::{assert_recorded, force_delete},
    workload::*,
};

/// A script that exits with this code on SIGTERM, and prints a line once it can.
fn start_stoppable(lab: &Lab, name: &str, restart_policy: &str, code: u8) {
    let script = format!("trap 'exit {code}' TERM; echo started; sleep 9999 & wait");
    lab.run(GUARDED, &pod(name, restart_policy, &script));
    lab.wait_for(GUARDED, name, is_in("Running"));
    eventually("it has set its trap", || lab.kubectl(&["logs", "-n", GUARDED, name]).contains("started"));
}

#[test]
fn an_oom_kill_takes_the_whole_container_and_an_eviction_is_no_oom_kill() {
    run_on_cgroup_v2(|lab, _| {
        assert_one_label_finds_every_oom_kill(lab);
        assert_told(lab, "child", &["Failed OutOfMemory 137"]);
        assert_told(lab, "killed-otherwise", &["Failed Error 137"]);

        let grow = "while :; do n=$((n + 1)); dd if=/dev/zero of=/scratch/$n bs=1M count=20; sleep 1; done";
        let growing = pod("growing", "Never", &format!("trap 'exit 21' TERM; ({grow}) 2>/dev/null & wait"));
        lab.run(GUARDED, &growing.set("/spec/volumes/0/emptyDir", json!({"medium": "Memory"})));
        lab.wait_for(GUARDED, "growing", is_finished);
        let text = assert_told(lab, "growing", &["Interrupted Evicted 21"]);
        assert!(text.contains("low on resource: memory") && !text.contains("restarts"), "{text}");
    });
}

/// The exit then seems to come before the deletion that caused it, or after one that followed it.
fn delete_with_clock_ahead_by(lab: &Lab, guest: &mut Guest, seconds: i64) {
    guest.set_clock_ahead_by(seconds);
    let side = if seconds < 0 { "behind" } else { "ahead" };
    let [zero, three, failed] = ["zero", "three", "failed"].map(|name| format!("{name}-{side}"));
    start_stoppable(lab, &zero, "Never", 0);
    start_stoppable(lab, &three, "Always", 3);
    lab.run(GUARDED, &pod(&failed, "Never", "exit 4"));
    lab.wait_for(GUARDED, &failed, |pod| exit_code(pod).is_some());
    lab.delete_all_pods(GUARDED);
    assert_told(lab, &zero, &["Interrupted Deleted 0"]);
    assert_told(lab, &three, &["Interrupted Deleted 3"]);
    assert_told(lab, &failed, &["Failed Error 4"]);
}

#[test]
fn deletions_are_told_rightly_whatever_the_nodes_clock_says() {
    run_on_cgroup_v2(|lab, guest| {
        assert_recorded(lab, &force_delete(lab, "forced", 3, || {}));
        println!("result: 3 of 3 force-deleted pods have their own code");
        delete_with_clock_ahead_by(lab, guest, -3);
        delete_with_clock_ahead_by(lab, guest, 3);
    });
}

#[test]
fn a_power_cut_is_a_lost_node_with_no_made_up_code() {
    run_on_cgroup_v2(|lab, guest| {
        start_stoppable(lab, "task", "Never", 0);
        start_stoppable(lab, "deleted", "Always", 0);
        // As the kernel does by itself within half a minute.
        guest.run("sync");
        guest.cut_power_and_boot(|| drop(lab.cluster.admin.delete(&path(GUARDED, "deleted")).ok()));
        guest.wait_for_witness(lab);
        let task = lab.wait_for(GUARDED, "task", is_finished);
        println!("result: the kubelet says {}", state(&task));
        assert_told(lab, "task", &["Interrupted NodeLost RuntimeRestarted"]);
        assert!(!task["status"]["conditions"].to_string().contains("ExitWitnessed"), "{task}");

        lab.wait_for(GUARDED, "deleted", |pod| pod["code"] == 404);
        assert_told(lab, "deleted", &["Interrupted Deleted"]);
    });
}
