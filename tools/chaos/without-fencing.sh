#!/usr/bin/env bash
# Runs the checker against a build in which a worker may write a job that it has lost, and against one whose gate ignores the lease.
set -euo pipefail
cd "$(dirname "$0")"
./must-fail.sh fencing 'two holders|two outcomes|run twice|out of order|forgotten|lost step' 54 \
  pkg/broker/claim.go 's/ || j.FencingToken != c.Job.FencingToken//' \
  pkg/broker/finish.go 's/if j.State.Final() {/if false {/'
./must-fail.sh 'a gate' 'two holders' 54 \
  services/worker/executor.go 's/return c.lease.await(ctx)/return nil/' \
  services/worker/lease.go 's/return errLeaseLapsed$/return nil/'
