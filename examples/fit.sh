#!/bin/sh
# One job for each row: berth submit --each-row examples/parameters.csv examples/fit.sh
#BERTH --name fit --at-once 2 --max-failures 3
#BERTH --output logs/%x-%A-%a.out

echo "fitting ${model:?} at ${rate:?}${note:+ ($note)}"
