# A job file in Armada's form. It needs a server or agent started with --images or --kubernetes.
queue: default
jobSetId: example
jobs:
  - priority: 0
    podSpec:
      containers:
        - name: greet
          image: alpine
          command: [echo]
          args: ["$(GREETING) from a pod spec"]
          env:
            - {name: GREETING, value: hello}
          resources:
            requests: {cpu: 150m, memory: 64Mi}
            limits: {cpu: 150m, memory: 64Mi}
