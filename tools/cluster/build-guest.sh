#!/usr/bin/env bash
# Builds the guest's kernel and disk in .cache/cluster/guest, unless they are there. It needs root and mmdebstrap.
set -euo pipefail
cd "$(dirname "$0")/../.."
[ $$ = 1 ] || exec unshare --mount --pid --fork --mount-proc --kill-child tools/cluster/build-guest.sh
dir=$PWD/.cache/cluster/guest
root=$dir/root
mkdir -p "$dir"

if [ ! -e "$dir/vmlinuz" ]; then
  rm -rf "$root"
  packages=linux-image-cloud-amd64,kmod,mount,procps,tini,busybox-static,dropbear-bin,iproute2,iptables,conntrack
  packages+=,containerd,runc,containernetworking-plugins,docker.io
  mmdebstrap --variant=apt --mode=root --include=$packages --skip=output/dev bookworm "$root" /etc/apt/sources.list.d/debian.sources
  cp -L .cache/deploy/bin/{kubelet,kube-proxy,docker-compose} "$root/usr/local/bin/"
  rm -f "$dir/key"
  ssh-keygen -q -t ed25519 -N '' -C '' -f "$dir/key"
  install -D -m 600 "$dir/key.pub" "$root/root/.ssh/authorized_keys"
  cp "$root"/boot/initrd.img-* "$dir/initrd"
  cp "$root"/boot/vmlinuz-* "$dir/vmlinuz"
fi

wanted=$(cat tools/cluster/guest/* | sha256sum)
if [ "$wanted" != "$(cat "$dir/disk.id" 2>/dev/null)" ]; then
  cp -rT tools/cluster/guest "$root/guest"
  # The file is sparse. Its size lets the scheduler place pods that ask for the chart's default disk.
  rm -f "$dir/disk.raw"
  mkfs.ext4 -q -N 500000 -O ^has_journal -d "$root" "$dir/disk.raw" 256G
  echo "$wanted" >"$dir/disk.id"
fi
