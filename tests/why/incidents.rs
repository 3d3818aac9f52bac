//! The saved incidents of `tests/data/incidents`, and what they do not show.

use serde_json::{Value, json};
use support::{
    files::{lines, yaml},
    items, repository,
    story::*,
};

use crate::{build::*, why};

fn incident(name: &str) -> Value {
    std::fs::read_to_string(repository().join(format!("tests/data/incidents/{name}.json")))
        .unwrap()
        .parse()
        .unwrap()
}

/// The exit status, and the answer in lower case.
fn ask(incident: &Value) -> (i32, String) {
    let arguments: Vec<_> = incident["ask"].as_str().unwrap().split(' ').chain(["--exit-code"]).collect();
    let (status, text) = why(&incident.to_string(), &arguments);
    (status, text.to_lowercase())
}

#[test]
fn each_gets_its_answer() {
    let files = std::fs::read_dir(repository().join("tests/data/incidents")).unwrap();
    let names: Vec<_> =
        files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned()).collect();
    assert!(names.len() >= 34);
    for name in names {
        let incident = incident(&name);
        let (status, text) = ask(&incident);
        let has = |text: &str, words: &Value| {
            words.as_str().unwrap().to_lowercase().split('|').any(|words| text.contains(words))
        };
        let is_right = incident["exitStatus"].as_i64().is_none_or(|wanted| wanted == i64::from(status))
            && items(&incident["first"]).iter().all(|words| has(text.lines().next().unwrap(), words))
            && items(&incident["says"]).iter().all(|words| has(&text, words))
            && !items(&incident["neverSays"]).iter().any(|words| has(&text, words));
        assert!(is_right, "{name}: {status}\n{text}");
    }
    // Its pod's name has the word that is wanted.
    assert!(
        ask(&incident("probe-kills-and-it-exits-0"))
            .1
            .lines()
            .next()
            .unwrap()
            .contains("its liveness probe failed")
    );
}

#[test]
fn an_event_is_quoted_also_under_a_reason_that_nothing_knows() {
    for (name, reason) in [
        ("autoscaler-cannot-add-a-node", "NotTriggerScaleUp"),
        ("autoscaler-cannot-add-a-node", "FailedScheduling"),
        ("claim-has-no-storage-class", "ProvisioningFailed"),
        ("command-is-missing", "Failed"),
        ("dead-after-a-reboot", "Rebooted"),
        ("dead-after-a-reboot", "SandboxChanged"),
        ("device-is-not-prepared", "FailedPrepareDynamicResources"),
        ("every-pod-is-refused", "UnexpectedAdmissionError"),
        ("node-runs-out-of-memory", "SystemOOM"),
        ("one-rank-is-lost-with-its-node", "NodeNotReady"),
        ("preempted-pod-is-gone", "Preempted"),
        ("probe-kills-and-it-exits-0", "Unhealthy"),
        ("probe-kills-and-it-exits-0", "Killing"),
        ("probe-kills-with-no-killing-event", "Unhealthy"),
    ] {
        let mut incident = incident(name);
        let events =
            incident["items"].as_array_mut().unwrap().iter_mut().filter(|item| item["reason"] == reason);
        let messages: Vec<_> = events
            .map(|event| {
                (event["reason"] = "Zyzzyva".into(), event["message"].as_str().unwrap().to_lowercase()).1
            })
            .collect();
        let text = ask(&incident).1;
        assert!(
            text.contains("zyzzyva") && messages.iter().any(|message| text.contains(message.trim())),
            "{name}, {reason}:\n{text}"
        );
    }
}

#[test]
fn a_termination_message_that_may_be_the_log_is_shown_only_with_tail() {
    let failed = never().failed().app(exit(1).set("/state/terminated/message", "password=hunter2"));
    let from_log = failed
        .clone()
        .set("/spec/containers/0/terminationMessagePolicy", "FallbackToLogsOnError")
        .0
        .to_string();
    for saved in [why(&from_log, &["-o", "json"]).1, from_log] {
        for arguments in
            [&[][..], &["-o", "wide"], &["-o", "answer"], &["-o", "answer", "--tail=5"], &["--summary"]]
        {
            assert!(!why(&saved, arguments).1.contains("hunter2"), "{arguments:?}");
        }
        assert!(why(&saved, &["--tail=5"]).1.contains("| password=hunter2"));
    }
    let own = failed.0.to_string();
    assert!([why(&own, &["-o", "json"]).1, own].iter().all(|saved| why(saved, &[]).1.contains("hunter2")));
}

#[test]
fn a_yaml_list_that_was_cut_short_gives_no_exit_status() {
    let pods = [finished("a", None, (60, 30), 0).0, finished("b", None, (60, 30), 1).0];
    let whole = yaml(&json!({"apiVersion": "v1", "items": pods, "kind": "List"}));
    let (status, text) = why(&whole[..whole.rfind("\n- ").unwrap() + 1], &["--exit-code"]);
    assert!(status == 125 && text.contains("it was cut short"), "{text}");
    assert_eq!(why(&whole, &["--exit-code"]).0, 1);
}

#[test]
fn what_is_not_there_gets_a_message_of_its_own() {
    let file = lines([object("Deployment", "checkout", None, json!({"replicas": 0}), json!({})).0]);
    for (arguments, words) in [
        (&["deploy/chekcout"][..], "did you mean checkout?"),
        (&["deploy/checkout", "-n", "shop"], "add `-n default`"),
        (&["sts/checkout"], "did you mean `why deployment/checkout`?"),
        (&["svc/checkout"], "owns no pods"),
        (&["deploy/other"], "there is no Deployment other\n"),
    ] {
        let (status, text) = why(&file, arguments);
        assert!(status == 1 && text.contains(words) && !text.contains("recorder"), "{text}");
    }
    assert_eq!(
        why(&file, &["--failed", "--summary"]),
        (0, "Nothing is failing, and nothing is known to have failed.\n".to_owned())
    );
}

#[test]
fn a_record_keeps_a_few_warnings_of_a_pod_that_did_not_succeed() {
    let marks = |code| {
        let warnings = (0..9).map(|number| {
            Pod(event(("Pod", "p"), "kubelet", &format!("Odd{number}"), "odd", 50 - number))
                .set("/type", "Warning")
                .0
        });
        let record: Value =
            why(&lines(warnings.chain([finished("p", None, (60, 30), code).0])), &["-o", "json"])
                .1
                .parse()
                .unwrap();
        items(&record["spec"]["marks"]).iter().map(|mark| mark["reason"].clone()).collect::<Value>()
    };
    assert_eq!([marks(1), marks(0)], [json!(["Odd6", "Odd7", "Odd8"]), json!([])]);
}
