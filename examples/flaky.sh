#!/bin/sh
# Exit code 75 means "try again later". Any other failure is final.
# Submit it with: berth submit examples/flaky.sh
#BERTH --retry-on 75 --retries 4 --retry-delay 100ms..1m
#BERTH --memory 64M --retry-memory 2x

if [ "$BERTH_RUN" -lt 3 ]; then
  echo "the database is busy" >&2
  exit 75
fi
echo "done in run $BERTH_RUN"
