use std::process::Command;

use serde_json::{Value, json};
use support::{
    control_plane::{ControlPlane, LATEST, Options},
    guard::{Guard, serve},
    items,
    manifests::{self, MUTATING, NAME, VALIDATING, render},
    process::{isolated, run},
    repository,
    review::review,
    story::never,
};

use crate::BINARY;

fn cluster(version: &'static str) -> ControlPlane {
    if version == LATEST {
        ControlPlane::start()
    } else {
        ControlPlane::with(Options { version, ..Options::default() })
    }
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn pod_spec(objects: &[Value]) -> &Value {
    &of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]
}

#[test]
fn the_generated_manifests_have_not_drifted() {
    let file = |path: &str| std::fs::read_to_string(repository().join(path)).unwrap();
    manifests::helm();
    let folder = tempfile::tempdir().unwrap();
    run(Command::new(repository().join("scripts/render-manifests")).arg(folder.path()));
    for name in ["install", "install-before-1.30", "backstop", "witness", "components/recorder/recorder"] {
        let rendered = std::fs::read_to_string(folder.path().join(format!("{name}.yaml"))).unwrap();
        assert!(rendered == file(&format!("manifests/{name}.yaml")), "run scripts/render-manifests");
    }
    let rendered = file("manifests/install.yaml");
    assert!(!["caBundle:", "path: /mutate", "runAsUser:"].iter().any(|field| rendered.contains(field)));
    assert!(!file("manifests/install-before-1.30.yaml").contains("AdmissionPolicy"));
    let crd = run(isolated(BINARY).args(["record", "--print-crd"]));
    assert!(crd == file("manifests/chart/files/podexits.yaml"), "replace it with `record --print-crd`");
    assert!(rendered.contains(concat!("image: \"pod-status-guard:", env!("CARGO_PKG_VERSION"))));
}

#[test]
fn install_yaml_applies_cleanly_and_its_pod_is_restricted() {
    for version in ["1.30.3", "1.34.3"] {
        let cluster = cluster(version);
        for source in [
            ["-f", "manifests/install.yaml"],
            ["-k", "manifests"],
            ["-f", "manifests/backstop.yaml"],
            ["-f", "manifests/witness.yaml"],
        ] {
            let output = cluster
                .kubectl()
                .current_dir(repository())
                .args(["apply", "--warnings-as-errors"])
                .args(source)
                .output()
                .unwrap();
            assert!(output.status.success() && output.stderr.is_empty(), "{version}: {output:?}");
        }
        let spec = pod_spec(&manifests::install_yaml()).clone();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "guard", "namespace": NAME}, "spec": spec});
        cluster.admin.create(&pod);
        let privileged =
            support::story::Pod(pod).set("/spec/hostPID", true).set("/metadata/name", "privileged");
        assert_eq!(
            cluster.admin.send("POST", &support::api::collection(&privileged.0), &privileged.0).code,
            403
        );
    }
}

#[test]
fn the_chart_installs_upgrades_and_uninstalls() {
    for (version, has_conditions) in [("1.22.4", false), ("1.34.3", true)] {
        let cluster = cluster(version);
        let hook = || cluster.admin.get(MUTATING).ok()["webhooks"][0].take();
        let notes = run(cluster.helm().args(["install", NAME, "manifests/chart", "--create-namespace"]));
        assert_eq!(
            notes.contains("The backstop is left out, because it needs Kubernetes 1.30"),
            !has_conditions
        );
        assert_eq!(hook()["matchConditions"].is_array(), has_conditions, "{version}");

        let token = cluster.admin.send(
            "POST",
            "/api/v1/namespaces/pod-status-guard/serviceaccounts/pod-status-guard/token",
            &json!({"spec": {}}),
        );
        let kubeconfig = cluster.kubeconfig(token.ok()["status"]["token"].as_str().unwrap(), NAME);
        let guard = Guard::spawn(
            serve(BINARY).env("KUBECONFIG", kubeconfig).arg("--tls-secret=pod-status-guard-ca"),
            "",
        );
        guard.wait_until_ready();
        drop(guard);
        let bundle = hook()["clientConfig"]["caBundle"].take();
        assert!(manifests::decode(&bundle).contains("BEGIN CERTIFICATE"));

        let everything = "--set=recorder.enabled=true,networkPolicy.enabled=true,networkPolicy.webhookFrom[0].ipBlock.cidr=192.0.2.0/28,monitoring.dashboard=true,tls.clientCAConfigMap=clients";
        run(cluster.helm().args([
            "upgrade",
            NAME,
            "manifests/chart",
            "--values=manifests/chart/values-strict.yaml",
            everything,
        ]));
        assert_eq!(
            (&hook()["failurePolicy"], &hook()["clientConfig"]["caBundle"]),
            (&json!("Fail"), &bundle),
            "{version}"
        );
        assert_eq!(hook()["objectSelector"], json!({}));

        run(cluster.helm().args(["uninstall", NAME]));
        assert_eq!([MUTATING, VALIDATING].map(|path| cluster.admin.get(path).code), [404, 404], "{version}");
        assert!(
            cluster
                .admin
                .get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/podexits.pod-status-guard.io")
                .is_ok()
        );
    }
}

#[test]
fn the_account_has_no_rights_beyond_its_own_objects() {
    let cluster = ControlPlane::start();
    let kubeconfig = cluster.install_for(&manifests::install_yaml(), NAME);
    let may = |request: &str| {
        let mut kubectl = cluster.kubectl();
        kubectl
            .env("KUBECONFIG", &kubeconfig)
            .args(["auth", "can-i"])
            .args(request.split(' '))
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(
        may("get secret/pod-status-guard-ca") && may("patch mutatingwebhookconfiguration/pod-status-guard")
    );
    for request in [
        "get secret/other",
        "list secrets",
        "create secrets --namespace=default",
        "patch mutatingwebhookconfiguration/other",
        "create validatingwebhookconfigurations",
        "get pods",
    ] {
        assert!(!may(request), "{request}");
    }
}

#[test]
fn the_binary_accepts_the_arguments_that_the_values_render() {
    let objects = render(&[
        "--set=mode=reject,events=false,podOptOut=false,rules.all=audit,rules.phase-reverted=enforce,rules.exit-closed=false",
        "--set=enforceNamespaces={default},exemptUsers={someone},tls.source=cert-manager",
    ]);
    let args = items(&pod_spec(&objects)["containers"][0]["args"]).iter().map(|arg| arg.as_str().unwrap());
    let args: Vec<_> =
        args.skip(1).filter(|arg| !arg.contains("listen=") && !arg.starts_with("--tls-")).collect();
    let stored =
        never().failed().condition("DisruptionTarget", "True").label("pod-status-guard.io/ignore", "true");
    let answer = Guard::start(BINARY, &args).ask("mutate", review(&stored, &never()));
    assert_eq!(
        (answer.rules("deferred"), answer.rules("audited")),
        (vec!["phase-reverted"], vec!["disruption-dropped"])
    );
}

#[test]
fn cert_manager_and_an_own_secret_need_no_rights_to_secrets_or_registrations() {
    let objects = render(&["--set=tls.source=cert-manager"]);
    let (certificates, issuers) = (of_kind(&objects, "Certificate"), of_kind(&objects, "Issuer"));
    let serving = certificates.iter().find(|certificate| certificate["metadata"]["name"] == NAME).unwrap();
    assert_eq!(serving["spec"]["dnsNames"], json!(["pod-status-guard.pod-status-guard.svc"]));
    assert_eq!(serving["spec"]["secretName"], pod_spec(&objects)["volumes"][0]["secret"]["secretName"]);
    for certificate in &certificates {
        assert!(
            issuers
                .iter()
                .any(|issuer| issuer["metadata"]["name"] == certificate["spec"]["issuerRef"]["name"])
        );
    }
    for registration in objects.iter().filter(|object| manifests::is_registration(object)) {
        assert_eq!(
            registration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
            "pod-status-guard/pod-status-guard"
        );
    }
    assert!(of_kind(&objects, "Role").is_empty() && of_kind(&objects, "ClusterRole").is_empty());
    assert!(!pod_spec(&objects).to_string().contains("--events"), "anyone could cause them");
    for choice in ["--set=eventsFromAnyCaller=true", "--set=tls.clientCAConfigMap=clients"] {
        let objects = render(&["--set=tls.source=cert-manager", choice]);
        assert!(pod_spec(&objects).to_string().contains("--events"));
        assert_eq!(
            of_kind(&objects, "ClusterRole")[0]["rules"],
            json!([{"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}])
        );
    }
    assert!(
        of_kind(&render(&["--set=tls.source=cert-manager,tls.issuerRef.name=mine"]), "Issuer").is_empty()
    );

    let objects = render(&["--set=tls.source=secret,tls.secretName=mine,tls.caBundle=PEM,events=false"]);
    assert_eq!(pod_spec(&objects)["volumes"][0]["secret"]["secretName"], "mine");
    assert_eq!(
        of_kind(&objects, "MutatingWebhookConfiguration")[0]["webhooks"][0]["clientConfig"]["caBundle"],
        manifests::encode("PEM")
    );
    assert!(of_kind(&objects, "Role").is_empty() && of_kind(&objects, "ClusterRole").is_empty());
}

#[test]
fn either_webhook_can_stand_alone_and_selectors_add_to_the_exclusions() {
    let hooks = |values: &str| -> Vec<Value> {
        let objects =
            render(&["--kube-version=1.34.3", values]).into_iter().filter(manifests::is_registration);
        objects.map(|mut registration| registration["webhooks"][0].take()).collect()
    };
    let [mutating] = &hooks("--set=webhooks.validating=false,namespaceSelector.matchLabels.team=a")[..]
    else {
        panic!()
    };
    let [validating] = &hooks("--set=webhooks.mutating=false")[..] else { panic!() };
    assert_eq!(validating["matchConditions"], mutating["matchConditions"]);
    assert_eq!(mutating["namespaceSelector"]["matchLabels"], json!({"team": "a"}));
    assert_eq!(mutating["namespaceSelector"]["matchExpressions"][0]["values"], json!([NAME, "kube-system"]));

    let on_host = render(&[
        "--set=hostNetwork=true,ports.webhook=10260,tolerations[0].operator=Exists,imagePullSecrets[0].name=pull",
    ]);
    let spec = pod_spec(&on_host);
    assert_eq!(
        json!([spec["hostNetwork"], spec["containers"][0]["ports"][0]["containerPort"]]),
        json!([true, 10260])
    );
    assert_eq!(
        json!([spec["tolerations"], spec["imagePullSecrets"]]),
        json!([[{"operator": "Exists"}], [{"name": "pull"}]])
    );
}

#[test]
fn wrong_values_are_refused_by_name() {
    for (value, cause) in [
        ("mode=fix", "mode"),
        ("replica=3", "replica"),
        ("rules.phase=off", "phase"),
        ("tls.source=secret", "tls.source secret needs"),
        ("mode=reject,webhooks.validating=false", "needs webhooks.validating"),
        ("networkPolicy.enabled=true", "set networkPolicy.webhookFrom"),
        ("witness.enabled=true", "set witness.acceptUnconfined=true"),
        ("extraEnv[0].name=POD_STATUS_GUARD_RULE", "use the values mode, rules"),
    ] {
        let output = manifests::helm_template(&["--kube-version=1.29.0", "--set", value]).output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}

/// Helm 4 applies on the server, where the guard has come to own `caBundle`.
#[test]
fn a_change_from_managed_certificates_to_a_secret_needs_force_conflicts() {
    let cluster = ControlPlane::start();
    run(cluster.helm().args(["install", NAME, "manifests/chart", "--create-namespace"]));
    let mut serve = serve(BINARY);
    Guard::spawn(
        serve.env("KUBECONFIG", cluster.kubeconfig("admin", NAME)).arg("--tls-secret=pod-status-guard-ca"),
        "",
    )
    .wait_until_ready();
    let upgrade =
        ["upgrade", NAME, "manifests/chart", "--set=tls.source=secret,tls.secretName=mine,tls.caBundle=PEM"];
    let refused = cluster.helm().args(upgrade).output().unwrap();
    assert!(
        !refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("caBundle"),
        "{refused:?}"
    );
    run(cluster.helm().args(upgrade).arg("--force-conflicts"));
    for path in [MUTATING, VALIDATING] {
        assert_eq!(
            manifests::decode(&cluster.admin.get(path).ok()["webhooks"][0]["clientConfig"]["caBundle"]),
            "PEM"
        );
    }
}
