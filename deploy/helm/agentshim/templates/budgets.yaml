{{- define "agentshim.budget" }}
{{- $ := index . 0 }}
{{- $values := index . 2 }}
{{- $scales := dig "autoscaling" "enabled" false $values }}
{{- if gt (int (ternary (dig "autoscaling" "maxReplicas" 0 $values) $values.replicas $scales)) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ list (include "agentshim.name" $) (index . 1) (index . 3) | compact | join "-" }}
  labels: {{- include "agentshim.labels" (list $ (index . 1)) | nindent 4 }}
spec:
  maxUnavailable: 1
  {{- if eq (index . 1) "worker" }}
  # Workers that have no key are never ready, and must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels: {{- include "agentshim.selector" (list $ (index . 1)) | nindent 6 }}
      {{- with index . 3 }}
      agentshim/agent: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}

{{- include "agentshim.budget" (list . "gateway" .Values.gateway "") }}
{{- if include "agentshim.bundled" .Values.nats }}
{{- include "agentshim.budget" (list . "nats" .Values.nats "") }}
{{- end }}
{{- range $agent, $worker := include "agentshim.workers" . | fromYaml }}
{{- include "agentshim.budget" (list $ "worker" $worker $agent) }}
{{- end }}
