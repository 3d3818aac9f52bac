//! Forty ordinary ways to break a workload, beside ten healthy ones. The first line must name each cause, and
//! the morning's question must list all that are broken and no other.

use std::{collections::BTreeSet, thread, time::Duration};

use serde_json::{Value, json};
use support::{eventually, guard::json_lines, story::Pod};

use crate::{
    GUARDED,
    lab::{Lab, run_in},
    workload::*,
};

const SERVE: &str = "trap 'exit 0' TERM; sleep 9999 & wait";

struct Case {
    kind: &'static str,
    pod: Pod,
    spec: Value,
    /// What is created first, in a namespace of its own. A Namespace stands for the restricted Pod Security level.
    policy: Option<Value>,
    /// Words of the first line, in any letter case. `a|b` means either.
    cause: &'static str,
}

fn case(kind: &'static str, name: &str, script: &str, cause: &'static str) -> Case {
    let policy = if kind.ends_with("Job") { "Never" } else { "Always" };
    let pod = pod(name, policy, script).without("/spec/nodeName");
    Case {
        kind,
        pod,
        spec: if kind == "Job" { json!({"backoffLimit": 0}) } else { json!({}) },
        policy: None,
        cause,
    }
}

fn web(name: &str, cause: &'static str) -> Case {
    case("Deployment", name, SERVE, cause)
}

impl Case {
    fn pod(self, field: &str, value: Value) -> Self {
        Self { pod: self.pod.set(&format!("/spec/{field}"), value), ..self }
    }

    fn app(self, field: &str, value: Value) -> Self {
        self.pod(&format!("containers/0/{field}"), value)
    }

    fn volume(self, mut volume: Value) -> Self {
        volume["name"] = "scratch".into();
        self.pod("volumes", json!([volume]))
    }

    fn spec(mut self, field: &str, value: Value) -> Self {
        self.spec[field] = value;
        self
    }

    fn under(self, kind: &str, spec: Value) -> Self {
        Self { policy: Some(json!({"apiVersion": "v1", "kind": kind, "spec": spec})), ..self }
    }

    fn name(&self) -> &str {
        self.pod.0["metadata"]["name"].as_str().unwrap()
    }

    fn namespace(&self) -> &str {
        if self.policy.is_some() { self.name() } else { GUARDED }
    }

    fn create(&self, lab: &Lab) {
        let (admin, name, namespace) = (&lab.cluster.admin, self.name(), self.namespace());
        if let Some(policy) = self.policy.clone() {
            let is_restricted = policy["kind"] == "Namespace";
            admin.create_namespace(name, json!({"pod-security.kubernetes.io/enforce": if is_restricted { "restricted" } else { "privileged" }}));
            eventually("it has an account", || {
                admin.get(&format!("/api/v1/namespaces/{name}/serviceaccounts/default")).is_ok()
            });
            if !is_restricted {
                admin.create(&Pod(policy).set("/metadata", json!({"name": "policy", "namespace": name})).0);
                thread::sleep(Duration::from_secs(2));
            }
        }
        let (mut spec, labels) = (self.spec.clone(), json!({"app": name}));
        spec["template"] = json!({"metadata": {"labels": labels}, "spec": self.pod.0["spec"]});
        match self.kind {
            "CronJob" => spec = json!({"schedule": "* * * * *", "jobTemplate": {"spec": spec}}),
            "Job" => {}
            _ => spec["selector"] = json!({"matchLabels": labels}),
        }
        let version = if self.kind.ends_with("Job") { "batch/v1" } else { "apps/v1" };
        admin.create(&json!({"apiVersion": version, "kind": self.kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}));
    }

    fn first_line(&self, lab: &Lab) -> String {
        let output = lab
            .command(&["why", &format!("{}/{}", self.kind, self.name()), "-n", self.namespace()])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat())
            .unwrap()
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned()
    }
}

/// The names say nothing of the causes, so that they cannot pass for those.
#[rustfmt::skip]
fn broken() -> Vec<Case> {
    let probe = |mut action: Value| {
        (action["periodSeconds"], action["failureThreshold"]) = (2.into(), 2.into());
        action
    };
    let apart = json!([{"labelSelector": {"matchLabels": {"app": "b29"}}, "topologyKey": "kubernetes.io/hostname"}]);
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let sidecar = Pod(container("log-shipper", "exit 1")).set("/restartPolicy", "Always").0;
    vec![
        web("b01", "app-config").app("envFrom", json!([{"configMapRef": {"name": "app-config"}}])),
        web("b02", "db-url").app("env", json!([{"name": "DB", "valueFrom": {"configMapKeyRef": {"name": "kube-root-ca.crt", "key": "db-url"}}}])),
        web("b03", "tls-cert").volume(json!({"secret": {"secretName": "tls-cert"}})),
        web("b04", "nginx.conf").volume(json!({"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "nginx.conf", "path": "n"}]}})),
        web("b05", "shop/api:v2").app("image", json!("lab.invalid/shop/api:v2")),
        web("b06", "${tag}").app("image", json!("lab.invalid/shop/api:${TAG}")),
        web("b07", "runasnonroot").pod("securityContext", json!({"runAsNonRoot": true})),
        web("b08", "insufficient cpu").app("resources", json!({"requests": {"cpu": "500"}})),
        web("b09", "selector").pod("nodeSelector", json!({"pool": "arm"})),
        web("b10", "uploads").volume(json!({"persistentVolumeClaim": {"claimName": "uploads"}})),
        web("b11", "/mnt/models").volume(json!({"hostPath": {"path": "/mnt/models", "type": "Directory"}})),
        web("b12", "deployer").pod("serviceAccountName", json!("deployer")),
        web("b13", "priorityclass").pod("priorityClassName", json!("high")),
        web("b14", "runtimeclass").pod("runtimeClassName", json!("gvisor")),
        web("b15", "must specify").under("ResourceQuota", json!({"hard": {"requests.cpu": "1"}})),
        case("StatefulSet", "b16", SERVE, "maximum memory").app("resources", json!({"limits": {"memory": "2Gi"}}))
            .under("LimitRange", json!({"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]})),
        case("DaemonSet", "b17", SERVE, "podsecurity").under("Namespace", json!({})),
        web("b18", "scheduler").pod("schedulerName", json!("volcano")),
        web("b19", "permission denied|is a directory").app("command", json!(["/scratch"])),
        case("Deployment", "b20", "gunicorn app:app", "not found"),
        case("Deployment", "b21", "dd if=/dev/zero of=/dev/null bs=100M count=1", "out of memory").app("resources", json!({"limits": {"memory": "32Mi"}})),
        web("b22", "readiness probe").app("readinessProbe", probe(json!({"exec": {"command": ["cat", "/tmp/ready"]}}))),
        web("b23", "startup probe").app("startupProbe", probe(json!({"exec": {"command": ["false"]}}))),
        web("b24", "liveness probe").app("livenessProbe", probe(json!({"exec": {"command": ["sleep", "5"]}}))),
        web("b25", "poststart").app("lifecycle", json!({"postStart": {"exec": {"command": ["sh", "-c", "exit 9"]}}})),
        web("b26", "migrate").pod("initContainers", json!([container("migrate", "exit 3")])),
        web("b27", "log-shipper").pod("initContainers", json!([sidecar])),
        web("b28", "free ports").app("ports", json!([{"containerPort": 18080}])).spec("replicas", json!(2)),
        web("b29", "anti-affinity").pod("affinity", json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}})).spec("replicas", json!(2)),
        case("Job", "b30", SERVE, "sysctl").pod("securityContext", json!({"sysctls": [{"name": "kernel.msgmax", "value": "1"}]})),
        case("Job", "b31", "dd if=/dev/zero of=/scratch/f bs=1M count=5; sleep 9999", "emptydir").volume(json!({"emptyDir": {"sizeLimit": "1Mi"}})),
        case("Job", "b32", SERVE, "activedeadlineseconds").spec("activeDeadlineSeconds", json!(40)),
        case("CronJob", "b33", "true", "exceeded quota").under("ResourceQuota", json!({"hard": {"count/jobs.batch": "0"}})),
        web("b34", "not a directory").app("workingDir", json!("/bin/sh")),
        case("Job", "b35", "sh -c 'kill -SEGV $$$$'; exit $?", "sigsegv"),
        web("b36", "seccomp").pod("securityContext", json!({"seccompProfile": {"type": "Localhost", "localhostProfile": "audit.json"}})),
        case("StatefulSet", "b37", SERVE, "no storage class").spec("volumeClaimTemplates", json!([claim])),
        case("DaemonSet", "b38", SERVE, "example.com/gpu").app("resources", json!({"limits": {"example.com/gpu": "1"}})),
        web("b39", "secrets-store.csi.k8s.io").volume(json!({"csi": {"driver": "secrets-store.csi.k8s.io"}})),
        web("b40", "tenant").app("volumeMounts", json!([{"name": "scratch", "mountPath": "/scratch", "subPathExpr": "$(TENANT)"}])),
    ]
}

#[rustfmt::skip]
fn healthy() -> Vec<Case> {
    let once = "[ -e /scratch/tried ] || { : >/scratch/tried; exit 1; }";
    let sidecar = Pod(container("log-shipper", SERVE)).set("/restartPolicy", "Always").0;
    vec![
        web("rolled-out", "healthy").spec("replicas", json!(2)),
        case("Deployment", "slow", &format!("sleep 20; : >/scratch/up; {SERVE}"), "healthy")
            .app("readinessProbe", json!({"exec": {"command": ["cat", "/scratch/up"]}, "periodSeconds": 5})),
        case("Deployment", "restarted", &format!("{once}; {SERVE}"), "healthy"),
        web("prepared", "healthy").pod("initContainers", json!([container("migrate", "true"), sidecar])),
        web("unused", "scaled to 0").spec("replicas", json!(0)),
        case("StatefulSet", "db", SERVE, "healthy"),
        case("DaemonSet", "agent", SERVE, "healthy"),
        case("Job", "done", "true", "succeeded"),
        case("Job", "retried", once, "recovered").spec("backoffLimit", json!(3))
            .volume(json!({"hostPath": {"path": "/var/lib/kubelet/retried", "type": "DirectoryOrCreate"}})),
        case("CronJob", "often", "true", "latest run"),
    ]
}

#[test]
fn the_first_line_names_each_cause_and_the_morning_lists_just_the_broken() {
    run_in("1.34.3", &["recorder.enabled=true", "recorder.replicas=1"], |lab| {
        let (broken, healthy) = (broken(), healthy());
        healthy.iter().chain(&broken).for_each(|case| case.create(lab));
        for step in ["status", "restart", "status"] {
            lab.kubectl(&["rollout", step, "deployment/rolled-out", "--namespace", GUARDED]);
        }
        // By then, a pod that gives no sign of trouble has been on its way for too long.
        thread::sleep(Duration::from_secs(150));
        let is_named = |case: &&Case| {
            let line = case.first_line(lab);
            let is_named = case.cause.split('|').any(|words| line.to_lowercase().contains(words));
            println!("result: {} {line}", if is_named { "named " } else { "MISSED" });
            is_named
        };
        let counts = [&broken, &healthy].map(|cases| cases.iter().filter(is_named).count());
        let morning = support::process::run(&mut lab.command(&[
            "why",
            "-A",
            "--since=12h",
            "--failed",
            "--summary",
            "-o=json",
        ]));
        let listed: BTreeSet<_> =
            json_lines(&morning).iter().map(|row| row["workload"].as_str().unwrap().to_owned()).collect();
        let wanted: BTreeSet<_> =
            broken.iter().map(|case| format!("{}/{}", case.kind, case.name())).collect();
        println!(
            "result: {counts:?} of the broken and the healthy are named; the morning differs in {:?}",
            Vec::from_iter(listed.symmetric_difference(&wanted))
        );
        assert_eq!((counts, listed), ([40, 10], wanted));
    });
}
