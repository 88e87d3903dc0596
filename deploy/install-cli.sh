#!/bin/sh
# Installs the tested version of one CLI in /opt/cli, in an image.
set -eu
cd /opt/cli
version=$(node --print "require('./pinned/package.json').dependencies['$1']")
npm install --prefix . --cache /tmp/npm --ignore-scripts --no-audit --no-fund "$1@$version"
# Claude Code's install script only puts its binary in place, and is the one that has to run.
if [ "$1" = @anthropic-ai/claude-code ]; then
  node "node_modules/$1/install.cjs"
fi
rm -rf /tmp/npm
