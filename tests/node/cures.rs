//! Each fault, shown without the guard and cured with it.

use std::time::Duration;

use serde_json::{Value, json};
use support::{
    api::path_of,
    eventually,
    process::{Process, isolated},
    review::corrected_rules,
    story::{self, INFERRED, NEVER_REPORTED, exit, running, waiting},
    within,
};

use crate::{
    BARE, BOTH, GUARDED, assert_reproduced,
    lab::{Lab, run_in},
    workload::*,
};

const RACE: Duration = Duration::from_secs(90);

#[test]
fn rollouts_on_1_21_leave_no_pod_waiting() {
    run_in("1.21.2", &["mode=repair"], |lab| {
        let admin = &lab.cluster.admin;
        let web = pod("web", "Always", &until_stopped(0));
        let deployments =
            BOTH.map(|namespace| lab.run_as(namespace, "Deployment", &web, json!({"replicas": 4})));
        for rollout in 0..=4 {
            for namespace in BOTH {
                lab.kubectl(&[
                    "rollout",
                    "status",
                    "--namespace",
                    namespace,
                    "deployment/web",
                    "--timeout=240s",
                ]);
            }
            let restart = json!({"spec": {"template": {"metadata": {"annotations": {"rollout": rollout.to_string()}}}}});
            deployments
                .iter()
                .filter(|_| rollout < 4)
                .for_each(|path| drop(admin.send("PATCH", path, &restart).ok()));
        }
        eventually("the old pods are gone", || {
            BOTH.iter().all(|namespace| lab.watch.deleted(namespace).len() == 16)
        });

        let [bare, guarded] = BOTH.map(|namespace| {
            let last_states = lab.watch.deleted(namespace);
            let count = |is: &dyn Fn(&Value) -> bool| last_states.iter().filter(|pod| is(state(pod))).count();
            let waiting = count(&|state| state["waiting"].is_object());
            let real = count(&|state| state["terminated"]["exitCode"] == 0);
            let closed = count(&|state| state["terminated"]["message"] == NEVER_REPORTED);
            let lost = count(&|state| state["terminated"]["reason"] == "ContainerStatusUnknown") - closed;
            println!("result: {namespace}: of 16, {waiting} waiting, {real} with a real code, {closed} closed as unknown by the guard and {lost} by the kubelet");
            assert_eq!(waiting + real + closed + lost, 16, "{}", json!(last_states));
            waiting
        });
        assert_reproduced("a deleted pod ends as waiting", bare > 0);
        assert_eq!(guarded, 0);
    });
}

/// Runs a pod that needs a node label, and restarts the kubelet without that label.
fn readmit(lab: &mut Lab, pod: story::Pod, is_ready: impl Fn(&Value) -> bool) {
    lab.label_node("a".into());
    // The kubelet admits pods by its own copy of the node, which takes a moment to follow.
    std::thread::sleep(Duration::from_secs(3));
    let pod = pod.set("/spec/nodeSelector", json!({"pool": "a"}));
    BOTH.iter().for_each(|namespace| drop(lab.run(namespace, &pod)));
    BOTH.iter().for_each(|namespace| drop(lab.wait_for(namespace, "readmitted", &is_ready)));
    lab.stop_kubelet();
    lab.label_node(Value::Null);
    lab.start_kubelet();
}

/// Whether anything stored since `holds` first held has undone it.
fn was_undone(lab: &Lab, namespace: &str, name: &str, holds: impl Fn(&Value) -> bool) -> bool {
    lab.watch.states(namespace, name).iter().skip_while(|pod| !holds(pod)).any(|pod| !holds(pod))
}

/// Shows that `holds` is undone without the guard, and with it is repaired and never undone.
fn assert_cured(lab: &Lab, name: &str, rule: &str, holds: impl Fn(&Value) -> bool) {
    let reproduced = within(RACE, || was_undone(lab, BARE, name, &holds));
    let history: Vec<_> = lab
        .watch
        .states(BARE, name)
        .iter()
        .map(|pod| format!("{} {}", pod["status"]["phase"], state(pod)))
        .collect();
    assert_reproduced(&format!("{rule}, in {history:#?}"), reproduced);
    let is_repaired = |pod: &Value| corrected_rules(pod).iter().any(|found| found == rule);
    let pod = lab.wait_for(GUARDED, name, |pod| is_repaired(pod) || !holds(pod));
    // Two of the kubelet's resends.
    assert!(!within(Duration::from_secs(22), || was_undone(lab, GUARDED, name, &holds)), "{}", pod["status"]);
    println!("result: {name}: undone without the guard; held with it, by {:?}", corrected_rules(&pod));
}

#[test]
fn a_succeeded_pod_survives_a_kubelet_restart_on_1_30() {
    run_in("1.30.3", &[], |lab| {
        let has_succeeded = |pod: &Value| is_in("Succeeded")(pod) && exit_code(pod) == Some(0);
        readmit(lab, pod("readmitted", "Never", "exit 0"), has_succeeded);
        assert_cured(lab, "readmitted", "phase-flipped", has_succeeded);
        lab.delete_all_pods(GUARDED);
    });
}

#[test]
fn an_exit_survives_a_kubelet_restart_and_failed_stays_failed_on_1_34() {
    run_in("1.34.3", &[], |lab| {
        let containers = json!([container("app", "exit 5"), container("helper", &until_stopped(7))]);
        let has_exit = |pod: &Value| exit_code(pod) == Some(5);
        let is_half_done = |pod: &Value| {
            has_exit(pod) && pod["status"]["containerStatuses"][1]["state"]["running"].is_object()
        };
        readmit(lab, pod("readmitted", "Never", "").set("/spec/containers", containers), is_half_done);
        assert_cured(lab, "readmitted", "exit-dropped", has_exit);

        let pipeline = format!(
            "{:?} get pods -n {BARE} -w -o json | {:?} check",
            lab.cluster.kubectl().get_program(),
            support::binary!()
        );
        let check = Process::spawn(
            isolated("sh").env("KUBECONFIG", lab.cluster.kubeconfig("admin", BARE)).args(["-c", &pipeline]),
        );
        for namespace in BOTH {
            lab.run(namespace, &pod("marked", "Always", &until_stopped(7)));
            lab.wait_for(namespace, "marked", is_in("Running"));
            mark_failed(lab, namespace, "marked");
        }
        let marked = std::time::Instant::now();
        assert_cured(lab, "marked", "phase-reverted", is_in("Failed"));
        lab.wait_for(GUARDED, "marked", |pod| state(pod)["terminated"].is_object());
        println!("result: marked: its container had stopped within {} s", marked.elapsed().as_secs());
        assert!(check.stdout().contains("phase-reverted"), "{}", check.stdout());
        check.stdout().lines().for_each(|line| println!("result: {line}"));
        lab.delete_all_pods(GUARDED);
    });
}

pub fn mark_failed(lab: &Lab, namespace: &str, name: &str) {
    let failed = json!({"status": {"phase": "Failed", "reason": "Marked"}});
    lab.cluster.admin.send("PATCH", &(path(namespace, name) + "/status"), &failed).ok();
}

#[test]
fn a_virtual_kubelets_success_shows_an_inferred_exit_code() {
    run_in("1.34.3", &[], |lab| {
        lab.add_virtual_node();
        let [bare, guarded] = BOTH.map(|namespace| {
            let own_copy = lab.run(namespace, &pod("step", "Never", "").set("/spec/nodeName", "virtual"));
            let done = story::never().succeeded().app(waiting("Terminated"));
            for status in [story::never().app(running()), done.clone(), done] {
                lab.cluster.admin.write_status(&own_copy, &status.0["status"], "").ok();
            }
            let describe = || lab.kubectl(&["describe", "pod", "--namespace", namespace, "step"]);
            eventually("the Event shows", || namespace == BARE || describe().contains("StatusRepaired"));
            describe().split_whitespace().collect::<Vec<_>>().join(" ")
        });
        assert_reproduced(
            "no exit code",
            bare.contains("State: Waiting Reason: Terminated") && !bare.contains("Exit Code"),
        );
        assert!(
            guarded
                .contains(&format!("State: Terminated Reason: Completed Message: {INFERRED} Exit Code: 0")),
            "{guarded}"
        );
        println!(
            "result: kubectl describe shows no exit code without the guard; with it 0, marked as inferred"
        );
    });
}

#[test]
fn a_dropped_disruption_no_longer_fails_a_job() {
    run_in("1.34.3", &[], |lab| {
        let admin = &lab.cluster.admin;
        lab.add_virtual_node();
        let [bare, guarded] = BOTH.map(|namespace| {
            let job = path_of(&admin.create(&json!({
                "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job", "namespace": namespace},
                "spec": {
                    "backoffLimit": 0,
                    "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]},
                    "template": {"spec": pod("", "Never", "").set("/spec/nodeName", "virtual").0["spec"]},
                },
            })));
            // The disruption controller calls off a condition that is two minutes old.
            let disrupted = (story::never().app(running()).condition("DisruptionTarget", "True"))
                .set("/status/conditions/0/lastTransitionTime", jiff::Timestamp::now().to_string());
            let mut runs = [vec![disrupted, story::never().failed().app(exit(137))], vec![story::never().succeeded().app(exit(0))]].into_iter();
            eventually("the Job ends", || {
                if let Some(pod) = lab.pods(namespace).into_iter().find(is_in("Pending")) {
                    let status = path(namespace, pod["metadata"]["name"].as_str().unwrap()) + "/status";
                    for write in runs.next().unwrap() {
                        let replace = json!([{"op": "replace", "path": "/status", "value": write.0["status"]}]);
                        admin.try_send("PATCH", &status, "application/json-patch+json", &replace).unwrap().ok();
                    }
                }
                lab.has_condition(&job, "Failed") || lab.has_condition(&job, "Complete")
            });
            lab.has_condition(&job, "Complete")
        });
        assert_reproduced("the Job fails", !bare);
        assert!(guarded);
        println!("result: the Job fails without the guard, and completes with it");
    });
}

#[test]
fn an_evicted_pod_that_exits_0_is_recorded_as_evicted() {
    run_in("1.34.3", &["recorder.enabled=true"], |lab| {
        let memory = json!({"limits": {"memory": "32Mi"}});
        let pods = [
            pod("backup", "Never", "exit 0"),
            pod("import", "Never", "exit 3"),
            pod("train", "Never", "sleep 2; exec dd if=/dev/zero of=/dev/null bs=100M count=1")
                .set("/spec/containers/0/resources", memory),
        ];
        pods.iter().for_each(|pod| drop(lab.run(GUARDED, pod)));
        // Now and then the kubelet removes an evicted container before it has read its exit.
        let evict = |_| {
            lab.run(GUARDED, &storage_hog("render", 0));
            let evicted = lab.wait_for(GUARDED, "render", is_finished);
            lab.cluster.admin.delete(&path(GUARDED, "render")).ok();
            eventually("it is gone", || !lab.cluster.admin.get(&path(GUARDED, "render")).is_ok());
            Some(evicted).filter(|pod| exit_code(pod) == Some(0))
        };
        let evicted = (0..5).find_map(evict);
        assert_reproduced("an evicted pod exits 0", evicted.is_some());
        let evicted = evicted.unwrap();
        let uid = evicted["metadata"]["uid"].as_str().unwrap();
        eventually("all have finished", || lab.pods(GUARDED).iter().all(is_finished));
        lab.delete_all_pods(GUARDED);

        let records = "/apis/pod-status-guard.io/v1alpha1/namespaces/guarded/podexits";
        let record = || {
            lab.cluster.admin.get(&format!("{records}?labelSelector=pod-status-guard.io/pod-uid={uid}")).ok()
                ["items"][0]["spec"]
                .take()
        };
        eventually("it is recorded as evicted", || record()["cause"] == "Evicted");
        // It passed its own storage limit, as a retry would too.
        let told = ["result", "detail", "exitCode"].map(|field| record()[field].take());
        assert_eq!(told, [json!("Failed"), json!("StorageLimitExceeded"), json!(0)]);
        println!(
            "result: its own status said {}, reason {}",
            evicted["status"]["phase"], evicted["status"]["reason"]
        );
        lab.kubectl(&["get", "podexits", "--namespace", GUARDED])
            .lines()
            .for_each(|row| println!("result: {row}"));
    });
}
