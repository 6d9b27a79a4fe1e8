# Two equal queues that always have work: one has gangs of the whole cluster, the other small jobs.
# Try it with and without --usage-half-life 0:
#   berth simulate examples/gangs-and-small-jobs.yaml --until 56d
clusters:
  - name: lab
    pool: default
    nodeTemplates:
      - number: 16
        totalResources:
          resources: {cpu: 16, memory: 64Gi}
---
randomSeed: 1
queues:
  - name: gangs
    weight: 1
    jobTemplates:
      - number: 6400
        gangCardinality: 16
        runtimeDistribution: {minimum: 4h}
        requirements:
          resourceRequirements:
            requests: {cpu: 16, memory: 16Gi}
  - name: small
    weight: 1
    jobTemplates:
      - number: 100000
        runtimeDistribution: {minimum: 30m, tailMean: 30m}
        requirements:
          resourceRequirements:
            requests: {cpu: 4, memory: 4Gi}
