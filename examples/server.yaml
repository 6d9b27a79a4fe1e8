# Use it with: berth serve --config examples/server.yaml
# The keys are the flags of `berth serve`.
cpus: 6
memory: 24G
resource:
  licence: 2
node-grace: 10m
history-retention: 90d
