//! Jobs whose pods are interrupted, with `fail-if-interrupted` and without it.

use std::{thread, time::Duration};

use serde_json::{Value, json};
use support::{
    api::path_of,
    cases::FAIL,
    eventually,
    guard::{json_lines, sum_of},
    items,
    manifests::{self, NAME},
    process::run,
    story::Pod,
    within,
};

use crate::{
    BARE, GUARDED,
    faults::wait_for_new_replicas,
    lab::{Lab, run_in},
    workload::*,
};

/// The spec of the Job in the docs.
pub fn documented_spec() -> Value {
    let yaml =
        include_str!("../../docs/retries.md").split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    manifests::parse(yaml)[0]["spec"].take()
}

pub fn policy() -> Value {
    documented_spec()["podFailurePolicy"].take()
}

/// Its pod can write in `/work`, which outlasts it.
pub fn create_job(lab: &Lab, name: &str, is_opted_in: bool, pod: Pod, mut spec: Value) {
    let folder = lab.folder.join("work").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    let pod = (pod.set("/spec/volumes/0", json!({"name": "scratch", "hostPath": {"path": folder}})))
        .set("/spec/containers/0/volumeMounts/0/mountPath", "/work");
    let annotations = if is_opted_in { json!({FAIL: "true"}) } else { json!({}) };
    spec["template"] = json!({"metadata": {"annotations": annotations}, "spec": pod.0["spec"]});
    lab.cluster.admin.create(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": GUARDED}, "spec": spec}));
}

/// The first attempt runs until it is stopped, and then exits with this code. A later one does the work.
pub fn worker(code: u8) -> Pod {
    let first = format!("trap 'exit {code}' TERM; : >/work/began; sleep 9999 & wait");
    pod("", "Never", &format!("if cat /work/began; then : >/work/done; else {first}; fi"))
}

pub fn has(lab: &Lab, job: &str, file: &str) -> bool {
    lab.folder.join("work").join(job).join(file).exists()
}

pub fn pod_of(lab: &Lab, job: &str) -> Option<Value> {
    let pods =
        lab.cluster.admin.list(&format!("/api/v1/namespaces/{GUARDED}/pods?labelSelector=job-name={job}"));
    pods.into_iter().find(|pod| !is_finished(pod) && pod["metadata"]["deletionTimestamp"].is_null())
}

pub fn name_of(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

pub fn running_pod(lab: &Lab, job: &str) -> String {
    eventually("its work has begun", || has(lab, job, "began"));
    let name = name_of(&pod_of(lab, job).unwrap()).to_owned();
    lab.wait_for(GUARDED, &name, is_in("Running"));
    name
}

pub fn evict(lab: &Lab, pod: &str) {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    lab.cluster.admin.send("POST", &format!("{}/eviction", path(GUARDED, pod)), &eviction);
}

/// The Job's final condition, and how many failures it counted.
pub fn end_of(lab: &Lab, job: &str) -> (&'static str, i64) {
    let path = format!("/apis/batch/v1/namespaces/{GUARDED}/jobs/{job}");
    let end = || ["Complete", "Failed"].into_iter().find(|kind| lab.has_condition(&path, kind));
    assert!(
        within(Duration::from_secs(400), || end().is_some()),
        "{job}: {}",
        lab.cluster.admin.get(&path).body["status"]
    );
    (end().unwrap(), lab.cluster.admin.get(&path).ok()["status"]["failed"].as_i64().unwrap_or(0))
}

#[track_caller]
fn assert_runs_again_only_if_opted_in(lab: &Lab, row: &str, without: &str) {
    let [opted, plain] = ["in", "out"].map(|suffix| format!("{row}-{suffix}"));
    assert_eq!((end_of(lab, &opted).0, has(lab, &opted, "done")), ("Complete", true), "{opted}");
    assert_eq!((end_of(lab, &plain).0, has(lab, &plain, "done")), (without, false), "{plain}");
    println!(
        "result: {row}: ran again with the annotation, and was {without} with its work undone without it"
    );
}

#[test]
fn an_interrupted_job_runs_again_and_an_oom_kill_is_not_retried() {
    run_in("1.34.3", &["recorder.enabled=true"], |lab| {
        let admin = &lab.cluster.admin;
        let with_policy = json!({"backoffLimit": 0, "podFailurePolicy": policy()});
        let both = |row: &str, pod: Pod, spec: &Value| {
            [("in", true), ("out", false)].map(|(suffix, is_opted_in)| {
                create_job(lab, &format!("{row}-{suffix}"), is_opted_in, pod.clone(), spec.clone());
                format!("{row}-{suffix}")
            })
        };
        let hog = pod("", "Never", "sleep 2; exec dd if=/dev/zero of=/dev/null bs=100M count=1");
        let hog = hog.set("/spec/containers/0/resources", json!({"limits": {"memory": "32Mi"}}));
        both("oom", hog, &json!({"backoffLimit": 2, "podFailurePolicy": policy()}));
        let delete = |pod: &str| drop(admin.delete(&path(GUARDED, pod)));
        let force = |pod: &str| drop(admin.delete(&format!("{}?gracePeriodSeconds=0", path(GUARDED, pod))));
        type Interrupt<'a> = &'a dyn Fn(&str);
        let rows: [(&str, u8, &Value, Interrupt); 5] = [
            ("drained", 0, &with_policy, &|pod| evict(lab, pod)),
            // The Job controller counts a pod that is being deleted as failed, unless it is told to wait.
            ("no-policy", 0, &json!({"podReplacementPolicy": "Failed"}), &|pod| evict(lab, pod)),
            ("deleted", 0, &with_policy, &delete),
            ("deleted-7", 7, &with_policy, &delete),
            ("forced", 0, &with_policy, &force),
        ];
        for (row, code, spec, interrupt) in rows {
            both(row, worker(code), spec).iter().for_each(|job| interrupt(&running_pod(lab, job)));
        }

        // Each of these holds a port, for which a more important pod preempts it.
        admin.create(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}));
        for (job, port) in [("preempted-in", 7001), ("preempted-out", 7002)] {
            let on_port = |pod: Pod| {
                pod.without("/spec/nodeName")
                    .set("/spec/containers/0/ports", json!([{"containerPort": port}]))
            };
            create_job(lab, job, job.ends_with("in"), on_port(worker(0)), with_policy.clone());
            running_pod(lab, job);
            lab.run(
                GUARDED,
                &on_port(pod(&format!("urgent-{port}"), "Never", "")).set("/spec/priorityClassName", "high"),
            );
        }
        for row in ["drained", "no-policy", "deleted", "forced", "preempted"] {
            assert_runs_again_only_if_opted_in(lab, row, "Complete");
        }
        assert_runs_again_only_if_opted_in(lab, "deleted-7", "Failed");
        assert_eq!(end_of(lab, "deleted-7-in").1, 0, "an interruption is not counted");
        assert_eq!([end_of(lab, "oom-in"), end_of(lab, "oom-out")], [("Failed", 1), ("Failed", 3)]);

        let why = |job: &str, args: &[&str]| run(lab.command(&["why", &format!("job/{job}")]).args(args));
        for row in ["drained", "deleted", "deleted-7", "preempted", "oom"] {
            let [opted, plain] = ["in", "out"].map(|suffix| {
                let spec = json_lines(&why(&format!("{row}-{suffix}"), &["-o", "json"]))[0]["spec"].take();
                ["result", "cause", "detail", "exitCode"].map(|field| spec[field].clone())
            });
            assert_eq!(opted, plain, "{row}");
        }
        assert!(why("drained-out", &[]).lines().next().unwrap().contains(FAIL));
        let first = json_lines(&why("drained-in", &["-o", "json"]))[0]["spec"]["pod"]["name"].take();
        assert!(run(&mut lab.command(&["why", first.as_str().unwrap()])).contains("The guard failed it"));
        let noted = admin.list("/api/v1/events?fieldSelector=reason=StatusNoted");
        assert!(json!(noted).to_string().contains("success-interrupted"));
    });
}

/// Fills the kubelet's disk until `condition` holds. Every pod that is evicted then stays on the node.
pub fn under_disk_pressure(condition: impl FnMut() -> bool) {
    let file = "/var/lib/kubelet/filler";
    std::fs::write(file, vec![0; 300 << 20]).unwrap();
    assert!(within(Duration::from_secs(240), condition), "nothing was evicted");
    std::fs::remove_file(file).unwrap();
}

fn stays_failed_quietly(mode: &str) {
    let values = [mode, "priorityClassName=system-node-critical"];
    run_in("1.34.3", &values, |lab| {
        let admin = &lab.cluster.admin;
        let metric =
            |name: &str, labels: &[&str]| sum_of(admin.get("/metrics").ok().as_str().unwrap(), name, labels);
        // A node is also refused writes to a pod that is gone, so the count of all 403s would not do.
        let all_denials = || {
            metric("apiserver_admission_webhook_rejection_count", &["pod-status-guard"])
                + metric("apiserver_validating_admission_policy_check_total", &["backstop", "deny"])
        };
        // In reject mode, `doctor` has had its canary's write denied by now.
        let of_doctor = all_denials();
        let denials = || all_denials() - of_doctor;
        let spec = json!({"backoffLimit": 0, "podFailurePolicy": policy()});
        let [opted, plain] = [("disk-in", true), ("disk-out", false)].map(|(job, is_opted_in)| {
            create_job(lab, job, is_opted_in, worker(0).without("/spec/nodeName"), spec.clone());
            running_pod(lab, job)
        });
        let get = |pod: &str| admin.get(&path(GUARDED, pod)).ok();
        under_disk_pressure(|| is_finished(&get(&opted)) && is_finished(&get(&plain)));
        assert_runs_again_only_if_opted_in(lab, "disk", "Complete");

        let events = || {
            let about = format!("/api/v1/events?fieldSelector=source={NAME},involvedObject.name={opted}");
            admin.list(&about).iter().map(|event| event["reason"].clone()).collect::<Vec<_>>()
        };
        let calls =
            || metric("apiserver_admission_webhook_admission_duration_seconds_count", &["mutate.pod-status"]);
        // The kubelet clears the pod's address a moment after it has finished.
        thread::sleep(Duration::from_secs(20));
        let before = get(&opted);
        let calls_before = calls();
        assert_eq!([&before["status"]["phase"], &before["status"]["reason"]], ["Failed", "WorkInterrupted"]);
        thread::sleep(Duration::from_secs(150));
        let old = lab.processes("serve");
        lab.kubectl(&["rollout", "restart", "--namespace", NAME, "deployment/pod-status-guard"]);
        wait_for_new_replicas(lab, &old);
        thread::sleep(Duration::from_secs(150));
        assert_eq!(get(&opted), before);
        assert_eq!((events(), denials()), (vec![json!("StatusRepaired")], 0.0));
        println!("result: {mode}: {} calls in five minutes changed nothing", calls() - calls_before);

        lab.kubectl(&["scale", "--namespace", NAME, "deployment/pod-status-guard", "--replicas=0"]);
        eventually("no replica is left", || lab.processes("serve").is_empty());
        eventually("the backstop has held the resend", || denials() >= 2.0);
        assert_eq!(get(&opted), before);
        lab.delete_all_pods(GUARDED);
    });
}

#[test]
fn a_failed_pod_stays_quietly_on_its_node_in_repair_mode() {
    stays_failed_quietly("mode=repair");
}

#[test]
fn a_failed_pod_stays_quietly_on_its_node_in_reject_mode() {
    stays_failed_quietly("mode=reject");
}

#[test]
fn pods_that_opted_in_and_end_by_themselves_are_stored_as_without_the_guard() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let shape = |pod: &Value| {
            let status = &pod["status"];
            let conditions: Vec<_> =
                items(&status["conditions"]).iter().map(|condition| &condition["type"]).collect();
            json!([
                status["phase"],
                status["reason"],
                status["message"],
                conditions,
                exit_code(pod),
                pod["metadata"]["annotations"]
            ])
        };
        let run_one = |namespace, number: u8| {
            lab.run(
                namespace,
                &pod(&format!("pod-{number}"), "Never", &format!("exit {}", number % 2 * 3))
                    .annotate(FAIL, "true"),
            )
        };
        let unguarded =
            [0, 1].map(|number| shape(&lab.wait_for(BARE, name_of(&run_one(BARE, number)), is_finished)));
        let pods: Vec<_> = (0..100).map(|number| run_one(GUARDED, number)).collect();
        for (number, pod) in pods.iter().enumerate() {
            assert_eq!(
                shape(&lab.wait_for(GUARDED, name_of(pod), is_finished)),
                unguarded[number % 2],
                "{}",
                path_of(pod)
            );
        }
        assert!(lab.cluster.admin.list(&format!("/api/v1/events?fieldSelector=source={NAME}")).is_empty());
    });
}

#[test]
fn a_pod_that_can_never_start_still_says_so_when_it_is_deleted() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let invalid = pod("", "Never", "").set("/spec/containers/0/image", "Not/Valid");
        create_job(lab, "invalid", true, invalid, json!({"podFailurePolicy": policy()}));
        eventually("it cannot start", || {
            pod_of(lab, "invalid").is_some_and(|pod| state(&pod)["waiting"]["reason"] == "InvalidImageName")
        });
        lab.kubectl(&["delete", "pods", "--namespace", GUARDED, "--selector=job-name=invalid"]);
        assert_eq!(end_of(lab, "invalid"), ("Failed", 1));
        let repairs =
            lab.kubectl(&["get", "events", "--namespace", GUARDED, "--field-selector=reason=StatusRepaired"]);
        // The guard stated the cause while the pod was still Pending, in the write that reset the reason.
        assert!(repairs.contains("cause-stated: 'Pending' sent over 'Pending'"), "{repairs}");
    });
}

#[test]
fn why_names_a_rollout_and_a_scale_down() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        // It ignores SIGTERM, so its pods stay long enough to be asked about.
        let slow = pod("web", "Always", "sleep 9999").set("/spec/terminationGracePeriodSeconds", 120);
        lab.run_as(GUARDED, "Deployment", &slow, json!({"replicas": 2}));
        let mut told = Vec::new();
        for (change, words) in [
            (["scale", "--replicas=1"], "deleted it to scale down."),
            (["rollout", "restart"], "deleted it in a rollout."),
        ] {
            lab.kubectl(&["rollout", "status", "--namespace", GUARDED, "deployment/web"]);
            lab.kubectl(&[change[0], change[1], "--namespace", GUARDED, "deployment/web"]);
            let deleted = || {
                lab.pods(GUARDED).into_iter().find(|pod| {
                    pod["metadata"]["deletionTimestamp"].is_string()
                        && !told.contains(&pod["metadata"]["name"])
                })
            };
            eventually(words, || {
                deleted().is_some_and(|pod| run(&mut lab.command(&["why", name_of(&pod)])).contains(words))
            });
            told.push(deleted().unwrap()["metadata"]["name"].clone());
        }
    });
}
