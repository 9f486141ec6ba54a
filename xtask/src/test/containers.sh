#!/usr/bin/env bash
# Usage: containers.sh PREFIX
# Unpacks Debian's container engines into PREFIX/engines, and a small system with Python into
# PREFIX/root. Installing the engines would start daemons and change the machine's firewall.
set -euo pipefail
prefix=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

quietly() { "$@" >"$work/log" 2>&1 || { tail -n 30 "$work/log" >&2; return 1; }; }

# With lists of its own, apt needs no root and leaves the system's as they are.
mkdir -p "$work/lists/partial" "$prefix"
apt=(apt-get "-oDir::State::Lists=$work/lists" "-oDir::Cache=$work" -oDebug::NoLocking=true)
# One unreachable source fails the update, while the others may well have what we need.
quietly "${apt[@]}" update || true

unpack() {
    local directory=$1 package
    shift
    quietly "${apt[@]}" install --download-only --yes --no-install-recommends "$@"
    for package in "$work"/archives/*.deb; do
        dpkg --extract "$package" "$directory"
        rm "$package"
    done
}

unpack "$prefix/engines" --reinstall runc containerd docker.io podman conmon \
    golang-github-containers-common
# Told that nothing is installed, apt fetches every dependency.
touch "$work/status"
unpack "$work/all" "-oDir::State::status=$work/status" python3 busybox-static

# Every test imports the image, so it gets only what the workloads use. Python moves to a path
# that the machine lacks, so that it can be found only through the container's own root.
cd "$work/all"
root=$prefix/root
python=$(readlink usr/bin/python3)
mkdir -p "$root"/{bin,dev,etc,lib,proc,run,sys,tmp,opt/image/{bin,lib}}
cp "usr/bin/$python" "$root/opt/image/bin/python"
cp -a "usr/lib/$python" "$root/opt/image/lib"
cp -a lib/*/lib{c,m,z,expat,gcc_s}.so* usr/lib/*/libffi.so* "$root/lib"
cp -a --parents lib*/ld-linux* lib/*/ld-linux* "$root"
cp bin/busybox "$root/bin"
ln -s busybox "$root/bin/sh"
