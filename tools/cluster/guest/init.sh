#!/bin/sh
# The guest's first process runs this, in place of systemd.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/shm /dev/pts /etc/dropbear
mount -t tmpfs tmpfs /dev/shm
mountpoint -q /dev/pts || mount -t devpts devpts /dev/pts
mount -o remount,exec,size=1G /run
mount --make-rshared /
modprobe -a virtio_net overlay br_netfilter nf_conntrack

busybox hostname guest
echo '127.0.0.1 localhost guest' >/etc/hosts
echo 'nameserver 10.77.0.1' >/etc/resolv.conf
ip link set lo up
ip address add 10.77.0.2/24 dev eth0
ip link set eth0 up
ip route add default via 10.77.0.1
sysctl -q net.ipv4.ip_forward=1

for disk in /dev/vd[b-z]; do
  layer=/layers/$(blkid -o value -s LABEL "$disk")
  mkdir -p "$layer"
  mount -o ro "$disk" "$layer"
done
mount -o remount,rw /layers/binary

exec dropbear -F -E -R -s
