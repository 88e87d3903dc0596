{{- if not .Values.restore }}
{{- $name := include "agentshim.name" . }}
{{- range $agent, $worker := include "agentshim.workers" . | fromYaml }}
{{- if and $.Values.sharedVolume.existingClaim (eq $worker.mode "pod") }}
{{- fail (printf "sharedVolume works only in the dense mode: set workerDefaults.mode=dense, or workers.%s.mode=dense" $agent) }}
{{- end }}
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
    matchLabels: {{- include "agentshim.selector" (list $ "worker") | nindent 6 }}
      agentshim/agent: {{ quote $agent }}
  template:
    metadata:
      labels: {{- include "agentshim.labels" (list $ "worker") | nindent 8 }}
        agentshim/agent: {{ quote $agent }}
      {{- $annotations := dict "checksum/agents" (toYaml $.Values.agentsFile | sha256sum) "kubectl.kubernetes.io/default-container" "worker" }}
      annotations: {{- merge $annotations $worker.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "agentshim.pod" (list $ $worker) | nindent 6 }}
      # After the drain, the worker needs time to stop, save and report the turns that are still running.
      terminationGracePeriodSeconds: {{ add $worker.drainSeconds 30 }}
      {{- if eq $worker.mode "pod" }}
      initContainers:
        - {{ include "agentshim.prepareContainer" (list $ $worker) | indent 10 | trim }}
      {{- end }}
      containers:
        - {{ include "agentshim.workerContainer" (list $ $worker $agent) | indent 10 | trim }}
        {{- if eq $worker.mode "pod" }}
        - {{ include "agentshim.sandboxContainer" (list $ $worker) | indent 10 | trim }}
        {{- end }}
      volumes: {{- include "agentshim.volumes" $ | nindent 8 }}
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
