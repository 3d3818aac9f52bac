//! `why` beside the API server's own table, over every recorded state of a pod.

use std::collections::{BTreeMap, BTreeSet};

use pod_status_guard::why::{
    answer::{Answer, State},
    known::Known,
    print::first_line,
    question::Question,
    read::read_files,
};
use serde_json::{Value, json};
use support::{control_plane::ControlPlane, items, story::Pod, traces};

/// Each distinct state, under a name of its own.
fn recorded_pods() -> Vec<Value> {
    let requests = traces::all().iter().map(traces::Trace::request);
    let requests = requests.chain(traces::from_1_36().into_iter().map(|mut review| review["request"].take()));
    let pods = requests.flat_map(|mut request| ["oldObject", "object"].map(|pod| request[pod].take()));
    let distinct: BTreeMap<_, _> = pods
        .map(|pod| (json!([pod["status"], pod["metadata"]["deletionTimestamp"]]).to_string(), pod))
        .collect();
    let rename = |(number, pod)| {
        let name = format!("pod-{number}");
        let pod = Pod(pod)
            .set("/metadata/name", &*name)
            .set("/metadata/uid", name)
            .set("/metadata/namespace", "default");
        pod.without("/metadata/managedFields").without("/metadata/resourceVersion").0
    };
    distinct.into_values().enumerate().map(rename).collect()
}

#[test]
fn no_pod_is_healthy_that_the_table_shows_as_not_ready_or_not_running() {
    let (cluster, pods) = (ControlPlane::shared_bare(), recorded_pods());
    pods.iter().for_each(|pod| drop(cluster.store(&Pod(pod.clone()))));
    let admin = &cluster.admin;
    let request = admin
        .agent
        .get(format!("{}/api/v1/namespaces/{}/pods?includeObject=None", admin.url, admin.namespace));
    let request = request
        .header("Authorization", format!("Bearer {}", admin.token))
        .header("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1");
    let table: Value = support::http::text(request.call().unwrap()).1.parse().unwrap();
    let is_well = |cells: &Value| {
        cells[2] == "Running"
            && cells[1].as_str().unwrap().split_once('/').is_some_and(|(ready, all)| ready == all)
    };
    let rows = items(&table["rows"]).iter().map(|row| &row["cells"]);
    let unwell: BTreeSet<_> =
        rows.filter(|cells| !is_well(cells)).map(|cells| cells[0].as_str().unwrap()).collect();
    assert!(
        items(&table["rows"]).len() == pods.len() && unwell.len() > 1000 && pods.len() - unwell.len() > 100
    );

    for pod in pods.iter().filter(|pod| unwell.contains(pod["metadata"]["name"].as_str().unwrap())) {
        let (state, first_line) = answer_about(pod);
        let is_only_a_phase = ["Running", "Pending", "Unknown", "Running and ready"]
            .iter()
            .any(|phase| first_line.contains(&format!("it is {phase}.")));
        assert!(state != State::Healthy && !is_only_a_phase, "{first_line}\n{}", pod["status"]);
    }
}

/// In this process, since there are thousands.
fn answer_about(pod: &Value) -> (State, String) {
    let mut known = Known::new(Question { is_about_files: true, ..Question::default() });
    read_files([(String::new(), Ok(pod.to_string().as_bytes()))], &mut known, false).unwrap();
    known.finish(jiff::Timestamp::MAX);
    let answer = Answer::of(&known);
    (answer.verdict.state, first_line(&answer))
}
