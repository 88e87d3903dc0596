{{- if .Values.jaeger.enabled }}
{{- $name := printf "%s-jaeger" (include "agentshim.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "agentshim.labels" (list . "jaeger") | nindent 4 }}
spec:
  selector: {{- include "agentshim.selector" (list . "jaeger") | nindent 4 }}
  ports:
    - { name: otlp-http, port: 4318 }
    - { name: query, port: 16686 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "agentshim.labels" (list . "jaeger") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "agentshim.selector" (list . "jaeger") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "agentshim.selector" (list . "jaeger") | nindent 8 }}
    spec:
      {{- include "agentshim.pod" (list . .Values.jaeger) | nindent 6 }}
      containers:
        - name: jaeger
          image: {{ quote .Values.jaeger.image }}
          env:
            - { name: JAEGER_LISTEN_HOST, value: 0.0.0.0 }
          ports:
            - { name: otlp-http, containerPort: 4318 }
            - { name: query, containerPort: 16686 }
          readinessProbe:
            tcpSocket: { port: otlp-http }
          resources: {{- toYaml .Values.jaeger.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
{{- end }}
