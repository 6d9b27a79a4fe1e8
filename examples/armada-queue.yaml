# A queue in Armada's form, for berth queue create -f and for armadactl create -f.
apiVersion: armadaproject.io/v1beta1
kind: Queue
name: research
priorityFactor: 2
labels:
  team: vision
permissions:
  - subjects:
      - {kind: Group, name: researchers}
    verbs: [submit, cancel, watch]
resourceLimitsByPriorityClassName:
  armada-default:
    maximumResourceFraction:
      cpu: 0.5
      nvidia.com/gpu: 0.25
