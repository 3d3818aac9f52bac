//! One node with its control plane, inside `isolate.sh`.

use std::{
    fs,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::Command,
    sync::RwLock,
};

use serde_json::{Value, json};
use support::{
    control_plane::{ControlPlane, Options, feature_gates, minor, program},
    eventually, items,
    manifests::{MUTATING, NAME},
    pki::write,
    process::{Process, isolated, run},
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
    /// With its version. `None` where the node is a guest.
    containerd: Option<(Process, String)>,
    _others: [Process; 2],
}

/// Runs the calling test again inside the isolation, and there runs the scenario. `values` are the
/// chart's; with none, `install.yaml` is applied.
pub fn run_in(version: &'static str, values: &[&str], scenario: impl FnOnce(&mut Lab)) {
    run_with_containerd("1.6", version, values, scenario);
}

/// `containerd` is one of those that `prepare.sh` unpacks.
pub fn run_with_containerd(
    containerd: &str,
    version: &'static str,
    values: &[&str],
    scenario: impl FnOnce(&mut Lab),
) {
    assert!(
        Path::new("/sys/fs/cgroup/pids").is_dir(),
        "this scenario needs a machine on cgroup v1; `scripts/test node cgroup_v2` runs on either"
    );
    in_isolation(|folder| {
        let mut lab = Lab::without_node(version, folder);
        lab.start_node(containerd);
        lab.install(values);
        scenario(&mut lab);
    });
}

/// As [`run_in`], while no other scenario runs. It is for what depends on how promptly the kubelet reports.
pub fn run_alone(version: &'static str, values: &[&str], scenario: impl FnOnce(&mut Lab)) {
    if std::env::var_os("LAB").is_some() {
        return run_in(version, values, scenario);
    }
    let _alone = MACHINE.write();
    run_isolated();
}

static MACHINE: RwLock<()> = RwLock::new(());

/// Runs the calling test again inside the isolation, and there gives `work` the lab's folder.
pub fn in_isolation(work: impl FnOnce(PathBuf)) {
    let Some(folder) = std::env::var_os("LAB") else {
        let _shared = MACHINE.read();
        return run_isolated();
    };
    assert_eq!(fs::read_to_string("/proc/sys/kernel/hostname").unwrap(), "n1\n", "this is not the lab");
    work(folder.into());
    assert_eq!(attempts_to_leave(), 0, "something in the lab looked for a way out");
}

fn run_isolated() {
    let name = std::thread::current().name().unwrap().to_owned();
    let start = std::time::Instant::now();
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "TERM"]).arg(repository().join("tests/node/isolate.sh"));
    let output = run(command.arg(std::env::current_exe().unwrap()).args([
        "--exact",
        &name,
        "--nocapture",
        "--include-ignored",
    ]));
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
    pub fn without_node(version: &'static str, folder: PathBuf) -> Self {
        let cluster = ControlPlane::with(Options {
            version,
            address: "203.0.113.1",
            port: 443,
            flags: [audit_flags(&folder), vec!["--kubelet-preferred-address-types=InternalIP".to_owned()]]
                .concat(),
        });
        let component = |name, user| {
            let mut command = isolated(program(name, version));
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
                    cluster.service_account_key().display()
                )),
        );
        let watch = Watch::start(&cluster.admin);
        let _others = [scheduler, controllers];
        let lab = Self { cluster, watch, folder, version, kubelet: None, containerd: None, _others };
        let admin = &lab.cluster.admin;
        for (name, labels) in [(GUARDED, json!({})), (BARE, json!({"pod-status-guard.io/ignore": "true"}))] {
            admin.create_namespace(name, labels);
            eventually("it has an account", || {
                admin.get(&format!("/api/v1/namespaces/{name}/serviceaccounts/default")).is_ok()
            });
        }
        lab
    }

    fn start_node(&mut self, containerd: &str) {
        self.containerd = Some((start_containerd(&self.folder, containerd), containerd.to_owned()));
        for archive in [".tools/runtime/busybox.tar", "dist/image.tar"] {
            run(self.ctr_command().args(["images", "import"]).arg(repository().join(archive)));
        }
        self.start_kubelet();
    }

    pub fn stop_kubelet(&mut self) {
        self.kubelet = None;
    }

    pub fn start_kubelet(&mut self) {
        fs::create_dir_all(self.folder.join("static")).unwrap();
        let mut config = kubelet_config();
        config["staticPodPath"] = json!(self.folder.join("static"));
        config["protectKernelDefaults"] = true.into();
        if minor(self.version) >= 35 {
            config["failCgroupV1"] = false.into();
        }
        config["evictionHard"] = json!({"nodefs.available": "150Mi"});
        let mut kubelet = isolated(program("kubelet", self.version));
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
            helm.args((minor(self.version) < 30).then_some("--set=witness.acceptUnconfined=true"));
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
        eventually("both replicas are endpoints", || self.guard_endpoints() == 2);
        self.cluster.wait_until_calls(self.has_mutating_webhook(), true);
    }

    pub fn has_mutating_webhook(&self) -> bool {
        self.cluster.admin.get(MUTATING).is_ok()
    }

    pub fn guard_endpoints(&self) -> usize {
        let endpoints =
            self.cluster.admin.get("/api/v1/namespaces/pod-status-guard/endpoints/pod-status-guard");
        items(&endpoints.body["subsets"][0]["addresses"]).len()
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

    /// The pods' processes that run this command. This PID namespace holds the lab's and no others.
    pub fn processes(&self, command: &str) -> Vec<u32> {
        let start = format!("/pod-status-guard\0{command}");
        process_ids().filter(|id| proc_file(*id, "cmdline").starts_with(&start)).collect()
    }

    /// The name of the pod that one of those processes is in, unless that has the host's network.
    pub fn pod_name_of(&self, process: u32) -> String {
        let environment = proc_file(process, "environ");
        environment.split('\0').find_map(|variable| variable.strip_prefix("HOSTNAME=")).unwrap().to_owned()
    }

    /// The shim of a pod whose container has its UID in its environment.
    pub fn shim_of(&self, pod: &Value) -> u32 {
        let uid = format!("UID={}", pod["metadata"]["uid"].as_str().unwrap());
        let members = process_ids().filter(|id| proc_file(*id, "environ").contains(&uid));
        let mut parents = members.filter_map(|id| proc_file(id, "stat").split(' ').nth(3)?.parse().ok());
        parents.find(|parent| proc_file(*parent, "cmdline").contains("containerd-shim")).unwrap()
    }

    pub fn containerd(&self) -> &Process {
        &self.containerd.as_ref().unwrap().0
    }

    pub fn restart_containerd(&mut self) {
        let (process, version) = self.containerd.as_mut().unwrap();
        process.kill();
        *process = start_containerd(&self.folder, version);
    }

    pub fn ctr_command(&self) -> Command {
        let mut ctr = isolated("ctr");
        ctr.arg("--namespace=k8s.io");
        ctr
    }

    pub fn ctr(&self, args: &[&str]) {
        run(self.ctr_command().args(args));
    }
}

fn process_ids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn proc_file(id: u32, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{id}/{name}")).unwrap_or_default()).into()
}

/// Logs each call of the witness's account, and all that changes a pod in the namespace `audited`.
fn audit_flags(folder: &Path) -> Vec<String> {
    let rules = json!([
        {"level": "Metadata", "users": ["system:serviceaccount:pod-status-guard:pod-status-guard-witness"]},
        {"level": "RequestResponse", "namespaces": ["audited"], "verbs": ["create", "update", "patch", "delete"]},
    ]);
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
    vec![
        format!("--audit-policy-file={}", write(folder, "audit-policy.json", policy.to_string())),
        format!("--audit-log-path={}", folder.join("audit.log").display()),
    ]
}

pub fn kubelet_config() -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        // For `why` to read logs. Nothing outside the lab's network namespace can reach it.
        "address": "192.0.2.10",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "readOnlyPort": 0,
        "cgroupDriver": "cgroupfs",
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "maxOpenFiles": 20000,
        "maxPods": 200,
        "makeIPTablesUtilChains": false,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/flex",
        "imageGCHighThresholdPercent": 100,
        "evictionPressureTransitionPeriod": "10s",
        "volumeStatsAggPeriod": "5s",
    })
}

/// The two folders are CNI's.
pub fn containerd_config(networks: &Path, plugins: &Path) -> String {
    format!(
        r#"
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.nri.v1.nri"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ conf_dir = "{}", bin_dir = "{}" }}
"#,
        networks.display(),
        plugins.display(),
    )
}

fn start_containerd(folder: &Path, version: &str) -> Process {
    let network = json!({"cniVersion": "0.3.1", "name": "pods", "plugins": [{
        "type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
        "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"},
    }]});
    write(&folder.join("cni"), "10-pods.conflist", network.to_string());
    let config = containerd_config(&folder.join("cni"), &repository().join(".tools/runtime/usr/lib/cni"));
    // It finds its shim on the PATH.
    let programs = repository().join(format!(".tools/runtime/containerd-{version}/usr/bin"));
    let mut command = isolated(programs.join("containerd"));
    command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    let containerd = Process::spawn(command.args(["--config", &write(folder, "containerd.toml", config)]));
    eventually("containerd listens", || UnixStream::connect("/run/containerd/containerd.sock").is_ok());
    containerd
}
