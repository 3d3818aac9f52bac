#!/usr/bin/env bash
# isolate.sh COMMAND...
# Runs a command where a kubelet can do no harm: in private network, mount, PID, UTS, IPC and cgroup
# namespaces, with no route out. When it ends, or is interrupted, everything in them goes too.
set -euo pipefail
controllers=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)
runtime=$(cd "$(dirname "$0")/../.." && pwd)/.tools/runtime

outside() {
  lab=$(mktemp -d /var/tmp/pod-status-guard-lab.XXXXXX)
  cgroups=()
  trap clean_up EXIT
  trap 'exit 130' INT TERM HUP
  # Children of the caller's cgroups, so that its limits still apply.
  while IFS=: read -r _ names path; do
    local parent=/sys/fs/cgroup/${names#name=}${path%/}
    [[ -n $names ]] || parent=/sys/fs/cgroup/unified${path%/}
    [[ -d $parent ]] || continue
    cgroups+=("$parent/${lab##*/}")
    mkdir "${cgroups[-1]}"
    if [[ $names == cpuset ]]; then
      cp "$parent"/cpuset.{cpus,mems} "${cgroups[-1]}"
      echo 1 >"${cgroups[-1]}/cgroup.clone_children"
    fi
  done </proc/self/cgroup
  (
    for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
    # Old kubelets try the cloud metadata address at start unless told not to.
    exec env -i LAB="$lab" TMPDIR="$lab" HOME="$lab" AWS_EC2_METADATA_DISABLED=true KUBEBUILDER_ASSETS="${KUBEBUILDER_ASSETS:-}" \
      PATH="$runtime/usr/bin:$runtime/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin" \
      unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc "$0" "$@"
  ) &
  namespaces=$!
  wait "$namespaces"
}

clean_up() {
  # PIPE too: the shell reports the killed job to a caller that may be gone.
  trap '' INT TERM HUP PIPE
  [[ -z ${namespaces:-} ]] || kill -KILL "$namespaces" 2>/dev/null || true
  for cgroup in "${cgroups[@]}"; do
    # A cgroup is busy until the kernel has ended its last process.
    for _ in {1..120}; do
      [[ -d $cgroup ]] || break
      find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.5
    done
  done
  rm -rf --one-file-system "$lab"
}

inside() {
  local busybox=$runtime/image/bin/busybox
  $busybox hostname n1
  $busybox ip link set lo up
  # The node, and the API server at the address of the `kubernetes` Service.
  $busybox ip addr add 192.0.2.10/32 dev lo
  $busybox ip addr add 203.0.113.1/32 dev lo

  # A machine on cgroup v2 has none of these. Its lab can have only a guest as the node, which needs none.
  [[ -d /sys/fs/cgroup/pids ]] || controllers=()
  umount --recursive /sys/fs/cgroup
  mount -o remount,bind,ro /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in "${controllers[@]}"; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controller"
  done

  for folder in /run /dev/shm; do mount -t tmpfs tmpfs $folder; done
  for folder in /var/lib /var/log; do mount --bind "$(mktemp -d)" $folder; done
  mkdir /var/lib/kubelet
  mount -t tmpfs -o size=400m tmpfs /var/lib/kubelet
  mount --bind /dev/null /dev/kmsg
  mount --bind "$(mktemp)" /etc/resolv.conf

  # Only the namespace's own network settings can be written. The kubelet finds the values it wants.
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    shadow=$(mktemp)
    echo "${setting#*=}" >"$shadow"
    mount --bind "$shadow" "/proc/sys/${setting%=*}"
  done
  # unshare has made every mount private, so this shares them within the lab alone.
  mount --make-rshared /

  # Not exec: as PID 1, the shell reaps the runtime's orphans while it waits.
  "$@" &
  wait $!
}

if [[ $$ == 1 && -n ${LAB:-} ]]; then inside "$@"; else outside "$@"; fi
