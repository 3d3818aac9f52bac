#!/usr/bin/env bash
# Puts a kernel, an initramfs and a root folder for the node on cgroup v2 into .tools/guest, and installs QEMU.
# It takes the runtime, and Debian's package lists, from what prepare.sh has unpacked.
set -euo pipefail
cd "$(dirname "$0")/../.."
runtime=$PWD/.tools/runtime guest=$PWD/.tools/guest
busybox=$runtime/image/bin/busybox

[[ $(uname -m) == x86_64 ]] || { echo "scripts/test node: the node on cgroup v2 needs an x86-64 machine" >&2 && exit 1; }
if ! command -v qemu-system-x86_64 >/dev/null || ! command -v mke2fs >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends qemu-system-x86 e2fsprogs >/dev/null
fi
[[ ! -e $guest/initramfs || tests/node/guest-init.sh -nt $guest/initramfs ]] || exit 0

rm -rf "$guest"
mkdir -p "$guest"/{kernel,early/{bin,dev,disk},root/{bin,dev,etc,lab,proc,run,sys,tmp,var/log}}
lists=$runtime/containerd-1.6
apt=(-o "Dir::Etc::sourcelist=$lists/sources.list" -o Dir::Etc::sourceparts=- -o "Dir::State::lists=$lists/lists"
  -o "Dir::Cache=$lists" -o APT::Sandbox::User=root)
kernel=$(apt-cache "${apt[@]}" depends linux-image-cloud-amd64 | sed -n 's/ *Depends: //p')
(cd "$guest/kernel" && apt-get -qq "${apt[@]}" download "$kernel" && dpkg --extract ./*.deb .)
cp "$guest"/kernel/boot/vmlinuz-* "$guest/vmlinuz"
(cd "$guest/kernel" && find lib/modules \( -name 'virtio*.ko' -o -name '*failover.ko' -o -name overlay.ko \) \
  -exec cp --parents {} "$guest/early" \;)
rm -rf "$guest/kernel"

for folder in "$guest"/{early,root}; do
  install tests/node/guest-init.sh "$folder/init"
  cp "$busybox" "$folder/bin/"
  for applet in $("$busybox" --list); do [[ $applet == busybox ]] || ln -s busybox "$folder/bin/$applet"; done
done
for program in "$runtime"/containerd-2/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$runtime"/usr/{sbin/runc,lib/cni/loopback} \
  "$(scripts/tool kubernetes-node=1.34.3)/kubelet"; do
  cp "$program" "$guest/root/bin/"
  # ldd fails for a static program, which needs nothing.
  { ldd "$program" 2>/dev/null || true; } | sed -n 's|^[^/]*\(/[^ ]*\).*|\1|p' | while read -r library; do
    install -D "$library" "$guest/root$(realpath --no-symlinks "$library")"
  done
done
echo root:x:0:0::/:/bin/sh >"$guest/root/etc/passwd"
touch "$guest"/root/etc/{hosts,resolv.conf}
(cd "$guest/early" && find . | "$busybox" cpio -o -H newc) >"$guest/unfinished"
mv "$guest/unfinished" "$guest/initramfs"
