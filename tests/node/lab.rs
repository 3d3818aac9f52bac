//! One node with its control plane, inside `isolate.sh`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use support::{
    control_plane::{ControlPlane, Options, feature_gates, minor},
    eventually, items,
    manifests::NAME,
    pki::write,
    process::{Process, isolated, run, tool},
    repository,
    watch::Watch,
};

use crate::{BARE, GUARDED, workload::IMAGE};

pub struct Lab {
    pub cluster: ControlPlane,
    pub watch: Watch,
    pub folder: PathBuf,
    version: &'static str,
    kubelet: Option<Process>,
    _others: [Process; 3],
}

/// Runs the calling test again inside the isolation, and there runs the scenario. `values` are the
/// chart's; with none, `install.yaml` is applied.
pub fn run_in(version: &'static str, values: &[&str], scenario: impl FnOnce(&mut Lab)) {
    let Some(folder) = std::env::var_os("LAB") else { return run_isolated() };
    assert_eq!(fs::read_to_string("/proc/sys/kernel/hostname").unwrap(), "n1\n", "this is not the lab");
    let mut lab = Lab::start(version, folder.into());
    lab.install(values);
    scenario(&mut lab);
    assert_eq!(attempts_to_leave(), 0, "something in the lab looked for a way out");
}

fn run_isolated() {
    let name = std::thread::current().name().unwrap().to_owned();
    let start = std::time::Instant::now();
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "TERM"]).arg(repository().join("tests/node/isolate.sh"));
    let output = run(command.arg(std::env::current_exe().unwrap()).args(["--exact", &name, "--nocapture"]));
    assert!(output.contains("1 passed"), "{output}");
    let results: String = output
        .lines()
        .filter_map(|line| Some(format!("\n  {}", line.split_once("result: ")?.1)))
        .filter(|line| !line.contains("passed;"))
        .collect();
    println!("{name} ({} s){results}", start.elapsed().as_secs());
}

fn attempts_to_leave() -> u64 {
    let counters = fs::read_to_string("/proc/net/snmp").unwrap();
    let mut rows = counters.lines().map(str::split_whitespace);
    let mut columns = rows.next().unwrap().zip(rows.next().unwrap());
    columns.find(|(name, _)| *name == "OutNoRoutes").unwrap().1.parse().unwrap()
}

impl Lab {
    fn start(version: &'static str, folder: PathBuf) -> Self {
        let containerd = start_containerd(&folder);
        let cluster =
            ControlPlane::with(Options { version, address: "203.0.113.1", port: 443, flags: Vec::new() });
        let component = |program, user| {
            let mut command = isolated(tool(&format!("kubernetes-server={version}"), program));
            command.args([
                "--kubeconfig",
                &cluster.kubeconfig(user, "default"),
                "--leader-elect=false",
                "--secure-port=0",
            ]);
            command.args(feature_gates(version)).args((minor(version) <= 22).then_some("--port=0"));
            command
        };
        let scheduler = Process::spawn(&mut component("kube-scheduler", "scheduler"));
        let controllers = Process::spawn(
            component("kube-controller-manager", "controllers")
                .args(["--use-service-account-credentials", "--flex-volume-plugin-dir=/var/lib/flex"])
                .arg(format!("--root-ca-file={}", write(&folder, "cluster-ca.crt", cluster.ca.pem())))
                .arg(format!(
                    "--service-account-private-key-file={}",
                    cluster.folder().join("accounts.key").display()
                )),
        );
        for archive in [".tools/runtime/busybox.tar", "dist/image.tar"] {
            run(isolated("ctr")
                .args(["--namespace=k8s.io", "images", "import"])
                .arg(repository().join(archive)));
        }
        let watch = Watch::start(&cluster.admin);
        let mut lab = Self {
            cluster,
            watch,
            folder,
            version,
            kubelet: None,
            _others: [containerd, scheduler, controllers],
        };
        lab.start_kubelet();
        let admin = &lab.cluster.admin;
        for (name, labels) in [(GUARDED, json!({})), (BARE, json!({"pod-status-guard.io/ignore": "true"}))] {
            admin.create_namespace(name, labels);
            eventually("it has an account", || {
                admin.get(&format!("/api/v1/namespaces/{name}/serviceaccounts/default")).is_ok()
            });
        }
        lab
    }

    pub fn stop_kubelet(&mut self) {
        self.kubelet = None;
    }

    pub fn start_kubelet(&mut self) {
        fs::create_dir_all(self.folder.join("static")).unwrap();
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": "127.0.0.1",
            "readOnlyPort": 0,
            "cgroupDriver": "cgroupfs",
            "failSwapOn": false,
            "oomScoreAdj": 0,
            "maxOpenFiles": 20000,
            "maxPods": 200,
            "makeIPTablesUtilChains": false,
            "protectKernelDefaults": true,
            "resolvConf": "",
            "staticPodPath": self.folder.join("static"),
            "volumePluginDir": "/var/lib/flex",
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"nodefs.available": "150Mi"},
            "volumeStatsAggPeriod": "5s",
        });
        let mut kubelet = isolated(tool(&format!("kubernetes-node={}", self.version), "kubelet"));
        kubelet.args(["--config", &write(&self.folder, "kubelet.json", config.to_string())]);
        kubelet.args(["--kubeconfig", &self.cluster.kubeconfig("node", "default"), "--node-ip=192.0.2.10"]);
        kubelet
            .arg("--container-runtime-endpoint=unix:///run/containerd/containerd.sock")
            .args(feature_gates(self.version));
        if minor(self.version) <= 26 {
            kubelet.args(["--container-runtime=remote", &format!("--pod-infra-container-image={IMAGE}")]);
        }
        self.kubelet = Some(Process::spawn(&mut kubelet));
    }

    fn install(&self, values: &[&str]) {
        if values.is_empty() {
            let manifest = fs::read_to_string(repository().join("manifests/install.yaml")).unwrap();
            self.kubectl(&[
                "apply",
                "-f",
                &write(&self.folder, "install.yaml", manifest.replace("IfNotPresent", "Never")),
            ]);
        } else {
            let mut helm = self.cluster.helm();
            helm.args([
                "install",
                NAME,
                "manifests/chart",
                "--create-namespace",
                "--set=image.pullPolicy=Never",
            ]);
            run(helm.args(values.iter().map(|value| format!("--set={value}"))));
        }
        self.wait_for_guard();
        for part in
            self.kubectl(&["get", "deployments,daemonsets", "--namespace", NAME, "-o", "name"]).lines()
        {
            self.kubectl(&["rollout", "status", "--namespace", NAME, part, "--timeout=240s"]);
        }
        self.assert_doctor_passes();
    }

    pub fn wait_for_guard(&self) {
        self.kubectl(&[
            "rollout",
            "status",
            "--namespace",
            NAME,
            "deployment/pod-status-guard",
            "--timeout=240s",
        ]);
        eventually("both replicas are endpoints", || {
            let endpoints =
                self.cluster.admin.get("/api/v1/namespaces/pod-status-guard/endpoints/pod-status-guard");
            items(&endpoints.body["subsets"][0]["addresses"]).len() == 2
        });
        self.cluster.wait_until_calls(true, true);
    }

    pub fn assert_doctor_passes(&self) {
        run(&mut self.command(&["doctor", "--canary-namespace", GUARDED]));
    }

    /// The binary as an administrator runs it, outside the cluster.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = isolated(support::binary!());
        command.env("KUBECONFIG", self.cluster.kubeconfig("admin", GUARDED)).args(args);
        command
    }

    pub fn kubectl(&self, args: &[&str]) -> String {
        run(self.cluster.kubectl().args(args))
    }

    pub fn label_node(&self, value: Value) {
        self.cluster
            .admin
            .send("PATCH", "/api/v1/nodes/n1", &json!({"metadata": {"labels": {"pool": value}}}))
            .ok();
    }

    /// The guard's replicas. This PID namespace holds the lab's processes and no others.
    pub fn guard_processes(&self) -> Vec<u32> {
        let ids = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.filter(|id| {
            fs::read(format!("/proc/{id}/cmdline"))
                .is_ok_and(|line| line.starts_with(b"/pod-status-guard\0serve"))
        })
        .collect()
    }
}

fn start_containerd(folder: &Path) -> Process {
    let network = json!({"cniVersion": "0.3.1", "name": "pods", "plugins": [{
        "type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
        "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"},
    }]});
    write(&folder.join("cni"), "10-pods.conflist", network.to_string());
    let config = format!(
        r#"
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ conf_dir = "{}/cni", bin_dir = "{}/.tools/runtime/usr/lib/cni" }}
"#,
        folder.display(),
        repository().display(),
    );
    let containerd =
        Process::spawn(isolated("containerd").args(["--config", &write(folder, "containerd.toml", config)]));
    eventually("containerd listens", || Path::new("/run/containerd/containerd.sock").exists());
    containerd
}
