//! Long runs, which `scripts/bench` starts by name.

use std::{
    collections::{BTreeMap, HashMap},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use support::{
    api::path_of,
    eventually,
    manifests::NAME,
    process::{cpu_seconds, memory_of, signal},
    within,
};

use crate::{
    GUARDED,
    lab::{Lab, run_in},
    workload::*,
};

const PARTS: [(&str, &str); 3] = [("serve", "guard"), ("record", "recorder"), ("witness", "witness")];

#[test]
#[ignore = "scripts/bench witness"]
fn an_idle_witness_beside_110_pods() {
    run_in("1.34.3", &["witness.enabled=true"], |lab| {
        (0..110).for_each(|number| {
            drop(lab.run(GUARDED, &pod(&format!("idle-{number}"), "Always", &until_stopped(0))))
        });
        assert!(within(Duration::from_secs(600), || lab.pods(GUARDED).iter().all(is_in("Running"))));
        for (setup, args) in [("following events", "{}"), ("polling", "{--poll}")] {
            let old = lab.processes("witness");
            let values = format!("--set=witness.extraArgs={args}");
            if args != "{}" {
                support::process::run(lab.cluster.helm().args([
                    "upgrade",
                    NAME,
                    "manifests/chart",
                    "--reset-then-reuse-values",
                    &values,
                ]));
                eventually("it is replaced", || lab.processes("witness").iter().any(|id| !old.contains(id)));
            }
            sleep(Duration::from_secs(5));
            let id = *lab.processes("witness").iter().max().unwrap();
            let before = cpu_seconds(id);
            sleep(Duration::from_secs(60));
            let (share, megabytes) = ((cpu_seconds(id) - before) / 0.6, memory_of(id) as f64 / 1e6);
            println!("result: {setup}: {megabytes:.1} MB, and {share:.2}% of a core");
            assert!(megabytes < 15.0 && share < 0.5);
        }
    });
}

/// Kills one replica of a part, and has its pod replaced, since a restart would back off for minutes.
fn kill(lab: &Lab, (command, container): (&str, &str), random: &mut fastrand::Rng) {
    let Some(victim) = random.choice(lab.processes(command)) else { return };
    let name = lab.pod_name_of(victim);
    signal(victim, "KILL");
    assert!(lab.cluster.admin.get(&path(NAME, &name)).ok()["spec"]["containers"][0]["name"] == container);
    lab.cluster.admin.delete(&path(NAME, &name)).ok();
}

/// Ends four pods in four ways, and returns the code that each was told to exit with, by UID.
fn churn(lab: &Lab, round: u32) -> [(String, i64); 4] {
    let (admin, code) = (&lab.cluster.admin, i64::from(round % 120));
    let names = ["exits", "deleted", "forced", "rolled"].map(|way| format!("{way}-{round}"));
    let pods = [
        pod(&names[0], "Never", &format!("exit {code}")),
        coded(&names[1], "Never"),
        coded(&names[2], "Never"),
        coded(&names[3], "Always"),
    ];
    let pods = pods.map(|pod| lab.run(GUARDED, &pod));
    lab.wait_for(GUARDED, &names[0], is_finished);
    names[1..].iter().for_each(|name| drop(lab.wait_for(GUARDED, name, is_ready)));
    for (pod, query) in pods.iter().zip(["", "", "?gracePeriodSeconds=0", ""]) {
        admin.delete(&(path_of(pod) + query)).ok();
    }
    let uid = |number: usize| &pods[number]["metadata"]["uid"];
    std::array::from_fn(|number| {
        (uid(number).as_str().unwrap().to_owned(), if number == 0 { code } else { own_code(uid(number)) })
    })
}

#[test]
#[ignore = "scripts/bench node-soak"]
fn thirty_minutes_of_churn_and_kills() {
    run_in("1.34.3", &["witness.enabled=true", "recorder.enabled=true", "recorder.replicas=2"], |lab| {
        let (began, mut random) = (Instant::now(), fastrand::Rng::with_seed(13));
        let (mut told, mut kills, mut peaks) =
            (HashMap::new(), BTreeMap::<_, u32>::new(), BTreeMap::<_, [u64; 2]>::new());
        let mut next_kill = Duration::ZERO;
        for round in (0..).take_while(|_| began.elapsed() < Duration::from_mins(30)) {
            told.extend(churn(lab, round));
            for (command, _) in PARTS {
                let peak = &mut peaks.entry(command).or_default()
                    [usize::from(began.elapsed() > Duration::from_mins(15))];
                *peak = lab.processes(command).into_iter().map(memory_of).fold(*peak, u64::max);
            }
            if began.elapsed() > next_kill {
                let part = random.choice(PARTS).unwrap();
                kill(lab, part, &mut random);
                *kills.entry(part.0).or_default() += 1;
                next_kill = began.elapsed() + Duration::from_secs(random.u64(15..45));
            }
            sleep(Duration::from_secs(3));
        }
        eventually("every pod is gone", || lab.pods(GUARDED).is_empty());
        sleep(Duration::from_secs(15));
        let records =
            lab.cluster.admin.list("/apis/pod-status-guard.io/v1alpha1/namespaces/guarded/podexits");
        let code_of = |record: &Value| told[record["spec"]["pod"]["uid"].as_str().unwrap()];
        let (unknown, known): (Vec<_>, Vec<_>) =
            records.iter().partition(|record| record["spec"]["exitCode"].is_null());
        let wrong: Vec<_> = known
            .iter()
            .filter(|record| record["spec"]["exitCode"] != code_of(record))
            .map(ToString::to_string)
            .collect();
        println!(
            "result: {} pods, {} records, {} unknown, {} wrong; kills {kills:?}",
            told.len(),
            records.len(),
            unknown.len(),
            wrong.len()
        );
        println!("result: most memory in each half, in bytes: {peaks:?}");
        assert!(wrong.is_empty() && records.len() == told.len(), "{wrong:?}");
        // One pod in four is force-deleted, and only the witness knows its code. A kill may cost a few.
        let recovered = known.iter().filter(|record| record["spec"]["containers"][0]["source"] == "Witness");
        let (recovered, forced) = (recovered.count(), told.len() / 4);
        assert!(
            recovered * 10 >= forced * 8,
            "the witness recovered {recovered} exits, of at least {forced}"
        );
        // The recorder holds the pods that have ended, up to its bound.
        assert!(
            peaks.iter().all(|(command, [early, late])| *late
                < early + if *command == "record" { 4 << 20 } else { 2 << 20 })
        );
    });
}
