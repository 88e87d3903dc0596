{{/* Renders the environment variables of a gateway or a worker. Takes (list $ DEFAULTS VALUES), where VALUES has env and extraEnv. */}}
{{- define "agentshim.env" -}}
{{- $ := first . -}}
{{- $name := include "agentshim.name" $ -}}
{{- $env := merge (dict "SHIM_LISTEN" ":9910" "SHIM_METRICS_LISTEN" ":9090" "SHIM_NATS_REPLICAS" $.Values.nats.replicas) (index . 1) -}}
{{- $_ := set $env "SHIM_ALLOWED_REPOS" (join "," $.Values.git.allowedRepos) -}}
{{- $_ := set $env "OTEL_EXPORTER_OTLP_ENDPOINT" ($.Values.tracing.endpoint | default (ternary (printf "http://%s-jaeger:4318" $name) "" $.Values.jaeger.enabled)) -}}
{{- if $.Values.agentsFile -}}
{{- $_ := set $env "SHIM_AGENTS_FILE" "/run/agentshim/config/agents.yaml" -}}
{{- end -}}
{{- with $.Values.proxy.url -}}
{{- $direct := concat (list "localhost" "127.0.0.1" ".svc" ".cluster.local" (printf "%s-jaeger" $name)) $.Values.proxy.noProxy | join "," -}}
{{- $_ := merge $env (dict "HTTP_PROXY" . "HTTPS_PROXY" . "http_proxy" . "https_proxy" . "NO_PROXY" $direct "no_proxy" $direct) -}}
{{- end -}}
{{- if $.Values.proxy.caConfigMap -}}
{{- range list "SSL_CERT_FILE" "NODE_EXTRA_CA_CERTS" "GIT_SSL_CAINFO" "CURL_CA_BUNDLE" "REQUESTS_CA_BUNDLE" "CODEX_CA_CERTIFICATE" -}}
{{- $_ := set $env . "/etc/agentshim-ca/ca.crt" -}}
{{- end -}}
{{- end -}}
{{- range $server, $url := dict "nats" (printf "nats://agentshim@%s-nats:4222" $name) "redis" (printf "redis://%s-redis:6379" $name) -}}
{{- $values := index $.Values $server -}}
{{- if $values.urlSecret }}
- name: SHIM_{{ upper $server }}_URL
  valueFrom: { secretKeyRef: { name: {{ quote $values.urlSecret }}, key: url } }
{{- else }}
{{- $_ := set $env (printf "SHIM_%s_URL" (upper $server)) ($values.externalURL | default $url) }}
{{- if or $.Values.existingSecret (not $values.externalURL) }}
- name: SHIM_{{ upper $server }}_PASSWORD
  valueFrom: { secretKeyRef: { name: {{ include "agentshim.secret" $ }}, key: {{ $server }}-password, optional: {{ not (empty $values.externalURL) }} } }
{{- end }}
{{- end }}
{{- end }}
{{- /* After an upgrade from the first release with --reuse-values, there is no such section. */}}
{{- $blobs := $.Values.blobs | default dict }}
{{- if or $blobs.url $blobs.fallbackURL }}
{{- $_ := merge $env (dict "SHIM_BLOB_URL" (default "" $blobs.url) "SHIM_BLOB_FALLBACK_URL" (default "" $blobs.fallbackURL)) }}
{{- $secret := required "a bucket needs its keys: name their Secret in blobs.existingSecret" $blobs.existingSecret }}
{{- range $key, $variable := dict "access-key" "SHIM_BLOB_ACCESS_KEY" "secret-key" "SHIM_BLOB_SECRET_KEY" }}
- name: {{ $variable }}
  valueFrom: { secretKeyRef: { name: {{ quote $secret }}, key: {{ $key }} } }
{{- end }}
{{- end }}
{{- $_ := mergeOverwrite $env $.Values.settings (last .).env }}
{{- range (last .).extraEnv }}
{{- $_ := unset $env .name }}
{{- end }}
{{- range $variable, $value := $env }}
{{- if ne (toString $value) "" }}
- name: {{ $variable }}
  {{- /* toJson keeps a large number from being printed with an exponent. */}}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "$(" "$$(" | quote }}
{{- end }}
{{- end }}
{{- range (last .).extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* The next two render what a gateway or a worker mounts. Each takes (list $ VALUES). */}}
{{- define "agentshim.mounts" -}}
- { name: config, mountPath: /run/agentshim/config, readOnly: true }
{{- if (first .).Values.proxy.caConfigMap }}
- { name: ca, mountPath: /etc/agentshim-ca, readOnly: true }
{{- end }}
{{- range (last .).extraVolumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "agentshim.volumes" -}}
- name: config
  secret: { secretName: {{ include "agentshim.name" (first .) }}-config, defaultMode: 0440 }
{{- with (first .).Values.proxy.caConfigMap }}
- name: ca
  configMap: { name: {{ quote . }} }
{{- end }}
{{- range (last .).extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* Any process may fail a job that has no worker, so each must know how long scaling up from zero can take. */}}
{{- define "agentshim.workerWait" -}}
{{- $longest := 0 -}}
{{- range include "agentshim.workers" . | fromYaml -}}
{{- if and .autoscaling.enabled (not .autoscaling.minReplicas) -}}
{{- $longest = max $longest .autoscaling.startSeconds -}}
{{- end -}}
{{- end -}}
SHIM_WORKER_WAIT_S: {{ $longest | default "" | quote }}
{{- end }}
