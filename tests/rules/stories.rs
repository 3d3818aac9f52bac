//! Runs the stories in `tests/support/src/cases`.

use pod_status_guard::{policy::Policy, rules::Rule};
use support::{
    cases::{self, Case},
    review::{NOTES, corrected_rules, review},
};

use crate::ask;

fn run(cases: impl IntoIterator<Item = Case>) {
    for Case { name, stored, sent, kept, rules, .. } in cases {
        let review = review(&stored, &sent);
        let answer = ask(&Policy::default(), "mutate", &review);
        let result = answer.apply(&sent.0);
        let repairs: Vec<_> = rules.iter().copied().filter(|rule| !NOTES.contains(rule)).collect();

        assert_eq!(answer.all_rules(), rules, "{name}");
        assert_eq!(result.0["status"], kept.0["status"], "{name}");
        assert_eq!(corrected_rules(&result.0), repairs, "{name}");
        assert_eq!(answer.patch().is_none(), repairs.is_empty(), "{name}");
        assert_eq!(answer.warnings().is_empty(), rules.is_empty(), "{name}");
        support::properties::check(&review, |route, review| ask(&Policy::default(), route, review));
    }
}

#[test]
fn violations_are_repaired() {
    run(cases::violations());
}

#[test]
fn completions_are_made() {
    run(cases::completions());
}

#[test]
fn witnessed_exits_are_taken_only_for_their_own_run() {
    run(cases::witnessed());
}

#[test]
fn the_ways_of_particular_runtimes_and_providers_are_understood() {
    run(cases::upstream());
}

#[test]
fn a_pod_that_opted_in_gets_its_cause_and_fails_if_it_was_interrupted() {
    run(cases::interruptions());
}

#[test]
fn notes_change_nothing() {
    run(cases::notes());
}

#[test]
fn healthy_writes_pass_untouched() {
    run(cases::healthy());
}

#[test]
fn the_reported_faults_are_found() {
    run(cases::reports().into_iter().map(|report| report.case));
}

#[test]
fn every_rule_has_a_story_a_row_in_the_docs_and_a_place_in_the_chart() {
    for rule in Rule::ALL {
        assert!(
            cases::all().iter().any(|case| !case.hypothetical && case.rules.contains(&rule.name())),
            "{rule}"
        );
        assert!(include_str!("../../docs/rules.md").contains(&format!("\n| `{rule}` |")), "{rule}");
        assert!(
            include_str!("../../manifests/chart/values.schema.json").contains(&format!("\"{rule}\"")),
            "{rule}"
        );
    }
}

#[test]
fn the_witness_does_not_replace_the_kubelets_own_exit_of_a_run_by_way_of_another_runs() {
    use serde_json::Value;
    use support::story::*;

    let mut failed_start = evidence(1, 1);
    (failed_start["startedAt"], failed_start["finishedAt"]) = (Value::Null, "2030-01-01T00:00:00Z".into());
    let stored = on_failure().deleting().witnessed(failed_start).app(exit(137));
    let sent = stored
        .clone()
        .app(waiting("ContainerCreating").set("/containerID", "containerd://run1").after(exit(4).run(2)));
    let repaired = crate::repair(&stored, &sent);
    assert_eq!(repaired.0["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"], 4);
    assert_eq!(crate::repair(&stored, &repaired).0, repaired.0);
}
