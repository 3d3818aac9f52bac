//! `why --wait --exit-code` when something is wrong with the cluster, the rights or the credentials.
//!
//! No controller runs here, so each test writes its Job's status.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use support::{
    api::{Api, path_of},
    control_plane::ControlPlane,
    eventually,
    faulty_proxy::{Fault, FaultyProxy},
    guard::{Guard, serve},
    pki::write,
    process::Process,
    relay::Relay,
    review::review,
    story::*,
    within,
};

use crate::{
    BINARY,
    controllers::{evict, finish_pod, start_pod},
    recorder::Rig,
    why::{ask, owned_by, wait, why},
};

const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// The Job `migrate`, with one pod that is running.
pub struct Work {
    admin: Api,
    job: Value,
    pub pod: Value,
}

impl Work {
    pub fn start(admin: &Api) -> Self {
        let job = admin.create(&json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate", "namespace": "default"},
            "spec": {"backoffLimit": 0, "template": {"spec": never().0["spec"]}},
        }));
        let pod = never().set("/metadata", json!({"generateName": "migrate-", "namespace": "default"}));
        let pod = start_pod(admin, &admin.create(&owned_by(pod, &job).0));
        Self { admin: admin.clone(), job, pod }
    }

    /// The pod exits, and the Job says that it ended so many seconds ago.
    pub fn end(&self, code: i32, seconds_ago: i64) {
        finish_pod(&self.admin, &self.pod, code);
        self.count(code, seconds_ago);
    }

    /// The pod is drained, exits with 0 and goes. Returns its states before and after that exit.
    pub fn lose(&self) -> [Pod; 2] {
        let state = || Pod(self.admin.get(&path_of(&self.pod)).ok());
        evict(&self.admin, &self.pod);
        let before = state();
        finish_pod(&self.admin, &self.pod, 0);
        let after = state();
        self.admin.delete(&format!("{}?gracePeriodSeconds=0", path_of(&self.pod))).ok();
        self.count(0, 0);
        [before, after]
    }

    fn count(&self, code: i32, seconds_ago: i64) {
        let time = Timestamp::now() - SignedDuration::from_secs(seconds_ago);
        let conditions = |kinds: [&str; 2], reason: &str| {
            kinds.map(
                |kind| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": time}),
            )
        };
        let status = match code {
            0 => {
                json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions(["SuccessCriteriaMet", "Complete"], "CompletionsReached")})
            }
            _ => {
                json!({"startTime": time, "failed": 1, "conditions": conditions(["FailureTarget", "Failed"], "BackoffLimitExceeded")})
            }
        };
        self.admin.send("PATCH", &format!("{}/status", path_of(&self.job)), &json!({"status": status})).ok();
    }

    fn delete(&self) {
        self.admin.delete(&format!("{}?propagationPolicy=Background", path_of(&self.job))).ok();
        self.admin.delete(&path_of(&self.pod));
    }
}

/// The token of a new account, which may list and watch pods, Events and Jobs except as `denied` says.
fn account(cluster: &ControlPlane, name: &str, denied: &[&str]) -> String {
    let admin = &cluster.admin;
    let metadata = json!({"name": name, "namespace": "default"});
    let rule = |(group, resource): (&str, &str)| {
        let verbs = ["get", "list", "watch"]
            .into_iter()
            .filter(|verb| !denied.contains(&&*format!("{verb} {resource}")));
        json!({"apiGroups": [group], "resources": [resource], "verbs": verbs.collect::<Vec<_>>()})
    };
    let rules =
        [("", "pods"), ("", "events"), ("batch", "jobs"), ("pod-status-guard.io", "podexits")].map(rule);
    let version = "rbac.authorization.k8s.io/v1";
    let account = admin.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    admin.create(&json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}));
    admin.create(&json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": metadata, "roleRef": {"kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }));
    let reply = admin.send("POST", &format!("{}/token", path_of(&account)), &json!({"spec": {}})).ok();
    let token = reply["status"]["token"].as_str().unwrap().to_owned();
    eventually("its rights are in force", || status_with(cluster, &token) == 200);
    token
}

fn status_with(cluster: &ControlPlane, token: &str) -> u16 {
    Api { token: token.to_owned(), ..cluster.admin.clone() }.get("/api/v1/namespaces/default/pods").code
}

/// Returns once the API server, which remembers a token for a while, refuses it.
fn revoke(cluster: &ControlPlane, name: &str, token: &str) {
    cluster.admin.delete(&format!("/api/v1/namespaces/default/serviceaccounts/{name}")).ok();
    eventually("the token is refused", || status_with(cluster, token) == 401);
}

#[track_caller]
fn assert_soon_says(waiting: &Process, words: &str) {
    let before = waiting.stderr().len();
    assert!(
        within(LONGEST_SILENCE, || waiting.stderr()[before..].contains(words)),
        "{words}: {}",
        waiting.stderr()
    );
}

#[track_caller]
fn assert_ends_with(waiting: &mut Process, code: i32, words: &str) {
    let status = waiting.wait();
    let said = waiting.stdout() + &waiting.stderr();
    assert!(status.code() == Some(code) && said.contains(words), "{status}: {said}");
}

/// A wait during which no pod can be read, while the Job's only pod is drained and counted as a success.
fn lose_work_unseen(rig: &Rig) -> (Process, FaultyProxy, [Pod; 2]) {
    let (work, proxy) = (Work::start(&rig.cluster.admin), FaultyProxy::start(&rig.cluster));
    let waiting = wait(&proxy.kubeconfig, "job/migrate");
    proxy.fail(&["/pods?"], Fault::Status(503));
    proxy.cut();
    (waiting, proxy, work.lose())
}

fn end_the_outage(waiting: &Process, proxy: &FaultyProxy) {
    assert!(
        within(LONGEST_SILENCE, || waiting.stderr().contains("cannot read pods")),
        "{}",
        waiting.stderr()
    );
    // The API server no longer has the changes that were missed.
    proxy.fail_only(&["/pods?", "watch=true"], Fault::WatchError(410));
    eventually("it has listed the pods again", || waiting.stderr().contains("the watch had a gap"));
    proxy.heal();
}

#[test]
fn a_drained_pod_that_went_unseen_leaves_no_exit_code() {
    let rig = Rig::shared();
    let (mut waiting, proxy, _) = lose_work_unseen(&rig);
    end_the_outage(&waiting, &proxy);
    assert_ends_with(&mut waiting, 125, "it counted a pod that was not seen to end");
}

#[test]
fn a_drained_pod_that_went_unseen_is_settled_by_its_record() {
    let rig = Rig::shared();
    let _recorder = rig.recorder(&[]);
    let (mut waiting, _proxy, _) = lose_work_unseen(&rig);
    assert_ends_with(&mut waiting, 122, "Outcome: WorkLost.");
}

#[test]
fn a_drained_pod_that_went_unseen_is_settled_by_the_guards_event() {
    let rig = Rig::shared();
    let kubeconfig = rig.cluster.kubeconfig("admin", "default");
    let guard = Guard::with_files(serve(BINARY).env("KUBECONFIG", &kubeconfig).arg("--events"));
    let (mut waiting, proxy, states) = lose_work_unseen(&rig);
    let [stored, sent] =
        states.map(|pod| pod.set("/metadata/finalizers", json!(["batch.kubernetes.io/job-tracking"])));
    guard.ask("mutate", review(&stored, &sent));
    end_the_outage(&waiting, &proxy);
    assert_ends_with(&mut waiting, 122, "Outcome: WorkLost.");
    assert_eq!(ask(&kubeconfig, "job/migrate --exit-code").0, 122, "with nothing but the Job and that Event");
}

#[test]
fn a_source_that_cannot_be_read_gives_125_only_where_it_could_have_changed_a_0() {
    let rig = Rig::shared();
    let (cluster, work, recorder) = (&rig.cluster, Work::start(&rig.cluster.admin), rig.recorder(&[]));
    let without = |resource: &str| {
        cluster.kubeconfig(&account(cluster, resource, &[&format!("list {resource}")]), "default")
    };
    let (without_records, without_events, proxy) =
        (without("podexits"), without("events"), FaultyProxy::start(cluster));
    let code = |kubeconfig: &str, target: &str| ask(kubeconfig, &format!("{target} --wait --exit-code")).0;

    work.end(0, 0);
    assert_eq!([code(&without_records, "job/migrate"), code(&without_events, "job/migrate")], [0, 0]);
    assert_eq!(code(&without_records, ""), 125, "a pod that is gone may have failed");
    let probed = never()
        .succeeded()
        .app(exit(0))
        .set("/spec/containers/0/livenessProbe", json!({"exec": {"command": ["true"]}}));
    crate::recorder::finish(&cluster.admin, "probed", &probed);
    assert_eq!(code(&without_events, "probed"), 125, "only an Event shows a probe's kill");
    proxy.fail(&["/events?"], Fault::Status(503));
    assert_eq!(code(&proxy.kubeconfig, "job/migrate"), 125);

    work.delete();
    Work::start(&cluster.admin).lose();
    rig.flush(&recorder);
    proxy.fail_only(&["/podexits?"], Fault::Status(503));
    assert_eq!([code(&without_records, "job/migrate"), code(&proxy.kubeconfig, "job/migrate")], [125, 125]);
    assert_eq!(code(&without_events, "job/migrate"), 122);
}

#[test]
fn a_token_that_stops_being_valid_ends_the_wait() {
    let cluster = ControlPlane::shared_bare();
    let (_work, token) = (Work::start(&cluster.admin), account(&cluster, "ci", &[]));
    let mut waiting = wait(&cluster.kubeconfig(&token, "default"), "job/migrate");
    revoke(&cluster, "ci", &token);
    assert_soon_says(&waiting, "does not accept your credentials");
    assert_ends_with(&mut waiting, 125, "log in again");
}

#[test]
fn a_credential_plugins_token_with_no_expiry_is_renewed() {
    let cluster = ControlPlane::shared_bare();
    let work = Work::start(&cluster.admin);
    let [first, second] = ["first", "second"].map(|name| account(&cluster, name, &[]));
    let version = "client.authentication.k8s.io/v1";
    let log_in = |token: &str| {
        write(
            cluster.folder(),
            "credential",
            json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}).to_string(),
        )
    };
    let relay = Relay::start(cluster.admin.url.trim_start_matches("https://"), u64::MAX);
    let config = Pod(std::fs::read_to_string(cluster.kubeconfig("", "default")).unwrap().parse().unwrap())
        .set("/users/0/user", json!({"exec": {"apiVersion": version, "command": "cat", "args": [log_in(&first)], "interactiveMode": "Never"}}))
        .set("/clusters/0/cluster/server", format!("https://{}", relay.address));
    let mut waiting = wait(&write(cluster.folder(), "with-plugin", config.0.to_string()), "job/migrate");

    log_in(&second);
    revoke(&cluster, "first", &first);
    // A watch that is open needs no token any more.
    relay.cut();
    work.end(7, 0);
    assert_ends_with(&mut waiting, 7, "Outcome: Failed.");
}

#[test]
fn lists_stand_in_for_a_watch_that_is_forbidden() {
    let cluster = ControlPlane::shared_bare();
    let work = Work::start(&cluster.admin);
    let mut waits = ["jobs", "pods"].map(|resource| {
        let token = account(&cluster, resource, &[&format!("watch {resource}")]);
        let waiting = wait(&cluster.kubeconfig(&token, "default"), "job/migrate");
        let warning = format!("you may not watch {resource}, so they are listed");
        assert!(within(LONGEST_SILENCE, || waiting.stderr().contains(&warning)), "{}", waiting.stderr());
        waiting
    });
    work.end(7, 0);
    for waiting in &mut waits {
        assert!(within(LONGEST_SILENCE, || waiting.exit_status().is_some()));
        assert_ends_with(waiting, 7, "Outcome: Failed.");
    }
}

#[test]
fn a_right_that_is_taken_away_ends_the_wait() {
    let cluster = ControlPlane::shared_bare();
    let (_work, proxy) = (Work::start(&cluster.admin), FaultyProxy::start(&cluster));
    let mut waiting = wait(&proxy.kubeconfig, "job/migrate");
    proxy.fail(&["/jobs?"], Fault::Status(403));
    proxy.cut();
    assert_soon_says(&waiting, "cannot read jobs");
    assert_ends_with(&mut waiting, 125, "you may not list jobs");
}

#[test]
fn a_cluster_that_hangs_or_is_gone_is_reported_again_and_again() {
    let mut cluster = ControlPlane::start();
    let work = Work::start(&cluster.admin);
    let kubeconfig = cluster.kubeconfig("admin", "default");
    let (mut outlasting, mut abandoned) =
        (wait(&kubeconfig, "job/migrate"), wait(&kubeconfig, "-l never=comes"));
    cluster.freeze_api_server();
    assert_soon_says(&outlasting, "cannot reach the API server: no answer");
    cluster.restart_api_server();
    work.end(7, 0);
    assert_ends_with(&mut outlasting, 7, "Outcome: Failed.");

    drop(cluster);
    assert_soon_says(&abandoned, "cannot reach the API server");
    assert_soon_says(&abandoned, "cannot reach the API server");
    assert_eq!(abandoned.exit_status(), None);
}

#[test]
fn an_earlier_run_of_a_hooks_job_is_no_answer() {
    let rig = Rig::shared();
    let (admin, recorder) = (&rig.cluster.admin, rig.recorder(&[]));
    let kubeconfig = rig.cluster.kubeconfig("admin", "default");
    let earlier = Work::start(admin);
    earlier.end(0, 90);
    rig.record_of(&earlier.pod, |spec| spec["job"]["outcome"] == "Succeeded");
    earlier.delete();
    rig.flush(&recorder);

    let ask = |args: &str| ask(&kubeconfig, &format!("job/migrate --exit-code {args}"));
    assert_eq!([ask("").0, ask("--wait --since=1h").0], [0, 0]);
    let (code, _, error) = ask("--wait --start-timeout=1s");
    assert!(code == 125 && error.contains("an earlier Job of that name ended at"), "{error}");
    let mut with_no_limit = Process::spawn(&mut why(&kubeconfig, "job/migrate --wait --exit-code"));
    assert_ends_with(&mut with_no_limit, 125, "waiting: There is no Job migrate");

    let mut waits = ["job/migrate --start-timeout=2m", "job/migrate --start-timeout=2m --since=30s"]
        .map(|args| wait(&kubeconfig, args));
    let next = Work::start(admin);
    next.end(7, 0);
    waits.iter_mut().for_each(|waiting| assert_ends_with(waiting, 7, "Outcome: Failed."));
    rig.record_of(&next.pod, |spec| spec["job"]["outcome"] == "Failed");
    next.delete();
    assert_eq!(ask("--wait").0, 7, "a Job that has only just gone is the one that was meant");
}
