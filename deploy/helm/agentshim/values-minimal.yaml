# The smallest installation that works: one gateway and one small Claude Code worker.
gateway:
  replicas: 1
workerDefaults:
  resources:
    requests: { cpu: 100m, memory: 1Gi }
    limits: { memory: 1536Mi }
  diskGi: 4
nats:
  storage: 2Gi
redis:
  storage: 1Gi
