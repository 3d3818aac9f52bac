//! The case that the README leads with: a default Job counts a pod that answered SIGTERM with 0.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use support::{
    eventually,
    guard::{json_lines, sum_of},
    manifests::NAME,
    process::{Process, run},
};

use crate::{
    GUARDED,
    lab::{Lab, run_in},
    retries::*,
    workload::*,
};

/// Stops the pod of each of 50 Jobs halfway, beside a `why --wait`. Returns the Jobs that lost their work.
fn stop_halfway(lab: &Lab) -> BTreeSet<String> {
    let admin = &lab.cluster.admin;
    let jobs: Vec<_> = (0..50).map(|number| format!("job-{number}")).collect();
    jobs.iter().for_each(|job| create_job(lab, job, false, worker(0), json!({})));
    let pods: Vec<_> = jobs.iter().map(|job| running_pod(lab, job)).collect();
    let wait =
        |job| Process::spawn(&mut lab.command(&["why", &format!("job/{job}"), "--wait", "--exit-code"]));
    let mut waits: Vec<_> = jobs.iter().map(wait).collect();
    for (number, (pod, wait)) in pods.iter().zip(&waits).enumerate() {
        eventually("the wait has begun", || wait.stderr().contains("waiting:"));
        match number % 3 {
            0 => drop(admin.delete(&path(GUARDED, pod))),
            1 => drop(admin.delete(&format!("{}?gracePeriodSeconds=0", path(GUARDED, pod)))),
            _ => evict(lab, pod),
        }
        // On a node that is not busy, the kubelet reports before the Job controller has seen the deletion.
        lab.wait_for(GUARDED, pod, |pod| pod["kind"] == "Status" || is_finished(pod));
    }
    let mut lost = BTreeSet::new();
    for (job, wait) in jobs.iter().zip(&mut waits) {
        assert_eq!(end_of(lab, job).0, "Complete", "{job}");
        let is_done = has(lab, job, "done");
        let status = wait.wait().code();
        assert_eq!(status, Some(if is_done { 0 } else { 122 }), "{job}: {}{}", wait.stdout(), wait.stderr());
        lost.extend((!is_done).then(|| job.clone()));
    }
    println!("result: {} of 50 Jobs lost their work, and the wait gave 122 for just those", lost.len());
    crate::assert_reproduced("a Job counts a pod that was stopped", lost.len() >= 10);
    lost
}

#[test]
fn a_wait_gives_122_with_no_recorder() {
    // The guard's own Event would give the answer away.
    run_in("1.34.3", &["rules.success-interrupted=off"], |lab| drop(stop_halfway(lab)));
}

#[test]
fn the_record_the_counter_and_why_all_say_so() {
    run_in("1.34.3", &["recorder.enabled=true", "recorder.replicas=1"], |lab| {
        let (lost, admin) = (stop_halfway(lab), &lab.cluster.admin);
        let name = |value: &Value| value.as_str().unwrap().to_owned();
        let recorded = || -> BTreeSet<_> {
            let query = "labelSelector=pod-status-guard.io/job-outcome=WorkLost";
            let records = admin.list(&format!("/apis/pod-status-guard.io/v1alpha1/podexits?{query}"));
            records.iter().map(|record| name(&record["spec"]["owner"]["name"])).collect()
        };
        eventually("the records have every lost Job", || recorded().is_superset(&lost));
        let counted = |outcome| -> f64 {
            let recorders = lab.pods(NAME).into_iter().filter(|pod| name_of(pod).contains("recorder"));
            let metrics = recorders.map(|pod| {
                let url = format!("http://{}:9090/metrics", name(&pod["status"]["podIP"]));
                run(support::process::isolated("curl").args(["--silent", &url]))
            });
            metrics.map(|text| sum_of(&text, "pod_status_guard_job_outcomes_total", &[outcome])).sum()
        };
        eventually("every Job is counted", || counted("outcome=") >= 50.0);
        assert_eq!((recorded(), counted("WorkLost")), (lost.clone(), lost.len() as f64));

        let rows = json_lines(&run(&mut lab.command(&["why", "jobs", "-o", "json"])));
        let told = rows.iter().filter(|row| row["outcome"] == "WorkLost").map(|row| name(&row["name"]));
        assert_eq!(told.collect::<BTreeSet<_>>(), lost);
    });
}
