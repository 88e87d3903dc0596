#!/usr/bin/env bash
# Puts the system programs that the tests need into DIR/bin, without root: those on PATH, else
# conda-forge's, else the distribution's own packages, unpacked in DIR.
set -euo pipefail
mkdir -p "$1/bin"
dir=$(cd "$1" && pwd)

declare -A package_of=([redis-server]=redis-server [shellcheck]=shellcheck [bwrap]=bubblewrap [socat]=socat [chromium]=chromium [git-lfs]=git-lfs [jq]=jq
  [weed]='seaweedfs!=4.18') # that version holds up writes for 15 s after each start
# Debian has no Gitea. The rest are for tools/rig/realwork.go, and Debian's builds of them work only where apt installs them.
declare -A conda_package_of=([script]=util-linux [tmux]=tmux [initdb]=postgresql [pg_ctl]=postgresql [psql]=postgresql
  [java]=openjdk [mvn]=maven [gdb]=gdb [rustc]=rust [gitea]=gitea)
for program in "${!conda_package_of[@]}"; do package_of[$program]=${conda_package_of[$program]}; done
conda=$(command -v micromamba || command -v mamba || command -v conda || true)
for_conda=() for_apt=() missing=()
for program in "${!package_of[@]}"; do
  if [ -x "$dir/bin/$program" ]; then
    continue
  elif path=$(command -v "$program"); then
    ln -sf "$path" "$dir/bin/$program"
  elif [ -n "$conda" ] && [ "$program" != chromium ]; then # conda-forge has no Chromium
    for_conda+=("$program")
  elif [ -n "${conda_package_of[$program]:-}" ]; then
    missing+=("$program")
  elif [ "$program" != weed ]; then # Debian has no SeaweedFS
    for_apt+=("$program")
  fi
done

from_conda() {
  local packages=() prefix
  prefix=$(mktemp -u "$dir/conda.XXXX") # so that a later run, for another program, leaves these alone
  for program; do packages+=("${package_of[$program]}"); done
  "$conda" create --yes --quiet --prefix "$prefix" --channel conda-forge "${packages[@]}"
  for program; do ln -sf "../${prefix##*/}/bin/$program" "$dir/bin/$program"; done # a test moves DIR
}

from_apt() {
  local packages=(fonts-dejavu-core) root=$dir/apt/root libraries
  for program; do packages+=("${package_of[$program]}"); done
  local apt=(apt-get -qq -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State::Lists=$dir/apt/lists" -o "Dir::Cache=$dir/apt")
  mkdir -p "$dir/apt/lists/partial" "$dir/apt/archives/partial"
  "${apt[@]}" update || true # one source that is down should not matter, and the next step says if it does
  "${apt[@]}" install --yes --download-only --no-install-recommends "${packages[@]}"
  for archive in "$dir"/apt/archives/*.deb; do dpkg -x "$archive" "$root"; done
  libraries=$(find "$root" -name 'lib*.so*' -printf '%h\n' | sort -u | paste -sd:)
  cat >"$root/fonts.conf" <<EOF
<fontconfig>
  <dir>/usr/share/fonts</dir><dir>$root/usr/share/fonts</dir><cachedir>$dir/apt/fonts</cachedir>
  <alias><family>monospace</family><prefer><family>DejaVu Sans Mono</family></prefer></alias>
  <match><edit name="family" mode="append_last"><string>DejaVu Sans</string></edit></match>
</fontconfig>
EOF
  for program; do
    path=$root/usr/bin/$program
    [ "$program" != chromium ] || path=$root/usr/lib/chromium/chromium # the other is a script for the installed one
    printf '#!/bin/sh\nFONTCONFIG_FILE=%q LD_LIBRARY_PATH=%q exec %q "$@"\n' "$root/fonts.conf" "$libraries" "$path" >"$dir/bin/$program"
    chmod +x "$dir/bin/$program"
  done
}

# Always this version, since each finds other things. Debian has none, and building it takes minutes.
linter=2.12.2
if [ -x "$dir/bin/golangci-lint" ]; then
  :
elif [ -n "$conda" ]; then
  package_of[golangci-lint]=golangci-lint=$linter for_conda+=(golangci-lint)
else
  GOBIN=$dir/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$linter"
fi

[ ${#for_conda[@]} -eq 0 ] || from_conda "${for_conda[@]}"
if [ ${#for_apt[@]} -gt 0 ] && ! command -v apt-get >/dev/null; then
  echo "Install ${for_apt[*]} with your package manager, and run this again." >&2
  exit 1
fi
[ ${#for_apt[@]} -eq 0 ] || from_apt "${for_apt[@]}"

# A confined agent may run what lies on PATH, but not what a link or a script there leads to. This one needs no library.
lfs=$dir/apt/root/usr/bin/git-lfs
[ -x "$lfs" ] || lfs=$(realpath "$dir/bin/git-lfs")
[ "$lfs" -ef "$dir/bin/git-lfs" ] && [ ! -L "$dir/bin/git-lfs" ] || cp --remove-destination "$lfs" "$dir/bin/git-lfs"

if [ ! -x "$dir/bin/weed" ]; then
  echo "The tests of buckets need SeaweedFS, which only conda-forge packages. Install micromamba, mamba or conda, or put the" >&2
  echo "program weed from https://github.com/seaweedfs/seaweedfs/releases on PATH. Then run this again." >&2
  exit 1
fi
if [ ${#missing[@]} -gt 0 ]; then
  echo "The tests need ${missing[*]}. Install micromamba, mamba or conda, or put those programs on PATH." >&2
  echo "Then run this again." >&2
  exit 1
fi
