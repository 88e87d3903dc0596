{{/* The parts of a worker's pod. Each takes (list $ WORKER), where WORKER is an entry of agentshim.workers. */}}

{{- define "agentshim.workerAnnotations" -}}
{{- $worker := last . -}}
{{- $annotations := dict "kubectl.kubernetes.io/default-container" "worker" -}}
{{- $_ := mergeOverwrite $annotations $worker.podAnnotations (dict "checksum/agents" (toYaml (first .).Values.agentsFile | sha256sum)) -}}
{{- /* The clouds' webhooks give their token to every container that is not listed here. */ -}}
{{- $others := list "prepare" "sandbox" "tools" -}}
{{- range $worker.sidecars -}}
{{- $others = append $others .name -}}
{{- end -}}
{{- range $key, $separator := dict "eks.amazonaws.com/skip-containers" "," "azure.workload.identity/skip-containers" ";" -}}
{{- $_ := set $annotations $key (append $others (get $annotations $key) | compact | join $separator) -}}
{{- end -}}
{{- toYaml $annotations -}}
{{- end }}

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
  {{- $variables := dict "token" "SHIM_GIT_TOKEN" "ssh-key" "SHIM_GIT_SSH_KEY" "known-hosts" "SHIM_GIT_KNOWN_HOSTS" }}
  {{- $_ := merge $variables (dict "forge-token" "SHIM_FORGE_TOKEN" "github-app-id" "SHIM_GITHUB_APP_ID" "github-app-key" "SHIM_GITHUB_APP_KEY") }}
  {{- range $key, $variable := $variables }}
  - name: {{ $variable }}
    valueFrom: { secretKeyRef: { name: {{ quote $.Values.git.existingSecret }}, key: {{ $key }}, optional: true } }
  {{- end }}
  {{- end }}
  {{- include "agentshim.env" (list $ $own (include "agentshim.workerVariables" (list $ $worker) | fromYaml)) | trim | nindent 2 }}
{{ include "agentshim.probes" $ }}
resources: {{- ternary $worker.workerResources $worker.resources $hasSandbox | toYaml | nindent 2 }}
volumeMounts: {{- include "agentshim.mounts" (list $ $worker) | nindent 2 }}
  - { name: data, mountPath: /data }
  - { name: data, mountPath: /tmp, subPath: worker-tmp }
  {{- if not $hasSandbox }}
  - { name: shm, mountPath: /dev/shm }
  {{- range $worker.sandbox.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- if $.Values.sharedVolume.existingClaim }}
  - { name: shared, mountPath: /shared }
  {{- end }}
{{- end }}

{{/* Renders the worker's env and extraEnv. They include the agent's variables, which the worker passes on by name. */}}
{{- define "agentshim.workerVariables" -}}
{{- $worker := last . -}}
{{- $sandbox := $worker.sandbox -}}
{{- $env := mergeOverwrite dict (first .).Values.settings $worker.env (default dict $sandbox.env) -}}
{{- $names := include "agentshim.agentVariables" $sandbox | fromJsonArray -}}
{{- $_ := set $env "SHIM_PASS_ENV" (prepend $names $env.SHIM_PASS_ENV | compact | join ",") -}}
{{- if eq $worker.mode "dense" -}}
{{- $paths := list $env.SHIM_READ_PATHS -}}
{{- range $sandbox.extraVolumeMounts -}}
{{- $paths = append $paths .mountPath -}}
{{- end -}}
{{- $_ := set $env "SHIM_READ_PATHS" (compact $paths | join ",") -}}
{{- end -}}
env: {{ toJson $env }}
extraEnv: {{ concat (default list $worker.extraEnv) (default list $sandbox.extraEnv) | toJson }}
{{- end }}

{{/* Renders the names of the agent's variables. Takes a worker's `sandbox`. */}}
{{- define "agentshim.agentVariables" -}}
{{- $names := keys (default dict .env) | sortAlpha -}}
{{- range .extraEnv -}}
{{- $names = append $names .name -}}
{{- end -}}
{{- toJson $names -}}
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
env: {{- include "agentshim.sandboxEnv" . | nindent 2 }}
resources: {{- toYaml $worker.resources | nindent 2 }}
volumeMounts:
  - { name: data, subPath: sandbox, mountPath: /data/sandbox, readOnly: true }
  {{- range list "work" "home" "tmp" }}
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
  {{- range $worker.sandbox.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/*
In this container the worker's git reads the agent's files. It has no secret, the agent cannot change it,
and it can still save a turn after the kernel has killed the sandbox.
*/}}
{{- define "agentshim.toolsContainer" -}}
name: tools
{{ include "agentshim.workerImage" . }}
command: [agentshim, sandbox, tools]
env: {{- include "agentshim.sandboxEnv" . | nindent 2 }}
resources: {{- toYaml (last .).toolsResources | nindent 2 }}
volumeMounts:
  - { name: data, subPath: sandbox, mountPath: /data/sandbox, readOnly: true }
  - { name: data, subPath: tools, mountPath: /data/tools }
{{- end }}

{{- define "agentshim.sandboxEnv" -}}
- { name: SHIM_DATA_DIR, value: /data }
- { name: SHIM_SANDBOX_SOCKET, value: agentshim-sandbox }
{{- end }}

{{/* Renders one of `sidecars` as a native sidecar, which starts before the worker and outlasts its drain. Takes (list $ CONTAINER). */}}
{{- define "agentshim.sidecar" -}}
{{- $security := mergeOverwrite (deepCopy (first .).Values.securityContext) (dict "runAsUser" 65533) -}}
{{- mergeOverwrite (dict "securityContext" $security) (last .) (dict "restartPolicy" "Always") | toJson -}}
{{- end }}

{{- define "agentshim.workerVolumes" -}}
{{- $ := first . -}}
{{- $worker := last . -}}
{{- /* GKE Autopilot allows no more than 10 GiB of emptyDir. Kata and gVisor keep an emptyDir where the kubelet's subPath cannot see it. */ -}}
{{- $onGKE := $.Capabilities.APIVersions.Has "auto.gke.io/v1" -}}
{{- $needsClaim := or $onGKE (and $worker.runtimeClassName (eq $worker.mode "pod")) -}}
{{- if or (eq $worker.diskVolume "claim") (and (eq $worker.diskVolume "auto") $needsClaim) -}}
- name: data
  ephemeral:
    volumeClaimTemplate:
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $worker.diskStorageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        {{- /* The worker keeps an eighth of any disk free, and the file system takes some too. */}}
        resources: { requests: { storage: {{ mulf $worker.diskGi 1.25 | ceil | int }}Gi } }
{{- else -}}
{{- /* The worker notices a fast writer with some delay, and must still be quicker than the kubelet, which evicts the whole pod. */ -}}
- { name: data, emptyDir: { sizeLimit: {{ add $worker.diskGi (max 8 (div $worker.diskGi 2)) }}Gi } }
{{- end }}
{{- /* Shared memory counts against the memory limit and outlives a container, so it gets only a quarter of the limit. */}}
{{- $memory := include "agentshim.mebibytes" (($worker.resources.limits).memory | default "4Gi") }}
- { name: shm, emptyDir: { medium: Memory, sizeLimit: {{ max 1 (div $memory 4) }}Mi } }
{{- with $.Values.sharedVolume.existingClaim }}
- { name: shared, persistentVolumeClaim: { claimName: {{ quote . }} } }
{{- end }}
{{- end }}
