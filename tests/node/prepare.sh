#!/usr/bin/env bash
# Unpacks a container runtime into .tools/runtime, installing no service, and builds the two images.
set -euo pipefail
cd "$(dirname "$0")/../.."

fail() {
  echo "scripts/test node: $1" >&2
  exit 1
}
((EUID == 0)) || fail "it needs root, to make namespaces and cgroups"
for program in unshare setpriv; do
  command -v $program >/dev/null || fail "it needs $program, from util-linux"
done

runtime=$PWD/.tools/runtime
if [[ ! -e $runtime/busybox.tar ]]; then
  command -v apt-get >/dev/null || fail "it needs apt-get, to fetch containerd"
  rm -rf "$runtime"
  mkdir -p "$runtime"/{debs,image/bin,image/tmp}
  apt-get update -qq
  (cd "$runtime/debs" && apt-get download -qq busybox-static containerd containernetworking-plugins runc)
  for deb in "$runtime"/debs/*.deb; do dpkg --extract "$deb" "$runtime"; done

  cp "$(find "$runtime" -type f -name busybox -path '*/bin/*' -print -quit)" "$runtime/image/bin/"
  for applet in sh sleep dd wc cat; do ln -s busybox "$runtime/image/bin/$applet"; done
  printf 'FROM scratch\nCOPY . /\nENV PATH=/bin\nCMD ["sleep", "2147483647"]\n' >"$runtime/image/Containerfile"
  scripts/build-image lab.invalid/busybox:1 "$runtime/busybox.tar" "$runtime/image"
fi

# Debian's suites have three generations of containerd, which all run on the C library of the oldest.
for wanted in 1.6:bookworm 1.7:trixie 2:sid; do
  folder=$runtime/containerd-${wanted%:*}
  [[ ! -e $folder/usr/bin/containerd ]] || continue
  mkdir -p "$folder/lists/partial"
  # shellcheck disable=SC2016 # apt expands this itself.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  [[ -n $mirror ]] || fail "it needs a Debian mirror among apt's sources, to fetch containerd"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror ${wanted#*:} main" >"$folder/sources.list"
  apt=(apt-get -qq -o "Dir::Etc::sourcelist=$folder/sources.list" -o Dir::Etc::sourceparts=- -o "Dir::State::lists=$folder/lists"
    -o "Dir::Cache=$folder" -o APT::Sandbox::User=root)
  (cd "$folder" && "${apt[@]}" update && "${apt[@]}" download containerd && dpkg --extract ./*.deb .)
done
scripts/build-image
