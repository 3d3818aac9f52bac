use serde_json::json;
use support::{
    api::path_of,
    eventually,
    process::{isolated, run},
    story::*,
};

use crate::recorder::{RECORDS, Rig, ended, evicted_event, finish, lines};

#[test]
fn the_oldest_go_beyond_the_limit_and_are_not_recorded_again() {
    let rig = Rig::shared();
    let admin = &rig.cluster.admin;
    let recorder = rig.recorder(&["--max-records=3"]);
    let pods = [("e", 50), ("d", 40), ("c", 30), ("b", 20), ("a", 10)].map(|(name, age)| {
        let pod = finish(admin, name, &ended(1, age));
        rig.record_of(&pod, |_| true);
        pod
    });
    eventually("the newest three are left", || rig.recorded_pods() == ["a", "b", "c"]);
    drop(recorder);

    let recorder = rig.recorder(&["--max-records=3"]);
    admin.delete(&path_of(&pods[0])).ok();
    rig.flush(&recorder);
    eventually("the marker has taken the place of the oldest", || rig.recorded_pods().len() == 3);
    assert_eq!(rig.recorded_pods()[..2], ["a", "b"]);
    assert!(lines(&recorder).is_empty());
}

#[test]
fn records_expire_and_stay_expired() {
    let rig = Rig::shared();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&["--retention=8s"]));
    let expiring = finish(admin, "expiring", &ended(1, 0));
    rig.record_of(&expiring, |_| true);
    eventually("it has expired", || rig.records().is_empty());
    assert_eq!(lines(&recorder).len(), 1);
    drop(recorder);

    let recorder = rig.recorder(&["--retention=8s"]);
    admin.delete(&path_of(&expiring)).ok();
    rig.flush(&recorder);
    assert!(lines(&recorder).is_empty() && !rig.recorded_pods().contains(&"expiring".to_owned()));
}

#[test]
fn selectors_limit_what_is_recorded() {
    let rig = Rig::shared();
    let admin = &rig.cluster.admin;
    let [excluded, uncovered] = [(); 2].map(|()| rig.cluster.new_namespace());
    let recorder = rig.recorder(&[
        &format!("--namespace={},{excluded}", rig.namespace()),
        &format!("--exclude-namespace={excluded}"),
        "--selector=recorded=yes",
        "--failures-only",
    ]);
    let selected = |pod: Pod| pod.label("recorded", "yes");
    finish(admin, "failed", &selected(ended(1, 0)));
    finish(admin, "unlabelled", &ended(1, 0));
    for namespace in [excluded, uncovered] {
        finish(admin, "elsewhere", &selected(ended(1, 0)).set("/metadata/namespace", namespace));
    }
    let relabelled = finish(admin, "relabelled", &selected(never().app(running())));
    admin.send("PATCH", &path_of(&relabelled), &json!({"metadata": {"labels": null}})).ok();
    let succeeded = finish(admin, "succeeded", &selected(ended(0, 0)));
    rig.flush(&recorder);
    assert_eq!(
        lines(&recorder).iter().map(|line| &line["spec"]["pod"]["name"]).collect::<Vec<_>>(),
        ["failed"]
    );

    evicted_event(admin, &succeeded);
    rig.record_of(&succeeded, |spec| spec["cause"] == "Evicted");
}

#[test]
fn a_namespace_that_is_being_deleted_still_gets_its_lines() {
    let rig = Rig::shared();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&["--namespace=going"]));
    admin.create_namespace("going", json!({}));
    let pod = finish(admin, "last", &never().app(running()).set("/metadata/namespace", "going"));
    admin.delete("/api/v1/namespaces/going").ok();
    let probe = json!({"metadata": {"generateName": "probe-"}});
    eventually("it takes nothing new", || {
        admin.send("POST", "/api/v1/namespaces/going/configmaps", &probe).code == 403
    });
    admin.write_status(&pod, &ended(3, 0).0["status"], "").ok();
    rig.flush(&recorder);
    assert_eq!(
        (&lines(&recorder)[0]["spec"]["exitCode"], recorder.metric("recorder_errors_total", &["write"])),
        (&json!(3), 1.0)
    );
}

#[test]
fn successes_make_room_before_failures_and_what_goes_early_is_counted() {
    let rig = Rig::shared();
    let admin = &rig.cluster.admin;
    let recorder = rig.recorder(&["--max-records=20"]);
    let failures = ["fail-1", "fail-2", "fail-3"];
    for name in failures {
        rig.record_of(&finish(admin, name, &ended(1, 0)), |_| true);
    }
    (0..25).for_each(|number| drop(finish(admin, &format!("ok-{number}"), &ended(0, 0))));
    eventually("eight have gone", || recorder.metric("recorder_evicted_total", &["Succeeded"]) == 8.0);
    eventually("twenty are left", || rig.recorded_pods().len() == 20);
    assert_eq!(rig.recorded_pods()[..3], failures);
    assert_eq!(recorder.metric("recorder_evicted_total", &[]), 8.0);
    assert!(recorder.process.stderr().contains("goes before its retention"));
    drop(recorder);

    let recorder = rig.recorder(&["--max-records=20"]);
    rig.flush(&recorder);
    assert!(lines(&recorder).is_empty(), "an evicted record came back");
}

#[test]
fn tools_that_prune_by_label_leave_a_record_alone_and_why_still_finds_it() {
    let rig = Rig::shared();
    let admin = &rig.cluster.admin;
    let recorder = rig.recorder(&["--selector=kapp.k14s.io/app"]);
    let labelled = ended(3, 0).label("kapp.k14s.io/app", "17").label("app.kubernetes.io/instance", "shop");
    let pod = finish(admin, "import", &labelled);
    rig.record_of(&pod, |_| true);
    evicted_event(admin, &pod);
    let record = rig.record_of(&pod, |spec| spec["marks"].is_array());
    admin.delete(&path_of(&pod)).ok();
    eventually("the recorder sees its own record", || recorder.metric("recorder_records", &[]) == 1.0);

    assert!(admin.list(&format!("{RECORDS}?labelSelector=kapp.k14s.io/app")).is_empty());
    let annotations = &record["metadata"]["annotations"];
    assert_eq!(annotations["argocd.argoproj.io/sync-options"], "Prune=false,Delete=false");
    assert_eq!(annotations["argocd.argoproj.io/compare-options"], "IgnoreExtraneous");
    for selector in ["kapp.k14s.io/app in (17)", "app.kubernetes.io/instance=shop"] {
        let mut why = isolated(crate::BINARY);
        why.env("KUBECONFIG", rig.cluster.kubeconfig("admin", "default")).args(["why", "-l", selector]);
        assert!(run(&mut why).contains("import"), "{selector}");
    }
    let container = &lines(&recorder)[0]["spec"]["containers"][0];
    assert!(container["exitCode"] == 3 && container.get("runs").is_none(), "{container}");
}
