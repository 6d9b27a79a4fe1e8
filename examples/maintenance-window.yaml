# A busy cluster. After one day, a maintenance window on a quarter of its nodes is announced for the
# next. Try it with and without --ignore-reservations, and with and without --ignore-limits:
#   berth simulate examples/maintenance-window.yaml --until 49h
clusters:
  - name: lab
    pool: default
    nodeTemplates:
      - number: 8
        labels: {row: a}
        totalResources:
          resources: {cpu: 32, memory: 128Gi}
      - number: 24
        labels: {row: b}
        totalResources:
          resources: {cpu: 32, memory: 128Gi}
---
reservations:
  - name: firmware
    announce: 24h
    start: 48h
    end: 52h
    allNodes: true
    select: {row: a}
    maintenance: true
---
# Together these ask for a little more than the cluster has. As with real users, the time limits are
# well above most run times.
randomSeed: 1
queues:
  - name: sweeps
    jobTemplates:
      - number: 60
        repeat: {numTimes: 240, period: 15m}
        timeLimit: 2h
        runtimeDistribution: {minimum: 10m, tailMean: 15m}
        requirements:
          resourceRequirements:
            requests: {cpu: 2, memory: 4Gi}
  - name: analysis
    jobTemplates:
      - number: 10
        repeat: {numTimes: 240, period: 15m}
        timeLimit: 8h
        runtimeDistribution: {minimum: 1h, tailMean: 90m}
        requirements:
          resourceRequirements:
            requests: {cpu: 4, memory: 16Gi}
  - name: training
    jobTemplates:
      - number: 5
        repeat: {numTimes: 60, period: 1h}
        timeLimit: 24h
        runtimeDistribution: {minimum: 4h, tailMean: 4h}
        requirements:
          resourceRequirements:
            requests: {cpu: 8, memory: 32Gi}
      - number: 4
        gangCardinality: 4
        repeat: {numTimes: 20, period: 3h}
        timeLimit: 4h
        runtimeDistribution: {minimum: 3h}
        requirements:
          resourceRequirements:
            requests: {cpu: 32, memory: 64Gi}
