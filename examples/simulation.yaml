# Try it with: berth simulate examples/simulation.yaml --output results
# These are a cluster file and a workload file of Armada's simulator, as two documents.
clusters:
  - name: lab
    pool: default
    nodeTemplates:
      - number: 20
        totalResources:
          resources: {cpu: 32, memory: 256Gi}
---
randomSeed: 1
queues:
  - name: sweeps           # This queue has the cluster to itself at first.
    weight: 1
    jobTemplates:
      - number: 6000
        priorityClassName: armada-preemptible
        runtimeDistribution: {minimum: 20m, tailMean: 10m}
        requirements:
          resourceRequirements:
            requests: {cpu: 1, memory: 4Gi}
  - name: training         # After an hour, it preempts sweeps until it has 75% of the cluster.
    weight: 3
    jobTemplates:
      - number: 120
        gangCardinality: 4
        earliestSubmitTime: 1h
        runtimeDistribution: {minimum: 30m}
        requirements:
          resourceRequirements:
            requests: {cpu: 16, memory: 64Gi}
