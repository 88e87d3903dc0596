#!/usr/bin/env bash
# Runs the checker against a build in which forks hold nothing, and against one that never deletes a part of a conversation.
set -euo pipefail
cd "$(dirname "$0")"
./must-fail.sh holds 'lost bytes' 22 pkg/broker/holds.go 's/range c.Inherited.From {/range c.Inherited.From[:0] {/'
./must-fail.sh trimming 'not held' 22 pkg/broker/trim.go 's/listing.DeleteExcept(ctx, kept); err != nil/ctx.Err(); listing == nil/'
