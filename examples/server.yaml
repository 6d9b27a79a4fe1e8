# Use it with: berth serve --config examples/server.yaml
# The keys are the flags of `berth serve`.
cpus: 6
memory: 24G
resource:
  licence: 2
gpus: A100:2
label:
  rack: r1
floating:
  matlab: 10
priority-class:
  interactive: 1500
node-grace: 10m
history-retention: 90d
