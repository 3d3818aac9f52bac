//! Random Jobs under the real Job controller, while the test plays the kubelet.

use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use support::{
    trial::{Tally, Trial, define_custom_owner, kubelet},
    watch::Watch,
};

use crate::{BINARY, recorder::Rig};

/// Each seed gets a namespace, and every other one a recorder. Two run at once.
fn try_jobs(seeds: Range<u64>, count: usize) {
    let tally = Mutex::<Tally>::default();
    thread::scope(|scope| {
        for is_recorded in [false, true] {
            let (seeds, tally) = (seeds.clone().filter(move |seed| (seed % 2 == 1) == is_recorded), &tally);
            scope.spawn(move || seeds.for_each(|seed| try_seed(seed, count, is_recorded, tally)));
        }
    });
    let tally = tally.into_inner().unwrap();
    println!("{tally}");
    tally.assert_passed();
}

fn try_seed(seed: u64, count: usize, is_recorded: bool, tally: &Mutex<Tally>) {
    let (rig, notes, is_over) =
        (Rig::with_controllers(), tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let (admin, _recorder) = (&rig.cluster.admin, is_recorded.then(|| rig.recorder(&[])));
    define_custom_owner(admin);
    let pods = &Watch::of(admin, &format!("/api/v1/namespaces/{}/pods", admin.namespace));
    let kubeconfig = &rig.cluster.kubeconfig("admin", "default");
    let trial =
        Trial { admin, kubeconfig, binary: BINARY, image: "app:1", notes: notes.path(), pods, is_recorded };
    thread::scope(|scope| {
        scope.spawn(|| kubelet::play(admin, notes.path(), &is_over));
        let result = scope.spawn(|| trial.run(seed, count, tally)).join();
        is_over.store(true, Relaxed);
        result.unwrap();
    });
    println!("after seed {seed}: {}", tally.lock().unwrap());
}

#[test]
fn no_answer_about_a_random_job_is_false() {
    try_jobs(0..2, 20);
}

#[test]
#[ignore = "it takes many minutes"]
fn nor_is_any_about_a_thousand() {
    try_jobs(100..120, 50);
}
