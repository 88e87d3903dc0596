# To start the gateway, and a worker for each agent whose API key is in your environment or in .env:
#   docker compose up --build --wait
# To try Claude Code on a scripted model instead, set no key and run:
#   docker compose --profile demo up --build --wait
# To print the token for http://127.0.0.1:9910/mcp:
#   docker compose exec redis cat /secrets/token
name: agentshim

x-environment: &environment
  SHIM_NATS_URL: nats://agentshim@nats:4222
  SHIM_NATS_PASSWORD_FILE: /secrets/nats
  SHIM_REDIS_URL: redis://redis:6379
  SHIM_REDIS_PASSWORD_FILE: /secrets/redis
  SHIM_ALLOWED_REPOS: ${SHIM_ALLOWED_REPOS:-}
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318

x-worker-environment: &worker-environment
  <<: *environment
  SHIM_GIT_TOKEN: ${SHIM_GIT_TOKEN:-}
  # There is only one caller, so the weaker isolation of a kernel before Linux 6.12 is acceptable.
  SHIM_TRUSTED_CALLERS: "true"
  # Set these two in your environment or in .env, not in settings.env.
  SHIM_DRAIN_S: ${SHIM_DRAIN_S:-3600}
  SHIM_MAX_DATA_MB: ${SHIM_MAX_DATA_MB:-40960}

x-service: &service
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped
  # Put any other setting in settings.env. docs/settings.md lists them.
  # That includes SHIM_BLOB_URL, SHIM_BLOB_ACCESS_KEY and SHIM_BLOB_SECRET_KEY, for a bucket in place of NATS: see docs/storage.md.
  env_file: [{ path: settings.env, required: false }]
  depends_on:
    nats: { condition: service_healthy }
    redis: { condition: service_healthy }
  healthcheck: { test: [CMD, agentshim, health], interval: 5s, start_period: 30s }

x-worker: &worker
  <<: *service
  # This is the drain, plus 30 s to stop the commands that still run and hand their turns over. A worker with no turn stops at once.
  stop_grace_period: ${SHIM_DRAIN_S:-3600}s30s
  # The files in /tmp and /dev/shm count against the memory limit.
  mem_limit: ${WORKER_MEMORY:-4g}
  shm_size: ${WORKER_TMP_SIZE:-1g}
  tmpfs: ["/tmp:exec,mode=1777,size=${WORKER_TMP_SIZE:-1g}"]

services:
  gateway:
    <<: *service
    build: { context: ../.., target: gateway }
    environment:
      <<: *environment
      SHIM_TOKEN_FILE: /secrets/token
      SHIM_ALLOWED_HOSTS: localhost,127.0.0.1,gateway
      SHIM_TRACE_URL: http://127.0.0.1:16686/trace/
    volumes: [secrets:/secrets:ro]
    ports: ["127.0.0.1:9910:9910"]
    # Keep this above SHIM_GATEWAY_MEMORY_MB, which is 700 by default.
    mem_limit: ${GATEWAY_MEMORY:-768m}

  # Each agent gets one worker if its API key is set, and none otherwise. CLAUDE_WORKERS and its siblings override that.
  claude:
    <<: *worker
    build: { context: ../.., target: worker-claude }
    deploy: { replicas: "${CLAUDE_WORKERS:-0${ANTHROPIC_API_KEY:+1}}" }
    environment:
      <<: *worker-environment
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      ANTHROPIC_BASE_URL: ${ANTHROPIC_BASE_URL:-}
      CLAUDE_CODE_OAUTH_TOKEN: ${CLAUDE_CODE_OAUTH_TOKEN:-}
    volumes: [secrets:/secrets:ro, claude:/data]

  codex:
    <<: *worker
    build: { context: ../.., target: worker-codex }
    deploy: { replicas: "${CODEX_WORKERS:-0${OPENAI_API_KEY:+1}}" }
    environment:
      <<: *worker-environment
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
    volumes: [secrets:/secrets:ro, codex:/data]

  gemini:
    <<: *worker
    build: { context: ../.., target: worker-gemini }
    deploy: { replicas: "${GEMINI_WORKERS:-0${GEMINI_API_KEY:+1}}" }
    environment:
      <<: *worker-environment
      GEMINI_API_KEY: ${GEMINI_API_KEY:-}
      GOOGLE_GEMINI_BASE_URL: ${GOOGLE_GEMINI_BASE_URL:-}
    volumes: [secrets:/secrets:ro, gemini:/data]

  demo-claude:
    <<: *worker
    profiles: [demo]
    build: { context: ../.., target: worker-claude }
    environment:
      <<: *worker-environment
      ANTHROPIC_API_KEY: scripted
      ANTHROPIC_BASE_URL: http://demo-model:8080
    volumes: [secrets:/secrets:ro, claude:/data]

  demo-model:
    profiles: [demo]
    build: { context: ../.., target: demo-model }
    init: true

  # This runs before the servers. It generates the token and the passwords once, and writes the servers' config files.
  secrets:
    image: &redis-image redis:8.8-alpine
    entrypoint: [sh, -euc]
    command:
      - |
        for name in token nats redis; do
          [ -s "/secrets/$$name" ] || echo "s$$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >"/secrets/$$name"
        done
        cat >/secrets/nats.conf <<END
        jetstream { store_dir: /data, sync_interval: always }
        authorization { user: agentshim, password: "$$(cat /secrets/nats)" }
        http: 127.0.0.1:8222
        END
        echo "requirepass $$(cat /secrets/redis)" >/secrets/redis.conf
    volumes: [secrets:/secrets]
    network_mode: none

  nats:
    image: nats:2.15.3-alpine
    command: [nats-server, --config, /secrets/nats.conf]
    volumes: [secrets:/secrets:ro, nats:/data]
    mem_limit: ${NATS_MEMORY:-2g}
    restart: unless-stopped
    depends_on: &after-secrets
      secrets: { condition: service_completed_successfully }
    healthcheck: { test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"], interval: 2s, start_period: 30s }

  redis:
    image: *redis-image
    command: [redis-server, /secrets/redis.conf, --dir, /data, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes: [secrets:/secrets:ro, redis:/data]
    mem_limit: ${REDIS_MEMORY:-2g}
    restart: unless-stopped
    depends_on: *after-secrets
    healthcheck: { test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/redis) redis-cli ping | grep -q PONG"], interval: 2s, start_period: 30s }

  # Jaeger shows every trace to anyone who can connect, so it has a network of its own, where agents cannot reach it.
  jaeger:
    image: &jaeger-image jaegertracing/jaeger:2.12.0
    restart: unless-stopped
    mem_limit: 1g
    networks: [traces]
    ports: ["127.0.0.1:16686:16686"]

  # This passes traces on to Jaeger's network, and has nothing to query. Jaeger's program is an OpenTelemetry Collector too.
  collector:
    image: *jaeger-image
    command:
      - --config
      - |
        yaml:
        receivers: { otlp: { protocols: { http: { endpoint: "0.0.0.0:4318" } } } }
        exporters: { otlphttp: { endpoint: "http://jaeger:4318" } }
        service:
          pipelines: { traces: { receivers: [otlp], exporters: [otlphttp] } }
          telemetry: { metrics: { level: none } }
    restart: unless-stopped
    mem_limit: 256m
    networks: [default, traces]

networks:
  traces:

volumes:
  secrets:
  nats:
  redis:
  claude:
  codex:
  gemini:
