//! What an install does with no value set, and the documented ways to change or undo it.

use std::process::Output;

use serde_json::{Value, json};
use support::{
    control_plane::{ControlPlane, Options},
    eventually,
    guard::{Guard, json_lines},
    items,
    manifests::{self, NAME, render},
    pki::write,
    process::{isolated, run},
    repository,
    story::*,
};

use crate::BINARY;

fn kinds(objects: &[Value], kind: &str) -> Vec<String> {
    let of_kind = objects.iter().filter(|object| object["kind"] == kind);
    of_kind.map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

fn backstop_denies(cluster: &ControlPlane) -> bool {
    let pod = cluster.admin.stage(&never().failed());
    let reply = cluster.node.write_status(&pod, &json!({"phase": "Running"}), "?dryRun=All");
    assert!(reply.is_ok() || reply.body.to_string().contains("backstop"), "{reply:?}");
    !reply.is_ok()
}

pub fn doctor(cluster: &ControlPlane, args: &[&str]) -> (bool, String) {
    let kubeconfig = cluster.kubeconfig("admin", "default");
    let Output { status, stdout, stderr } = isolated(BINARY)
        .args(["doctor", "--kubeconfig", &kubeconfig, "--context=test"])
        .args(args)
        .output()
        .unwrap();
    (status.success(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

/// The commands in the first block after a heading of the docs.
fn documented(file: &str, heading: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join(file)).unwrap();
    let block = text.split_once(heading).unwrap().1.split("```").nth(1).unwrap();
    block.lines().skip(1).map(str::to_owned).collect()
}

#[test]
fn the_backstop_is_there_wherever_a_guard_can_repair_what_it_holds() {
    let has_backstop = |args: &[&str]| {
        kinds(&render(args), "ValidatingAdmissionPolicyBinding").contains(&format!("{NAME}-backstop"))
    };
    assert!(has_backstop(&["--kube-version=1.30.0"]));
    for args in [
        "--kube-version=1.29.9",
        "--set=backstop.enabled=false",
        "--set=webhooks.mutating=false",
        "--set=webhooks.mutating=false,webhooks.validating=false,recorder.enabled=true",
        "--set=webhooks.mutating=false,webhooks.validating=false,witness.enabled=true",
    ] {
        assert!(!has_backstop(&[args]), "{args}");
    }
}

#[test]
fn auditing_never_denies_however_it_is_asked_for() {
    let cluster = ControlPlane::start();
    let apply = |values: &str| {
        let mut policies = render(&[values]);
        policies.retain(|object| object["kind"].as_str().unwrap().starts_with("ValidatingAdmissionPolicy"));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": policies}).to_string();
        run(cluster.kubectl().args(["apply", "-f", &write(cluster.folder(), "policies.json", list)]));
    };
    for values in [
        "--set=mode=audit",
        "--set=rules.all=audit",
        "--set=extraArgs={--rule=all=audit}",
        r#"--set-json=extraArgs=["--rule", "exit-dropped=enforce,phase-reverted=off"]"#,
        "--set=extraArgs={--enforce-namespace=batch}",
        "--set=extraArgs={--exempt-user,system:node:n1}",
    ] {
        apply("--set=mode=repair");
        eventually("it denies", || backstop_denies(&cluster));
        apply(values);
        eventually(values, || !backstop_denies(&cluster));
    }
}

#[test]
fn the_documented_switch_off_works_under_any_name_and_doctor_sees_what_is_left() {
    let cluster = ControlPlane::start();
    let install = ["install", "mine", "manifests/chart", "--create-namespace"];
    run(cluster
        .helm()
        .args(install)
        .arg("--set=nameOverride=keeper,recorder.enabled=true,witness.enabled=true"));
    eventually("it denies", || backstop_denies(&cluster));
    let [backstop, registrations] = &documented("docs/operations.md", "## In an emergency")[..] else {
        panic!()
    };
    let kubectl = |line: &str| run(cluster.kubectl().args(line.split(' ').skip(1)));

    kubectl("kubectl delete mutatingwebhookconfiguration mine-keeper");
    let (is_healthy, said) = doctor(&cluster, &[]);
    assert!(
        !is_healthy && said.contains("FAIL  the guard mine-keeper is deployed, but its /mutate has no"),
        "{said}"
    );
    assert!(said.contains("FAIL  the backstop mine-keeper-backstop still denies"), "{said}");

    assert!(kubectl(backstop).contains("deleted") && kubectl(registrations).contains("deleted"));
    eventually("nothing denies", || !backstop_denies(&cluster));
    let left = kubectl("kubectl get validatingadmissionpolicybindings -o name");
    assert!(left.contains("mine-keeper-webhook") && left.contains("mine-keeper-witness"), "{left}");
    let failures = json_lines(&doctor(&cluster, &["-o", "json"]).1);
    let missing =
        failures.iter().filter(|check| check["message"].as_str().unwrap().contains("has no registration"));
    assert_eq!(missing.map(|check| &check["result"]).collect::<Vec<_>>(), ["fail", "fail"]);

    run(cluster.helm().args(["upgrade", "mine", "manifests/chart", "--reset-then-reuse-values"]));
    eventually("it denies again", || backstop_denies(&cluster));
    run(cluster.helm().args(["uninstall", "mine"]));
    eventually("nothing denies", || !backstop_denies(&cluster));
}

#[test]
fn doctor_says_what_is_enforced_and_where_the_backstop_disagrees() {
    let cluster = ControlPlane::start();
    cluster.install_for(&manifests::install_yaml(), NAME);
    eventually("it denies", || backstop_denies(&cluster));
    for (args, is_healthy, words) in [
        ("--mode=repair", true, "ok    the backstop pod-status-guard-backstop holds writes"),
        ("--mode=reject", true, "ok    Failed -> Running on the canary was denied by the backstop"),
        ("--rule=exit-closed=off", true, "note  the guard does not enforce exit-closed"),
        ("--rule=all=audit,phase-reverted=enforce", true, "note  the guard enforces only phase-reverted"),
        ("--enforce-namespace=default", true, "note  the guard audits every namespace but default"),
        ("--rule=all=audit", false, "the mode in default is audit"),
        ("--rule=phase-reverted=audit", false, "by the backstop, though the guard only audits it"),
    ] {
        let guard = Guard::start(BINARY, &[args]);
        cluster.guard_with(&guard);
        let (passed, said) = doctor(&cluster, &[]);
        assert!(passed == is_healthy && said.contains(words), "{args}: {said}");
    }
}

#[test]
fn the_staged_rollout_ends_with_everything_enforced() {
    let cluster = ControlPlane::start();
    let args = || {
        let deployment =
            cluster.admin.get("/apis/apps/v1/namespaces/pod-status-guard/deployments/pod-status-guard");
        deployment.ok()["spec"]["template"]["spec"]["containers"][0]["args"].to_string()
    };
    run(cluster.helm().args(["install", NAME, "manifests/chart", "--create-namespace", "--set=mode=audit"]));
    let steps = documented("docs/install.md", "## Starting in audit mode").join("\n").replace("\\\n", "");
    let steps: Vec<_> = steps.lines().filter(|line| line.starts_with("helm")).collect();
    for (step, limits) in steps.iter().zip([Some("--enforce-namespace=batch"), None]) {
        run(cluster.helm().args(step.split_whitespace().skip(1).map(|word| word.trim_matches('\''))));
        assert!(args().contains("--mode=repair"), "{step}");
        assert_eq!(args().contains("--enforce-namespace"), limits.is_some_and(|flag| args().contains(flag)));
    }
    assert_eq!(steps.len(), 2);
    eventually("it denies in every namespace", || backstop_denies(&cluster));
}

#[test]
fn each_released_value_is_still_understood() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["values.yaml", "values-0.2.0.yaml", "values-0.3.0.yaml", "values-0.4.0.yaml"] {
        let released = std::fs::read_to_string(repository().join("tests/data/released").join(file)).unwrap();
        // The changelog has this step.
        let upgraded = released.replace("valuesVersion: 2\n", "");
        let values = format!("--values={}", write(folder.path(), file, upgraded));
        assert_eq!(kinds(&render(&[&values, "--set=recorder.enabled=true"]), "Deployment").len(), 2);
    }
}

#[test]
fn kustomize_can_move_the_guard_audit_and_add_the_recorder() {
    let cluster = ControlPlane::with(Options { version: "1.30.3", ..Options::default() });
    run(std::process::Command::new("cp").arg("-r").arg(repository().join("manifests")).arg(cluster.folder()));
    let overlay = |components: &[&str]| {
        let components: Vec<_> =
            components.iter().map(|name| format!("../manifests/components/{name}")).collect();
        let file = json!({"namespace": "moved", "resources": ["../manifests"], "components": components});
        write(&cluster.folder().join("overlay"), "kustomization.yaml", file.to_string());
        cluster.folder().join("overlay")
    };
    run(cluster.kubectl().args(["apply", "-k"]).arg(overlay(&[])));
    eventually("it denies", || backstop_denies(&cluster));
    let own = cluster
        .admin
        .stage(&never().failed().set("/metadata/namespace", "moved").set("/spec", restricted_spec()));
    assert!(cluster.node.write_status(&own, &json!({"phase": "Running"}), "").is_ok());
    let as_guard = ["--as=system:serviceaccount:moved:pod-status-guard", "--namespace=moved"];
    let refused =
        cluster.kubectl().args(as_guard).args(["create", "secret", "generic", "other"]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("only its own CA Secret"), "{refused:?}");
    let patch = r#"--patch=[{"op": "add", "path": "/webhooks/0/failurePolicy", "value": "Fail"}]"#;
    let patch = ["patch", "mutatingwebhookconfiguration", NAME, "--type=json", patch];
    let refused = cluster.kubectl().args(as_guard).args(patch).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("may change only"), "{refused:?}");

    run(cluster.kubectl().args(["apply", "-k"]).arg(overlay(&["audit", "recorder"])));
    eventually("nothing denies", || !backstop_denies(&cluster));
    let deployments = cluster.admin.list("/apis/apps/v1/namespaces/moved/deployments");
    assert!(deployments.len() == 2 && deployments[0].to_string().contains("--mode=audit"));
    let bindings = cluster.admin.list("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings");
    let ours =
        bindings.iter().filter(|binding| binding["metadata"]["name"].as_str().unwrap().starts_with(NAME));
    assert_eq!(
        ours.map(|binding| &binding["subjects"][0]["namespace"]).collect::<Vec<_>>(),
        ["moved", "moved"]
    );

    let old = run(cluster.kubectl().arg("kustomize").arg(overlay(&["before-1.30", "audit"])));
    assert!(old.contains("kind: Deployment") && !old.contains("kind: ValidatingAdmissionPolicy"));
}

/// A pod that the guard's namespace admits.
fn restricted_spec() -> Value {
    let security = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    json!({
        "nodeName": "n1",
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "app", "image": "app:1", "securityContext": security}],
    })
}

#[test]
fn each_part_takes_the_usual_settings() {
    let part = |name: &str| {
        json!({
            "podLabels": {"part": name},
            "serviceAccount": {"annotations": {"part": name}},
            "extraEnv": [{"name": "PART", "value": name}],
            "nodeSelector": {"pool": name},
            "tolerations": [{"key": name, "operator": "Exists"}],
            "priorityClassName": name,
            "podSecurityContext": {"fsGroup": 7},
            "securityContext": {"runAsGroup": 8},
        })
    };
    let values = Pod(part("guard"))
        .set("/fullnameOverride", "x")
        .set("/commonLabels", json!({"team": "a", "app.kubernetes.io/name": "other"}))
        .set("/podDisruptionBudget", json!({"minAvailable": "50%"}))
        .set(
            "/recorder",
            Pod(part("recorder"))
                .set("/enabled", true)
                .set("/podDisruptionBudget", json!({"enabled": true}))
                .0,
        )
        .set("/witness", Pod(part("witness")).set("/enabled", true).0)
        .set("/createNamespace", true);
    let cluster = ControlPlane::start();
    let objects = render(&["--values", &write(cluster.folder(), "values.json", values.0.to_string())]);
    let stored: Vec<_> = objects.iter().map(|object| cluster.admin.create(object)).collect();
    assert!(stored.iter().all(|object| object["metadata"]["labels"]["team"] == "a"));
    let find = |kind: &str, name: &str| {
        stored.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    };
    for (kind, name, part) in [
        ("Deployment", "x", "guard"),
        ("Deployment", "x-recorder", "recorder"),
        ("DaemonSet", "x-witness", "witness"),
    ] {
        let template = &find(kind, name)["spec"]["template"];
        let labels = &template["metadata"]["labels"];
        let pod = &template["spec"];
        let container = &pod["containers"][0];
        assert_eq!([&labels["team"], &labels["app.kubernetes.io/name"]], ["a", NAME]);
        let own = [
            &labels["part"],
            &find("ServiceAccount", name)["metadata"]["annotations"]["part"],
            &items(&container["env"]).last().unwrap()["value"],
            &pod["nodeSelector"]["pool"],
            &pod["tolerations"][0]["key"],
            &pod["priorityClassName"],
        ];
        assert_eq!(own, [part; 6]);
        assert_eq!([&pod["securityContext"]["fsGroup"], &container["securityContext"]["runAsGroup"]], [7, 8]);
    }
    assert_eq!(find("PodDisruptionBudget", "x")["spec"]["minAvailable"], "50%");
    assert_eq!(find("PodDisruptionBudget", "x-recorder")["spec"]["maxUnavailable"], 1);
}
