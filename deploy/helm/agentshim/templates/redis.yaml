{{- if include "agentshim.bundled" .Values.redis }}
{{- $name := printf "%s-redis" (include "agentshim.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "agentshim.labels" (list . "redis") | nindent 4 }}
spec:
  selector: {{- include "agentshim.selector" (list . "redis") | nindent 4 }}
  ports:
    - { name: redis, port: 6379 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "agentshim.labels" (list . "redis") | nindent 4 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "agentshim.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "agentshim.selector" (list . "redis") | nindent 8 }}
    spec:
      {{- include "agentshim.pod" (list . .Values.redis) | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          # The settings come on stdin, which keeps the password off the command line.
          command:
            - sh
            - -c
            - |
              exec redis-server - <<END
              requirepass "$REDISCLI_AUTH"
              dir /data
              appendonly yes
              appendfsync always
              maxmemory-policy noeviction
              END
          env:
            - { name: REDISCLI_AUTH, valueFrom: { secretKeyRef: { name: {{ include "agentshim.secret" . }}, key: redis-password } } }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            exec: { command: [sh, -c, redis-cli ping | grep -q PONG] }
            periodSeconds: 3
          resources: {{- toYaml .Values.redis.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
  {{- include "agentshim.claim" .Values.redis | nindent 2 }}
{{- end }}
