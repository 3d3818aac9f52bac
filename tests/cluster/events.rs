use serde_json::Value;
use support::{control_plane::ControlPlane, eventually, guard::Guard, review::review, story::*};

use crate::{EXEMPT_ADMIN, failed_pod, installed, revert};

fn events_of(cluster: &ControlPlane, pod: &Value) -> Vec<Value> {
    let uid = pod["metadata"]["uid"].as_str().unwrap();
    cluster.admin.list(&format!("/api/v1/events?fieldSelector=involvedObject.uid={uid}"))
}

/// Events leave in order, so once this one is there, every earlier one is.
fn flush(cluster: &ControlPlane) -> Value {
    let pod = failed_pod(cluster);
    revert(cluster, &pod, "");
    eventually("the Event is there", || !events_of(cluster, &pod).is_empty());
    events_of(cluster, &pod).remove(0)
}

#[test]
fn a_hundred_repeats_on_two_replicas_make_one_event_and_a_dry_run_makes_none() {
    let cluster = ControlPlane::start();
    let serve = installed(&cluster);
    let (repeated, tried) = (cluster.admin.stage(&never().failed().app(exit(3))), failed_pod(&cluster));
    let closing = cluster.admin.stage(&always().deleting().app(running()));
    for _replica in 0..2 {
        let guard = Guard::with_files(serve().args(["--events", EXEMPT_ADMIN]));
        cluster.guard_with(&guard);
        for _ in 0..50 {
            revert(&cluster, &repeated, "").ok();
        }
        revert(&cluster, &tried, "?dryRun=All").ok();
        flush(&cluster);
        assert_eq!(guard.metric("events_dropped_total", &[]), 0.0);
    }
    assert!(events_of(&cluster, &tried).is_empty());
    let [event] = &events_of(&cluster, &repeated)[..] else { panic!("{:?}", events_of(&cluster, &repeated)) };
    assert_eq!(event["reason"], "StatusRepaired");
    assert_eq!(
        event["message"],
        "Status written by system:node:n1 (pod on node n1): phase-reverted: 'Running' sent over 'Failed'; restored. \
         exit-dropped in container app: 'no entry' sent over 'exit 3: Error'; restored"
    );

    // The resends of a completed write break another rule, and are still repeats.
    let guard = Guard::with_files(serve().args(["--events", "--mode=reject", EXEMPT_ADMIN]));
    cluster.guard_with(&guard);
    let status = &always().app(waiting("ContainerCreating")).0["status"];
    (0..5).for_each(|_| drop(cluster.node.write_status(&closing, status, "").ok()));
    assert_eq!(flush(&cluster)["reason"], "StatusDenied");
    assert_eq!(events_of(&cluster, &closing).len(), 1);
}

#[test]
fn reviews_do_not_wait_for_an_api_server_that_refuses_events_or_hangs() {
    let mut cluster = ControlPlane::start();
    let guard = Guard::with_files(installed(&cluster)().arg("--events"));
    let mut uids = 0..;
    let mut repair_pods = |count| {
        for uid in uids.by_ref().take(count) {
            let stored = never().failed().set("/metadata/uid", format!("{uid}"));
            assert!(guard.ask("mutate", review(&stored, &never())).patch().is_some());
        }
    };
    cluster.admin.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/pod-status-guard").ok();
    eventually("Events are refused", || {
        repair_pods(1);
        guard.metric("events_dropped_total", &["api_error"]) > 0.0
    });

    // The queue of 500 overflows only if reviews go on while no Event can leave it.
    cluster.freeze_api_server();
    repair_pods(600);
    assert!(guard.metric("events_dropped_total", &["queue_full"]) > 0.0);
    assert_eq!(guard.logged("cannot create Events").len(), 1);
}
