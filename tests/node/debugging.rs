//! `why` alone shows what `kubectl describe` and `kubectl logs` would have been needed for.
//!
//! The outputs are in `tests/data/snapshots`. To replace one, delete it, run this and read the new one.

use std::time::Duration;

use serde_json::json;
use support::{process::run, repository, within};

use crate::{
    GUARDED,
    lab::{Lab, run_in},
    workload::*,
};

/// Without what differs from run to run: the timeline, and how often a container has restarted.
fn stable(text: &str) -> String {
    let sections = text
        .split("\n\n")
        .filter(|section| !section.starts_with("Timeline") && !section.starts_with("Notes"));
    let lines =
        sections.flat_map(|section| section.lines().chain([""])).filter(|line| !line.contains("restarts: "));
    let counted =
        |line: &str| match line.split_once("has restarted ").zip(line.split_once(", and its last run")) {
            Some(((before, _), (_, after))) => {
                format!("{before}has restarted N times, and its last run{after}\n")
            }
            None => format!("{line}\n"),
        };
    lines.map(counted).collect::<String>().trim_end().to_owned() + "\n"
}

#[track_caller]
fn assert_snapshot(lab: &Lab, name: &str, wanted: &[&str]) {
    let path = repository().join(format!("tests/data/snapshots/{name}.txt"));
    let snapshot = std::fs::read_to_string(&path).ok();
    let mut text = String::new();
    let is_right = within(Duration::from_secs(180), || {
        text = stable(&run(&mut lab.command(&["why", name, "--tail=10"])));
        wanted.iter().all(|words| text.contains(words))
            && snapshot.as_ref().is_none_or(|snapshot| *snapshot == text)
    });
    assert!(is_right, "{name}:\n{text}");
    if snapshot.is_none() {
        std::fs::write(path, text).unwrap();
    }
}

#[test]
fn why_shows_what_describe_and_logs_would() {
    run_in("1.34.3", &["mode=repair"], |lab| {
        let traceback = r#"echo 'Traceback (most recent call last):'; echo '  File "etl.py", line 7'; echo "KeyError: 'id'"; exit 1"#;
        let hog = "echo loading the model; sleep 2; exec dd if=/dev/zero of=/dev/null bs=100M count=1";
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let metadata = json!({"name": "data", "namespace": GUARDED});
        lab.cluster.admin.create(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}));
        let probe = json!({"exec": {"command": ["sh", "-c", "echo the database is not there; exit 1"]}, "periodSeconds": 2});
        let setup = json!([container("setup", "echo no such table; exit 2")]);
        let waits = |name| pod(name, "Never", "");
        for pod in [
            pod("traceback", "Never", traceback),
            pod(
                "restarted",
                "Always",
                "cat /scratch/ran 2>/dev/null && exec sleep 9999; : >/scratch/ran; echo the first run fails; exit 5",
            ),
            pod("init", "Never", "").set("/spec/initContainers", setup),
            pod("oom-loop", "Always", hog)
                .set("/spec/containers/0/resources", json!({"limits": {"memory": "32Mi"}})),
            waits("no-image").set("/spec/containers/0/image", "lab.invalid/absent:1"),
            waits("no-secret")
                .set("/spec/volumes/0", json!({"name": "scratch", "secret": {"secretName": "absent"}})),
            (waits("unbound").without("/spec/nodeName")).set(
                "/spec/volumes/0",
                json!({"name": "scratch", "persistentVolumeClaim": {"claimName": "data"}}),
            ),
            waits("too-large")
                .without("/spec/nodeName")
                .set("/spec/containers/0/resources", json!({"requests": {"cpu": "1000"}})),
            pod("unready", "Always", &format!("echo listening; {}", until_stopped(0)))
                .set("/spec/containers/0/readinessProbe", probe),
        ] {
            lab.run(GUARDED, &pod);
        }
        lab.wait_for(GUARDED, "traceback", is_finished);
        assert_snapshot(lab, "traceback", &["exited with code 1", "| KeyError: 'id'"]);
        assert_snapshot(
            lab,
            "restarted",
            &["it is Running", "from its previous run", "| the first run fails"],
        );
        lab.wait_for(GUARDED, "init", is_finished);
        assert_snapshot(lab, "init", &["container setup exited with code 2", "| no such table"]);
        assert_snapshot(lab, "no-image", &["its image could not be pulled", "lab.invalid/absent:1"]);
        assert_snapshot(lab, "no-secret", &["secret \"absent\" not found"]);
        assert_snapshot(lab, "unbound", &["cannot be scheduled", "unbound immediate PersistentVolumeClaims"]);
        assert_snapshot(lab, "too-large", &["cannot be scheduled", "Insufficient cpu"]);
        assert_snapshot(
            lab,
            "unready",
            &["is not ready", "Readiness probe failed: the database is not there", "| listening"],
        );
        assert_snapshot(
            lab,
            "oom-loop",
            &["in a crash loop", "at its limit of 32Mi", "OOMKilled, real", "| loading the model"],
        );

        assert!(
            !run(&mut lab.command(&["why", "traceback"])).contains("KeyError"),
            "only a terminal gets a log unasked"
        );
        let why = format!("{} why traceback", support::binary!());
        let mut on_terminal = support::process::isolated("script");
        on_terminal.env("KUBECONFIG", lab.cluster.kubeconfig("admin", GUARDED)).args([
            "--quiet",
            "--command",
            &why,
            "/dev/null",
        ]);
        assert!(run(&mut on_terminal).contains("KeyError"));
        for question in [["--cause", "OutOfMemory"], ["-l", "pod-status-guard.io/oom-killed"]] {
            let table = run(lab.command(&["why", "-A"]).args(question));
            assert!(table.contains("1 pod: 1 failing.") && table.contains("oom-loop"), "{table}");
        }
    });
}
