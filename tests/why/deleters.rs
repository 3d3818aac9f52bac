//! Which call in an audit log at the level `Metadata` deleted a pod. `tests/install/audited.rs` has a real log.

use serde_json::{Value, json};
use support::{files::lines, story::*};

use crate::why;

fn time(minute: u8) -> String {
    format!("2026-01-01T00:{minute:02}:30Z")
}

/// A call about the pod `story`, or with a query about all of its namespace.
fn call(user: &str, verb: &str, query: &str, minute: u8) -> Value {
    json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "stage": "ResponseComplete", "verb": verb, "user": {"username": user},
        "requestURI": format!("/api/v1/namespaces/default/pods?{query}"), "responseStatus": {"code": 200},
        "objectRef": {"resource": "pods", "namespace": "default", "name": if verb == "delete" { "story" } else { "" }},
        "requestReceivedTimestamp": time(minute), "stageTimestamp": time(minute),
    })
}

#[test]
fn a_call_is_named_only_if_its_time_and_its_selectors_fit_the_pod() {
    let pod = |pod: Pod| pod.label("app", "web").set("/metadata/creationTimestamp", time(1));
    let stopped = pod(always().failed().app(exit(143).set("/state/terminated/finishedAt", time(11))))
        .set("/metadata/deletionTimestamp", time(12))
        .set("/metadata/deletionGracePeriodSeconds", 120);
    // The kubelet's final delete has moved the time.
    let last_state = stopped
        .clone()
        .set("/metadata/deletionTimestamp", time(11))
        .set("/metadata/deletionGracePeriodSeconds", 0);
    let finished = pod(never().failed().app(exit(3).set("/state/terminated/finishedAt", time(5))));
    let record = |pod: &Pod| why(&pod.0.to_string(), &["-o=json"]).1.parse::<Value>().unwrap();
    let delete = |user, minute| call(user, "delete", "", minute);
    let of_all = |user, query| call(user, "deletecollection", query, 10);
    let refused = Pod(delete("eve", 10)).set("/responseStatus/code", 403).0;
    let of_set =
        finished.clone().set("/metadata/ownerReferences", json!([{"kind": "StatefulSet", "name": "web"}]));
    let uid = stopped.0["metadata"]["uid"].as_str().unwrap();
    for (case, objects, expected) in [
        (
            "the name's earlier and later pods",
            vec![record(&stopped), delete("old", 0), delete("ann", 10), delete("new", 30)],
            Some("ann"),
        ),
        (
            "a forced deletion follows",
            vec![record(&stopped), delete("ann", 10), delete("bob", 11)],
            Some("ann"),
        ),
        ("only the kubelet's is in the log", vec![last_state.0.clone(), delete("system:node:n1", 11)], None),
        (
            "the last state",
            vec![last_state.0.clone(), delete("old", 1), delete("ann", 10), delete("system:node:n1", 11)],
            Some("ann"),
        ),
        ("a refusal", vec![record(&stopped), refused], None),
        ("a dry run", vec![record(&stopped), call("eve", "delete", "dryRun=All", 10)], None),
        (
            "a selector that fits",
            vec![
                record(&stopped),
                of_all("eve", "labelSelector=app%3Ddb"),
                of_all("ann", "labelSelector=app%3Dweb"),
            ],
            Some("ann"),
        ),
        (
            "GKE does not log the selector",
            vec![record(&stopped), Pod(of_all("eve", "")).set("/requestURI", "").0],
            None,
        ),
        (
            "a clean-up of finished pods",
            vec![record(&stopped), of_all("eve", "fieldSelector=status.phase%3DFailed")],
            None,
        ),
        (
            "a finished pod's record",
            vec![record(&finished), delete("ann", 15), delete("new", 30)],
            Some("ann"),
        ),
        ("the log has only its successor's", vec![record(&of_set), delete("new", 30)], None),
        (
            "the log goes back far enough",
            vec![record(&of_set), delete("old", 0), delete("ann", 15)],
            Some("ann"),
        ),
        ("the pod is still there", vec![finished.0.clone(), delete("eve", 15)], None),
    ] {
        let text = why(&lines(objects), &[uid]).1;
        let named =
            text.split_once("The audit log says that ").map(|(_, rest)| rest.split(' ').next().unwrap());
        assert!(text.starts_with("Pod ") && named == expected, "{case}: {text}");
    }
}
