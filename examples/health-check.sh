#!/bin/sh
# For: berth agent --health-check 'sh examples/health-check.sh /scratch'
# Its last line becomes the reason.

probe=$(mktemp "$1/health.XXXXXX") || {
  echo "$1 is not writable"
  exit 1
}
rm "$probe"
