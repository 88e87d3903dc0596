#!/usr/bin/env bash
# Shows that the checker can fail: it runs against a build with a fault, and must then report one of the findings.
# usage: must-fail.sh WHAT FINDINGS FAULTS [FILE SED-SCRIPT]...
set -euo pipefail
what=$1 findings=$2 faults=$3
shift 3
cd "$(dirname "$0")/../.."
dir=$(mktemp -d)
trap 'rm -r "$dir"' EXIT
replacements=
while (($# > 0)); do
  broken=$dir/$(basename "$1")
  sed "$2" "$1" >"$broken"
  if cmp -s "$1" "$broken"; then
    echo "$1 no longer has the text that $2 replaces." >&2
    exit 1
  fi
  replacements+="${replacements:+, }\"$1\": \"$broken\""
  shift 2
done
echo "{\"Replace\": {$replacements}}" >"$dir/overlay.json"
go build -overlay "$dir/overlay.json" -o "$dir/agentshim" ./cmd/agentshim
AGENTSHIM_TEST_BINARY=$dir/agentshim go test -count=1 ./tools/chaos -run EachPartBreaks -chaos.faults "$faults" >"$dir/log" || true
if ! grep -m 3 -E -o "($findings): \S+" "$dir/log"; then
  echo "Without $what, the checker still found nothing. The test began:" >&2
  head -n 20 "$dir/log" >&2
  exit 1
fi
echo "Without $what, the checker fails, as it should."
