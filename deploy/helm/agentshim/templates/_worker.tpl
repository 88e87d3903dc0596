{{/* The parts of a worker's pod. Each takes (list $ WORKER), where WORKER is an entry of agentshim.workers. */}}

{{/* Renders the fields that the pod's own containers share. */}}
{{- define "agentshim.workerImage" -}}
{{- $ := first . -}}
image: {{ quote (last .).image }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml $.Values.securityContext | nindent 2 }}
{{- end }}

{{/* This container makes the sandbox's folders. If the kubelet made them, they would belong to root. */}}
{{- define "agentshim.prepareContainer" -}}
name: prepare
{{ include "agentshim.workerImage" . }}
command: [agentshim, sandbox, init]
env:
  - { name: SHIM_DATA_DIR, value: /data }
resources: {{- toYaml (last .).workerResources | nindent 2 }}
volumeMounts:
  - { name: data, mountPath: /data }
{{- end }}

{{/* This container has the secrets. In the dense mode it also runs the agents. It takes the agent's name as a third item. */}}
{{- define "agentshim.workerContainer" -}}
{{- $ := index . 0 -}}
{{- $worker := index . 1 -}}
{{- $agent := index . 2 -}}
{{- $hasSandbox := eq $worker.mode "pod" -}}
name: worker
{{ include "agentshim.workerImage" (list $ $worker) }}
args: [worker]
envFrom:
  - secretRef:
      name: {{ $worker.existingSecret | default (printf "%s-%s" (include "agentshim.name" $) $agent) }}
      optional: {{ empty $worker.existingSecret }}
env:
  {{- $own := include "agentshim.workerWait" $ | fromYaml }}
  {{- $_ := merge $own (dict "SHIM_AGENT" $agent "SHIM_CHART_VALUES" (printf "workers.%s" $agent) "SHIM_DRAIN_S" $worker.drainSeconds) }}
  {{- $_ := merge $own (dict "SHIM_DATA_DIR" "/data" "SHIM_DISK_MB" (mul $worker.diskGi 512) "SHIM_MAX_DATA_MB" (mul $worker.diskGi 1024)) }}
  {{- if $hasSandbox }}
  {{- $_ := set $own "SHIM_SANDBOX_SOCKET" "agentshim-sandbox" }}
  {{- end }}
  {{- if $.Values.sharedVolume.existingClaim }}
  {{- $_ := merge $own (dict "SHIM_WORKDIR" "/shared" "SHIM_WORKDIR_SHARED" true) }}
  {{- end }}
  {{- with $.Values.git.existingSecret }}
  {{- range $key, $variable := dict "token" "SHIM_GIT_TOKEN" "ssh-key" "SHIM_GIT_SSH_KEY" "known-hosts" "SHIM_GIT_KNOWN_HOSTS" }}
  - name: {{ $variable }}
    valueFrom: { secretKeyRef: { name: {{ quote $.Values.git.existingSecret }}, key: {{ $key }}, optional: true } }
  {{- end }}
  {{- end }}
  {{- include "agentshim.env" (list $ $own $worker.env) | trim | nindent 2 }}
{{ include "agentshim.probes" $ }}
resources: {{- ternary $worker.workerResources $worker.resources $hasSandbox | toYaml | nindent 2 }}
volumeMounts: {{- include "agentshim.mounts" $ | nindent 2 }}
  - { name: data, mountPath: /data }
  - { name: data, mountPath: /tmp, subPath: worker-tmp }
  {{- if not $hasSandbox }}
  - { name: shm, mountPath: /dev/shm }
  {{- end }}
  {{- if $.Values.sharedVolume.existingClaim }}
  - { name: shared, mountPath: /shared }
  {{- end }}
{{- end }}

{{/*
This container runs the agent and its commands, so it must get no secret.
The command leaves out the image's init, because the agent cannot signal process 1.
*/}}
{{- define "agentshim.sandboxContainer" -}}
{{- $ := first . -}}
{{- $worker := last . -}}
name: sandbox
{{ include "agentshim.workerImage" . }}
command: [agentshim, sandbox]
env:
  - { name: SHIM_DATA_DIR, value: /data }
  - { name: SHIM_SANDBOX_SOCKET, value: agentshim-sandbox }
resources: {{- toYaml $worker.resources | nindent 2 }}
volumeMounts:
  - { name: data, subPath: sandbox, mountPath: /data/sandbox, readOnly: true }
  {{- range list "work" "home" "tmp" "shadow" }}
  - { name: data, subPath: sandbox/{{ . }}, mountPath: /data/sandbox/{{ . }} }
  {{- end }}
  - { name: data, subPath: sandbox/tmp, mountPath: /tmp }
  - { name: data, subPath: sandbox/tmp, mountPath: /var/tmp }
  {{- /* This is the home in the image's /etc/passwd. The worker's stays empty, or its ssh would obey the agent's ~/.ssh/config. */}}
  - { name: data, subPath: sandbox/home, mountPath: /home/agent }
  - { name: shm, mountPath: /dev/shm }
  {{- if $.Values.proxy.caConfigMap }}
  - { name: ca, mountPath: /etc/agentshim-ca, readOnly: true }
  {{- end }}
{{- end }}

{{- define "agentshim.workerVolumes" -}}
{{- $ := first . -}}
{{- $worker := last . -}}
{{- /* The worker notices a fast writer with some delay, and must still be quicker than the kubelet, which evicts the whole pod. */ -}}
{{- $size := printf "%dGi" (add $worker.diskGi (max 8 (div $worker.diskGi 2))) -}}
- { name: data, emptyDir: { sizeLimit: {{ $size }} } }
{{- /* Shared memory counts against the memory limit and outlives a container, so it gets only a quarter of the limit. */}}
{{- $memory := include "agentshim.mebibytes" (($worker.resources.limits).memory | default "4Gi") }}
- { name: shm, emptyDir: { medium: Memory, sizeLimit: {{ max 1 (div $memory 4) }}Mi } }
{{- with $.Values.sharedVolume.existingClaim }}
- { name: shared, persistentVolumeClaim: { claimName: {{ quote . }} } }
{{- end }}
{{- end }}
