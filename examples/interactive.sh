#!/bin/sh
# Run it with: sh examples/interactive.sh
set -e

printf 'pear\napple\n' | berth run -- sort

job=$(berth submit --time 10m --env STAGE=warm-up -- sleep 600)
until berth exec "$job" -- printenv STAGE 2>/dev/null; do sleep 0.1; done
berth update "$job" --time 2h
berth cancel "$job"
