{{- $owners := dict "gateway" .Values.gateway }}
{{- range $agent, $worker := include "agentshim.workers" . | fromYaml }}
{{- $_ := set $owners (printf "worker-%s" $agent) $worker }}
{{- end }}
{{- /* Several agents may name the same account. */}}
{{- $accounts := dict }}
{{- range $suffix, $values := $owners }}
{{- if ($values.serviceAccount).create }}
{{- $name := include "agentshim.serviceAccount" (list $ $values $suffix) }}
{{- $annotations := $values.serviceAccount.annotations | default dict }}
{{- if and (hasKey $accounts $name) (not (deepEqual (get $accounts $name) $annotations)) }}
{{- fail (printf "the service account %s is created twice, with different annotations: give each its own serviceAccount.name" $name) }}
{{- end }}
{{- $_ := set $accounts $name $annotations }}
{{- end }}
{{- end }}
{{- range $name, $annotations := $accounts }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $name }}
  labels: {{- include "agentshim.labels" (list $ "accounts") | nindent 4 }}
  annotations: {{ toJson $annotations }}
automountServiceAccountToken: false
{{- end }}
