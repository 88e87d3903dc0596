#!/usr/bin/env bash
# Has the released binary write testdata again. `make test-slow` builds that binary.
# git puts the host's name into each clone, so the test runs in a namespace with a neutral one.
set -euo pipefail
cd "$(dirname "$0")"
unshare --map-root-user --uts sh -c 'hostname example && go test -count=1 -run TestSlowFreshData . -update'
