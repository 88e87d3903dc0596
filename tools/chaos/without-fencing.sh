#!/usr/bin/env bash
# Runs the checker against a build in which a worker may write a job that it has lost.
exec "$(dirname "$0")/must-fail.sh" fencing 'two holders|two outcomes|run twice|out of order|forgotten|lost step' 54 \
  pkg/broker/claim.go 's/ || j.FencingToken != c.Job.FencingToken//' \
  pkg/broker/finish.go 's/if j.State.Final() {/if false {/'
