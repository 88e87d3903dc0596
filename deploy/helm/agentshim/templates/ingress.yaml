{{- if .Values.ingress.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "agentshim.name" . }}
  labels: {{- include "agentshim.labels" (list . "gateway") | nindent 4 }}
  annotations: {{- toYaml .Values.ingress.annotations | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
    - { secretName: {{ quote . }}, hosts: [{{ quote $.Values.ingress.host }}] }
  {{- end }}
  rules:
    - host: {{ required "ingress.host is missing" .Values.ingress.host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: {{ include "agentshim.name" . }}, port: { name: http } } }
{{- end }}
{{- if .Values.httpRoute.enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ include "agentshim.name" . }}
  labels: {{- include "agentshim.labels" (list . "gateway") | nindent 4 }}
spec:
  parentRefs: {{ .Values.httpRoute.parentRefs | default nil | required "httpRoute.parentRefs is missing" | toJson }}
  hostnames: {{ toJson .Values.httpRoute.hostnames }}
  rules:
    - backendRefs:
        - { name: {{ include "agentshim.name" . }}, port: {{ .Values.service.port }} }
      {{- if not .Values.httpRoute.gke }}
      # There is no timeout, because a call lasts as long as its turn.
      timeouts: { request: 0s }
      {{- end }}
{{- if .Values.httpRoute.gke }}
---
# GKE's Gateway refuses a route with timeouts, and by default cuts a call off after 30 s.
apiVersion: networking.gke.io/v1
kind: GCPBackendPolicy
metadata:
  name: {{ include "agentshim.name" . }}
  labels: {{- include "agentshim.labels" (list . "gateway") | nindent 4 }}
spec:
  targetRef: { group: "", kind: Service, name: {{ include "agentshim.name" . }} }
  default: { timeoutSec: 86400 }
---
# It also ignores the pod's readiness probe, and would ask for / instead.
apiVersion: networking.gke.io/v1
kind: HealthCheckPolicy
metadata:
  name: {{ include "agentshim.name" . }}
  labels: {{- include "agentshim.labels" (list . "gateway") | nindent 4 }}
spec:
  targetRef: { group: "", kind: Service, name: {{ include "agentshim.name" . }} }
  default:
    config:
      type: HTTP
      httpHealthCheck: { requestPath: /readyz }
{{- end }}
{{- end }}
