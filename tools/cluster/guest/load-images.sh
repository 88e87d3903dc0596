#!/bin/sh
# Loads the index of images into containerd or Docker, and mounts each layer's files where the engine has unpacked its marker.
set -eu
case $1 in
containerd) ctr --namespace k8s.io images import /guest/index.tar ;;
docker) docker load --input /guest/index.tar ;;
esac
for marker in $(find "/var/lib/$1" -xdev -maxdepth 5 -name '.layer-*' | sort); do
  mount --bind "/layers/${marker##*/.layer-}" "${marker%/*}"
done
