# Images are built from the project's Dockerfile, and named <repository>-gateway and <repository>-worker-<agent>.
image:
  repository: agentshim
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# A Secret with the keys `token`, `nats-password` and `redis-password`. Without one they are generated, and kept
# across upgrades. Tools that only render the chart, such as Argo CD, cannot keep them: give those a Secret.
existingSecret: ""

# Any settings of docs/settings.md, for gateways and workers alike.
settings: {}

# The list under `callers:` in a callers file. A change needs no restart.
callers: []
oidc:
  issuer: ""
  audience: ""
  clientId: ""
  claim: ""

# What an agents file holds: `agents` and `repos`.
agentsFile: {}

git:
  allowedRepos: []
  # A Secret with the key `token`, or `ssh-key` and `known-hosts`, or all three.
  existingSecret: ""

gateway:
  replicas: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 6
    targetCPUUtilizationPercentage: 70
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 768Mi }
  env: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

service:
  type: ClusterIP
  port: 9910

# Default: from the Ingress's or the HTTPRoute's host.
publicURL: ""

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  # The defaults are for ingress-nginx. Traefik needs none.
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3700"
    nginx.ingress.kubernetes.io/proxy-body-size: 16m

httpRoute:
  enabled: false
  parentRefs: []
  hostnames: []

# One Deployment for each agent that is enabled. Each may override any of workerDefaults.
workers:
  claude:
    enabled: true
  codex:
    enabled: false
  gemini:
    enabled: false

workerDefaults:
  # Each key of this Secret becomes a variable, such as ANTHROPIC_API_KEY. Default: <release's name>-<agent>.
  existingSecret: ""
  # An image of your own, such as one with your toolchain.
  image: ""
  replicas: 1
  # The worker gives its CLIs three quarters of the memory limit: see docs/deploying.md.
  resources:
    requests: { cpu: 500m, memory: 4Gi }
    limits: { memory: 4Gi }
  # The pod's disk is only a cache. Half of it is for idle conversations.
  diskGi: 20
  # How long a stopping worker lets its turns run.
  drainSeconds: 600
  # Needs KEDA.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 10
    jobsPerWorker: 4
    # How long a job waits for a worker that has to start first.
    startSeconds: 600
  runtimeClassName: ""
  env: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# A ReadWriteMany claim that all workers use as SHIM_WORKDIR. Every caller then shares it.
sharedVolume:
  existingClaim: ""

nats:
  # Set this, or urlSecret (a Secret with the key `url`), to use a NATS of your own.
  externalURL: ""
  urlSecret: ""
  image: nats:2.15.3-alpine
  # 1, or 3 for a cluster. With your own NATS, the copies of each stream.
  replicas: 1
  storage: 50Gi
  storageClassName: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }

redis:
  externalURL: ""
  urlSecret: ""
  image: redis:8.8-alpine
  storage: 10Gi
  storageClassName: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }

tracing:
  # OTLP over HTTP, such as http://collector.observability:4318. Default: the bundled Jaeger, if that is enabled.
  endpoint: ""
  # The console links to this, followed by a trace's id.
  traceURL: ""

# It keeps traces in memory, so it is for trying things out.
jaeger:
  enabled: false
  image: jaegertracing/jaeger:2.12.0
  resources:
    requests: { cpu: 50m, memory: 256Mi }
    limits: { memory: 1Gi }

proxy:
  url: ""
  noProxy: []
  # A ConfigMap whose key `ca.crt` holds all the authorities to trust, public ones too.
  caConfigMap: ""

networkPolicy:
  enabled: true
  # Peers, as in a NetworkPolicy. With none, anyone may reach the gateway and the metrics, and nobody Jaeger's query API.
  gatewayFrom: []
  metricsFrom: []
  jaegerFrom: []
  # Workers reach DNS, the bundled services and public addresses. Add egress rules for all else:
  # your own NATS, Redis, proxy, collector or git server.
  workerEgress: []

monitoring:
  # These need the Prometheus operator, and Grafana's dashboard sidecar.
  serviceMonitor: false
  rules: false
  dashboard: false
  labels: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
