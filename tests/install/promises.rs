//! What has been released keeps working, and what it stored still opens. See `tests/data/released`.

use serde_json::{Value, json};
use support::{
    api::path_of,
    control_plane::ControlPlane,
    guard::{Guard, json_lines, serve},
    manifests::{self, NAME, encode},
    pki::Ca,
    process::{isolated, run},
    repository,
    review::review,
    story::{Pod, never},
};

use crate::{
    BINARY,
    recorder::{Rig, evicted_event},
};

fn released(name: &str) -> String {
    std::fs::read_to_string(repository().join("tests/data/released").join(name)).unwrap()
}

/// Everything in `old` is in `new`, which may have more.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => (fields.iter().filter(|(key, _)| *key != "description"))
            .for_each(|(key, value)| assert_kept(value, &new[key], &format!("{path}.{key}"))),
        Value::Array(list) if list.iter().all(Value::is_object) => {
            list.iter().enumerate().for_each(|(place, item)| assert_kept(item, &new[place], path));
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn released_flags_and_their_variables_are_still_there() {
    for (command, flags) in released("flags.txt").lines().filter_map(|line| line.split_once(' ')) {
        let help = run(isolated(BINARY).args([command, "--help"]));
        for flag in flags.split(' ') {
            let name = flag[2..].to_uppercase().replace('-', "_");
            let variables = [format!("POD_STATUS_GUARD_{name}="), format!("POD_STATUS_GUARD_WHY_{name}=")];
            assert!(help.split_whitespace().any(|word| word == flag), "{command} {flag}");
            assert!(variables.iter().any(|variable| help.contains(variable)), "{command} {flag}");
        }
    }
}

#[test]
fn released_metrics_keep_their_names_and_labels() {
    let (rig, guard) = (Rig::shared(), Guard::start(BINARY, &[]));
    guard.ask("mutate", review(&never().failed(), &never()));
    let metrics = guard.admin("metrics").1 + &rig.recorder(&[]).admin("metrics").1;
    let without_values = |line: &str| line.split('"').step_by(2).collect::<String>().replace('=', "");
    let series: Vec<_> = metrics.lines().map(without_values).collect();
    for wanted in released("metrics.txt").lines() {
        assert!(series.iter().any(|line| line.split(' ').next() == Some(wanted)), "{wanted}");
    }
}

#[test]
fn the_json_of_check_keeps_its_keys_and_values() {
    let output = isolated(BINARY)
        .current_dir(repository())
        .args(["check", "-o", "json", "examples/failed-to-running.json"])
        .output();
    let lines = json_lines(&String::from_utf8(output.unwrap().stdout).unwrap());
    assert_kept(&json!(json_lines(&released("check-output.jsonl"))), &json!(lines), "check");
}

/// Enums and required fields are compared whole, so the released recorder can read today's records too.
#[test]
fn the_definition_of_a_record_has_only_gained_optional_fields() {
    let today = manifests::parse(&run(isolated(BINARY).args(["record", "--print-crd"])));
    for name in [
        "podexits",
        "podexits-with-runs",
        "podexits-with-verdicts",
        "podexits-with-outcomes",
        "podexits-with-warnings",
    ] {
        assert_kept(&manifests::parse(&released(&format!("{name}.yaml")))[0], &today[0], name);
    }
}

#[test]
fn the_answer_of_why_has_only_gained_optional_keys() {
    let today = std::fs::read_to_string(repository().join("docs/answer.schema.json")).unwrap();
    assert_kept(&released("answer.schema.json").parse().unwrap(), &today.parse().unwrap(), "answer");
}

#[test]
fn a_released_record_opens_whole_and_can_gain() {
    let rig = Rig::shared();
    let stored = rig.cluster.admin.create(&released("podexit-v1alpha1.json").parse().unwrap());
    let _recorder = rig.recorder(&[]);
    let pod = json!({"metadata": stored["spec"]["pod"]});
    evicted_event(&rig.cluster.admin, &pod);
    assert_kept(
        &stored["spec"],
        &rig.record_of(&pod, |spec| spec["marks"][0]["reason"] == "Evicted")["spec"],
        "spec",
    );
}

/// The spec that `why` gives for a released file.
fn opened(name: &str) -> Value {
    let file = repository().join("tests/data/released").join(name);
    json_lines(&run(isolated(BINARY).args(["why", "-o", "json", "-f"]).arg(file)))[0]["spec"].take()
}

#[test]
fn released_records_with_runs_and_their_jobs_end_open_whole() {
    for name in [
        "podexit-with-runs.json",
        "podexit-with-a-verdict.json",
        "podexit-with-an-outcome.json",
        "podexit-with-warnings.json",
    ] {
        let stored: Value = released(name).parse().unwrap();
        assert_kept(&stored["spec"], &opened(name), name);
    }
}

#[test]
fn a_pod_that_a_released_guard_failed_stays_failed_and_interrupted() {
    let name = "pod-failed-by-the-guard.json";
    assert_kept(&json!({"result": "Interrupted", "cause": "Deleted", "exitCode": 0}), &opened(name), "spec");
    let stored = Pod(released(name).parse().unwrap());
    let resent = stored.clone().succeeded().for_no_reason();
    assert_eq!(
        Guard::start(BINARY, &[]).ask("mutate", review(&stored, &resent)).apply(&resent.0).0,
        stored.0
    );
}

#[test]
fn a_released_annotation_and_inferred_exit_are_understood() {
    let wanted = json!({"exit": "Inferred", "corrections": [{"rule": "exit-inferred", "container": "app", "writer": "system:node:n1"}]});
    assert_kept(&wanted, &opened("pod.json"), "spec");
}

#[test]
fn the_released_evidence_of_a_witness_is_understood() {
    let wanted = json!({"containers": [{"name": "app", "exitCode": 3, "source": "Witness"}]});
    assert_kept(&wanted, &opened("pod-witnessed.json"), "spec");
}

/// The sample is made here, so that no private key is in the repository.
#[test]
fn a_released_ca_secret_is_used_as_it_is() {
    let (cluster, ca) = (ControlPlane::start(), Ca::lasting("released", 3650));
    let kubeconfig = cluster.install_for(&manifests::install_yaml(), NAME);
    let secret = cluster.admin.create(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pod-status-guard-ca", "namespace": NAME},
        "data": {"ca.crt": encode(&ca.pem()), "ca.key": encode(&ca.key_pem())},
    }));
    manifests::registrations(&manifests::install_yaml(), "127.0.0.1:1", "")
        .iter()
        .for_each(|registration| drop(cluster.admin.create(registration)));
    let guard = Guard::spawn(
        serve(BINARY).env("KUBECONFIG", kubeconfig).arg("--tls-secret=pod-status-guard-ca"),
        &ca.pem(),
    );
    guard.wait_until_ready();
    assert_eq!(
        guard.ask("mutate", review(&never().failed(), &never())).rules("repaired"),
        ["phase-reverted"]
    );
    assert_eq!(cluster.admin.get(&path_of(&secret)).ok(), secret);
}
