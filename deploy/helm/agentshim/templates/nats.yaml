{{- if include "agentshim.bundled" .Values.nats }}
{{- $name := printf "%s-nats" (include "agentshim.name" .) }}
{{- $nats := .Values.nats }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "agentshim.labels" (list . "nats") | nindent 4 }}
data:
  nats.conf: |
    server_name: $QUOTED_NAME
    http: 8222
    jetstream { store_dir: /data, sync_interval: always }
    authorization { user: agentshim, password: $QUOTED_PASSWORD }
    {{- if gt (int $nats.replicas) 1 }}
    cluster {
      name: agentshim
      port: 6222
      no_advertise: true
      authorization { user: route, password: $QUOTED_PASSWORD }
      routes: [{{ range until (int $nats.replicas) }} $ROUTE_{{ . }},{{ end }} ]
    }
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "agentshim.labels" (list . "nats") | nindent 4 }}
spec:
  clusterIP: None
  # The cluster's servers must find each other before any of them can become ready.
  publishNotReadyAddresses: true
  selector: {{- include "agentshim.selector" (list . "nats") | nindent 4 }}
  ports:
    - { name: client, port: 4222 }
    - { name: cluster, port: 6222 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "agentshim.labels" (list . "nats") | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $nats.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "agentshim.selector" (list . "nats") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "agentshim.selector" (list . "nats") | nindent 8 }}
    spec:
      {{- include "agentshim.pod" (list . $nats) | nindent 6 }}
      {{- include "agentshim.spread" (list $nats (include "agentshim.selector" (list . "nats"))) | nindent 6 }}
      containers:
        - name: nats
          image: {{ quote $nats.image }}
          command: [nats-server, --config, /config/nats.conf]
          env:
            - { name: NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: PASSWORD, valueFrom: { secretKeyRef: { name: {{ include "agentshim.secret" . }}, key: nats-password } } }
            # NATS parses a variable's value as config syntax, so a value that starts with a digit needs quotes.
            - { name: QUOTED_NAME, value: '"$(NAME)"' }
            - { name: QUOTED_PASSWORD, value: '"$(PASSWORD)"' }
            {{- range until (int $nats.replicas) }}
            - { name: ROUTE_{{ . }}, value: '"nats://route:$(PASSWORD)@{{ $name }}-{{ . }}.{{ $name }}:6222"' }
            {{- end }}
          ports:
            - { name: client, containerPort: 4222 }
            - { name: cluster, containerPort: 6222 }
            - { name: monitor, containerPort: 8222 }
          startupProbe:
            httpGet: { path: /healthz, port: monitor }
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: "/healthz?js-server-only=true", port: monitor }
          resources: {{- toYaml $nats.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /config }
            - { name: data, mountPath: /data }
      volumes:
        - { name: config, configMap: { name: {{ $name }} } }
  {{- include "agentshim.claim" $nats | nindent 2 }}
{{- end }}
