{{- define "agentshim.name" -}}
{{- .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-agentshim" .Release.Name) (contains "agentshim" .Release.Name)) | trunc 35 | trimSuffix "-" -}}
{{- end }}

{{- define "agentshim.secret" -}}
{{- .Values.existingSecret | default (include "agentshim.name" .) -}}
{{- end }}

{{/* These two take (list $ COMPONENT). */}}
{{- define "agentshim.selector" -}}
app.kubernetes.io/name: agentshim
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "agentshim.labels" -}}
{{ include "agentshim.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Takes (list $ TARGET), a target of the Dockerfile. */}}
{{- define "agentshim.image" -}}
{{- $ := first . -}}
{{ $.Values.image.repository }}-{{ last . }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}
{{- end }}

{{/* The enabled workers by agent, each with its defaults filled in. */}}
{{- define "agentshim.workers" -}}
{{- $all := dict -}}
{{- range $agent, $own := .Values.workers -}}
{{- if dig "enabled" true $own -}}
{{- $_ := set $all $agent (mergeOverwrite (deepCopy $.Values.workerDefaults) $own) -}}
{{- end -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}

{{/* Takes the values of nats or of redis. */}}
{{- define "agentshim.bundled" -}}
{{- if not (or .externalURL .urlSecret) }}true{{ end -}}
{{- end }}

{{/* What every pod's spec has. Takes (list $ VALUES), where the values may place the pod. */}}
{{- define "agentshim.pod" -}}
{{- $ := first . -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml $.Values.podSecurityContext | nindent 2 }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $name, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "runtimeClassName" }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "agentshim.probes" -}}
livenessProbe:
  httpGet: { path: /healthz, port: http }
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: http }
  periodSeconds: 3
  timeoutSeconds: 3
ports:
  - { name: http, containerPort: 9910 }
  - { name: metrics, containerPort: 9090 }
{{- end }}

{{/* Takes the values of nats or of redis. */}}
{{- define "agentshim.claim" -}}
volumeClaimTemplates:
  - metadata: { name: data }
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .storageClassName }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources: { requests: { storage: {{ quote .storage }} } }
{{- end }}
