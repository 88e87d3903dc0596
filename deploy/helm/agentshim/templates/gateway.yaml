{{- if not .Values.restore }}
{{- $name := include "agentshim.name" . }}
{{- $gateway := .Values.gateway }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-gateway
  labels: {{- include "agentshim.labels" (list . "gateway") | nindent 4 }}
spec:
  {{- if not $gateway.autoscaling.enabled }}
  replicas: {{ $gateway.replicas }}
  {{- end }}
  strategy: { rollingUpdate: { maxUnavailable: 0 } }
  selector:
    matchLabels: {{- include "agentshim.selector" (list . "gateway") | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "agentshim.labels" (list . "gateway") | fromYaml) (default dict $gateway.podLabels) | toYaml | nindent 8 }}
      annotations: {{- merge (dict "checksum/agents" (toYaml .Values.agentsFile | sha256sum)) $gateway.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "agentshim.gatewayPod" . | nindent 6 }}
      {{- include "agentshim.spread" (list $gateway (include "agentshim.selector" (list . "gateway"))) | nindent 6 }}
      containers:
        - name: gateway
          image: {{ include "agentshim.image" (list . "gateway") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [gateway]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: SHIM_TOKEN
              valueFrom: { secretKeyRef: { name: {{ include "agentshim.secret" . }}, key: token } }
            {{- $oidc := .Values.oidc }}
            {{- $own := dict "SHIM_PUBLIC_URL" (include "agentshim.publicURL" .) "SHIM_TRACE_URL" .Values.tracing.traceURL "SHIM_CALLERS_FILE" "/run/agentshim/config/callers.yaml" }}
            {{- $_ := merge $own (dict "SHIM_OIDC_ISSUER" $oidc.issuer "SHIM_OIDC_AUDIENCE" $oidc.audience "SHIM_OIDC_CLIENT_ID" $oidc.clientId "SHIM_OIDC_CLAIM" $oidc.claim) }}
            {{- include "agentshim.env" (list . (merge $own (include "agentshim.workerWait" . | fromYaml)) $gateway) | trim | nindent 12 }}
          {{- include "agentshim.probes" . | nindent 10 }}
          # This pause lets the Service remove the pod before the gateway stops accepting calls.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          resources: {{- toYaml $gateway.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts: {{- include "agentshim.mounts" (list . $gateway) | nindent 12 }}
      volumes: {{- include "agentshim.volumes" (list . $gateway) | nindent 8 }}
{{- if $gateway.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}-gateway
  labels: {{- include "agentshim.labels" (list . "gateway") | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-gateway }
  minReplicas: {{ $gateway.autoscaling.minReplicas }}
  maxReplicas: {{ $gateway.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: {{ $gateway.autoscaling.targetCPUUtilizationPercentage }} } }
{{- end }}
{{- end }}
