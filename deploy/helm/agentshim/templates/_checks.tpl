{{/* Fails for a worker's values that cannot work, or that would give the worker's secrets away. Takes (list $ WORKER AGENT). */}}
{{- define "agentshim.checkWorker" -}}
{{- $ := index . 0 -}}
{{- $worker := index . 1 -}}
{{- $agent := index . 2 -}}

{{- if and $.Values.sharedVolume.existingClaim (eq $worker.mode "pod") -}}
{{- fail (printf "sharedVolume works only in the dense mode: set workerDefaults.mode=dense, or workers.%s.mode=dense" $agent) -}}
{{- end -}}

{{- range include "agentshim.agentVariables" $worker.sandbox | fromJsonArray -}}
{{- if or (hasPrefix "SHIM_" .) (has . (list "HOME" "TMPDIR")) -}}
{{- fail (printf "%s cannot be given to the agent %s: remove it from sandbox.env or sandbox.extraEnv" . $agent) -}}
{{- end -}}
{{- end -}}

{{- $agentUser := $.Values.securityContext.runAsUser | default $.Values.podSecurityContext.runAsUser | default 65532 -}}
{{- $mounts := $worker.sandbox.extraVolumeMounts | default list -}}
{{- range $worker.sidecars -}}
{{- if eq (int (.securityContext).runAsUser) (int $agentUser) -}}
{{- fail (printf "the sidecar %s runs as the agent's user, whose shared memory is removed between conversations: change its runAsUser" .name) -}}
{{- end -}}
{{- $mounts = concat $mounts (default list .volumeMounts) -}}
{{- end -}}

{{- $private := list "config" "data" -}}
{{- range $volume := $worker.extraVolumes -}}
{{- range ($volume.projected).sources -}}
{{- if hasKey . "serviceAccountToken" -}}
{{- $private = append $private $volume.name -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- range $mounts -}}
{{- if has .name $private -}}
{{- fail (printf "the volume %s holds secrets of %s's worker: remove it from sandbox.extraVolumeMounts and from the sidecars" .name $agent) -}}
{{- end -}}
{{- end -}}
{{- end }}
