//! Only the API server's reviews are reported, and the guard's token reaches only what it needs.

use serde_json::{Value, json};
use support::{
    api::Api,
    control_plane::ControlPlane,
    eventually,
    guard::Guard,
    manifests::{self, MUTATING, NAME, VALIDATING, decode},
    process::free_port,
    review::review,
    story::*,
};

use crate::{failed_pod, failing_closed, for_managed_tls, installed, revert};

const SECRET: &str = "/api/v1/namespaces/pod-status-guard/secrets/pod-status-guard-ca";

/// The guard as `install.yaml` runs it, called by URL.
fn start(args: &[&str]) -> (ControlPlane, Guard) {
    let cluster = ControlPlane::start();
    let serve = installed(&cluster);
    let mut guard =
        Guard::spawn(serve().args(["--tls-secret=pod-status-guard-ca", "--events"]).args(args), "");
    guard.wait_until_ready();
    for registration in for_managed_tls(&guard.address) {
        cluster.admin.create(&registration);
    }
    cluster.wait_until_calls(true, true);
    guard.trust(&decode(&cluster.admin.get(SECRET).ok()["data"]["ca.crt"]));
    (cluster, guard)
}

fn url(cluster: &ControlPlane) -> String {
    cluster.admin.get(MUTATING).ok()["webhooks"][0]["clientConfig"]["url"].as_str().unwrap().to_owned()
}

#[test]
fn a_made_up_review_is_answered_but_causes_no_report_and_hides_none() {
    let (cluster, guard) = start(&[]);
    let pod = failed_pod(&cluster);
    let forged = review(&Pod(pod.clone()), &Pod(pod.clone()).phase("Running"));
    let guess = format!("mutate/{}", "0".repeat(32));
    for route in ["mutate", &guess] {
        assert_eq!(guard.ask(route, &forged).rules("repaired"), ["phase-reverted"]);
    }
    assert!(!guard.ask("validate", &forged).allowed());
    assert_eq!(guard.metric("reviews_total", &["unknown_caller"]), 3.0);
    assert_eq!(guard.post("", "application/json", forged.to_string().as_bytes()).0, 404);
    assert_eq!(guard.metric("findings_total", &[]), 0.0);

    assert_eq!(revert(&cluster, &pod, "").ok()["status"]["phase"], "Failed");
    let events = || cluster.admin.list("/api/v1/events?fieldSelector=involvedObject.kind=Pod");
    eventually("the real repair has its Event", || !events().is_empty());
    eventually("and its line", || !guard.logged("finding").is_empty());
    assert_eq!([events().len(), guard.logged("finding").len()], [1, 1]);
    assert_eq!(events()[0]["reason"], "StatusRepaired");
    assert!(guard.metric("findings_total", &["phase-reverted", "repaired"]) >= 1.0);
    let secret = url(&cluster).rsplit('/').next().unwrap().to_owned();
    assert!(secret.len() == 32 && !guard.process.stderr().contains(&secret), "{secret}");
}

#[test]
fn a_new_ca_brings_a_new_secret_and_the_old_one_is_no_longer_believed() {
    let (cluster, mut guard) = start(&["--ca-lifetime=2m"]);
    let old = url(&cluster);
    cluster.admin.delete(SECRET).ok();
    let pod = failed_pod(&cluster);
    eventually("the path has changed", || {
        assert_eq!(revert(&cluster, &pod, "").ok()["status"]["phase"], "Failed");
        url(&cluster) != old
    });
    guard.trust(&decode(&cluster.admin.get(MUTATING).ok()["webhooks"][0]["clientConfig"]["caBundle"]));
    assert_eq!(guard.metric("reviews_total", &["unknown_caller"]), 0.0, "a real review went unreported");
    let old_route = old.splitn(4, '/').last().unwrap();
    eventually("the old path is a stranger's", || {
        guard.ask(old_route, review(&never(), &never()));
        guard.metric("reviews_total", &["unknown_caller"]) > 0.0
    });
}

#[test]
fn the_path_comes_in_one_patch_with_the_ca_and_an_operators_own_path_stays() {
    let cluster = ControlPlane::start();
    let serve = installed(&cluster);
    let address = format!("127.0.0.1:{}", free_port());
    cluster.admin.create(&failing_closed(&address, "")[0]);
    cluster.admin.create(&for_managed_tls(&address)[1]);
    let guard = Guard::spawn(serve().arg("--tls-secret=pod-status-guard-ca"), "");
    guard.wait_until_ready();

    assert_eq!(url(&cluster), format!("https://{address}/mutate"));
    let validating = cluster.admin.get(VALIDATING).ok();
    let config = &validating["webhooks"][0]["clientConfig"];
    assert_eq!(validating["metadata"]["generation"], 2, "it took one patch");
    assert!(config["url"].as_str().unwrap().contains("/validate/"), "{config}");
    assert!(decode(&config["caBundle"]).contains("BEGIN CERTIFICATE"));
}

#[test]
fn a_missing_registration_is_logged_and_shows_in_a_gauge() {
    let (cluster, guard) = start(&[]);
    let registered = || ["mutate", "validate"].map(|webhook| guard.metric("registered", &[webhook]));
    eventually("both are there", || registered() == [1.0, 1.0]);
    let warnings = || guard.logged("the registration is missing, so no write comes here").len();
    let before = warnings();
    cluster.admin.delete(MUTATING).ok();
    eventually("one is gone", || registered() == [0.0, 1.0] && warnings() == before + 1);
}

#[test]
fn the_guards_token_changes_only_its_own_fields_and_its_own_secret() {
    let cluster = ControlPlane::start();
    manifests::install_yaml().iter().for_each(|object| drop(cluster.admin.create(object)));
    let path = format!("/api/v1/namespaces/{NAME}/serviceaccounts/{NAME}/token");
    let token = cluster.admin.send("POST", &path, &json!({"spec": {}})).ok();
    let guard = Api { token: token["status"]["token"].as_str().unwrap().to_owned(), ..cluster.admin.clone() };
    let patch = |path: &str, operation: &str, field: &str, value: Value| {
        let patch = json!([{"op": operation, "path": field, "value": value}]);
        guard.try_send("PATCH", &format!("{path}?dryRun=All"), "application/json-patch+json", &patch).unwrap()
    };
    let secrets =
        json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]}]);
    eventually("the policy takes effect", || {
        patch(MUTATING, "add", "/webhooks/0/rules", secrets.clone())
            .body
            .to_string()
            .contains("may change only")
    });
    for (path, route) in [(MUTATING, "mutate"), (VALIDATING, "validate")] {
        let hook = cluster.admin.get(path).ok()["webhooks"][0].take();
        let another = Pod(hook).set("/name", "another.example.com").0;
        for (operation, field, value) in [
            ("add", "/webhooks/0/rules", secrets.clone()),
            ("add", "/webhooks/0/failurePolicy", json!("Fail")),
            (
                "add",
                "/webhooks/0/clientConfig",
                json!({"url": format!("https://elsewhere.invalid/{route}/ab")}),
            ),
            ("add", "/webhooks/0/clientConfig/service/name", json!("another")),
            ("add", "/webhooks/0/clientConfig/service/path", json!(format!("/{route}"))),
            ("add", "/webhooks/-", another.clone()),
            ("add", "/webhooks/0", another.clone()),
            ("replace", "/webhooks/0", another),
            ("remove", "/webhooks/0/matchConditions", Value::Null),
            ("remove", "/webhooks", Value::Null),
            ("remove", "/metadata/annotations", Value::Null),
            ("add", "/metadata/finalizers", json!(["example.com/stay"])),
        ] {
            let reply = patch(path, operation, field, value);
            assert!(reply.body.to_string().contains("pod-status-guard-webhook"), "{field}: {reply:?}");
        }
        patch(path, "add", "/webhooks/0/clientConfig/caBundle", json!("UEVN")).ok();
        patch(path, "add", "/webhooks/0/clientConfig/service/path", json!(format!("/{route}/ab12"))).ok();
    }

    let create = |name: &str, kind: &str| {
        let metadata =
            json!({"name": name, "annotations": {"kubernetes.io/service-account.name": "witness"}});
        let secret = json!({"metadata": metadata, "type": kind});
        guard.send("POST", &format!("/api/v1/namespaces/{NAME}/secrets?dryRun=All"), &secret).code
    };
    assert_eq!(create("pod-status-guard-ca", "kubernetes.io/service-account-token"), 403);
    assert_eq!(create("another", "Opaque"), 403);
    assert_eq!(create("pod-status-guard-ca", "Opaque"), 201);
}
