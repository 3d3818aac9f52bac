//! `why -A` beside `kubectl get pods -A`, on a real API server.

use std::{
    process::{Command, Stdio},
    thread,
    time::Instant,
};

use serde_json::Value;
use support::{control_plane::ControlPlane, process::isolated, story::Pod, traces};

use crate::{median, servers::binary, spread};

const PODS: usize = 10_000;
const WRITERS: usize = 16;
const ROUNDS: usize = 5;

/// The states of pods that real kubelets wrote, and that can be stored as they are.
fn states() -> Vec<Pod> {
    let states =
        traces::all().iter().filter(|trace| trace.is_healthy()).map(|trace| trace.request()["object"].take());
    let is_plain = |pod: &Value| {
        let metadata = &pod["metadata"];
        metadata["deletionTimestamp"].is_null()
            && metadata["annotations"]["kubernetes.io/config.mirror"].is_null()
    };
    states.filter(is_plain).map(|pod| Pod(pod).set("/metadata/namespace", "default")).collect()
}

fn seconds(command: &mut Command) -> f64 {
    let began = Instant::now();
    assert!(command.stdout(Stdio::null()).status().unwrap().success());
    began.elapsed().as_secs_f64()
}

pub fn run() {
    let (cluster, states) = (ControlPlane::start(), states());
    thread::scope(|scope| {
        for first in 0..WRITERS {
            let pods = states.iter().cycle().take(PODS).skip(first).step_by(WRITERS);
            scope.spawn(|| pods.for_each(|pod| drop(cluster.admin.stage(pod))));
        }
    });
    let kubeconfig = cluster.kubeconfig("admin", "default");
    let round = |_| {
        let kubectl = |format| seconds(cluster.kubectl().args(["get", "pods", "-A", format]));
        let why = seconds(isolated(binary()).env("KUBECONFIG", &kubeconfig).args(["why", "-A"]));
        (why, [kubectl("--output="), kubectl("--output=json")])
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    println!("\n## {PODS} pods\n\n`why -A` takes {:.2} s.\n", median(rounds.iter().map(|(why, _)| *why)));
    println!("| Command | Time | Times as long as `why -A` |\n|---|---|---|");
    for (place, command) in ["kubectl get pods -A", "kubectl get pods -A -o json"].into_iter().enumerate() {
        let ratios: Vec<_> = rounds.iter().map(|(why, kubectl)| kubectl[place] / why).collect();
        let time = median(rounds.iter().map(|(_, kubectl)| kubectl[place]));
        println!("| `{command}` | {time:.2} s | {} |", spread(&ratios, 1));
    }
}
