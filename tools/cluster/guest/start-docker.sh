#!/bin/sh
# Starts Docker with the images, unless it is running.
set -eu
[ ! -e /run/docker.pid ] || exit 0
setsid dockerd </dev/null >/var/log/dockerd.log 2>&1 &
timeout 600 sh -c 'until docker version >/dev/null 2>&1; do sleep 1; done'
/guest/load-images.sh docker
