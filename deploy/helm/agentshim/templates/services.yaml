{{- $name := include "agentshim.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "agentshim.labels" (list . "gateway") | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "agentshim.selector" (list . "gateway") | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
{{- range list "gateway" "worker" }}
---
# Metrics get a Service of their own, because the gateway's Service may be a public load balancer.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ . }}-metrics
  labels: {{- include "agentshim.labels" (list $ "metrics") | nindent 4 }}
spec:
  selector: {{- include "agentshim.selector" (list $ .) | nindent 4 }}
  ports:
    - { name: metrics, port: 9090, targetPort: metrics }
{{- end }}
