//! `examples/shipping`, from a real recorder through rsyslog to PostgreSQL. Run by `scripts/test shipping`.

use std::{fs, os::unix::process::CommandExt, process::Command};

use serde_json::json;
use support::{
    control_plane::ControlPlane,
    eventually,
    guard::{Guard, json_lines},
    pki::write,
    process::{Process, free_port, isolated, run, tool},
    repository,
    story::*,
};

/// PostgreSQL does not run as root.
const NOBODY: u32 = 65534;

fn recorded_lines() -> String {
    let cluster = ControlPlane::start();
    let mut record = isolated(support::binary!());
    let recorder = Guard::spawn(
        record.env("KUBECONFIG", cluster.kubeconfig("admin", "default")).args([
            "record",
            "--lines-only",
            "--admin-listen=127.0.0.1:0",
        ]),
        "",
    );
    recorder.wait_until_ready();
    let ended = |code, reason| {
        exit(code)
            .reason(reason)
            .message("it's \\ \"so\"; --")
            .set("/state/terminated/finishedAt", "2026-01-05T10:00:00Z")
    };
    for (name, exits) in [
        ("import-1", vec![placeholder(), ended(3, "Error")]),
        ("import-2", vec![ended(137, "OOMKilled")]),
        ("import-3", vec![ended(1, "Error")]),
    ] {
        let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "import", "uid": "job"}]);
        let pod = cluster.admin.create(
            &never()
                .set("/metadata/name", name)
                .without("/metadata/uid")
                .set("/metadata/ownerReferences", owner)
                .0,
        );
        exits.into_iter().for_each(|exit| {
            drop(cluster.admin.write_status(&pod, &never().failed().app(exit).0["status"], "").ok())
        });
    }
    // A pipeline's pod, whose steps each leave a long message.
    let steps = || (0..40).map(|step| format!("step-{step}"));
    let containers: Vec<_> = steps().map(|name| json!({"name": name, "image": "step:1"})).collect();
    let entries: Vec<_> =
        steps().map(|name| exit(0).message(&"終".repeat(300)).set("/name", name).0).collect();
    let pipeline = never()
        .set("/metadata/name", "pipeline")
        .without("/metadata/uid")
        .set("/spec/containers", containers);
    let status = json!({"phase": "Succeeded", "containerStatuses": entries});
    cluster.admin.write_status(&cluster.admin.create(&pipeline.0), &status, "").ok();
    eventually("all are printed", || recorder.process.stdout().lines().count() == 5);
    recorder.process.stdout()
}

/// In pieces of 16 kB, with lines of standard error between them.
fn as_the_runtime_logs(line: &str) -> Vec<u8> {
    let mut log = Vec::new();
    let mut pieces = line.as_bytes().chunks(16 * 1024).peekable();
    while let Some(piece) = pieces.next() {
        let tag = if pieces.peek().is_some() { "P" } else { "F" };
        log.extend(format!("2026-01-05T10:00:00.1Z stdout {tag} ").bytes());
        log.extend(piece);
        log.extend(b"\n2026-01-05T10:00:00.2Z stderr F {}\n");
    }
    log
}

#[test]
fn the_lines_reach_postgresql_and_the_three_queries_answer() {
    let (folder, port, recipe) =
        (tempfile::tempdir().unwrap(), free_port().to_string(), repository().join("examples/shipping"));
    std::os::unix::fs::chown(folder.path(), Some(NOBODY), None).unwrap();
    let program = |name| -> Command {
        let mut command = isolated(tool("postgresql", name));
        command.uid(NOBODY).current_dir(folder.path()).envs([
            ("PGDATA", "data"),
            ("PGHOST", "127.0.0.1"),
            ("PGPORT", &port),
            ("PGUSER", "postgres"),
        ]);
        command
    };
    run(program("initdb").args(["--username=postgres", "--encoding=UTF8"]));
    let _database = Process::spawn(program("postgres").args(["-h", "127.0.0.1", "-k", ""]));
    eventually("it is up", || program("pg_isready").output().unwrap().status.success());
    let query = |file: &str| {
        run(program("psql")
            .args(["-At", "-v", "ON_ERROR_STOP=1"])
            .stdin(fs::File::open(recipe.join(file)).unwrap()))
    };
    query("schema.sql");

    // Two replicas, as the runtime logs them.
    let lines = recorded_lines();
    let log: Vec<u8> = lines.lines().flat_map(as_the_runtime_logs).collect();
    assert!(str::from_utf8(&log).is_err(), "no line is split within a character");
    (1..=2).for_each(|replica| {
        drop(write(
            &folder.path().join(format!("pods/ns_pod-status-guard-recorder-{replica}/recorder")),
            "0.log",
            &log,
        ))
    });
    let here = folder.path().to_str().unwrap();
    let config = (fs::read_to_string(recipe.join("rsyslog.conf"))
        .unwrap()
        .replace("/var/spool/rsyslog", here)
        .replace("/var/log", here))
    .replace(r#"server="postgres" port="5432""#, &format!(r#"server="127.0.0.1" port="{port}""#));
    let _shipper = Process::spawn(isolated("/usr/sbin/rsyslogd").args([
        "-n",
        "-iNONE",
        "-f",
        &write(folder.path(), "rsyslog.conf", config),
    ]));
    eventually("all have arrived", || {
        run(program("psql").args(["-Atc", "SELECT count(*) FROM pod_exit_lines"])) == "10\n"
    });
    let stored = run(program("psql")
        .env("PGCLIENTENCODING", "UTF8")
        .args(["-Atc", "SELECT line FROM pod_exits WHERE pod = 'pipeline'"]));
    assert_eq!(json_lines(&stored), json_lines(lines.lines().last().unwrap()));
    assert_eq!(
        query("queries.sql"),
        "Error|3\ndefault|import|Error|2\ndefault||Completed|1\ndefault|import|OutOfMemory|1\n2026-01-05|1\n"
    );
}
