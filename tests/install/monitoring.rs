use std::{fs::File, process::Command};

use serde_json::json;
use support::{
    control_plane::{ControlPlane, Options},
    guard::{Guard, serve, sum_of},
    manifests::{self, render},
    pki::write,
    process::{run, tool},
    review::review,
    story::*,
};

use crate::{BINARY, recorder::Rig};

fn promtool() -> Command {
    Command::new(tool("promtool", "promtool"))
}

/// The words in the rendered alerts and dashboard that start with this.
fn metrics_used(prefix: &str) -> Vec<String> {
    let text =
        json!(render(&["--set=monitoring.alerts=true,monitoring.dashboard=true,recorder.enabled=true"]))
            .to_string();
    let words = text.split(|each: char| !each.is_ascii_alphanumeric() && each != '_');
    let used: Vec<_> = words.filter(|word| word.starts_with(prefix)).map(str::to_owned).collect();
    assert!(used.len() >= 3, "{used:?}");
    used
}

#[test]
fn promtool_accepts_the_metrics_and_the_alerts_and_dashboard_use_only_those() {
    let guard = Guard::start(BINARY, &[]);
    guard.ask("mutate", review(&never().failed(), &never()));
    let (folder, rig) = (tempfile::tempdir().unwrap(), Rig::shared());
    let kubeconfig = rig.cluster.kubeconfig("admin", "default");
    let managed = Guard::spawn(serve(BINARY).env("KUBECONFIG", kubeconfig).arg("--tls-secret=ca"), "");
    managed.wait_until_ready();
    let scrapes =
        [managed.admin("metrics").1, guard.admin("metrics").1, rig.recorder(&[]).admin("metrics").1];
    for scrape in &scrapes {
        run(promtool()
            .args(["check", "metrics"])
            .stdin(File::open(write(folder.path(), "metrics", scrape)).unwrap()));
    }
    let metrics = scrapes.concat();
    for name in metrics_used("pod_status_guard_") {
        assert!(metrics.lines().any(|line| line.split([' ', '{']).next() == Some(&name)), "{name}");
    }
}

#[test]
fn the_api_servers_metrics_in_the_alerts_exist_when_calls_and_conditions_fail() {
    let (cluster, mut guard) = (ControlPlane::with(Options::default()), Guard::start(BINARY, &[]));
    let pod = cluster.admin.stage(&never().failed());
    guard.process.kill();
    let mut registrations = manifests::registrations(&manifests::install_yaml(), &guard.address, &guard.ca);
    let mut broken = registrations[0].clone();
    broken["metadata"]["name"] = "broken".into();
    broken["webhooks"][0]["matchConditions"][0]["expression"] = "object.absent == 1".into();
    registrations[1]["webhooks"][0]["failurePolicy"] = "Fail".into();
    registrations.iter().chain([&broken]).for_each(|registration| drop(cluster.admin.create(registration)));

    manifests::parse(include_str!("../../manifests/backstop.yaml"))
        .iter()
        .for_each(|object| drop(cluster.admin.create(object)));

    let used = metrics_used("apiserver_");
    support::eventually("all are there, for the guard's webhooks", || {
        cluster.node.write_status(&pod, &pod["status"], "");
        cluster.node.write_status(&pod, &json!({"phase": "Running"}), "");
        let metrics = cluster.admin.get("/metrics").ok();
        let has = |name: &str, labels: &[&str]| sum_of(metrics.as_str().unwrap(), name, labels) > 0.0;
        used.iter().all(|name| {
            has(name, &[".pod-status-guard.io\""])
                || has(name, &["-backstop\"", "enforcement_action=\"deny\""])
        })
    });
}

#[test]
fn every_series_of_findings_is_there_at_zero_before_its_first_finding() {
    for args in [
        "--mode=repair",
        "--mode=reject",
        "--mode=audit",
        "--enforce-namespace=other",
        "--rule=exit-closed=audit",
    ] {
        let guard = Guard::start(BINARY, &[args]);
        let series = || guard.admin("metrics").1.matches("\npod_status_guard_findings_total{").count();
        let before = series();
        for case in support::cases::all() {
            for route in ["mutate", "validate"] {
                guard.ask(route, review(&case.stored, &case.sent));
            }
        }
        assert!(guard.metric("findings_total", &[]) > 0.0);
        assert_eq!(series(), before, "{args}");
    }
}

#[test]
fn the_first_log_line_and_the_metrics_show_what_is_really_enforced() {
    let guard = Guard::start(BINARY, &["--rule=all=audit"]);
    support::eventually("it has logged", || !guard.logged("serving").is_empty());
    assert_eq!(guard.logged("serving")[0]["mode"], "audit");
    assert_eq!(guard.metric("mode", &["audit"]), 1.0);

    let guard = Guard::start(BINARY, &["--rule=exit-closed=audit", "--enforce-namespace=a,b"]);
    support::eventually("it has logged", || !guard.logged("serving").is_empty());
    assert_eq!(
        guard.logged("serving")[0]["limits"],
        "does not enforce exit-closed; audits every namespace but a, b"
    );
    assert_eq!(guard.metric("rule", &["exit-closed", "audit"]), 1.0);
    assert_eq!(guard.metric("enforced_namespaces", &[]), 2.0);
}

#[test]
fn each_alert_links_to_its_cure() {
    let objects = render(&[
        "--set=monitoring.alerts=true,recorder.enabled=true,witness.enabled=true,monitoring.docsURL=https://git.invalid/",
    ]);
    let rule = objects.iter().find(|object| object["kind"] == "PrometheusRule").unwrap();
    for alert in
        support::items(&rule["spec"]["groups"]).iter().flat_map(|group| support::items(&group["rules"]))
    {
        let name = alert["alert"].as_str().unwrap();
        assert_eq!(
            alert["annotations"]["runbook_url"],
            format!("https://git.invalid/docs/alerts.md#{}", name.to_lowercase())
        );
        assert!(include_str!("../../docs/alerts.md").contains(&format!("\n## {name}\n")), "{name}");
    }
    assert!(json!(objects).to_string().contains("--exit-label=namespace"));
}

#[test]
fn doctors_probe_fires_no_alert_and_its_output_has_no_secret() {
    let cluster = ControlPlane::with(Options::default());
    let nobody = format!("127.0.0.1:{}", support::process::free_port());
    for registration in manifests::registrations(&manifests::install_yaml(), &nobody, "") {
        let url = format!("https://{nobody}/mutate/5ec7e7");
        cluster.admin.create(&Pod(registration).set("/webhooks/0/clientConfig/url", url).0);
    }
    let output = support::process::isolated(BINARY)
        .env("KUBECONFIG", cluster.kubeconfig("admin", "default"))
        .arg("doctor")
        .output()
        .unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(said.contains("/mutate/SECRET") && !said.contains("5ec7e7"), "{said}");

    let metrics = cluster.admin.get("/metrics").ok();
    let rejections = metrics
        .as_str()
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("apiserver_admission_webhook_rejection_count"));
    let series: Vec<_> = rejections
        .map(|line| json!({"series": line.rsplit_once(' ').unwrap().0, "values": "0+1x20"}))
        .collect();
    assert!(!series.is_empty());
    test_alerts(json!({
        "input_series": series,
        "alert_rule_test": [{"eval_time": "15m", "alertname": "PodStatusGuardFailingClosed", "exp_alerts": []}],
    }));
}

#[test]
fn promtool_accepts_the_alerts_and_the_dashboards_queries() {
    let objects = render(&[
        "--set=monitoring.alerts=true,monitoring.dashboard=true,monitoring.serviceMonitor=true,monitoring.labels.release=mine,recorder.enabled=true",
    ]);
    let find = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let dashboard: serde_json::Value =
        find("ConfigMap")["data"]["pod-status-guard.json"].as_str().unwrap().parse().unwrap();
    let queries = support::items(&dashboard["panels"]).iter().filter(|panel| panel["type"] != "row").map(|panel| {
        json!({"record": format!("panel:{}", panel["id"]), "expr": panel["targets"][0]["expr"].as_str().unwrap().replace("$__rate_interval", "5m")})
    });
    let folder = tempfile::tempdir().unwrap();
    for rules in [
        find("PrometheusRule")["spec"].clone(),
        json!({"groups": [{"name": "panels", "rules": queries.collect::<Vec<_>>()}]}),
    ] {
        let said =
            run(promtool().args(["check", "rules", &write(folder.path(), "rules", rules.to_string())]));
        let count: usize =
            support::items(&rules["groups"]).iter().map(|group| support::items(&group["rules"]).len()).sum();
        assert!(count >= 15 && said.contains(&format!("{count} rules found")), "{said}");
    }
    let monitor = find("ServiceMonitor");
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], find("Service")["metadata"]["labels"]);
    assert_eq!(monitor["metadata"]["labels"]["release"], "mine");
}

#[test]
fn each_part_brings_its_own_alerts() {
    let groups = |values: &str| {
        let objects = render(&["--set=monitoring.alerts=true", values]);
        let rule = objects.iter().find(|object| object["kind"] == "PrometheusRule").unwrap();
        support::items(&rule["spec"]["groups"]).iter().map(|group| group["name"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(groups("--set=recorder.enabled=false"), ["pod-status-guard"]);
    assert_eq!(
        groups("--set=recorder.enabled=true,webhooks.mutating=false,webhooks.validating=false"),
        ["pod-status-guard-recorder"]
    );
}

#[test]
fn the_alert_for_oom_kills_fires_once_for_two_replicas_and_sees_a_new_series() {
    let series = |labels: &str, values: &str| json!({"series": format!(r#"pod_status_guard_container_exits_total{{reason="OOMKilled",{labels}}}"#), "values": values});
    let fires = |namespace: &str| {
        let annotations = &manifests::parse(include_str!("../../manifests/chart/files/alerts.yaml"))[0]["groups"]
            [1]["rules"][4]["annotations"];
        let mut labels = json!({"severity": "info", "reason": "OOMKilled"});
        if !namespace.is_empty() {
            labels["namespace"] = namespace.into();
        }
        json!({"exp_labels": labels, "exp_annotations": annotations})
    };
    test_alerts(json!({
        "input_series": [
            series(r#"instance="1",namespace="a""#, "1+0x30 2+0x30"),
            series(r#"instance="2",namespace="a""#, "1+0x30 2+0x30"),
            series(r#"instance="1",namespace="new""#, "_x30 1+0x30"),
            series(r#"instance="1",namespace="quiet""#, "4+0x60"),
            // With no namespace of its own, a series has that of the recorder which was scraped.
            series(r#"instance="1",namespace="recorders""#, "0+0x30 1+0x30"),
            {"series": r#"pod_status_guard_recorder_records{instance="1",namespace="recorders"}"#, "values": "0+0x60"},
        ],
        "alert_rule_test": [
            {"eval_time": "35m", "alertname": "PodStatusGuardContainerOutOfMemory", "exp_alerts": [fires("a"), fires("new"), fires("")]},
            {"eval_time": "55m", "alertname": "PodStatusGuardContainerOutOfMemory", "exp_alerts": []},
        ],
    }));
}

#[test]
fn the_alert_for_skipped_work_fires_on_the_note_alone() {
    let series = |rule: &str, values: &str| json!({"series": format!(r#"pod_status_guard_findings_total{{webhook="mutate",rule="{rule}"}}"#), "values": values});
    let rules =
        manifests::parse(include_str!("../../manifests/chart/files/alerts.yaml"))[0]["groups"][0]["rules"]
            .take();
    let alert =
        support::items(&rules).iter().find(|rule| rule["alert"] == "PodStatusGuardWorkSkipped").unwrap();
    let fires = json!([{"exp_labels": {"severity": "warning"}, "exp_annotations": alert["annotations"]}]);
    test_alerts(json!({
        "input_series": [series("success-interrupted", "0+0x20 1+0x20"), series("interruption-failed", "0+1x40")],
        "alert_rule_test": [
            {"eval_time": "15m", "alertname": alert["alert"], "exp_alerts": []},
            {"eval_time": "25m", "alertname": alert["alert"], "exp_alerts": fires},
        ],
    }));
}

#[test]
fn the_alert_for_gaps_sees_a_rise_and_a_replica_that_starts_with_one() {
    let fires = json!([{"exp_labels": {"severity": "warning"}, "exp_annotations": {
        "summary": "The recorder was not watching for a while, so pods that were deleted then may have no record.",
        "runbook_url": "docs/alerts.md#podstatusguardrecordergap",
    }}]);
    let check = |minute: &str, alerts: &serde_json::Value| json!({"eval_time": minute, "alertname": "PodStatusGuardRecorderGap", "exp_alerts": alerts});
    for values in ["0+0x39 1+0x50", "_x40 1+0x50"] {
        test_alerts(json!({
            "input_series": [{"series": "pod_status_guard_recorder_gaps_total", "values": values}],
            "alert_rule_test": [check("35m", &json!([])), check("45m", &fires), check("80m", &json!([]))],
        }));
    }
}

#[test]
fn the_alert_for_lost_work_fires_for_that_outcome_alone() {
    let series = |outcome: &str, values: &str| json!({"series": format!(r#"pod_status_guard_job_outcomes_total{{outcome="{outcome}"}}"#), "values": values});
    let rules =
        manifests::parse(include_str!("../../manifests/chart/files/alerts.yaml"))[0]["groups"][1]["rules"]
            .take();
    let alert =
        support::items(&rules).iter().find(|rule| rule["alert"] == "PodStatusGuardJobLostWork").unwrap();
    let fires = json!([{"exp_labels": {"severity": "warning"}, "exp_annotations": alert["annotations"]}]);
    let check = |minute: &str, alerts: &serde_json::Value| json!({"eval_time": minute, "alertname": alert["alert"], "exp_alerts": alerts});
    for values in ["0+0x39 1+0x50", "_x40 1+0x50"] {
        test_alerts(json!({
            "input_series": [series("WorkLost", values), series("Failed", "0+1x90")],
            "alert_rule_test": [check("35m", &json!([])), check("45m", &fires), check("80m", &json!([]))],
        }));
    }
}

#[test]
fn the_alert_for_failing_open_fires_on_what_an_api_server_before_1_24_has() {
    let (cluster, mut guard) =
        (ControlPlane::with(Options { version: "1.22.4", ..Options::default() }), Guard::start(BINARY, &[]));
    cluster.register(&manifests::registrations(
        &render(&["--kube-version=1.22.4"]),
        &guard.address,
        &guard.ca,
    ));
    let (pod, name) =
        (cluster.admin.stage(&never()), "apiserver_admission_webhook_admission_duration_seconds_count");
    guard.process.kill();
    let calls = || {
        sum_of(cluster.admin.get("/metrics").ok().as_str().unwrap(), name, &["mutate.pod-status-guard.io"])
    };
    let before = calls();
    cluster.node.write_status(&pod, &never().failed().0["status"], "").ok();
    assert!(calls() > before);

    let series = format!(r#"{name}{{name="mutate.pod-status-guard.io"}}"#);
    let annotations = json!({
        "summary": "Status writes pass unchecked, because the API server cannot call mutate.pod-status-guard.io.",
        "description": "Run `pod-status-guard doctor` for the cause.",
        "runbook_url": "docs/alerts.md#podstatusguardfailingopen",
    });
    let fires = json!([{"exp_labels": {"severity": "warning", "name": "mutate.pod-status-guard.io"}, "exp_annotations": annotations}]);
    test_alerts(json!({
        "input_series": [{"series": series, "values": "0+5x90"}, {"series": "pod_status_guard_reviews_total", "values": "0+5x40 200+0x50"}],
        "alert_rule_test": [
            {"eval_time": "35m", "alertname": "PodStatusGuardFailingOpen", "exp_alerts": []},
            {"eval_time": "80m", "alertname": "PodStatusGuardFailingOpen", "exp_alerts": fires},
        ],
    }));
}

fn test_alerts(mut test: serde_json::Value) {
    test["interval"] = "1m".into();
    let file = json!({"rule_files": [support::repository().join("manifests/chart/files/alerts.yaml")], "tests": [test]});
    let folder = tempfile::tempdir().unwrap();
    run(promtool().args(["test", "rules", &write(folder.path(), "test", file.to_string())]));
}
