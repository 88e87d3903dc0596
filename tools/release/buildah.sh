#!/usr/bin/env bash
# Builds and runs the images without a container engine or a registry. It needs root, mmdebstrap and netavark.
# The base images are made from Debian's packages and this machine's Go, Node and CA certificates.
set -euo pipefail
cd "$(dirname "$0")/../.."
dir=$PWD/.cache/images
if [ -z "${INSIDE:-}" ]; then
  GO_ROOT=$(go env GOROOT) GO_MODULES=$(go env GOMODCACHE) INSIDE=1 exec unshare --mount --pid --fork --mount-proc --kill-child "$0" "$@"
fi
# shellcheck source=tools/release/buildah-setup.sh
source tools/release/buildah-setup.sh
[ "$1" != bases ] || fetch_debian
hide_machine_state

bases() {
  [ ! -e "$dir/bases" ] || return 0
  make_node_image
  local base
  base=$(buildah from "${options[@]}" --pull=never localhost/node)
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
