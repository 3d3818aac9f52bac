//! Faults of the guard and the API server, under a steady stream of bad writes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use support::{
    api::{Reply, path_of},
    eventually,
    guard::sum_of,
    manifests::{MUTATING, NAME, VALIDATING},
    pki::write,
    process::{run, signal},
    review::corrected_rules,
};

use crate::{
    GUARDED,
    cures::mark_failed,
    lab::{Lab, run_in},
    workload::*,
};

#[derive(Debug, Default)]
pub struct Tally {
    repaired: u32,
    /// No `/mutate` was reached, and the backstop or `/validate` refused the write.
    denied: u32,
    got_through: u32,
    /// The API server refused the write for another reason, or was not there.
    failed: u32,
}

impl Tally {
    pub fn all_were_repaired(&self) -> bool {
        self.repaired > 0 && self.denied + self.got_through + self.failed == 0
    }

    pub fn all_were_denied(&self) -> bool {
        self.denied > 0 && self.repaired + self.got_through + self.failed == 0
    }
}

/// Writes a Failed pod as Running twenty times a second while `fault` runs. The last write comes
/// after it, and must be repaired if there is a mutating webhook.
pub fn under_bad_writes(lab: &mut Lab, name: &str, fault: impl FnOnce(&mut Lab)) -> Tally {
    let admin = lab.cluster.admin.clone();
    let pod = lab.run("default", &pod(name, "Never", "").set("/spec/nodeName", "virtual"));
    let write = move |phase: &str| {
        admin.try_send(
            "PATCH",
            &(path_of(&pod) + "/status"),
            "application/merge-patch+json",
            &json!({"status": {"phase": phase}}),
        )
    };
    write("Failed").unwrap().ok();
    let can_repair = lab.has_mutating_webhook();
    let is_over = Arc::new(AtomicBool::new(false));
    let stream = thread::spawn({
        let is_over = is_over.clone();
        move || {
            let mut tally = Tally::default();
            loop {
                let is_last = is_over.load(Ordering::Relaxed);
                match write("Running") {
                    Ok(reply) if is_in("Failed")(&reply.body) => tally.repaired += 1,
                    outcome => {
                        assert!(!(is_last && can_repair), "the guard did not come back: {outcome:?}");
                        match outcome {
                            Ok(reply) if reply.is_ok() => tally.got_through += 1,
                            Ok(reply) if is_denial(&reply) => tally.denied += 1,
                            other => {
                                println!("a write failed: {other:?}");
                                tally.failed += 1;
                            }
                        }
                        eventually("the pod is Failed again", || {
                            write("Failed").is_ok_and(|reply| reply.is_ok())
                        });
                    }
                }
                if is_last {
                    return tally;
                }
                thread::sleep(Duration::from_millis(50));
            }
        }
    });
    fault(lab);
    is_over.store(true, Ordering::Relaxed);
    let tally = stream.join().unwrap();
    println!("result: {name}: {tally:?}");
    tally
}

fn is_denial(reply: &Reply) -> bool {
    reply.code == 403 && reply.body["message"].as_str().is_some_and(|text| text.contains("phase-reverted"))
}

pub fn failed_calls(lab: &Lab) -> f64 {
    sum_of(
        lab.cluster.admin.get("/metrics").ok().as_str().unwrap(),
        "apiserver_admission_webhook_fail_open_count",
        &[],
    )
}

pub fn wait_for_new_replicas(lab: &Lab, old: &[u32]) {
    let are_replaced = || {
        let replicas = lab.processes("serve");
        replicas.len() == 2 && replicas.iter().all(|id| !old.contains(id))
    };
    assert!(support::within(Duration::from_secs(240), are_replaced), "the replicas were not replaced");
    // The Deployment's status can lag, so have the pods say that these containers are ready.
    eventually("they are ready", || {
        let is_ready = |pod: &Value| {
            pod["metadata"]["labels"]["app.kubernetes.io/component"] == "webhook"
                && pod["status"]["containerStatuses"][0]["ready"] == true
        };
        lab.pods(NAME).iter().filter(|pod| is_ready(pod)).count() == 2
    });
    lab.wait_for_guard();
}

#[test]
fn restarts_of_the_guard_and_the_api_server_and_an_uninstall() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        lab.add_virtual_node();
        let failed_before = failed_calls(lab);
        let tally = under_bad_writes(lab, "rolling-restart", |lab| {
            let old = lab.processes("serve");
            lab.kubectl(&["rollout", "restart", "--namespace", NAME, "deployment/pod-status-guard"]);
            wait_for_new_replicas(lab, &old);
        });
        assert_eq!(
            (tally.denied, tally.got_through, tally.failed, failed_calls(lab)),
            (0, 0, 0, failed_before)
        );

        let tally = under_bad_writes(lab, "each-replica-killed-in-turn", |lab| {
            for replica in lab.processes("serve") {
                let restarts = |lab: &Lab| -> u64 {
                    lab.pods(NAME)
                        .iter()
                        .filter_map(|pod| pod["status"]["containerStatuses"][0]["restartCount"].as_u64())
                        .sum()
                };
                let before = restarts(lab);
                signal(replica, "KILL");
                eventually("it has restarted", || restarts(lab) > before);
                wait_for_new_replicas(lab, &[replica]);
            }
        });
        assert_eq!(tally.failed, 0);

        under_bad_writes(lab, "api-server-restart", |lab| {
            lab.cluster.restart_api_server();
            lab.wait_for_guard();
        });
        lab.assert_doctor_passes();

        lab.run(GUARDED, &pod("repaired", "Always", &until_stopped(7)));
        lab.wait_for(GUARDED, "repaired", is_in("Running"));
        mark_failed(lab, GUARDED, "repaired");
        lab.wait_for(GUARDED, "repaired", |pod| !corrected_rules(pod).is_empty());
        run(lab.cluster.helm().args(["uninstall", NAME]));
        assert_eq!([MUTATING, VALIDATING].map(|path| lab.cluster.admin.get(path).code), [404, 404]);
        eventually("the guard is gone", || lab.processes("serve").is_empty());
        lab.delete_all_pods(GUARDED);
        lab.delete_all_pods("default");
        println!("result: uninstall: no registration is left, and the repaired pods could be deleted");
    });
}

/// Starts 50 pods, calls `then`, lets them all exit at once, and deletes them.
fn finish_fifty(lab: &Lab, name: &str, then: impl FnOnce()) {
    let gate = lab.folder.join(name);
    std::fs::create_dir(&gate).unwrap();
    for index in 0..50 {
        let waiter = pod(&format!("{name}-{index}"), "Never", "until [ -e /scratch/open ]; do sleep 1; done");
        lab.run(
            GUARDED,
            &waiter.set("/spec/volumes/0", json!({"name": "scratch", "hostPath": {"path": gate}})),
        );
    }
    let all_are = |phase| {
        assert!(
            support::within(Duration::from_secs(400), || lab.pods(GUARDED).iter().all(is_in(phase))),
            "{phase}"
        )
    };
    all_are("Running");
    then();
    write(&gate, "open", "");
    let opened = Instant::now();
    all_are("Succeeded");
    println!(
        "result: {name}: 50 pods that exited together were all Succeeded after {} s",
        opened.elapsed().as_secs()
    );
    lab.delete_all_pods(GUARDED);
}

/// A pod still starts and finishes, and every pod can be deleted.
pub fn pass_one_pod(lab: &Lab) {
    lab.run(GUARDED, &pod("meanwhile", "Never", "exit 3"));
    lab.wait_for(GUARDED, "meanwhile", |pod| is_finished(pod) && exit_code(pod) == Some(3));
    lab.delete_all_pods(GUARDED);
}

#[test]
fn pods_start_finish_and_go_while_every_replica_is_down_or_frozen() {
    run_in("1.34.3", &[], |lab| {
        lab.add_virtual_node();
        finish_fifty(lab, "guard-up", || {});

        let tally = under_bad_writes(lab, "all-down", |lab| {
            scale(lab, "0");
            eventually("no replica is left", || lab.processes("serve").is_empty());
            finish_fifty(lab, "guard-down", || {});
            scale(lab, "2");
            wait_for_new_replicas(lab, &[]);
        });
        assert!(tally.denied > 0 && tally.got_through + tally.failed == 0);

        let tally = under_bad_writes(lab, "all-frozen", |lab| {
            let replicas = lab.processes("serve");
            let frozen = std::cell::Cell::new(Instant::now());
            finish_fifty(lab, "guard-frozen", || {
                replicas.iter().for_each(|&replica| signal(replica, "STOP"));
                frozen.set(Instant::now());
            });
            pass_one_pod(lab);
            // Nothing thaws them: the liveness probe has them replaced.
            wait_for_new_replicas(lab, &replicas);
            println!(
                "result: all-frozen: the guard was back by itself within {} s",
                frozen.get().elapsed().as_secs()
            );
        });
        assert!(tally.denied > 0 && tally.got_through + tally.failed == 0);
    });
}

#[test]
fn the_backstop_holds_a_revival_until_a_replica_is_back() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        lab.run(GUARDED, &pod("marked", "Always", &until_stopped(7)));
        lab.wait_for(GUARDED, "marked", is_in("Running"));
        scale(lab, "0");
        eventually("no replica is left", || lab.processes("serve").is_empty());
        mark_failed(lab, GUARDED, "marked");
        let denials = || {
            let metrics = lab.cluster.admin.get("/metrics").ok();
            sum_of(
                metrics.as_str().unwrap(),
                "apiserver_validating_admission_policy_check_total",
                &["backstop", "deny"],
            )
        };
        eventually("the kubelet has tried twice", || denials() >= 2.0);
        lab.run(GUARDED, &pod("meanwhile", "Never", "exit 3"));
        lab.wait_for(GUARDED, "meanwhile", |pod| is_finished(pod) && exit_code(pod) == Some(3));
        lab.run(GUARDED, &pod("stopped", "Always", &until_stopped(4)));
        lab.wait_for(GUARDED, "stopped", is_in("Running"));
        lab.kubectl(&["delete", "pod", "--namespace", GUARDED, "meanwhile", "stopped", "--timeout=120s"]);
        assert!(corrected_rules(&lab.wait_for(GUARDED, "marked", |_| true)).is_empty());

        scale(lab, "2");
        let repaired = lab.wait_for(GUARDED, "marked", |pod| !corrected_rules(pod).is_empty());
        assert!(
            lab.watch
                .states(GUARDED, "marked")
                .iter()
                .skip_while(|pod| !is_finished(pod))
                .all(is_in("Failed"))
        );
        println!(
            "result: held through {} denials, and then repaired by {:?}",
            denials(),
            corrected_rules(&repaired)
        );
        lab.delete_all_pods(GUARDED);
    });
}

#[test]
fn a_frozen_replica_leaves_the_service_and_is_replaced() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let (replicas, frozen) = (lab.processes("serve"), Instant::now());
        signal(replicas[0], "STOP");
        eventually("it has left", || lab.guard_endpoints() == 1);
        let left = frozen.elapsed().as_secs_f32();
        eventually("it has been killed", || !lab.processes("serve").contains(&replicas[0]));
        println!(
            "result: it left the Service after {left:.1} s, and was killed after {} s",
            frozen.elapsed().as_secs()
        );
        lab.wait_for_guard();
    });
}

pub fn scale(lab: &Lab, replicas: &str) {
    lab.kubectl(&["scale", "--namespace", NAME, "deployment/pod-status-guard", "--replicas", replicas]);
}
