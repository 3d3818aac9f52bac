//! `why job/NAME` under the real Job controller. Each test stands in for the kubelet.
//!
//! Every case runs in a namespace that is recorded, and in one that is not.

use std::{process::Command, thread, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use support::{
    api::Api,
    eventually, items,
    process::{Process, isolated},
};

use crate::{
    BINARY,
    controllers::{ON_SIGTERM, evict, finish_pod, patch_status, pod_path, start_pod},
    recorder::Rig,
};

/// One Job, in one of the two namespaces.
struct Case<'a> {
    admin: &'a Api,
    kubeconfig: &'a str,
    namespace: &'a str,
    is_recorded: bool,
    name: &'a str,
}

impl Case<'_> {
    fn create(&self, mut spec: Value) -> Value {
        let template = spec["template"].take();
        let containers = template["spec"]["containers"]
            .as_array()
            .cloned()
            .unwrap_or(vec![json!({"name": "app", "image": "app:1"})]);
        spec["template"] = json!({
            "metadata": template["metadata"],
            "spec": {"nodeName": "n1", "restartPolicy": "Never", "containers": containers, "priorityClassName": template["spec"]["priorityClassName"]},
        });
        self.admin.create(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": self.name, "namespace": self.namespace}, "spec": spec}))
    }

    fn path(&self) -> String {
        format!("/apis/batch/v1/namespaces/{}/jobs/{}", self.namespace, self.name)
    }

    fn pods(&self) -> Vec<Value> {
        self.admin
            .list(&format!("/api/v1/namespaces/{}/pods?labelSelector=job-name={}", self.namespace, self.name))
    }

    /// Waits for so many new pods, and starts them. Those of an Indexed Job are in the order of their indexes.
    fn start<const COUNT: usize>(&self) -> [Value; COUNT] {
        let pending =
            || self.pods().into_iter().filter(|pod| pod["status"]["phase"] == "Pending").collect::<Vec<_>>();
        eventually(&format!("{} has {COUNT} new pods", self.name), || pending().len() == COUNT);
        pending().iter().map(|pod| start_pod(self.admin, pod)).collect::<Vec<_>>().try_into().unwrap()
    }

    fn exit(&self, pod: &Value, code: i32) {
        finish_pod(self.admin, pod, code);
    }

    /// The first container exits, and the pod runs on.
    fn exit_first_container(&self, pod: &Value, code: i32, seconds_ago: i64) {
        let mut entries = pod["status"]["containerStatuses"].clone();
        let time = Timestamp::now() - SignedDuration::from_secs(seconds_ago);
        entries[0]["state"] = json!({"terminated": {"exitCode": code, "startedAt": entries[0]["state"]["running"]["startedAt"], "finishedAt": time}});
        patch_status(self.admin, pod, json!({"containerStatuses": entries}));
    }

    fn wait_until(&self, condition: &str) {
        eventually(&format!("{} is {condition}", self.name), || {
            let job = self.admin.get(&self.path()).body;
            items(&job["status"]["conditions"])
                .iter()
                .any(|each| each["type"] == condition && each["status"] == "True")
        });
    }

    fn delete(&self) {
        self.admin.delete(&format!("{}?propagationPolicy=Background", self.path())).ok();
        self.wait_until_gone();
    }

    fn wait_until_gone(&self) {
        eventually("the Job and its pods are gone", || {
            self.admin.get(&self.path()).code == 404 && self.pods().is_empty()
        });
    }

    fn why(&self, args: &str) -> Command {
        let mut why = isolated(BINARY);
        why.env("KUBECONFIG", self.kubeconfig).args([
            "why",
            &format!("job/{}", self.name),
            "--exit-code",
            "-n",
            self.namespace,
        ]);
        why.args(args.split_whitespace());
        why
    }

    /// Returns once it is waiting.
    fn wait(&self) -> Process {
        let waiting = Process::spawn(&mut self.why("--wait --timeout=5m"));
        eventually("it is waiting", || waiting.stderr().contains("waiting: "));
        waiting
    }

    /// The recorder may need a moment.
    #[track_caller]
    fn assert_answer(&self, code: i32, first_line: &str, others: &[&str]) {
        let mut said = String::new();
        let is_right = support::within(Duration::from_secs(120), || {
            let output = self.why("").output().unwrap();
            said = format!(
                "{}{}{}",
                String::from_utf8_lossy(&output.stdout),
                String::from_utf8_lossy(&output.stderr),
                output.status
            );
            output.status.code() == Some(code)
                && said.lines().next().unwrap().contains(first_line)
                && others.iter().all(|words| said.contains(words))
        });
        assert!(is_right, "{}/{}: {said}", self.namespace, self.name);
    }

    /// The same, and again from the records alone once the Job is gone.
    #[track_caller]
    fn assert_lasting_answer(&self, code: i32, first_line: &str, others: &[&str]) {
        self.assert_answer(code, first_line, others);
        self.delete();
        self.assert_answer_when_gone(code, first_line);
    }

    #[track_caller]
    fn assert_answer_when_gone(&self, code: i32, first_line: &str) {
        if self.is_recorded {
            self.assert_answer(code, first_line, &["The Job is gone, and ended at 20"]);
        } else {
            // Its Events have its verdict, but no exit code. A Job that is deleted before its end has no verdict.
            match code {
                0 => self.assert_answer(0, "it is Complete", &[]),
                122 => self.assert_answer(125, "there is no Job", &[]),
                _ => self.assert_answer(121, "failed", &["The Job is gone"]),
            }
        }
    }
}

fn one_of_three_fails(job: &Case) {
    job.create(json!({"parallelism": 3, "completions": 3, "backoffLimit": 0}));
    let [first, ..] = job.start::<3>();
    let mut waiting = job.wait();
    job.exit(&first, 7);
    assert_eq!(waiting.wait().code(), Some(7));
    assert!(waiting.stdout().contains("2 pods were stopped because the Job failed"), "{}", waiting.stdout());
    let explained =
        format!("{} failed: container app exited with code 7", first["metadata"]["name"].as_str().unwrap());
    job.assert_lasting_answer(
        7,
        "(Error, exit code 7). Job has reached the specified backoff limit (BackoffLimitExceeded)",
        &[&explained],
    );
}

fn indexed(job: &Case, ttl: Option<u32>) {
    let rule = json!({"action": "FailIndex", "onExitCodes": {"operator": "In", "values": [9]}});
    job.create(json!({
        "completionMode": "Indexed", "parallelism": 2, "completions": 2, "backoffLimitPerIndex": 1,
        "podFailurePolicy": {"rules": [rule]}, "ttlSecondsAfterFinished": ttl,
    }));
    let [zero, one] = job.start();
    job.exit(&zero, 9);
    job.exit(&one, 4);
    let [retry] = job.start();
    job.exit(&retry, 0);
}

fn an_index_fails_for_good(job: &Case) {
    indexed(job, None);
    job.assert_answer(9, "Failed indexes: 0.", &[]);
}

fn its_ttl_removes_it(job: &Case) {
    indexed(job, Some(0));
    job.wait_until_gone();
    job.assert_answer_when_gone(9, "Failed indexes: 0.");
}

fn deleted_while_an_older_pod_runs(job: &Case) {
    job.create(json!({"parallelism": 2, "completions": 3}));
    let [first, _] = job.start();
    job.exit(&first, 0);
    let [newer] = job.start();
    job.exit(&newer, 0);
    let mut waiting = job.wait();
    job.delete();
    assert_eq!(waiting.wait().code(), Some(122));
    job.assert_answer_when_gone(122, "It was deleted before it had finished");
}

fn complete_for_a_drained_pod(job: &Case) {
    job.create(json!({"podReplacementPolicy": "Failed", "template": {"metadata": {"annotations": {ON_SIGTERM: "0"}}}}));
    let [pod] = job.start();
    let mut waiting = job.wait();
    evict(job.admin, &pod);
    assert_eq!(waiting.wait().code(), Some(122));
    let words = "it is Complete, but only because pod";
    assert!(waiting.stdout().contains(words), "{}", waiting.stdout());
    if job.is_recorded {
        job.assert_lasting_answer(122, words, &["Its phase is Succeeded all the same"]);
    }
}

fn its_pods_are_forbidden(job: &Case) {
    job.create(json!({"template": {"spec": {"priorityClassName": "absent"}}}));
    job.assert_answer(123, "its pods cannot be created: pods", &[]);
    let output = job.why("--wait --start-timeout=1s").output().unwrap();
    assert!(
        output.status.code() == Some(121)
            && String::from_utf8_lossy(&output.stderr).contains("no PriorityClass"),
        "{output:?}"
    );
    job.admin.send("PATCH", &job.path(), &json!({"spec": {"activeDeadlineSeconds": 1}})).ok();
    job.wait_until("Failed");
    job.assert_answer(121, "no PriorityClass with name absent", &["(DeadlineExceeded)"]);
}

fn its_pods_are_gone(job: &Case) {
    job.create(json!({}));
    let [pod] = job.start();
    job.exit(&pod, 0);
    job.wait_until("Complete");
    job.admin.delete(&pod_path(&pod)).ok();
    job.assert_answer(0, "succeeded: it is Complete", &[]);
}

fn deleted_before_it_had_a_pod(job: &Case) {
    job.create(json!({"suspend": true}));
    let mut waiting = job.wait();
    job.delete();
    assert_eq!(waiting.wait().code(), Some(122));
}

fn deleted_without_its_pod(job: &Case) {
    job.create(json!({}));
    let [pod] = job.start();
    let mut waiting = job.wait();
    job.admin.delete(&format!("{}?propagationPolicy=Orphan", job.path())).ok();
    eventually("the Job is gone", || job.admin.get(&job.path()).code == 404);
    job.exit(&pod, 6);
    assert_eq!(waiting.wait().code(), Some(6));
}

fn with_helper(job: &Case, helper: &str) -> Value {
    let containers = ["app", helper].map(|name| json!({"name": name, "image": "app:1"}));
    job.create(json!({"template": {"spec": {"containers": containers}}}));
    let [pod] = job.start();
    pod
}

fn retries_when_the_helper_has_stopped(job: &Case) {
    let pod = with_helper(job, "uploader");
    job.exit_first_container(&pod, 5, 60);
    let mut waiting = job.wait();
    assert!(waiting.stderr().contains("when the other containers of pod"), "{}", waiting.stderr());
    job.exit(&pod, 0);
    let [retry] = job.start();
    job.exit(&retry, 0);
    assert_eq!(waiting.wait().code(), Some(0));
}

fn a_proxy_blocks_the_retry(job: &Case) {
    let pod = with_helper(job, "istio-proxy");
    job.exit_first_container(&pod, 5, 0);
    assert_eq!(job.wait().wait().code(), Some(5));
    job.assert_answer(5, "another container keeps the pod and the Job from ending", &[]);
}

fn suspended(job: &Case) {
    let created = job.create(json!({}));
    job.start::<1>();
    job.admin.send("PATCH", &job.path(), &json!({"spec": {"suspend": true}})).ok();
    job.wait_until("Suspended");
    job.assert_answer(123, "has not ended: it is suspended.", &[]);
    job.admin.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "kueue-", "namespace": job.namespace},
        "involvedObject": {"kind": "Job", "namespace": job.namespace, "name": job.name, "uid": created["metadata"]["uid"]},
        "reason": "Stopped", "message": "Preempted to accommodate a workload", "source": {"component": "kueue-job-controller"},
    }));
    job.assert_answer(123, "it is suspended by kueue-job-controller: Preempted to accommodate", &[]);
}

fn a_success_policy_stops_the_others(job: &Case) {
    let policy = json!({"rules": [{"succeededIndexes": "0"}]});
    job.create(
        json!({"completionMode": "Indexed", "parallelism": 3, "completions": 3, "successPolicy": policy}),
    );
    let [leader, ..] = job.start::<3>();
    job.exit(&leader, 0);
    job.wait_until("Complete");
    job.assert_lasting_answer(0, "succeeded: it is Complete (SuccessPolicy)", &[]);
}

fn a_rule_fails_the_job(job: &Case) {
    let rule = json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}});
    job.create(json!({"parallelism": 2, "completions": 2, "podFailurePolicy": {"rules": [rule]}}));
    let [first, _] = job.start();
    job.exit(&first, 1);
    let [retry] = job.start();
    job.exit(&retry, 42);
    job.wait_until("Failed");
    job.assert_lasting_answer(42, "failed with exit code 42 matching FailJob rule", &[]);
}

fn succeeds_after_a_retry_and_then_its_name_is_reused(job: &Case) {
    job.create(json!({}));
    for code in [3, 0] {
        let [pod] = job.start();
        job.exit(&pod, code);
    }
    job.wait_until("Complete");
    job.assert_lasting_answer(0, "recovered: it is Complete", &["2 pods: 1 Completed, 1 Error."]);
    let later = Timestamp::now() + SignedDuration::from_secs(2);
    assert_eq!(job.why(&format!("--since={later}")).output().unwrap().status.code(), Some(125));

    job.create(json!({"backoffLimit": 0}));
    let [pod] = job.start();
    job.assert_answer(123, "has not ended", &["1 pod: 1 healthy."]);
    job.exit(&pod, 8);
    job.wait_until("Failed");
    job.assert_lasting_answer(8, "failed", &["1 pod: 1 Error."]);
}

type Steps = fn(&Case);

const CASES: [(&str, Steps); 15] = [
    ("one-of-three", one_of_three_fails),
    ("index", an_index_fails_for_good),
    ("ttl", its_ttl_removes_it),
    ("deleted", deleted_while_an_older_pod_runs),
    ("drained", complete_for_a_drained_pod),
    ("forbidden", its_pods_are_forbidden),
    ("no-pods", its_pods_are_gone),
    ("never-ran", deleted_before_it_had_a_pod),
    ("orphaned", deleted_without_its_pod),
    ("helper", retries_when_the_helper_has_stopped),
    ("proxy", a_proxy_blocks_the_retry),
    ("suspended", suspended),
    ("success-policy", a_success_policy_stops_the_others),
    ("fail-job", a_rule_fails_the_job),
    ("retried", succeeds_after_a_retry_and_then_its_name_is_reused),
];

#[test]
fn a_job_gets_its_own_verdict() {
    let rigs = [true, false].map(|is_recorded| {
        let rig = Rig::with_controllers();
        (is_recorded.then(|| rig.recorder(&[])), rig.cluster.kubeconfig("admin", "default"), rig)
    });
    thread::scope(|scope| {
        let mut runs = Vec::new();
        for (name, case) in CASES {
            for (recorder, kubeconfig, rig) in &rigs {
                let is_recorded = recorder.is_some();
                let job = Case {
                    admin: &rig.cluster.admin,
                    kubeconfig,
                    namespace: rig.namespace(),
                    is_recorded,
                    name,
                };
                runs.push((is_recorded, name, scope.spawn(move || case(&job))));
            }
        }
        let failed: Vec<_> = runs
            .into_iter()
            .filter_map(|(is_recorded, name, run)| run.join().err().map(|_| (is_recorded, name)))
            .collect();
        assert_eq!(failed, []);
    });
}

#[test]
fn a_wait_returns_for_a_job_that_was_deleted_during_a_gap() {
    let mut rig = Rig::alone();
    let admin = rig.cluster.admin.clone();
    let kubeconfig = rig.cluster.kubeconfig("admin", "default");
    let job = Case {
        admin: &admin,
        kubeconfig: &kubeconfig,
        namespace: "default",
        is_recorded: false,
        name: "import",
    };
    job.create(json!({}));
    let mut waiting = job.wait();
    waiting.signal("STOP");
    rig.cluster.restart_api_server();
    job.delete();
    rig.cluster.restart_api_server();
    waiting.signal("CONT");
    assert_eq!(waiting.wait().code(), Some(122));
}
