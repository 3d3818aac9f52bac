//! `--tls-secret`.

use std::{
    collections::HashSet,
    io::copy,
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use serde_json::{Value, json};
use support::{
    control_plane::ControlPlane,
    eventually,
    guard::Guard,
    manifests::{MUTATING, VALIDATING, decode, encode},
    pki::Ca,
};

use crate::{failed_pod, for_managed_tls, installed, revert};

const SECRET: &str = "/api/v1/namespaces/pod-status-guard/secrets/pod-status-guard-ca";

struct Install {
    replicas: [Guard; 2],
    cluster: ControlPlane,
}

/// Two replicas, started at the same moment, behind registrations that have no `caBundle` yet.
fn install(args: &[&str]) -> Install {
    let cluster = ControlPlane::start();
    let serve = installed(&cluster);
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    for registration in for_managed_tls(&service.local_addr().unwrap().to_string()) {
        cluster.admin.create(&registration);
    }
    let replicas = thread::scope(|scope| {
        let start = || Guard::spawn(serve().arg("--tls-secret=pod-status-guard-ca").args(args), "");
        [scope.spawn(start), scope.spawn(start)].map(|replica| replica.join().unwrap())
    });
    replicas.iter().for_each(Guard::wait_until_ready);
    balance(service, replicas.each_ref().map(|replica| replica.address.clone()));
    cluster.wait_until_calls(true, true);
    Install { replicas, cluster }
}

/// Stands in for the Service: connections go to the replicas in turn.
fn balance(service: TcpListener, replicas: [String; 2]) {
    thread::spawn(move || {
        for (client, replica) in service.incoming().flatten().zip(replicas.iter().cycle()) {
            let Ok(server) = TcpStream::connect(replica) else { return };
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                to.set_nodelay(true).unwrap();
                thread::spawn(move || (copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
    });
}

impl Install {
    fn ca(&self) -> String {
        decode(&self.cluster.admin.get(SECRET).body["data"]["ca.crt"])
    }

    fn bundles(&self) -> [String; 2] {
        [MUTATING, VALIDATING]
            .map(|path| decode(&self.cluster.admin.get(path).ok()["webhooks"][0]["clientConfig"]["caBundle"]))
    }

    fn all_serve(&self, ca: &str) -> bool {
        self.replicas.iter().all(|replica| support::http::connect(&replica.address, ca).is_ok())
    }

    fn has_settled(&self) -> bool {
        let ca = self.ca();
        ca.contains("BEGIN") && self.bundles() == [ca.clone(), ca.clone()] && self.all_serve(&ca)
    }

    /// Sends bad writes until `done`. The API server keeps its connections, so a new handshake with
    /// each replica shows what a restarted one would meet.
    fn assert_repairs_until(&self, what: &str, mut done: impl FnMut() -> bool) {
        let (pod, start) = (failed_pod(&self.cluster), std::time::Instant::now());
        while !done() {
            assert_eq!(revert(&self.cluster, &pod, "").ok()["status"]["phase"], "Failed");
            assert!(self.bundles().iter().all(|bundle| self.all_serve(bundle)));
            assert!(start.elapsed().as_secs() < 180, "timed out waiting until {what}");
            thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}

#[test]
fn replicas_agree_on_one_ca_and_restore_a_wiped_or_wrong_bundle() {
    let install = install(&[]);
    let ca = install.ca();
    assert!(install.has_settled());
    let has_made_one = |replica: &&Guard| !replica.logged("made a new CA").is_empty();
    assert_eq!(install.replicas.iter().filter(has_made_one).count(), 1);

    for (path, bundle) in [(MUTATING, Value::Null), (VALIDATING, json!(encode(&Ca::new("wrong").pem())))] {
        let before = install.cluster.admin.get(path).ok();
        let patch = json!({"webhooks": [{"name": before["webhooks"][0]["name"], "clientConfig": {"caBundle": bundle}}]});
        install
            .cluster
            .admin
            .try_send("PATCH", path, "application/strategic-merge-patch+json", &patch)
            .unwrap()
            .ok();
        eventually("caBundle heals", || install.bundles().iter().all(|bundle| bundle.contains(&ca)));
    }
    install.cluster.wait_until_calls(true, true);
    assert_eq!(install.ca(), ca);
}

#[test]
fn no_call_fails_across_several_rotations() {
    let install = install(&["--ca-lifetime=24s", "--leaf-lifetime=9s"]);
    let (mut authorities, mut leaves) = (HashSet::new(), HashSet::new());
    install.assert_repairs_until("three more CAs have come into use", || {
        let ca = install.ca();
        leaves.insert(install.replicas[0].metric("certificate_expiry_timestamp_seconds", &[]) as u64);
        if install.all_serve(&ca) {
            authorities.insert(ca);
        }
        authorities.len() == 4
    });
    assert!(leaves.len() >= 8, "{leaves:?}");
    assert!(install.bundles().iter().all(|bundle| bundle.matches("BEGIN").count() <= 2));
}

#[test]
fn a_deleted_or_damaged_secret_heals_with_no_failed_call() {
    let install = install(&["--ca-lifetime=30s"]);
    let admin = &install.cluster.admin;
    let damage = json!({"data": {"ca.key": encode("not a key")}});
    let harms: [&dyn Fn() -> _; 2] = [&|| admin.delete(SECRET), &|| admin.send("PATCH", SECRET, &damage)];
    for (harm, previous) in harms.into_iter().zip(["missing", "damaged"]) {
        let old = install.ca();
        harm().ok();
        install.assert_repairs_until("only a new CA is trusted", || {
            install.ca() != old && install.has_settled()
        });
        let made = install.replicas.iter().flat_map(|replica| replica.logged("made a new CA"));
        assert!(made.into_iter().any(|line| line["previous"] == previous));
    }
}

#[test]
fn a_tls_secret_of_the_operators_is_not_overwritten() {
    let cluster = ControlPlane::start();
    let serve = installed(&cluster);
    let secret = cluster.admin.create(&json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "stringData": {"tls.crt": "a", "tls.key": "b"},
        "metadata": {"name": "pod-status-guard-ca", "namespace": "pod-status-guard"},
    }));
    let guard = Guard::spawn(serve().arg("--tls-secret=pod-status-guard-ca"), "");
    eventually("it says why", || guard.process.stderr().contains("will not overwrite"));
    assert_eq!((guard.admin("readyz").0, cluster.admin.get(SECRET).ok()), (503, secret));
}
