//! Each server alone under h2load, over TLS and HTTP/1.1.

use std::process::Command;

use support::{pki::write, process, samples};

use crate::{
    median, megabytes, quantile,
    servers::{Kind, Server},
    spread,
};

/// Many short rounds, because a shared machine changes speed from one second to the next.
const ROUNDS: usize = 15;
const SECONDS: u32 = 1;

struct Round {
    per_second: f64,
    cpu_micros: f64,
    p50_micros: f64,
    p99_micros: f64,
}

fn load(server: &Server, review: &str, client_cores: &str) -> Round {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let (body, log) = (write(folder.path(), "body", review), write(folder.path(), "log", ""));
    let cpu_before = process::cpu_seconds(server.process.id());
    process::run(
        Command::new("taskset")
            .args([
                "--cpu-list",
                client_cores,
                "h2load",
                "--h1",
                "--clients=16",
                "--header=Content-Type: application/json",
            ])
            .args(["--duration", &SECONDS.to_string(), "--data", &body, "--log-file", &log, &server.url]),
    );
    let cpu = process::cpu_seconds(server.process.id()) - cpu_before;
    let log = std::fs::read_to_string(log).unwrap();
    let latency = |row: &str| match row.split('\t').collect::<Vec<_>>()[..] {
        [_, "200", micros] => micros.parse().unwrap(),
        _ => panic!("a request failed: {row}"),
    };
    let latencies: Vec<f64> = log.lines().map(latency).collect();
    let count = latencies.len() as f64;
    Round {
        per_second: count / f64::from(SECONDS),
        cpu_micros: cpu * 1e6 / count,
        p50_micros: median(latencies.iter().copied()),
        p99_micros: quantile(latencies, 0.99),
    }
}

fn reviews() -> [(&'static str, String); 3] {
    let large = samples::with_containers(&samples::healthy(), 42);
    [("Healthy", samples::healthy()), ("Repair", samples::needing_repair()), ("Large", large)]
}

/// Two builds differ by less than one round does from the next, so they share a core at the same time.
pub fn against_baseline() {
    println!(
        "\n## Against BASELINE\n\n| Review | CPU per review, as a share of the baseline's | Peak memory | The baseline's |\n|---|---|---|---|"
    );
    for (name, review) in reviews() {
        let servers = [Kind::Guard, Kind::Baseline].map(|kind| Server::start(kind, "0"));
        let round = |_| {
            let [guard, baseline] = std::thread::scope(|scope| {
                servers
                    .each_ref()
                    .map(|server| scope.spawn(|| load(server, &review, "1")))
                    .map(|run| run.join().unwrap())
            });
            guard.cpu_micros / baseline.cpu_micros
        };
        let shares: Vec<_> = (0..ROUNDS).map(round).collect();
        let [guard, baseline] = servers.each_ref().map(|server| megabytes(server.process.peak_memory()));
        println!("| {name} | {} | {guard} | {baseline} |", spread(&shares, 3));
    }
}

pub fn run() {
    println!(
        "\n## Server alone: one core each for server and h2load, {ROUNDS} interleaved rounds of {SECONDS} s\n"
    );
    println!(
        "| Review | Server | Reviews/s | Times OPA | The guard's, as a share of it | CPU per review | p50 | p99 | Peak memory |\n|---|---|---|---|---|---|---|---|---|"
    );
    for (name, review) in reviews() {
        let kinds = [Kind::Floor, Kind::Guard, Kind::Opa];
        let servers: Vec<_> = kinds.iter().map(|&kind| Server::start(kind, "0")).collect();
        let [guard, opa] = [1, 2].map(|index| servers[index].ask(&review));
        assert_eq!([guard.patch().is_some(), !opa.allowed()], [name == "Repair"; 2], "{guard:?} {opa:?}");

        let round = |_| servers.iter().map(|server| load(server, &review, "1")).collect();
        let rounds: Vec<Vec<_>> = (0..ROUNDS).map(round).collect();
        for (index, (kind, server)) in kinds.iter().zip(&servers).enumerate() {
            let typical =
                |figure: fn(&Round) -> f64| median(rounds.iter().map(|round| figure(&round[index])));
            let ratios = |one: usize, other: usize| {
                rounds.iter().map(|round| round[one].per_second / round[other].per_second).collect::<Vec<_>>()
            };
            println!(
                "| {name}, {:.1} kB | {kind:?} | {:.0} | {} | {} | {:.1} µs | {:.2} ms | {:.2} ms | {} |",
                review.len() as f64 / 1e3,
                typical(|round| round.per_second),
                spread(&ratios(index, 2), 1),
                spread(&ratios(1, index), 2),
                typical(|round| round.cpu_micros),
                typical(|round| round.p50_micros) / 1e3,
                typical(|round| round.p99_micros) / 1e3,
                megabytes(server.process.peak_memory()),
            );
        }
    }
    let review = samples::needing_repair();
    let (one, two) = (Server::start(Kind::Guard, "0"), Server::start(Kind::Guard, "0,1"));
    let gains: Vec<_> = (0..ROUNDS)
        .map(|_| load(&two, &review, "0,1").per_second / load(&one, &review, "1").per_second)
        .collect();
    println!(
        "\nRepairs with a second core, which the guard shares with h2load: {} times as many.",
        spread(&gains, 2)
    );
}
