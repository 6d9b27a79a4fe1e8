#!/bin/sh
# Prints a month's hours for each project as CSV. A job names its project with --label project=NAME.
# Run it with: sh examples/monthly-usage.sh 'last month' > hours.csv

berth usage --by label:project,user --since "$1" --until "$1" --csv
