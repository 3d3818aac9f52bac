//! Pods that opted in are stopped at random moments. Each writes down when its work ended.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use support::{cases::FAIL, eventually, process::signal, within};

use crate::{
    GUARDED,
    faults::failed_calls,
    lab::{Lab, run_alone, run_in},
    retries::evict,
    workload::*,
};

const PODS: usize = 200;
const AT_ONCE: usize = 14;

struct Stopped {
    has_succeeded: bool,
    /// How long before the stop its work ended. `None` if that was never done, and zero if it ended later.
    done_before: Option<Duration>,
    /// The pod was still Running at the stop, so the guard had to decide.
    was_live: bool,
    last: Value,
}

/// The work takes 5 s. Half of the pods have a proxy, which keeps them Running after that.
fn stop_one(lab: &Lab, number: usize) -> Stopped {
    let (name, mut random) = (format!("pod-{number}"), fastrand::Rng::with_seed(number as u64));
    let folder = lab.folder.join("work").join(&name);
    std::fs::create_dir_all(&folder).unwrap();
    let script = "trap 'exit 0' TERM; : >/scratch/began; sleep 5 & wait; : >/scratch/done";
    let mut containers = vec![container("app", script)];
    containers.extend(number.is_multiple_of(2).then(|| container("istio-proxy", &until_stopped(0))));
    let worker = (pod(&name, "Never", "").set("/spec/containers", containers).annotate(FAIL, "true"))
        .set("/spec/volumes/0", json!({"name": "scratch", "hostPath": {"path": folder}}))
        // As a Job's finalizer does, this keeps the pod until its end has been read.
        .set("/metadata/finalizers", json!(["example.com/hold"]));
    lab.run(GUARDED, &worker);
    eventually("its work has begun", || folder.join("began").exists());
    thread::sleep(Duration::from_millis(random.u64(..15_000)));
    let was_live = !is_finished(&lab.wait_for(GUARDED, &name, |_| true));
    let stopped_at = SystemTime::now();
    if random.bool() {
        evict(lab, &name)
    } else {
        drop(lab.cluster.admin.delete(&path(GUARDED, &name)))
    }
    let last = lab.wait_for(GUARDED, &name, is_finished);
    let has_succeeded = is_in("Succeeded")(&last);
    lab.cluster.admin.send("PATCH", &path(GUARDED, &name), &json!({"metadata": {"finalizers": null}})).ok();
    let done_at = folder.join("done").metadata().and_then(|file| file.modified()).ok();
    let done_before = done_at.map(|done_at| stopped_at.duration_since(done_at).unwrap_or_default());
    Stopped { has_succeeded, done_before, was_live, last }
}

/// Asserts that no work is skipped. Returns the pods whose work had ended over 4 s before their stop.
fn stop_all(lab: &Lab) -> Vec<Stopped> {
    let next = AtomicUsize::new(0);
    let claim = || Some(next.fetch_add(1, Relaxed)).filter(|number| *number < PODS);
    let pods: Vec<_> = thread::scope(|scope| {
        let work = || Vec::from_iter(std::iter::from_fn(claim).map(|number| stop_one(lab, number)));
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let succeeded = |pods: &[Stopped]| pods.iter().filter(|pod| pod.has_succeeded).count();
    let (done, undone): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.done_before.is_some());
    let (early, late): (Vec<_>, Vec<_>) =
        done.into_iter().partition(|pod| pod.done_before > Some(Duration::from_secs(4)));
    let live = early.iter().filter(|pod| pod.was_live).count();
    println!(
        "result: Succeeded are {} of {} with their work undone, {} of {} that ended it within 4 s of the stop, \
         and {} of {} that ended it earlier, of which {live} were still Running",
        succeeded(&undone),
        undone.len(),
        succeeded(&late),
        late.len(),
        succeeded(&early),
        early.len(),
    );
    assert!(undone.len() >= 30 && live >= 20, "too few pods were on trial");
    assert_eq!(succeeded(&undone), 0, "work was skipped");
    early
}

#[test]
fn no_work_is_skipped_and_finished_work_stays_done() {
    run_alone("1.34.3", &["mode=repair"], |lab| {
        let early = stop_all(lab);
        let repeated: Vec<_> = early.iter().filter(|pod| !pod.has_succeeded).collect();
        assert!(repeated.len() * 100 <= early.len() * 5, "for example, {}", repeated[0].last);
    });
}

#[test]
fn no_work_is_skipped_while_the_guard_is_killed_at_random() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let (lab, is_over) = (&*lab, AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut random = fastrand::Rng::with_seed(1);
                while !within(Duration::from_secs(random.u64(10..30)), || is_over.load(Relaxed)) {
                    let replicas = lab.processes("serve");
                    let victims = &replicas[..replicas.len().min(random.usize(1..=3))];
                    let names: Vec<_> = victims.iter().map(|&replica| lab.pod_name_of(replica)).collect();
                    victims.iter().for_each(|&replica| signal(replica, "KILL"));
                    // A new pod starts at once, where the kubelet would wait longer after each kill.
                    names.iter().for_each(|name| {
                        drop(lab.cluster.admin.delete(&path(support::manifests::NAME, name)))
                    });
                }
            });
            let trial = scope.spawn(|| stop_all(lab)).join();
            is_over.store(true, Relaxed);
            trial.unwrap();
        });
        println!("result: {} calls to the guard failed", failed_calls(lab));
        assert!(failed_calls(lab) >= 20.0);
    });
}
