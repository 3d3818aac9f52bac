use pod_status_guard::{
    policy::{Mode, Policy, RuleSetting},
    rules::Rule,
};
use support::{ANNOTATION, cases, review::review, story::*};

use crate::ask;

fn mode(mode: Mode) -> Policy {
    Policy { mode, ..Policy::default() }
}

fn with_rule(rule: Rule, setting: RuleSetting) -> Policy {
    let mut policy = Policy::default();
    policy.set_rule(rule, setting);
    policy
}

#[test]
fn audit_mode_reports_everything_and_changes_nothing() {
    for case in cases::all() {
        let stored = case.stored.annotate(ANNOTATION, r#"{"v":1,"corrections":[{"rule":"reason-lost"}]}"#);
        for route in ["mutate", "validate"] {
            let answer = ask(&mode(Mode::Audit), route, &review(&stored, &case.sent));
            assert!(answer.allowed() && answer.patch().is_none(), "{}", case.name);
            assert_eq!(answer.all_rules(), case.rules, "{}", case.name);
        }
    }
}

#[test]
fn a_denial_names_the_pod_the_rule_both_values_and_the_way_out() {
    let stored = never().failed().app(exit(3));
    let review = review(&stored, &stored.clone().app(waiting("ContainerCreating")));
    assert_eq!(ask(&mode(Mode::Reject), "mutate", &review).patch(), None);

    let answer = ask(&mode(Mode::Reject), "validate", &review);
    assert!(!answer.allowed() && answer.patch().is_none());
    assert_eq!(answer.0["status"]["code"], 403);
    assert_eq!(
        answer.0["status"]["message"],
        "pod default/story has finished, and this write would destroy the record of how it ended: \
         exit-overwritten in container app: 'waiting: ContainerCreating' sent over 'exit 3: Error'. \
         To opt out, label the pod or its namespace pod-status-guard.io/ignore=true"
    );
}

#[test]
fn a_live_or_deleting_pod_is_repaired_and_never_denied() {
    for stored in [never().app(exit(3)), never().failed().deleting().app(exit(3))] {
        let review = review(&stored, &stored.clone().app(waiting("ContainerCreating")));
        assert_eq!(ask(&mode(Mode::Reject), "mutate", &review).rules("repaired"), ["exit-overwritten"]);
        let answer = ask(&mode(Mode::Reject), "validate", &review);
        assert!(answer.allowed());
        assert_eq!(answer.rules("warned"), ["exit-overwritten"]);
    }
}

#[test]
fn reject_mode_repairs_a_write_that_brings_a_new_or_better_exit() {
    for before in [running(), placeholder()] {
        let stored = never().failed().app(before);
        let sent = stored.clone().succeeded().app(exit(0));
        let kept = ask(&mode(Mode::Reject), "mutate", &review(&stored, &sent)).apply(&sent.0);
        assert_eq!(kept.0["status"], sent.failed().0["status"]);
    }
}

#[test]
fn one_rule_can_be_audited_or_off_while_the_others_hold() {
    let stored = never().failed().app(exit(3));
    let sent = stored.clone().phase("Running").app(waiting("ContainerCreating"));
    for (setting, audited) in [(RuleSetting::Audit, vec!["phase-reverted"]), (RuleSetting::Off, vec![])] {
        let policy = with_rule(Rule::PhaseReverted, setting);
        let answer = ask(&policy, "mutate", &review(&stored, &sent));
        let kept = answer.apply(&sent.0);
        assert_eq!(kept.0["status"], stored.clone().phase("Running").0["status"]);
        assert_eq!(answer.rules("audited"), audited);
        assert!(ask(&policy, "validate", &review(&stored, &kept)).allowed());
    }
}

#[test]
fn no_success_is_inferred_from_a_phase_that_will_not_hold() {
    let stored = never().succeeded().app(running());
    let review = review(&stored, &stored.clone().failed().app(waiting("Terminated")));
    assert_eq!(ask(&Policy::default(), "mutate", &review).all_rules(), ["exit-inferred", "phase-flipped"]);
    assert_eq!(
        ask(&with_rule(Rule::PhaseFlipped, RuleSetting::Off), "mutate", &review).all_rules(),
        ["exit-unknown"]
    );
}

#[test]
fn with_inference_off_no_rule_infers() {
    let policy = with_rule(Rule::ExitInferred, RuleSetting::Off);
    for case in cases::all().into_iter().filter(|case| !case.sent.0.to_string().contains(INFERRED)) {
        let kept = ask(&policy, "mutate", &review(&case.stored, &case.sent)).apply(&case.sent.0);
        let has_inferred = |pod: &Pod| pod.0.to_string().contains(INFERRED);
        assert!(!has_inferred(&kept) || has_inferred(&case.stored), "{}", case.name);
    }
}

#[test]
fn only_the_stored_label_opts_out() {
    let (pod, labelled) = (never().failed(), never().failed().label("pod-status-guard.io/ignore", "true"));
    let sent = labelled.clone().phase("Running");
    let strict = Policy { pods_may_opt_out: false, ..Policy::default() };
    assert!(ask(&Policy::default(), "validate", &review(&labelled, &sent)).allowed());
    assert!(!ask(&Policy::default(), "validate", &review(&pod, &sent)).allowed());
    assert!(!ask(&strict, "validate", &review(&labelled, &sent)).allowed());
}
