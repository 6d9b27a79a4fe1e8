#!/bin/sh
# A month's hours for each project, for a spreadsheet. Jobs name theirs with --label project=NAME.
# Run it with: sh examples/monthly-usage.sh 'last month' > hours.csv

berth usage --by label:project,user --since "$1" --until "$1" --csv
