# Build it from deploy/Dockerfile, and push it to your registry.
image:
  repository: berth
  tag: ""  # Default: the chart's appVersion.

server:
  enabled: true
  # More than one needs a database. Only the leader is ready, so the Service leads to it.
  replicas: 1
  # A Secret whose key "url" is PostgreSQL's URL. Default: SQLite, on the volume.
  databaseSecret: ""
  # A Secret of the type kubernetes.io/tls. Default: a certificate from berth's own authority.
  tlsSecret: ""
  # The flags of `berth serve`, as in its config file.
  config: {}
  serviceType: ClusterIP
  # For SQLite. It must be block storage, not a network file system. Without it all is lost with the pod.
  volume: {enabled: true, size: 20Gi, storageClass: ""}
  resources:
    requests: {cpu: 500m, memory: 1Gi}

agent:
  enabled: true
  # Give each cluster an executor of its own.
  executor: kubernetes
  # Where jobs may run. Leave out berth's own, which has its secrets.
  namespaces: [default]
  # A Secret with the keys "server" and "token". The notes say how to make it.
  secret: berth-agent
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
