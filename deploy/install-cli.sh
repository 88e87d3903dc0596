#!/bin/sh
# The Dockerfile runs this to install the tested version of one CLI in /opt/cli. The argument is its npm package.
set -eu
cd /opt/cli
version=$(node --print "require('./pinned/package.json').dependencies['$1']")
npm install --prefix . --cache /tmp/npm --ignore-scripts --no-audit --no-fund "$1@$version"
# Claude Code is the only CLI that needs its install script, which just puts its binary in place.
if [ "$1" = @anthropic-ai/claude-code ]; then
  node "node_modules/$1/install.cjs"
fi
rm -rf /tmp/npm
