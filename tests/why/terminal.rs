//! `why` on a pseudo-terminal. A mock API server holds one bad night, and always says that it is 10:00.
//!
//! With `UPDATE_SNAPSHOTS=1`, the test writes the snapshots. Read each before you commit it.

use std::{fs::File, io::Read, process::Stdio};

use rustix_openpty::{openpty, rustix::termios::Winsize};
use serde_json::{Value, json};
use support::{process::run, repository, story::*};
use textwrap::core::display_width;

use crate::{
    BINARY, build,
    mock::Mock,
    mock_cluster::{Cluster, listed},
};

const NODE: &str = "ip-10-42-117-203.eu-central-1.compute.internal";
const LONG_JOB: &str = "quarterly-reconciliation-of-customer-accounts-emea-2026";

/// In seconds, with some more, so that the age stays the same while a test runs.
fn minutes(count: i64) -> i64 {
    count * 60 + 15
}

fn ago(count: i64) -> String {
    build::ago(minutes(count))
}

fn ran(from: i64, until: i64, code: i32) -> Entry {
    build::ran(minutes(from), minutes(until), code)
}

fn up(since: i64) -> Entry {
    build::up(minutes(since))
}

fn metadata(name: &str, owner: Option<(&str, &str)>, created: i64) -> Value {
    build::metadata(name, owner, minutes(created))
}

fn pod(name: &str, owner: (&str, &str), created: i64, pod: Pod) -> Pod {
    pod.set("/metadata", metadata(name, Some(owner), created)).set("/spec/nodeName", NODE)
}

fn job(name: &str, owner: Option<(&str, &str)>, (from, until): (i64, i64), has_failed: bool) -> Value {
    let condition = match has_failed {
        true => {
            json!({"type": "Failed", "reason": "BackoffLimitExceeded", "message": "Job has reached the specified backoff limit"})
        }
        false => json!({"type": "Complete"}),
    };
    let condition = Pod(condition).set("/status", "True").set("/lastTransitionTime", ago(until)).0;
    let counter = if has_failed { "failed" } else { "succeeded" };
    json!({"metadata": metadata(name, owner, from), "spec": {"backoffLimit": 0}, "status": {"startTime": ago(from), counter: 1, "conditions": [condition]}})
}

fn event(
    about: (&str, &str),
    source: &str,
    reason: &str,
    message: &str,
    (first, last): (i64, i64),
    count: i32,
) -> Value {
    let event = Pod(build::event(about, source, reason, message, minutes(last)));
    event.set("/firstTimestamp", ago(first)).set("/count", count).0
}

fn night() -> Cluster {
    let nightly = Some(("CronJob", "nightly"));
    let message = "导入失败：无法连接到数据库服务器，请检查网络设置和防火墙规则，然后重新运行这个任务。如果问题仍然存在，请联系管理员。";
    let killed = ran(22, 20, 137).set("/restartCount", 11).after(ran(26, 24, 137));
    let elsewhere = |pod: Pod| pod.set("/spec/nodeName", "n2");
    let web = ("StatefulSet", "web");
    let mut pods = vec![
        pod("api-0", ("StatefulSet", "api"), 660, on_failure().failed().app(killed)),
        pod(
            &format!("{LONG_JOB}-x7k2p"),
            ("Job", LONG_JOB),
            200,
            never()
                .failed()
                .app(ran(199, 150, 3).message(message))
                .init("download-the-reference-data-from-the-archive", ran(200, 199, 0)),
        ),
        elsewhere(pod(
            "nightly-29458920-abcde",
            ("Job", "nightly-29458920"),
            1920,
            never().succeeded().app(ran(1920, 1900, 0)),
        )),
        pod(
            "nightly-29460360-fghij",
            ("Job", "nightly-29460360"),
            480,
            never().failed().app(ran(480, 455, 137).reason("OOMKilled")),
        ),
        pod(
            "web-9",
            web,
            300,
            always().app(up(300)).condition("Ready", "False").condition("ContainersReady", "True"),
        )
        .set("/metadata/deletionTimestamp", ago(25))
        .set("/metadata/finalizers", json!(["storage.example.com/detach-volumes"])),
    ];
    for number in 0..3 {
        pods.push(pod(
            &format!("web-{number}"),
            web,
            300,
            never().failed().because("NodeShutdown").app(ran(300, 31, 137)),
        ));
        let ready = always().app(up(300).set("/ready", true)).condition("Ready", "True");
        pods.push(elsewhere(pod(&format!("web-{}", number + 3), web, 300, ready)));
    }
    let events = [
        event(
            ("Pod", "api-0"),
            "kubelet",
            "Killing",
            "Container app failed liveness probe, will be restarted",
            (60, 20),
            12,
        ),
        event(
            ("Node", NODE),
            "karpenter",
            "SpotInterrupted",
            "Spot interruption warning was triggered",
            (33, 33),
            1,
        ),
        event(
            ("Node", NODE),
            "node-controller",
            "NodeNotReady",
            &format!("Node {NODE} status is now: NodeNotReady"),
            (30, 30),
            1,
        ),
    ];
    let jobs = [
        job(LONG_JOB, None, (200, 150), true),
        job("nightly-29458920", nightly, (1920, 1900), false),
        job("nightly-29460360", nightly, (480, 455), true),
    ];
    let ready = json!({"type": "Ready", "status": "Unknown", "message": "Kubelet stopped posting node status.", "lastTransitionTime": ago(30)});
    let node = json!({"metadata": {"name": NODE}, "spec": {"unschedulable": true}, "status": {"conditions": [ready]}});
    let cron_job = json!({"metadata": metadata("nightly", None, 9000), "spec": {"schedule": "0 2 * * *"}});
    Cluster::start(Mock {
        pods: listed(pods.into_iter().map(|pod| pod.0)),
        events: listed(events),
        jobs: listed(jobs),
        others: vec![("nodes", listed([node])), ("cronjobs", listed([cron_job]))],
        log: format!(
            "starting 🚀\n{} error: connection refused\n",
            "{\"level\":\"debug\",\"context\":\"日本語\"} ".repeat(20)
        ),
        date: Some("Mon, 05 Jan 2026 10:00:00 GMT"),
        ..Mock::default()
    })
}

/// What a terminal with so many columns is sent, without the colours.
fn on_terminal(cluster: &Cluster, columns: u16, args: &str) -> String {
    let size = Winsize { ws_row: 50, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(None, Some(&size)).unwrap();
    let mut command = cluster.command(&["why"]);
    command.args(args.split(' ')).env("TERM", "xterm").stdin(Stdio::null()).stderr(Stdio::null());
    let mut child = command.stdout(terminal.user).spawn().unwrap();
    drop(command);
    let mut bytes = Vec::new();
    // On Linux, reading fails once the other side has closed.
    let _ = File::from(terminal.controller).read_to_end(&mut bytes);
    assert!(child.wait().unwrap().success(), "{args}");
    anstream::adapter::strip_str(&String::from_utf8(bytes).unwrap()).to_string().replace("\r\n", "\n")
}

#[test]
fn every_answer_fits_at_80_and_at_120_columns() {
    let cluster = night();
    for (name, args) in [
        ("pod", "api-0"),
        ("job", &format!("job {LONG_JOB}")),
        ("cronjob", "cronjob/nightly"),
        ("jobs", "jobs -A"),
        ("node", &format!("node/{NODE}")),
        ("summary", "--summary --by node"),
        ("stuck", "web-9"),
    ] {
        for columns in [80, 120] {
            let text = on_terminal(&cluster, columns, args);
            assert!(text.lines().all(|line| display_width(line) <= columns.into()), "{text}");
            let snapshot = repository().join(format!("tests/data/snapshots/terminal/{name}-{columns}.txt"));
            if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
                std::fs::write(&snapshot, &text).unwrap();
            }
            assert_eq!(
                text,
                std::fs::read_to_string(snapshot).unwrap(),
                "{name} at {columns} columns:\n{text}"
            );
        }
    }
}

#[test]
fn completion_in_bash_offers_flags_types_and_the_clusters_names() {
    let cluster = night();
    let complete = |line: &str| {
        let script = format!(
            r#"PATH=${{0%/*}}:$PATH; source <(pod-status-guard completion bash)
            COMP_WORDS=(pod-status-guard {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _clap_complete_pod_status_guard pod-status-guard "${{COMP_WORDS[COMP_CWORD]}}"; echo "${{COMPREPLY[*]}}""#
        );
        let settings = cluster.command(&[]);
        let settings = settings.get_envs().filter_map(|(name, value)| Some((name, value?)));
        run(support::process::isolated("bash").envs(settings).args(["-c", &script, BINARY])).trim().to_owned()
    };
    assert_eq!(complete("why --exit"), "--exit-code");
    assert_eq!(complete("why ap"), "api-0");
    assert_eq!(complete("why jo"), "job/ jobs");
    assert_eq!(complete("why -n default job/quar"), format!("job/{LONG_JOB}"));
    assert_eq!(complete("why node ip"), NODE);
}
