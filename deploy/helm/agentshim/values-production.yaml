# A starting point for a team. It needs KEDA and the Prometheus operator.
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
  autoscaling: { enabled: true }
nats:
  replicas: 3
monitoring: { serviceMonitor: true, rules: true, dashboard: true }
