# A week of gangs from 2 to 64 nodes, which ask for 94% of 32 racks with 16 nodes each. Compare:
#   berth simulate examples/gangs-on-racks.yaml --count-domains rack
#   berth simulate examples/gangs-on-racks.yaml --topology rack
clusters:
  - name: lab
    pool: default
    nodeTemplates:
      - {number: 16, labels: {rack: r01}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r02}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r03}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r04}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r05}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r06}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r07}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r08}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r09}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r10}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r11}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r12}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r13}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r14}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r15}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r16}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r17}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r18}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r19}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r20}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r21}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r22}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r23}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r24}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r25}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r26}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r27}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r28}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r29}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r30}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r31}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
      - {number: 16, labels: {rack: r32}, totalResources: {resources: {cpu: 64, memory: 1Ti}}}
---
randomSeed: 1
queues:
  - name: training
    weight: 1
    jobTemplates:
      - number: 2
        gangCardinality: 2
        earliestSubmitTime: 0m
        repeat: {numTimes: 1440, period: 7m}
        runtimeDistribution: {minimum: 136m}
        requirements:
          resourceRequirements:
            requests: {cpu: 64, memory: 512Gi}
      - number: 4
        gangCardinality: 4
        earliestSubmitTime: 1m
        repeat: {numTimes: 917, period: 11m}
        runtimeDistribution: {minimum: 178m}
        requirements:
          resourceRequirements:
            requests: {cpu: 64, memory: 512Gi}
      - number: 8
        gangCardinality: 8
        earliestSubmitTime: 2m
        repeat: {numTimes: 593, period: 17m}
        runtimeDistribution: {minimum: 199m}
        requirements:
          resourceRequirements:
            requests: {cpu: 64, memory: 512Gi}
      - number: 12
        gangCardinality: 12
        earliestSubmitTime: 3m
        repeat: {numTimes: 246, period: 41m}
        runtimeDistribution: {minimum: 241m}
        requirements:
          resourceRequirements:
            requests: {cpu: 64, memory: 512Gi}
      - number: 16
        gangCardinality: 16
        earliestSubmitTime: 4m
        repeat: {numTimes: 191, period: 53m}
        runtimeDistribution: {minimum: 304m}
        requirements:
          resourceRequirements:
            requests: {cpu: 64, memory: 512Gi}
      - number: 32
        gangCardinality: 32
        earliestSubmitTime: 5m
        repeat: {numTimes: 68, period: 149m}
        runtimeDistribution: {minimum: 325m}
        requirements:
          resourceRequirements:
            requests: {cpu: 64, memory: 512Gi}
      - number: 64
        gangCardinality: 64
        earliestSubmitTime: 6m
        repeat: {numTimes: 21, period: 487m}
        runtimeDistribution: {minimum: 388m}
        requirements:
          resourceRequirements:
            requests: {cpu: 64, memory: 512Gi}
