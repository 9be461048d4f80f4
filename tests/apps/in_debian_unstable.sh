#!/usr/bin/env bash
# Runs a command in the project's folder, on Debian unstable with its ROCm. The first run makes that system with
# debootstrap. It needs root.
#
#   DEBIAN_ROOT    where that system is kept (.cache/debian-unstable)
#   DEBIAN_MIRROR  where its packages come from (this machine's Debian mirror)
set -euo pipefail
project=$(cd "$(dirname "$0")/../.." && pwd)
root=${DEBIAN_ROOT:-$project/.cache/debian-unstable}
packages=(hipcc libhipblas-dev libhipblaslt-dev libibverbs-dev g++ cmake make)

fail() {
    echo "$1" >&2
    exit 2
}

# The mounts are private to the command, so that removing the folder can never reach the project.
inside() {
    unshare --mount bash -ec '
        mount -t proc proc "$1/proc"
        mount --bind -o ro "$2" "$1/mnt"
        exec chroot "$1" env -i -C /mnt PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive "${@:3}"
    ' inside "$root" "$project" "$@"
}

((EUID == 0)) || fail "debootstrap and chroot need root"
if [[ ! -e $root/bootstrapped ]]; then
    command -v debootstrap >/dev/null || fail "debootstrap is not installed"
    mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    [[ $mirror ]] || fail "apt knows no Debian mirror; name one in DEBIAN_MIRROR"
    mkdir -p "$root"
    debootstrap --variant=minbase unstable "$root" "$mirror"
    # This machine's proxy and the like.
    apt-config dump Acquire::http Acquire::https Acquire::Check-Date Acquire::Check-Valid-Until \
        >"$root/etc/apt/apt.conf.d/host"
    touch "$root/bootstrapped"
fi
if [[ ! -e $root/installed ]]; then
    inside apt-get update -qq
    inside apt-get install -y -qq --no-install-recommends "${packages[@]}"
    inside apt-get clean
    touch "$root/installed"
fi
inside "$@"
