//! Four ranks hold connections to each other, one of them is lost, and the others fail for that.

use std::time::Duration;

use serde_json::{Value, json};
use support::{eventually, within};

use crate::{
    GUARDED,
    lab::{Lab, run_in},
    retries::{create_job, end_of, evict, has, name_of},
    workload::*,
};

const RUNS: usize = 20;
const RUNS_AT_ONCE: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Loss {
    OutOfMemory,
    SegmentationFault,
    Drain,
    Preemption,
}

/// Each pair of ranks has a TCP connection, and a rank exits with 1 when any of its three breaks.
/// The file `hog-RANK` makes a rank pass its memory limit, and `crash-RANK` makes it crash. Kubernetes turns `$$` into `$`.
fn rank_script(first_port: usize) -> String {
    format!(
        r#"rank=$JOB_COMPLETION_INDEX
trap 'exit 1' USR1; trap 'exit 143' TERM
for peer in 0 1 2 3; do
  if [ $peer -lt $rank ]; then
    (until busybox nc 127.0.0.1 $(({first_port} + 4 * peer + rank)) -e sh -c ": >/work/link-$peer-$rank; cat"; do sleep 0.3; done; kill -USR1 1) &
  elif [ $peer -gt $rank ]; then
    (busybox nc -l -p $(({first_port} + 4 * rank + peer)) -e cat; kill -USR1 1) &
  fi
done
until [ -e /work/hog-$rank -o -e /work/crash-$rank ]; do sleep 0.3; done
[ -e /work/hog-$rank ] && exec dd if=/dev/zero of=/dev/null bs=100M count=1
sh -c 'kill -SEGV $$$$'; exit $?"#
    )
}

fn rank_of(lab: &Lab, job: &str, rank: usize) -> Value {
    let selector = format!("job-name={job},batch.kubernetes.io/job-completion-index={rank}");
    lab.cluster.admin.list(&format!("/api/v1/namespaces/{GUARDED}/pods?labelSelector={selector}")).remove(0)
}

/// The exit status, and the first line up to where it says how long the others took.
fn answer(lab: &Lab, job: &str) -> (i32, String) {
    let output = lab.command(&["why", &format!("job/{job}"), "--exit-code"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let line = text.lines().next().unwrap_or_default();
    let line = line.split_once(" The Job is gone").map_or(line.to_owned(), |(start, rest)| {
        format!("{start} Outcome{}", rest.rsplit_once("Outcome").unwrap_or_default().1)
    });
    (output.status.code().unwrap(), line)
}

fn lose_one_rank(lab: &Lab, run: usize, loss: Loss, rank: usize) {
    let (admin, job) = (&lab.cluster.admin, format!("train-{run}"));
    let worker = pod("", "Never", &rank_script(7000 + 16 * run))
        .without("/spec/nodeName")
        .set("/spec/containers/0/resources", json!({"limits": {"memory": "32Mi"}}));
    // With a policy, the Job waits for a pod that is being deleted, and passes over its interruption.
    let ignore = json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    let policy = (run / 4).is_multiple_of(2).then_some(ignore);
    let spec = json!({"completionMode": "Indexed", "completions": 4, "parallelism": 4, "backoffLimit": 0, "podFailurePolicy": policy});
    create_job(lab, &job, false, worker, spec);
    let links = ["0-1", "0-2", "0-3", "1-2", "1-3", "2-3"];
    eventually("all ranks are connected", || {
        links.iter().all(|link| has(lab, &job, &format!("link-{link}")))
    });
    (0..4).for_each(|each| drop(lab.wait_for(GUARDED, name_of(&rank_of(lab, &job, each)), is_in("Running"))));

    let victim = rank_of(lab, &job, rank);
    let order = |file: &str| {
        std::fs::write(lab.folder.join("work").join(&job).join(format!("{file}-{rank}")), "").unwrap()
    };
    let (code, cause) = match loss {
        Loss::OutOfMemory => (137, "OutOfMemory"),
        Loss::SegmentationFault => (139, "Error"),
        Loss::Drain => (122, "Evicted"),
        Loss::Preemption => (122, "Preempted"),
    };
    match loss {
        Loss::OutOfMemory => order("hog"),
        Loss::SegmentationFault => order("crash"),
        Loss::Drain => evict(lab, name_of(&victim)),
        Loss::Preemption => {
            // The scheduler makes room for a more important pod that cannot share a node with this rank.
            let labels =
                json!({"job-name": job, "batch.kubernetes.io/job-completion-index": rank.to_string()});
            let term =
                json!({"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"});
            let urgent = pod(&format!("urgent-{run}"), "Never", "")
                .without("/spec/nodeName")
                .set("/spec/priorityClassName", "high");
            lab.run(
                GUARDED,
                &urgent.set(
                    "/spec/affinity",
                    json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}),
                ),
            );
        }
    }
    assert_eq!(end_of(lab, &job).0, "Failed");
    let records = format!(
        "/apis/pod-status-guard.io/v1alpha1/namespaces/{GUARDED}/podexits?labelSelector=job-name={job}"
    );
    eventually("the outcome is recorded", || json!(admin.list(&records)).to_string().contains("job-outcome"));
    let live = answer(lab, &job);
    println!("result: {loss:?} of rank {rank}: {live:?}");
    let named = format!("{GUARDED}/{} on node n1", name_of(&victim));
    assert!(live.0 == code && live.1.contains(&named) && live.1.contains(&format!("({cause},")), "{live:?}");
    let recorded = admin
        .list(&records)
        .into_iter()
        .filter_map(|mut record| record["spec"]["job"].get_mut("pod").map(Value::take));
    assert!(recorded.collect::<Vec<_>>().iter().all(|pod| pod == name_of(&victim)));

    admin
        .delete(&format!("/apis/batch/v1/namespaces/{GUARDED}/jobs/{job}?propagationPolicy=Background"))
        .ok();
    let pods = format!("/api/v1/namespaces/{GUARDED}/pods?labelSelector=job-name={job}");
    eventually("its pods are gone", || admin.list(&pods).is_empty());
    within(Duration::from_secs(5), || answer(lab, &job) == live);
    assert_eq!(answer(lab, &job), live, "from the records alone");
}

#[test]
fn why_names_the_rank_that_was_lost_also_from_records() {
    run_in("1.34.3", &["recorder.enabled=true"], |lab| {
        let lab = &*lab;
        lab.cluster.admin.create(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}));
        let mut losses =
            [Loss::OutOfMemory, Loss::SegmentationFault, Loss::Drain, Loss::Preemption].repeat(RUNS / 4);
        fastrand::shuffle(&mut losses);
        std::thread::scope(|scope| {
            for lane in 0..RUNS_AT_ONCE {
                let runs = losses.iter().enumerate().skip(lane).step_by(RUNS_AT_ONCE);
                scope.spawn(move || {
                    runs.for_each(|(run, &loss)| lose_one_rank(lab, run, loss, fastrand::usize(0..4)))
                });
            }
        });
    });
}
