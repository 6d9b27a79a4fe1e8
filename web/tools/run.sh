#!/usr/bin/env bash
# Usage: run.sh TOOL.ts [ARGS]. Compiles the tool and runs it, as Node.js 18 cannot run TypeScript.
set -euo pipefail
esbuild "$1" --bundle --packages=external --platform=node --format=esm --log-level=warning |
  node --input-type=module - "${@:2}"
