//! Where the runtime's socket is, on the host and from inside the witness's pod.

use std::path::{Path, PathBuf};

/// The node's own runtime comes before a containerd that only Docker uses.
pub const USUAL: [&str; 7] = [
    "/run/k3s/containerd/containerd.sock",
    "/run/k0s/containerd.sock",
    "/var/snap/microk8s/common/run/containerd.sock",
    "/run/crio/crio.sock",
    "/var/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
    "/run/containerd/containerd.sock",
];

/// A path of the host, whose directories are mounted under `host_root`.
pub fn under(host_root: &Path, path: &str) -> PathBuf {
    let mounted = |path: &Path| path.strip_prefix("/").map_or(path.to_owned(), |rest| host_root.join(rest));
    let mut place = PathBuf::new();
    for component in mounted(Path::new(path)).components() {
        place.push(component);
        // A link to an absolute path, such as /run/dockershim.sock on EKS, means the host's.
        if let Some(target) = place.read_link().ok().filter(|target| target.is_absolute())
            && place.starts_with(host_root)
            && place != host_root
        {
            place = mounted(&target);
        }
    }
    place
}
