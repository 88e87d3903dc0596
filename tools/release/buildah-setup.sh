# shellcheck shell=bash
# Sets buildah up to work without a container engine or a registry. A script sources this at the repository's top,
# in a mount namespace of its own, with $dir as the folder for the images. It needs root, mmdebstrap and netavark.
: "${dir:?}"
mount -t tmpfs tmpfs /run
export PATH=$PATH:$PWD/.cache/deploy/bin HOME=$dir/home CONTAINERS_STORAGE_CONF=$dir/storage.conf
mkdir -p "$HOME/.config/containers" "$dir/tmp"
cp .cache/deploy/etc/containers/policy.json "$HOME/.config/containers/"
printf '[storage]\ndriver="overlay"\ngraphroot="%s/graph"\nrunroot="/run/containers"\n' "$dir" >"$dir/storage.conf"
options=(--network host --isolation chroot --ulimit nofile=4096:4096 --ulimit nproc=4096:4096)

# mmdebstrap needs the machine's own /var/lib, so this comes before hide_machine_state.
fetch_debian() {
  [ ! -e "$dir/root.tar" ] || return 0
  mmdebstrap --variant=apt --mode=root --include=ca-certificates,libstdc++6 --skip=output/dev \
    bookworm "$dir/new.tar" /etc/apt/sources.list.d/debian.sources
  mv "$dir/new.tar" "$dir/root.tar"
}

# buildah writes to these folders, whatever its settings say.
hide_machine_state() {
  for scratch in /var/lib /var/tmp /var/cache; do
    mount -t tmpfs tmpfs $scratch
  done
}

# localhost/node stands in for NODE_IMAGE. It has Debian's packages and this machine's Node and CA certificates.
make_node_image() {
  [ ! -e "$dir/node" ] || return 0
  local base npm
  npm=$(dirname "$(dirname "$(readlink -f "$(command -v npm)")")")
  base=$(buildah from "${options[@]}" scratch)
  buildah add "$base" "$dir/root.tar" /
  buildah copy "$base" /etc/ssl/certs/ca-certificates.crt /etc/machine-ca.crt
  buildah copy "$base" "$(readlink -f "$(command -v node)")" /usr/local/bin/node
  buildah copy "$base" "$npm" /usr/local/lib/node_modules/npm
  buildah run --network host --isolation chroot "$base" -- ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
  buildah config --env npm_config_cafile=/etc/machine-ca.crt --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
  buildah commit --rm "$base" localhost/node
  touch "$dir/node"
}
