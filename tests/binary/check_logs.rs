//! `check` on logs as clusters and clouds really hand them out.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use serde_json::{Value, json};
use support::{
    ANNOTATION,
    files::{lines, pretty, yaml},
    guard::json_lines,
    pki::write,
    process::isolated,
    story::*,
};

use crate::{
    BINARY,
    check::{Report, check, life},
};

fn versioned(pod: &Value, name: &str, version: usize) -> Value {
    Pod(pod.clone()).set("/metadata/name", name).set("/metadata/resourceVersion", version.to_string()).0
}

/// At the level `RequestResponse`: 25 pods are created, fail, and are written as Running.
fn audit_log() -> Vec<Value> {
    let event = |number: usize| {
        let (step, name) = (number / 25, format!("pod-{}", number % 25));
        let (pod, time) = (
            versioned(&life()[step], &name, number + 1),
            Timestamp::from_second(1_800_000_000 + number as i64).unwrap(),
        );
        let requests = [
            pod.clone(),
            json!({"status": {"$setElementOrder/conditions": [], "phase": "Failed", "containerStatuses": pod["status"]["containerStatuses"]}}),
            json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": {"phase": "Running"}}),
        ];
        json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "stage": "ResponseComplete", "verb": if step == 0 { "create" } else { "patch" },
            "user": {"username": "system:node:n1"}, "responseStatus": {"code": 200}, "requestReceivedTimestamp": time, "stageTimestamp": time,
            "objectRef": {"resource": "pods", "namespace": "default", "name": name, "subresource": (step > 0).then_some("status")},
            "requestObject": requests[step], "responseObject": pod,
        })
    };
    (0..75).map(event).collect()
}

/// As the managed clouds' policies have it: a kubelet's writes without their response.
fn at_request_level() -> Vec<Value> {
    let strip =
        |event: Value| if event["verb"] == "patch" { Pod(event).without("/responseObject").0 } else { event };
    audit_log().into_iter().map(strip).collect()
}

fn as_eks(log: &[Value]) -> Value {
    let other = json!({"logStreamName": "authenticator", "timestamp": 1, "message": "time=now level=info"});
    let events = log.iter().map(|event| json!({"logStreamName": "kube-apiserver-audit", "timestamp": 1_800_000_030_000_i64, "message": event.to_string()}));
    json!({"events": events.chain([other]).collect::<Value>(), "searchedLogStreams": []})
}

fn as_aks(event: &Value) -> Value {
    json!({"category": "kube-audit", "operationName": "Microsoft.ContainerService/managedClusters/diagnosticLogs/Read", "properties": {"log": event.to_string(), "stream": "stdout"}})
}

fn as_gke(event: &Value) -> Value {
    let target = &event["objectRef"];
    let status = if target["subresource"].is_null() { "" } else { "/status" };
    json!({"insertId": "1", "timestamp": event["stageTimestamp"], "protoPayload": {
        "methodName": format!("io.k8s.core.v1.pods{}.{}", status.replace('/', "."), event["verb"].as_str().unwrap()),
        "resourceName": format!("core/v1/namespaces/default/pods/{}{status}", target["name"].as_str().unwrap()),
        "authenticationInfo": {"principalEmail": event["user"]["username"]}, "status": {"code": 0},
        "request": event["requestObject"], "response": event["responseObject"],
    }})
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn findings(report: &Report) -> Vec<String> {
    let findings = report.lines.iter().filter(|line| line["type"] == "finding");
    let mut findings: Vec<_> =
        findings.map(|line| Pod(line.clone()).without("/file").without("/line").0.to_string()).collect();
    findings.sort();
    findings
}

#[test]
fn every_form_and_order_of_a_log_gives_the_same_findings() {
    let expected = findings(&check(&[lines(audit_log()).as_bytes()]));
    assert_eq!(expected.len(), 25);
    for log in [audit_log(), at_request_level()] {
        let newest_first: Vec<_> = log.iter().rev().cloned().collect();
        let gke = || newest_first.iter().map(as_gke);
        let forms: [(&str, Vec<Vec<u8>>); 9] = [
            ("plain", vec![lines(log.clone()).into()]),
            ("newest first", vec![lines(newest_first.clone()).into()]),
            (
                "three API servers",
                (0..3).map(|server| lines(log.iter().skip(server).step_by(3).cloned()).into()).collect(),
            ),
            ("gzip", vec![[gzip(&lines(log[..40].to_vec())), gzip(&lines(log[40..].to_vec()))].concat()]),
            ("EKS", vec![pretty([as_eks(&newest_first)]).into()]),
            ("AKS, from storage", vec![lines(log.iter().map(as_aks)).into()]),
            (
                "AKS, from an event hub",
                vec![lines([json!({"records": log.iter().map(as_aks).collect::<Value>()})]).into()],
            ),
            ("GKE", vec![pretty([gke().collect()]).replace(r#""exitCode": 3"#, r#""exitCode": 3.0"#).into()]),
            (
                "GKE, as YAML",
                vec![gke().map(|entry| format!("---\n{}", yaml(&entry))).collect::<String>().into()],
            ),
        ];
        for (name, files) in forms {
            let report = check(&files.iter().map(Vec::as_slice).collect::<Vec<_>>());
            assert_eq!(
                (report.code, findings(&report), &report.summary()["unjudged"]),
                (1, expected.clone(), &json!(0)),
                "{name}"
            );
        }
    }
}

#[test]
fn a_directory_is_read_with_all_under_it() {
    let (folder, log) = (tempfile::tempdir().unwrap(), audit_log());
    write(&folder.path().join("a/b"), "late.gz", gzip(&lines(log[50..].to_vec())));
    write(folder.path(), "early.log", lines(log[..50].to_vec()));
    write(folder.path(), ".DS_Store", [0, 1, 2]);
    let output = isolated(BINARY).args(["check", "-o", "json"]).arg(folder.path()).output().unwrap();
    assert_eq!(
        (output.status.code(), json_lines(&String::from_utf8(output.stdout).unwrap()).len()),
        (Some(1), 26)
    );
}

#[test]
fn writes_that_cannot_be_judged_are_counted_and_never_clean() {
    let healthy = || at_request_level()[..50].to_vec();
    assert_eq!(check(&[lines(healthy()).as_bytes()]).code, 0);
    let (mut too_big, mut cut) = (healthy(), as_eks(&healthy()));
    too_big[30]["requestObject"] = "skipped-too-big-size-object".into();
    let whole = r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","stage":"ResponseComplete","verb":"patch","objectRef":{"resource":"pods","namespace":"default","name":"pod-5","subresource":"status"}"#;
    cut["events"][30]["message"] = format!(r#"{whole},"requestObject":{{"status":{{"message":"xxxx"#).into();
    for (input, count, reason) in [
        (lines(healthy()[25..].to_vec()), 25, "no whole pod before them"),
        (lines(too_big.iter().map(as_aks)), 1, "neither their request"),
        (lines([cut]), 1, "neither their request"),
    ] {
        let report = check(&[input.as_bytes()]);
        assert_eq!(
            (report.code, report.column("unjudged", "count")),
            (2, json!([count])),
            "{:?}",
            report.lines
        );
        assert!(report.column("unjudged", "message").to_string().contains(reason));
    }
    let report = check(&[lines(audit_log()[..25].to_vec()).as_bytes()]);
    assert!(
        report.code == 2 && report.column("error", "message").to_string().contains("no write to pods/status")
    );
}

#[test]
fn a_read_in_an_audit_log_is_no_write() {
    let read = |write: &Value| Pod(write.clone()).set("/verb", "get").without("/objectRef/subresource").0;
    let log = audit_log();
    let report = check(&[lines(log.iter().cloned().chain(log.iter().map(read))).as_bytes()]);
    assert_eq!(report.summary()["writes"], 50);
}

#[test]
fn a_write_that_was_refused_is_not_replayed() {
    let mut log = at_request_level();
    log[50..].iter_mut().for_each(|event| event["responseStatus"]["code"] = 422.into());
    assert_eq!(check(&[lines(log).as_bytes()]).code, 0);
}

#[test]
fn snapshots_are_compared_by_version_whichever_comes_first() {
    let list = |pod: &Value, version| json!({"apiVersion": "v1", "kind": "List", "items": [versioned(pod, "a", version), versioned(&life()[0], "b", 1)]});
    let [running, failed, reverted] = life();
    assert_eq!(
        check(
            &[versioned(&failed, "a", 10), versioned(&running, "a", 9)]
                .map(|pod| pod.to_string())
                .each_ref()
                .map(String::as_bytes)
        )
        .code,
        0
    );
    let report = check(&[pretty([list(&reverted, 11)]).as_bytes(), yaml(&list(&failed, 10)).as_bytes()]);
    assert_eq!(report.column("finding", "rule"), json!(["phase-reverted"]));
}

#[test]
fn a_deletion_between_two_snapshots_is_not_passed_as_clean() {
    let (before, after) = (always().app(running()), always().deleting().app(waiting("ContainerCreating")));
    let watched =
        check(&[lines([before.0.clone(), before.clone().deleting().0, after.0.clone()]).as_bytes()]);
    assert_eq!(watched.column("finding", "rule"), json!(["exit-closed", "exit-unknown"]));
    let paired = check(&[lines([before.0, after.0]).as_bytes()]);
    assert!(paired.code == 2 && paired.column("unjudged", "message").to_string().contains("deletion"));
}

#[test]
fn a_yaml_list_may_indent_its_items() {
    let item = |number| yaml(&json!([never().failed().set("/metadata/name", format!("pod-{number}")).0]));
    let items: String = (0..3000)
        .flat_map(|number| item(number).lines().map(|line| format!("  {line}\n")).collect::<Vec<_>>())
        .collect();
    let report = check(&[format!("apiVersion: v1\nitems:\n{items}kind: List\n").as_bytes()]);
    assert_eq!((report.code, &report.summary()["notes"]), (0, &json!(3000)));
}

#[test]
fn corrections_that_pods_carry_are_reported_once_and_an_opt_out_is_skipped() {
    let repaired = never()
        .failed()
        .app(exit(3))
        .annotate(ANNOTATION, r#"{"v":1,"corrections":[{"rule":"exit-dropped"}]}"#)
        .0;
    let report = check(&[lines([life()[1].clone(), repaired.clone(), repaired]).as_bytes()]);
    assert_eq!((report.code, report.column("correction", "rule")), (0, json!(["exit-dropped"])));

    let report =
        check(&[lines(life().map(|pod| Pod(pod).label("pod-status-guard.io/ignore", "true").0)).as_bytes()]);
    assert_eq!(
        json!([report.code, report.summary()["writes"], report.summary()["skipped"]]),
        json!([0, 0, 3])
    );
}
