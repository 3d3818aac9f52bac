//! What `why` and the recorder cost a real API server that holds 100,000 Events.

use std::{
    process::Command,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use support::{
    api::{Api, path_of},
    control_plane::ControlPlane,
    guard::{Guard, sum_of},
    process::{self, cpu_seconds, isolated},
    story::*,
};

use crate::{median, servers::binary};

const COUNT: usize = 100_000;
const ROUNDS: usize = 5;
const CHURN: Duration = Duration::from_mins(20);
/// The Events of a Job that runs one pod, which is then deleted.
const LIFE: [(&str, &str, &str); 8] = [
    ("Job", "SuccessfulCreate", "Created pod"),
    ("Pod", "Scheduled", "Successfully assigned the pod to n1"),
    ("Pod", "Pulling", "Pulling image \"app:1\""),
    ("Pod", "Pulled", "Successfully pulled image \"app:1\""),
    ("Pod", "Created", "Created container: app"),
    ("Pod", "Started", "Started container app"),
    ("Pod", "Killing", "Stopping container app"),
    ("Job", "Completed", "Job completed"),
];

/// Two thirds are in the namespace that is asked about.
fn event(number: usize) -> Value {
    let (kind, reason, message) = LIFE[number % LIFE.len()];
    let work = number / LIFE.len();
    let namespace = if work.is_multiple_of(3) { "kube-public" } else { "default" };
    let name = format!("work-{work}");
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": format!("{name}.{number}"), "namespace": namespace},
        "involvedObject": {"kind": kind, "namespace": namespace, "name": name, "uid": format!("{kind}-{work}")},
        "reason": reason, "message": message, "source": {"component": "kubelet"}, "lastTimestamp": jiff::Timestamp::now(),
    })
}

fn events_read(admin: &Api) -> f64 {
    let metrics = admin.get("/metrics").ok();
    sum_of(metrics.as_str().unwrap(), "apiserver_storage_list_fetched_objects_total", &["events"])
}

fn failed_pod(admin: &Api, name: &str, job: &Value) -> Value {
    let owner =
        json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "x", "uid": job["metadata"]["uid"]}]);
    let pod =
        never().set("/metadata/name", name).without("/metadata/uid").set("/metadata/ownerReferences", owner);
    admin.write_status(&admin.create(&pod.0), &never().failed().app(exit(3)).0["status"], "").ok()
}

pub fn run() {
    let cluster = ControlPlane::start();
    let admin = &cluster.admin;
    thread::scope(|scope| {
        for first in 0..16 {
            scope.spawn(move || {
                (first..COUNT).step_by(16).for_each(|number| drop(admin.create(&event(number))))
            });
        }
    });
    let spec = json!({"template": {"spec": never().0["spec"]}});
    let job = admin.create(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "x", "namespace": "default"}, "spec": spec}));
    failed_pod(admin, "x-1", &job);
    let own = |args: &str| -> Command {
        let mut command = isolated(binary());
        command.env("KUBECONFIG", cluster.kubeconfig("admin", "default")).args(args.split(' '));
        command
    };
    let start_recorder = || {
        let recorder = Guard::spawn(&mut own("record --lines-only --admin-listen=127.0.0.1:0"), "");
        recorder.wait_until_ready();
        recorder
    };
    let ask = |args: &str| {
        let output = own(args).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    };
    let rows: [(&str, &dyn Fn()); 5] = [
        ("kubectl describe pod", &|| drop(process::run(cluster.kubectl().args(["describe", "pod", "x-1"])))),
        ("why NAME", &|| ask("why x-1")),
        ("why job/NAME", &|| ask("why job/x")),
        ("why -A", &|| ask("why -A")),
        ("A recorder's start", &|| drop(start_recorder())),
    ];
    let measure = |row: &dyn Fn()| {
        let read = events_read(admin);
        let cpu = cpu_seconds(cluster.api_server_id());
        let began = Instant::now();
        row();
        let seconds = began.elapsed().as_secs_f64();
        let cpu = cpu_seconds(cluster.api_server_id()) - cpu;
        [events_read(admin) - read, cpu, seconds]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| rows.map(|(_, row)| measure(row))).collect();
    println!("\n## {COUNT} Events, two thirds of them in the namespace\n");
    println!(
        "| | Events read from etcd | The API server's CPU | Time | Times `describe` |\n|---|---|---|---|---|"
    );
    for (place, (name, _)) in rows.iter().enumerate() {
        let [read, cpu, seconds] =
            [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[place][column])));
        let ratio = median(rounds.iter().map(|round| round[place][2] / round[0][2]));
        println!("| {name} | {read} | {cpu:.2} s | {seconds:.2} s | {ratio:.2} |");
    }

    // The API server compacts etcd every five minutes. No Event in this churn explains a failure.
    let recorder = start_recorder();
    let read = events_read(admin);
    let began = Instant::now();
    let mut pods = 0;
    while began.elapsed() < CHURN {
        let first = COUNT + pods * LIFE.len();
        (first..first + LIFE.len()).for_each(|number| drop(admin.create(&event(number))));
        admin.delete(&path_of(&failed_pod(admin, &format!("churn-{pods}"), &job))).ok();
        pods += 1;
        thread::sleep(Duration::from_secs(2));
    }
    let read_again = events_read(admin) - read;
    let is_compacted =
        admin.get("/api/v1/events?limit=1&resourceVersionMatch=Exact&resourceVersion=1000").code == 410;
    println!(
        "\nIn {CHURN:?} with {pods} pods, a recorder read {read_again} Events again. etcd was compacted: {is_compacted}."
    );
    assert!(is_compacted && recorder.metric("pod_exits_total", &[]) == (pods + 1) as f64);
}
