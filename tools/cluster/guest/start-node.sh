#!/bin/sh
# Makes the guest a node of the cluster. Each program logs to /var/log.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
start() { setsid "$@" </dev/null >"/var/log/$1.log" 2>&1 & }

start containerd --config /guest/containerd.toml
timeout 600 sh -c 'until ctr version >/dev/null 2>&1; do sleep 1; done'
/guest/load-images.sh containerd
start kubelet --config /guest/kubelet.yaml --kubeconfig /guest/kubeconfig --node-ip 10.77.0.2 --housekeeping-interval 30s
start kube-proxy --kubeconfig /guest/kubeconfig --cluster-cidr 10.244.0.0/24
