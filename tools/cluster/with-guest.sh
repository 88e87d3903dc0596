#!/usr/bin/env bash
# Runs a command beside a Kubernetes cluster whose one node is a QEMU guest, in network, mount and PID namespaces of their own.
# The command has kubectl and helm, and `ssh -F /run/cluster/ssh guest` leads into the guest. Everything ends with the command.
#
# If another call's guest is still up, the command joins that one. So `with-guest.sh bash` keeps a guest while you debug.
set -euo pipefail
top=$(cd "$(dirname "$0")/../.." && pwd)
cluster=$top/.cache/cluster
run=/run/cluster
binary=usr/local/bin/agentshim
export PATH=$top/.cache/deploy/bin:$cluster/coredns/bin:$PATH KUBECONFIG=$run/kubeconfig
# These features of the CPU are slow to emulate.
machine=(-machine q35 -cpu "max,la57=off,erms=off" -smp 2 -m 8G -nodefaults -display none -kernel "$cluster/guest/vmlinuz")

in_guest() { ssh -F $run/ssh guest "$@"; }

# start PROGRAM ARGUMENT... runs a server, which logs to .cache/cluster/logs.
start() { "$@" </dev/null >"$cluster/logs/$1.log" 2>&1 & }

wait_for() {
  local deadline=$((SECONDS + 600))
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)); then
      echo "\`$*\` still fails after 10 minutes: see $cluster/logs" >&2
      exit 1
    fi
    sleep 1
  done
}

make_network() {
  ip link set lo up
  ip tuntap add tap0 mode tap
  ip address add 10.77.0.1/24 dev tap0
  ip link set tap0 up
  ip route add 10.244.0.0/24 via 10.77.0.2 # Pods
  ip route add 10.96.0.0/24 via 10.77.0.2  # Services
}

# A virtual machine can offer a KVM under which no guest gets anywhere. With no disk, a kernel that works panics within seconds.
kvm_works() {
  timeout 20 qemu-system-x86_64 -accel kvm "${machine[@]}" -no-reboot -append 'quiet panic=-1' 2>/dev/null
}

start_guest() {
  local disk images=() accelerators=(-accel "tcg,thread=multi,tb-size=1024")
  if kvm_works; then
    accelerators=(-accel kvm "${accelerators[@]}")
  else
    echo "KVM does not work here, so the guest is emulated." >&2
  fi
  for disk in "$cluster"/disks/*.raw; do
    images+=(-drive "file=$disk,format=raw,if=virtio,readonly=on")
  done
  # The binary under test is the images' top layer.
  install -D "$cluster/bin/agentshim" $run/binary/$binary
  mkfs.ext4 -q -L binary -d $run/binary $run/binary.raw 512M >/dev/null
  images+=(-drive "file=$run/binary.raw,format=raw,if=virtio")
  # On a busy machine the kernel would give up the TSC for a clock that is far slower to read.
  local kernel='root=/dev/vda rw console=ttyS0 quiet mitigations=off init_on_alloc=0 tsc=reliable net.ifnames=0'
  # With snapshot=on, the guest's writes go to a file in TMPDIR that ends with QEMU.
  TMPDIR=$cluster qemu-system-x86_64 -daemonize "${accelerators[@]}" "${machine[@]}" \
    -serial "file:$cluster/logs/console.log" -initrd "$cluster/guest/initrd" \
    -append "$kernel init=/usr/bin/tini -- /guest/init.sh" \
    -drive "file=$cluster/guest/disk.raw,format=raw,if=virtio,snapshot=on" "${images[@]}" -device virtio-rng-pci \
    -netdev tap,id=net,ifname=tap0,script=no,downscript=no -device virtio-net-pci,netdev=net,romfile=
  cat >$run/ssh <<END
Host guest
  HostName 10.77.0.2
  User root
  IdentityFile $cluster/guest/key
  IdentityAgent none
  BatchMode yes
  ConnectTimeout 30
  StrictHostKeyChecking accept-new
  UserKnownHostsFile $run/known_hosts
  LogLevel error
END
}

start_control_plane() {
  openssl genrsa -out $run/accounts.key 2048
  echo 'test-token,admin,1,system:masters' >$run/tokens.csv
  start etcd --data-dir $run/etcd --unsafe-no-fsync --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=$run --bind-address=10.77.0.1 --advertise-address=10.77.0.1 \
    --token-auth-file=$run/tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 \
    --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true \
    --kubelet-preferred-address-types=InternalIP --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=$run/accounts.key --service-account-signing-key-file=$run/accounts.key
  wait_for test -s $run/apiserver.key
  {
    kubectl config set-cluster test --server=https://10.77.0.1:6443 --certificate-authority=$run/apiserver.crt --embed-certs
    kubectl config set-credentials test --token=test-token
    kubectl config set-context test --cluster=test --user=test
    kubectl config use-context test
  } >/dev/null
  wait_for kubectl get --raw /readyz
  kubectl create --filename "$top/tools/cluster/patient-probes.yaml" >/dev/null
  # A busy machine can keep an emulated node silent for longer than the default grace period.
  start kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 --node-monitor-grace-period=10m \
    --service-account-private-key-file=$run/accounts.key --root-ca-file=$run/apiserver.crt
  start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  printf '. {\n bind 10.77.0.1\n kubernetes cluster.local {\n kubeconfig %s test\n }\n}\n' "$KUBECONFIG" >$run/Corefile
  start coredns -conf $run/Corefile
}

start_node() {
  wait_for in_guest true
  in_guest 'cat >/guest/kubeconfig' <"$KUBECONFIG"
  in_guest 'cat >/guest/index.tar' <"$cluster/disks/index.tar"
  in_guest /guest/start-node.sh >"$cluster/logs/node.log"
  wait_for kubectl wait --for=condition=Ready node/guest
}

# In a guest that was kept, containers that start from now on run the newest binary.
update_binary() {
  local path=/layers/binary/$binary
  ! cmp -s "$cluster/bin/agentshim" $run/binary/$binary || return 0
  in_guest "cat >$path.new && chmod 755 $path.new && mv $path.new $path" <"$cluster/bin/agentshim"
  cp "$cluster/bin/agentshim" $run/binary/$binary
}

case ${CLUSTER_STAGE:-} in
"")
  # The lock is held for as long as a guest is up.
  exec 9>>"$cluster/lock"
  if flock --nonblock 9; then
    echo $$ >"$cluster/pid"
    CLUSTER_STAGE=boot exec unshare --net --mount --pid --fork --mount-proc --kill-child "$0" "$@"
  fi
  CLUSTER_STAGE=joined exec nsenter --target "$(pgrep --parent "$(cat "$cluster/pid")")" --net --mount --pid --wd="$PWD" "$0" "$@"
  ;;
boot)
  mount -t tmpfs tmpfs /run
  mkdir -p $run "$cluster/logs"
  make_network
  start_guest
  start_control_plane
  start_node
  echo "The node is ready after $SECONDS s." >&2
  touch $run/ready
  ;;
joined)
  wait_for test -e $run/ready
  update_binary
  ;;
esac
CLUSTER_STAGE=joined "$@"
