#!/bin/sh
# A gang that saves its work when it is warned, and goes on from there when it starts again.
# Submit it with: berth submit examples/checkpoint.sh STEPS
#BERTH --gang 2 --preemptible --signal USR1@1m

file=checkpoint.$RANK
step=$(cat "$file" 2>/dev/null || echo 0)
trap 'echo "$step" > "$file"; echo "saved step $step"; exit' USR1
echo "one of $WORLD_SIZE, led by $MASTER_ADDR:$MASTER_PORT, from step $step"
while [ "$step" -lt "$1" ] && [ ! -e enough ]; do
  sleep 0.05
  step=$((step + 1))
done
