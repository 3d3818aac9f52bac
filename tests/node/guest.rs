//! A node on cgroup v2, with a kernel and a clock of its own: Debian's kernel in QEMU, inside `isolate.sh`.
//!
//! The witness runs in it, from the chart. The guard and the recorder run beside the API server.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
    thread::sleep,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{Value, json};
use support::{
    eventually,
    guard::Guard,
    manifests::{NAME, render},
    pki::write,
    process::{Process, isolated, run},
    repository, within,
};

use crate::lab::{Lab, containerd_config, in_isolation, kubelet_config};

/// An emulated processor is slow, and more so beside other scenarios.
const BOOT_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Guest {
    folder: PathBuf,
    qemu: Process,
    /// To the loop at the end of `guest-init.sh`.
    shell: BufReader<UnixStream>,
}

pub fn run_on_cgroup_v2(scenario: impl FnOnce(&Lab, &mut Guest)) {
    // One guest keeps two cores busy.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    in_isolation(|folder| {
        let lab = Lab::without_node("1.34.3", folder);
        let guard = Guard::start(support::binary!(), &[]);
        install(&lab, &guard);
        let recorder = Guard::spawn(&mut lab.command(&["record", "--admin-listen=127.0.0.1:0"]), "");
        recorder.wait_until_ready();
        make_disk(&lab);
        // A call to the node would otherwise come from the node's own address, and get no answer.
        let route = "ip route replace local 192.0.2.10 dev lo src 203.0.113.1 table local";
        run(Command::new(repository().join(".tools/runtime/image/bin/busybox")).args(route.split(' ')));
        let mut guest = Guest::boot(&lab.folder);
        assert!(guest.run("cat /proc/mounts").contains("cgroup2 /sys/fs/cgroup "));
        guest.wait_for_witness(&lab);
        scenario(&lab, &mut guest);
    });
}

fn install(lab: &Lab, guard: &Guard) {
    let admin = &lab.cluster.admin;
    let parts =
        "--set=createNamespace=true,witness.enabled=true,recorder.enabled=true,image.pullPolicy=Never";
    for mut object in render(&[parts]) {
        match object["kind"].as_str().unwrap() {
            // The guest has no network for pods.
            "DaemonSet" => object["spec"]["template"]["spec"]["hostNetwork"] = true.into(),
            kind if kind == "Deployment" || kind.ends_with("WebhookConfiguration") => continue,
            _ => {}
        }
        admin.create(&object);
    }
    lab.cluster.guard_with(guard);
}

fn make_disk(lab: &Lab) {
    let root = lab.folder.join("root");
    run(Command::new("cp").arg("--archive").arg(repository().join(".tools/guest/root")).arg(&root));
    let files = root.join("lab");
    let mut kubelet = kubelet_config();
    kubelet["evictionHard"] = json!({"memory.available": "600Mi"});
    write(&files, "kubelet.json", kubelet.to_string());
    write(&files, "containerd.toml", containerd_config(Path::new("/lab/cni"), Path::new("/bin")));
    // A node with no network configuration never becomes Ready.
    let network = json!({"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]});
    write(&files.join("cni"), "10-none.conflist", network.to_string());
    fs::copy(lab.cluster.kubeconfig("node", "default"), files.join("kubeconfig")).unwrap();
    for archive in [".tools/runtime/busybox.tar", "dist/image.tar"].map(|path| repository().join(path)) {
        fs::copy(&archive, files.join(archive.file_name().unwrap())).unwrap();
    }
    run(isolated("mke2fs").args(["-q", "-t", "ext4", "-d"]).arg(root).arg(lab.folder.join("disk")).arg("2G"));
}

impl Guest {
    fn boot(folder: &Path) -> Self {
        let socket = folder.join("shell");
        let _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut qemu = isolated("qemu-system-x86_64");
        qemu.current_dir(repository().join(".tools/guest"))
            .args([
                "-accel",
                "tcg",
                "-cpu",
                "max",
                "-smp",
                "2",
                "-m",
                "1536",
                "-display",
                "none",
                "-no-reboot",
            ])
            .args(["-kernel", "vmlinuz", "-initrd", "initramfs"])
            .args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off"])
            .args(["-drive", &format!("file={}/disk,format=raw,if=virtio", folder.display())])
            .args(["-serial", "file:/dev/stderr", "-serial", &format!("unix:{}", socket.display())]);
        // The API server calls the kubelet and the witness at the node's address.
        let forwards = [10250, 9090].map(|port| format!("hostfwd=tcp:192.0.2.10:{port}-192.0.2.10:{port}"));
        let network = "user,model=virtio-net-pci,ipv6=off,net=192.0.2.0/24,host=192.0.2.1";
        let mut qemu = Process::spawn(qemu.args(["-nic", &format!("{network},{}", forwards.join(","))]));
        let mut shell = None;
        eventually("QEMU connects", || {
            assert_eq!(qemu.exit_status(), None);
            shell = listener.accept().ok();
            shell.is_some()
        });
        let (shell, _) = shell.unwrap();
        shell.set_read_timeout(Some(BOOT_TIMEOUT)).unwrap();
        let mut guest = Self { folder: folder.to_owned(), qemu, shell: BufReader::new(shell) };
        guest.read_output();
        guest
    }

    /// Runs one line in the guest's shell, and returns its output.
    pub fn run(&mut self, command: &str) -> String {
        writeln!(self.shell.get_mut(), "{command}").unwrap();
        self.read_output()
    }

    fn read_output(&mut self) -> String {
        let mut output = String::new();
        while !output.ends_with("[done]\n") {
            assert_ne!(self.shell.read_line(&mut output).unwrap(), 0, "the guest has stopped");
        }
        output.replace("[done]\n", "")
    }

    /// Whatever the guest has not written to its disk is lost.
    pub fn cut_power_and_boot(&mut self, while_off: impl FnOnce()) {
        self.qemu.kill();
        while_off();
        *self = Self::boot(&self.folder);
    }

    pub fn wait_for_witness(&mut self, lab: &Lab) {
        let is_ready = || {
            let pods = lab.pods(NAME);
            let name =
                pods.first().map_or(&Value::Null, |pod| &pod["metadata"]["name"]).as_str().unwrap_or("none");
            lab.cluster.admin.get(&format!("/api/v1/namespaces/{NAME}/pods/{name}:9090/proxy/readyz")).is_ok()
        };
        assert!(within(BOOT_TIMEOUT, is_ready), "{}", self.run("tail -n 20 /var/log/*.log"));
    }

    /// `date` has whole seconds, so the clock is set as one begins, and is checked in the middle of one.
    pub fn set_clock_ahead_by(&mut self, seconds: i64) {
        let wait_for_millisecond = |wanted: i32| {
            let left = (wanted - Timestamp::now().subsec_millisecond()).rem_euclid(1000);
            sleep(Duration::from_millis(left.unsigned_abs().into()));
            Timestamp::now().as_second() + seconds
        };
        eventually("the node's clock is set", || {
            self.run(&format!("date -s @{}", wait_for_millisecond(5)));
            let wanted = wait_for_millisecond(500);
            self.run("date +%s").trim() == wanted.to_string()
        });
    }
}
