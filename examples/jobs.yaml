# Submit it with: berth submit examples/jobs.yaml
# The keys are the flags of `berth submit`. Top-level keys apply to every job below.
set: example
memory: 64M
time: 5m
env:
  GREETING: hello

jobs:
  - name: greet
    command: echo "$GREETING from job $BERTH_JOB_ID"   # Text runs in /bin/sh.
  - name: count
    array: 1-3
    cpus: 0.5
    command: [printenv, BERTH_ARRAY_INDEX]             # A list runs with no shell.
