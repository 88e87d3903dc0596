#!/usr/bin/env bash
# Builds the images for the guest in .cache/cluster/disks. `make test-cluster` first builds the programs that go into them.
#
# An emulated guest takes many minutes to unpack an image. So each image's files become a disk, and index.tar holds only
# its configuration and a layer with one marker file. guest/load-images.sh mounts the disk in place of that layer.
set -euo pipefail
cd "$(dirname "$0")/../.."
[ $$ = 1 ] || exec unshare --mount --pid --fork --mount-proc --kill-child tools/cluster/build-images.sh
cluster=$PWD/.cache/cluster
dir=$cluster/buildah
disks=$cluster/disks
index=$cluster/index
# shellcheck source=tools/release/buildah-setup.sh
source tools/release/buildah-setup.sh
fetch_debian
hide_machine_state
make_node_image
rm -rf "$index"
mkdir -p "$disks" "$index"

# build NAME ARGUMENT... builds an image, and writes its disk if it has changed. A disk's name can have 16 characters.
build() {
  local name=$1 container files
  shift
  TMPDIR=$dir/tmp buildah build "${options[@]}" --layers --pull=never --build-arg NODE_IMAGE=localhost/node \
    --iidfile "$dir/id" --tag "localhost/$name" "$@"
  ! cmp -s "$dir/id" "$disks/$name.id" || return 0
  container=$(buildah from "${options[@]}" --pull=never "localhost/$name")
  files=$(buildah mount "$container")
  rm -f "$disks/$name".*
  mkfs.ext4 -q -L "$name" -O ^has_journal -d "$files" "$disks/$name.raw" 4G
  buildah rm "$container"
  buildah inspect --type image "localhost/$name" | jq .OCIv1 >"$disks/$name.json"
  cp "$dir/id" "$disks/$name.id"
}

# list "LAYER..." TAG... adds an image to the index. Its first layer is its disk.
list() {
  local layers layer ids=()
  read -ra layers <<<"$1"
  shift
  for layer in "${layers[@]}"; do
    touch "$index/.layer-$layer"
    tar -cf "$index/$layer.tar" -C "$index" --mtime=@0 ".layer-$layer"
    ids+=("sha256:$(sha256sum "$index/$layer.tar" | cut -d ' ' -f 1)")
  done
  jq 'del(.history) | .rootfs.diff_ids = $ARGS.positional' "$disks/${layers[0]}.json" --args "${ids[@]}" >"$index/${layers[0]}.json"
  jq -n --arg layers "${layers[*]}" \
    '($layers / " ") as $all | {Config: "\($all[0]).json", Layers: [$all[] + ".tar"], RepoTags: $ARGS.positional}' \
    --args "$@" >>"$index/entries"
}

# context NAME FILE PATH makes a folder that replaces a stage of a Dockerfile, and prints its path.
context() {
  install -D -p "$2" "$cluster/contexts/$1/$3"
  echo "$cluster/contexts/$1"
}

# The binary under test is a layer of its own, which with-guest.sh fills. A new binary therefore needs no new image.
no_binary=build=$(context none /bin/false out/agentshim)
build gateway --target gateway --build-context "$no_binary" .
list "gateway binary" agentshim-gateway:dev agentshim-gateway:latest
build worker --target worker-claude --build-context "$no_binary" .
list "worker binary" agentshim-worker-claude:dev
build toolchain --file tools/cluster/toolchain.Dockerfile tools/cluster
list "toolchain binary" toolchain:dev agentshim-claude:latest

old_binary=build=$(context released .cache/bin/agentshim-released out/agentshim)
build old-gateway --target gateway --build-context "$old_binary" "$cluster/released"
list old-gateway agentshim-gateway:released
build old-worker --target worker-claude --build-context "$old_binary" "$cluster/released"
list old-worker agentshim-worker-claude:released

# The other projects' images get stand-ins, under the names that the charts and Compose ask for.
for program in "$cluster/bin/nats-server" .cache/deploy/bin/redis-{server,cli}; do
  programs=$(context programs "$program" "bin/${program##*/}")
done
for library in .cache/deploy/lib/lib{ssl,crypto}.so.3; do
  programs=$(context programs "$library" "lib/${library##*/}")
done
for name in pause nats redis jaeger; do
  build "$name" --target "$name" --file tools/cluster/stand-ins.Dockerfile "$programs"
done
names() {
  grep -ohE "\b$1:[0-9]+\.[-.a-z0-9]+" deploy/compose/compose.yaml {.,"$cluster/released"}/deploy/helm/agentshim/values.yaml | sort -u
}
list pause localhost/pause:1
for image in nats redis jaegertracing/jaeger; do
  mapfile -t tags < <(names "$image")
  list "${image##*/}" "${tags[@]}"
done

jq --slurp . "$index/entries" >"$index/manifest.json"
(cd "$index" && tar -cf "$disks/index.tar" -- *.json *.tar)
