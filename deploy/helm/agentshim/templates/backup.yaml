{{- /* After an upgrade from the first release with --reuse-values, there is no such section. */}}
{{- $backup := .Values.backup | default dict }}
{{- if and $backup.existingClaim (not .Values.restore) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "agentshim.name" . }}-backup
  labels: {{- include "agentshim.labels" (list . "backup") | nindent 4 }}
spec:
  schedule: {{ $backup.schedule | default "0 3 * * *" | quote }}
  timeZone: {{ $backup.timeZone | default "Etc/UTC" | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # A backup that hangs must not keep the next one from starting.
      activeDeadlineSeconds: {{ $backup.timeoutSeconds | default 21600 | int }}
      template:
        metadata:
          labels: {{- include "agentshim.labels" (list . "backup") | nindent 12 }}
        spec:
          {{- include "agentshim.gatewayPod" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: backup
              image: {{ include "agentshim.image" (list . "gateway") | quote }}
              imagePullPolicy: {{ .Values.image.pullPolicy }}
              args: [backup, --keep, {{ $backup.keep | default 7 | int | quote }}, /backups]
              terminationMessagePolicy: FallbackToLogsOnError
              env: {{- include "agentshim.env" (list . dict .Values.gateway) | trim | nindent 16 }}
              resources: {{- toYaml .Values.gateway.resources | nindent 16 }}
              securityContext: {{- toYaml .Values.securityContext | nindent 16 }}
              volumeMounts: {{- include "agentshim.mounts" (list . .Values.gateway) | nindent 16 }}
                - { name: backups, mountPath: /backups }
          volumes: {{- include "agentshim.volumes" (list . .Values.gateway) | nindent 12 }}
            - { name: backups, persistentVolumeClaim: { claimName: {{ quote $backup.existingClaim }} } }
{{- end }}
