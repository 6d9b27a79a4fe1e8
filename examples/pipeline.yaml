# Submit it from an empty folder: berth submit examples/pipeline.yaml
# A step waits for others by their names.
set: pipeline
cpus: 0.5

jobs:
  - name: prepare
    command: mkdir shards && echo prepared >> journal
  - name: shard
    after: prepare
    array: 1-500%8
    command: echo "$((BERTH_ARRAY_INDEX * BERTH_ARRAY_INDEX))" >> "shards/$BERTH_ARRAY_INDEX"
  - name: merge
    after: shard
    command: cat shards/* > merged && echo merged >> journal
  - name: report
    after: merge
    command: awk '{ sum += $1 } END { print NR " shards add up to " sum }' merged >> journal
  - name: alarm
    after-failure: report
    command: echo "there is no report" >> journal
