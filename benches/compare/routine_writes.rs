//! What a routine status write costs under today's chart, beside another version of it.

use std::time::Instant;

use serde_json::json;
use support::{
    control_plane::ControlPlane,
    manifests,
    process::{self, free_port},
    repository,
    story::Pod,
    traces,
};

use crate::{median, spread};

const ROUNDS: usize = 7;
const WRITES: usize = 500;

pub fn run() {
    let baseline =
        std::env::var_os("BASELINE_CHART").expect("BASELINE_CHART names the folder of another chart");
    let cluster = ControlPlane::start();
    let admin = &cluster.admin;
    let mut states =
        traces::of("1.34.3/sidecar-job.jsonl").into_iter().map(|trace| Pod(trace.request()["object"].take()));
    let running = states.find(|pod| pod.0["status"]["phase"] == "Running").unwrap();
    let pods = [("today", repository().join("manifests/chart")), ("baseline", baseline.into())].map(
        |(name, chart)| {
            admin.create_namespace(name, json!({"setup": name}));
            let values = format!("--set=namespaceSelector.matchLabels.setup={name},failurePolicy=Fail");
            let objects = manifests::parse(&process::run(
                manifests::helm().args(["template", name, &values]).arg(chart),
            ));
            let pod = admin.stage(&running.clone().set("/metadata/namespace", name));
            // Nothing listens there, so a write that reached the guard would fail.
            let registrations = manifests::registrations(&objects, &format!("127.0.0.1:{}", free_port()), "");
            let backstop = objects
                .iter()
                .filter(|object| object["metadata"]["name"].as_str().unwrap().ends_with("-backstop"));
            registrations.iter().chain(backstop).for_each(|object| drop(admin.create(object)));
            pod
        },
    );
    let mut is_ready = false;
    let mut round = || {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..WRITES {
            is_ready = !is_ready;
            let first = fastrand::usize(..2);
            for setup in [first, 1 - first] {
                let mut status = pods[setup]["status"].clone();
                status["containerStatuses"][0]["ready"] = is_ready.into();
                let began = Instant::now();
                admin.write_status(&pods[setup], &status, "").ok();
                times[setup].push(began.elapsed().as_secs_f64());
            }
        }
        let [today, baseline] = times.map(median);
        today / baseline
    };
    // In the first round, the registrations take effect.
    let ratios: Vec<_> = (0..=ROUNDS).map(|_| round()).skip(1).collect();
    println!("A routine write takes {} times as long as under BASELINE_CHART.", spread(&ratios, 3));
}
