#!/usr/bin/env bash
# Puts the system programs that the tests need into DIR/bin, without root: those on PATH, else
# conda-forge's, else the distribution's own packages, unpacked in DIR.
set -euo pipefail
mkdir -p "$1/bin"
dir=$(cd "$1" && pwd)

declare -A package_of=([redis-server]=redis-server [shellcheck]=shellcheck [bwrap]=bubblewrap [socat]=socat)
missing=()
for program in "${!package_of[@]}"; do
  if [ -x "$dir/bin/$program" ]; then
    continue
  elif path=$(command -v "$program"); then
    ln -sf "$path" "$dir/bin/$program"
  else
    missing+=("$program")
  fi
done
[ ${#missing[@]} -gt 0 ] || exit 0
packages=()
for program in "${missing[@]}"; do packages+=("${package_of[$program]}"); done

from_conda() {
  "$1" create --yes --quiet --prefix "$dir/conda" --channel conda-forge "${packages[@]}"
  for program in "${missing[@]}"; do ln -sf "$dir/conda/bin/$program" "$dir/bin/$program"; done
}

from_apt() {
  local apt=(apt-get -qq -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State::Lists=$dir/apt/lists" -o "Dir::Cache=$dir/apt")
  mkdir -p "$dir/apt/lists/partial" "$dir/apt/archives/partial"
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends "${packages[@]}"
  for archive in "$dir"/apt/archives/*.deb; do dpkg -x "$archive" "$dir/apt/root"; done
  local libraries
  libraries=$(find "$dir/apt/root" -name 'lib*.so*' -printf '%h\n' | sort -u | paste -sd:)
  for program in "${missing[@]}"; do
    printf '#!/bin/sh\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$libraries" "$dir/apt/root/usr/bin/$program" >"$dir/bin/$program"
    chmod +x "$dir/bin/$program"
  done
}

if conda=$(command -v micromamba || command -v mamba || command -v conda); then
  from_conda "$conda"
elif command -v apt-get >/dev/null; then
  from_apt
else
  echo "Install ${packages[*]} with your package manager, or install micromamba, and run this again." >&2
  exit 1
fi
