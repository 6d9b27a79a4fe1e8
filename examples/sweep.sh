#!/bin/sh
# Submit it with: berth submit examples/sweep.sh
#BERTH --name sweep --array 1-8
#BERTH --cpus 0.5 --memory 64M --time 5m

echo "the square of $BERTH_ARRAY_INDEX is $((BERTH_ARRAY_INDEX * BERTH_ARRAY_INDEX))"
