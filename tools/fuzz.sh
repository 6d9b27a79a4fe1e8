#!/usr/bin/env bash
# fuzz.sh BUILD SECONDS [TARGET...]: runs each target, one to a core. Corpora, logs and findings are
# kept in BUILD/fuzz.
set -euo pipefail
program=$1/tests/fuzz/fuzz folder=$1/fuzz seconds=$2
shift 2

run_one() {
  mkdir -p "$folder/$1"
  if BERTH_FUZZ=$1 "$program" -max_total_time="$seconds" \
    -max_len=8192 -timeout=20 -rss_limit_mb=3000 -artifact_prefix="$folder/$1-" "$folder/$1" \
    >"$folder/$1.log" 2>&1; then
    echo "$1: $(grep '^Done' "$folder/$1.log")"
  else
    echo "$1: FOUND A FAULT; see $folder/$1.log"
    return 1
  fi
}
export -f run_one
export program folder seconds

if (($# > 0)); then printf '%s\n' "$@"; else "$program"; fi |
  xargs --max-procs "$(nproc)" --replace bash -c 'run_one {}'
