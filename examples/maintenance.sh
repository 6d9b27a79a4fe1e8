#!/bin/sh
# Empties a node, runs a repair, and gives the node back.
# Run it with: sh examples/maintenance.sh NODE DEADLINE COMMAND...
set -e
node=$1 deadline=$2
shift 2

berth drain node "$node" --deadline "$deadline" --reason "for $1" --wait
"$@"
berth uncordon node "$node"
