#!/bin/sh
# The first process of the node on cgroup v2, in its initramfs and then again on its disk.
export PATH=/bin AWS_EC2_METADATA_DISABLED=true
mount -t devtmpfs devtmpfs /dev

if [ ! -d /lab ]; then
  depmod
  modprobe -a virtio_pci virtio_blk virtio_net overlay
  until mount -t ext4 /dev/vda /disk; do sleep 1; done
  exec switch_root /disk /init
fi

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/shm /dev/pts
mount -t devpts devpts /dev/pts
for folder in /run /dev/shm; do mount -t tmpfs tmpfs $folder; done
mount --make-rshared /

hostname n1
ip link set lo up
ip link set eth0 up
ip address add 192.0.2.10/24 dev eth0
# The API server. QEMU makes the guest's connections from inside the lab, which has no route out.
ip route add 203.0.113.1 via 192.0.2.1

containerd --config /lab/containerd.toml >/var/log/containerd.log 2>&1 &
for archive in /lab/*.tar; do
  # After a power cut, the images are there already.
  [ -e "$archive" ] || break
  until ctr --namespace k8s.io images import "$archive"; do sleep 1; done
  rm "$archive"
done
# It exits if containerd does not listen yet.
until kubelet --config /lab/kubelet.json --kubeconfig /lab/kubeconfig --node-ip 192.0.2.10; do
  sleep 1
done >/var/log/kubelet.log 2>&1 &

# The test's commands come by the second serial port, one to a line.
exec </dev/ttyS1 >/dev/ttyS1
stty raw -echo
echo "[done]"
while read -r command; do
  sh -c "$command" </dev/null 2>&1
  echo "[done]"
done
