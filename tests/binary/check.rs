use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::{Value, json};
use support::{
    files::{lines, pretty, yaml},
    guard::json_lines,
    pki::write,
    process::{Process, isolated, signal},
    repository,
    story::*,
    traces,
};

use crate::{BINARY, bad_write, healthy_write};

pub struct Report {
    pub code: i32,
    pub lines: Vec<Value>,
}

impl Report {
    pub fn column(&self, kind: &str, field: &str) -> Value {
        self.lines.iter().filter(|line| line["type"] == kind).map(|line| line[field].clone()).collect()
    }

    pub fn summary(&self) -> &Value {
        self.lines.last().unwrap()
    }
}

pub fn check(files: &[&[u8]]) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let paths =
        files.iter().enumerate().map(|(index, content)| write(folder.path(), &index.to_string(), content));
    let output = isolated(BINARY).args(["check", "--output=json"]).args(paths).output().unwrap();
    Report {
        code: output.status.code().unwrap(),
        lines: json_lines(&String::from_utf8(output.stdout).unwrap()),
    }
}

/// A pod that runs, fails and is then written as Running.
pub fn life() -> [Value; 3] {
    let failed = never().failed().app(exit(3));
    [never().app(running()).0, failed.0.clone(), failed.phase("Running").0]
}

#[test]
fn the_text_shows_the_pod_the_rule_and_the_status_before_and_after() {
    let output = isolated(BINARY)
        .current_dir(repository())
        .args(["check", "examples/failed-to-running.json"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    let expected = "\
examples/failed-to-running.json:1: pod default/nightly-report, written by system:node:n1
  phase-reverted (repair)
    stored  Failed: Evicted
    sent    Running
    kept    Failed: Evicted

examples/failed-to-running.json:1: pod default/nightly-report, container app, written by system:node:n1
  exit-overwritten (repair)
    stored  exit 3: Error
    sent    waiting: ContainerCreating
    kept    exit 3: Error

Records: 1. Writes judged: 1. To repair: 2. Notes: 0. Unreadable: 0.
By rule:
      1  exit-overwritten
      1  phase-reverted
By writer:
      2  system:node:n1
";
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
}

#[test]
fn the_recorded_reviews_give_findings_on_the_expected_lines() {
    let report =
        check(&[traces::all().iter().map(|trace| trace.json).collect::<Vec<_>>().join("\n").as_bytes()]);
    let mut found = report.column("finding", "line").as_array().unwrap().clone();
    found.dedup();
    let expected: Vec<_> = (1..)
        .zip(traces::all())
        .filter(|(_, trace)| !trace.is_healthy())
        .map(|(line, _)| json!(line))
        .collect();
    assert_eq!((report.code, found), (1, expected));
}

#[test]
fn the_exit_status_tells_clean_from_unreadable() {
    assert_eq!(check(&[lines([healthy_write()]).as_bytes()]).code, 0);
    for unreadable in
        [&b""[..], b"NAME READY STATUS\n", br#"{"kind":"Service"}"#, b"\x1f\x8b\x08", b"kind: [Pod"]
    {
        assert_eq!(check(&[unreadable]).code, 2, "{unreadable:?}");
    }
    assert_eq!(isolated(BINARY).args(["check", "/nonexistent"]).output().unwrap().status.code(), Some(2));
}

#[test]
fn every_form_of_a_pods_history_gives_the_same_finding() {
    let events = || life().map(|pod| json!({"type": "MODIFIED", "object": pod}));
    let [_, before, after] = life();
    let forms = [
        vec![pretty(life())],
        vec![lines(life())],
        vec![pretty(events())],
        vec![lines(events()).replace('\n', "")],
        vec![pretty([json!(life())])],
        vec![pretty([before.clone()]), pretty([after.clone()])],
        vec![yaml(&before), pretty([after.clone()])],
        vec![format!("# before\n{}---\n{}", yaml(&before), yaml(&after))],
    ];
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    type Encoding<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let encodings: [Encoding; 6] = [
        &|text| text.into(),
        &|text| format!("\u{feff}{text}").into(),
        &|text| format!("\n{}", text.replace('\n', "\r\n\r\n")).into(),
        &|text| utf16(&format!("\u{feff}{}", text.replace('\n', "\r\n")), u16::to_le_bytes),
        &|text| utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
        &|text| utf16(text, u16::to_le_bytes),
    ];
    for (form, encode) in forms.iter().flat_map(|form| encodings.map(|encode| (form, encode))) {
        let files: Vec<_> = form.iter().map(|text| encode(text)).collect();
        let report = check(&files.iter().map(Vec::as_slice).collect::<Vec<_>>());
        assert_eq!(
            (report.code, report.column("finding", "rule")),
            (1, json!(["phase-reverted"])),
            "{:?}",
            report.lines
        );
    }
}

#[test]
fn a_reused_name_is_another_pod() {
    let [_, failed, running] = life();
    assert_eq!(check(&[lines([failed, Pod(running).set("/metadata/uid", "other").0]).as_bytes()]).code, 0);
}

#[test]
fn an_audit_log_names_the_writer_and_may_be_out_of_order() {
    let event = |version: &str, pod: &Value, uri: &str| {
        json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "stage": "ResponseComplete", "verb": "patch", "requestURI": uri,
            "user": {"username": "virtual-kubelet"}, "objectRef": {"resource": "pods", "subresource": "status"},
            "responseObject": Pod(pod.clone()).set("/metadata/resourceVersion", version).0,
        })
    };
    let [running, failed, reverted] = life();
    let log = [
        event("9", &failed, "/"),
        event("8", &running, "/"),
        event("9", &running, "/?dryRun=All"),
        event("10", &reverted, "/"),
    ];
    let report = check(&[lines(log.clone()).as_bytes()]);
    assert_eq!(report.column("finding", "line"), json!([4]));
    assert_eq!(report.summary()["byWriter"], json!({"virtual-kubelet": 1}));

    let report = check(&[lines(log.map(|event| Pod(event).without("/responseObject").0)).as_bytes()]);
    assert!(report.code == 2 && report.lines[0]["message"].as_str().unwrap().contains("RequestResponse"));
    assert_eq!(report.summary()["unjudged"], 3);
}

#[test]
fn a_pod_list_shows_the_finished_pods_that_lack_an_exit_code() {
    let pods = [
        ("fine", never().failed().app(exit(3))),
        ("live", never().app(waiting("ContainerCreating"))),
        ("never-started", never().failed().init("setup", exit(1)).app(waiting("PodInitializing"))),
        ("waiting", never().succeeded().app(waiting("Terminated"))),
        ("placeholder", never().failed().app(placeholder())),
        ("dropped", never().failed()),
    ];
    let list = json!({"apiVersion": "v1", "items": pods.map(|(name, pod)| pod.set("/metadata/name", name).0), "kind": "List", "metadata": {}});
    for text in [
        pretty([list.clone()]),
        lines([list.clone()]),
        yaml(&list),
        yaml(&list).replace('\n', "\r"),
        format!("kind: List\nitems: {}", list["items"]),
    ] {
        let report = check(&[text.as_bytes()]);
        assert_eq!(
            (report.code, report.column("finding", "pod")),
            (0, json!(["waiting", "placeholder", "dropped"]))
        );
    }
    assert_eq!(check(&[br#"{"apiVersion":"v1","items":[],"kind":"List"}"#]).code, 0);

    let damaged = pretty([list]).replace(r#""name": "waiting","#, r#""name": "wait"#);
    let report = check(&[damaged.as_bytes()]);
    assert_eq!((report.code, report.column("finding", "pod")), (2, json!(["placeholder", "dropped"])));
    assert_eq!(report.summary()["unreadable"], 1);
}

#[test]
fn a_record_that_is_cut_anywhere_is_reported_with_its_line_and_the_rest_is_checked() {
    for whole in [lines([bad_write()]), pretty([bad_write()])] {
        let cuts: Vec<_> =
            (1..whole.len() - 2).step_by(7).map(|cut| format!("{}\n{whole}", &whole[..cut])).collect();
        let starts: Value = cuts
            .iter()
            .scan(1, |line, text| Some(std::mem::replace(line, *line + text.lines().count())))
            .collect();
        let report = check(&[cuts.concat().as_bytes()]);
        assert_eq!((report.code, report.column("error", "line")), (2, starts));
        assert_eq!(report.summary()["toRepair"], cuts.len());
    }
}

#[test]
fn a_live_watch_is_reported_as_it_arrives_and_ctrl_c_prints_the_summary() {
    let mut child = isolated(BINARY)
        .args(["check", "-o", "json"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut pipe = child.stdin.take().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    pipe.write_all(pretty(life()).as_bytes()).unwrap();
    assert!(lines.next().unwrap().unwrap().contains("phase-reverted"));
    signal(child.id(), "INT");
    assert!(lines.next().unwrap().unwrap().contains(r#""type":"summary""#));
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn memory_follows_the_live_pods_and_not_the_input() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("watch");
    support::process::run(std::process::Command::new("mkfifo").arg(&fifo));
    let process = Process::spawn(isolated(BINARY).arg("check").arg(&fifo));
    let mut pipe = std::fs::File::create(&fifo).unwrap();
    let gone = never()
        .failed()
        .app(exit(3).message(&"x".repeat(4000)))
        .set("/metadata/finalizers", json!(["batch.kubernetes.io/job-tracking"]))
        .set("/metadata/deletionGracePeriodSeconds", 0);
    let mut memory_after = |uids: std::ops::Range<u32>| {
        uids.for_each(|uid| {
            pipe.write_all(lines([gone.clone().set("/metadata/name", uid.to_string()).0]).as_bytes()).unwrap()
        });
        process.peak_memory()
    };
    let (early, late) = (memory_after(0..1000), memory_after(1000..6000));
    assert!(late - early < 2 << 20, "20 MB of deleted pods took it from {early} to {late} bytes");
}

#[test]
fn files_that_were_joined_end_to_end_lose_nothing() {
    let [_, failed, revived] = life();
    let list = |pod: &Value| json!({"apiVersion": "v1", "items": [pod], "kind": "List", "metadata": {"resourceVersion": ""}});
    let forms = |pod: &Value| [yaml(pod), yaml(&list(pod)), pretty([pod.clone()]), pretty([list(pod)])];
    for (place, first) in forms(&failed).iter().enumerate() {
        for (other_place, second) in forms(&revived).iter().enumerate() {
            let is_yaml_after_json = place >= 2 && other_place < 2;
            let report = check(&[format!("{}\n{second}", first.trim_end()).as_bytes()]);
            assert_eq!(report.code, if is_yaml_after_json { 2 } else { 1 }, "{first}{second}");
        }
    }
    let unusual_start = format!("extra: 1\n{}---\n{}", yaml(&failed), yaml(&revived));
    assert_eq!(check(&[unusual_start.as_bytes()]).code, 1);
}
