//! `why -f`, which needs no cluster.

use serde_json::{Value, json};
use support::{
    endings,
    files::{lines, pretty, yaml},
    guard::{Guard, json_lines},
    scenario::Scenario,
    story::*,
};

use crate::{BINARY, why};

fn saved(scenario: &Scenario) -> String {
    lines(scenario.imagine().into_iter().map(|(_, seen)| seen))
}

fn watch_of(name: &str) -> String {
    saved(endings::all().iter().find(|scenario| scenario.name == name).unwrap())
}

#[test]
fn the_first_line_says_what_holds_up_a_pod_that_is_stuck() {
    endings::stuck().iter().for_each(|scenario| scenario.assert_said_in(&why(&saved(scenario), &[]).1));
}

#[test]
fn a_saved_watch_gives_every_scenario_its_answer_and_a_sentence() {
    for scenario in endings::all() {
        let watch = saved(&scenario);
        let record = why(&watch, &["-o", "json"]).1;
        scenario.assert_told_by(&json_lines(&record)[0], "why -f");
        let (code, text) = why(&watch, &[]);
        let first = text.lines().next().unwrap();
        assert!(
            code == 0
                && first.starts_with(&format!("Pod default/{} ", scenario.name))
                && first.ends_with('.'),
            "{text}"
        );
        println!("{first}");
        scenario.assert_said_in(&text);
        scenario.assert_said_in(&why(&record, &[]).1);
    }
}

#[test]
fn the_answer_comes_first_and_its_evidence_below() {
    let expected = "\
Pod default/liveness-probe-kills failed: container app was killed because its liveness probe failed, with exit code 137 (SIGKILL).

Result    Failed, Error, LivenessProbeFailed
Node      n1

Containers
  app  exit code 137 (SIGKILL), Error, real

Timeline
  2026-01-05T10:00:00Z  the pod was created
  2026-01-05T10:00:00Z  app started
  2026-01-05T10:00:02Z  kubelet says Killing: Container app failed liveness probe
  2026-01-05T10:00:04Z  app exited with code 137 (SIGKILL), Error
";
    assert_eq!(why(&watch_of("liveness-probe-kills"), &["--exit-code"]), (137, expected.to_owned()));
}

#[test]
fn a_list_of_pods_and_events_is_read_as_json_or_yaml_and_so_is_its_own_output() {
    let seen = json_lines(&watch_of("liveness-probe-kills"));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [seen[2]["object"], seen[1]["object"], {"kind": "Service"}]});
    let record = why(&pretty([list.clone()]), &["-o", "json"]).1;
    assert_eq!(record.parse::<Value>().unwrap()["spec"]["detail"], "LivenessProbeFailed");
    assert_eq!(
        [why(&yaml(&list), &["-o", "json"]).1, why(&record, &["-o", "json"]).1],
        [record.clone(), record]
    );
}

#[test]
fn it_says_what_is_unknown_what_was_corrected_and_why_a_live_pod_restarted() {
    let closed_by_guard = r#"{"v":1,"corrections":[{"rule":"exit-closed","container":"app","writer":"system:node:n1","sent":"waiting"}]}"#;
    let text = why(
        &never()
            .failed()
            .app(closed().started(1))
            .annotate(support::ANNOTATION, closed_by_guard)
            .0
            .to_string(),
        &[],
    )
    .1;
    for said in
        ["exit code unknown", "exit-closed of app: system:node:n1 sent waiting", "the witness recovers one"]
    {
        assert!(text.contains(said) && !text.contains("137"), "{text}");
    }
    let live = always().app(running().run(2).set("/ready", true).after(exit(137).reason("OOMKilled")));
    let first = "Pod default/story has not ended: it is Running and ready. Container app has restarted once, and its last run ran out of memory";
    assert!(why(&live.0.to_string(), &[]).1.starts_with(first));
    assert!(
        why(&watch_of("marked-finished-and-stopped"), &[])
            .1
            .contains("someone marked it Failed while it was running")
    );
}

#[test]
fn text_from_a_pod_cannot_steer_the_terminal() {
    let hostile = "\u{1b}]0;owned\u{7}\r\u{202e}";
    let text = why(
        &never().failed().because(hostile).app(exit(1).reason(hostile).message(hostile)).0.to_string(),
        &[],
    )
    .1;
    assert!(
        text.contains("owned")
            && text.chars().all(|each| each == '\n' || each == ' ' || each.is_ascii_graphic()),
        "{text}"
    );
}

#[test]
fn bad_input_is_an_error_that_names_its_cause() {
    for (input, args, cause) in [
        ("", "", "nothing in it"),
        ("\n{\"kind\":", "", "line 2"),
        (&*watch_of("node-reboots"), "other", "no pod named other"),
    ] {
        let (code, text) = why(input, &Vec::from_iter(args.split_terminator(' ')));
        assert!(code == 1 && text.contains(cause), "{text}");
    }
    assert!(why("", &["a b/web"]).1.contains("a type is a kind such as job"));
}

/// The kubelet's own trace, with the Event that the guard makes of its findings in an audited namespace.
#[test]
fn it_shows_what_the_guard_saw_and_did_not_repair() {
    let trace = support::traces::of("1.30.3/readmit-succeeded.jsonl")
        .into_iter()
        .find(|trace| !trace.is_healthy())
        .unwrap();
    let answer = Guard::start(BINARY, &["--mode=audit"]).ask("mutate", trace.json);
    let findings: Vec<_> =
        answer.warnings().iter().map(|warning| warning.replace("pod-status-guard: ", "")).collect();
    let pod = trace.request()["object"].take();
    let message = format!("Status written by system:node:n1 (pod on node n1): {}", findings.join(". "));
    let event = json!({
        "kind": "Event", "metadata": {"namespace": pod["metadata"]["namespace"]}, "reason": "StatusNotRepaired", "message": message,
        "involvedObject": {"kind": "Pod", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]},
    });
    let (code, text) = why(&lines([pod.clone(), event.clone()]), &["--exit-code"]);
    for said in [
        "succeeded",
        "which the guard saw before it was overwritten",
        "'Failed: NodeAffinity' sent over 'Succeeded'",
    ] {
        assert!(code == 0 && text.contains(said) && !text.contains("not seen to start"), "{text}");
    }

    // Anyone can write such an Event, so it never outweighs an exit in the status.
    let failed = Pod(pod).set("/status/reason", Value::Null).container("c", exit(3));
    assert_eq!(why(&lines([failed.0, event]), &["--exit-code"]).0, 3);
}

/// No API server that the tests have would store these.
#[test]
fn a_rule_that_restarts_all_containers_ends_nothing_by_itself() {
    let pod = || never().restart_rule("RestartAllContainers", "In", 42).init("setup", exit(0));
    let restarting = || {
        waiting("RestartingAllContainers")
            .set("/restartCount", 1)
            .after(placeholder().reason("RestartingAllContainers"))
    };
    let all_restarting = pod().init("setup", restarting()).app(restarting());
    let answer = |states: &[Pod]| why(&lines(states.iter().map(|pod| pod.0.clone())), &["--exit-code"]);

    let (code, text) = answer(&[pod().app(exit(42)), all_restarting.clone()]);
    assert!(
        code == 123 && text.contains("restarting all of its containers") && !text.contains("137"),
        "{text}"
    );
    // Another container's exit may yet be followed by a restart of all.
    assert_eq!(answer(&[pod().app(running()).container("other", exit(1))]).0, 123);
    // A code that the rule does not name ends the work, whatever helper runs on.
    assert_eq!(answer(&[pod().app(exit(0)).container("istio-proxy", running())]).0, 0);
    assert_eq!(answer(&[pod().app(exit(7)).container("other", running())]).0, 7);
    let init_fails = all_restarting.clone().failed().init("setup", exit(5).run(2));
    assert_eq!(answer(&[pod().app(exit(42)), all_restarting, init_fails]).0, 5);
}

#[test]
fn the_work_goes_on_while_any_worker_runs_whatever_kubectl_shows_by_default() {
    let pod = never().annotate("kubectl.kubernetes.io/default-container", "app").app(exit(0));
    assert_eq!(why(&pod.container("upload", running()).0.to_string(), &["--exit-code"]).0, 123);
}

#[test]
fn an_exit_that_starts_before_its_running_state_ends_the_work() {
    let states = [never().app(running().started(2)).0, never().app(exit(3)).0];
    assert_eq!(why(&lines(states), &["--exit-code"]).0, 3);
}
