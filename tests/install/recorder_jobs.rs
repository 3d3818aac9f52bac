//! A Job's outcome in records, lines and metrics, with two recorders.

use serde_json::Value;
use support::{api::path_of, eventually, guard::Guard, process::isolated, repository};

use crate::{
    awaiting::waits::Work,
    recorder::{Rig, lines},
};

fn outcomes_printed(recorder: &Guard) -> Vec<Value> {
    let verdicts = lines(recorder).into_iter().map(|mut line| line["spec"]["job"].take());
    verdicts.filter(Value::is_object).map(|mut verdict| verdict["outcome"].take()).collect()
}

#[test]
fn each_of_two_recorders_prints_and_counts_a_jobs_outcome_once() {
    let rig = Rig::shared();
    let recorders = [rig.recorder(&[]), rig.recorder(&[])];
    let work = Work::start(&rig.cluster.admin);
    // The second finds the outcome already stored.
    recorders[1].process.signal("STOP");
    work.lose();
    let record = rig.record_of(&work.pod, |spec| spec["job"]["outcome"] == "WorkLost");
    recorders[1].process.signal("CONT");
    assert_eq!(record["spec"]["job"]["pod"], work.pod["metadata"]["name"]);
    assert_eq!(record["metadata"]["labels"]["pod-status-guard.io/job-outcome"], "WorkLost");
    for recorder in &recorders {
        eventually("it prints the outcome", || !outcomes_printed(recorder).is_empty());
        rig.flush(recorder);
        assert_eq!(outcomes_printed(recorder), ["WorkLost"]);
        assert_eq!(
            [
                recorder.metric("job_outcomes_total", &["WorkLost"]),
                recorder.metric("job_outcomes_total", &[])
            ],
            [1.0; 2]
        );
    }

    let restarted = rig.recorder(&[]);
    rig.flush(&restarted);
    assert_eq!((lines(&restarted).len(), restarted.metric("job_outcomes_total", &[])), (0, 0.0));
}

#[test]
#[ignore = "it needs the last release's binary; see CONTRIBUTING.md"]
fn the_last_releases_recorder_runs_beside_this_one_and_neither_undoes_a_write() {
    let rig = Rig::shared();
    let admin = &rig.cluster.admin;
    let mut released = isolated(repository().join(".tools/released/target/debug/pod-status-guard"));
    released.env("KUBECONFIG", rig.cluster.kubeconfig("admin", "default"));
    let released = Guard::spawn(
        released.args(["record", "--admin-listen=127.0.0.1:0", "--namespace", rig.namespace()]),
        "",
    );
    released.wait_until_ready();
    let recorders = [released, rig.recorder(&[])];

    // First the released one writes first, and then this one.
    for late in [1, 0] {
        let work = Work::start(admin);
        recorders[late].process.signal("STOP");
        work.lose();
        rig.record_of(&work.pod, |spec| spec["job"]["state"] == "Complete");
        recorders[late].process.signal("CONT");
        rig.record_of(&work.pod, |spec| spec["job"]["outcome"] == "WorkLost");

        // Only the released one sees this Event in time, and rewrites the record for it.
        recorders[1].process.signal("STOP");
        crate::recorder::evicted_event(admin, &work.pod);
        let rewritten = rig.record_of(&work.pod, |spec| spec["marks"].to_string().contains("EmptyDir"));
        recorders[1].process.signal("CONT");
        assert_eq!(rewritten["spec"]["job"]["outcome"], "WorkLost");
        assert_eq!(rewritten["metadata"]["labels"]["pod-status-guard.io/job-outcome"], "WorkLost");

        let version = || {
            recorders.iter().for_each(|recorder| rig.flush(recorder));
            std::thread::sleep(std::time::Duration::from_secs(4));
            admin.get(&path_of(&rewritten)).ok()
        };
        let settled = version();
        assert!(settled["spec"]["marks"].to_string().contains("EmptyDir"));
        assert_eq!(version(), settled);
        admin.delete("/apis/batch/v1/namespaces/default/jobs/migrate?propagationPolicy=Background").ok();
    }
}
