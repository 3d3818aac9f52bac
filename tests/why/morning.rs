//! The questions after a bad night: is it one node, what happened there, and what became of the earlier pods?

use serde_json::{Value, json};
use support::{files::lines, guard::json_lines, story::*};

use crate::{build::rows, why};

fn web(name: &str, node: &str, pod: Pod) -> Pod {
    let owner = json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "uid": "web"}]);
    pod.set("/metadata", json!({"name": name, "uid": name, "namespace": "shop", "ownerReferences": owner}))
        .set("/spec/nodeName", node)
}

fn about_node(reason: &str) -> Value {
    json!({
        "kind": "Event", "metadata": {"namespace": "default"}, "involvedObject": {"kind": "Node", "name": "n7"},
        "reason": reason, "message": "The instance is taken back", "source": {"component": "karpenter"},
        "lastTimestamp": "2026-01-01T00:01:00Z",
    })
}

fn night() -> String {
    let lost = (0..4).map(|number| {
        web(
            &format!("lost-{number}"),
            "n7",
            never()
                .failed()
                .because("NodeLost")
                .app(exit(137).set("/state/terminated/finishedAt", "2026-01-01T00:02:00Z")),
        )
    });
    let fine = (0..6).map(|number| web(&format!("fine-{number}"), "n1", always().app(running())));
    let others = [
        web("broken", "n1", never().failed().app(exit(3))),
        web("stuck", "n7", never().phase("Pending").app(waiting("ErrImagePull"))),
        web("healthy", "n7", always().app(running())),
    ];
    lines(lost.chain(fine).chain(others).map(|pod| pod.0).chain([about_node("SpotInterrupted")]))
}

#[test]
fn a_summary_counts_by_node_or_namespace_and_names_a_node_that_had_most_failures() {
    let verdict = "Node n7 had 5 of the 6 failures, and the same workloads do well elsewhere: 5 of their 6 pods failed there, and 1 of 7 on other nodes.";
    let by_node = why(&night(), &["--summary", "--by", "node", "--failed"]).1;
    assert_eq!(rows(&by_node)[2], "NODE RESULT CAUSE PODS LATEST");
    assert!(
        by_node.contains(verdict)
            && rows(&by_node).iter().any(|row| row.starts_with("n7 Interrupted NodeLost 4 ")),
        "{by_node}"
    );
    assert!(why(&night(), &["--summary"]).1.contains(verdict));
    assert_eq!(
        rows(&why(&night(), &["--summary", "--by=namespace"]).1)[2],
        "NAMESPACE RESULT CAUSE PODS LATEST"
    );
    let first = json_lines(&why(&night(), &["--summary", "--by=node", "-o=json"]).1).remove(0);
    assert_eq!(json!([first["node"], first["cause"], first["pods"]]), json!(["n7", "CouldNotStart", 1]));
}

#[test]
fn a_node_is_answered_for_with_its_events_and_from_records_alone() {
    let text = why(&night(), &["node", "n7"]).1;
    let first = "Node n7: 4 pods ended there, and 4 of those did not succeed. Of 2 live pods, 1 is stuck or failing. \
                 SpotInterrupted was reported by karpenter at 2026-01-01T00:01:00Z: The instance is taken back.";
    assert_eq!(text.lines().next(), Some(first));
    assert!(text.contains("stuck ") && !text.contains("healthy") && !text.contains("broken"), "{text}");

    let records = why(&night(), &["node/n7", "--failed", "-o=json"]).1;
    assert!(why(&records, &["node/n7"]).1.lines().next().unwrap().contains("SpotInterrupted"));
    assert!(
        why(&records, &["lost-0", "-n=shop"])
            .1
            .lines()
            .next()
            .unwrap()
            .contains("karpenter reported SpotInterrupted")
    );
    assert_eq!(why(&night(), &["node/n8"]), (1, "error: there is no pod on node n8\n".to_owned()));
}

#[test]
fn the_earlier_pods_of_a_name_are_listed_and_open_by_their_uid() {
    let uid = |number| format!("0000000{number}-aaaa-4000-8000-000000000000");
    let pods = lines([1, 2, 3].map(|number| {
        let pod = web("web-0", "n1", never().failed().app(exit(number))).set("/metadata/uid", uid(number));
        pod.set("/metadata/creationTimestamp", format!("2026-01-0{number}T00:00:00Z")).0
    }));
    let (code, text) = why(&pods, &["web-0", "--exit-code"]);
    assert!(code == 3 && text.contains(&uid(1)) && text.contains(&uid(2)), "{text}");
    assert_eq!(why(&pods, &[&uid(2), "--exit-code"]).0, 2);
    assert!(why(&pods, &[&uid(4)]).1.contains("there is no pod with the UID"));
}

#[test]
fn the_first_line_says_what_holds_a_pod_in_terminating() {
    let deleting = || always().app(running()).deleting();
    let held = |pod: Pod| pod.set("/metadata/finalizers", json!(["example.com/backup"]));
    let marked = deleting().condition("Ready", "False").condition("ContainersReady", "True");
    let node = |status| {
        let ready =
            json!({"type": "Ready", "status": status, "message": "Kubelet stopped posting node status."});
        json!({"kind": "Node", "metadata": {"name": "n1"}, "status": {"conditions": [ready]}})
    };
    for (objects, words) in [
        (vec![marked.0.clone()], "because its node is not ready."),
        (vec![deleting().0, node("Unknown")], "its node is not ready: Kubelet stopped posting node status."),
        (vec![marked.0, node("True")], "container app has not stopped yet."),
        (vec![held(deleting()).0], "has the finalizer example.com/backup"),
        (
            vec![held(never().succeeded().app(exit(0)).deleting()).0],
            "It stays Terminating, because it has the finalizer example.com/backup.",
        ),
    ] {
        let text = why(&lines(objects), &[]).1;
        assert!(text.lines().next().unwrap().contains(words), "{words}: {text}");
    }
}

#[test]
fn a_pipe_keeps_its_columns_and_wide_adds_the_node() {
    let headings = |args: &[&str]| -> Vec<_> {
        rows(&why(&night(), args).1).into_iter().filter(|row| row.starts_with("NAMESPACE")).collect()
    };
    let piped = [
        "NAMESPACE POD RESULT CAUSE EXIT CONTAINER RESTARTS ENDED",
        "NAMESPACE POD STATE LAST FAILURE EXIT CONTAINER RESTARTS AT",
    ];
    assert_eq!(headings(&[]), piped);
    assert_eq!(headings(&["-o", "wide"]), piped.map(|headings| format!("{headings} NODE UID")));
    assert_eq!(headings(&["--summary"]), ["NAMESPACE WORKLOAD RESULT CAUSE PODS LATEST"]);
}
