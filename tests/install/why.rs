//! `why` against a real API server, with the rights of the `view` role.

use std::{process::Command, thread, time::Duration};

use serde_json::{Value, json};
use support::{
    api::{Api, path_of},
    control_plane::ControlPlane,
    endings, eventually,
    guard::json_lines,
    items,
    pki::write,
    process::{Process, isolated, run},
    story::*,
    within,
};

use crate::{
    BINARY,
    recorder::{Rig, ended, finish},
};

/// No controller runs here to aggregate `view`, so the account is bound to its parts.
pub fn viewer(cluster: &ControlPlane) -> String {
    let admin = &cluster.admin;
    admin.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "viewer", "namespace": "default"}}));
    for role in admin.list("/apis/rbac.authorization.k8s.io/v1/clusterroles?labelSelector=rbac.authorization.k8s.io/aggregate-to-view=true") {
        let role = format!("--clusterrole={}", role["metadata"]["name"].as_str().unwrap());
        run(cluster.kubectl().args(["create", "rolebinding", &role[14..], &role, &format!("--serviceaccount={}:viewer", admin.namespace)]));
    }
    let token = admin
        .send("POST", "/api/v1/namespaces/default/serviceaccounts/viewer/token", &json!({"spec": {}}))
        .ok();
    let kubeconfig = cluster.kubeconfig(token["status"]["token"].as_str().unwrap(), "default");
    eventually("every binding is in force", || {
        let said = ask(&kubeconfig, "-l never=comes").2;
        said.contains("error: there is no pod") && !said.contains("you may not")
    });
    kubeconfig
}

pub fn why(kubeconfig: &str, args: &str) -> Command {
    let mut command = isolated(BINARY);
    command.env("KUBECONFIG", kubeconfig).arg("why").args(args.split_whitespace());
    command
}

/// The exit code, standard output and standard error.
pub fn ask(kubeconfig: &str, args: &str) -> (i32, String, String) {
    let output = why(kubeconfig, args).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

/// Returns once `why --wait` has read everything, and has found that the work goes on.
pub fn wait(kubeconfig: &str, args: &str) -> Process {
    let mut process = Process::spawn(why(kubeconfig, args).args(["--wait", "--exit-code"]));
    eventually("it says that it waits", || {
        assert_eq!(process.exit_status(), None, "{}", process.stdout());
        process.stderr().contains("waiting: ")
    });
    process
}

/// Returns once `why --watch` prints the pods that end. It prints none that ended before it was ready.
fn watch(admin: &Api, kubeconfig: &str) -> Process {
    let process = Process::spawn(&mut why(kubeconfig, "--watch -o json"));
    let mut names = (0..).map(|number| format!("zz-early-{number}"));
    eventually("it prints a pod", || {
        finish(admin, &names.next().unwrap(), &ended(0, 0));
        !process.stdout().is_empty()
    });
    process
}

pub fn owned_by(pod: Pod, owner: &Value) -> Pod {
    let metadata = &owner["metadata"];
    pod.set("/metadata/ownerReferences", json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true}]))
}

#[test]
fn the_recorder_and_why_give_each_played_scenario_its_answer() {
    let rig = Rig::shared();
    let (kubeconfig, recorder, scenarios) =
        (viewer(&rig.cluster), rig.recorder(&[]), endings::for_a_cluster());
    let watch = watch(&rig.cluster.admin, &kubeconfig);
    let played: Vec<_> = thread::scope(|scope| {
        let plays: Vec<_> =
            scenarios.iter().map(|scenario| scope.spawn(|| scenario.play(&rig.cluster.admin))).collect();
        plays.into_iter().map(|play| play.join().unwrap()).collect()
    });
    rig.flush(&recorder);
    let (ended, stuck): (Vec<_>, Vec<_>) = played.iter().partition(|(scenario, _)| scenario.ends());
    for (scenario, _) in stuck {
        scenario.assert_said_in(&ask(&kubeconfig, scenario.name).1);
        assert!(!recorder.process.stdout().contains(scenario.name), "{} has not ended", scenario.name);
    }
    for (scenario, pod) in ended {
        // Events and Jobs have watches of their own, so either answer can still improve after the pod's end.
        let is_told = |spec: &Value| scenario.is_told_by(spec);
        rig.record_of(pod, is_told);
        eventually(&format!("why gives the record of {}", scenario.name), || {
            let lines = json_lines(&ask(&kubeconfig, &format!("{} -o json", scenario.name)).1);
            lines[0]["spec"] == rig.record_of(pod, is_told)["spec"]
        });
        scenario.assert_said_in(&ask(&kubeconfig, scenario.name).1);
        // A watch does not use the records that are written while it runs.
        let latest = || {
            let lines = json_lines(&watch.stdout());
            lines.into_iter().rfind(|line| line["spec"]["pod"]["name"] == scenario.name).unwrap_or_default()
        };
        within(Duration::from_secs(120), || is_told(&latest()["spec"]));
        scenario.assert_told_by(&latest(), "why --watch");
    }
    let wide = run(rig.cluster.kubectl().args([
        "get",
        "podexits",
        "-o",
        "wide",
        "-l",
        "pod-status-guard.io/pod-name=liveness-probe-kills",
    ]));
    let words: Vec<_> = wide.split_whitespace().collect();
    assert!(
        words[9..11] == ["CONTAINER", "DETAIL"] && words.ends_with(&["app", "LivenessProbeFailed"]),
        "{wide}"
    );
}

#[test]
fn kubectl_explain_describes_every_field() {
    fn assert_described(schema: &Value, path: &str) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].as_str().is_some_and(|text| text.ends_with('.')), "{path}.{name}");
            assert_described(field.get("items").unwrap_or(field), &format!("{path}.{name}"));
        }
    }
    let rig = Rig::shared();
    let definition = &rig.cluster.admin.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")[0];
    assert_described(&items(&definition["spec"]["versions"])[0]["schema"]["openAPIV3Schema"], "podexit");
    eventually("kubectl explains a field", || {
        let said = rig
            .cluster
            .kubectl()
            .args(["explain", "podexit.spec.containers.runs.exitCode"])
            .output()
            .unwrap();
        String::from_utf8_lossy(&said.stdout).contains("The code that it exited with.")
    });
}

#[test]
fn a_workload_gets_a_table_of_its_attempts_deleted_ones_too() {
    let rig = Rig::shared();
    let (admin, kubeconfig, recorder) = (&rig.cluster.admin, viewer(&rig.cluster), rig.recorder(&[]));
    let schedule =
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly", "uid": "cron"}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "by-hand", "namespace": "default"}, "spec": {"template": {"spec": never().0["spec"]}}});
    let job = admin.create(&owned_by(Pod(job), &schedule).0);
    finish(admin, "unrelated", &ended(9, 0));
    rig.flush(&recorder);
    let first = finish(admin, "try-1", &owned_by(never().failed().app(exit(137).reason("OOMKilled")), &job));
    admin.delete(&path_of(&first)).ok();
    finish(admin, "try-2", &owned_by(ended(3, 0), &job));
    finish(
        admin,
        "try-3",
        &owned_by(never().app(running().set("/ready", true)).condition("Ready", "True"), &job),
    );
    rig.flush(&recorder);

    let rows_of = |target| {
        let (code, table, warnings) = ask(&kubeconfig, target);
        assert_eq!((code, &*warnings), (0, ""), "{table}");
        table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
    };
    let rows = rows_of("job.batch/by-hand");
    assert!(rows.contains(&"3 pods: 1 Error, 1 OutOfMemory, 1 healthy.".to_owned()), "{rows:?}");
    assert!(rows.contains(&"try-3 Running - - - 0 -".to_owned()), "{rows:?}");
    let is_deleted_attempt = |row: &String| {
        row.starts_with("try-1 Failed OutOfMemory 137 (SIGKILL) app") && row.ends_with("(deleted)")
    };
    assert!(rows.iter().any(is_deleted_attempt), "{rows:?}");
    for target in ["cronjob/nightly", "jobs", "jobs --failed -l job-name=by-hand"] {
        assert!(rows_of(target).iter().any(|row| row.starts_with("by-hand - 3 ")), "{:?}", rows_of(target));
    }
    assert_eq!(json_lines(&ask(&kubeconfig, "cronjob/nightly -o json").1).len(), 3);
    let by_record_label =
        ask(&kubeconfig, "-l pod-status-guard.io/result=Failed,pod-status-guard.io/owner-kind").1;
    assert!(
        by_record_label.contains("\n2 pods") && by_record_label.matches("(deleted)").count() == 1,
        "{by_record_label}"
    );
    assert!(ask(&kubeconfig, "by-hand").2.contains("did you mean `why job/by-hand`?"));
    let dump = rig.cluster.folder().join("dump");
    run(rig.cluster.kubectl().args(["cluster-info", "dump", "--output-directory"]).arg(&dump));
    let (code, from_dump, warnings) = ask(&kubeconfig, &format!("try-2 --exit-code -f {}", dump.display()));
    assert!(code == 3 && warnings.is_empty(), "{from_dump}{warnings}");
    // This API server has no kubelet to ask.
    let (code, with_log, _) = ask(&kubeconfig, "try-2 --tail=5 --exit-code");
    assert!(code == 3 && with_log.contains("Log of app\n  (It cannot be read: "), "{with_log}");
    let query = "pod-status-guard.io/workload-name=nightly,pod-status-guard.io/result=Failed";
    assert_eq!(
        run(rig.cluster.kubectl().args(["get", "podexits", "-o", "name", "-l", query])).lines().count(),
        2
    );
}

#[test]
fn wait_exits_with_the_works_code_also_beside_a_helper() {
    let cluster = ControlPlane::shared_bare();
    let (admin, kubeconfig) = (&cluster.admin, viewer(&cluster));
    let task = |entry| {
        never().annotate("pod-status-guard.io/main-container", "app").app(entry).container("proxy", running())
    };
    for (name, next, code) in [
        ("fails", task(exit(7)), 7),
        ("succeeds", task(exit(0)), 0),
        ("lost", task(placeholder()).failed().container("proxy", placeholder()), 122),
        ("unknown", task(closed()).failed().container("proxy", closed()), 121),
        ("evicted", task(exit(143)).failed().container("proxy", exit(143)).because("Evicted"), 122),
    ] {
        let pod = finish(admin, name, &task(running()));
        assert_eq!(ask(&kubeconfig, &format!("{name} --exit-code")).0, 123);
        let mut waiting = wait(&kubeconfig, name);
        admin.write_status(&pod, &next.0["status"], "").ok();
        assert_eq!(waiting.wait().code(), Some(code), "{}", waiting.stdout());
    }

    let job = admin.create(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job", "namespace": "default"}, "spec": {"template": {"spec": never().0["spec"]}}}));
    // A kubelet reports the exit a moment before the phase.
    finish(admin, "job-1", &owned_by(ended(5, 0).phase("Running"), &job));
    // The Job will try again, so only a timeout ends the wait, however short that is.
    let mut waiting = wait(&kubeconfig, "job/job");
    assert_eq!(ask(&kubeconfig, "job/job --wait --timeout=100ms --exit-code").0, 124);
    let conditions = ["FailureTarget", "Failed"]
        .map(|kind| json!({"type": kind, "status": "True", "reason": "BackoffLimitExceeded"}));
    admin
        .send(
            "PATCH",
            &format!("{}/status", path_of(&job)),
            &json!({"status": {"startTime": job["metadata"]["creationTimestamp"], "conditions": conditions}}),
        )
        .ok();
    assert_eq!(waiting.wait().code(), Some(5));
}

#[test]
fn it_finds_its_cluster_as_kubectl_does_and_each_failure_has_its_own_message() {
    let cluster = ControlPlane::shared_bare();
    let kubeconfig = viewer(&cluster);
    finish(&cluster.admin, "mine", &ended(3, 0));
    let namespace = &cluster.admin.namespace;
    let answer = &format!("Pod {namespace}/mine failed: container app exited with code 3.\n");

    let mut config: Value = std::fs::read_to_string(&kubeconfig).unwrap().parse().unwrap();
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": config["users"][0]["user"]});
    config["users"][0]["user"] = json!({"exec": {"apiVersion": credential["apiVersion"], "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"}});
    config["current-context"] = "another".into();
    let with_plugin = write(cluster.folder(), "with-plugin", config.to_string());
    assert!(
        ask("/nonexistent", &format!("mine --kubeconfig {with_plugin} --context test")).1.starts_with(answer)
    );
    // The second is the link that krew makes.
    for (link, plugin) in [("kubectl-why", "why"), ("kubectl-why_ended", "why-ended")] {
        std::os::unix::fs::symlink(BINARY, cluster.folder().join(link)).unwrap();
        let said = |argument| run(cluster.kubectl().env("PATH", cluster.folder()).args([plugin, argument]));
        assert!(said("pod/mine").starts_with(answer));
        assert!(said("--help").contains(&format!("Usage: kubectl {plugin} [")));
    }

    let closed = std::fs::read_to_string(&kubeconfig)
        .unwrap()
        .replace(&cluster.admin.url, &format!("https://127.0.0.1:{}", support::process::free_port()));
    for (kubeconfig, args, message) in [
        (
            &*kubeconfig,
            "gone",
            &*format!("there is no pod named gone in namespace {namespace}; only the recorder"),
        ),
        (&kubeconfig, "gone --wait", "there is no pod named gone"),
        (&kubeconfig, "mine -n kube-system", "you may not list pods"),
        (&kubeconfig, "-l a=(", "bad selector"),
        (&cluster.kubeconfig("stale", "default"), "mine", "does not accept your credentials"),
        (&write(cluster.folder(), "closed", closed), "mine", "cannot reach the API server"),
        ("/nonexistent", "mine", "cannot find a cluster"),
    ] {
        let (code, _, error) = ask(kubeconfig, args);
        assert!(code == 1 && error.contains(message), "{args}: {error}");
        assert_eq!(ask(kubeconfig, &format!("{args} --exit-code")).0, 125);
    }
}

#[test]
fn a_pod_that_cannot_be_read_leaves_no_exit_code() {
    let cluster = ControlPlane::shared_bare();
    let kubeconfig = viewer(&cluster);
    finish(&cluster.admin, "fine", &ended(0, 0));
    assert_eq!(ask(&kubeconfig, "--exit-code").0, 0);
    // The API server takes a longer list than `why` does.
    let conditions: Vec<_> =
        (0..5001).map(|number| json!({"type": format!("c{number}"), "status": "True"})).collect();
    finish(&cluster.admin, "odd", &ended(3, 0).set("/status/conditions", conditions));
    let (code, _, warnings) = ask(&kubeconfig, "--exit-code");
    assert!(code == 125 && warnings.contains("pods/odd cannot be read"), "{code} {warnings}");
}

#[test]
fn the_documented_jq_turns_an_answer_into_a_ci_annotation() {
    let docs = include_str!("../../docs/scripts.md");
    let script =
        docs.split("```sh\n").find(|block| block.contains("::error")).unwrap().split("```").next().unwrap();
    let message = "50% of the disk\nis gone";
    let pod = never().failed().because("Evicted").set("/status/message", message).app(exit(137));
    let folder = tempfile::tempdir().unwrap();
    let file = support::pki::write(folder.path(), "pod.json", pod.0.to_string());
    let question = script.split_once(" why ").unwrap().1.split_once(" -o answer").unwrap().0;
    let script = script.replace("pod-status-guard", BINARY).replace(question, &format!("-f {file}"));
    let jq = support::process::tool("jq", "jq");
    let printed = support::process::run(
        support::process::isolated("sh").args(["-c", &script.replace("jq ", &format!("{} ", jq.display()))]),
    );
    assert!(printed.starts_with("::error title=Interrupted::Pod default/story was interrupted"), "{printed}");
    assert!(printed.contains("50%25 of the disk") && printed.lines().count() == 1, "{printed}");
}
