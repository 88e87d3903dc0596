# A starting point for a team. It needs KEDA, the Prometheus operator, and a claim named agentshim-backups.
gateway:
  autoscaling: { enabled: true }
ingress:
  enabled: true
  host: agents.example.com
  tlsSecretName: agents-tls
workers:
  claude:
    autoscaling: { minReplicas: 2 }
  codex: { enabled: true }
  gemini:
    enabled: true
    autoscaling: { minReplicas: 0 }
workerDefaults:
  # Each worker runs one turn at a time.
  autoscaling: { enabled: true, maxReplicas: 30 }
  resources:
    requests: { cpu: 500m, memory: 2Gi, ephemeral-storage: 8Gi }
  serviceAccount: { create: true }
nats:
  replicas: 3
backup:
  existingClaim: agentshim-backups
monitoring: { serviceMonitor: true, rules: true, dashboard: true }
