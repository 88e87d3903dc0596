{{- if not .Values.restore }}
{{- $name := include "agentshim.name" . }}
{{- range $agent, $worker := include "agentshim.workers" . | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-worker-{{ $agent }}
  labels: {{- include "agentshim.labels" (list $ "worker") | nindent 4 }}
spec:
  {{- if not $worker.autoscaling.enabled }}
  replicas: {{ $worker.replicas }}
  {{- end }}
  strategy: { rollingUpdate: { maxUnavailable: 0 } }
  selector:
    matchLabels: {{- include "agentshim.selector" (list $ "worker") | nindent 6 }}
      agentshim/agent: {{ quote $agent }}
  template:
    metadata:
      labels: {{- include "agentshim.labels" (list $ "worker") | nindent 8 }}
        agentshim/agent: {{ quote $agent }}
      annotations: {{- merge (dict "checksum/agents" (toYaml $.Values.agentsFile | sha256sum)) $worker.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "agentshim.pod" (list $ $worker) | nindent 6 }}
      # After the drain, the worker needs time to stop, save and report the turns that are still running.
      terminationGracePeriodSeconds: {{ add $worker.drainSeconds 30 }}
      containers:
        - name: worker
          image: {{ $worker.image | default (include "agentshim.image" (list $ (printf "worker-%s" $agent))) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [worker]
          envFrom:
            - secretRef: { name: {{ $worker.existingSecret | default (printf "%s-%s" $name $agent) }}, optional: {{ empty $worker.existingSecret }} }
          env:
            {{- $own := dict "SHIM_AGENT" $agent "SHIM_DATA_DIR" "/data" "SHIM_DRAIN_S" $worker.drainSeconds "SHIM_DISK_MB" (mul $worker.diskGi 512) }}
            {{- if $.Values.sharedVolume.existingClaim }}
            {{- $_ := merge $own (dict "SHIM_WORKDIR" "/shared" "SHIM_WORKDIR_SHARED" true) }}
            {{- end }}
            {{- with $.Values.git.existingSecret }}
            {{- range $key, $variable := dict "token" "SHIM_GIT_TOKEN" "ssh-key" "SHIM_GIT_SSH_KEY" "known-hosts" "SHIM_GIT_KNOWN_HOSTS" }}
            - name: {{ $variable }}
              valueFrom: { secretKeyRef: { name: {{ quote $.Values.git.existingSecret }}, key: {{ $key }}, optional: true } }
            {{- end }}
            {{- end }}
            {{- include "agentshim.env" (list $ (merge $own (include "agentshim.workerWait" $ | fromYaml)) $worker.env) | trim | nindent 12 }}
          {{- include "agentshim.probes" $ | nindent 10 }}
          resources: {{- toYaml $worker.resources | nindent 12 }}
          securityContext: {{- toYaml $.Values.securityContext | nindent 12 }}
          volumeMounts: {{- include "agentshim.mounts" $ | nindent 12 }}
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            {{- if $.Values.sharedVolume.existingClaim }}
            - { name: shared, mountPath: /shared }
            {{- end }}
      volumes: {{- include "agentshim.volumes" $ | nindent 8 }}
        - { name: data, emptyDir: { sizeLimit: {{ $worker.diskGi }}Gi } }
        - { name: tmp, emptyDir: {} }
        {{- with $.Values.sharedVolume.existingClaim }}
        - { name: shared, persistentVolumeClaim: { claimName: {{ quote . }} } }
        {{- end }}
{{- if $worker.autoscaling.enabled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}-worker-{{ $agent }}
  labels: {{- include "agentshim.labels" (list $ "worker") | nindent 4 }}
spec:
  scaleTargetRef: { name: {{ $name }}-worker-{{ $agent }} }
  minReplicaCount: {{ $worker.autoscaling.minReplicas }}
  maxReplicaCount: {{ $worker.autoscaling.maxReplicas }}
  pollingInterval: 5
  cooldownPeriod: 900
  triggers:
    - type: metrics-api
      metadata:
        url: http://{{ $name }}-gateway-metrics.{{ $.Release.Namespace }}.svc:9090/load/{{ $agent }}
        valueLocation: jobs
        targetValue: {{ quote $worker.autoscaling.jobsPerWorker }}
{{- end }}
{{- end }}
{{- end }}
