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
      # There is no timeout, because a call lasts as long as its turn.
      timeouts: { request: 0s }
{{- end }}
