//! What CRI-O, Tekton and virtual kubelets really wrote. See `tests/data/README.md`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use support::{
    eventually, files::why, guard::json_lines, pki::write, process::isolated, repository, scenario::Scenario,
    unpacked,
};

use crate::{
    BINARY,
    mock::Mock,
    mock_cluster::{Cluster, listed},
};

#[test]
fn why_and_the_recorder_give_each_recorded_pod_its_ending() {
    let wanted = std::fs::read_to_string(repository().join("tests/data/recorded/wanted.json")).unwrap();
    let wanted: BTreeMap<String, Value> = serde_json::from_str(&wanted).unwrap();
    assert_eq!(wanted.len(), 6);
    for (name, case) in wanted {
        let watch = unpacked(&format!("recorded/{name}.jsonl.zst"));
        let scenario = Scenario::new(name.leak(), [], case["want"].clone());
        scenario.assert_told_by(&json_lines(&why(BINARY, &watch, &["-o", "json"]).1)[0], "why");
        let has_no_witness = !["crio", "tekton"].iter().any(|start| scenario.name.starts_with(start));
        assert!(!(has_no_witness && why(BINARY, &watch, &[]).1.contains("witness")), "{}", scenario.name);

        let as_change = |line: Value| {
            if line["object"].is_object() { line } else { json!({"type": "ADDED", "object": line}) }
        };
        let (pods, events): (Vec<_>, Vec<_>) = json_lines(&watch)
            .into_iter()
            .map(as_change)
            .partition(|change| change["object"]["kind"] == "Pod");
        let events = listed(events.into_iter().map(|mut change| change["object"].take()));
        let cluster = Cluster::start(Mock { events, ..Mock::default() });
        let recorder = cluster.recorder(&["--retention=100years"]);
        eventually("it watches", || cluster.mock.pod_changes.receiver_count() > 0);
        cluster.mock.pod_changes.send_replace(listed(pods));
        let record = || json_lines(&recorder.process.stdout()).pop();
        eventually("it prints a record", || record().is_some());
        scenario.assert_told_by(&record().unwrap(), "the recorder");
    }
}

#[test]
fn the_recorded_reviews_need_no_repair_but_the_exits_of_container_instances() {
    let opt_in_rules = ["cause-stated", "interruption-failed"];
    for (name, reviews, expected) in [
        ("crio-1.34.11-kubelet-1.34.3", 1139, 0),
        ("tekton-1.12.2", 277, 0),
        ("vk-1.13.0-mock", 48, 0),
        ("vk-1.6.0-aci1.4.5", 223, 10),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let file = write(folder.path(), "reviews", unpacked(&format!("recorded/reviews/{name}.jsonl.zst")));
        let output = isolated(BINARY).args(["check", "-o", "json", &file]).output().unwrap();
        let lines = json_lines(&String::from_utf8(output.stdout).unwrap());
        let repairs = lines.iter().filter(|line| line["type"] == "finding" && line["action"] == "repair");
        let rules =
            repairs.map(|line| line["rule"].as_str().unwrap()).filter(|rule| !opt_in_rules.contains(rule));
        assert_eq!(rules.collect::<Vec<_>>(), vec!["exit-inferred"; expected], "{name}");
        assert_eq!(lines.last().unwrap()["records"], reviews, "{name}");
    }
}
