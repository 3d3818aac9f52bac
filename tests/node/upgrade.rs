//! An upgrade from the last release and a rollback, with its real chart and image.

use std::time::Duration;

use serde_json::json;
use support::{
    cases::FAIL,
    eventually,
    manifests::{MUTATING, NAME},
    process::run,
    repository, within,
};

use crate::{
    GUARDED,
    faults::{failed_calls, under_bad_writes, wait_for_new_replicas},
    lab::{Lab, run_in},
    workload::*,
};

/// A checkout of the release, in which `scripts/build-image` has run.
const RELEASED: &str = ".tools/released";
const IMAGE_NAME: &str = "docker.io/library/pod-status-guard";

#[test]
#[ignore = "it needs the last release's image; see CONTRIBUTING.md"]
fn an_upgrade_and_a_rollback_fail_no_call_and_keep_every_record() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        install_the_release(lab);
        lab.add_virtual_node();
        let path = |lab: &Lab| {
            lab.cluster.admin.get(MUTATING).ok()["webhooks"][0]["clientConfig"]["service"]["path"].take()
        };
        let mut records = Vec::new();
        let mut leave_a_record = |lab: &Lab, name: &str| {
            let all = || {
                lab.cluster
                    .admin
                    .list(&format!("/apis/pod-status-guard.io/v1alpha1/namespaces/{GUARDED}/podexits"))
            };
            lab.run(GUARDED, &pod(name, "Never", "exit 3"));
            eventually("it is recorded", || all().iter().any(|record| record["spec"]["pod"]["name"] == name));
            lab.delete_all_pods(GUARDED);
            records.push(json!([name, 3]));
            let kept = all()
                .into_iter()
                .map(|record| json!([record["spec"]["pod"]["name"], record["spec"]["exitCode"]]));
            assert_eq!(kept.collect::<Vec<_>>(), records);
        };
        leave_a_record(lab, "a-before");
        let failed_before = failed_calls(lab);

        let upgrade = under_bad_writes(lab, "upgrade", |lab| {
            let old = lab.processes("serve");
            let command =
                ["upgrade", NAME, "manifests/chart", "--reset-then-reuse-values", "--set=image.tag=new"];
            run(lab.cluster.helm().args(command));
            wait_for_every_part(lab, &old);
            assert!(within(Duration::from_secs(120), || path(lab) != "/mutate"), "no secret path was set");
            lab.assert_doctor_passes();
        });
        leave_a_record(lab, "b-upgraded");

        // The kubelet goes on sending Succeeded for these, and the older guard knows no such rule.
        let opted_in = |name: &str| pod(name, "Never", &until_stopped(0)).annotate(FAIL, "true");
        let hold = json!(["example.com/hold"]);
        lab.run("default", &opted_in("held").set("/metadata/finalizers", hold));
        lab.run("default", &opted_in("late"));
        for name in ["held", "late"] {
            lab.wait_for("default", name, is_in("Running"));
        }
        lab.cluster.admin.delete(&crate::workload::path("default", "held")).ok();
        lab.wait_for("default", "held", is_in("Failed"));

        let rollback = under_bad_writes(lab, "rollback", |lab| {
            let new = lab.processes("serve");
            run(lab.cluster.helm().args(["rollback", NAME]));
            wait_for_every_part(lab, &new);
            lab.assert_doctor_passes();
        });
        leave_a_record(lab, "c-rolled-back");
        assert!(is_in("Failed")(&lab.wait_for("default", "held", |_| true)));
        lab.kubectl(&[
            "patch",
            "pod",
            "held",
            "--type=merge",
            r#"--patch={"metadata": {"finalizers": null}}"#,
        ]);
        lab.kubectl(&["delete", "pod", "held", "late", "--ignore-not-found", "--timeout=120s"]);
        assert_eq!(path(lab), "/mutate");
        assert!(upgrade.all_were_repaired() && rollback.all_were_repaired());
        assert_eq!(failed_calls(lab), failed_before);
    });
}

/// Both images may have the same tag, so today's gets another first.
fn install_the_release(lab: &Lab) {
    let today = lab.processes("serve");
    run(lab.cluster.helm().args(["uninstall", NAME]));
    lab.ctr(&[
        "images",
        "tag",
        &format!("{IMAGE_NAME}:{}", env!("CARGO_PKG_VERSION")),
        &format!("{IMAGE_NAME}:new"),
    ]);
    let released = repository().join(RELEASED);
    lab.ctr(&["images", "import", released.join("dist/image.tar").to_str().unwrap()]);
    let values = "--set=image.pullPolicy=Never,recorder.enabled=true";
    run(lab.cluster.helm().args(["install", NAME, values]).arg(released.join("manifests/chart")));
    wait_for_every_part(lab, &today);
}

fn wait_for_every_part(lab: &Lab, old_replicas: &[u32]) {
    lab.kubectl(&[
        "rollout",
        "status",
        "--namespace",
        NAME,
        "deployment/pod-status-guard-recorder",
        "--timeout=240s",
    ]);
    wait_for_new_replicas(lab, old_replicas);
}
