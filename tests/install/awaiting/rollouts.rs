//! `why --wait` beside `kubectl rollout status`, under the real controllers.

use std::{thread, time::Duration};

use serde_json::{Value, json};
use support::{
    api::path_of,
    eventually,
    process::{Process, run},
    story::*,
    within,
};

use crate::{
    controllers::{patch_status, start_pod},
    recorder::Rig,
    why::{ask, viewer, why},
};

struct Workload {
    rig: Rig,
    kubeconfig: String,
    name: String,
}

impl Workload {
    fn create(kind: &str, mut spec: Value) -> Self {
        let rig = Rig::with_controllers();
        let labels = json!({"app": "web"});
        spec["selector"] = json!({"matchLabels": labels});
        spec["template"] = json!({"metadata": {"labels": labels}, "spec": always().0["spec"]});
        if kind == "DaemonSet" {
            let pool = json!({"pool": rig.namespace()});
            (1..=2).for_each(|number| {
                rig.cluster.admin.create_node(&format!("{}-{number}", rig.namespace()), pool.clone())
            });
            spec["template"]["spec"] = Pod(always().0["spec"].take())
                .without("/nodeName")
                .set("/nodeSelector", pool)
                .set("/tolerations", json!([{"operator": "Exists"}]))
                .0;
        }
        rig.cluster.admin.create(&json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "web", "namespace": "default"}, "spec": spec}));
        Self { kubeconfig: viewer(&rig.cluster), name: format!("{}/web", kind.to_lowercase()), rig }
    }

    fn kubectl(&self, arguments: &str) {
        run(self.rig.cluster.kubectl().args(arguments.replace("NAME", &self.name).split(' ')));
    }

    fn new_pod(&self) -> Option<Value> {
        let pods =
            self.rig.cluster.admin.list("/api/v1/namespaces/default/pods?fieldSelector=status.phase=Pending");
        pods.into_iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_null())
    }

    fn wait(&self, more: &str) -> Process {
        Process::spawn(&mut why(&self.kubeconfig, &format!("{} --wait --exit-code {more}", self.name)))
    }

    /// Starts both waits, and then the new pods one at a time. Neither wait may end before the last has started.
    #[track_caller]
    fn assert_waits_end_together(&self, new_pods: usize, before_the_pods: impl FnOnce()) -> String {
        let mut waits = [
            self.wait(""),
            Process::spawn(self.rig.cluster.kubectl().args(["rollout", "status", &self.name])),
        ];
        eventually("both have begun", || !waits[0].stderr().is_empty() && !waits[1].stdout().is_empty());
        before_the_pods();
        for _ in 0..new_pods {
            let mut pod = None;
            eventually("there is a new pod", || (pod = self.new_pod(), pod.is_some()).1);
            thread::sleep(Duration::from_secs(1));
            assert!(
                waits.iter_mut().all(|wait| wait.exit_status().is_none()),
                "{}{}",
                waits[0].stdout(),
                waits[1].stdout()
            );
            start_pod(&self.rig.cluster.admin, &pod.unwrap());
        }
        assert_eq!(waits.each_mut().map(|wait| wait.wait().code()), [Some(0); 2], "{}", waits[0].stdout());
        waits[0].stderr() + &waits[0].stdout()
    }
}

#[test]
fn a_deployment_is_waited_for_through_a_pause_and_a_rollback() {
    let web = Workload::create("Deployment", json!({"replicas": 2}));
    web.assert_waits_end_together(2, || {});
    web.kubectl("rollout pause NAME");
    web.kubectl("set image NAME app=app:2");
    eventually("it is paused", || {
        ask(&web.kubeconfig, &web.name).1.contains("is paused, with 2 of 2 ready and 0 updated")
    });
    web.assert_waits_end_together(2, || web.kubectl("rollout resume NAME"));
    web.kubectl("rollout undo NAME");
    assert!(web.assert_waits_end_together(2, || {}).contains("is healthy, with 2 of 2 ready"));
    web.kubectl("scale NAME --replicas=1");
    assert_eq!(web.wait("").wait().code(), Some(0));
}

#[test]
fn a_stateful_set_is_waited_for_up_to_its_partition() {
    let web = Workload::create("StatefulSet", json!({"replicas": 3}));
    web.assert_waits_end_together(3, || {});
    web.kubectl(r#"patch NAME -p {"spec":{"updateStrategy":{"rollingUpdate":{"partition":1}}}}"#);
    web.kubectl("set image NAME app=app:2");
    assert!(web.assert_waits_end_together(2, || {}).contains("Its partition holds 1 pod on an old revision"));
    web.kubectl(r#"patch NAME -p {"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}"#);
    web.assert_waits_end_together(1, || {});
    web.kubectl("rollout undo NAME");
    web.assert_waits_end_together(3, || {});
}

#[test]
fn a_daemon_set_is_waited_for_on_each_node() {
    let web = Workload::create("DaemonSet", json!({}));
    web.assert_waits_end_together(2, || {});
    web.kubectl("set image NAME app=app:2");
    web.assert_waits_end_together(2, || {});
    web.kubectl("rollout undo NAME");
    web.assert_waits_end_together(2, || {});
}

#[test]
fn a_rollout_that_fails_ends_the_wait_with_its_pod_and_its_cause() {
    let web = Workload::create("Deployment", json!({"replicas": 1}));
    let mut pod = None;
    eventually("there is a pod", || (pod = web.new_pod(), pod.is_some()).1);
    let entry = waiting("CrashLoopBackOff").set("/restartCount", 3).after(exit(7));
    patch_status(&web.rig.cluster.admin, &pod.unwrap(), always().app(entry).0["status"].take());
    let mut bounded = web.wait("--start-timeout=2s");
    assert_eq!(bounded.wait().code(), Some(121));
    assert!(
        bounded.stdout().contains("is in a crash loop")
            && bounded.stderr().contains("a new pod has not got ready within 2s")
    );

    let mut waits =
        [web.wait(""), Process::spawn(web.rig.cluster.kubectl().args(["rollout", "status", &web.name]))];
    eventually("it says what holds the rollout up", || waits[0].stderr().contains("exited with code 7"));
    web.kubectl(r#"patch NAME -p {"spec":{"progressDeadlineSeconds":1}}"#);
    assert_eq!(waits.each_mut().map(|wait| wait.wait().code()), [Some(7), Some(1)]);
}

/// No controller runs here, so the status that says all is well is that of the generation before.
#[test]
fn a_wait_that_begins_before_the_new_generation_is_observed_goes_on() {
    let rig = Rig::shared();
    let (admin, labels) = (&rig.cluster.admin, json!({"app": "web"}));
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": always().0["spec"]}});
        let path = path_of(&admin.create(&json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "web", "namespace": "default"}, "spec": spec})));
        let observe = |generation| {
            admin
                .send(
                    "PATCH",
                    &format!("{path}/status"),
                    &json!({"status": {"observedGeneration": generation}}),
                )
                .ok()
        };
        observe(1);
        admin.send("PATCH", &path, &json!({"spec": {"minReadySeconds": 1}})).ok();
        let name = format!("{kind}/web");
        let own = Process::spawn(&mut why(
            &rig.cluster.kubeconfig("admin", "default"),
            &format!("{name} --wait --exit-code"),
        ));
        let mut waits = [own, Process::spawn(rig.cluster.kubectl().args(["rollout", "status", &name]))];
        eventually("it says why it waits", || waits[0].stderr().contains("has not seen the latest change"));
        assert!(!within(Duration::from_secs(1), || waits
            .iter_mut()
            .any(|wait| wait.exit_status().is_some())));
        observe(2);
        assert_eq!(waits.each_mut().map(|wait| wait.wait().code()), [Some(0); 2]);
    }
}
