{{- if .Values.restore }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "agentshim.name" . }}-restore
  labels: {{- include "agentshim.labels" (list . "restore") | nindent 4 }}
spec:
  {{- include "agentshim.pod" (list . .Values.gateway) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: restore
      image: {{ include "agentshim.image" (list . "gateway") | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [restore]
      stdin: true
      stdinOnce: true
      env: {{- include "agentshim.env" (list . dict .Values.gateway.env) | trim | nindent 8 }}
      resources: {{- toYaml .Values.gateway.resources | nindent 8 }}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts: {{- include "agentshim.mounts" . | nindent 8 }}
        # The backup is copied here, to be checked before it is restored.
        - { name: tmp, mountPath: /tmp }
  volumes: {{- include "agentshim.volumes" . | nindent 4 }}
    - { name: tmp, emptyDir: {} }
{{- end }}
