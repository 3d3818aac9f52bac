//! Status writes through a real kube-apiserver. Each setup has its own namespace, and their writes
//! are interleaved in random order: measured one after another, noise swamps the differences.

use std::time::Instant;

use serde_json::{Value, json};
use support::{
    api::path_of,
    control_plane::ControlPlane,
    eventually,
    guard::Guard,
    manifests,
    story::{Pod, never},
    traces,
};

use crate::{
    median,
    pprof::Stacks,
    servers::{Kind, Server, binary},
    spread,
};

const SETUPS: [&str; 8] = [
    "none",
    "guard",
    "policy",
    "opa",
    "mutating-alone",
    "with-backstop",
    "mutating-and-backstop",
    "one-trivial-condition",
];
/// The chart's values for the setups that are an install of it.
const VALUES: [(&str, &str); 5] = [
    ("guard", "backstop.enabled=false"),
    ("mutating-alone", "webhooks.validating=false,backstop.enabled=false"),
    ("with-backstop", "backstop.enabled=true"),
    ("mutating-and-backstop", "webhooks.validating=false,backstop.enabled=true"),
    // What a registration costs whatever its condition says. It protects only pods that have finished.
    ("one-trivial-condition", "webhooks.validating=false,backstop.enabled=false"),
];
const ROUNDS: usize = 3;
const PROFILE_SECONDS: u64 = 25;
const MATCH_CONDITIONS: &str = "matchconditions.(*matcher).Match";
/// Where the time for a registration goes, by the functions that a sample is inside.
const PROFILED: [(&str, &[&str]); 4] = [
    ("Both webhooks' registrations", &["admission/plugin/webhook/generic.(*Webhook).Dispatch"]),
    ("matchConditions", &[MATCH_CONDITIONS]),
    ("Of those, turning both pods into maps", &[MATCH_CONDITIONS, "ToUnstructured"]),
    ("Of those, evaluating the expressions", &[MATCH_CONDITIONS, "cel.(*prog).ContextEval"]),
];

/// Seconds for each setup.
type Times = [f64; SETUPS.len()];

struct Bench {
    cluster: ControlPlane,
    random: fastrand::Rng,
}

pub fn run() {
    let (guard, opa) = (Guard::start(&binary(), &[]), Server::start(Kind::Opa, "0,1"));
    let others = Guard::start(&binary(), &[]);
    let mut bench = Bench::start(&guard, &others, &opa);
    let calls = || ["mutate", "validate"].map(|route| guard.metric("reviews_total", &[route]));

    let before = calls();
    let routine: Vec<_> = (0..=ROUNDS).map(|_| bench.routine_writes()).skip(1).collect();
    assert_eq!(calls(), before, "the matchConditions must skip routine writes");
    let mut writes = 0;
    let lifecycles: Vec<_> = (0..ROUNDS).map(|_| bench.lifecycles(&mut writes)).collect();

    println!("\n## Through kube-apiserver: time relative to no admission, over {ROUNDS} rounds\n");
    println!("| Setup | Routine write | Whole lifecycles |\n|---|---|---|");
    for (index, setup) in SETUPS.iter().enumerate().skip(1) {
        let ratios = |rounds: &[Times]| {
            spread(&rounds.iter().map(|times| times[index] / times[0]).collect::<Vec<_>>(), 2)
        };
        println!("| {setup} | {} | {} |", ratios(&routine), ratios(&lifecycles));
    }
    let [mutate, validate] = [0, 1].map(|route| 100.0 * (calls()[route] - before[route]) / writes as f64);
    println!(
        "\nA routine write with no admission takes {:.2} ms.",
        median(routine.iter().map(|times| times[0] * 1e3))
    );
    println!(
        "Of {} lifecycle writes a round, {mutate:.0}% reach /mutate and {validate:.0}% /validate.",
        writes / ROUNDS
    );

    let stacks = bench.profile_routine_writes();
    let all = stacks.count(&[]);
    println!(
        "\n| Routine writes with the guard as shipped | Share of the API server's {all} CPU samples |\n|---|---|"
    );
    for (name, functions) in PROFILED {
        let count = stacks.count(functions);
        assert!(count > 0, "this API server has no {functions:?}");
        println!("| {name} | {:.1}% |", 100.0 * count as f64 / all as f64);
    }
}

impl Bench {
    /// `guard` gets only the calls of the setup of that name, which are counted.
    fn start(guard: &Guard, others: &Guard, opa: &Server) -> Self {
        let cluster = ControlPlane::start();
        SETUPS.iter().for_each(|setup| cluster.admin.create_namespace(setup, json!({"setup": setup})));
        for (setup, values) in VALUES {
            let objects =
                manifests::render(&[&format!("--set={values},namespaceSelector.matchLabels.setup={setup}")]);
            let policies = objects
                .iter()
                .filter(|object| object["metadata"]["name"] == "pod-status-guard-backstop")
                .cloned();
            let address = if setup == "guard" { guard } else { others };
            for object in
                manifests::registrations(&objects, &address.address, &address.ca).into_iter().chain(policies)
            {
                let mut object = Pod(object).set("/metadata/name", setup);
                if object.0["spec"]["policyName"].is_string() {
                    object = object.set("/spec/policyName", setup);
                } else if setup == "one-trivial-condition" {
                    object = object.set(
                        "/webhooks/0/matchConditions/0/expression",
                        "oldObject.status.phase == 'Failed'",
                    );
                }
                cluster.admin.create(&object.0);
            }
        }
        let only = |namespace| json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        let mut policy = manifests::parse(include_str!("policy.yaml"));
        // On the policy and not its binding, so that other namespaces pay nothing for it.
        policy[0]["spec"]["matchConstraints"]["namespaceSelector"] = only("policy");
        cluster
            .admin
            .send("POST", "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies", &policy[0])
            .ok();
        cluster.admin.create(&policy[1]);
        cluster.admin.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "opa"},
            "webhooks": [{
                "name": "opa.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "namespaceSelector": only("opa"),
                "clientConfig": {"url": opa.url, "caBundle": manifests::encode(&opa.ca)},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/status"]}],
            }],
        }));
        for setup in SETUPS {
            let pod = cluster.admin.stage(&never().failed().set("/metadata/namespace", setup));
            eventually("each setup does its job", || {
                let reply = cluster.node.write_status(&pod, &json!({"phase": "Running"}), "?dryRun=All");
                (reply.body["status"]["phase"] == "Running") == (setup == "none")
            });
        }
        Self { cluster, random: fastrand::Rng::with_seed(1) }
    }

    fn stage(&self, recorded: &Value) -> [String; SETUPS.len()] {
        let pod = Pod(recorded.clone());
        SETUPS.map(|setup| path_of(&self.cluster.admin.stage(&pod.clone().set("/metadata/namespace", setup))))
    }

    /// The same write to each setup's pod. `None` if a peer denies it, as they do some healthy ones.
    fn write(&mut self, pods: &[String; SETUPS.len()], status: &Value) -> Option<Times> {
        let patch = json!([{"op": "replace", "path": "/status", "value": status}]);
        let (mut order, mut times, mut all_stored) =
            (std::array::from_fn::<_, { SETUPS.len() }, _>(|index| index), Times::default(), true);
        self.random.shuffle(&mut order);
        for index in order {
            let (path, began) = (format!("{}/status", pods[index]), Instant::now());
            let reply =
                self.cluster.node.try_send("PATCH", &path, "application/json-patch+json", &patch).unwrap();
            times[index] = began.elapsed().as_secs_f64();
            assert!(reply.is_ok() || ["policy", "opa"].contains(&SETUPS[index]), "{reply:?}");
            all_stored &= reply.is_ok();
        }
        all_stored.then_some(times)
    }

    /// The median of 400 readiness changes.
    fn routine_writes(&mut self) -> Times {
        let (running, statuses) = readiness_changes();
        let pods = self.stage(&running);
        let all: Vec<_> =
            statuses.iter().cycle().take(400).map(|status| self.write(&pods, status).unwrap()).collect();
        std::array::from_fn(|index| median(all.iter().map(|times| times[index])))
    }

    /// The same changes, to one pod under the guard as shipped.
    fn profile_routine_writes(&self) -> Stacks {
        let (running, statuses) = readiness_changes();
        let pod = self.cluster.admin.stage(&Pod(running).set("/metadata/namespace", "guard"));
        std::thread::scope(|scope| {
            let admin = &self.cluster.admin;
            let profile = scope.spawn(|| Stacks::record(admin, PROFILE_SECONDS));
            for status in statuses.iter().cycle().take_while(|_| !profile.is_finished()) {
                self.cluster.node.write_status(&pod, status, "").ok();
            }
            profile.join().unwrap()
        })
    }

    /// The total time of the status writes of every pod from kubelet 1.34.3 that has no finding.
    fn lifecycles(&mut self, count: &mut usize) -> Times {
        let mut total = Times::default();
        let is_wanted = |life: &&[traces::Trace]| {
            life[0].file.starts_with("1.34.3/") && life.iter().all(traces::Trace::is_healthy)
        };
        for life in traces::all().chunk_by(|a, b| a.file == b.file).filter(is_wanted) {
            let pods = self.stage(&life[0].request()["oldObject"]);
            let mut is_deleting = life[0].request()["oldObject"]["metadata"]["deletionTimestamp"].is_string();
            for request in life.iter().map(traces::Trace::request) {
                if request["oldObject"]["metadata"]["deletionTimestamp"].is_string() && !is_deleting {
                    pods.iter().for_each(|pod| self.cluster.admin.begin_deletion(pod));
                    is_deleting = true;
                }
                *count += 1;
                let times = self.write(&pods, &request["object"]["status"]).unwrap_or_default();
                total = std::array::from_fn(|index| total[index] + times[index]);
            }
        }
        total
    }
}

/// A running pod whose init container has finished, and its status when not ready and when ready.
fn readiness_changes() -> (Value, [Value; 2]) {
    let traces = traces::of("1.34.3/init-success-always.jsonl");
    let mut recorded = traces.iter().map(|trace| trace.request()["object"].take());
    let running = recorded.find(|pod| pod["status"]["phase"] == "Running").unwrap();
    let statuses = [(false, "False"), (true, "True")].map(|(ready, condition)| {
        let pod = Pod(running.clone()).set("/status/containerStatuses/0/ready", ready);
        pod.condition("Ready", condition).0["status"].take()
    });
    (running, statuses)
}
