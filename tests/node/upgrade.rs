//! An upgrade from the last release and a rollback, with its real chart and image.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use support::{
    cases::FAIL,
    eventually,
    manifests::{self, MUTATING, NAME},
    pki::write,
    process::run,
    repository,
};

use crate::{
    GUARDED,
    faults::{Tally, failed_calls, under_bad_writes, wait_for_new_replicas},
    lab::{Lab, run_in},
    workload::*,
};

/// A checkout of the release, in which `scripts/build-image` has run.
const RELEASED: &str = ".tools/released";
const IMAGE_NAME: &str = "docker.io/library/pod-status-guard";
const UPGRADE: [&str; 5] =
    ["upgrade", NAME, "manifests/chart", "--reset-then-reuse-values", "--set=image.tag=new"];
const ROLLBACK: [&str; 2] = ["rollback", NAME];

#[test]
#[ignore = "it needs the last release's image; see CONTRIBUTING.md"]
fn a_helm_upgrade_and_a_rollback_fail_no_call_keep_every_record_and_strand_no_pod() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        install_the_release(lab, "recorder.enabled=true");
        let mut records = Vec::new();
        let mut leave_a_record = |lab: &Lab, name: &str| {
            let all = || {
                lab.cluster
                    .admin
                    .list(&format!("/apis/pod-status-guard.io/v1alpha1/namespaces/{GUARDED}/podexits"))
            };
            lab.kubectl(&["rollout", "status", "--namespace", NAME, "deployment/pod-status-guard-recorder"]);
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
        for (name, command) in [("b-upgraded", &UPGRADE[..]), ("c-rolled-back", &ROLLBACK)] {
            let stopped = start_pods_that_opted_in(lab, name);
            let began = Instant::now();
            let tally = roll_out(lab, name, |lab| {
                run(lab.cluster.helm().args(command));
                for pod in &stopped {
                    lab.cluster.admin.delete(&path("default", pod)).ok();
                    thread::sleep(Duration::from_secs(1));
                }
            });
            assert!(tally.all_were_repaired());
            let is_gone = |pod: &String| lab.cluster.admin.get(&path("default", pod)).code == 404;
            eventually("no pod is held", || stopped.iter().all(is_gone));
            println!(
                "result: {name}: the pods that were stopped had gone after {} s",
                began.elapsed().as_secs()
            );
            lab.assert_doctor_passes();
            leave_a_record(lab, name);
        }
    });
}

#[test]
#[ignore = "it needs the last release's image; see CONTRIBUTING.md"]
fn the_validating_webhook_alone_stores_no_revival_through_an_upgrade_and_a_rollback() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        install_the_release(lab, "webhooks.mutating=false");
        for (name, command) in [("upgrade", &UPGRADE[..]), ("rollback", &ROLLBACK)] {
            assert!(roll_out(lab, name, |lab| drop(run(lab.cluster.helm().args(command)))).all_were_denied());
        }
    });
}

#[test]
#[ignore = "it needs the last release's image; see CONTRIBUTING.md"]
fn applying_install_yaml_over_the_release_fails_no_call_also_with_the_validating_webhook_alone() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let released = repository().join(RELEASED);
        replace_todays_guard(lab, |lab| apply(lab, &released, false, true));
        assert!(roll_out(lab, "apply", |lab| apply(lab, &repository(), true, true)).all_were_repaired());

        lab.cluster.admin.delete(MUTATING).ok();
        let backstop = format!("{NAME}-backstop");
        lab.kubectl(&["delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", &backstop]);
        lab.wait_for_guard();
        for (name, checkout, is_todays) in
            [("back-alone", released, false), ("apply-alone", repository(), true)]
        {
            assert!(roll_out(lab, name, |lab| apply(lab, &checkout, is_todays, false)).all_were_denied());
        }
    });
}

/// Makes a change that replaces the guard's replicas, under bad writes. No call may fail.
fn roll_out(lab: &mut Lab, name: &str, change: impl FnOnce(&Lab)) -> Tally {
    let (old, failed_before) = (lab.processes("serve"), failed_calls(lab));
    let tally = under_bad_writes(lab, name, |lab| {
        change(lab);
        wait_for_new_replicas(lab, &old);
    });
    assert_eq!(failed_calls(lab), failed_before, "{name}");
    tally
}

/// In half of them the work ends at once, and a proxy runs on. An older guard states no verdict on those.
fn start_pods_that_opted_in(lab: &Lab, prefix: &str) -> Vec<String> {
    let start = |number: usize| {
        let name = format!("{prefix}-{number}");
        let work = if number.is_multiple_of(2) { "exit 0".to_owned() } else { until_stopped(0) };
        let containers = json!([container("app", &work), container("istio-proxy", &until_stopped(0))]);
        lab.run(
            "default",
            &pod(&name, "Never", "").set("/spec/containers", containers).annotate(FAIL, "true"),
        );
        name
    };
    let names: Vec<_> = (0..12).map(start).collect();
    names.iter().for_each(|name| drop(lab.wait_for("default", name, is_in("Running"))));
    thread::sleep(Duration::from_secs(12));
    names
}

fn apply(lab: &Lab, checkout: &Path, is_todays: bool, with_mutating: bool) {
    let yaml = std::fs::read_to_string(checkout.join("manifests/install.yaml"))
        .unwrap()
        .replace("IfNotPresent", "Never");
    let image = concat!("pod-status-guard:", env!("CARGO_PKG_VERSION"));
    let mut objects =
        manifests::parse(&if is_todays { yaml.replace(image, "pod-status-guard:new") } else { yaml });
    objects.retain(|object| {
        let is_backstop = object["metadata"]["name"].as_str().unwrap().ends_with("-backstop");
        with_mutating || !(is_backstop || object["kind"] == "MutatingWebhookConfiguration")
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    lab.kubectl(&["apply", "-f", &write(&lab.folder, "install.json", list.to_string())]);
}

fn install_the_release(lab: &Lab, value: &str) {
    replace_todays_guard(lab, |lab| {
        let values = format!("--set=image.pullPolicy=Never,{value}");
        run(lab
            .cluster
            .helm()
            .args(["install", NAME, &values])
            .arg(repository().join(RELEASED).join("manifests/chart")));
    });
}

/// Both images may have the same tag, so today's gets another first.
fn replace_todays_guard(lab: &Lab, install: impl FnOnce(&Lab)) {
    let today = lab.processes("serve");
    lab.add_virtual_node();
    run(lab.cluster.helm().args(["uninstall", NAME]));
    lab.ctr(&[
        "images",
        "tag",
        &format!("{IMAGE_NAME}:{}", env!("CARGO_PKG_VERSION")),
        &format!("{IMAGE_NAME}:new"),
    ]);
    lab.ctr(&["images", "import", repository().join(RELEASED).join("dist/image.tar").to_str().unwrap()]);
    install(lab);
    wait_for_new_replicas(lab, &today);
}
