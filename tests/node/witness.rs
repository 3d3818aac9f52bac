//! The witness, as a pod from the chart. Each container exits with a code of its own, so that a guess
//! cannot pass.

use std::time::Duration;

use serde_json::{Value, json};
use support::{
    eventually,
    guard::{json_lines, sum_of},
    manifests::NAME,
    process::{Process, memory_of, run, signal},
    within,
};

use crate::{
    BARE, GUARDED, assert_reproduced,
    faults::pass_one_pod,
    lab::{Lab, run_in, run_with_containerd},
    workload::*,
};

const WITH_RECORDER: [&str; 2] = ["witness.enabled=true", "recorder.enabled=true"];

fn metric(lab: &Lab, name: &str, labels: &[&str]) -> f64 {
    let pod =
        lab.pods(NAME).into_iter().find(|pod| pod["spec"]["containers"][0]["name"] == "witness").unwrap();
    let metrics = lab
        .cluster
        .admin
        .get(&format!("{}:9090/proxy/metrics", path(NAME, pod["metadata"]["name"].as_str().unwrap())));
    sum_of(metrics.body.as_str().unwrap_or_default(), &format!("pod_status_guard_witness_{name}"), labels)
}

fn states_own_code(pod: &Value) -> bool {
    pod["status"]["conditions"]
        .to_string()
        .contains(&format!(r#"exitCode\":{},"#, own_code(&pod["metadata"]["uid"])))
}

fn record_of(lab: &Lab, pod: &Value) -> Value {
    let selector = format!("pod-status-guard.io/pod-uid={}", pod["metadata"]["uid"].as_str().unwrap());
    let records = lab
        .cluster
        .admin
        .list(&format!("/apis/pod-status-guard.io/v1alpha1/podexits?labelSelector={selector}"));
    records.first().map_or(Value::Null, |record| record["spec"].clone())
}

/// How many of 100 pods that rollouts delete have their own code in their last watch event.
fn roll_out_100(lab: &Lab, setup: &str) -> usize {
    let watch = [
        "get",
        "pods",
        "-n",
        GUARDED,
        "--watch",
        "--output-watch-events",
        "-o",
        "jsonpath={.type} {.object.metadata.uid} {.object.status.containerStatuses[0].state.terminated.exitCode} {.object.status.containerStatuses[0].state.terminated.reason}{\"\\n\"}",
    ];
    let watch = Process::spawn(lab.cluster.kubectl().args(watch));
    let errors = || lab.containerd().stderr().matches("level=error").count();
    let errors_before = errors();
    let deployment = lab.run_as(GUARDED, "Deployment", &coded("web", "Always"), json!({"replicas": 20}));
    for rollout in 0..=5 {
        lab.kubectl(&["rollout", "status", "--namespace", GUARDED, "deployment/web", "--timeout=300s"]);
        let restart =
            json!({"spec": {"template": {"metadata": {"annotations": {"rollout": rollout.to_string()}}}}});
        (rollout < 5).then(|| lab.cluster.admin.send("PATCH", &deployment, &restart).ok());
    }
    let deleted = || {
        watch
            .stdout()
            .lines()
            .filter_map(|line| Some(line.strip_prefix("DELETED ")?.to_owned()))
            .collect::<Vec<_>>()
    };
    assert!(within(Duration::from_secs(300), || deleted().len() == 100), "{} were deleted", deleted().len());
    let (known, others): (Vec<_>, Vec<_>) = deleted()
        .into_iter()
        .partition(|line| line.ends_with(&format!(" {} Error", own_code(&line[..8].into()))));
    assert!(others.iter().all(|line| !line.ends_with("Error")), "a wrong code: {others:?}");
    let repairs = lab
        .watch
        .deleted(GUARDED)
        .iter()
        .filter(|pod| support::review::corrected_rules(pod).contains(&"exit-witnessed".to_owned()))
        .count();
    let errors = errors() - errors_before;
    println!(
        "result: {setup}: {} of 100 end with their own code, {repairs} of them thanks to the witness; \
        containerd logs {errors} errors",
        known.len()
    );
    assert!(errors <= 2 * 100, "{}", lab.containerd().stderr());
    known.len()
}

#[test]
fn rollouts_on_1_21_lose_exits_without_it() {
    run_in("1.21.2", &["mode=repair"], |lab| {
        assert_reproduced("an exit is lost", roll_out_100(lab, "no witness") < 100)
    });
}

fn rollouts_keep_every_exit(containerd: &str, version: &'static str) {
    run_with_containerd(containerd, version, &["witness.enabled=true"], |lab| {
        assert_eq!(roll_out_100(lab, &format!("containerd {containerd}")), 100);
        assert!(lab.kubectl(&["get", "nodes", "-o", "wide"]).contains(&format!("containerd://{containerd}")));
        let stated = lab
            .watch
            .deleted(GUARDED)
            .into_iter()
            .filter(|pod| pod["status"]["conditions"].to_string().contains("ExitWitnessed"));
        assert!(stated.inspect(|pod| assert!(states_own_code(pod), "{}", pod["status"])).count() > 0);
    });
}

/// containerd then kills the container. It can make up 255, or give the 137 of that kill.
fn a_dead_shim_gives_no_made_up_code(containerd: &str) {
    run_with_containerd(containerd, "1.34.3", &["witness.enabled=true"], |lab| {
        let victim = lab.run(BARE, &coded("victim", "Never"));
        lab.wait_for(BARE, "victim", is_ready);
        // So that the exit is the witness's to state.
        lab.stop_kubelet();
        signal(lab.shim_of(&victim), "KILL");
        let stated = || lab.cluster.admin.get(&path(BARE, "victim")).ok()["status"]["conditions"].to_string();
        eventually("it has decided", || {
            metric(lab, "dropped_total", &["not_real"]) > 0.0 || stated().contains("exitCode")
        });
        let (stated, dropped) = (stated(), metric(lab, "dropped_total", &["not_real"]));
        assert!(stated.contains(r#"exitCode\":137,"#) || !stated.contains("exitCode"), "{stated}");
        println!(
            "result: containerd {containerd}: taken as made up: {dropped}; stated as 137: {}",
            stated.contains("exitCode")
        );
    });
}

#[test]
fn a_dead_shim_of_containerd_1_6() {
    a_dead_shim_gives_no_made_up_code("1.6");
}

#[test]
fn a_dead_shim_of_containerd_1_7() {
    a_dead_shim_gives_no_made_up_code("1.7");
}

#[test]
fn a_dead_shim_of_containerd_2() {
    a_dead_shim_gives_no_made_up_code("2");
}

#[test]
fn rollouts_on_1_21_keep_every_exit_with_containerd_1_6() {
    rollouts_keep_every_exit("1.6", "1.21.2");
}

#[test]
fn rollouts_on_1_21_keep_every_exit_with_containerd_1_7() {
    rollouts_keep_every_exit("1.7", "1.21.2");
}

/// Kubelet 1.21 speaks only CRI v1alpha2, which containerd 2 has dropped.
#[test]
fn rollouts_on_1_34_keep_every_exit_with_containerd_2() {
    rollouts_keep_every_exit("2", "1.34.3");
}

#[test]
fn polling_plain_cri_catches_most() {
    run_in("1.21.2", &["witness.enabled=true", "witness.extraArgs={--poll}"], |lab| {
        assert!(roll_out_100(lab, "polling CRI") >= 80);
    });
}

pub fn force_delete(lab: &Lab, name: &str, count: usize, meanwhile: impl FnOnce()) -> Vec<Value> {
    let names: Vec<_> = (0..count).map(|number| format!("{name}-{number}")).collect();
    let pods: Vec<_> = names.iter().map(|name| lab.run(GUARDED, &coded(name, "Never"))).collect();
    names.iter().for_each(|name| drop(lab.wait_for(GUARDED, name, is_ready)));
    meanwhile();
    names.iter().for_each(|name| {
        drop(lab.cluster.admin.delete(&(path(GUARDED, name) + "?gracePeriodSeconds=0")).ok())
    });
    pods
}

#[track_caller]
pub fn assert_recorded(lab: &Lab, pods: &[Value]) {
    let is_right = |pod: &&Value| {
        let spec = record_of(lab, pod);
        spec["exitCode"] == own_code(&pod["metadata"]["uid"])
            && spec["containers"][0]["source"] == "Witness"
            && spec["cause"] == "Deleted"
    };
    within(Duration::from_secs(120), || pods.iter().all(|pod| is_right(&pod)));
    let wrong: Vec<_> = pods
        .iter()
        .filter(|pod| !is_right(pod))
        .map(|pod| (own_code(&pod["metadata"]["uid"]), record_of(lab, pod).to_string()))
        .collect();
    assert!(wrong.is_empty(), "{} are wrong: {:?}", wrong.len(), wrong[0]);
}

fn force_deleted_pods_have_their_code(version: &'static str) {
    run_in(version, &WITH_RECORDER, |lab| {
        assert_recorded(lab, &force_delete(lab, "forced", 20, || {}));
        println!("result: 20 of 20 force-deleted pods have their own code");
        run(&mut lab.command(&["why", "forced-0"])).lines().for_each(|line| println!("result: {line}"));
    });
}

#[test]
fn force_deleted_pods_have_their_code_on_1_21() {
    force_deleted_pods_have_their_code("1.21.2");
}

#[test]
fn force_deleted_pods_have_their_code_on_1_34() {
    force_deleted_pods_have_their_code("1.34.3");
}

#[test]
fn evicted_pods_show_their_own_code_and_a_missing_command_its_error() {
    run_in("1.34.3", &WITH_RECORDER, |lab| {
        let fallback = pod("absent", "Never", "")
            .set("/spec/containers/0/terminationMessagePolicy", "FallbackToLogsOnError");
        lab.run(GUARDED, &fallback.set("/spec/containers/0/command", json!(["/absent"])));
        let (mut evicted, mut lost, mut placeholder_first) = (0, 0, 0);
        while evicted < 40 || (lost == 0 && evicted < 120) {
            let codes = (evicted + 1..=evicted + 20).map(|code: u8| (format!("hog-{code}"), code));
            codes.clone().for_each(|(name, code)| drop(lab.run(GUARDED, &storage_hog(&name, code))));
            for (name, code) in codes {
                let pod = lab
                    .wait_for(GUARDED, &name, |pod| is_finished(pod) && exit_code(pod) == Some(code.into()));
                lost += support::review::corrected_rules(&pod)
                    .iter()
                    .filter(|rule| *rule == "exit-witnessed")
                    .count();
                let states = lab.watch.states(GUARDED, &name);
                placeholder_first += usize::from(
                    states.iter().any(|pod| state(pod)["terminated"]["reason"] == "ContainerStatusUnknown"),
                );
                eventually("it is recorded", || {
                    record_of(lab, &pod)["exitCode"] == code && record_of(lab, &pod)["cause"] == "Evicted"
                });
            }
            evicted += 20;
        }
        assert_reproduced("the kubelet loses an evicted pod's exit", lost > 0);
        println!(
            "result: {evicted} evicted pods show their own code; the kubelet lost {lost}, and {placeholder_first} had a placeholder stored first"
        );
        let failed = lab.wait_for(GUARDED, "absent", is_finished);
        assert!(
            state(&failed)["terminated"]["message"].as_str().unwrap().contains("/absent"),
            "{}",
            state(&failed)
        );
    });
}

fn calls(lab: &Lab, verb: &str) -> usize {
    let audited = json_lines(&std::fs::read_to_string(lab.folder.join("audit.log")).unwrap());
    audited.iter().filter(|event| event["verb"] == verb && event["stage"] == "ResponseComplete").count()
}

#[test]
fn healthy_exits_cost_no_write_and_probes_no_request() {
    run_in("1.34.3", &["witness.enabled=true"], |lab| {
        let probe = json!({"exec": {"command": ["sh", "-c", "exit 0"]}, "periodSeconds": 1});
        lab.run(
            GUARDED,
            &pod("probed", "Always", &until_stopped(0)).set("/spec/containers/0/readinessProbe", probe),
        );
        lab.wait_for(GUARDED, "probed", is_ready);
        std::thread::sleep(Duration::from_secs(10));
        assert_eq!(calls(lab, "get"), 0);

        lab.run(GUARDED, &pod("looping", "Always", "exit 1"));
        (0..10).for_each(|code| {
            drop(lab.run(GUARDED, &pod(&format!("task-{code}"), "Never", &format!("exit {code}"))))
        });
        lab.wait_for(GUARDED, "looping", |pod| pod["status"]["containerStatuses"][0]["restartCount"] == 3);
        assert!(metric(lab, "exits_total", &[]) >= 13.0 && calls(lab, "get") >= 13);
        // As a workflow engine does.
        for number in 0..5 {
            let name = format!("prompt-{number}");
            lab.run(GUARDED, &pod(&name, "Never", "sleep 2"));
            lab.kubectl(&[
                "wait",
                "-n",
                GUARDED,
                "pod",
                &name,
                "--for=jsonpath={.status.phase}=Succeeded",
                "--timeout=4m",
            ]);
            lab.cluster.admin.delete(&path(GUARDED, &name)).ok();
        }
        std::thread::sleep(Duration::from_secs(11));
        assert_eq!([calls(lab, "patch"), calls(lab, "create"), calls(lab, "watch")], [0; 3]);
        println!(
            "result: {} healthy exits cost {} reads and no write",
            metric(lab, "exits_total", &[]),
            calls(lab, "get")
        );
    });
}

#[test]
fn it_survives_restarts_and_its_faults_harm_no_pod() {
    run_in("1.34.3", &WITH_RECORDER, |lab| {
        lab.restart_containerd();
        eventually("it has reconnected", || metric(lab, "connected", &[]) == 1.0);
        assert_recorded(lab, &force_delete(lab, "after-containerd", 3, || {}));
        lab.cluster.restart_api_server();
        lab.wait_for_guard();
        assert_recorded(lab, &force_delete(lab, "after-api-server", 3, || {}));

        // The container exits while neither the kubelet nor the witness can see it.
        lab.run(GUARDED, &coded("unseen", "Never"));
        let id =
            lab.wait_for(GUARDED, "unseen", is_ready)["status"]["containerStatuses"][0]["containerID"].take();
        lab.stop_kubelet();
        signal(lab.processes("witness")[0], "KILL");
        lab.ctr(&["tasks", "kill", id.as_str().unwrap().trim_start_matches("containerd://")]);
        let successor = Process::spawn(&mut lab.command(&["witness"]));
        lab.wait_for(GUARDED, "unseen", states_own_code);
        drop(successor);
        lab.start_kubelet();
        pass_one_pod(lab);
        eventually("it is back", || metric(lab, "connected", &[]) == 1.0);

        let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/pod-status-guard-witness";
        let rules = lab.cluster.admin.get(role).ok()["rules"].take();
        lab.cluster.admin.send("PATCH", role, &json!({"rules": []})).ok();
        pass_one_pod(lab);
        let said = String::from_utf8(lab.command(&["doctor"]).output().unwrap().stdout).unwrap();
        assert!(
            said.contains("may not get pods")
                && said.contains("no working witness on n1: the API server refuses"),
            "{said}"
        );
        lab.cluster.admin.send("PATCH", role, &json!({"rules": rules})).ok();

        let frozen = lab.processes("witness")[0];
        signal(frozen, "STOP");
        pass_one_pod(lab);
        eventually("its liveness probe has it replaced", || {
            lab.processes("witness").iter().any(|id| *id != frozen)
        });
    });
}

#[test]
fn doctor_gives_the_cure_for_a_witness_that_finds_no_socket() {
    run_in("1.34.3", &["witness.enabled=true"], |lab| {
        let upgrade = ["upgrade", NAME, "manifests/chart", "--reset-then-reuse-values"];
        run(lab.cluster.helm().args(upgrade).arg("--set=witness.runtimeDirectory=/var/log"));
        eventually("doctor names it", || {
            let said = String::from_utf8(lab.command(&["doctor"]).output().unwrap().stdout).unwrap();
            said.contains("on n1: found no runtime's socket") && said.contains("set witness.runtimeDirectory")
        });
    });
}

/// The subscriber is outside a pod here, so that no liveness probe ends the experiment.
#[test]
fn a_frozen_witness_costs_containerd_little() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let probe = json!({"exec": {"command": ["sh", "-c", "exit 0"]}, "periodSeconds": 1});
        for number in 0..10 {
            lab.run(
                GUARDED,
                &pod(&format!("probed-{number}"), "Always", &until_stopped(0))
                    .set("/spec/containers/0/readinessProbe", probe.clone()),
            );
        }
        eventually("all are probed", || lab.pods(GUARDED).iter().all(is_ready));
        let witness = Process::spawn(&mut lab.command(&["witness"]));
        eventually("it has connected", || witness.stderr().contains("connected"));
        std::thread::sleep(Duration::from_secs(20));
        let (events, before) = (
            Process::spawn(lab.ctr_command().args(["events", r#"topic=="/tasks/exit""#])),
            memory_of(lab.containerd().id()),
        );
        witness.signal("STOP");
        std::thread::sleep(Duration::from_secs(120));
        pass_one_pod(lab);
        let (exits, growth) =
            (events.stdout().lines().count(), memory_of(lab.containerd().id()).saturating_sub(before));
        println!("result: frozen through {exits} exit events, containerd grew by {} kB", growth / 1000);
        assert!(exits > 500 && growth < 32 << 20);
    });
}
