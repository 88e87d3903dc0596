#!/usr/bin/env bash
# Runs the end-to-end tests against an agentshim that is built with the race detector. Arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")/.."

mkdir -p .cache/race
CGO_ENABLED=1 go build -race -o .cache/race/agentshim ./cmd/agentshim
ln -sf agentshim .cache/race/codex-mcp
ln -sf agentshim .cache/race/gemini-mcp

# A process that a test kills cannot report by its exit status, so each writes its races to a file. Some run as another user.
reports=$(mktemp -d)
trap 'rm -r "$reports"' EXIT
chmod 1777 "$reports"

status=0
AGENTSHIM_TEST_BINARY=$PWD/.cache/race/agentshim GORACE="log_path=$reports/race atexit_sleep_ms=0" \
  go test -count=1 -p 1 -parallel 3 -timeout 40m "$@" || status=$?
if [ -n "$(ls "$reports")" ]; then
  cat "$reports"/*
  echo "The race detector has reported the races above." >&2
  exit 1
fi
exit "$status"
