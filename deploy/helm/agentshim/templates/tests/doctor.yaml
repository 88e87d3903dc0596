apiVersion: v1
kind: Pod
metadata:
  name: {{ include "agentshim.name" . }}-test
  labels: {{- include "agentshim.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "agentshim.pod" (list . .Values.gateway) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: doctor
      image: {{ include "agentshim.image" (list . "gateway") | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      # Each agent takes one small turn, which uses its model.
      args:
        - doctor
        {{- range $agent, $_ := include "agentshim.workers" . | fromYaml }}
        - --ask
        - {{ quote $agent }}
        {{- end }}
      env:
        - { name: SHIM_URL, value: "http://{{ include "agentshim.name" . }}:{{ .Values.service.port }}" }
        - { name: SHIM_TOKEN, valueFrom: { secretKeyRef: { name: {{ include "agentshim.secret" . }}, key: token } } }
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
