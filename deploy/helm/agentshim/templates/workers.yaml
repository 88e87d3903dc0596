{{- if not .Values.restore }}
{{- $name := include "agentshim.name" . }}
{{- range $agent, $worker := include "agentshim.workers" . | fromYaml }}
{{- include "agentshim.checkWorker" (list $ $worker $agent) }}
{{- $selector := printf "%s\nagentshim/agent: %q" (include "agentshim.selector" (list $ "worker")) $agent }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-worker-{{ $agent }}
  labels: {{- include "agentshim.labels" (list $ "worker") | nindent 4 }}
spec:
  {{- if not $worker.autoscaling.enabled }}
  replicas: {{ $worker.replicas }}
  {{- end }}
  strategy: { rollingUpdate: { maxUnavailable: {{ $worker.maxUnavailable }} } }
  # A pod that fails soon after it was ready replaces no other.
  minReadySeconds: 10
  # In a full cluster, a new pod has to wait until an old one has drained.
  progressDeadlineSeconds: {{ add $worker.drainSeconds 630 }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      {{- $labels := merge (fromYaml $selector) (include "agentshim.labels" (list $ "worker") | fromYaml) }}
      labels: {{- merge $labels (default dict $worker.podLabels) | toYaml | nindent 8 }}
      annotations: {{- include "agentshim.workerAnnotations" (list $ $worker) | nindent 8 }}
    spec:
      {{- include "agentshim.pod" (list $ $worker) | nindent 6 }}
      {{- include "agentshim.spread" (list $worker $selector) | nindent 6 }}
      {{- with include "agentshim.serviceAccount" (list $ $worker (printf "worker-%s" $agent)) }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      # After the drain, the worker needs time to stop the commands that still run, and to hand their turns over.
      terminationGracePeriodSeconds: {{ add $worker.drainSeconds 30 }}
      {{- if or (eq $worker.mode "pod") $worker.sidecars }}
      initContainers:
        {{- if eq $worker.mode "pod" }}
        - {{ include "agentshim.prepareContainer" (list $ $worker) | indent 10 | trim }}
        {{- end }}
        {{- range $worker.sidecars }}
        - {{ include "agentshim.sidecar" (list $ .) }}
        {{- end }}
      {{- end }}
      containers:
        - {{ include "agentshim.workerContainer" (list $ $worker $agent) | indent 10 | trim }}
        {{- if eq $worker.mode "pod" }}
        - {{ include "agentshim.sandboxContainer" (list $ $worker) | indent 10 | trim }}
        - {{ include "agentshim.toolsContainer" (list $ $worker) | indent 10 | trim }}
        {{- end }}
      volumes: {{- include "agentshim.volumes" (list $ $worker) | nindent 8 }}
        {{- include "agentshim.workerVolumes" (list $ $worker) | nindent 8 }}
{{- if $worker.autoscaling.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}-worker-{{ $agent }}
  labels: {{- include "agentshim.labels" (list $ "worker") | nindent 4 }}
spec:
  scaleTargetRef: { name: {{ $name }}-worker-{{ $agent }} }
  minReplicaCount: {{ $worker.autoscaling.minReplicas }}
  maxReplicaCount: {{ $worker.autoscaling.maxReplicas }}
  pollingInterval: 5
  cooldownPeriod: 900
  triggers:
    - type: metrics-api
      metadata:
        url: http://{{ $name }}-gateway-metrics.{{ $.Release.Namespace }}.svc:9090/load/{{ $agent }}
        valueLocation: jobs
        targetValue: {{ eq $worker.mode "pod" | ternary 1 $worker.autoscaling.jobsPerWorker | quote }}
{{- end }}
{{- end }}
{{- end }}
