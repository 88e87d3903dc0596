# The options that the chart's own values files leave off.
existingSecret: ours
imagePullSecrets: [{ name: pull }]
callers: [{ name: ci, group: ci }]
oidc: { issuer: "https://id.example.com", audience: agentshim }
agentsFile:
  agents:
    opencode: { command: [opencode, acp], state_dir: .local/share/opencode }
git: { allowedRepos: ["https://git.example.com/app/"], existingSecret: git }
httpRoute: { enabled: true, parentRefs: [{ name: main }], hostnames: [agents.example.com] }
workers:
  opencode: { image: "ours:1", existingSecret: keys, nodeSelector: { pool: agents }, env: { SHIM_MAX_TURNS: 2 } }
workerDefaults: { mode: dense, replicas: 1 }
sharedVolume: { existingClaim: shared }
blobs: { url: "s3://shim/new", fallbackURL: "s3://shim/old?region=eu-west-1", existingSecret: bucket }
nats: { urlSecret: nats }
redis: { externalURL: "rediss://redis.example.com" }
jaeger: { enabled: true }
proxy: { url: "http://proxy.example.com:3128", caConfigMap: ca }
networkPolicy:
  jaegerFrom: [{ namespaceSelector: {} }]
  workerEgress: [{ to: [{ ipBlock: { cidr: 10.1.0.0/16 } }] }]
