#!/bin/sh
# Checks that a folder is writable. Use it with:
#   berth agent --health-check 'sh examples/health-check.sh /scratch'
# If it fails, the node takes no new jobs, and the last line of its output is shown as the reason.

probe=$(mktemp "$1/health.XXXXXX") || {
  echo "$1 is not writable"
  exit 1
}
rm "$probe"
