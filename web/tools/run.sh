#!/usr/bin/env bash
# run.sh TOOL.ts [ARGS], because Node.js 18 does not read TypeScript.
set -euo pipefail
esbuild "$1" --bundle --packages=external --platform=node --format=esm --log-level=warning |
  node --input-type=module - "${@:2}"
