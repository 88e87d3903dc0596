# You build the images from the project's Dockerfile. The chart expects them to be named
# <repository>-gateway and <repository>-worker-<agent>.
image:
  repository: agentshim
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
# Replaces the prefix of every resource's name, which by default comes from the release's name.
fullnameOverride: ""

# The name of a Secret with the keys `token` (the owner's token), `nats-password` and `redis-password`.
# If this is empty, the chart generates the three values and keeps them across upgrades.
# A tool that only renders the chart, such as Argo CD, cannot keep them, so name a Secret if you use such a tool.
existingSecret: ""

# Environment variables for all gateways and workers, such as `SHIM_LOG_LEVEL: debug`. docs/settings.md lists them.
settings: {}

# More callers, written like the list under `callers:` in docs/callers.md. A change needs no restart.
callers: []

# The identity provider through which people sign in. These values set SHIM_OIDC_ISSUER and its siblings.
oidc:
  issuer: ""
  audience: ""
  clientId: ""
  claim: ""

# The content of the agents file, with the keys `agents` and `repos`. docs/agents.md describes it.
agentsFile: {}

git:
  # The URL prefixes that may be cloned. If this is empty, any public https repository may be, without credentials.
  allowedRepos: []
  # The name of a Secret with the credentials for those repositories.
  # It has the key `token`, or the keys `ssh-key` and `known-hosts`, or all three.
  # For pull requests it may also have `forge-token`, or `github-app-id` and `github-app-key`.
  existingSecret: ""

gateway:
  replicas: 2
  # A HorizontalPodAutoscaler, which replaces `replicas`.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 6
    targetCPUUtilizationPercentage: 70
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    # Keep this above SHIM_GATEWAY_MEMORY_MB, which is 700 by default.
    limits: { memory: 768Mi }
  # Environment variables for the gateways only. They override `settings`.
  env: {}
  # More variables, volumes and mounts, written as in a Pod. The pods that back up and restore get them too.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # With neither `create` nor a name, the pods use the namespace's default account. No pod gets a token for the Kubernetes API.
  serviceAccount:
    create: false
    name: ""
    annotations: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # The default spreads the pods over the nodes where it can. A constraint with no labelSelector gets that of these pods.
  topologySpreadConstraints: []

service:
  type: ClusterIP
  port: 9910

# The address at which clients reach the gateway.
# The default is https://<ingress.host> if the Ingress has TLS, or the HTTPRoute's first host if that has TLS.
# Otherwise it is the address in each request.
publicURL: ""

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  # These annotations are for ingress-nginx. Traefik needs none.
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3700"
    # An import may be as large as a workspace. The gateway bounds each body itself, so nginx must not store it first.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"

# A route for the Gateway API, as an alternative to the Ingress.
httpRoute:
  enabled: false
  parentRefs: []
  hostnames: []
  # Whether clients reach those hosts with https.
  tls: true
  # Set this for GKE's own Gateway classes, which take the timeout and the health check from resources of their own.
  gke: false

# Each enabled agent gets a Deployment of workers. An agent's entry can override any value of `workerDefaults`.
workers:
  claude:
    enabled: true
  codex:
    enabled: false
  gemini:
    enabled: false

workerDefaults:
  # `pod` serves one conversation at a time in each pod, with the agent in a container that has no secret. It works on any kernel.
  # `dense` serves many in one container, and keeps them apart with Landlock. See "The two modes" in docs/helm.md.
  mode: pod
  # The name of a Secret with the agent's model key. Each of its keys, such as ANTHROPIC_API_KEY, becomes a variable.
  # The default is <prefix>-<agent>, which is agentshim-claude for Claude Code in a release named agentshim.
  existingSecret: ""
  # An image to use in place of the standard worker image, for example to add your toolchain.
  image: ""
  # In the pod mode, this is how many turns run at once.
  replicas: 3
  # How many workers a rollout may stop before their replacements are ready. Raise it only if the cluster has no room for one more pod.
  maxUnavailable: 0
  # For the agent and its commands. The requests are small so that a small cluster has room. Raise them to what your builds use.
  resources:
    requests: { cpu: 100m, memory: 512Mi, ephemeral-storage: 1Gi }
    limits: { memory: 4Gi }
  # For the worker's own container in the pod mode. It clones and saves workspaces, which takes about 1 GB for a very large repository.
  workerResources:
    requests: { cpu: 50m, memory: 128Mi, ephemeral-storage: 256Mi }
    limits: { memory: 2Gi }
  # For the container in which git reads the agent's files, in the pod mode.
  toolsResources:
    requests: { cpu: 10m, memory: 32Mi, ephemeral-storage: 64Mi }
    limits: { memory: 1Gi }
  # The size of the pod's disk, which is only a cache. A turn that fills 90% of it is stopped.
  # Idle workspaces and cached repositories may use half of it.
  # A repository lies there several times: as its mirror, in each workspace, and while its base is stored.
  diskGi: 40
  # `emptyDir` is the node's disk. `claim` is a volume for each pod, which is deleted with it.
  # `auto` is `claim` on GKE, and in the pod mode with a runtimeClassName. Otherwise it is `emptyDir`.
  diskVolume: auto
  diskStorageClassName: ""
  # A stopping worker hands each turn over at its next step. This is how long it waits for a running command, before it cuts that off.
  drainSeconds: 3600
  # Scales the workers on the number of waiting and running jobs, in place of `replicas`. This needs KEDA.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 10
    # How many waiting and running jobs KEDA aims to have for each dense worker. In the pod mode it is always 1.
    jobsPerWorker: 4
    # How long a job waits for the first worker to start, if minReplicas is 0.
    startSeconds: 600
  # A runtime that puts each pod in a virtual machine also protects against kernel exploits.
  runtimeClassName: ""
  # Environment variables for the workers only. They override `settings`.
  env: {}
  # More variables and mounts for the worker, written as in a Pod. The agent does not get them.
  extraEnv: []
  extraVolumeMounts: []
  # More volumes, for the worker, the sandbox or the sidecars to mount.
  extraVolumes: []
  # Variables and mounts for the agent and its commands, so every caller can read them. The worker has these variables too.
  sandbox:
    env: {}
    extraEnv: []
    extraVolumeMounts: []
  # Containers that run beside the agent, such as a database for its tests. They last as long as the pod,
  # so a conversation finds what earlier ones, of any caller, have left there. They need another user than the agent's.
  sidecars: []
  # As for the gateway. The default name is <prefix>-worker-<agent>. A cloud's token for it reaches only the worker's container.
  serviceAccount:
    create: false
    name: ""
    annotations: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # The default spreads the pods over the nodes where it can. A constraint with no labelSelector gets that of these pods.
  topologySpreadConstraints: []

# A ReadWriteMany claim that all workers mount as SHIM_WORKDIR. Every caller can then read and change all of it.
# It needs the dense mode.
sharedVolume:
  existingClaim: ""

# A bucket for transcripts and workspaces, in place of NATS. docs/storage.md says how to move an installation.
blobs:
  # Such as s3://my-bucket/agentshim?region=eu-west-1. A private endpoint needs a rule in networkPolicy.workerEgress.
  url: ""
  # A bucket that is only read, during a move.
  fallbackURL: ""
  # The name of a Secret with the keys `access-key` and `secret-key`.
  existingSecret: ""

# A CronJob that writes backups to a claim. They hold every caller's conversations, and are not encrypted. See docs/storage.md.
backup:
  # The name of a PersistentVolumeClaim. If this is empty, no backups are taken.
  existingClaim: ""
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  # How many backups stay. The claim needs room for one more.
  keep: 7
  timeoutSeconds: 21600
  # With `restore`, the name of the file in the claim to restore in place of stdin, or `newest`.
  restoreFile: ""

# Runs a Pod that waits for a backup on its stdin, in place of the gateways and workers. See docs/storage.md.
restore: false

nats:
  # The chart runs NATS for you. To use your own, set externalURL, or set urlSecret to a Secret with the key `url`.
  externalURL: ""
  urlSecret: ""
  image: nats:2.15.3-alpine
  # Use 1 for a single server, or 3 for a cluster. With your own NATS, this is the number of replicas of each stream.
  replicas: 1
  # NATS uses three quarters of it. A repository's base takes about twice its compressed files.
  storage: 50Gi
  storageClassName: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # The default spreads the pods over the nodes where it can. A constraint with no labelSelector gets that of these pods.
  topologySpreadConstraints: []

redis:
  # The chart runs Redis for you. To use your own, set externalURL, or set urlSecret to a Secret with the key `url`.
  externalURL: ""
  urlSecret: ""
  image: redis:8.8-alpine
  storage: 10Gi
  storageClassName: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

tracing:
  # Where traces are sent with OTLP over HTTP, such as http://collector.observability:4318.
  # The default is the bundled Jaeger, if that is enabled.
  endpoint: ""
  # The start of the console's links to traces. The console appends the trace's id.
  traceURL: ""

# The bundled Jaeger keeps traces only in memory, so use it only for trying things out.
jaeger:
  enabled: false
  image: jaegertracing/jaeger:2.12.0
  resources:
    requests: { cpu: 50m, memory: 256Mi }
    limits: { memory: 1Gi }
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# An HTTP proxy for the outgoing requests of gateways, workers and agents.
proxy:
  url: ""
  # More hosts to reach directly. Loopback and the cluster's own names always are.
  noProxy: []
  # The name of a ConfigMap whose key `ca.crt` holds every certificate authority to trust, including the public ones.
  caConfigMap: ""

networkPolicy:
  enabled: true
  # Who may connect to the gateway, the metrics and Jaeger's query API, as lists of NetworkPolicy peers.
  # An empty list admits anyone to the gateway and the metrics, and nobody to Jaeger.
  gatewayFrom: []
  metricsFrom: []
  jaegerFrom: []
  # Workers can reach DNS, the bundled services and public addresses. Add egress rules here for anything else,
  # such as your own NATS, Redis, proxy, trace collector or git server.
  workerEgress: []
  # Closes the public addresses too, which leaves `proxy.url` as the way out. The proxy needs a rule in workerEgress.
  proxyOnly: false
  # The peers that workers may then reach on port 53. The default is the pods in kube-system.
  dnsTo: []

monitoring:
  # The ServiceMonitor and the alerting rules need the Prometheus operator.
  serviceMonitor: false
  rules: false
  # The dashboard needs Grafana's dashboard sidecar.
  dashboard: false
  # More labels for those three resources.
  labels: {}

# These two meet the `restricted` Pod Security Standard.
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
