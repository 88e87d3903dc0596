{{- $name := include "agentshim.name" . }}
{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "agentshim.labels" (list . "secrets") | nindent 4 }}
  annotations:
    # The Secret stays after an uninstall, because the volumes stay too.
    helm.sh/resource-policy: keep
data:
  {{- range list "token" "nats-password" "redis-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-config
  labels: {{- include "agentshim.labels" (list . "secrets") | nindent 4 }}
data:
  callers.yaml: {{ dict "callers" .Values.callers | toYaml | b64enc }}
  agents.yaml: {{ toYaml .Values.agentsFile | b64enc }}
