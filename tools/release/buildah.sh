#!/usr/bin/env bash
# Builds and runs the images without a container engine or a registry. It needs root, mmdebstrap and netavark.
# The base images are made from Debian's packages and this machine's Go, Node and CA certificates.
set -euo pipefail
cd "$(dirname "$0")/../.."
dir=$PWD/.cache/images
if [ -z "${INSIDE:-}" ]; then
  GO_ROOT=$(go env GOROOT) GO_MODULES=$(go env GOMODCACHE) INSIDE=1 exec unshare --mount --pid --fork --mount-proc --kill-child "$0" "$@"
fi
for scratch in /run /var/lib /var/tmp /var/cache; do [ "$1" = bases ] && [ $scratch != /run ] || mount -t tmpfs tmpfs $scratch; done
export PATH=$PATH:$PWD/.cache/deploy/bin HOME=$dir/home CONTAINERS_STORAGE_CONF=$dir/storage.conf
mkdir -p "$HOME/.config/containers" "$dir/tmp"
cp .cache/deploy/etc/containers/policy.json "$HOME/.config/containers/"
printf '[storage]\ndriver="overlay"\ngraphroot="%s/graph"\nrunroot="/run/containers"\n' "$dir" >"$dir/storage.conf"
options=(--network host --isolation chroot --ulimit nofile=4096:4096 --ulimit nproc=4096:4096)

bases() {
  [ ! -e "$dir/bases" ] || return 0
  [ -e "$dir/root.tar" ] || mmdebstrap --variant=apt --mode=root --include=ca-certificates,libstdc++6 --skip=output/dev bookworm "$dir/root.tar" /etc/apt/sources.list.d/debian.sources
  mount -t tmpfs tmpfs /var/lib
  local base npm
  npm=$(dirname "$(dirname "$(readlink -f "$(command -v npm)")")")
  base=$(buildah from "${options[@]}" scratch)
  buildah add "$base" "$dir/root.tar" /
  buildah copy "$base" /etc/ssl/certs/ca-certificates.crt /etc/machine-ca.crt
  buildah copy "$base" "$(readlink -f "$(command -v node)")" /usr/local/bin/node
  buildah copy "$base" "$npm" /usr/local/lib/node_modules/npm
  buildah run --network host --isolation chroot "$base" -- ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
  buildah config --env npm_config_cafile=/etc/machine-ca.crt --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
  buildah commit "$base" localhost/node
  buildah copy "$base" "$GO_ROOT" /usr/local/go
  buildah config --env PATH=/usr/local/go/bin:/usr/bin:/bin --env GOPATH=/go --env SSL_CERT_FILE=/etc/machine-ca.crt "$base"
  buildah commit --rm "$base" localhost/golang
  touch "$dir/bases"
}

case $1 in
bases) bases ;;
build)
  TMPDIR=$dir/tmp buildah build "${options[@]}" --layers --pull=never --volume "$GO_MODULES:/go/pkg/mod" \
    --build-arg GO_IMAGE=localhost/golang --build-arg NODE_IMAGE=localhost/node --target "$2" --tag "localhost/$2" .
  ;;
inspect) buildah inspect --type image "localhost/$2" ;;
run) # TARGET OPTION... -- COMMAND...
  container=$(buildah from "${options[@]}" --pull=never "localhost/$2")
  shift 2
  flags=()
  while [ "$1" != -- ]; do flags+=("$1") && shift; done
  buildah run --network host --isolation chroot "${flags[@]}" "$container" "$@"
  ;;
esac
