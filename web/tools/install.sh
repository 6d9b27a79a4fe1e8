#!/bin/sh
# Installs the packages of package-lock.json into node_modules, unless they are there already.
set -eu
cd "$(dirname "$0")/.."
stamp=node_modules/.installed-lock.json
cmp -s package-lock.json "$stamp" && exit
npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2
cp package-lock.json "$stamp"
