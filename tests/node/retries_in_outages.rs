//! Retries while the guard or the runtime is down, and Jobs that must not run again.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use support::{cases::FAIL, eventually, items, manifests::NAME, process::signal, story::Pod, within};

use crate::{
    GUARDED,
    faults::{scale, wait_for_new_replicas},
    lab::{Lab, run_in},
    retries::*,
    workload::*,
};

#[test]
fn a_drain_and_a_preempting_replica_wait_only_until_the_hold_ends() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let (lab, admin) = (&*lab, &lab.cluster.admin);
        scale(lab, "0");
        eventually("no replica is left", || lab.pods(NAME).is_empty());
        let node = admin.get("/api/v1/nodes/n1").ok();
        let all_cpu = json!({"requests": {"cpu": node["status"]["allocatable"]["cpu"]}});
        let stoppable = |name: &str| pod(name, "Never", &until_stopped(0)).label("drained", "yes");
        let in_the_way =
            pod("in-the-way", "Never", &until_stopped(0)).set("/spec/containers/0/resources", all_cpu);
        for each in
            [stoppable("plain"), stoppable("held").annotate(FAIL, "true"), in_the_way.annotate(FAIL, "true")]
        {
            lab.wait_for(GUARDED, name_of(&lab.run(GUARDED, &each)), is_in("Running"));
        }
        let is_gone = |name: &str| admin.get(&path(GUARDED, name)).code == 404;
        let began = Instant::now();
        thread::scope(|scope| {
            let drain = [
                "drain",
                "n1",
                "--force",
                "--delete-emptydir-data",
                "--pod-selector=drained",
                "--timeout=8m",
            ];
            let drain = scope.spawn(move || (lab.kubectl(&drain), began.elapsed().as_secs()).1);
            eventually("the pod that did not opt in has gone", || is_gone("plain"));
            println!("result: a pod that did not opt in went after {} s", began.elapsed().as_secs());
            assert!(began.elapsed() < Duration::from_secs(60) && !is_gone("held"));

            // The replica can start only when its victim has gone, which is after the drain has finished.
            thread::sleep(Duration::from_secs(25));
            lab.kubectl(&["uncordon", "n1"]);
            scale(lab, "2");
            lab.wait_for(GUARDED, "in-the-way", |pod| pod["metadata"]["deletionTimestamp"].is_string());
            let drained_after = drain.join().unwrap();
            assert!(lab.processes("serve").is_empty(), "a replica came before the hold had ended");
            assert!((300..360).contains(&drained_after), "{drained_after}");
            println!("result: with no replica, the drain finished after {drained_after} s");
        });
        wait_for_new_replicas(lab, &[]);
        assert!(is_gone("in-the-way"));
        println!("result: the replica that had to preempt was ready after {} s", began.elapsed().as_secs());
    });
}

#[test]
fn a_hold_ends_five_minutes_after_the_exit_whatever_stopped_the_pod() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let (lab, admin) = (&*lab, &lab.cluster.admin);
        scale(lab, "0");
        eventually("no replica is left", || lab.pods(NAME).is_empty());
        let node = admin.get("/api/v1/nodes/n1").ok();
        let all_cpu = json!({"requests": {"cpu": node["status"]["allocatable"]["cpu"]}});
        let exit_of = |name: &str| std::fs::metadata(lab.folder.join(name)).ok()?.modified().ok();
        let start = |name: &str, resources: &Value| {
            let script = format!("trap ': >/scratch/{name}; exit 0' TERM; sleep 9999 & wait");
            let held = (pod(name, "Never", &script).annotate(FAIL, "true"))
                .set("/spec/volumes/0", json!({"name": "scratch", "hostPath": {"path": lab.folder}}))
                .set("/spec/terminationGracePeriodSeconds", 3600)
                .set("/spec/containers/0/resources", resources.clone());
            lab.wait_for(GUARDED, name_of(&lab.run(GUARDED, &held)), is_in("Running"));
        };
        start("deleted", &json!({}));
        admin.delete(&path(GUARDED, "deleted")).ok();

        // The kubelet itself makes room for a critical pod that names its node.
        start("preempted", &all_cpu);
        let critical = pod("critical", "Never", "").set("/spec/priorityClassName", "system-node-critical");
        lab.run(GUARDED, &critical.set("/spec/containers/0/resources", all_cpu));
        eventually("the kubelet has preempted it", || exit_of("preempted").is_some());

        start("evicted", &json!({}));
        under_disk_pressure(|| exit_of("evicted").is_some());
        thread::scope(|scope| {
            for name in ["deleted", "preempted", "evicted"] {
                scope.spawn(move || {
                    let has_ended = || {
                        let pod = admin.get(&path(GUARDED, name));
                        pod.code == 404 || is_finished(&pod.body)
                    };
                    assert!(within(Duration::from_secs(400), has_ended), "{name} is still held");
                    let held = exit_of(name).unwrap().elapsed().unwrap().as_secs();
                    println!("result: the {name} pod finished {held} s after its exit");
                    assert!((295..360).contains(&held), "{name}: {held}");
                });
            }
        });
    });
}

#[test]
fn the_documented_job_stops_at_its_limit_when_refused_and_survives_restarts_of_containerd_and_the_kubelet() {
    const JOBS_AT_ONCE: usize = 8;
    run_in("1.34.3", &["mode=repair"], |lab| {
        let sysctls = json!({"sysctls": [{"name": "kernel.msgmax", "value": "65536"}]});
        let refused = pod("", "Never", "").set("/spec/securityContext", sysctls);
        create_job(lab, "refused", true, refused, documented_spec());
        let absent = pod("", "Never", "").set("/spec/containers/0/command", json!(["/absent"]));
        create_job(lab, "absent", true, absent, documented_spec());
        assert_eq!(end_of(lab, "absent"), ("Failed", 1));

        let start_errors = |lab: &Lab| -> Vec<Value> {
            let pods = lab.pods(GUARDED).into_iter().filter(|pod| name_of(pod).starts_with("job-"));
            pods.map(|pod| state(&pod)["terminated"].clone())
                .filter(|exit| exit["reason"] == "StartError")
                .collect()
        };
        let mut jobs = Vec::new();
        for round in 0..12 {
            if round >= 3 && !start_errors(lab).is_empty() {
                break;
            }
            // containerd logs each start twice: when it is asked for, and when it has returned.
            let log_start = lab.containerd().stderr().len();
            let is_starting_or_done = |lab: &Lab| {
                let log = lab.containerd().stderr();
                let lines = log[log_start..].lines().filter(|line| line.contains("msg=\"StartContainer for"));
                let (returned, asked): (Vec<_>, Vec<_>) =
                    lines.partition(|line| line.contains("returns successfully"));
                asked.len() > returned.len() || returned.len() >= JOBS_AT_ONCE
            };
            for number in 0..JOBS_AT_ONCE {
                jobs.push(format!("job-{round}-{number}"));
                create_job(
                    lab,
                    jobs.last().unwrap(),
                    true,
                    pod("", "Never", ": >/work/done"),
                    documented_spec(),
                );
            }
            assert!(within(Duration::from_secs(120), || is_starting_or_done(lab)));
            if round % 2 == 0 {
                // As `systemctl restart` does it.
                signal(lab.containerd().id(), "TERM");
                thread::sleep(Duration::from_millis(500));
                lab.restart_containerd();
            } else {
                // containerd may exit before it has stored that a start was canceled. When its caller goes, it always does.
                lab.stop_kubelet();
                lab.start_kubelet();
            }
            thread::sleep(Duration::from_secs(8));
        }
        for job in &jobs {
            assert_eq!((end_of(lab, job).0, has(lab, job, "done")), ("Complete", true), "{job}");
        }
        let errors = start_errors(lab);
        crate::assert_reproduced("a start is cut short", !errors.is_empty());
        println!(
            "result: all {} Jobs are Complete, after {} starts were cut short: {}",
            jobs.len(),
            errors.len(),
            errors[0]["message"]
        );
        let limit = documented_spec()["backoffLimit"].as_i64().unwrap();
        assert_eq!(end_of(lab, "refused"), ("Failed", limit + 1));
    });
}

#[test]
fn the_note_is_given_for_just_the_jobs_that_lose_work() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let admin = &lab.cluster.admin;
        // Index 0 leads, and is done when the test says so. Any other first attempt exits so long after SIGTERM.
        let slow_worker = |seconds: u8| -> Pod {
            let first = format!("trap 'sleep {seconds}; exit 0' TERM; : >/work/began; sleep 9999 & wait");
            let leader = "until [ -e /work/go ]; do sleep 1; done; : >/work/done";
            let script = format!(
                "if [ \"$JOB_COMPLETION_INDEX\" = 0 ]; then {leader}; elif cat /work/began; then : >/work/done; else {first}; fi"
            );
            pod("", "Never", &script)
        };
        let leader_decides = json!({
            "completionMode": "Indexed", "completions": 2, "parallelism": 2,
            "successPolicy": {"rules": [{"succeededIndexes": "0"}]},
        });
        let kinds = [
            ("default", json!({})),
            ("suspended", json!({})),
            ("failure-policy", json!({"podFailurePolicy": policy()})),
            ("success-policy", leader_decides),
        ];
        let mut jobs = Vec::new();
        for (kind, spec) in &kinds {
            for (number, seconds) in [0, 0, 0, 1, 4, 4].into_iter().enumerate() {
                let job = format!("{kind}-{seconds}s-{number}");
                create_job(lab, &job, false, slow_worker(seconds), spec.clone());
                jobs.push((*kind, job));
            }
        }
        for (kind, job) in &jobs {
            let pod = running_pod(lab, job);
            let path = format!("/apis/batch/v1/namespaces/{GUARDED}/jobs/{job}");
            match *kind {
                "suspended" => drop(admin.send("PATCH", &path, &json!({"spec": {"suspend": true}})).ok()),
                "success-policy" => std::fs::write(lab.folder.join("work").join(job).join("go"), "").unwrap(),
                _ => evict(lab, &pod),
            }
            lab.wait_for(GUARDED, &pod, |pod| pod["kind"] == "Status" || is_finished(pod));
            admin.send("PATCH", &path, &json!({"spec": {"suspend": false}}));
        }
        jobs.iter().for_each(|(_, job)| assert_eq!(end_of(lab, job).0, "Complete", "{job}"));
        let lost: Vec<_> = jobs.iter().map(|(_, job)| job).filter(|job| !has(lab, job, "done")).collect();
        let noted = || {
            let events = admin.get("/api/v1/events?fieldSelector=reason=StatusNoted").ok();
            let is_named = |job: &&String| {
                let words = format!("Job {job} counts it as done");
                items(&events["items"])
                    .iter()
                    .any(|event| event["message"].as_str().unwrap().contains(&words))
            };
            jobs.iter().map(|(_, job)| job).filter(is_named).collect::<Vec<_>>()
        };
        within(Duration::from_secs(30), || noted() == lost);
        println!("result: of {} Jobs, these lost work: {lost:?}", jobs.len());
        assert_eq!(noted(), lost);
        assert!(lost.len() >= 6 && lost.len() < jobs.len());
    });
}
