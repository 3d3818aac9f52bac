//! `check` on a real kubelet's audit log.

use serde_json::{Value, json};
use support::{eventually, guard::json_lines, pki::write, story::Pod};

use crate::{
    assert_reproduced,
    cures::mark_failed,
    lab::{Lab, run_in},
    workload::*,
};

const AUDITED: &str = "audited";

fn findings(lab: &Lab, log: impl Iterator<Item = Value>) -> Vec<String> {
    let file = write(&lab.folder, "to-check.log", log.map(|event| format!("{event}\n")).collect::<String>());
    let lines = json_lines(
        &String::from_utf8(lab.command(&["check", "-o", "json", &file]).output().unwrap().stdout).unwrap(),
    );
    assert_eq!(
        json!([lines.last().unwrap()["unjudged"], lines.last().unwrap()["unreadable"]]),
        json!([0, 0]),
        "{lines:?}"
    );
    let found = lines.into_iter().filter(|line| line["type"] == "finding");
    let mut found: Vec<_> = found.map(|line| Pod(line).without("/line").0.to_string()).collect();
    found.sort();
    found
}

/// An API server has one policy. An event at the level `Request` is the same without its response.
#[test]
fn a_log_gives_the_same_findings_with_and_without_its_responses() {
    run_in("1.21.2", &["mode=repair"], |lab| {
        let admin = &lab.cluster.admin;
        admin.create_namespace(AUDITED, json!({"pod-status-guard.io/ignore": "true"}));
        eventually("it has an account", || {
            admin.get("/api/v1/namespaces/audited/serviceaccounts/default").is_ok()
        });
        let web: Vec<_> = (0..12).map(|number| format!("web-{number}")).collect();
        for name in web.iter().map(String::as_str).chain(["marked"]) {
            lab.run(AUDITED, &pod(name, "Always", &until_stopped(7)));
        }
        for pod in
            [storage_hog("evicted", 3), pod("task", "Never", "exit 2"), pod("looping", "Always", "exit 1")]
        {
            lab.run(AUDITED, &pod);
        }
        web.iter()
            .map(String::as_str)
            .chain(["marked"])
            .for_each(|name| drop(lab.wait_for(AUDITED, name, is_in("Running"))));
        mark_failed(lab, AUDITED, "marked");
        lab.wait_for(AUDITED, "evicted", is_finished);
        lab.kubectl(&["delete", "pods", "--all", "--namespace", AUDITED]);

        let log = json_lines(&std::fs::read_to_string(lab.folder.join("audit.log")).unwrap());
        let without_responses = |of: fn(&Value) -> bool| {
            log.iter()
                .cloned()
                .map(move |event| if of(&event) { Pod(event).without("/responseObject").0 } else { event })
        };
        let whole = findings(lab, log.iter().cloned());
        assert_reproduced("the log has findings", whole.len() > 2);
        assert_eq!(
            findings(lab, without_responses(|event| event["objectRef"]["subresource"] == "status").rev()),
            whole,
            "as a managed cloud logs"
        );
        assert_eq!(findings(lab, without_responses(|_| true)), whole, "all at Request");
        println!("result: {} events give the same {} findings at both levels", log.len(), whole.len());
    });
}
