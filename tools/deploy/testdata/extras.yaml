# What an operator adds to the pods.
settings: { SHIM_PASS_ENV: "CI_*", SHIM_LOG_LEVEL: debug, SHIM_ONE_CONTEXT: true, SHIM_TRUSTED_CALLERS: true }
gateway:
  replicas: 1
  serviceAccount: { create: true }
  extraEnv: [{ name: SHIM_LOG_LEVEL, valueFrom: { configMapKeyRef: { name: logs, key: level } } }]
  extraVolumes: [{ name: nats-creds, secret: { secretName: nats-creds } }]
  extraVolumeMounts: [{ name: nats-creds, mountPath: /run/nats }]
workers:
  codex: { enabled: true, mode: dense, diskVolume: claim, diskStorageClassName: fast }
workerDefaults:
  replicas: 1
  priorityClassName: agents
  serviceAccount:
    create: true
    name: agents
    annotations: { eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/agents" }
  podLabels: { azure.workload.identity/use: "true" }
  podAnnotations: { eks.amazonaws.com/skip-containers: mesh }
  topologySpreadConstraints: [{ maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule }]
  extraEnv: [{ name: WORKER_ONLY, valueFrom: { secretKeyRef: { name: ours, key: worker } } }]
  extraVolumes:
    - { name: identity, projected: { sources: [{ serviceAccountToken: { audience: cloud, path: token } }] } }
    - { name: toolchain, configMap: { name: toolchain } }
  extraVolumeMounts: [{ name: identity, mountPath: /run/identity }]
  sandbox:
    env: { PGHOST: localhost, LARGE: 20000000 }
    extraEnv: [{ name: NPM_TOKEN, valueFrom: { secretKeyRef: { name: ours, key: npm } } }]
    extraVolumeMounts: [{ name: toolchain, mountPath: /opt/toolchain }]
  sidecars:
    - { name: postgres, image: "postgres:17", securityContext: { runAsUser: 999, readOnlyRootFilesystem: false } }
    - { name: cache, image: "memcached:1" }
nats: { nodeSelector: { pool: data }, priorityClassName: agents }
redis: { nodeSelector: { pool: data }, tolerations: [{ key: data, operator: Exists }] }
