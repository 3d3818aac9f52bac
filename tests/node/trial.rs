//! Random Jobs, with real containers.

use std::sync::Mutex;

use support::{
    api::Api,
    eventually,
    trial::{Tally, Trial, define_custom_owner},
};

use crate::{lab::run_in, workload::IMAGE};

/// Four seeds of 25 Jobs, each in a namespace of its own.
fn try_jobs(first_seed: u64, is_recorded: bool) {
    // Two of these at once starve their API servers of CPU, and `why` then rightly gives up.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    run_in("1.34.3", &[&format!("recorder.enabled={is_recorded}")], |lab| {
        let (tally, notes) = (Mutex::<Tally>::default(), lab.folder.join("notes"));
        std::fs::create_dir(&notes).unwrap();
        define_custom_owner(&lab.cluster.admin);
        for seed in first_seed..first_seed + 4 {
            let admin = &Api { namespace: format!("seed-{seed}"), ..lab.cluster.admin.clone() };
            admin.create_namespace(&admin.namespace, serde_json::json!({}));
            eventually("it has an account", || {
                admin.get("/api/v1/namespaces/default/serviceaccounts/default").is_ok()
            });
            let kubeconfig = &lab.cluster.kubeconfig("admin", &admin.namespace);
            let binary = support::binary!();
            Trial { admin, kubeconfig, binary, image: IMAGE, notes: &notes, pods: &lab.watch, is_recorded }
                .run(seed, 25, &tally);
            admin.delete(&format!("/api/v1/namespaces/{}", admin.namespace)).ok();
        }
        let tally = tally.into_inner().unwrap();
        println!("result: {tally}");
        tally.assert_passed();
    });
}

#[test]
fn no_answer_is_false_with_the_recorder() {
    try_jobs(200, true);
}

#[test]
fn no_answer_is_false_without_it() {
    try_jobs(300, false);
}
