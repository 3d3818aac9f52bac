//! The six properties in `docs/rules.md`, for any write that the guard can read.

use serde_json::{Value, json};

use crate::{
    ANNOTATION, items,
    review::{Answer, annotation},
};

const LISTS: [(&str, &str); 3] = [
    ("initContainerStatuses", "initContainers"),
    ("containerStatuses", "containers"),
    ("ephemeralContainerStatuses", "ephemeralContainers"),
];
const RUN: [&str; 8] =
    ["state", "lastState", "containerID", "restartCount", "ready", "started", "image", "imageID"];
const COMPLETIONS: [&str; 4] = ["exit-witnessed", "exit-recovered", "exit-inferred", "exit-closed"];

/// `ask` sends a review to `mutate` or `validate`, in `repair` mode.
pub fn check(review: &Value, ask: impl Fn(&str, &Value) -> Answer) {
    let (stored, sent) = (&review["request"]["oldObject"], &review["request"]["object"]);
    let with = |field: &str, value: Value| {
        let mut changed = review.clone();
        changed["request"][field] = value;
        changed
    };
    let answer = ask("mutate", review);
    assert!(answer.allowed(), "/mutate never denies");
    assert!(
        answer.warnings().iter().all(|warning| warning.len() <= 256 && !warning.contains(char::is_control))
    );
    // 6. A patch always applies.
    let repaired = answer.apply(sent).0;

    // 1. Nothing to repair, no patch. So a second call changes nothing.
    if answer.rules("repaired").is_empty() {
        assert_eq!(repaired["status"], sent["status"]);
        assert!(
            answer.patch().is_none()
                || annotation(stored).is_some_and(|value| Some(value) != annotation(sent))
        );
    }
    let second_call = with("object", repaired.clone());
    assert_eq!(ask("mutate", &second_call).patch(), None, "a second call patches {repaired}");

    // 2. A repaired write has no violation, and no exit that the API server would miss.
    let verdict = ask("validate", &second_call);
    assert!(verdict.allowed() && verdict.rules("warned").is_empty(), "{verdict:?} for {repaired}");
    if !answer.rules("repaired").is_empty() {
        assert_no_waiting_over_an_exit_that_cannot_restart(stored, &repaired);
    }

    // 3. A resend against the result gives the result again, whatever the request's UID.
    let mut result = stored.clone();
    result["status"] = repaired["status"].clone();
    if answer.patch().is_some() {
        result["metadata"] = merged_annotations(stored, &repaired);
        let mut resend = with("oldObject", result);
        resend["request"]["uid"] = "another".into();
        let again = ask("mutate", &resend).apply(sent).0;
        assert_eq!(again["status"], repaired["status"], "a resend changes the status");
        assert_eq!(annotation(&again), annotation(&repaired), "a resend changes the annotation");
    }

    // 4. Live -> finished is never blocked or undone.
    if !is_finished(stored) {
        let is_failed_as_asked = answer.rules("repaired").contains(&"interruption-failed");
        assert!(!is_failed_as_asked || stored["metadata"]["annotations"][crate::cases::FAIL] == "true");
        assert_eq!(
            repaired["status"]["phase"],
            if is_failed_as_asked { "Failed".into() } else { sent["status"]["phase"].clone() }
        );
        assert!(ask("validate", review).allowed());
        assert_a_stopped_pod_has_its_verdict(stored, &repaired);
    }

    // 5. Only the named fields change, and an entry that comes back is the stored one.
    if answer.patch().is_some() {
        assert_eq!(untouchable(&repaired, sent), untouchable(sent, sent));
        assert_entries_come_back_whole(stored, sent, &repaired);
        assert!(
            annotation(&repaired).is_none_or(|value| Some(value) == annotation(stored) || value.len() < 4096)
        );
    }
    assert!(ask("validate", review).rules("denied").iter().all(|rule| !COMPLETIONS.contains(rule)));
}

/// The backstop holds such a write until it has the verdict, and a success must agree with that.
fn assert_a_stopped_pod_has_its_verdict(stored: &Value, repaired: &Value) {
    let condition =
        |kind: &str| items(&repaired["status"]["conditions"]).iter().find(|each| each["type"] == kind);
    let metadata = &stored["metadata"];
    let is_stopped = metadata["deletionTimestamp"].is_string()
        || condition("DisruptionTarget").is_some_and(|condition| condition["status"] == "True");
    let has_opted_in = metadata["annotations"][crate::cases::FAIL] == "true"
        && ["Never", "OnFailure"].iter().any(|policy| stored["spec"]["restartPolicy"] == *policy)
        && metadata["annotations"]["kubernetes.io/config.mirror"].is_null()
        && metadata["labels"]["pod-status-guard.io/ignore"] != "true";
    if is_stopped && has_opted_in && is_finished(repaired) {
        let verdict =
            condition("pod-status-guard.io/Interrupted").unwrap_or_else(|| panic!("no verdict: {repaired}"));
        assert!(verdict["status"] != "True" || repaired["status"]["phase"] == "Failed", "{repaired}");
    }
}

fn is_finished(pod: &Value) -> bool {
    pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed"
}

fn merged_annotations(stored: &Value, repaired: &Value) -> Value {
    let mut metadata = if stored["metadata"].is_object() { stored["metadata"].clone() } else { json!({}) };
    metadata["annotations"][ANNOTATION] = json!(annotation(repaired));
    metadata
}

fn entry<'a>(pod: &'a Value, list: &str, name: &Value) -> Option<&'a Value> {
    items(&pod["status"][list])
        .iter()
        .find(|entry| entry["name"].as_str().unwrap_or("") == name.as_str().unwrap_or(""))
}

/// The API server's own rule, for pods with no per-container restart settings.
fn assert_no_waiting_over_an_exit_that_cannot_restart(stored: &Value, repaired: &Value) {
    let spec = &stored["spec"];
    if spec.to_string().matches("restartPolicy").count() > 1 {
        return;
    }
    for (list, containers) in LISTS {
        for name in items(&spec[containers]).iter().map(|container| &container["name"]) {
            let (Some(before), Some(after)) = (entry(stored, list, name), entry(repaired, list, name)) else {
                continue;
            };
            let code = &before["state"]["terminated"]["exitCode"];
            let stays =
                spec["restartPolicy"] == "Never" || (spec["restartPolicy"] == "OnFailure" && code == 0);
            // A new running run is never hidden, although the API server refuses it.
            let state = &after["state"];
            assert!(
                code.is_null() || !stays || !state["terminated"].is_null() || !state["running"].is_null()
            );
        }
    }
}

fn assert_entries_come_back_whole(stored: &Value, sent: &Value, repaired: &Value) {
    for (list, _) in LISTS {
        for back in
            items(&repaired["status"][list]).iter().filter(|back| entry(sent, list, &back["name"]).is_none())
        {
            let mut expected = entry(stored, list, &back["name"]).cloned().unwrap_or_default();
            // Only the witness can know more about it than is stored.
            if repaired["status"]["conditions"].to_string().contains("ExitWitnessed") {
                assert!(back["state"]["terminated"].is_object());
                expected["state"] = back["state"].clone();
            }
            assert_eq!(*back, expected);
        }
    }
    for condition in items(&repaired["status"]["conditions"]) {
        let is_cause = ["Interrupted", "OutOfMemory", "CouldNotStart"]
            .iter()
            .any(|kind| condition["type"] == format!("pod-status-guard.io/{kind}"));
        let has_opted_in = [crate::cases::FAIL, crate::cases::STATE]
            .iter()
            .any(|key| stored["metadata"]["annotations"][key] == "true");
        assert!(
            (is_cause && has_opted_in)
                || [stored, sent].iter().any(|pod| items(&pod["status"]["conditions"]).contains(condition))
        );
    }
}

/// The pod without what a patch may touch.
fn untouchable(pod: &Value, sent: &Value) -> Value {
    let strip = |object: &mut Value, keys: &[&str]| {
        let mut fields = object.as_object().cloned().unwrap_or_default();
        fields.retain(|key, _| !keys.contains(&key.as_str()));
        *object = fields.into();
    };
    let mut rest = pod.clone();
    strip(&mut rest["metadata"], &[]);
    strip(&mut rest["metadata"]["annotations"], &[ANNOTATION]);
    strip(&mut rest["status"], &["phase", "reason", "message"]);
    let ruled = |condition: &&Value| {
        ["Ready", "ContainersReady", "DisruptionTarget"].iter().any(|kind| condition["type"] == *kind)
    };
    let was_sent = |condition: &&Value| items(&sent["status"]["conditions"]).contains(condition);
    let conditions = items(&pod["status"]["conditions"])
        .iter()
        .filter(|condition| !ruled(condition) && was_sent(condition));
    rest["status"]["conditions"] = conditions.cloned().collect();
    for (list, _) in LISTS {
        let entries =
            items(&pod["status"][list]).iter().filter(|known| entry(sent, list, &known["name"]).is_some());
        let mut entries: Vec<_> = entries.cloned().collect();
        entries.iter_mut().for_each(|entry| strip(entry, &RUN));
        rest["status"][list] = entries.into();
    }
    rest
}
