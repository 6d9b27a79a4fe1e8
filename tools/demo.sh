#!/usr/bin/env bash
# Usage: demo.sh BERTH. Runs jobs from two queues on a temporary server, and cleans up.
set -euo pipefail

binary=$(realpath "$1")
scratch=$(mktemp -d)
export BERTH_STATE=$scratch/state XDG_CONFIG_HOME=$scratch/config
unset BERTH_SERVER BERTH_TOKEN
cd "$scratch"

clean_up() {
  "$binary" stop --cancel-jobs 2>/dev/null || true
  rm -rf "$scratch"
}
trap clean_up EXIT

# Shows a command as one would type it, then runs it.
berth() {
  local word shown=berth
  for word in "$@"; do
    [[ $word == *' '* ]] && shown+=" '$word'" || shown+=" $word"
  done
  printf '\n$ %s\n' "$shown"
  "$binary" "$@"
}

berth serve --detach --cpus 4 --listen :0 --grpc-listen :0
berth run -- echo hello from a job

berth queue create research --weight 3
berth queue create teaching
# shellcheck disable=SC2016 # The job's shell expands it.
work='sleep 1; echo "$BERTH_QUEUE finished part $BERTH_ARRAY_INDEX"'
berth submit --queue research --set demo --name simulate --array 1-12 -- sh -c "$work"
berth submit --queue teaching --set demo --name grade --array 1-4 -- sh -c "$work"
"$binary" wait --quiet 2_1 2_2 2_3 2_4
berth queue list
berth jobs
berth wait --set demo
berth logs 3

berth run --name doomed -- sh -c 'echo something went wrong >&2; exit 3' || echo "(exit code $?)"
berth show 4
berth jobs
berth nodes
berth stop
