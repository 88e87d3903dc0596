#!/usr/bin/env bash
# Shows that the checker can fail: it runs against a build in which a worker may write a job that it has lost.
set -euo pipefail
cd "$(dirname "$0")/../.."
dir=$(mktemp -d)
trap 'rm -r "$dir"' EXIT
sed 's/ || j.FencingToken != c.Job.FencingToken//' pkg/broker/claim.go >"$dir/claim.go"
sed 's/if j.State.Final() {/if false {/' pkg/broker/finish.go >"$dir/finish.go"
echo "{\"Replace\": {\"pkg/broker/claim.go\": \"$dir/claim.go\", \"pkg/broker/finish.go\": \"$dir/finish.go\"}}" >"$dir/overlay.json"
go build -overlay "$dir/overlay.json" -o "$dir/agentshim" ./cmd/agentshim
AGENTSHIM_TEST_BINARY=$dir/agentshim go test -count=1 ./tools/chaos -run EachPartBreaks -chaos.faults 54 >"$dir/log" || true
if ! grep -m 3 -E -o '(two outcomes|run twice|out of order|forgotten): \S+' "$dir/log"; then
  echo "Without fencing, the checker still found nothing." >&2
  exit 1
fi
echo "Without fencing, the checker fails, as it should."
