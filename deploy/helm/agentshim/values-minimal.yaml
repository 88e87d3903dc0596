# The smallest installation that works: one gateway and one small Claude Code worker, which runs one turn at a time.
gateway:
  replicas: 1
workerDefaults:
  replicas: 1
  resources:
    limits: { memory: 1536Mi }
  diskGi: 4
nats:
  storage: 2Gi
redis:
  storage: 1Gi
