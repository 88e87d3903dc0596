{{- define "agentshim.name" -}}
{{- .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-agentshim" .Release.Name) (contains "agentshim" .Release.Name)) | trunc 35 | trimSuffix "-" -}}
{{- end }}

{{- define "agentshim.secret" -}}
{{- .Values.existingSecret | default (include "agentshim.name" .) -}}
{{- end }}

{{/* The next two render a component's selector and labels. Each takes (list $ COMPONENT). */}}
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

{{/* Renders an image's name. Takes (list $ TARGET), where TARGET is a target of the Dockerfile. */}}
{{- define "agentshim.image" -}}
{{- $ := first . -}}
{{ $.Values.image.repository }}-{{ last . }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}
{{- end }}

{{/* Renders a map from each enabled agent to its worker values, with workerDefaults filled in. */}}
{{- define "agentshim.workers" -}}
{{- /* After `helm upgrade --reuse-values` from the first release, these values are absent. Its workers stay dense, as they were sized. */ -}}
{{- $absent := dict "mode" "dense" "maxUnavailable" 0 "diskVolume" "auto" "sandbox" dict -}}
{{- $_ := set $absent "workerResources" (fromYaml "{requests: {cpu: 50m, memory: 128Mi, ephemeral-storage: 256Mi}, limits: {memory: 2Gi}}") -}}
{{- $_ := set $absent "toolsResources" (fromYaml "{requests: {cpu: 10m, memory: 32Mi, ephemeral-storage: 64Mi}, limits: {memory: 1Gi}}") -}}
{{- $defaults := deepCopy .Values.workerDefaults -}}
{{- range $name, $value := $absent -}}
{{- if not (hasKey $defaults $name) -}}
{{- $_ := set $defaults $name $value -}}
{{- end -}}
{{- end -}}
{{- $all := dict -}}
{{- range $agent, $own := .Values.workers -}}
{{- if dig "enabled" true $own -}}
{{- $worker := mergeOverwrite (deepCopy $defaults) $own -}}
{{- $_ := set $worker "image" ($worker.image | default (include "agentshim.image" (list $ (printf "worker-%s" $agent)))) -}}
{{- $_ := set $all $agent $worker -}}
{{- end -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}

{{/* Renders a quantity, such as 1.5Gi or 500M, as a whole number of MiB. */}}
{{- define "agentshim.mebibytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- if not (hasKey $units $unit) -}}
{{- fail (printf "%v is not an amount of memory: write it like 4Gi or 512Mi" .) -}}
{{- end -}}
{{- divf (mulf (trimSuffix $unit (toString .)) (get $units $unit)) 1048576 | int -}}
{{- end }}

{{/* Renders "true" if the chart runs the server itself. Takes .Values.nats or .Values.redis. */}}
{{- define "agentshim.bundled" -}}
{{- if not (or .externalURL .urlSecret) }}true{{ end -}}
{{- end }}

{{/* Renders the fields that all pods share. Takes (list $ VALUES), where VALUES may hold scheduling fields. */}}
{{- define "agentshim.pod" -}}
{{- $ := first . -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml $.Values.podSecurityContext | nindent 2 }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $name, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
{{- if $value }}
{{ $name }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* Renders how a component's pods are spread, which by default is over the nodes. Takes (list VALUES SELECTOR). */}}
{{- define "agentshim.spread" -}}
{{- $overNodes := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" -}}
{{- $ownPods := dict "labelSelector" (dict "matchLabels" (last . | fromYaml)) -}}
topologySpreadConstraints:
  {{- range (first .).topologySpreadConstraints | default (list $overNodes) }}
  - {{ hasKey . "labelSelector" | ternary . (merge (deepCopy .) $ownPods) | toJson }}
  {{- end }}
{{- end }}

{{/* Renders the name of a component's service account, or nothing for the namespace's default. Takes (list $ VALUES SUFFIX). */}}
{{- define "agentshim.serviceAccount" -}}
{{- $account := (index . 1).serviceAccount | default dict -}}
{{- if $account.name -}}
{{ $account.name }}
{{- else if $account.create -}}
{{ include "agentshim.name" (first .) }}-{{ last . }}
{{- end -}}
{{- end }}

{{/* Renders the fields of a pod that has the gateways' settings, volumes and identity. */}}
{{- define "agentshim.gatewayPod" -}}
{{ include "agentshim.pod" (list . .Values.gateway) }}
{{- with include "agentshim.serviceAccount" (list . .Values.gateway "gateway") }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- end }}

{{/* Renders the address at which clients reach the gateway, or nothing if that is unknown. */}}
{{- define "agentshim.publicURL" -}}
{{- $route := .Values.httpRoute -}}
{{- $hosts := list -}}
{{- range $route.hostnames -}}
{{- if not (hasPrefix "*" .) -}}
{{- $hosts = append $hosts . -}}
{{- end -}}
{{- end -}}
{{- if .Values.publicURL -}}
{{ .Values.publicURL }}
{{- else if and .Values.ingress.enabled .Values.ingress.tlsSecretName -}}
https://{{ .Values.ingress.host }}
{{- else if and $route.enabled $hosts (dig "tls" true $route) -}}
https://{{ first $hosts }}
{{- end -}}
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

{{/* Renders a StatefulSet's volume claim. Takes .Values.nats or .Values.redis. */}}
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
