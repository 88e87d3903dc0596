{{- if .Values.restore }}
{{- $file := (.Values.backup).restoreFile }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "agentshim.name" . }}-restore
  labels: {{- include "agentshim.labels" (list . "restore") | nindent 4 }}
spec:
  {{- include "agentshim.gatewayPod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: restore
      image: {{ include "agentshim.image" (list . "gateway") | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      {{- if $file }}
      args: [restore, {{ eq $file "newest" | ternary "/backups" (printf "/backups/%s" $file) | quote }}]
      {{- else }}
      args: [restore]
      stdin: true
      stdinOnce: true
      {{- end }}
      env: {{- include "agentshim.env" (list . dict .Values.gateway) | trim | nindent 8 }}
      resources: {{- toYaml .Values.gateway.resources | nindent 8 }}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts: {{- include "agentshim.mounts" (list . .Values.gateway) | nindent 8 }}
        # A backup from stdin is copied here, to be checked before it is restored.
        - { name: tmp, mountPath: /tmp }
        {{- if $file }}
        - { name: backups, mountPath: /backups, readOnly: true }
        {{- end }}
  volumes: {{- include "agentshim.volumes" (list . .Values.gateway) | nindent 4 }}
    - { name: tmp, emptyDir: {} }
    {{- if $file }}
    - name: backups
      persistentVolumeClaim:
        claimName: {{ required "backup.restoreFile needs backup.existingClaim" .Values.backup.existingClaim | quote }}
    {{- end }}
{{- end }}
