//! Reading saved files, beside jq, which only parses them. The pods are those that real kubelets wrote.

use std::{
    fs::File,
    io::{BufWriter, Seek, Write},
    path::Path,
    process::{Command, Stdio},
};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value, json, ser::PrettyFormatter};
use support::{process::isolated, story::Pod, traces};

use crate::{median, megabytes, servers::binary, spread};

const LOG_BYTES: u64 = 213_000_000;
const PODS: usize = 10_000;
const ROUNDS: usize = 5;

/// Every recorded write, again and again, each time for pods with new names.
fn writes() -> impl Iterator<Item = Value> {
    let lives = traces::all().iter().chunk_by(|trace| trace.file);
    let lives: Vec<Vec<_>> =
        lives.into_iter().map(|(_, life)| life.map(traces::Trace::request).collect()).collect();
    let renamed = lives.into_iter().cycle().enumerate().flat_map(|(number, life)| {
        life.into_iter().map(move |write| {
            let name = format!("{}-{number}", write["name"].as_str().unwrap());
            Pod(write).set("/object/metadata/name", name).set("/object/metadata/uid", format!("{number:036}"))
        })
    });
    renamed
        .enumerate()
        .map(|(version, write)| write.set("/object/metadata/resourceVersion", version.to_string()).0)
}

/// As the API server logs a kubelet's patches at the level `RequestResponse`, with its own order of the first keys.
fn write_audit_log(path: &Path) {
    let mut log = BufWriter::new(File::create(path).unwrap());
    for (number, mut write) in writes().enumerate() {
        let (mut pod, time) = (
            write["object"].take(),
            Timestamp::UNIX_EPOCH + SignedDuration::from_secs(1_767_000_000 + number as i64),
        );
        let [name, namespace, uid] =
            ["name", "namespace", "uid"].map(|key| pod["metadata"][key].as_str().unwrap().to_owned());
        let mut changes = pod["status"].as_object().unwrap().clone();
        changes.retain(|key, value| write["oldObject"]["status"][key] != *value);
        pod.as_object_mut().unwrap().remove("kind");
        let call = json!({
            "level": "RequestResponse", "auditID": uid, "stage": "ResponseComplete", "verb": "patch", "user": write["userInfo"],
            "requestURI": format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), "responseStatus": {"code": 200},
            "objectRef": {"resource": "pods", "subresource": "status", "namespace": namespace, "name": name},
            "requestObject": {"metadata": {"uid": uid}, "status": changes}, "requestReceivedTimestamp": time, "stageTimestamp": time,
        });
        let (pod, call) = (pod.to_string(), call.to_string());
        writeln!(
            log,
            r#"{{"kind":"Event","apiVersion":"audit.k8s.io/v1","responseObject":{{"kind":"Pod",{},{}"#,
            &pod[1..],
            &call[1..]
        )
        .unwrap();
        if number % 100 == 0 && log.stream_position().unwrap() >= LOG_BYTES {
            return;
        }
    }
}

/// As `kubectl get pods -A -o json` prints it. Each pod is in one of the states that it has had.
fn write_pod_list(path: &Path) {
    let pod = |(number, mut write): (usize, Value)| {
        Pod(write["object"].take())
            .set("/metadata/uid", format!("{number:036}"))
            .without("/metadata/managedFields")
            .0
    };
    let list = json!({"apiVersion": "v1", "items": Vec::from_iter(writes().enumerate().take(PODS).map(pod)), "kind": "List"});
    let file = BufWriter::new(File::create(path).unwrap());
    list.serialize(&mut serde_json::Serializer::with_formatter(file, PrettyFormatter::with_indent(b"    ")))
        .unwrap();
}

/// The CPU time of this process's children so far.
fn seconds_of_children() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    stat.rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(13)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}

fn cpu_seconds(command: &mut Command) -> f64 {
    let before = seconds_of_children();
    assert!(command.stdout(Stdio::null()).status().unwrap().code() <= Some(1));
    seconds_of_children() - before
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let [log, list] = ["audit.log", "pods.json"].map(|name| folder.path().join(name));
    write_audit_log(&log);
    write_pod_list(&list);
    let version = support::process::run(isolated("jq").arg("--version"));
    println!(
        "\n## Saved files, beside `{} empty`\n\n| Command | Input | CPU time | Times jq's speed |\n|---|---|---|---|",
        version.trim()
    );
    for (command, file) in [("check", &log), ("why -f", &log), ("why --summary -f", &list)] {
        let round = |_| {
            (
                cpu_seconds(isolated(binary()).args(command.split(' ')).arg(file)),
                cpu_seconds(isolated("jq").arg("empty").arg(file)),
            )
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let ratios: Vec<_> = rounds.iter().map(|(own, jq)| jq / own).collect();
        let (size, seconds) =
            (megabytes(file.metadata().unwrap().len()), median(rounds.iter().map(|round| round.0)));
        println!("| `{command}` | {size} | {seconds:.2} s | {} |", spread(&ratios, 1));
    }
}
