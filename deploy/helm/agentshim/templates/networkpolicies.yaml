{{- define "agentshim.peer" -}}
podSelector: { matchLabels: {{ include "agentshim.selector" . | fromYaml | toJson }} }
{{- end }}

{{/* Renders the start of a component's NetworkPolicy. Takes (list $ COMPONENT POLICY_TYPES). */}}
{{- define "agentshim.policy" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "agentshim.name" (first .) }}-{{ index . 1 }}
  labels: {{- include "agentshim.labels" (slice . 0 2) | nindent 4 }}
spec:
  {{ include "agentshim.peer" (slice . 0 2) }}
  policyTypes: [{{ last . }}]
{{- end }}

{{- $policy := .Values.networkPolicy }}
{{- if and $policy.proxyOnly (not (and $policy.enabled .Values.proxy.url)) }}
{{- fail "networkPolicy.proxyOnly needs networkPolicy.enabled and proxy.url" }}
{{- end }}
{{- if $policy.enabled }}
{{- $ours := list (include "agentshim.peer" (list . "gateway") | fromYaml) (include "agentshim.peer" (list . "worker") | fromYaml) | toJson }}
{{- if .Values.restore }}
{{- $ours = append (fromJsonArray $ours) (include "agentshim.peer" (list . "restore") | fromYaml) | toJson }}
{{- else if (.Values.backup).existingClaim }}
{{- $ours = append (fromJsonArray $ours) (include "agentshim.peer" (list . "backup") | fromYaml) | toJson }}
{{- end }}
{{- $bundled := and (include "agentshim.bundled" .Values.nats) (include "agentshim.bundled" .Values.redis) }}
{{- if and (or (not $bundled) .Values.proxy.url .Values.tracing.endpoint) (not $policy.workerEgress) }}
{{- fail "workers cannot reach private addresses: add a rule to networkPolicy.workerEgress for your own NATS, Redis, proxy or collector" }}
{{- end }}

{{- include "agentshim.policy" (list . "gateway" "Ingress") }}
  ingress:
    - { ports: [{ port: 9910 }], from: {{ toJson $policy.gatewayFrom }} }
    - ports: [{ port: 9910 }]
      from:
        - {{ include "agentshim.peer" (list . "test") }}
    - { ports: [{ port: 9090 }], from: {{ toJson $policy.metricsFrom }} }

{{- include "agentshim.policy" (list . "worker" "Ingress, Egress") }}
  ingress:
    - { ports: [{ port: 9090 }], from: {{ toJson $policy.metricsFrom }} }
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
      {{- if $policy.proxyOnly }}
      # Port 53 of any other host would be a way past the proxy.
      {{- $clusterDNS := fromYaml "{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}" }}
      to: {{ $policy.dnsTo | default (list $clusterDNS) | toJson }}
      {{- end }}
    {{- range $component, $port := dict "nats" 4222 "redis" 6379 "jaeger" 4318 }}
    - ports: [{ port: {{ $port }} }]
      to:
        - {{ include "agentshim.peer" (list $ $component) }}
    {{- end }}
    {{- if not $policy.proxyOnly }}
    # This rule allows public addresses. It excludes the private ranges and the clouds' metadata services.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.0.0.0/24, 192.168.0.0/16, 198.18.0.0/15]
        - ipBlock: { cidr: "2000::/3" }
    {{- end }}
    {{- with $policy.workerEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}

{{- if include "agentshim.bundled" .Values.nats }}
{{- include "agentshim.policy" (list . "nats" "Ingress") }}
  ingress:
    - { ports: [{ port: 4222 }], from: {{ $ours }} }
    - ports: [{ port: 6222 }]
      from:
        - {{ include "agentshim.peer" (list . "nats") }}
{{- end }}

{{- if include "agentshim.bundled" .Values.redis }}
{{- include "agentshim.policy" (list . "redis" "Ingress") }}
  ingress:
    - { ports: [{ port: 6379 }], from: {{ $ours }} }
{{- end }}

{{- if .Values.jaeger.enabled }}
{{- include "agentshim.policy" (list . "jaeger" "Ingress") }}
  ingress:
    - { ports: [{ port: 4318 }], from: {{ $ours }} }
    {{- with $policy.jaegerFrom }}
    - { ports: [{ port: 16686 }], from: {{ toJson . }} }
    {{- end }}
{{- end }}
{{- end }}
