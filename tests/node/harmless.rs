//! Healthy workloads end the same with and without the guard.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use support::{eventually, items, pki::write, review::annotation, story::Pod};

use crate::{
    BARE, BOTH, GUARDED,
    lab::{Lab, run_in},
    workload::*,
};

/// Fails with this code on the first run, and then does the rest.
fn fails_once(code: u8, rest: &str) -> String {
    format!("[ -e /scratch/ran ] || {{ echo >/scratch/ran; sleep 1; exit {code}; }}; {rest}")
}

/// Pods that end by themselves, with their phase and exit codes.
fn finishing() -> Vec<(Pod, &'static str)> {
    let with_init = |pod: Pod, script| pod.set("/spec/initContainers", json!([container("setup", script)]));
    let retry_on_42 = json!([{"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}]);
    let rules =
        pod("rules", "Never", &fails_once(42, "exit 1")).set("/spec/containers/0/restartPolicy", "Never");
    let sidecar = with_init(pod("sidecar", "Never", "sleep 5"), until_stopped(7).leak());
    vec![
        (pod("retry", "OnFailure", &fails_once(1, "exit 0")), "Succeeded app=0"),
        (with_init(pod("init", "Never", "exit 0"), "exit 0"), "Succeeded setup=0 app=0"),
        (with_init(pod("init-fails", "Never", "exit 0"), "exit 6"), "Failed setup=6 app=none"),
        (sidecar.set("/spec/initContainers/0/restartPolicy", "Always"), "Succeeded setup=7 app=0"),
        (rules.set("/spec/containers/0/restartPolicyRules", retry_on_42), "Failed app=1"),
        (storage_hog("evicted", 7), "Failed Evicted app=7"),
    ]
}

fn ending(pod: &Value) -> String {
    let status = &pod["status"];
    let mut words: Vec<_> =
        ["phase", "reason"].iter().filter_map(|field| status[field].as_str()).map(str::to_owned).collect();
    for entry in ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"]
        .iter()
        .flat_map(|list| items(&status[list]))
    {
        let code = entry["state"]["terminated"]["exitCode"]
            .as_i64()
            .map_or("none".to_owned(), |code| code.to_string());
        words.push(format!("{}={code}", entry["name"].as_str().unwrap()));
    }
    words.join(" ")
}

fn name(pod: &Pod) -> &str {
    pod.0["metadata"]["name"].as_str().unwrap()
}

fn start_workloads(lab: &Lab, namespace: &str) {
    finishing().iter().for_each(|(pod, _)| drop(lab.run(namespace, pod)));
    lab.run(namespace, &pod("crash-loop", "Always", "sleep 1; exit 3"));
    for name in ["debugged", "drained"] {
        lab.run(namespace, &pod(name, "Always", &until_stopped(7)));
    }
    let policy = json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let resized = pod("resized", "Always", &until_stopped(7)).set("/spec/containers/0/resizePolicy", policy);
    lab.run(
        namespace,
        &resized.set("/spec/containers/0/resources", json!({"limits": {"cpu": "200m", "memory": "32Mi"}})),
    );
    let fixed = pod("static", "Always", &until_stopped(0))
        .set("/metadata/namespace", namespace)
        .without("/spec/nodeName");
    write(&lab.folder.join("static"), &format!("{namespace}.json"), fixed.0.to_string());
}

fn disturb(lab: &Lab, namespace: &str) {
    let admin = &lab.cluster.admin;
    for name in ["debugged", "drained", "static-n1"] {
        lab.wait_for(namespace, name, is_in("Running"));
    }
    // First in place, and then with a restart.
    for (resource, amount, restarts) in [("cpu", "300m", 0), ("memory", "48Mi", 1)] {
        lab.wait_for(namespace, "resized", is_in("Running"));
        let resize = ["limits", "requests"].map(|kind| json!({"op": "replace", "path": format!("/spec/containers/0/resources/{kind}/{resource}"), "value": amount}));
        admin
            .try_send(
                "PATCH",
                &(path(namespace, "resized") + "/resize"),
                "application/json-patch+json",
                &json!(resize),
            )
            .unwrap()
            .ok();
        lab.wait_for(namespace, "resized", |pod| {
            let entry = &pod["status"]["containerStatuses"][0];
            entry["resources"]["limits"][resource] == amount && entry["restartCount"] == restarts
        });
    }
    let debug = json!({"spec": {"ephemeralContainers": [container("debug", "exit 8")]}});
    admin.send("PATCH", &(path(namespace, "debugged") + "/ephemeralcontainers"), &debug).ok();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "drained"}});
    admin.send("POST", &(path(namespace, "drained") + "/eviction"), &eviction).ok();
    for index in 0..10 {
        let rapid = pod(&format!("rapid-{index}"), ["Never", "Always"][index % 2], &until_stopped(7));
        lab.run(namespace, &rapid);
        std::thread::sleep(Duration::from_millis(250) * index as u32);
        admin.delete(&path(namespace, name(&rapid))).ok();
    }
}

fn scenario(lab: &mut Lab) {
    BOTH.iter().for_each(|namespace| start_workloads(lab, namespace));
    BOTH.iter().for_each(|namespace| disturb(lab, namespace));
    for namespace in BOTH {
        finishing().iter().for_each(|(pod, _)| drop(lab.wait_for(namespace, name(pod), is_finished)));
        lab.wait_for(namespace, "debugged", |pod| ending(pod).ends_with("debug=8"));
        lab.wait_for(namespace, "crash-loop", |pod| {
            pod["status"]["containerStatuses"][0]["restartCount"].as_u64() >= Some(2)
        });
    }
    lab.stop_kubelet();
    lab.start_kubelet();
    for namespace in BOTH {
        lab.run(namespace, &pod("after-restart", "Never", "sleep 5"));
    }
    BOTH.iter().for_each(|namespace| drop(lab.wait_for(namespace, "after-restart", is_in("Succeeded"))));
    for namespace in BOTH {
        fs::remove_file(lab.folder.join(format!("static/{namespace}.json"))).unwrap();
        lab.cluster.admin.delete(&path(namespace, "debugged")).ok();
    }
    BOTH.iter().for_each(|namespace| {
        eventually("the static pod is gone", || !lab.cluster.admin.get(&path(namespace, "static-n1")).is_ok())
    });
    BOTH.iter().for_each(|namespace| lab.delete_all_pods(namespace));

    let pods = finishing();
    let mut expected: Vec<_> = pods.iter().map(|(pod, ending)| (name(pod), *ending)).collect();
    expected.extend([
        ("drained", "Failed app=7"),
        ("resized", "Failed app=7"),
        ("debugged", "Failed app=7 debug=8"),
        ("after-restart", "Succeeded app=0"),
    ]);
    for (name, expected) in expected {
        for namespace in BOTH {
            let pod = lab.watch.states(namespace, name).pop().unwrap();
            // Now and then the kubelet removes an evicted container before it has read its exit.
            let was_never_reported = name == "evicted"
                && state(&pod)["terminated"]["reason"] == "ContainerStatusUnknown"
                && lab.watch.states(namespace, name).iter().all(|pod| exit_code(pod) != Some(7));
            let expected = if was_never_reported { "Failed Evicted app=137" } else { expected };
            assert_eq!(ending(&pod), expected, "{pod}");
        }
    }
    // How these end depends on the moment of their deletion, with or without the guard.
    let [bare, guarded] = BOTH.map(|namespace| lab.watch.deleted(namespace));
    let is_racing = |pod: &&Value| {
        ["rapid-", "crash-loop"]
            .iter()
            .any(|start| pod["metadata"]["name"].as_str().unwrap().starts_with(start))
    };
    assert_eq!(
        [&bare, &guarded].map(|pods| pods.iter().filter(is_racing).filter(|pod| is_finished(pod)).count()),
        [11, 11]
    );
    assert_eq!(guarded.iter().filter_map(annotation).collect::<Vec<_>>(), [""; 0], "nothing needed a repair");
    println!(
        "result: {} pods in {GUARDED} ended as those in {BARE}, with no correction, and were deleted",
        guarded.len()
    );
}

#[test]
fn repair_mode_harms_no_healthy_workload() {
    run_in("1.34.3", &[], scenario);
}

#[test]
fn reject_mode_harms_no_healthy_workload() {
    run_in("1.34.3", &["mode=reject"], scenario);
}
